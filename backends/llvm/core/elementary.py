"""Elementary functions as plain arithmetic, since generated code has no library to call."""

import math

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.ir.ops.pointwise import LARGEST_ANGLE
from resample_ir.ir.types import DType

_LN2_HIGH = 355 / 512  # so few bits that its product with any exponent is exact
_LN2_LOW = -2.121944400546905827679e-4
_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410  # times 2**192
_TANH_SERIES = (1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835)


def exp(x: Val) -> Val:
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


def log(x: Val) -> Val:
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


def power(base: Val, exponent: Val) -> Val:
    """Through f64, because the exponent magnifies the error of the logarithm."""
    b, x, p = base.builder, base.to(DType.F64), exponent.to(DType.F64)
    size = b.math("fabs", x)
    power = (size.eq(1) & p.eq(p)).select(1, exp(log(size) * p))
    whole = b.math("floor", p).eq(p)
    odd = whole & b.math("floor", p * 0.5).ne(p * 0.5)
    signed = ((x < 0) & (size < math.inf) & ~whole).select(
        math.nan, odd.select(b.math("copysign", power, x), power)
    )
    return (p.eq(0) | x.eq(1)).select(1, signed).to(base.dtype)


def sigmoid(x: Val) -> Val:
    return x.builder.constant(x.dtype, 1, x.lanes) / (exp(-x) + 1)


def tanh(x: Val) -> Val:
    """By its series near zero, where `1 - exp` would cancel."""
    b, size = x.builder, x.builder.math("fabs", x)
    decay = exp(size * -2)
    far = b.math("copysign", (-decay + 1) / (decay + 1), x)
    return (size < (0.25 if x.dtype is DType.F32 else 0.03)).select(_odd_series(x, _TANH_SERIES), far)


def sin(x: Val) -> Val:
    return _wave(x, phase=0)


def cos(x: Val) -> Val:
    return _wave(x, phase=0.25)


def _wave(x: Val, phase: float) -> Val:
    """The sine of `x` and `phase` turns. Whole turns are dropped from exact products, so no angle drifts."""
    b, wide = x.builder, x.to(DType.F64)

    def fraction(turns: Val) -> Val:
        return turns - b.math("roundeven", turns)

    high = (wide.bits_as(DType.I64) & -(1 << 27)).bits_as(DType.F64)
    parts = [wide] if x.dtype is DType.F32 else [high, wide - high]
    turns = b.constant(DType.F64, phase, x.lanes)
    for shift in reversed(range(0, 192, 24)):
        digits = math.ldexp(_TURNS_PER_RADIAN >> shift & 2**24 - 1, shift - 192)
        for part in parts:
            turns = fraction(turns + fraction(part * digits))
    folded = (b.math("fabs", turns) > 0.25).select(b.math("copysign", 0.5, turns) - turns, turns)
    terms = 7 if x.dtype is DType.F32 else 11
    sine = _odd_series(folded * math.tau, tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(terms)))
    sine = sine if phase else (b.math("fabs", wide) < 2.0**-27).select(wide, sine)
    return (b.math("fabs", wide) < LARGEST_ANGLE).select(sine, math.nan).to(x.dtype)


def _odd_series(x: Val, coefficients: tuple[float, ...]) -> Val:
    square, total = x * x, x.builder.constant(x.dtype, coefficients[-1], x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = x.builder.multiply_add(total, square, coefficient)
    return total * x
