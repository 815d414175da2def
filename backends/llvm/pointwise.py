"""Pointwise ops, for any lane count and any target. None calls a library."""

import math
from collections.abc import Callable, Sequence

from resample_ir.backends.llvm.builder import Val
from resample_ir.backends.llvm.convert import cast, widened
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.types import DType


def emit_pointwise(op: ops.Pointwise, dtype: DType, operands: Sequence[Val]) -> Val:
    if isinstance(op, ops.Cast):
        return cast(operands[0], dtype)
    if isinstance(op, ops.Where):
        return operands[0].select(*operands[1:])
    return cast(_FUNCTIONS[type(op)](*map(widened, operands)), dtype)


def is_nan(x: Val) -> Val:
    return x.ne(x)


def _divide(a: Val, b: Val) -> Val:
    if a.dtype.is_float:
        return a / b
    # Dividing by zero traps, and so does the lowest value by -1.
    by_minus_one = b.eq(-1) if a.dtype.is_signed else b.ne(b)
    quotient = a / (b.eq(0) | by_minus_one).select(1, b)
    return b.eq(0).select(0, by_minus_one.select(-a, quotient))


def _absolute(x: Val) -> Val:
    return x.builder.math("fabs", x) if x.dtype.is_float else (x < 0).select(-x, x)


_LN2_HIGH = 355 / 512  # so few bits that its product with any exponent is exact
_LN2_LOW = -2.121944400546905827679e-4


def _exp(x: Val) -> Val:
    """`2**n * exp(r)` with `|r| <= ln(2) / 2`, where a Taylor series is good to the last place."""
    b = x.builder
    integer, fraction_bits, bias, degree = (
        (DType.I32, 23, 127, 7) if x.dtype is DType.F32 else (DType.I64, 52, 1023, 13)
    )
    bound = (bias + fraction_bits + 2) * math.log(2)  # beyond it the result is 0 or inf
    x = x.at_least(-bound).at_most(bound)
    # Adding this rounds to a whole number, which is left in the low bits.
    magic = b.constant(x.dtype, 1.5 * 2**fraction_bits, x.lanes)
    shifted = b.multiply_add(x, 1 / math.log(2), magic)
    n, exponent = shifted - magic, shifted.bits_as(integer) - magic.bits_as(integer)
    r = b.multiply_add(n, -_LN2_LOW, b.multiply_add(n, -_LN2_HIGH, x))
    series = b.constant(x.dtype, 1 / math.factorial(degree), x.lanes)
    for power in reversed(range(degree)):
        series = b.multiply_add(series, r, 1 / math.factorial(power))
    # In two factors, since 2**n itself may not be a normal number.
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        series *= (part + bias << fraction_bits).bits_as(x.dtype)
    return series


def _sigmoid(x: Val) -> Val:
    return x.builder.constant(x.dtype, 1, x.lanes) / (_exp(-x) + 1)


def _intrinsic(name: str) -> Callable[[Val], Val]:
    return lambda x: x.builder.math(name, x)


_FUNCTIONS: dict[type[ops.Pointwise], Callable[..., Val]] = {
    ops.Add: Val.__add__,
    ops.Sub: Val.__sub__,
    ops.Mul: Val.__mul__,
    ops.Div: _divide,
    ops.Max: lambda a, b: is_nan(b).select(b, a.at_least(b)),
    ops.Min: lambda a, b: is_nan(b).select(b, a.at_most(b)),
    ops.And: Val.__and__,
    ops.Or: Val.__or__,
    ops.Xor: Val.__xor__,
    ops.Not: Val.__invert__,
    ops.Equal: Val.eq,
    ops.NotEqual: Val.ne,
    ops.Less: Val.__lt__,
    ops.LessEqual: Val.__le__,
    ops.Neg: Val.__neg__,
    ops.Abs: _absolute,
    ops.Floor: _intrinsic("floor"),
    ops.Ceil: _intrinsic("ceil"),
    ops.Trunc: _intrinsic("trunc"),
    ops.Round: _intrinsic("roundeven"),
    ops.Sqrt: _intrinsic("sqrt"),
    ops.Exp: _exp,
    ops.Sigmoid: _sigmoid,
}
