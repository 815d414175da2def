"""An image and its resized copy, as the arrays that the program in between may have seen."""

from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from resample_ir.ir.types import Array
from resample_ir.support.errors import located
from resample_ir.tools.images.decoding import decode_image
from resample_ir.tools.images.picture import Picture
from resample_ir.tools.numpy_files import read_npy

_MODES = {(): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}  # by the shape of a pixel


@dataclass(frozen=True)
class Reading:
    pixels: Array
    code: str  # the Python that gives them
    remarks: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # what that needs beyond NumPy and Pillow


def read_pair(before: Path, after: Path) -> tuple[list[Reading], Array]:
    """Each way to read `before`, the likeliest first, and the pixels of `after`."""
    with located(str(after)):
        resized = read_npy(after) if _is_array(after) else read_pixels(after)
    with located(str(before)):
        if _is_array(before):
            return [Reading(read_npy(before), f"np.load({str(before)!r})")], resized
        picture = decode_image(before)
    upright, stored = _pixels(picture.upright()), _pixels(picture)
    if np.array_equal(upright, stored, equal_nan=True):
        return [_like(resized, stored, before, upright=False)], resized
    heeded, ignored = (
        _like(resized, upright, before, upright=True),
        _like(resized, stored, before, upright=False),
    )
    return [
        heeded,
        replace(ignored, remarks=("The EXIF orientation was ignored.", *ignored.remarks)),
    ], resized


def read_pixels(path: str | Path, upright: bool = True) -> Array:
    """HW or HWC. The programs that `identify` prints call this for the files that no library reads so."""
    picture = decode_image(Path(path))
    return _pixels(picture.upright() if upright else picture)


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _pixels(picture: Picture) -> Array:
    pixels = picture.scaled_to(picture.dtype)
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def _like(resized: Array, pixels: Array, path: Path, upright: bool) -> Reading:
    """With the channels of `resized`, since a program mostly changes those as it opens the file."""
    own = _MODES.get(pixels.shape[2:]) if pixels.dtype == np.uint8 else None
    mode = own and _MODES.get(resized.shape[2:], own)
    remarks = (f"The image was converted from {own} to {mode} first.",) * (mode != own)
    unconverted = pixels
    if mode:
        pixels = np.asarray(Image.fromarray(pixels).convert(mode))
    if _pillow_gives(pixels, path, upright, mode):
        image = f"Image.open({str(path)!r})"
        image = f"ImageOps.exif_transpose({image})" if upright else image
        arguments = f"{image}.convert({mode!r})" if mode else f"{image}, np.{pixels.dtype}"
        return Reading(pixels, f"np.asarray({arguments})", remarks)
    code, needed = _reader(unconverted, path, upright)
    code = code if mode == own else f"np.asarray(Image.fromarray({code}).convert({mode!r}))"
    return Reading(pixels, code, remarks, (needed,))


def _reader(pixels: Array, path: Path, upright: bool) -> tuple[str, str]:
    """The Python that gives `pixels`, and its import. Ours is the last resort, since it is not public."""
    library = "tifffile" if path.suffix.lower() in (".tif", ".tiff") else "imagecodecs"
    with suppress(Exception):  # it fails in any way on what it does not know
        stored, code = import_module(library).imread(path), f"{library}.imread({str(path)!r})"
        for array, spelled in (stored, code), (np.moveaxis(stored, 0, -1), f"np.moveaxis({code}, 0, -1)"):
            if array.dtype == pixels.dtype and np.array_equal(array, pixels):
                return spelled, f"import {library}"
    needed = f"from {__name__} import read_pixels  # internal, so another release may lack it"
    return f"read_pixels({str(path)!r}, upright={upright})", needed


def _pillow_gives(pixels: Array, path: Path, upright: bool, mode: str | None) -> bool:
    """A program is plainest with Pillow, but must start from the pixels that were compared."""
    with suppress(Exception), Image.open(path) as opened:  # it fails in any way on what it does not know
        image = ImageOps.exif_transpose(opened) if upright else opened
        return np.array_equal(np.asarray(image.convert(mode) if mode else image), pixels)
    return False
