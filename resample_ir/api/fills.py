"""The `fill` of `warp`: one number, or a colour with a number for each channel."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from resample_ir.ir.indexing import Border
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch, to_numpy

Fill: TypeAlias = float | tuple[float, ...]


def plain_fill(given: Any) -> Fill:
    """In Python's numbers. A colour of one channel is one number."""
    value = _plain(given)
    items = list(map(_plain, value)) if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(item, Real) for item in items):
        raise ResampleError(f"expected one number, or one for each channel, not {given!r}")
    numbers = tuple(int(item) if isinstance(item, Integral) else float(item) for item in items)
    return numbers if len(numbers) > 1 else numbers[0]


def _plain(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray | np.generic) or is_torch(value)
    return to_numpy(value).tolist() if is_array else value


def numbers_in(fill: Fill) -> tuple[float, ...]:
    return fill if isinstance(fill, tuple) else (fill,)


def checked_fill(given: Any, dtype: DType, border: Border) -> Fill:
    fill = plain_fill(given)
    if border is not Border.CONSTANT:
        if any(numbers_in(fill)):
            raise ResampleError("only constant padding has a fill")
        return 0
    for number in numbers_in(fill):
        dtype.scalar(number)
    is_nan = not isinstance(fill, tuple) and math.isnan(fill)
    return math.nan if is_nan else fill  # the cache finds a NaN only by identity


def colour_axis(count: int, shape: Sequence[int], axes: Sequence[int]) -> int:
    """Where a colour of `count` numbers lies: on the last axis that is not among the warped `axes`."""
    others = [axis for axis in range(len(shape)) if axis not in axes]
    if not others:
        raise ResampleError(f"expected one number, not {count}, since x has no axis of channels")
    axis = others[-1]
    if shape[axis] != count:
        channels = f"the {shape[axis]} channels on axis {axis}"
        raise ResampleError(f"expected one number, or one for each of {channels}, not {count}")
    return axis
