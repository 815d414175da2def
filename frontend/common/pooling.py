"""Pooling and pixel shuffles, as the importers spell them."""

from collections.abc import Sequence

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, minimum, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Bounded
from resample_ir.ir.ops.pool import Window
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Transpose, element_count
from resample_ir.ir.types import DType, Shape
from resample_ir.support.errors import ResampleError


def sliding_window(
    emit: Emitter,
    x: Value,
    axis: int,
    taps: Dim,
    stride: Dim,
    dilation: Dim,
    pads: tuple[Dim, Dim],
    ceil_mode: bool,
) -> Window:
    """In `ceil_mode` a last window may hang over the end, as long as it starts before the padding there."""
    if any(isinstance(number, int) and number < 1 for number in (taps, stride, dilation)):
        raise ResampleError("the kernel size, stride and dilation must be at least 1")
    length, (before, after) = x.shape[axis], pads
    slack = length + before + after - dilation * (taps - 1) - 1
    overhang = after - dilation * (taps - 1) - 1
    if not ceil_mode:
        size = slack // stride + 1
    elif isinstance(overhang, int) and overhang <= 0:
        # The same rule with one mention of `length`, so that a chain of pools does not grow exponentially.
        size = (length + (before + stride - 1 + minimum(overhang + stride, 0))) // stride
    else:
        size = (slack + stride - 1) // stride + 1
        size = select((size - 1) * stride >= length + before, size - 1, size)
    emit.require(size >= 1, f"the window does not fit axis {axis} and its padding")
    return Window(axis, size, taps, stride, dilation, before, after)


def unpool(emit: Emitter, values: Value, positions: Value, shape: Shape, batch_axes: int) -> Value:
    """Zeros with `values` at `positions`. A position out of range refuses the call."""
    length = emit.scalar(element_count(shape[batch_axes:]), DType.I64)
    return emit.add(Scatter(shape, batch_axes), values, emit.add(Bounded(), positions, length))


def shuffled(emit: Emitter, x: Value, split: Shape, perm: Sequence[int], merged: Shape) -> Value:
    """Split axes, reorder them and merge them again, which is one kernel."""
    return emit.reshape(emit.add(Transpose(tuple(perm)), emit.reshape(x, split)), merged)
