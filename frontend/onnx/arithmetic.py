"""Ops that work element by element."""

import math
from functools import partial, reduce

import numpy as np

from resample_ir.frontend.common.elements import MOST_ELEMENTS, is_symbolic
from resample_ir.frontend.onnx.node import Converter, OnnxNode
from resample_ir.frontend.onnx.tensors import element_type
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import apply
from resample_ir.ir.graph import Op, Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


def _direct(op: Op) -> Converter:
    return lambda emit, node: emit.add(op, *node.operands())


def _mirrored(op: Op) -> Converter:
    return lambda emit, node: emit.add(op, *reversed(node.operands()))


def _folded(op: Op) -> Converter:
    return lambda emit, node: reduce(partial(emit.add, op), node.operands())


def _logical(op: Op) -> Converter:
    def convert(emit: Emitter, node: OnnxNode) -> Value:
        ops.check_dtypes((DType.BOOL,), *(x.type for x in node.operands()))
        return emit.add(op, *node.operands())

    return convert


def _widened(emit: Emitter, x: Value) -> Value:
    """An op that takes several IR nodes must round a half-precision result only once."""
    return emit.cast(x, x.dtype.computed_as)


def _inverse(emit: Emitter, x: Value) -> Value:
    ops.check_dtypes(ops.FLOATS, x.type)
    return emit.add(ops.Div(), emit.scalar(1, x.dtype), x)


def _sum_or_mean(emit: Emitter, node: OnnxNode) -> Value:
    operands, mean = node.operands(), node.op_type == "Mean"
    dtype = ops.check_dtypes(ops.FLOATS if mean else ops.NUMBERS, *(x.type for x in operands))
    total = reduce(partial(emit.add, ops.Add()), [_widened(emit, x) for x in operands])
    if mean:
        total = emit.add(ops.Div(), total, emit.scalar(len(operands), total.dtype))
    return emit.cast(total, dtype)


def _mod(emit: Emitter, node: OnnxNode) -> Value:
    sign_of_dividend = node.flag("fmod")
    a, b = node.operands()
    if a.dtype.is_float:
        raise ResampleError(f"only integers are supported, not {a.dtype}")
    remainder = emit.add(ops.Sub(), a, emit.add(ops.Mul(), emit.add(ops.Div(), a, b), b))
    if not sign_of_dividend and (short := _remainder_of_lengths(emit, node, remainder)):
        return short
    if sign_of_dividend or not a.dtype.is_signed:
        return remainder
    zero = emit.scalar(0, a.dtype)
    signs_differ = emit.add(ops.Xor(), emit.add(ops.Less(), remainder, zero), emit.add(ops.Less(), b, zero))
    overshot = emit.add(ops.And(), signs_differ, emit.add(ops.NotEqual(), remainder, zero))
    return emit.add(ops.Add(), remainder, emit.add(ops.Where(), overshot, b, zero))


def _remainder_of_lengths(emit: Emitter, node: OnnxNode, like: Value) -> Value | None:
    """The general form mentions its dividend six times, which is too long for `(8 - h % 8) % 8` as a size."""
    if like.dtype not in (DType.I64, DType.I32) or not like.type.is_fixed:
        return None
    if not 0 < math.prod(like.type.sizes) <= MOST_ELEMENTS:
        return None
    a, b = node.lengths(emit, "A"), node.lengths(emit, "B")
    if a is None or b is None or not is_symbolic(a) or is_symbolic(b) or not b.all():
        return None
    remainders = np.asarray(np.frompyfunc(partial(apply, "%"), 2, 1)(a, b.astype(object)), object)
    return emit.reshape(emit.add(Symbolic(tuple(remainders.flat), like.dtype)), like.shape)


def _clip(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    if node.opset < 11:
        return emit.clamp(
            x, *(emit.scalar(node.attribute(name), x.dtype) for name in ("min", "max")), tie=1.0
        )
    return emit.clamp(
        x, *(node.operand(name) if node.has(name) else None for name in ("min", "max")), tie=1.0
    )


def _relu(emit: Emitter, node: OnnxNode) -> Value:
    x = node.operand(0)
    return emit.add(ops.Max(tie=0.0), x, emit.scalar(0, x.dtype))


def _leaky_relu(emit: Emitter, node: OnnxNode) -> Value:
    dtype = ops.check_dtypes(ops.FLOATS, node.operand(0).type)
    x = _widened(emit, node.operand(0))
    leaked = emit.add(ops.Mul(), x, emit.scalar(node.attribute("alpha"), x.dtype))
    negative = emit.add(ops.Less(), x, emit.scalar(0, x.dtype))
    return emit.cast(emit.add(ops.Where(), negative, leaked, x), dtype)


def _is_infinite(emit: Emitter, node: OnnxNode) -> Value:
    detected = {math.inf: node.flag("detect_positive"), -math.inf: node.flag("detect_negative")}
    x = node.operand(0)
    tests = (
        emit.add(ops.Equal(), x, emit.scalar(end if on else math.nan, x.dtype))
        for end, on in detected.items()
    )
    return emit.add(ops.Or(), *tests)


def _cast(emit: Emitter, node: OnnxNode) -> Value:
    # These two steer only casts to the 8-bit floats, which `element_type` refuses.
    node.flag("saturate")
    node.choice("round_mode", dict.fromkeys(["up", "down", "nearest"]))
    dtype = element_type(node.attribute("to")) if node.op_type == "Cast" else node.operand(1).dtype
    return emit.cast(node.operand(0), dtype)


CONVERTERS: dict[str, Converter] = {
    "Abs": _direct(ops.Abs()),
    "Add": _direct(ops.Add()),
    "And": _logical(ops.And()),
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _direct(ops.Ceil()),
    "Clip": _clip,
    "Cos": _direct(ops.Cos()),
    "Div": _direct(ops.Div()),
    "Equal": _direct(ops.Equal()),
    "Exp": _direct(ops.Exp()),
    "Floor": _direct(ops.Floor()),
    "Greater": _mirrored(ops.Less()),
    "GreaterOrEqual": _mirrored(ops.LessEqual()),
    "IsInf": _is_infinite,
    "IsNaN": lambda emit, node: emit.add(ops.NotEqual(), node.operand(0), node.operand(0)),
    "LeakyRelu": _leaky_relu,
    "Less": _direct(ops.Less()),
    "LessOrEqual": _direct(ops.LessEqual()),
    "Log": _direct(ops.Log()),
    "Max": _folded(ops.Max()),
    "Mean": _sum_or_mean,
    "Min": _folded(ops.Min()),
    "Mod": _mod,
    "Mul": _direct(ops.Mul()),
    "Neg": _direct(ops.Neg()),
    "Not": _logical(ops.Not()),
    "Or": _logical(ops.Or()),
    "Reciprocal": lambda emit, node: _inverse(emit, node.operand(0)),
    "Relu": _relu,
    "Round": _direct(ops.Round()),
    "Sigmoid": _direct(ops.Sigmoid()),
    "Sin": _direct(ops.Sin()),
    "Sqrt": _direct(ops.Sqrt()),
    "Sub": _direct(ops.Sub()),
    "Sum": _sum_or_mean,
    "Tanh": _direct(ops.Tanh()),
    "Where": _direct(ops.Where()),
    "Xor": _logical(ops.Xor()),
}
