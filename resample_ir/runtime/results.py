"""The checks on a caller's `out`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.hosts import to_numpy
from resample_ir.ir.types import Array, DType, TensorType


def given_results(items: Sequence[Any], count: int, inputs: Sequence[Array]) -> list[Array]:
    """The arrays of `out`, once it is safe to write them."""
    with located("out"):
        if len(items) != count:
            raise ResampleError(f"the graph has {count} output{'s' * (count != 1)}, not {len(items)}")
        arrays = list(map(to_numpy, items))
        for number, array in enumerate(arrays):
            if not array.flags.writeable:
                raise ResampleError("the array is read-only")
            if not array.transpose(memory_order(array)).flags.c_contiguous:
                raise ResampleError("the array has gaps or repeats elements; give a dense one")
            if any(np.may_share_memory(array, other) for other in (*inputs, *arrays[:number])):
                raise ResampleError("the array overlaps an input or another output")
    return arrays


def memory_order(array: Array) -> tuple[int, ...]:
    return tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))


def check_result(array: Array, expected: TensorType) -> None:
    with located("out"):
        given = TensorType(DType.of(array.dtype), array.shape)
        if given != expected:
            raise ResampleError(f"expected {expected}, got {given}")
