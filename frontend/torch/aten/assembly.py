"""Operators that put a tensor together from parts, including what in-place writes are turned into."""

from collections.abc import Sequence
from functools import partial, reduce

from resample_ir.frontend.common.scatters import overwritten
from resample_ir.frontend.torch.aten.promotion import Operand, as_stored, promote_types, stored_number
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.frontend.torch.aten.views import expand, slice_axis
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.expr import Dim, Scalar, maximum, minimum, select
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.views import Contiguous, Slice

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


@converts("select_scatter")
def select_scatter(emit: Emitter, x: Value, source: Value, dim: int, index: Dim) -> Value:
    axis = normalize_axis(dim, x.rank)
    window = Slice(axis, 1, select(index < 0, index + x.shape[axis], index))
    emit.require((window.start >= 0) & (window.start < x.shape[axis]), f"axis {axis} has no index {index}")
    return overwritten(emit, x, emit.unsqueeze(emit.cast(source, x.dtype), [axis]), [window])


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
    return overwritten(emit, x, emit.cast(source, x.dtype), [window])
