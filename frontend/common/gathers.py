"""Reading a tensor through indices. Constant ones become slices or tap tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Expr, select
from resample_ir.ir.folding import unbroadcast
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Remap
from resample_ir.ir.ops.pointwise import Add, Bounded, Less, Where, broadcast_shapes
from resample_ir.ir.ops.sample import Gather
from resample_ir.ir.ops.taps import Take, TakenAxis
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.types import Array, DType, Tensor
from resample_ir.support.errors import ResampleError

MOST_COMPONENTS = 4  # so few positions are joined from slices, which fuse with anything


def take(emit: Emitter, x: Value, axis: int, positions: Sequence[Any]) -> Value:
    """Along one axis, by numbers or shape expressions. A negative one counts from the end."""
    if (
        len(positions) > MOST_COMPONENTS
        and not any(isinstance(at, Expr) for at in positions)
        and next(_runs(positions)).size != len(positions)
    ):
        return emit.add(Take((TakenAxis(axis, Tensor.of(np.array(positions, np.int64))),)), x)
    return take_by_slices(emit, x, axis, positions)


def take_by_slices(emit: Emitter, x: Value, axis: int, positions: Sequence[Any]) -> Value:
    parts = [_taken_run(emit, x, axis, run) for run in list(_runs(positions)) or [Remap(0)]]
    return parts[0] if len(parts) == 1 else emit.concat(parts, axis)


def _runs(indices: Sequence[Any]) -> Iterator[Remap]:
    """`indices` as arithmetic runs. None mixes signs, which count from opposite ends."""

    def continues(at: int) -> bool:
        if at == len(indices) or isinstance(indices[at - 1], Expr) or isinstance(indices[at], Expr):
            return False
        return bool((indices[at - 1] < 0) == (indices[at] < 0))

    first = 0
    while first < len(indices):
        end = first + 1
        step = indices[end] - indices[first] if continues(end) else 1
        while continues(end) and indices[end] - indices[end - 1] == step:
            end += 1
        yield Remap(end - first, indices[first], step)
        first = end


def _taken_run(emit: Emitter, x: Value, axis: int, run: Remap) -> Value:
    start = select(run.start < 0, run.start + x.shape[axis], run.start)
    if run.step != 0:
        return emit.add(Slice(axis, run.size, start, run.step), x)
    return emit.expand(emit.add(Slice(axis, 1, start), x), x.type.resized([(axis, run.size)]).shape)


def checked_index(emit: Emitter, index: Value, length: Dim, wraps: bool = True) -> Value:
    """As an i64 from 0. One out of range refuses the call. If it `wraps`, it may count from the end."""
    if index.dtype.is_float or index.dtype is DType.BOOL:
        raise ResampleError(f"indices must be integers, not {index.dtype}")
    index, end = emit.cast(index, DType.I64), emit.scalar(length, DType.I64)
    if wraps:
        negative = emit.add(Less(), index, emit.scalar(0, DType.I64))
        index = emit.add(Where(), negative, emit.add(Add(), index, end), index)
    return emit.add(Bounded(), index, end)


def gather_elements(emit: Emitter, x: Value, axis: int, index: Value, wraps: bool) -> Value:
    """`x` with `index` in place of the position along `axis`."""
    x = cropped_to(emit, x, index, axis)
    return emit.add(Gather((axis,)), x, checked_index(emit, index, x.shape[axis], wraps))


def cropped_to(emit: Emitter, x: Value, index: Value, spared: int | None = None) -> Value:
    """The part of `x` that `index` covers, but for all of axis `spared`."""
    if index.rank != x.rank:
        raise ResampleError(f"the indices, {index.type}, must have the rank of {x.type}")
    for axis, length in enumerate(index.shape):
        if axis != spared and length != x.shape[axis]:
            x = emit.add(Slice(axis, length), x)
    return x


def index(emit: Emitter, x: Value, indices: Mapping[int, Value], at: int, wraps: bool = True) -> Value:
    """`x` at `indices`, by axis. They broadcast to one shape, which stands after `at` of the other axes."""
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    kept = [axis for axis in range(x.rank) if axis not in indices]
    result = (*(x.shape[axis] for axis in kept[:at]), *shape, *(x.shape[axis] for axis in kept[at:]))
    lattice = _as_lattice(emit, indices, len(shape))
    if lattice and (wraps or all(positions.min() >= 0 for positions in lattice.values())):
        for axis, positions in lattice.items():
            x = take(emit, x, axis, positions.ravel().tolist())
        x = emit.transpose(x, [*kept[:at], *lattice, *kept[at:]])
        return emit.expand(_unfolded(emit, x, at, list(lattice.values())), result)
    # A gather keeps its operand's rank, so the two sides are given the same number of axes.
    width = max(len(indices), len(shape))
    x = emit.transpose(x, [*kept[:at], *indices, *kept[at:]])
    x = emit.unsqueeze(x, range(at + len(indices), at + width))
    operands = [
        emit.reshape(
            checked_index(emit, index, x.shape[axis], wraps),
            (*[1] * (at + width - index.rank), *index.shape, *[1] * len(kept[at:])),
        )
        for axis, index in enumerate(indices.values(), at)
    ]
    return emit.reshape(emit.add(Gather(tuple(range(at, at + len(indices)))), x, *operands), result)


def _as_lattice(emit: Emitter, indices: Mapping[int, Value], rank: int) -> dict[int, Array] | None:
    """The indices, if they are constant and no two vary along one axis. Repeats are cut away."""
    lattice = {}
    for axis, index in indices.items():
        known = emit.known(index)
        if known is None or known.dtype.kind not in "iu" or not known.size:
            return None
        lattice[axis] = unbroadcast(known.reshape((1,) * (rank - known.ndim) + known.shape))
    places = [place for positions in lattice.values() for place in _varying(positions)]
    if len(set(places)) < len(places):
        return None
    return dict(sorted(lattice.items(), key=lambda entry: _varying(entry[1])))


def _varying(positions: Array) -> list[int]:
    return [place for place, length in enumerate(positions.shape) if length > 1]


def _unfolded(emit: Emitter, x: Value, at: int, lattice: Sequence[Array]) -> Value:
    """`x`, which from axis `at` has one axis for each of `lattice`, with their common shape instead."""
    before, after = x.shape[:at], x.shape[at + len(lattice) :]
    shape = np.broadcast_shapes(*(positions.shape for positions in lattice))
    places = [place for positions in lattice for place in _varying(positions)]
    if places != sorted(places):
        x = emit.reshape(x, (*before, *(shape[place] for place in places), *after))
        inner = (at + places.index(place) for place in sorted(places))
        x = emit.transpose(x, [*range(at), *inner, *range(at + len(places), x.rank)])
    return emit.reshape(x, (*before, *shape, *after))
