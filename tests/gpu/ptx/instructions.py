"""What each computing instruction means, as a function from arrays to arrays.

A rule matches a whole opcode, so a modifier that no rule spells out is refused rather than ignored. It
returns the result types, the operand types and the function. Floats travel as their bits.
"""

import functools
import operator
import re

import numpy as np

from . import floats
from .parser import width

INTEGER = "[us](?:16|32|64)"
BITS = "b(?:16|32|64)"
HALF = "b?f16(?:x2)?"
FLOAT = f"{HALF}|f32|f32x2|f64"
RULES = []


@functools.cache
def dtype_of(type):
    if type == "pred":
        return np.dtype(bool)
    return np.dtype(f"{'i' if type[0] == 's' and 'x' not in type else 'u'}{width(type) // 8}")


@functools.cache
def lookup(opcode):
    for pattern, build in RULES:
        if match := pattern.fullmatch(opcode):
            return build(*match.groups())
    raise ValueError("unknown instruction or modifier")


def rule(pattern):
    """Dots are literal, and the groups are the builder's arguments."""
    return lambda build: RULES.append((re.compile(pattern.replace(".", r"\.")), build)) or build


def unpack(bits, dtype):
    lanes = np.ascontiguousarray(bits).view(dtype).reshape(len(bits), -1)
    return tuple(lanes.T)


def pack(*lanes):
    packed = np.empty((max(map(len, lanes)), len(lanes)), lanes[0].dtype)
    for i, lane in enumerate(lanes):
        packed[:, i] = lane
    return packed


def join(*lanes):
    return pack(*lanes).view(f"u{lanes[0].itemsize * len(lanes)}")[:, 0]


def _lanes(function, type, operands):
    return map(function, *(unpack(x, dtype_of(type.removesuffix("x2"))) for x in operands))


def _uniform(type, count, function):
    """`count` operands and a result of one type. A packed type applies `function` to each half."""
    if type.endswith("x2"):
        return [type], [type] * count, lambda *operands: join(*_lanes(function, type, operands))
    return [type], [type] * count, function


# Integers


@rule(f"(add|sub|min|max).({INTEGER}|[us]16x2)")
def _integer(name, type):
    return _uniform(type, 2, {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}[name])


@rule("(min|max).relu.(s32|s16x2)")
def _integer_relu(name, type):
    function = np.minimum if name == "min" else np.maximum
    return _uniform(type, 2, lambda a, b: np.maximum(function(a, b), 0))


@rule("(abs|neg).(s16|s32|s64)")
def _integer_sign(name, type):
    return _uniform(type, 1, np.abs if name == "abs" else np.negative)


def _high_product(a, b):
    if a.itemsize < 8:
        return ((a.astype(f"{a.dtype.kind}8") * b) >> 8 * a.itemsize).astype(a.dtype)
    x, y, low = a.view(np.uint64), b.view(np.uint64), 0xFFFFFFFF
    first = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    second = (x & low) * (y >> 32) + (first & low)
    high = ((x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)).view(a.dtype)
    return high - b * (a < 0) - a * (b < 0)


@rule(f"(mul|mad).(lo|hi|wide(?!.[us]64)).({INTEGER})")
def _multiply(name, part, type):
    result = f"{type[0]}{2 * width(type)}" if part == "wide" else type
    product = _high_product if part == "hi" else functools.partial(np.multiply, dtype=dtype_of(result))
    if name == "mul":
        return [result], [type, type], product
    return [result], [type, type, result], lambda a, b, c: product(a, b) + c


@rule(f"(div|rem).({INTEGER})")
def _divide(name, type):
    def divide(a, b):
        remainder = np.fmod(a, b)
        result = remainder if name == "rem" else (a - remainder) // b
        # Division by zero is unspecified. NumPy's zero would too often look like the right answer.
        return np.where(b == 0, ~a.dtype.type(0), result)

    return _uniform(type, 2, divide)


@rule("dp([24])a(?:(?<=4a)|(?<=2a).(lo|hi)).([us])32.([us])32")
def _dot(count, half, first, second):
    def dot(a, b, c):
        left = unpack(a, dtype_of(f"{first}{32 // int(count)}"))
        right = unpack(b, dtype_of(f"{second}8"))[2 * (half == "hi") :]
        return sum((x.astype(np.int32) * y for x, y in zip(left, right, strict=False)), c)

    return ["s32"], ["b32", "b32", "s32"], dot


# Bits. NumPy's shifts already clamp their amount as PTX's do.


@rule(f"(and|or|xor).({BITS}|pred)")
def _logic(name, type):
    return _uniform(type, 2, getattr(np, f"bitwise_{name}"))


@rule(f"not.({BITS}|pred)")
def _not(type):
    return _uniform(type, 1, np.invert)


@rule(f"(shl(?=.b)|shr).({BITS}|{INTEGER})")
def _shift(name, type):
    function, bits = np.left_shift if name == "shl" else np.right_shift, width(type)
    return [type], [type, "u32"], lambda a, n: function(a, np.minimum(n, bits).astype(a.dtype))


@rule("shf.([lr]).(clamp|wrap).b32")
def _funnel(direction, mode):
    def funnel(low, high, n):
        n = np.minimum(n, 32) if mode == "clamp" else n & 31
        return (join(low, high) >> (32 - n if direction == "l" else n)).astype(np.uint32)

    return _uniform("b32", 3, funnel)


@rule("prmt.b32")
def _permute():
    def permute(a, b, selector):
        source, result = join(a, b), 0
        for i in range(4):
            nibble = selector >> 4 * i
            byte = (source >> (nibble & 7) * 8).astype(np.uint32) & 255
            if (nibble & 8).any():
                byte = np.where(nibble & 8, (byte >> 7) * 255, byte)
            result = result | byte << 8 * i
        return result

    return _uniform("b32", 3, permute)


def _ones(count, dtype):
    return ~(~dtype.type(0) << count.astype(dtype))


@rule("bfe.([us](?:32|64))")
def _extract(type):
    def extract(a, start, length):
        start, length = (start & 255).astype(a.dtype), (length & 255).astype(a.dtype)
        field = (a >> start) & _ones(length, a.dtype)
        if type[0] == "u":
            return field
        negative = (length > 0) & (a >> (start + length - 1) & 1 == 1)
        return np.where(negative, field | ~_ones(length, a.dtype), field)

    return [type], [type, "u32", "u32"], extract


@rule("bfi.(b32|b64)")
def _insert(type):
    def insert(field, base, start, length):
        mask = _ones(length & 255, base.dtype) << (start & 255)
        return base & ~mask | field << (start & 255) & mask

    return [type], [type, type, "u32", "u32"], insert


@rule("(popc|clz).(b32|b64)")
def _count(name, type):
    def count(a):
        if name == "clz":
            for shift in (1, 2, 4, 8, 16, 32):
                a = a | a >> shift
            a = ~a
        return np.bitwise_count(a).astype(np.uint32)

    return ["u32"], [type], count


@rule("brev.(b32|b64)")
def _reverse(type):
    table = np.array([int(f"{i:08b}"[::-1], 2) for i in range(256)], np.uint8)
    return _uniform(type, 1, lambda a: table[a.byteswap().view(np.uint8)].view(a.dtype))


# Floats


def _arithmetic(type, count, function, ftz=None, clamp=None):
    scalar = type.removesuffix("x2")
    if (ftz or clamp) and type == "f64":
        raise ValueError("the modifier does not apply to f64")

    def compute(*operands):
        values = [floats.decode(x, scalar) for x in operands]
        if ftz:
            values = [floats.flush(x, scalar) for x in values]
        return _finish(function(*values), scalar, "rn", ftz, clamp)

    return _uniform(type, count, compute)


def _finish(values, type, rounding, ftz, clamp):
    if clamp:
        values = floats.saturate(values) if clamp == ".sat" else floats.relu(values)
    bits = floats.encode(values, type, rounding)
    return floats.encode(floats.flush(floats.decode(bits, type), type), type) if ftz else bits


@rule(f"(add|sub|mul)(?:.rn)?(.ftz)?(.sat)?.({FLOAT})")
def _float(name, ftz, clamp, type):
    return _arithmetic(type, 2, getattr(operator, name), ftz, clamp)


@rule(f"(?:fma|mad).rn(.ftz)?(.sat|.relu)?.({FLOAT})")
def _fma(ftz, clamp, type):
    return _arithmetic(type, 3, functools.partial(floats.fma, type=type), ftz, clamp)


@rule("(add|sub|fma)(?:.rn)?.f32.(b?f16)")
def _mixed(name, half):
    """From sm_100 on, every operand but the last can be a half."""
    results, types, function = lookup(f"{name}.rn.f32")
    widen = lookup(f"cvt.f32.{half}")[2]
    return results, [half] * (len(types) - 1) + ["f32"], lambda *x: function(*map(widen, x[:-1]), x[-1])


@rule("(div|rcp|sqrt).rn(.ftz)?.(f32|f64)")
def _quotient(name, ftz, type):
    function = {"div": np.divide, "rcp": np.reciprocal, "sqrt": np.sqrt}[name]
    return _arithmetic(type, function.nin, function, ftz)


@rule(f"(min|max)(.ftz)?(.NaN(?!.f64))?.({HALF}|f32|f64)")
def _extreme(name, ftz, nan, type):
    return _arithmetic(type, 2, lambda a, b: floats.extreme(a, b, name == "min", nan), ftz)


@rule(f"(abs|neg).({HALF}|f32|f64)")
def _float_sign(name, type):
    sign = 1 << width(type.removesuffix("x2")) - 1
    return _uniform(type, 1, lambda a: a & sign - 1 if name == "abs" else a ^ sign)


@rule("copysign.(f32|f64)")
def _copysign(type):
    sign = 1 << width(type) - 1
    return _uniform(type, 2, lambda a, b: a & sign | b & sign - 1)  # the reverse of C's order


# Comparisons

ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNSIGNED_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


@rule(f"setp.(eq|ne|[lg][te](?!.b)|(?:lo|ls|hi|hs)(?=.u)).({INTEGER}|{BITS})")
def _compare_integers(order, type):
    return ["pred"], [type, type], ORDERS[UNSIGNED_ORDERS.get(order, order)]


@rule(f"setp.((?:eq|ne|[lg][te])u?|num|nan).({HALF}|f32|f64)")
def _compare_floats(order, type):
    scalar = type.removesuffix("x2")

    def compare(a, b):
        a, b = floats.decode(a, scalar), floats.decode(b, scalar)
        unordered = np.isnan(a) | np.isnan(b)
        if order in ("num", "nan"):
            return unordered if order == "nan" else ~unordered
        holds = ORDERS[order[:2]](a, b)
        return holds | unordered if order.endswith("u") else holds & ~unordered

    if type != scalar:
        return ["pred", "pred"], [type, type], lambda *operands: tuple(_lanes(compare, type, operands))
    return ["pred"], [type, type], compare


@rule("testp.(finite|infinite|number|notanumber).(f32|f64)")
def _test(kind, type):
    tests = {"finite": np.isfinite, "infinite": np.isinf, "number": lambda x: x == x, "notanumber": np.isnan}
    return ["pred"], [type], lambda a: tests[kind](floats.decode(a, type))


@rule(f"selp.({INTEGER}|{BITS}|f32|f64)")
def _select(type):
    return [type], [type, type, "pred"], lambda a, b, which: np.where(which, a, b)


# Moves and conversions

WHOLE = "[us](?:8|16|32|64)"
REAL = "b?f16|f32|f64"


@rule(f"mov.({INTEGER}|{BITS}|f32|f64|pred)")
def _move(type):
    return [type], [type], lambda a: a


@rule(f"cvt(.sat)?.({WHOLE}).({WHOLE})")
def _resize(sat, to, source):
    target, own = np.iinfo(dtype_of(to)), np.iinfo(dtype_of(source))
    low, high = max(target.min, own.min), min(target.max, own.max)
    return [to], [source], lambda a: (np.clip(a, low, high) if sat else a).astype(target.dtype)


@rule(f"cvt.(r[nzmp])(.sat)?.({REAL}).({WHOLE})")
def _integer_to_float(rounding, clamp, to, source):
    return [to], [source], lambda a: _finish(floats.from_integer(a, to, rounding), to, rounding, None, clamp)


@rule(f"cvt.(r[nzmp])i(?:.sat)?.({WHOLE}).({REAL})")
def _float_to_integer(rounding, to, source):
    whole = floats.ROUNDINGS[rounding]
    return [to], [source], lambda a: floats.to_integer(whole(floats.decode(a, source)), dtype_of(to), source)


@rule(f"cvt(?:.(r[nzmp])(i)?)?(.sat|.relu)?.({REAL}).({REAL})")
def _float_to_float(rounding, integral, clamp, to, source):
    if (integral and to != source) or (width(to) < width(source) and not rounding):
        raise ValueError("the rounding does not suit the types")

    def convert(a):
        values = floats.decode(a, source)
        if integral:
            return _finish(floats.ROUNDINGS[rounding](values), to, "rn", None, clamp)
        return _finish(values, to, rounding or "rn", None, clamp)

    return [to], [source], convert


@rule("cvt.(rn|rz)(.relu)?.(b?f16)x2.f32")
def _float_pair(rounding, clamp, to):
    convert = _float_to_float(rounding, None, clamp, to, "f32")[2]
    return ["b32"], ["f32", "f32"], lambda high, low: join(convert(low), convert(high))
