"""Arithmetic."""

import math
from functools import partial

from resample_ir.frontend.torch.aten.promotion import (
    Operand,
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
from resample_ir.ir.ops.views import Expand
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_LARGEST_EXPONENT = 8  # each multiplication adds a rounding that `pow` does not have


def _sum(op: ops.Binary, emit: Emitter, a: Operand, b: Operand, alpha: Scalar = 1) -> Value:
    dtype = result_dtype(a, b)
    if dtype is DType.BOOL and isinstance(op, ops.Add):
        return promoted(emit, ops.Or(), a, b if alpha == 1 else mul(emit, b, alpha != 0))
    if alpha == 1:
        return promoted(emit, op, a, b)
    scaled = emit.add(ops.Mul(), widened(emit, b, dtype), widened(emit, alpha, dtype))
    return emit.cast(pointwise(emit, op, widened(emit, a, dtype), scaled), dtype)


converts("add.Tensor", "add.Scalar")(partial(_sum, ops.Add()))
converts("sub.Tensor", "sub.Scalar", "subtract.Tensor", "subtract.Scalar")(partial(_sum, ops.Sub()))


@converts("rsub.Tensor", "rsub.Scalar")
def rsub(emit: Emitter, a: Value, b: Operand, alpha: Scalar = 1) -> Value:
    return _sum(ops.Sub(), emit, b, a, alpha)


def _factors(emit: Emitter, a: Operand, b: Operand, dtype: DType) -> tuple[Value, Value]:
    """The operands of a product or quotient. A lone number on the right is not rounded to f16 or bf16."""
    if isinstance(b, Value) and any(dim != 1 for dim in b.shape):
        return as_tensor(emit, a, dtype), as_tensor(emit, b, dtype)
    return widened(emit, a, dtype), as_tensor(emit, b, dtype.computed_as)


@converts("mul.Tensor", "mul.Scalar", "multiply.Tensor", "multiply.Scalar")
def mul(emit: Emitter, a: Operand, b: Operand) -> Value:
    dtype = result_dtype(a, b)
    op = ops.And() if dtype is DType.BOOL else ops.Mul()
    return emit.cast(pointwise(emit, op, *_factors(emit, a, b, dtype)), dtype)


@converts("div.Tensor", "div.Scalar", "div.Tensor_mode", "div.Scalar_mode")
@converts("divide.Tensor", "divide.Scalar", "divide.Tensor_mode", "divide.Scalar_mode")
@converts("true_divide.Tensor", "true_divide.Scalar")
def div(emit: Emitter, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode not in (None, "trunc", "floor"):
        raise ResampleError(f'there is no rounding_mode "{rounding_mode}"; use "trunc" or "floor"')
    dtype = float_dtype(a, b) if rounding_mode is None else result_dtype(a, b)
    a, b = _factors(emit, a, b, dtype)
    if rounding_mode == "floor":
        return emit.cast(_whole_division(emit, a, b, floors=True)[0], dtype)
    quotient = pointwise(emit, ops.Div(), a, b)
    return emit.cast(_rounded(ops.Trunc(), emit, quotient) if rounding_mode else quotient, dtype)


converts("floor_divide", "floor_divide.Scalar")(partial(div, rounding_mode="floor"))


def _whole_division(emit: Emitter, a: Value, b: Value, floors: bool) -> tuple[Value, Value]:
    """The exact whole quotient and what it leaves, so that 1 // 0.1 is 9. Floats come back as f64."""
    if a.dtype is DType.F64:
        raise ResampleError("f64 has no exact remainder here; use float32, or the floor of a / b")
    if a.dtype.is_float:
        a, b = emit.cast(a, DType.F64), emit.cast(b, DType.F64)
    zero = emit.scalar(0, a.dtype)
    quotient = _rounded(ops.Trunc(), emit, pointwise(emit, ops.Div(), a, b))
    rest = pointwise(emit, ops.Sub(), a, pointwise(emit, ops.Mul(), quotient, b))
    if a.dtype.is_float:  # 0 times an infinite divisor must not spoil the rest
        rest = pointwise(emit, ops.Where(), emit.add(ops.Equal(), quotient, zero), a, rest)
    if not (floors and a.dtype.is_signed):
        return quotient, rest
    signs = (emit.add(ops.Less(), x, zero) for x in (rest, b))
    too_high = emit.add(ops.And(), emit.add(ops.NotEqual(), rest, zero), pointwise(emit, ops.Xor(), *signs))
    return (
        pointwise(emit, ops.Sub(), quotient, emit.cast(too_high, a.dtype)),
        pointwise(emit, ops.Where(), too_high, pointwise(emit, ops.Add(), rest, b), rest),
    )


def _remainder(floors: bool, emit: Emitter, a: Operand, b: Operand) -> Value:
    dtype = result_dtype(a, b)
    _, rest = _whole_division(emit, as_tensor(emit, a, dtype), as_tensor(emit, b, dtype), floors)
    return emit.cast(rest, dtype)


converts("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")(partial(_remainder, True))
converts("fmod.Tensor", "fmod.Scalar")(partial(_remainder, False))


@converts("reciprocal")
def reciprocal(emit: Emitter, x: Value) -> Value:
    dtype = float_dtype(x)
    return emit.add(ops.Div(), emit.scalar(1, dtype), emit.cast(x, dtype))


@converts("pow.Tensor_Tensor", "pow.Scalar")
def general_power(emit: Emitter, x: Operand, exponent: Operand) -> Value:
    dtype = result_dtype(x, exponent)
    if not dtype.is_float:
        raise ResampleError("a power of integers needs a constant exponent; cast one to a float type")
    return promoted(emit, ops.Pow(), x, exponent)


@converts("pow.Tensor_Scalar")
def power(emit: Emitter, x: Value, exponent: Scalar) -> Value:
    """Multiplies where it can, which is faster than `pow`, and exact for integers."""
    dtype = result_dtype(x, exponent)
    if not isinstance(exponent, int | float):
        return general_power(emit, x, exponent)
    if dtype.is_float and not (abs(exponent) <= _LARGEST_EXPONENT and exponent % 0.5 == 0):
        return general_power(emit, x, exponent)
    if exponent < 0 and not dtype.is_float:
        raise ResampleError("an integer has no negative powers; cast it to a float type")
    if exponent == 0:
        return emit.add(Expand(x.shape), emit.scalar(1, dtype))
    return emit.cast(emit.power(widened(emit, x, dtype), exponent), dtype)


converts("square")(partial(power, exponent=2))
converts("rsqrt")(partial(power, exponent=-0.5))


@converts("lerp.Scalar", "lerp.Tensor")
def lerp(emit: Emitter, start: Value, end: Value, weight: Operand) -> Value:
    """Measured from the nearer end, so that weights 0 and 1 give the ends exactly."""
    dtype = result_dtype(start, end)
    start, end = widened(emit, start, dtype), widened(emit, end, dtype)
    weight = as_tensor(emit, weight, dtype.computed_as)
    near_start = promoted(emit, ops.Less(), emit.add(ops.Abs(), weight), 0.5)
    origin = pointwise(emit, ops.Where(), near_start, start, end)
    part = emit.add(ops.Where(), near_start, weight, promoted(emit, ops.Sub(), weight, 1))
    step = pointwise(emit, ops.Mul(), pointwise(emit, ops.Sub(), end, start), part)
    return emit.cast(pointwise(emit, ops.Add(), origin, step), dtype)


@converts("sign", "sgn")
def sign(emit: Emitter, x: Value) -> Value:
    """The sign of NaN is 0."""
    if x.dtype is DType.BOOL:
        return x
    above, below = (emit.cast(promoted(emit, ops.Less(), *pair), x.dtype) for pair in ((0, x), (x, 0)))
    return emit.add(ops.Sub(), above, below)


@converts("tan")
def tan(emit: Emitter, x: Value) -> Value:
    wide = widened(emit, x, float_dtype(x))
    return emit.cast(
        emit.add(ops.Div(), emit.add(ops.Sin(), wide), emit.add(ops.Cos(), wide)), float_dtype(x)
    )


def _logarithm(base: int, emit: Emitter, x: Value) -> Value:
    """In f64, so that a power of the base gives a whole number."""
    natural = emit.add(ops.Log(), emit.cast(x, DType.F64))
    return emit.cast(emit.add(ops.Div(), natural, emit.scalar(math.log(base), DType.F64)), float_dtype(x))


converts("log2")(partial(_logarithm, 2))
converts("log10")(partial(_logarithm, 10))
converts("exp2")(lambda emit, x: general_power(emit, 2.0, x))
converts("deg2rad")(lambda emit, x: mul(emit, x, math.pi / 180))
converts("rad2deg")(lambda emit, x: mul(emit, x, 180 / math.pi))


def _in_own_type(op: ops.Pointwise, emit: Emitter, x: Value) -> Value:
    return emit.add(op, x)


def _in_floats(op: ops.Pointwise, emit: Emitter, x: Value) -> Value:
    return emit.add(op, emit.cast(x, float_dtype(x)))


def _rounded(op: ops.Pointwise, emit: Emitter, x: Value) -> Value:
    return emit.add(op, x) if x.dtype.is_float else x


converts("neg", "negative")(partial(_in_own_type, ops.Neg()))
converts("abs", "absolute")(partial(_in_own_type, ops.Abs()))
converts("sqrt")(partial(_in_floats, ops.Sqrt()))
converts("exp")(partial(_in_floats, ops.Exp()))
converts("log")(partial(_in_floats, ops.Log()))
converts("sin")(partial(_in_floats, ops.Sin()))
converts("cos")(partial(_in_floats, ops.Cos()))
converts("tanh")(partial(_in_floats, ops.Tanh()))
converts("sigmoid")(partial(_in_floats, ops.Sigmoid()))
converts("floor")(partial(_rounded, ops.Floor()))
converts("ceil")(partial(_rounded, ops.Ceil()))
converts("round")(partial(_rounded, ops.Round()))
converts("trunc", "fix")(partial(_rounded, ops.Trunc()))
