"""An image file as the tensor that an input takes. No conversion here may lose part of the picture."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from resample_ir.cli.images.formats import FORMATS, channel_axes
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.expr import Expr
from resample_ir.ir.graph import Input
from resample_ir.ir.names import quote
from resample_ir.ir.types import Array, DType

_READABLE = sorted({"GIF", *(format.name for format in FORMATS.values())})


def read_image(path: Path, value: Input) -> Array:
    pixels = decode_image(path)
    with located(f"input {quote(value.name)} is {value.type}"):
        if value.rank == 2:
            return _with_dtype(_with_channels(pixels, 1), value.dtype)[..., 0]
        if value.rank not in (3, 4):
            raise ResampleError("an image has 2, 3 or 4 axes; give a .npy file")
        axis = _channel_axis(value, pixels.shape[:2])
        if isinstance(count := value.shape[axis], int):
            pixels = _with_channels(pixels, count)
        tensor = np.moveaxis(_with_dtype(pixels, value.dtype), -1, axis)
        return tensor[None] if value.rank == 4 else tensor


def decode_image(path: Path, upright: bool = True) -> Array:
    """HWC pixels, as u8 or u16."""
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=_READABLE) as image:
                _check_whole(image)
                return np.atleast_3d(_pixels(ImageOps.exif_transpose(image) if upright else image))
        except UnidentifiedImageError:
            raise ResampleError(f"it is not .npy, .npz or an image in {', '.join(_READABLE)}") from None
        except (ResampleError, MemoryError):
            raise
        except Exception as error:  # on damaged tags Pillow fails with whatever it runs into
            raise ResampleError(f"cannot decode the image: {error}") from None


def _check_whole(image: Image.Image) -> None:
    """Refuse the files that Pillow would read only a part of."""
    frames = getattr(image, "n_frames", 1)
    if frames > 1 and image.format != "MPO":  # a camera's JPEG, whose other frames are previews
        raise ResampleError(f"it has {frames} frames; save one of them, or give a .npy file")
    stored_as = " ".join(str(tile.args) for tile in getattr(image, "tile", ()))
    if re.search(r";16[BLN]", stored_as) and not image.mode.startswith("I;16"):
        raise ResampleError("16-bit colour or alpha would be read as 8-bit; give a .npy file")


def _pixels(image: Image.Image) -> Array:
    if image.mode.startswith("I;16"):
        grey = np.asarray(image).astype(np.uint16)
        if not image.has_transparency_data:
            return grey
        return np.dstack([grey, np.where(grey == image.info["transparency"], 0, 65535).astype(np.uint16)])
    if image.mode not in ("1", "L", "LA", "P", "PA", "RGB", "RGBA"):
        raise ResampleError(f"its pixels are in mode {image.mode}; save it as grey or RGB, or as .npy")
    colour = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(f"{colour}A" if image.has_transparency_data else colour))


def _channel_axis(value: Input, size: tuple[int, ...]) -> int:
    def has_room(axis: int) -> bool:
        plane = value.shape[-2:] if axis == -3 else value.shape[-3:-1]
        return all(isinstance(dim, Expr) or dim == length for dim, length in zip(plane, size, strict=True))

    candidates = channel_axes(value.shape) or channel_axes(value.example or value.shape)
    fitting = list(filter(has_room, candidates))
    if not candidates:
        raise ResampleError("no axis of length 1 to 4 tells HWC from CHW; give a .npy file")
    if not fitting:
        raise ResampleError(f"the image is {size[0]} high and {size[1]} wide, which does not fit")
    if len(fitting) > 1:
        raise ResampleError("the image fits both as HWC and as CHW; give a .npy file")
    return fitting[0]


def _with_channels(pixels: Array, count: int) -> Array:
    colour = pixels[..., : 1 if pixels.shape[-1] < 3 else 3]
    opaque = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    alpha = opaque if pixels.shape[-1] % 2 else pixels[..., -1:]
    if count < 3 and (colour != colour[..., :1]).any():
        raise ResampleError("it takes grey, but the image has colour; convert the image first")
    if count % 2 and (alpha != opaque).any():
        raise ResampleError("it takes no alpha, but the image has transparent pixels; flatten it first")
    colour = colour[..., :1] if count < 3 else np.broadcast_to(colour, (*pixels.shape[:2], 3))
    return np.concatenate([colour] if count % 2 else [colour, alpha], axis=-1)


def _with_dtype(pixels: Array, dtype: DType) -> Array:
    white = np.iinfo(pixels.dtype).max
    if dtype.is_float:
        return np.asarray(pixels.astype(dtype.computed_as.numpy) / white, dtype.numpy)
    if dtype is DType.BOOL:
        if not np.isin(pixels, (0, white)).all():
            raise ResampleError("it takes a mask, but the image is not just black and white")
    elif pixels.max() > np.iinfo(dtype.numpy).max:
        raise ResampleError(f"the image has values up to {pixels.max()}, which {dtype} cannot hold")
    return pixels.astype(dtype.numpy, copy=False)
