"""Correctly rounded floating point on arrays. Registers hold bits; `decode` and `encode` cross over."""

from fractions import Fraction

import numpy as np

# Significant bits, the exponent of the smallest subnormal, and the largest finite value.
FORMATS = {
    "f16": (11, -24, 65504.0),
    "bf16": (8, -133, (2 - 2.0**-7) * 2.0**127),
    "f32": (24, -149, (2 - 2.0**-23) * 2.0**127),
}
ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


def decode(bits, type):
    """Exact values. Halves become doubles, where one operation and a second rounding are harmless."""
    if type == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    values = bits.view(f"f{bits.itemsize}")
    return values.astype(np.float64) if type == "f16" else values


def encode(values, type, rounding="rn"):
    """Rounds once. Only doubles keep a NaN's payload; the other types have one canonical NaN."""
    if type == "f64":
        return values.astype(np.float64, copy=False).view(np.uint64)
    if type == "bf16" or rounding != "rn":
        values = _round(values.astype(np.float64), type, rounding)
    if type == "bf16":
        bits = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    elif type == "f16":
        bits = values.astype(np.float16).view(np.uint16)
    else:
        bits = values.astype(np.float32, copy=False).view(np.uint32)
    nan = np.isnan(values)
    return np.where(nan, np.iinfo(bits.dtype).max >> 1, bits) if nan.any() else bits


def _round(values, type, rounding):
    precision, smallest, largest = FORMATS[type]
    exponent = np.maximum(np.frexp(values)[1] - precision, smallest)
    rounded = np.ldexp(ROUNDINGS[rounding](np.ldexp(values, -exponent)), exponent)
    # Rounding towards zero never overflows to infinity.
    low = -largest if rounding in ("rz", "rp") else -np.inf
    high = largest if rounding in ("rz", "rm") else np.inf
    return np.where(np.isinf(values), values, np.clip(rounded, low, high))


def flush(values, type):
    precision, smallest, _ = FORMATS[type]
    return np.where(np.abs(values) < 2.0 ** (smallest + precision - 1), values * 0, values)


def saturate(values):
    return np.where(values > 0, np.minimum(values, 1), 0)


def relu(values):
    return np.where(values <= 0, 0, values)


def extreme(a, b, is_min, keep_nan):
    """min or max, with -0 below +0. A lone NaN loses unless `keep_nan`."""
    first = (a < b if is_min else a > b) | ((a == b) & (np.signbit(a) == is_min))
    return np.where(first | np.isnan(a if keep_nan else b), a, b)


def _two_sum(a, b):
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _sum_to_odd(a, b):
    """An inexact sum takes the neighbour whose last bit is set, so a narrower rounding sees no false tie."""
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0
    if not inexact.any():
        return total
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    return ((total.view(np.int64) - overshot) | inexact).view(np.float64)


def fma(a, b, c, type):
    """a * b + c as a double that `encode` turns into the singly rounded result."""
    if type != "f64":
        return _sum_to_odd(a.astype(np.float64) * b, c.astype(np.float64))
    # Boldo and Melquiond's emulation, which is exact as long as no partial product leaves the normal range.
    a, b, c = np.broadcast_arrays(a, b, c)
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    tail = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, error = _two_sum(product, c)
    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(ordinary, np.where(np.isfinite(c), total + _sum_to_odd(error, tail), c), product + c)
    safe = (np.abs(np.frexp(a)[1]) < 400) & (np.abs(np.frexp(b)[1]) < 400) & (np.abs(np.frexp(c)[1]) < 800)
    for i in np.flatnonzero(ordinary & np.isfinite(c) & ~safe):
        exact = Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i])
        try:
            result[i] = float(exact)
        except OverflowError:
            result[i] = np.inf if exact > 0 else -np.inf
    return result


def _split(values):
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def from_integer(values, type, rounding):
    """A double that `encode` turns into the singly rounded integer."""
    if values.itemsize < 8:
        return values.astype(np.float64)
    high, low = (values >> 32).astype(np.float64) * 2.0**32, (values & 0xFFFFFFFF).astype(np.float64)
    if type != "f64":
        return _sum_to_odd(high, low)
    total, error = _two_sum(high, low)
    if rounding == "rn":
        return total
    direction = {"rz": -np.sign(total), "rm": -1, "rp": 1}[rounding]
    return np.where(error * direction > 0, np.nextafter(total, direction * np.inf), total)


def to_integer(values, dtype, source):
    """Clamps whole numbers. NaN gives zero, or just the top bit if either type has 64 bits."""
    values, limits = values.astype(np.float64), np.iinfo(dtype)
    result = np.maximum(values, float(limits.min)).astype(dtype)
    result[values >= float(limits.max)] = limits.max
    top = limits.min or 1 << (limits.bits - 1)
    result[np.isnan(values)] = top if source == "f64" or limits.bits == 64 else 0
    return result
