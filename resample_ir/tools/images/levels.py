"""The type and the values that a result is stored with in an image file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.formats import Format
from resample_ir.tools.images.origin import Origin
from resample_ir.tools.images.picture import white_of
from resample_ir.tools.images.saturation import Saturation

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint16)


def levels_of(pixels: Array, format: Format, origins: Sequence[Origin], saturation: Saturation) -> Array:
    if pixels.dtype == np.bool_:
        return pixels.astype(np.uint8) * np.uint8(255)
    source = max((x.dtype for x in origins), key=lambda x: (x.kind == "f", x.itemsize), default=_BYTE)
    if not DType.of(pixels.dtype).is_float:
        return _from_integers(pixels, format, source, origins)
    if source.kind == "f" and "float32" in format.types:
        return np.asarray(np.divide(pixels, saturation.white, dtype=np.result_type(pixels.dtype, np.float32)))
    if source.name in format.types:
        stored = source
    else:  # to choose a lossy format is to give up the low bits
        stored = _BYTE if source.itemsize == 1 or format.lossy else _WORD
    _check_held(stored, format)
    # What lies beyond black or white in a float or signed image may be data, and not a filter's ringing.
    return _from_floats(pixels, stored, saturation, may_ring=source.kind == "u" or source == stored)


def _from_floats(pixels: Array, stored: np.dtype[Any], saturation: Saturation, may_ring: bool) -> Array:
    white, lowest = white_of(stored), np.iinfo(stored).min
    low, high, black = float(pixels.min()), float(pixels.max()), lowest / white
    rounding, unit = 0.5 / white + 1e-6, saturation.white
    is_within = low / unit >= black - rounding and high / unit <= 1 + rounding  # so NaN is not
    is_clipped = saturation.is_asked_for and not np.isnan(low)
    if not (is_within or is_clipped or (may_ring and saturation.is_ringing(pixels, black))):
        ends = f"{round(black) * unit:g} to {unit:g}"
        raise ResampleError(
            f"the result runs from {low:.3g} to {high:.3g}, but a float image is {ends}; "
            f"write {'.npy' if may_ring else '.tif'}{'' if np.isnan(low) else ', or give --clip'}"
        )
    levels: Array = pixels.astype(np.float32 if stored.itemsize == 1 else np.float64)
    with np.errstate(over="ignore"):  # with --clip, a value can be of any size
        levels *= white / unit
    highest = np.nextafter(float(white), 0) if stored.itemsize == 8 else white  # a float rounds 2**63 - 1 up
    return np.asarray(np.rint(levels, out=levels).clip(lowest, highest, out=levels), stored)


def _from_integers(pixels: Array, format: Format, source: np.dtype[Any], origins: Sequence[Origin]) -> Array:
    """The values stay as they are, in the first type that holds them."""
    if pixels.dtype == _BYTE:
        return pixels
    holds_bytes = source == _BYTE and any(x.numbers_in is DType.U16 for x in origins)
    least = _WORD if pixels.dtype == _WORD and not holds_bytes else _BYTE
    wanted = [least, _WORD, *map(np.dtype, ("int16", "int32", "int64"))]
    holds_numbers = any(x.numbers_in and x.dtype == source for x in origins)
    if source == _WORD or (holds_numbers and source.itemsize >= least.itemsize):
        wanted = [source, *wanted] if source.name in format.types else wanted[source.itemsize > 1 :]
    low, high = int(pixels.min()), int(pixels.max())
    stored = next(x for x in wanted if np.iinfo(x).min <= low and high <= np.iinfo(x).max)
    if stored.name not in format.types and stored != _WORD:
        most = np.iinfo(format.types[-1]).max
        raise ResampleError(
            f"the result runs from {low} to {high}, but {format.name} holds 0 to {most}; write .tif"
        )
    _check_held(stored, format)
    return pixels.astype(stored, copy=False)


def _check_held(stored: np.dtype[Any], format: Format) -> None:
    if stored.name not in format.types:
        raise ResampleError(f"{format.name} has no 16-bit pixels; write .png")
