"""Comparisons, logic, and the operators that choose between values."""

import math
from functools import cache, partial
from importlib import metadata

from resample_ir.frontend.torch.aten.promotion import (
    Operand,
    as_stored,
    as_tensor,
    float_dtype,
    pointwise,
    promoted,
    result_dtype,
    widened,
)
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Scalar
from resample_ir.ir.graph import Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


def _binary(op: ops.Binary, emit: Emitter, a: Operand, b: Operand) -> Value:
    return promoted(emit, op, a, b)


def _swapped(op: ops.Binary, emit: Emitter, a: Operand, b: Operand) -> Value:
    return promoted(emit, op, b, a)


def _logical(op: ops.Pointwise, emit: Emitter, *operands: Value) -> Value:
    return pointwise(emit, op, *(emit.cast(x, DType.BOOL) for x in operands))


_WITH_TENSOR_OR_NUMBER = {
    ("eq",): partial(_binary, ops.Equal()),
    ("ne", "not_equal"): partial(_binary, ops.NotEqual()),
    ("lt", "less"): partial(_binary, ops.Less()),
    ("le", "less_equal"): partial(_binary, ops.LessEqual()),
    ("gt", "greater"): partial(_swapped, ops.Less()),
    ("ge", "greater_equal"): partial(_swapped, ops.LessEqual()),
    ("bitwise_and", "__and__"): partial(_binary, ops.And()),
    ("bitwise_or", "__or__"): partial(_binary, ops.Or()),
    ("bitwise_xor", "__xor__"): partial(_binary, ops.Xor()),
}
for _names, _converter in _WITH_TENSOR_OR_NUMBER.items():
    converts(*(f"{name}.{overload}" for name in _names for overload in ("Tensor", "Scalar")))(_converter)
converts("maximum", "max.other")(partial(_binary, ops.Max()))
converts("minimum", "min.other")(partial(_binary, ops.Min()))
converts("logical_and")(partial(_logical, ops.And()))
converts("logical_or")(partial(_logical, ops.Or()))
converts("logical_xor")(partial(_logical, ops.Xor()))
converts("logical_not")(partial(_logical, ops.Not()))


@converts("bitwise_not")
def bitwise_not(emit: Emitter, x: Value) -> Value:
    return emit.add(ops.Not(), x)


@converts("isnan")
def isnan(emit: Emitter, x: Value) -> Value:
    return emit.add(ops.NotEqual(), x, x)


def _against_infinity(op: ops.Comparison, emit: Emitter, x: Value) -> Value:
    size = emit.add(ops.Abs(), emit.cast(x, float_dtype(x)))
    return emit.add(op, size, emit.scalar(math.inf, size.dtype))


converts("isfinite")(partial(_against_infinity, ops.Less()))
converts("isinf")(partial(_against_infinity, ops.Equal()))


@converts("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def where(emit: Emitter, condition: Value, a: Operand, b: Operand) -> Value:
    dtype = result_dtype(a, b)
    choices = (as_stored(emit, x, dtype) for x in (a, b))
    return pointwise(emit, ops.Where(), emit.cast(condition, DType.BOOL), *choices)


@converts("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(emit: Emitter, x: Value, mask: Value, value: Operand) -> Value:
    return pointwise(emit, ops.Where(), mask, as_stored(emit, value, x.dtype), x)


def _clamped(
    emit: Emitter, x: Value, low: Operand | None, high: Operand | None, dtype: DType, tie: float = 0.0
) -> Value:
    """On a bound, `tie` of the gradient passes."""
    x = emit.cast(x, dtype)
    for op, bound in ((ops.Max(tie), low), (ops.Min(tie), high)):
        if bound is not None:
            x = pointwise(emit, op, x, as_stored(emit, bound, dtype))
    return x


@converts("clamp", "clamp.Tensor", "clip", "clip.Tensor", "clamp_min", "clamp_min.Tensor")
def clamp(emit: Emitter, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    dtype = result_dtype(x, *(bound for bound in (low, high) if bound is not None))
    tie = 0.5 if isinstance(low, Value) or isinstance(high, Value) else 0.0
    return _clamped(emit, x, low, high, dtype, 1.0 if _bounds_pass_gradients() else tie)


@cache
def _bounds_pass_gradients() -> bool:
    """They do in PyTorch 2.13. Since then a number passes none, and a tensor half."""
    return any(x.version.startswith("2.13.") for x in metadata.distributions(name="torch"))


@converts("clamp_max", "clamp_max.Tensor")
def clamp_max(emit: Emitter, x: Value, high: Operand) -> Value:
    return clamp(emit, x, None, high)


@converts("hardtanh")
def hardtanh(emit: Emitter, x: Value, low: Scalar = -1, high: Scalar = 1) -> Value:
    """Unlike `clamp`, it keeps an integer type whatever the bounds."""
    return _clamped(emit, x, low, high, x.dtype)


@converts("relu")
def relu(emit: Emitter, x: Value) -> Value:
    return _clamped(emit, x, 0, None, x.dtype)


@converts("relu6")
def relu6(emit: Emitter, x: Value) -> Value:
    return _clamped(emit, x, 0, 6, x.dtype)


@converts("leaky_relu")
def leaky_relu(emit: Emitter, x: Value, slope: Scalar = 0.01) -> Value:
    if not x.dtype.is_float:
        raise ResampleError(f"it does not take {x.dtype}; cast to a float type")
    wide = widened(emit, x, x.dtype)
    leak = emit.add(ops.Mul(), wide, as_tensor(emit, slope, wide.dtype))
    return emit.cast(emit.add(ops.Where(), promoted(emit, ops.Less(), 0, wide), wide, leak), x.dtype)
