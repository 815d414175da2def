"""Ops that make constants, read shapes, or give the same elements another shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_ir.frontend.common.elements import is_length
from resample_ir.frontend.onnx.node import Converter, OnnxNode
from resample_ir.frontend.onnx.tensors import to_array
from resample_ir.ir.emitter import Emitter, completed_shape, normalize_axis
from resample_ir.ir.expr import Dim, Expr, apply, equal, maximum, ratio, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import NUMBERS, broadcast_shapes, check_dtypes
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.ops.views import Expand, Slice, Transpose, element_count
from resample_ir.ir.types import DType, Shape, format_shape
from resample_ir.support.errors import ResampleError

_CONSTANT_FORMS = {
    "value": to_array,
    "value_float": np.float32,
    "value_floats": lambda values: np.array(values, np.float32),
    "value_int": np.int64,
    "value_ints": lambda values: np.array(values, np.int64),
}


def _constant(emit: Emitter, node: OnnxNode) -> Value:
    given = [name for name in _CONSTANT_FORMS if node.has(name)]
    if len(given) != 1:
        raise ResampleError(f"it needs exactly one of {', '.join(_CONSTANT_FORMS)}")
    read: Any = _CONSTANT_FORMS[given[0]]
    return emit.constant(read(node.attribute(given[0])))


def _constant_of_shape(emit: Emitter, node: OnnxNode) -> Value:
    value = to_array(node.attribute("value")) if node.has("value") else np.zeros(1, np.float32)
    if value.size != 1:
        raise ResampleError(f"value must have one element, not {value.size}")
    return emit.add(Expand(tuple(node.integers("input"))), emit.constant(value.reshape(())))


def _range(emit: Emitter, node: OnnxNode) -> Value:
    node.attribute("stash_type")  # the least precision to count in, and f64 is the most
    dtype = check_dtypes(NUMBERS, *(x.type for x in node.operands()))
    if any(element_count(x.shape) != 1 for x in node.operands()):
        raise ResampleError("start, limit and delta must each be one number")
    start, limit, delta = (node.numbers(name)[0] for name in ("start", "limit", "delta"))
    steps = apply("f32", ratio(limit - start, delta)) if dtype is DType.F32 else ratio(limit - start, delta)
    return emit.arange(start, delta, maximum(apply("ceil", steps), 0), dtype)


def _shape(emit: Emitter, node: OnnxNode) -> Value:
    return emit.add(
        Symbolic(node.operand(0).shape[node.attribute("start") : node.attribute("end")], DType.I64)
    )


def _size(emit: Emitter, node: OnnxNode) -> Value:
    return emit.scalar(element_count(node.operand(0).shape), DType.I64)


def _transpose(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    return emit.add(Transpose(tuple(node.attribute("perm", reversed(range(x.rank))))), x)


def _reshape(emit: Emitter, node: OnnxNode) -> Value:
    zero_copies = not node.flag("allowzero")
    x, asked = node.operand(0), node.integers("shape")
    if asked.count(-1) > 1 or any(isinstance(dim, int) and dim < -1 for dim in asked):
        raise ResampleError(f"shape {format_shape(asked)} may hold one -1 and no other negative number")
    shape = list(asked)
    for axis, dim in enumerate(asked):
        if zero_copies and dim == 0 and axis >= x.rank:
            raise ResampleError(f"the 0 in shape {format_shape(asked)} copies an axis that {x.type} lacks")
        if zero_copies and axis < x.rank and (dim == 0 or not is_length(dim)):
            shape[axis] = select(equal(dim, 0), x.shape[axis], dim)
    return emit.reshape(x, _with_inferred_length(shape, x.shape))


def _with_inferred_length(shape: Sequence[Any], source: Shape) -> list[Dim]:
    """`shape` with its -1, or whichever expression turns out to be -1, replaced by what is left over."""
    if -1 in shape or all(map(is_length, shape)):
        return list(completed_shape(shape, source))
    rest = element_count(source) // maximum(-element_count(tuple(shape)), 1)
    return [dim if is_length(dim) else select(equal(dim, -1), rest, dim) for dim in shape]


def flattened(emit: Emitter, x: Value, axis: int) -> Value:
    """`x` as a matrix whose columns start at `axis`."""
    return emit.reshape(x, (element_count(x.shape[:axis]), element_count(x.shape[axis:])))


def _flatten(emit: Emitter, node: OnnxNode) -> Value:
    x, axis = node.operand(0), node.attribute("axis")
    return flattened(emit, x, axis if axis == x.rank else normalize_axis(axis, x.rank))


def _squeeze(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    if not node.has("axes"):
        for axis, dim in enumerate(x.shape):
            if isinstance(dim, Expr):
                emit.require(apply("!=", dim, 1), f"the rank would change when axis {axis} is 1; give axes")
        return emit.reshape(x, (dim for dim in x.shape if dim != 1))
    axes = node.axes(x.rank)
    for axis in axes:
        emit.require(equal(x.shape[axis], 1), f"axis {axis} has length {x.shape[axis]}, which must be 1")
        if x.shape[axis] != 1:  # A reshape is a view only if the axes that it drops are known to be 1.
            x = emit.add(Slice(axis, 1), x)
    return emit.squeeze(x, axes)


def _unsqueeze(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    return emit.unsqueeze(x, node.axes(x.rank + len(node.integers("axes"))))


def _expand(emit: Emitter, node: OnnxNode) -> Value:
    x, asked = node.operand(0), tuple(node.integers("shape"))
    shape = broadcast_shapes(x.shape, asked)
    for dim, length in zip(reversed(asked), reversed(shape), strict=False):
        emit.require(
            equal(dim, 1) | equal(dim, length), f"{x.type} does not broadcast to {format_shape(asked)}"
        )
    return emit.expand(x, shape)


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Flatten": _flatten,
    "Identity": lambda emit, node: node.operand(0),
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
