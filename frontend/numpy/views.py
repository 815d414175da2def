"""The functions that rearrange an array's axes, and those that tell of them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import as_array, integers, is_sequence, promoted_type
from resample_ir.frontend.numpy.table import converts
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.ir.emitter import completed_shape
from resample_ir.ir.expr import equal
from resample_ir.ir.ops.views import Contiguous
from resample_ir.support.errors import ResampleError

converts(np.shape)(lambda tracer, a: as_array(tracer, a).shape)
converts(np.ndim)(lambda tracer, a: as_array(tracer, a).ndim)
converts(np.size)(lambda tracer, a: as_array(tracer, a).size)
converts(np.result_type)(promoted_type)
converts(np.astype)(lambda tracer, x, dtype, copy=True: x.astype(dtype, copy=copy))


def axes_of(x: TracedArray, axis: Any) -> tuple[int, ...]:
    """None stands for all."""
    given = range(x.ndim) if axis is None else axis if is_sequence(axis) else [axis]
    return normalize_axis_tuple(list(map(operator.index, given)), x.ndim)


def axis_of(x: TracedArray, axis: Any) -> int:
    return normalize_axis_index(operator.index(axis), x.ndim)


@converts(np.transpose)
def transpose(tracer: Tracer, a: Any, axes: Any = None) -> TracedArray:
    x, emit = as_array(tracer, a), tracer.emit
    order = axes_of(x, axes) if axes is not None else tuple(reversed(range(x.ndim)))
    back = [order.index(axis) for axis in range(x.ndim)]
    return x.viewed(lambda base: emit.transpose(base, order), lambda _, new: emit.transpose(new, back))


@converts(np.moveaxis)
def moveaxis(tracer: Tracer, a: TracedArray, source: Any, destination: Any) -> TracedArray:
    moved = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(tracer, a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@converts(np.rollaxis)
def rollaxis(tracer: Tracer, a: TracedArray, axis: Any, start: Any = 0) -> TracedArray:
    axis, before = axis_of(a, axis), operator.index(start) + a.ndim * (start < 0)
    return moveaxis(tracer, a, axis, before - (axis < before))


@converts(np.swapaxes)
def swapaxes(tracer: Tracer, a: TracedArray, axis1: Any, axis2: Any) -> TracedArray:
    first, second = axis_of(a, axis1), axis_of(a, axis2)
    return transpose(tracer, a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@converts(np.flip)
def flip(tracer: Tracer, m: TracedArray, axis: Any = None) -> Any:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(m.ndim))]


converts(np.flipud)(lambda tracer, m: flip(tracer, m, 0))
converts(np.fliplr)(lambda tracer, m: flip(tracer, m, 1))


@converts(np.rot90)
def rot90(tracer: Tracer, m: TracedArray, k: Any = 1, axes: Sequence[int] = (0, 1)) -> Any:
    """A traced `k` makes a case of each turn."""
    first, second = axes_of(m, axes)
    if k % 2 == 0:
        return m[...] if k % 4 == 0 else flip(tracer, m, (first, second))
    return swapaxes(tracer, flip(tracer, m, second if k % 4 == 1 else first), first, second)


@converts(np.reshape)
def reshape(tracer: Tracer, a: Any, shape: Any) -> TracedArray:
    x = as_array(tracer, a)
    lengths = completed_shape(integers(shape, "a length"), x.value.shape)
    return x.viewed(lambda base: tracer.emit.reshape(base, lengths), None)


converts(np.ravel)(lambda tracer, a: reshape(tracer, a, -1))


@converts(np.expand_dims)
def expand_dims(tracer: Tracer, a: Any, axis: Any) -> TracedArray:
    axes, emit = list(map(operator.index, axis if is_sequence(axis) else [axis])), tracer.emit
    return as_array(tracer, a).viewed(
        lambda base: emit.unsqueeze(base, axes), lambda _, new: emit.squeeze(new, axes)
    )


@converts(np.squeeze)
def squeeze(tracer: Tracer, a: TracedArray, axis: Any = None) -> TracedArray:
    """Without `axis`, the lengths decide the rank. It is each one's test for 1 that makes a branch."""
    axes, emit = [n for n in axes_of(a, axis) if axis is not None or a.shape[n] == 1], tracer.emit
    for n in axes:
        emit.require(equal(a.value.shape[n], 1), f"axis {n} cannot be squeezed, since its length is not 1")
    return a.viewed(lambda base: emit.squeeze(base, axes), lambda _, new: emit.unsqueeze(new, axes))


@converts(np.atleast_3d)
def atleast_3d(tracer: Tracer, a: Any, /) -> TracedArray:
    x = as_array(tracer, a)
    return expand_dims(tracer, x, {0: (0, 1, 2), 1: (0, 2), 2: (2,)}.get(x.ndim, ()))


@converts(np.broadcast_to)
def broadcast_to(tracer: Tracer, array: Any, shape: Any) -> TracedArray:
    lengths = integers(shape, "a length")
    view = as_array(tracer, array).viewed(
        lambda base: tracer.emit.expand(base, lengths), lambda base, _: base
    )
    view.write_refusal = "a broadcast array is read-only"
    return view


@converts(np.copy)
def copy(tracer: Tracer, a: Any, order: str = "K") -> TracedArray:
    x = as_array(tracer, a)
    if order not in ("C", "K"):
        raise ResampleError(f"only orders C and K are traced, not {order!r}")
    return x.holding(tracer.emit.add(Contiguous(), x.value) if order == "C" else x.value)
