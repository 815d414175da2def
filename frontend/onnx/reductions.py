"""Ops that reduce over axes."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from resample_ir.frontend.onnx.node import Converter, OnnxNode
from resample_ir.frontend.onnx.shapes import flattened
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import NUMBERS, Add, Mul, Sub, check_dtypes
from resample_ir.ir.ops.reductions import ArgMax, ArgMin, Extremum, ReduceMax, ReduceMin
from resample_ir.ir.ops.views import Expand, Slice
from resample_ir.ir.types import DType, fixed


def _reduction(combine: Callable[[Emitter, Value, Sequence[int], bool], Value]) -> Converter:
    def convert(emit: Emitter, node: OnnxNode) -> Value:
        keep_axes, none_means_none = node.flag("keepdims"), node.flag("noop_with_empty_axes")
        x = node.operand(0)
        axes = node.axes(x.rank)
        return x if none_means_none and not axes else combine(emit, x, axes or range(x.rank), keep_axes)

    return convert


def _sum(emit: Emitter, x: Value, axes: Sequence[int], keep_axes: bool) -> Value:
    """A short dot product is spelled out, so that it fuses. PyTorch exports affine_grid as one."""
    producer, lengths = emit.producers.get(x), [x.shape[axis] for axis in axes]
    if not (producer and isinstance(producer.op, Mul) and lengths in ([2], [3], [4])):
        return emit.sum(x, axes, keep_axes)
    wide = emit.cast(x, x.dtype.computed_as)
    terms = [emit.add(Slice(axes[0], 1, k), wide) for k in range(fixed(lengths[0]))]
    total = emit.cast(reduce(partial(emit.add, Add()), terms), x.dtype)
    return total if keep_axes else emit.squeeze(total, axes)


def _mean(emit: Emitter, x: Value, axes: Sequence[int], keep_axes: bool) -> Value:
    check_dtypes(NUMBERS, x.type)
    wide = x if x.dtype.is_float else emit.cast(x, DType.I64)
    return emit.cast(emit.mean(wide, axes, keep_axes), x.dtype)


def _extremum(op: type[Extremum], emit: Emitter, x: Value, axes: Sequence[int], keep_axes: bool) -> Value:
    if any(x.shape[axis] == 0 for axis in axes):
        # ONNX defines the extreme of no elements, as the value that any other would beat.
        lowest, highest = x.dtype.limits
        shape = x.type.resized((axis, 1) for axis in axes).shape
        x = emit.add(Expand(shape), emit.scalar(lowest if op.largest else highest, x.dtype))
    return emit.reduce(op, x, axes, keep_axes)


def _position(op: type[Extremum], emit: Emitter, node: OnnxNode) -> Value:
    keep_axes, last_of_equals = node.flag("keepdims"), node.flag("select_last_index")
    x = node.operand(0)
    axis = normalize_axis(node.attribute("axis"), x.rank)
    if not last_of_equals:
        return emit.reduce(op, x, [axis], keep_axes)
    from_end = emit.reduce(op, emit.flip(x, axis), [axis], keep_axes)
    return emit.add(Sub(), emit.scalar(x.shape[axis] - 1, DType.I64), from_end)


def _softmax(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    axis = normalize_axis(node.attribute("axis"), x.rank)
    if node.opset >= 13 or axis == x.rank - 1:
        return emit.softmax(x, axis)
    # Before opset 13 it covers every axis from `axis` on.
    return emit.reshape(emit.softmax(flattened(emit, x, axis), 1), x.shape)


CONVERTERS: dict[str, Converter] = {
    "ArgMax": partial(_position, ArgMax),
    "ArgMin": partial(_position, ArgMin),
    "ReduceMax": _reduction(partial(_extremum, ReduceMax)),
    "ReduceMean": _reduction(_mean),
    "ReduceMin": _reduction(partial(_extremum, ReduceMin)),
    "ReduceSum": _reduction(_sum),
    "Softmax": _softmax,
}
