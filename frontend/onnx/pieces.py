"""Ops that cut a tensor into pieces, or extend and join them."""

from collections.abc import Sequence
from itertools import accumulate

from resample_ir.frontend.common.elements import is_length
from resample_ir.frontend.onnx.node import Converter, OnnxNode, check_count
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.expr import Dim, equal, maximum, select
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import ANY_TYPE, Where, check_dtypes
from resample_ir.ir.ops.views import Expand, Slice, element_count
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_ENDLESS = 2**62  # exporters write "to the end" as a number near the limits of int64
_FEW_COPIES = (2, 3, 4)  # as a pad they fuse with their neighbours, but each costs a nest
_BORDERS = {"constant": Border.CONSTANT, "reflect": Border.REFLECT, "edge": Border.EDGE, "wrap": Border.WRAP}


def _slice(emit: Emitter, node: OnnxNode) -> Value:
    x, starts, ends = node.operand(0), node.integers("starts"), node.integers("ends")
    axes = node.axes(x.rank) or [normalize_axis(axis, x.rank) for axis in range(len(starts))]
    steps = node.integers("steps") or [1] * len(axes)
    for name, values in (("starts", starts), ("ends", ends), ("steps", steps)):
        check_count(name, values, len(axes), "one for each sliced axis")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if not (is_length(start) or start == -1):
            # Going backward, ONNX moves a start before the axis onto its first element. Python does not.
            start = select(step < 0, maximum(start, -x.shape[axis]), start)
        endless = isinstance(end, int) and isinstance(step, int) and abs(end) >= _ENDLESS and end * step > 0
        x = emit.slice(x, axis, start, None if endless else end, step)
    return x


def _split(emit: Emitter, node: OnnxNode) -> list[Value]:
    count = node.output_count
    if node.has("num_outputs") and node.has("split"):
        raise ResampleError("it takes split or num_outputs, not both")
    if node.attribute("num_outputs", count) != count:
        raise ResampleError(f"num_outputs is {node.attribute('num_outputs')}, but it has {count} outputs")
    x = node.operand(0)
    axis = normalize_axis(node.attribute("axis"), x.rank)
    length = x.shape[axis]
    if node.has("num_outputs"):
        chunk = (length + (count - 1)) // count
        sizes = [chunk] * (count - 1) + [length - chunk * (count - 1)]
    else:
        sizes = node.integers("split") or [length // count] * count
        check_count("split", sizes, count, "one for each output")
        emit.require(
            equal(sum(sizes), length), f"the pieces do not add up to the length of axis {axis}, {length}"
        )
    starts = accumulate(sizes, initial=0)
    return [emit.add(Slice(axis, size, start), x) for size, start in zip(sizes, starts, strict=False)]


def _joined(emit: Emitter, parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else emit.concat(parts, axis)


def _concat(emit: Emitter, node: OnnxNode) -> Value:
    parts = node.operands()
    return _joined(emit, parts, normalize_axis(node.attribute("axis"), parts[0].rank))


def _tile(emit: Emitter, node: OnnxNode) -> Value:
    x, repeats = node.operand(0), node.integers("repeats")
    check_count("repeats", repeats, x.rank, "one for each axis")
    for axis, count in enumerate(repeats):
        if count in _FEW_COPIES:
            x = emit.add(Pad(axis, after=x.shape[axis] * (count - 1), border=Border.WRAP), x)
        else:
            x = emit.repeated(x, axis, count)
    return x


def _pad(emit: Emitter, node: OnnxNode) -> Value:
    border = node.choice("mode", _BORDERS)
    fill = node.attribute("value", 0)
    x, pads = node.operand(0), node.integers("pads")
    axes = node.axes(x.rank) if node.has("axes") else range(x.rank)
    check_count("pads", pads, 2 * len(axes), "the amount before each axis, then the amount after each")
    amounts = [amount for amount in zip(axes, pads, pads[len(axes) :], strict=False) if amount[1:] != (0, 0)]
    if border is not Border.CONSTANT:
        node.has_no_effect("constant_value")
        for axis, before, after in amounts:
            x = _cropped_then_padded(emit, x, axis, before, after, border)
        return x
    if not node.has("constant_value"):
        return _filled(emit, x, amounts, fill or 0)
    value = node.operand("constant_value")
    check_dtypes(ANY_TYPE, x.type, value.type)
    if element_count(value.shape) != 1:
        raise ResampleError(f"constant_value must be one number, not {value.type}")
    if (literal := node.literal("constant_value")) is not None:
        return _filled(emit, x, amounts, (float if x.dtype.is_float else int)(literal.item()))
    inside = _filled(emit, emit.add(Expand(x.shape), emit.scalar(True, DType.BOOL)), amounts, 0)
    return emit.add(Where(), inside, _filled(emit, x, amounts, 0), emit.reshape(value, ()))


def _filled(emit: Emitter, x: Value, amounts: Sequence[tuple[int, Dim, Dim]], fill: float) -> Value:
    for axis, before, after in amounts:
        x = emit.add(Pad(axis, before, after, fill=fill), x)
    return x


def _cropped_then_padded(
    emit: Emitter, x: Value, axis: int, before: Dim, after: Dim, border: Border
) -> Value:
    """What a negative amount removes is gone before the border is read."""
    if not (is_length(before) and is_length(after)):
        start, end = maximum(-before, 0), maximum(-after, 0)
        x = emit.add(Slice(axis, x.shape[axis] - start - end, start), x)
        before, after = maximum(before, 0), maximum(after, 0)
    return x if (before, after) == (0, 0) else emit.add(Pad(axis, before, after, border), x)


def _center_crop_pad(emit: Emitter, node: OnnxNode) -> Value:
    x, sizes = node.operand(0), node.integers("shape")
    axes = node.axes(x.rank) or range(x.rank)
    check_count("shape", sizes, len(axes), "one for each axis")
    for axis, size in zip(axes, sizes, strict=True):
        missing, excess = maximum(size - x.shape[axis], 0), maximum(x.shape[axis] - size, 0)
        if missing != 0:
            x = emit.add(Pad(axis, missing // 2, missing - missing // 2), x)
        if excess != 0:
            x = emit.add(Slice(axis, size, excess // 2), x)
    return x


CONVERTERS: dict[str, Converter] = {
    "CenterCropPad": _center_crop_pad,
    "Concat": _concat,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
}
