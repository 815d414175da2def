"""The checks on a caller's `out`."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import host_view


def given_results(items: Sequence[Any], count: int, inputs: Sequence[Array]) -> list[Array]:
    """The arrays of `out`, once it is safe to write them."""
    with located("out"):
        check_count(items, count)
        arrays = list(map(host_view, items))
        for number, array in enumerate(arrays):
            check_writable(
                array.flags.writeable,
                dense=array.transpose(memory_order(array)).flags.c_contiguous,
                overlaps=any(np.may_share_memory(array, other) for other in (*inputs, *arrays[:number])),
            )
    return arrays


def check_count(items: Sequence[Any], count: int) -> None:
    if len(items) != count:
        raise ResampleError(f"the graph has {count} output{'s' * (count != 1)}, not {len(items)}")


def check_writable(writeable: bool, dense: bool, overlaps: bool) -> None:
    if not writeable:
        raise ResampleError("the array is read-only")
    if not dense:
        raise ResampleError("the array has gaps or repeats elements; give a dense one")
    if overlaps:
        raise ResampleError("the array overlaps an input or another output")


class Strided(Protocol):
    @property
    def strides(self) -> Strides: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


def memory_order(array: Strided) -> tuple[int, ...]:
    strides = array.strides
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def check_copies(targets: Iterable[Strided], results: Iterable[Strided]) -> None:
    """A framework makes its own results. All must fit `out` before the first is copied there."""
    for target, result in zip(targets, results, strict=True):
        check_result(target, TensorType(DType.of(result.dtype), result.shape))


def check_result(array: Strided, expected: TensorType) -> None:
    with located("out"):
        given = TensorType(DType.of(array.dtype), array.shape)
        if given != expected:
            raise ResampleError(f"expected {expected}, got {given}")
