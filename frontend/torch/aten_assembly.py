"""Operators that put a tensor together from parts, including what in-place writes are turned into."""

from collections.abc import Sequence
from functools import partial, reduce

from resample_ir.frontend.emitter import Emitter, normalize_axis
from resample_ir.frontend.torch.aten_views import expand, slice_axis
from resample_ir.frontend.torch.promotion import (
    Operand,
    as_stored,
    pointwise,
    promote_types,
    stored_number,
)
from resample_ir.frontend.torch.table import converts
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import Dim, Scalar, maximum, minimum, select
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Add, Not, Where
from resample_ir.ir.ops.views import Contiguous, Slice
from resample_ir.ir.types import DType

_BORDERS = {
    "constant": Border.CONSTANT,
    "reflect": Border.REFLECT,
    "replicate": Border.EDGE,
    "circular": Border.WRAP,
}


@converts("pad")
def pad(
    emit: Emitter, x: Value, amounts: Sequence[Dim], mode: str = "constant", value: Scalar | None = None
) -> Value:
    """`amounts` holds a pair for each axis, from the last one backwards."""
    border = _BORDERS[mode]
    fill = 0 if value is None else stored_number(value, x.dtype)
    for axis, before, after in zip(reversed(range(x.rank)), amounts[::2], amounts[1::2], strict=False):
        if border is Border.WRAP:
            # Alone among the modes, it crops first and takes the border from what is left.
            x = _padded(emit, x, Pad(axis, minimum(before, 0), minimum(after, 0)))
            before, after = maximum(before, 0), maximum(after, 0)
        if border in (Border.REFLECT, Border.WRAP):
            widest = x.shape[axis] - (1 if border is Border.REFLECT else 0)
            emit.require(maximum(before, after) <= widest, f"axis {axis} is too short for its {mode} padding")
        x = _padded(emit, x, Pad(axis, before, after, border, fill))
    return emit.add(Contiguous(), x) if border is Border.WRAP else x


def _padded(emit: Emitter, x: Value, op: Pad) -> Value:
    return x if op.before == op.after == 0 else emit.add(op, x)


@converts("constant_pad_nd")
def constant_pad(emit: Emitter, x: Value, amounts: Sequence[Dim], value: Scalar = 0) -> Value:
    return pad(emit, x, amounts, "constant", value)


converts("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")(partial(pad, mode="reflect"))
converts("replication_pad1d", "replication_pad2d", "replication_pad3d")(partial(pad, mode="replicate"))


def _in_one_type(emit: Emitter, parts: Sequence[Value]) -> list[Value]:
    dtype = reduce(promote_types, (part.dtype for part in parts))
    return [emit.cast(part, dtype) for part in parts]


@converts("cat", "concat", "concatenate")
def cat(emit: Emitter, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = _in_one_type(emit, parts)
    # An empty vector may stand beside parts of any rank.
    filled = [part for part in parts if part.shape != (0,)]
    return emit.concat(filled, dim) if filled else parts[0]


@converts("stack")
def stack(emit: Emitter, parts: Sequence[Value], dim: int = 0) -> Value:
    return emit.stack(_in_one_type(emit, parts), dim)


@converts("copy")
def copy(emit: Emitter, x: Value, source: Value, non_blocking: bool = False) -> Value:
    """`non_blocking` concerns only copies between devices."""
    return expand(emit, emit.cast(source, x.dtype), x.shape)


@converts("fill.Scalar", "fill.Tensor")
def fill(emit: Emitter, x: Value, value: Operand) -> Value:
    return expand(emit, as_stored(emit, value, x.dtype), x.shape)


converts("zero")(partial(fill, value=0))


def _placed(emit: Emitter, part: Value, window: Slice, length: Dim) -> Value:
    """`part` at the positions of `window` on an axis of `length`, with zeros elsewhere."""
    axis = window.axis
    if window.step != 1:
        gapped = emit.add(Pad(axis + 1, after=window.step - 1), emit.unsqueeze(part, [axis + 1]))
        part = emit.reshape(gapped, part.type.resized([(axis, window.size * window.step)]).shape)
    return _padded(emit, part, Pad(axis, window.start, length - window.start - part.shape[axis]))


def _overwritten(emit: Emitter, x: Value, source: Value, window: Slice) -> Value:
    """A choice and not a concatenation, so that the result keeps the memory format of `x`."""
    length = x.shape[window.axis]
    shape = [window.size if axis == window.axis else 1 for axis in range(x.rank)]
    inside = _placed(emit, expand(emit, emit.scalar(True, DType.BOOL), shape), window, length)
    source = emit.cast(source, x.dtype)
    if window.size != 1:  # a single position reaches its place by broadcasting
        source = _placed(emit, source, window, length)
    return pointwise(emit, Where(), emit.add(Not(), inside), x, source)


@converts("select_scatter")
def select_scatter(emit: Emitter, x: Value, source: Value, dim: int, index: Dim) -> Value:
    axis = normalize_axis(dim, x.rank)
    window = Slice(axis, 1, select(index < 0, index + x.shape[axis], index))
    emit.require((window.start >= 0) & (window.start < x.shape[axis]), f"axis {axis} has no index {index}")
    return _overwritten(emit, x, emit.unsqueeze(source, [axis]), window)


@converts("slice_scatter")
def slice_scatter(
    emit: Emitter,
    x: Value,
    source: Value,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: Dim = 1,
) -> Value:
    replaced = slice_axis(emit, x, dim, start, end, step)
    if replaced is x:
        return copy(emit, x, source)
    window = emit.producers[replaced].op
    assert isinstance(window, Slice)
    return _overwritten(emit, x, source, window)


@converts("index_put")
def index_put(
    emit: Emitter, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    """`x[..., mask] = number`."""
    masks = [index for index in indices if index is not None]
    if len(masks) != 1 or masks[0].dtype is not DType.BOOL or any(dim != 1 for dim in values.shape):
        raise ResampleError("only one number can be assigned, through one bool mask; use torch.where")
    (mask,) = masks
    trailing = x.rank - indices.index(mask) - mask.rank
    mask = emit.reshape(mask, (*mask.shape, *[1] * trailing))
    value = emit.cast(emit.reshape(values, ()), x.dtype)
    return pointwise(emit, Where(), mask, emit.add(Add(), x, value) if accumulate else value, x)
