"""A result as an image file, unless the file would misstate it."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from resample_ir.cli.images.formats import Format, channel_axes
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.types import Array, DType, format_shape

# Cubic filters ring beyond 0 and 1 by less than this. A normalized tensor goes farther.
_MOST_OVERSHOOT = 0.5


def encode_image(result: Array, format: Format, warn: Callable[[str], None]) -> bytes:
    dtype, pixels = DType.of(result.dtype), _as_hwc(result)
    if format.lossy and not dtype.is_float and dtype is not DType.U8:
        raise ResampleError(f"{format.name} would change the {dtype} values of the result; write .png")
    pixels = _from_floats(pixels, warn) if dtype.is_float else _from_integers(pixels)
    is_grey = pixels.shape[-1] == 1
    if pixels.dtype == np.uint16 and not is_grey:
        raise ResampleError("only grey images can be written with 16 bits; write .npy")
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels)
    if image.mode not in format.modes:
        raise ResampleError(f"{format.name} has no {'16-bit pixels' if is_grey else 'alpha'}; write .png")
    buffer = io.BytesIO()
    try:
        image.save(buffer, format.name, **format.options)
    except (OSError, ValueError) as error:  # each format has a largest size
        raise ResampleError(f"cannot encode the image: {error}") from None
    return buffer.getvalue()


def _as_hwc(result: Array) -> Array:
    its_shape = f"the result has shape {format_shape(result.shape)}"
    if result.ndim == 4 and len(result) == 1:
        result = result[0]
    if result.ndim not in (2, 3) or result.size == 0:
        raise ResampleError(f"{its_shape}, which is not one image; write .npy")
    if result.ndim == 2:
        return result[..., None]
    match channel_axes(result.shape):
        case [axis]:
            return np.moveaxis(result, axis, -1)
        case []:
            raise ResampleError(f"{its_shape}, with no axis of 1 to 4 channels; write .npy")
    raise ResampleError(f"{its_shape}, which could be HWC or CHW; write .npy")


def _from_floats(pixels: Array, warn: Callable[[str], None]) -> Array:
    low, high = pixels.min(), pixels.max()
    runs = f"the result runs from {low:.3g} to {high:.3g}"
    if not (low >= -_MOST_OVERSHOOT and high <= 1 + _MOST_OVERSHOOT):  # so NaN is refused too
        raise ResampleError(f"{runs}, but a float image is 0 to 1; write .npy, or cast to uint8 in the model")
    levels: Array = np.rint(pixels.astype(np.float32) * 255)
    if clipped := np.count_nonzero((levels < 0) | (levels > 255)):
        warn(f"{runs}; {clipped} of {levels.size} values were clipped to 0 to 1")
    return levels.clip(0, 255).astype(np.uint8)


def _from_integers(pixels: Array) -> Array:
    if pixels.dtype == np.bool_:
        return np.where(pixels, 255, 0).astype(np.uint8)
    low, high = int(pixels.min()), int(pixels.max())
    if low < 0 or high > 65535:
        raise ResampleError(f"the result runs from {low} to {high}, but an image is 0 to 65535; write .npy")
    return pixels.astype(np.uint16 if high > 255 or pixels.dtype == np.uint16 else np.uint8)
