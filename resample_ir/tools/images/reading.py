"""An image file as the tensor that an input takes. No conversion here may misstate the picture."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_ir.ir.expr import Expr
from resample_ir.ir.graph import Input
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.images.decoding import decode_image
from resample_ir.tools.images.formats import CHANNEL_COUNTS, channel_axes
from resample_ir.tools.images.origin import Origin, colours_among
from resample_ir.tools.images.picture import Picture, white_of


def read_image(path: Path, value: Input, white: float = 1) -> tuple[Array, Origin]:
    """A float input gets `white` for white."""
    picture = decode_image(path).upright()
    with located(f"input {quote(value.name)} is {value.type}"):
        if value.rank == 2:
            pixels, origin = _matched(picture, 1, value.dtype, white)
            return pixels[..., 0], origin
        if value.rank not in (3, 4):
            raise ResampleError("an image has 2, 3 or 4 axes; give a .npy file")
        axis = _channel_axis(value, picture)
        count = value.shape[axis]
        pixels, origin = _matched(picture, count if isinstance(count, int) else None, value.dtype, white)
        tensor = np.moveaxis(pixels, -1, axis)
        return tensor[None] if value.rank == 4 else tensor, origin


def _channel_axis(value: Input, picture: Picture) -> int:
    *size, channels = picture.samples.shape

    def has_room(axis: int) -> bool:
        plane = value.shape[-2:] if axis == -3 else value.shape[-3:-1]
        return all(isinstance(dim, Expr) or dim == length for dim, length in zip(plane, size, strict=True))

    counts = (*CHANNEL_COUNTS, channels)
    candidates = channel_axes(value.shape, counts) or channel_axes(value.example or value.shape, counts)
    fitting = list(filter(has_room, candidates))
    if not candidates:
        lengths = "1 to 4" + f", or {channels}," * (channels > 4)
        raise ResampleError(f"no axis of length {lengths} tells HWC from CHW; give a .npy file")
    if not fitting:
        raise ResampleError(f"the image is {size[0]} high and {size[1]} wide, which does not fit")
    if len(fitting) > 1:
        raise ResampleError("the image fits both as HWC and as CHW; give a .npy file")
    return fitting[0]


def _matched(picture: Picture, count: int | None, dtype: DType, white: float) -> tuple[Array, Origin]:
    """HWC pixels. A `count` of None takes the channels that the file has."""
    if picture.labels and count == 1 and not dtype.is_float and dtype is not DType.BOOL:
        indices = picture.labels.indices[..., None]
        origin = Origin(indices.dtype, 1, palette=picture.labels.palette, numbers_in=dtype)
        return _as_numbers(indices, dtype), origin
    if count not in (None, picture.samples.shape[-1]):
        picture = replace(picture, samples=_with_channels(picture, count))
    channels = picture.samples.shape[-1]
    origin = Origin(
        picture.dtype,
        channels,
        picture.profile,
        bands=picture.bands,
        is_beyond_profiles=picture.is_beyond_profiles,
    )
    if dtype.is_float:
        return _as_floats(picture, dtype, white), origin
    if dtype is DType.BOOL:
        if not np.isin(picture.samples, (0, picture.white)).all():
            raise ResampleError("it takes a mask, but the image is not just black and white")
        return picture.samples.astype(np.bool_), origin
    # Grey samples and bands may be labels or measurements, which scaling would ruin. Colours are neither.
    if dtype in (DType.U8, DType.U16) and channels >= 3 and not picture.bands:
        return _as_levels(picture, dtype), origin
    if picture.dtype.itemsize > 1 and (picture.bands or channels % 2):
        # So 12 bits stay below 4096, unless one of the channels is alpha, which must reach opaque.
        picture = replace(picture, white=white_of(picture.dtype))
    return _as_numbers(picture.scaled_to(picture.dtype), dtype), replace(origin, numbers_in=dtype)


def _with_channels(picture: Picture, count: int) -> Array:
    pixels = picture.samples
    if picture.bands:
        raise ResampleError(f"it takes {count} of the image's {pixels.shape[-1]} bands; give a .npy file")
    colour = pixels[..., : colours_among(pixels.shape[-1])]
    opaque = np.broadcast_to(pixels.dtype.type(picture.white), (*pixels.shape[:2], 1))
    alpha = opaque if pixels.shape[-1] % 2 else pixels[..., -1:]
    if count < 3 and (colour[..., 1:] != colour[..., :1]).any():
        raise ResampleError("it takes grey, but the image has colour; convert the image first")
    if count % 2 and (alpha != opaque).any():
        raise ResampleError("it takes no alpha, but the image has transparent pixels; flatten it first")
    colour = colour[..., :1] if count < 3 else np.broadcast_to(colour, (*pixels.shape[:2], 3))
    return np.concatenate([colour] if count % 2 else [colour, alpha], axis=-1)


def _as_floats(picture: Picture, dtype: DType, white: float) -> Array:
    with np.errstate(over="ignore"):
        if white == 1:
            floats = picture.scaled_to(dtype.computed_as.numpy)
        else:  # in one step, so that bytes stay whole numbers when white is 255
            floats = np.multiply(picture.samples, white / picture.white, dtype=np.float64)
        floats = floats.astype(dtype.numpy, copy=False)
    if (picture.dtype.kind == "f" or white > 1) and (np.isinf(floats) & np.isfinite(picture.samples)).any():
        raise ResampleError(f"the image has values that {dtype} cannot hold")
    return floats


def _as_levels(picture: Picture, dtype: DType) -> Array:
    if picture.dtype.kind != "u":
        low, high = picture.samples.min(), picture.samples.max()
        if not 0 <= low <= high <= picture.white:
            raise ResampleError(
                f"the image runs from {low:.6g} to {high:.6g}, but {dtype} holds only "
                f"black to white, which is 0 to {picture.white} there"
            )
    return picture.scaled_to(dtype.numpy)


def _as_numbers(numbers: Array, dtype: DType) -> Array:
    if not np.can_cast(numbers.dtype, dtype.numpy):
        if numbers.dtype != np.uint8:
            raise ResampleError(
                f"the image has {numbers.dtype} samples, which {dtype} cannot hold; "
                "convert the image, or give the model a wider type"
            )
        if numbers.max() > dtype.limits[1]:
            raise ResampleError(f"the image has values up to {numbers.max()}, which {dtype} cannot hold")
    return numbers.astype(dtype.numpy, copy=False)
