"""Arithmetic on strides."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from resample_ir.ir.loops.nest import Strides


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None, itemsize: int = 1) -> Strides:
    """The strides of a tensor without gaps whose axes lie in `order`, outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def reshaped_strides(shape: Sequence[int], strides: Strides, new_shape: Sequence[int]) -> Strides | None:
    """The strides of the same memory under `new_shape`, if there are any."""
    never_read = as_strided(np.empty(1, np.uint8), shape, strides)
    try:
        return never_read.reshape(new_shape, copy=False).strides
    except ValueError:
        return None
