"""Writing into a copy of a tensor. A constant window becomes a choice, which fuses."""

from collections.abc import Mapping, Sequence

import numpy as np

from resample_ir.frontend.common.gathers import checked_index, cropped_to
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Add, Mul, Not, Where, broadcast_shapes
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Expand, Slice
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError


def placed(emit: Emitter, part: Value, window: Slice, length: Dim) -> Value:
    """`part` at the positions of `window` on an axis of `length`, with zeros elsewhere."""
    axis = window.axis
    if window.step != 1:
        gapped = emit.add(Pad(axis + 1, after=window.step - 1), emit.unsqueeze(part, [axis + 1]))
        part = emit.reshape(gapped, part.type.resized([(axis, window.size * window.step)]).shape)
    pad = Pad(axis, window.start, length - window.start - part.shape[axis])
    return part if pad.before == pad.after == 0 else emit.add(pad, part)


def overwritten(emit: Emitter, x: Value, source: Value, windows: Sequence[Slice]) -> Value:
    """A choice and not a concatenation, so that the result keeps the memory format of `x`."""
    sizes = {window.axis: window.size for window in windows}
    for window in windows:
        if window.size != 1:  # a single position reaches its place by broadcasting
            source = placed(emit, source, window, x.shape[window.axis])
    # Equal lengths may be spelled differently, which broadcasting would have to choose between.
    result = emit.expand(source, [1 if sizes.get(axis) == 1 else size for axis, size in enumerate(x.shape)])
    for window in windows:  # one at a time, since a mask over several axes would have a format of its own
        line = [window.size if axis == window.axis else 1 for axis in range(x.rank)]
        inside = placed(emit, emit.expand(emit.scalar(True, DType.BOOL), line), window, x.shape[window.axis])
        result = emit.add(Where(), emit.add(Not(), inside), x, result)
    return result


def scatter_elements(emit: Emitter, x: Value, axis: int, index: Value, values: Value, wraps: bool) -> Value:
    """Each value goes to its own position, but with `index` along `axis`."""
    values = cropped_to(emit, values, index)
    if index.rank != x.rank:
        raise ResampleError(f"the indices, {index.type}, must have the rank of {x.type}")
    if (single := _only_element(emit, index)) is not None and index.shape[axis] == 1:
        length = x.shape[axis]
        start = single + length if wraps and single < 0 else single
        emit.require((start >= 0) & (start < length), f"axis {axis} has no index {single}")
        windows = [Slice(n, size) for n, size in enumerate(index.shape) if n != axis and size != x.shape[n]]
        return overwritten(emit, x, values, [*windows, Slice(axis, 1, start)])
    positions = [emit.counting(size, index.rank - n - 1) for n, size in enumerate(index.shape)]
    positions[axis] = checked_index(emit, index, x.shape[axis], wraps)
    return _scattered(emit, x, positions, values)


def _only_element(emit: Emitter, index: Value) -> int | None:
    """The number that all of `index` is, also where it is broadcast to a shape that is not fixed."""
    while (node := emit.producers.get(index)) and isinstance(node.op, Expand):
        (index,) = node.operands
    known = emit.known(index)
    if known is None or known.dtype.kind not in "iu" or not known.size or known.min() != known.max():
        return None
    return int(known.flat[0])


def put(emit: Emitter, x: Value, indices: Mapping[int, Value], at: int, values: Value) -> Value:
    """The counterpart of `gathers.index`: `values` broadcasts to the shape of what that would read."""
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    kept = [axis for axis in range(x.rank) if axis not in indices]
    positions = {
        axis: emit.reshape(checked_index(emit, index, x.shape[axis]), (*index.shape, *[1] * len(kept[at:])))
        for axis, index in indices.items()
    }
    for n, axis in enumerate(kept):
        positions[axis] = emit.counting(x.shape[axis], len(kept) - n - 1 + (len(shape) if n < at else 0))
    read = (*(x.shape[axis] for axis in kept[:at]), *shape, *(x.shape[axis] for axis in kept[at:]))
    return _scattered(emit, x, [positions[axis] for axis in range(x.rank)], emit.expand(values, read))


def _scattered(emit: Emitter, x: Value, positions: Sequence[Value], values: Value) -> Value:
    """`positions` has one tensor for each axis of `x`. They broadcast to the shape of `values`."""
    known = [array for at in positions if (array := emit.known(at)) is not None]
    if len(known) == x.rank and values.type.is_fixed and (windows := _as_windows(known, values.type.sizes)):
        for window in windows:
            emit.require(
                window.start + window.size <= x.shape[window.axis], "the indices do not fit the tensor"
            )
        values = emit.reshape(values, [window.size for window in windows])
        return overwritten(
            emit, x, values, [w for w in windows if equal(w.size, x.shape[w.axis]) is not True]
        )
    flat = emit.scalar(0, DType.I64)
    for at, length in zip(positions, x.shape, strict=True):
        flat = emit.add(Add(), emit.add(Mul(), flat, emit.scalar(length, DType.I64)), at)
    shape = values.shape or (1,)
    written, values = (
        emit.add(Scatter(x.shape), emit.expand(y, shape), emit.expand(flat, shape))
        for y in (emit.scalar(True, DType.BOOL), values)
    )
    return emit.add(Where(), emit.add(Not(), written), x, values)


def _as_windows(positions: Sequence[Array], shape: tuple[int, ...]) -> list[Slice] | None:
    """The box that `positions` walk in row-major order, if they do."""
    if 0 in shape:
        return None
    starts, sizes = [int(at.min()) for at in positions], [int(np.ptp(at)) + 1 for at in positions]
    if np.prod(sizes) != np.prod(shape):
        return None
    for at, start, walk in zip(positions, starts, np.indices(sizes, sparse=True), strict=True):
        if (np.broadcast_to(at, shape).reshape(sizes) != start + walk).any():
            return None
    return [Slice(axis, size, start) for axis, (start, size) in enumerate(zip(starts, sizes, strict=True))]
