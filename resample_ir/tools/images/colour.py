"""Colour spaces, and the ICC profiles that describe them."""

import struct

import imagecodecs
import numpy as np

from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.picture import white_of

_SPACE, _DATE = slice(16, 20), slice(24, 36)  # in a profile's header
_COLOURS = {b"GRAY": 1, b"RGB ": 3}
_NAMES = {1: "gray", 3: "rgb"}
SRGB_POINTS = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # x and y of white, red, green and blue
_MOST_COMPARED = 512  # pixels along each side
_SAME_COLOUR = 2  # in 8-bit levels. The makers of sRGB profiles round their tables differently


def screen_profile(profile: bytes | None) -> bytes | None:
    """One for inks or for Lab does not describe the grey or RGB samples that the file is read as."""
    return profile if profile and profile[_SPACE] not in (b"CMYK", b"Lab ") else None


def rgb_of_inks(inks: Array, white: int, profile: bytes | None) -> Array:
    """CMYK as sRGB, in the same type and range. Without a profile, each ink takes away its share of light."""
    rgb = np.empty((*inks.shape[:2], 3), inks.dtype)
    # A band of rows at a time, since a large image in floats would take gigabytes.
    for start in range(0, len(inks), 1024):
        shares = inks[start : start + 1024].astype(np.float32) / white
        if profile and profile[_SPACE] == b"CMYK":
            light = (
                _transformed(np.rint(shares.clip(0, 1) * 65535).astype(np.uint16), profile, "cmyk") / 65535
            )
        else:
            light = (1 - shares[..., :3]) * (1 - shares[..., 3:])
        rgb[start : start + 1024] = light * white if inks.dtype.kind == "f" else np.rint(light * white)
    return rgb


def rgb_of_lab(lab: Array) -> Array:
    """TIFF's CIELab, whose a and b are signed, as sRGB of the same type."""
    white, signed = white_of(lab.dtype), lab[..., 1:].astype(f"i{lab.itemsize}")
    values = np.dstack([lab[..., 0] * np.float32(100 / white), signed * np.float32(256 / (white + 1))])
    light = _transformed(values, imagecodecs.cms_profile("lab4"), "lab")
    return np.asarray(np.rint(light.clip(0, 1) * white), lab.dtype)


def profile_for(profile: bytes, colours: int) -> bytes:
    """The profile itself, or one with its tone curve where grey is stored as RGB or the other way round."""
    own = _COLOURS.get(profile[_SPACE], colours)
    if own == colours:
        return profile
    ramp = np.linspace(0, 1, 1024, dtype=np.float32)[None, :, None].repeat(own, axis=-1)
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    return made_profile(colours, _transformed(ramp, profile, _NAMES[own], linear, "gray").ravel().clip(0, 1))


def made_profile(colours: int, curve: Array, points: tuple[float, ...] = SRGB_POINTS) -> bytes:
    """`curve` is the light at even steps from black to white."""
    white, *primaries = ((x, y, 1) for x, y in zip(points[::2], points[1::2], strict=True))
    made = imagecodecs.cms_profile(
        _NAMES[colours],
        whitepoint=white,
        primaries=[number for primary in primaries for number in primary],
        transferfunction=np.rint(curve * 65535).astype(np.uint16),
    )
    # The clock would make each run's file differ from the last.
    return made[: _DATE.start] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + made[_DATE.stop :]


def look_alike(colours: Array, first: bytes, second: bytes | None) -> bool:
    """Whether these grey or RGB pixels are the same colours under both profiles. None stands for sRGB."""
    if first == second:
        return True
    rows, columns = (-(-length // _MOST_COMPARED) for length in colours.shape[:2])
    some = colours[::rows, ::columns].astype(np.float32) / white_of(colours.dtype)
    space = _NAMES[some.shape[-1]]
    one, other = (some if x is None else _transformed(some, x, space) for x in (first, second))
    return not (np.abs(one - other) > _SAME_COLOUR / 255).any()


def _transformed(
    pixels: Array, profile: bytes, space: str, to: bytes | None = None, to_space: str = "rgb"
) -> Array:
    try:
        return imagecodecs.cms_transform(
            (pixels[..., 0] if space == "gray" else pixels).copy(),
            profile,
            to or imagecodecs.cms_profile("srgb"),
            colorspace=space,
            outcolorspace=to_space,
        )
    except imagecodecs.CmsError as error:
        raise ResampleError(f"cannot apply the image's colour profile: {error}") from None
