"""An image and its resized copy, as the arrays that the program in between may have seen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from resample_ir.cli.images.reading import decode_image
from resample_ir.cli.inputs import read_npy
from resample_ir.ir.errors import located
from resample_ir.ir.types import Array

_MODES = {(): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}  # by the shape of a pixel


@dataclass(frozen=True)
class Reading:
    pixels: Array
    code: str  # the Python that gives them
    remarks: tuple[str, ...] = ()


def read_pair(before: Path, after: Path) -> tuple[list[Reading], Array]:
    """Each way to read `before`, the likeliest first, and the pixels of `after`."""
    with located(str(after)):
        resized = read_npy(after) if _is_array(after) else _pixels(after, upright=True)
    with located(str(before)):
        if _is_array(before):
            return [Reading(read_npy(before), f"np.load({str(before)!r})")], resized
        opened = f"Image.open({str(before)!r})"
        upright, stored = (_pixels(before, upright) for upright in (True, False))
    if np.array_equal(upright, stored):
        return [_like(resized, Reading(stored, opened))], resized
    ignored = ("The EXIF orientation was ignored.",)
    readings = Reading(upright, f"ImageOps.exif_transpose({opened})"), Reading(stored, opened, ignored)
    return [_like(resized, reading) for reading in readings], resized


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _pixels(path: Path, upright: bool) -> Array:
    pixels = decode_image(path, upright)
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def _like(resized: Array, image: Reading) -> Reading:
    """With the channels of `resized`, since a program mostly changes those as it opens the file."""
    if image.pixels.dtype != np.uint8:
        return Reading(image.pixels, f"np.asarray({image.code}, np.uint16)", image.remarks)
    own = _MODES[image.pixels.shape[2:]]
    mode = _MODES.get(resized.shape[2:], own)
    remarks = (*image.remarks, *[f"The image was converted from {own} to {mode} first."] * (mode != own))
    pixels = np.asarray(Image.fromarray(image.pixels).convert(mode))
    return Reading(pixels, f"np.asarray({image.code}.convert({mode!r}))", remarks)
