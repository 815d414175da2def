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


def maximum(a: Val, b: Val) -> Val:
    if not a.dtype.is_float:
        return a.at_least(b)
    # With `b` for a NaN, LLVM would merge the two selects and lose the maximum instruction.
    all_ones = a.builder.constant(DType.I32 if a.dtype.itemsize == 4 else DType.I64, -1, b.lanes)
    return is_nan(b).select(all_ones.bits_as(a.dtype), a.at_least(b))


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


def _log(x: Val) -> Val:
    """`n ln(2) + 2 atanh((m - 1) / (m + 1))` for `x = m * 2**n` with `m` near 1, by a short series."""
    b = x.builder
    integer, fraction_bits, terms = (DType.I32, 23, 5) if x.dtype is DType.F32 else (DType.I64, 52, 11)
    tiny = x < 2.0**-100  # scaled up, since it may be subnormal
    bits = tiny.select(x * 2.0**64, x).bits_as(integer)
    exponent = bits - b.constant(x.dtype, math.sqrt(0.5)).bits_as(integer) >> fraction_bits
    m = (bits - (exponent << fraction_bits)).bits_as(x.dtype)
    n = tiny.select(exponent - 64, exponent).to(DType.I32).to(x.dtype)
    z = (m - 1) / (m + 1)
    series = b.constant(x.dtype, 2 / (2 * terms - 1), x.lanes)
    for term in reversed(range(terms - 1)):
        series = b.multiply_add(series, z * z, 2 / (2 * term + 1))
    finite = b.multiply_add(n, _LN2_HIGH, b.multiply_add(n, _LN2_LOW, series * z))
    special = x.eq(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(finite, special)


def _power(base: Val, exponent: Val) -> Val:
    """Through f64, because the exponent magnifies the error of the logarithm."""
    b, x, p = base.builder, base.to(DType.F64), exponent.to(DType.F64)
    size = b.math("fabs", x)
    power = (size.eq(1) & ~is_nan(p)).select(1, _exp(_log(size) * p))
    whole = b.math("floor", p).eq(p)
    odd = whole & b.math("floor", p * 0.5).ne(p * 0.5)
    signed = ((x < 0) & (size < math.inf) & ~whole).select(
        math.nan, odd.select(b.math("copysign", power, x), power)
    )
    return (p.eq(0) | x.eq(1)).select(1, signed).to(base.dtype)


def _sigmoid(x: Val) -> Val:
    return x.builder.constant(x.dtype, 1, x.lanes) / (_exp(-x) + 1)


def _intrinsic(name: str) -> Callable[[Val], Val]:
    return lambda x: x.builder.math(name, x)


_FUNCTIONS: dict[type[ops.Pointwise], Callable[..., Val]] = {
    ops.Add: Val.__add__,
    ops.Sub: Val.__sub__,
    ops.Mul: Val.__mul__,
    ops.Div: _divide,
    ops.Max: maximum,
    ops.Pow: _power,
    ops.Log: _log,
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
