"""The PTX interpreter's arithmetic. Expected values come from Python's exact integers and fractions."""

import itertools
import math
import operator
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from tests.gpu.short_kernels import run

FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]


def size(type):
    return int(type.lstrip("bfsu"))


def apply(instruction, bits, rows):
    """Runs `instruction` on each row of operands. `bits` gives the widths of D, A, B and C."""
    body, arrays = "", [np.zeros(len(rows), f"u{bits[0] // 8}")]
    for i, (name, n) in enumerate(zip("DABC", bits, strict=False)):
        body += f".reg .b{max(n, 16)} {name}; mad.wide.u32 %rd{i}, %r1, {n // 8}, %rd{i};"
        if i:
            body += f"ld.global.b{n} {name}, [%rd{i}];"
            arrays.append(np.array([row[i - 1] % 2**n for row in rows], f"u{n // 8}"))
    body += f"{instruction}; st.global.b{bits[0]} [%rd0], D;"
    return run(body, *arrays, grid=(len(rows), 1, 1), block=(1, 1, 1))


def check(instruction, bits, rows, formula):
    rows = list(rows)
    for row, found in zip(rows, apply(instruction, bits, rows), strict=True):
        assert found == formula(*row) % 2 ** bits[0], (instruction, [hex(x) for x in row])


def limits(type):
    return (
        (-(2 ** (size(type) - 1)), 2 ** (size(type) - 1) - 1) if type[0] == "s" else (0, 2 ** size(type) - 1)
    )


def integers(type):
    low, high = limits(type)
    rng = random.Random(type)
    edges = [x for x in (low, low + 1, -7, -1, 0, 1, 2, 7, high - 1, high) if x >= low]
    return edges + [rng.randint(low, high) >> rng.choice([0, 0, 5, 11]) for _ in range(12)]


def value(bits, type):
    exponent_bits, fraction_bits = FORMATS[type]
    exponent, fraction = divmod(bits % 2 ** (size(type) - 1), 2**fraction_bits)
    if exponent == 2**exponent_bits - 1:
        magnitude = math.nan if fraction else math.inf
    else:
        scale = max(exponent, 1) - (2 ** (exponent_bits - 1) - 1) - fraction_bits
        magnitude = math.ldexp(fraction + (2**fraction_bits if exponent else 0), scale)
    return -magnitude if bits >> size(type) - 1 else magnitude


def rounded(x, type, mode="rn"):
    """The bits of `x` in `type`, found by bisection, since positive floats sort as their bits do."""
    exponent_bits, fraction_bits = FORMATS[type]
    infinity, top = (2**exponent_bits - 1) << fraction_bits, 1 << size(type) - 1
    if x != x:
        return top - 1
    negative = x < 0 or (x == 0 and math.copysign(1, x) < 0)
    if abs(x) == math.inf:
        return infinity + top * negative
    x, low, high = abs(Fraction(x)), 0, infinity
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if value(middle, type) <= x else (low, middle)
    below = x - Fraction(value(low, type))
    above = (2**2 ** (exponent_bits - 1) if high == infinity else Fraction(value(high, type))) - x
    up = {"rn": (below, low % 2) > (above, 0), "rz": False, "rm": negative, "rp": not negative}[mode]
    return low + (up and below > 0) + top * negative


def reals(type, count=12):
    rng = random.Random(type)
    edges = [0.0, -0.0, 0.5, 1, -1, 2.5, -3.5, 200.7, 65520, 2**31, -(2**63), math.inf, -math.inf, math.nan]
    edges = [rounded(x, type) for x in edges] + [1, rounded(math.inf, type) - 1]
    return edges + [rng.getrandbits(size(type)) for _ in range(count)]


def quotient(a, b):
    return math.trunc(Fraction(a, b))


@pytest.mark.parametrize("type", INTEGERS)
def test_integer_arithmetic(type):
    n, pairs = size(type), list(itertools.product(integers(type), repeat=2))
    formulas = {"add": operator.add, "sub": operator.sub, "min": min, "max": max, "mul.lo": operator.mul}
    for name, formula in (formulas | {"mul.hi": lambda a, b: a * b >> n}).items():
        check(f"{name}.{type} D, A, B", [n] * 3, pairs, formula)
    for name, formula in ("div", quotient), ("rem", lambda a, b: a - b * quotient(a, b)):
        check(f"{name}.{type} D, A, B", [n] * 3, [x for x in pairs if x[1]], formula)
    check(f"mad.hi.{type} D, A, B, -3", [n] * 3, pairs, lambda a, b: (a * b >> n) - 3)
    if n < 64:
        check(f"mad.wide.{type} D, A, B, 5", [2 * n, n, n], pairs, lambda a, b: a * b + 5)
    if type[0] == "s":
        check(f"abs.{type} D, A; neg.{type} D, D", [n] * 3, pairs, lambda a, b: -abs(a))
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        text = f"setp.{name}.{type} %p0, A, B; selp.b16 D, 1, 0, %p0"
        check(text, [16, n, n], pairs, getattr(operator, name))


@pytest.mark.parametrize("type", INTEGERS)
def test_shifts_clamp(type):
    n, rows = (
        size(type),
        list(itertools.product(integers(type), [0, 1, 15, 16, 31, 32, 64, 65536, 2**32 - 1])),
    )
    check(f"shr.{type} D, A, B", [n, n, 32], rows, operator.rshift)
    check(f"shl.b{n} D, A, B", [n, n, 32], rows, lambda a, b: a << min(b, n))


@pytest.mark.parametrize("type", ["u32", "s32", "u64", "s64"])
def test_bit_fields(type):
    n = size(type)
    rows = list(itertools.product(integers(type), [0, 3, 31, 32, 60, 200, 260], [0, 1, 8, 32, 64, 255, 258]))

    def extract(a, start, length):
        start, length = start % 256, length % 256
        sign = type[0] == "s" and length and a >> min(start + length - 1, n - 1) & 1
        return sum((a >> start + i & 1 if i < length and start + i < n else sign) << i for i in range(n))

    def insert(a, start, length):
        start, length = start % 256, length % 256
        return sum((a >> i - start & 1 if 0 <= i - start < length else i % 2) << i for i in range(n))

    check(f"bfe.{type} D, A, B, C", [n, n, 32, 32], rows, extract)
    check(f"bfi.b{n} D, A, 0x{'A' * (n // 4)}, B, C", [n, n, 32, 32], rows, insert)
    rows = [(x,) for x in integers(f"u{n}")]
    check(f"popc.b{n} D, A", [32, n], rows, int.bit_count)
    check(f"clz.b{n} D, A", [32, n], rows, lambda a: n - a.bit_length())
    check(f"brev.b{n} D, A", [n, n], rows, lambda a: int(f"{a:0{n}b}"[::-1], 2))


def test_permutes_and_funnel_shifts():
    rows = list(itertools.product(integers("u32"), [0x80FF017F], [0, 5, 32, 33, 0x7773, 0x8880, 0x1F5C2]))

    def permute(a, b, selector):
        source = struct.pack("<II", a, b)
        nibbles = [selector >> 4 * i & 15 for i in range(4)]
        return int.from_bytes(
            bytes(source[k] if k < 8 else 255 * (source[k - 8] > 127) for k in nibbles), "little"
        )

    check("prmt.b32 D, A, B, C", [32] * 4, rows, permute)
    for mode, amount in ("wrap", lambda c: c % 32), ("clamp", lambda c: min(c, 32)):
        check(f"shf.r.{mode}.b32 D, A, B, C", [32] * 4, rows, lambda a, b, c, f=amount: (b << 32 | a) >> f(c))
        check(
            f"shf.l.{mode}.b32 D, A, B, C",
            [32] * 4,
            rows,
            lambda a, b, c, f=amount: (b << 32 | a) << f(c) >> 32,
        )


@pytest.mark.parametrize("type", FORMATS)
def test_float_arithmetic_rounds_once(type):
    n, rng = size(type), random.Random(0)
    finite = [x for x in reals(type, 40) if 0 < abs(value(x, type)) < math.inf]
    rows = [rng.choices(finite, k=3) for _ in range(150)]
    for _ in range(100):
        a, b = (rounded(rng.uniform(1, 2), type) for _ in range(2))
        rows += [(a, b, rounded(-value(a, type) * value(b, type), type))]  # only the product's low bits stay
        rows += [(a, rounded(1.5, type), rng.choice([1, 1 + 2 ** (n - 1)]))]  # a speck breaks a tie
    formulas = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "fma": lambda a, b, c: a * b + c,
    }
    for name, formula in (formulas | ({"div": operator.truediv} if n > 16 else {})).items():
        count = 3 if name == "fma" else 2
        check(
            f"{name}.rn.{type} {', '.join('DABC'[: count + 1])}",
            [n] * (count + 1),
            [row[:count] for row in rows],
            lambda *row, f=formula: rounded(f(*(Fraction(value(x, type)) for x in row)), type),
        )


@pytest.mark.parametrize("type", FORMATS)
@pytest.mark.parametrize(
    ("instruction", "operands", "expected"),
    [
        ("min", (math.nan, 2), 2),
        ("max", (-2, math.nan), -2),
        ("max", (math.nan, math.nan), math.nan),
        ("min", (0.0, -0.0), -0.0),
        ("min", (-0.0, 0.0), -0.0),
        ("max", (0.0, -0.0), 0.0),
        ("max", (-0.0, 0.0), 0.0),
        ("abs", (-0.0,), 0.0),
        ("neg", (0.0,), -0.0),
        ("fma.rn", (-0.0, 1, -0.0), -0.0),
        ("fma.rn", (2, 3, -6), 0.0),
        ("fma.rn", (2, 3, -math.inf), -math.inf),
        ("fma.rn", (math.inf, 0, 1), math.nan),
    ],
)
def test_zeros_infinities_and_nans(type, instruction, operands, expected):
    text = f"{instruction}.{type} {', '.join('DABC'[: len(operands) + 1])}"
    [found] = apply(text, [size(type)] * (len(operands) + 1), [[rounded(x, type) for x in operands]])
    assert repr(value(found, type)) == repr(float(expected))


@pytest.mark.parametrize(
    ("instruction", "bits", "expected"),
    [
        ("min.NaN.f32 D, 0f3F800000, 0fFFC00001", 32, 0x7FFFFFFF),
        ("max.NaN.f32 D, 0fFFC00001, 0f3F800000", 32, 0x7FFFFFFF),
        ("max.f32 D, 1.0, 2.0, 4.0", 32, 0x40800000),
        ("copysign.f32 D, 0f80000000, 0f40000000", 32, 0xC0000000),
        ("sqrt.rn.f32 D, 0f40000000", 32, 0x3FB504F3),
        ("rcp.rn.f64 D, 0d4008000000000000", 64, 0x3FD5555555555555),
        ("add.rn.ftz.f32 D, 0f00000001, 0f00000001", 32, 0),
        ("cvt.sat.f32.f32 D, 0f7FC00000", 32, 0),
        ("cvt.sat.f32.f32 D, 0f40000000", 32, 0x3F800000),
        ("cvt.rn.f16x2.f32 D, 0f3F800000, 0fC0000000", 32, 0x3C00C000),
        ("cvt.rn.relu.bf16x2.f32 D, 0f3F800000, 0fC0000000", 32, 0x3F800000),
        ("mov.b32 %r3, 0x40003C00; add.rn.f16x2 D, %r3, %r3", 32, 0x44004000),
        ("mov.b64 %rd4, {0f3F800000, 0f40000000}; mul.rn.f32x2 D, %rd4, %rd4", 64, 0x408000003F800000),
        ("mov.b16 %rs0, 0x4000; fma.rn.f32.f16 D, %rs0, %rs0, 0f3F800000", 32, 0x40A00000),
        ("mov.b32 %r3, 0x40003C00; mov.b32 %r4, 0x3E003E00; setp.lt.f16x2 %p0|%p1, %r3, %r4;"
         "selp.b16 %rs0, 1, 0, %p0; selp.b16 %rs1, 1, 0, %p1; mov.b32 D, {%rs0, %rs1}", 32, 1),
        ("mov.b32 %r3, 0xFFFF0005; mov.b32 %r4, 0x00010002; max.s16x2 D, %r3, %r4", 32, 0x00010005),
        ("mov.b32 %r3, 0x12345678; { .reg .b16 tmp; mov.b32 {tmp, %rs0}, %r3; } mov.b16 D, %rs0", 16, 0x1234),
        ("mov.b32 %r3, 0x12345678; mov.b32 {D, _}, %r3", 16, 0x5678),
        ("mov.b32 D, 1; { .reg .b32 D; mov.b32 D, 2; }  add.s32 D, D, 0", 32, 1),
        ("mov.b32 %r3, 0x180; cvt.s32.s8 D, %r3", 32, 0xFFFFFF80),
        ("dp4a.u32.s32 D, 0x010203FF, 0x0101FF02, 10", 32, 520),
        ("dp2a.hi.s32.u32 D, 0xFFFF0002, 0x03FF0000, 1", 32, 508),
    ],
)  # fmt: skip
def test_known_results(instruction, bits, expected):
    assert apply(instruction, [bits], [()]) == [expected]


@pytest.mark.parametrize("type", FORMATS)
def test_float_comparisons(type):
    n, rows = size(type), list(itertools.product(reals(type, 0), repeat=2))
    # The outcomes that each comparison accepts, where ? is unordered.
    accepted = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    accepted |= {f"{name}u": f"{x}?" for name, x in accepted.items()} | {"num": "<=>", "nan": "?"}

    def outcome(*row):
        a, b = (value(x, type) for x in row)
        return "<" if a < b else ">" if a > b else "=" if a == b else "?"

    for name, outcomes in accepted.items():
        text = f"setp.{name}.{type} %p0, A, B; selp.b16 D, 1, 0, %p0"
        check(text, [16, n, n], rows, lambda a, b, outcomes=outcomes: outcome(a, b) in outcomes)


@pytest.mark.parametrize("type", FORMATS)
@pytest.mark.parametrize(
    ("mode", "whole"), [("rn", round), ("rz", int), ("rm", math.floor), ("rp", math.ceil)]
)
def test_float_conversions(type, mode, whole):
    n, rows = size(type), [(x,) for x in reals(type)]
    for other in ["u8", "s8", *INTEGERS]:
        low, high = limits(other)

        def to_integer(bits, low=low, high=high, m=size(other)):  # noqa: B008
            x = value(bits, type)
            if x != x:
                return 2 ** (m - 1) if 64 in (n, m) else 0
            return low if x < low else high if x > high else whole(x)

        check(f"cvt.{mode}i.{other}.{type} D, A", [size(other), n], rows, to_integer)
        # The extra values are just past a tie, which two roundings would miss.
        ties = [x for x in (2**62 + 2**38 + 1, 2**62 + 2**54 + 1, 2**30 + 2**22 + 1) if x <= high]
        sources = [(x,) for x in integers(other) + ties]
        check(f"cvt.{mode}.{type}.{other} D, A", [n, size(other)], sources, lambda x: rounded(x, type, mode))

    def to_whole(bits):
        x = value(bits, type)
        return rounded(math.copysign(whole(x), x) if math.isfinite(x) else x, type)

    numbers = [row for row in rows if not math.isnan(value(row[0], type))]
    check(f"cvt.{mode}i.{type}.{type} D, A", [n, n], numbers, to_whole)
    for other in [x for x in FORMATS if size(x) < n]:
        sources = rows + [(rounded(1 + 2.0**-k + 2.0**-40, type),) for k in (8, 11, 24)]
        text = f"cvt.{mode}.{other}.{type} D, A"
        check(text, [size(other), n], sources, lambda x, to=other: rounded(value(x, type), to, mode))
        sources = [(x,) for x in reals(other) if not math.isnan(value(x, other))]
        check(
            f"cvt.{type}.{other} D, A",
            [n, size(other)],
            sources,
            lambda x, s=other: rounded(value(x, s), type),
        )


@pytest.mark.parametrize("source", ["u8", "s8", *INTEGERS])
def test_integer_conversions(source):
    rows = [(x,) for x in integers(source)]
    for to in ["u8", "s8", *INTEGERS]:
        bits, (low, high) = [size(to), size(source)], limits(to)
        check(f"cvt.{to}.{source} D, A", bits, rows, int)
        if low > limits(source)[0] or high < limits(source)[1]:
            check(f"cvt.sat.{to}.{source} D, A", bits, rows, lambda x, a=low, b=high: min(max(x, a), b))
