"""A result as an image file, unless the file would misstate it or lose what its source had."""

from collections.abc import Sequence

import numpy as np

from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.colour import look_alike, profile_for
from resample_ir.tools.images.encoding import encode_picture
from resample_ir.tools.images.formats import Format, channel_axes
from resample_ir.tools.images.levels import levels_of
from resample_ir.tools.images.origin import Origin, colours_among
from resample_ir.tools.images.picture import Labels, Picture
from resample_ir.tools.images.saturation import Saturation


def encode_image(result: Array, format: Format, origins: Sequence[Origin], saturation: Saturation) -> bytes:
    """`origins` are those of the images that the result is computed from."""
    dtype, pixels = DType.of(result.dtype), _as_hwc(result, origins)
    channels = pixels.shape[-1]
    bands = next((x.bands for x in origins if x.bands and x.channels == channels), ())
    colours = colours_among(channels, bands)
    # A mask or a flow beside a photo has no say in how the photo is stored.
    alike = [x for x in origins if x.colours == colours]
    palette = None if dtype.is_float or dtype is DType.BOOL or channels > 1 else _palette(alike)
    if format.lossy and (palette is not None or not (dtype.is_float or dtype is DType.U8)):
        values = f"{dtype} values" if palette is None else "labels"
        raise ResampleError(f"{format.name} would change the {values} of the result; write .png")
    if bands and channels != 3 and not format.has_bands:
        raise ResampleError(f"{format.name} cannot hold {channels} bands; write .tif")
    if channels > colours and not bands and not format.has_alpha:
        raise ResampleError(f"{format.name} has no alpha; write .png")
    samples = levels_of(pixels, format, alike or origins, saturation)
    if palette is not None and 0 <= samples.min() <= samples.max() < len(palette):
        return encode_picture(Picture.of(samples, labels=Labels(samples[..., 0], palette)), format)
    if colours == 1 and channels < 3 and not format.has_grey:
        samples, colours = samples[..., [0, 0, 0, 1][: channels + 2]], 3
    if not format.has_bands:
        colours, bands = colours_among(samples.shape[-1]), ()
    profile = None if dtype is DType.BOOL else _profile(samples[..., :colours], format, alike)
    return encode_picture(Picture.of(samples, profile=profile, bands=bands), format)


def _as_hwc(result: Array, origins: Sequence[Origin]) -> Array:
    its_shape = f"the result has shape {format_shape(result.shape)}"
    if result.ndim == 4 and len(result) == 1:
        result = result[0]
    if result.ndim not in (2, 3) or result.size == 0:
        raise ResampleError(f"{its_shape}, which is not one image; write .npy")
    if result.ndim == 2:
        return result[..., None]
    match channel_axes(result.shape) or channel_axes(result.shape, [x.channels for x in origins]):
        case [axis]:
            return np.moveaxis(result, axis, -1)
        case []:
            raise ResampleError(f"{its_shape}, with no axis of 1 to 4 channels; write .npy")
    raise ResampleError(f"{its_shape}, which could be HWC or CHW; write .npy")


def _palette(origins: Sequence[Origin]) -> Array | None:
    """Where a grey picture takes part too, the result may be that picture, and not labels."""
    return origins[0].palette if origins and all(x.palette is not None for x in origins) else None


def _profile(colours: Array, format: Format, origins: Sequence[Origin]) -> bytes | None:
    if any(x.is_beyond_profiles for x in origins):
        raise ResampleError(
            "the input is in HDR or another colour space that no profile describes; write .npy"
        )
    profiles = [profile_for(x.profile, colours.shape[-1]) for x in origins if x.profile]
    if not profiles:
        return None
    if not all(look_alike(colours, profiles[0], other) for other in profiles[1:]):
        raise ResampleError("the input images have different colour profiles; convert them to one first")
    if format.has_profile:
        return profiles[0]
    if not look_alike(colours, profiles[0], None):
        raise ResampleError(f"{format.name} cannot hold the input's colour profile; write .png")
    return None
