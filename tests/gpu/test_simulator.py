"""The PTX interpreter, on short kernels. Expected values come from Python's exact integers and fractions."""

import itertools
import math
import operator
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from tests.gpu.ptx import Fault, Kernel, Memory, ParseError

# %r0 is the thread's number in its block, %r1 its number in the grid, and %rd0 to %rd3 point at buffers.
TEMPLATE = """.version 8.8
.target sm_100
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.const .align 4 .b32 primes[4] = {2, 3, 5, 7};
.visible .entry kernel(.param .u64 p0, .param .u64 p1, .param .u64 .ptr .align 1 p2, .param .u64 p3)
{
.reg .pred %p<8>; .reg .b16 %rs<12>; .reg .b32 %r<12>; .reg .b64 %rd<12>;
.shared .align 16 .b8 tile[256];
.local .align 4 .b8 depot[16];
ld.param.b64 %rd0, [p0]; ld.param.b64 %rd1, [p1]; ld.param.b64 %rd2, [p2]; ld.param.b64 %rd3, [p3];
mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mad.lo.s32 %r1, %r1, %r2, %r0;
BODY
ret;
}
"""
FIRST_LINE = TEMPLATE.splitlines().index("BODY") + 1
STORE = "mad.wide.u32 %rd11, %r1, 4, %rd0; st.global.b32 [%rd11], %r3;"
OWN_WORD = "mov.b64 %rd4, tile; mad.wide.u32 %rd5, %r0, 4, %rd4;"
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]


def build(body):
    return Kernel(TEMPLATE.replace("BODY", body), "kernel")


def pointers(*addresses):
    return [struct.pack("<Q", x) for x in (*addresses, 0, 0, 0, 0)[:4]]


def run(body, *arrays, grid=(1, 1, 1), block=(4, 1, 1), shared=0):
    """The first array afterwards. By default it is a word for each thread."""
    arrays = arrays or [np.zeros(math.prod(grid) * math.prod(block), np.uint32)]
    memory = Memory()
    addresses = [memory.allocate(x.nbytes) for x in arrays]
    for address, array in zip(addresses, arrays, strict=True):
        memory.write(address, array)
    build(body).launch(memory, grid, block, shared, pointers(*addresses))
    return memory.view(addresses[0], arrays[0].nbytes).view(arrays[0].dtype).tolist()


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


# Arithmetic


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


# Control flow


def test_divergent_loops():
    collatz = """add.s32 %r4, %r1, 1; mov.b32 %r3, 0;
    top: setp.eq.b32 %p0, %r4, 1; @%p0 bra done;
    add.s32 %r3, %r3, 1; and.b32 %r5, %r4, 1; setp.eq.b32 %p1, %r5, 1; @!%p1 bra even;
    mad.lo.s32 %r4, %r4, 3, 1; bra.uni top;
    even: shr.u32 %r4, %r4, 1; bra.uni top;
    done:"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    assert run(collatz + STORE, grid=(3, 1, 1), block=(50, 1, 1)) == [steps(n + 1) for n in range(150)]


def test_predicates_mask_writes_and_accesses():
    body = (
        "mov.b32 %r3, 7; setp.lt.u32 %p0, %r0, 2; mad.wide.u32 %rd4, %r0, 4, %rd1; @%p0 ld.b32 %r3, [%rd4];"
    )
    assert run(body + STORE, np.zeros(4, np.uint32), np.array([1, 2], np.uint32)) == [1, 2, 7, 7]
    assert run("setp.eq.b32 %p0, %r0, 1; @%p0 ret; mov.b32 %r3, 7;" + STORE) == [7, 0, 7, 7]


def test_jump_tables():
    body = """table: .branchtargets one, two; and.b32 %r4, %r0, 1; mov.b32 %r3, 0; brx.idx %r4, table;
    one: add.s32 %r3, %r3, 1; two: add.s32 %r3, %r3, 2;"""
    assert run(body + STORE) == [3, 2, 3, 2]


def test_special_registers_across_batches():
    grid, block = (7, 11, 5), (16, 3, 2)
    body = "mov.b32 %r3, 0;"
    for index, extent in ("ctaid", "nctaid"), ("tid", "ntid"):
        for axis in "zyx":
            body += (
                f"mov.u32 %r4, %{index}.{axis}; mov.u32 %r5, %{extent}.{axis}; mad.lo.s32 %r3, %r3, %r5, %r4;"
            )
    assert run(body + "mov.b32 %r1, %r3;" + STORE, grid=grid, block=block) == list(range(385 * 96))


@pytest.mark.parametrize("barrier", ["bar.sync 0", "barrier.sync 0", "barrier.sync.aligned 1"])
def test_barriers_in_loops_of_different_lengths(barrier):
    # Block b rotates its numbers b + 1 times, and odd threads take a detour that comes later in the text.
    body = f"""mov.b64 %rd4, dynamic; mad.wide.u32 %rd5, %r0, 4, %rd4;
    add.s32 %r4, %r0, 1; rem.u32 %r4, %r4, 40; mad.wide.u32 %rd6, %r4, 4, %rd4;
    mov.b32 %r3, %r1; mov.u32 %r5, %ctaid.x; and.b32 %r6, %r0, 1; setp.eq.b32 %p1, %r6, 1;
    top: @%p1 bra detour; st.shared.b32 [%rd5], %r3;
    back: {barrier}; ld.shared.b32 %r3, [%rd6]; {barrier};
    sub.s32 %r5, %r5, 1; setp.ge.s32 %p0, %r5, 0; @%p0 bra top; {STORE} ret;
    detour: st.shared.b32 [%rd5], %r3; bra.uni back;"""
    expected = [40 * b + (t + b + 1) % 40 for b in range(3) for t in range(40)]
    assert run(body, grid=(3, 1, 1), block=(40, 1, 1), shared=160) == expected


def test_a_whole_block_may_skip_a_barrier():
    body = "setp.lt.u32 %p0, %r1, 4; @%p0 ret; bar.sync 0; mov.b32 %r3, 1;"
    assert run(body + STORE, grid=(2, 1, 1)) == [0] * 4 + [1] * 4


def test_an_endless_loop_faults():
    kernel = build("top: bra.uni top;")
    kernel.step_limit = 100
    with pytest.raises(Fault, match="still running"):
        kernel.launch(Memory(), (1, 1, 1), (1, 1, 1), 0, pointers())


# Memory


@pytest.mark.parametrize(
    ("count", "bits"), [(2, 8), (4, 8), (4, 16), (2, 32), (4, 32), (8, 32), (2, 64), (4, 64)]
)
def test_vectors(count, bits):
    names = [{8: "%rs", 16: "%rs", 32: "%r", 64: "%rd"}[bits] + str(4 + i) for i in range(count)]
    body = f"""mul.wide.u32 %rd3, %r1, {count * bits // 8};
    add.s64 %rd0, %rd0, %rd3; add.s64 %rd1, %rd1, %rd3;
    ld.global.nc.v{count}.b{bits} {{{", ".join(names)}}}, [%rd1];
    st.global.v{count}.b{bits} [%rd0], {{{", ".join(reversed(names))}}};"""
    data = np.arange(4 * count, dtype=f"u{bits // 8}")
    assert run(body, np.zeros_like(data), data) == data.reshape(4, count)[:, ::-1].ravel().tolist()


@pytest.mark.parametrize(("type", "expected"), [("s8", -128), ("u8", 128), ("b8", 128), ("s16", -384)])
def test_narrow_loads_extend(type, expected):
    body = f"ld.global.{type} %r3, [%rd1];" + STORE
    assert run(body, np.zeros(4, np.int32), np.array([0x80, 0xFE], np.uint8)) == [expected] * 4


def test_one_generic_load_reaches_every_space():
    body = f"""{OWN_WORD} st.shared.b32 [%rd5], 20; st.local.b32 [depot+4], %r1;
    setp.eq.b32 %p0, %r0, 1; @%p0 cvta.shared.u64 %rd1, %rd5;
    mov.b64 %rd6, depot; add.s64 %rd6, %rd6, 4; setp.eq.b32 %p0, %r0, 2; @%p0 cvta.local.u64 %rd1, %rd6;
    setp.eq.b32 %p0, %r0, 3; @%p0 cvta.const.u64 %rd1, primes;
    ld.b32 %r3, [%rd1];"""
    found = run(body + STORE, np.zeros(8, np.uint32), np.array([10], np.uint32), grid=(2, 1, 1))
    assert found == [10, 20, 2, 2, 10, 20, 6, 2]


def test_shared_accesses_that_are_not_races():
    body = f"""{OWN_WORD} st.shared.b32 [%rd5], 1; ld.shared.b32 %r3, [%rd5]; st.shared.b32 [%rd5], %r1;
    mad.wide.u32 %rd6, %r0, 1, %rd4; st.shared.b8 [%rd6+16], %r0;
    bar.sync 0; ld.shared.b32 %r3, [tile+4]; ld.shared.b32 %r4, [tile+16]; add.s32 %r3, %r3, %r4;"""
    assert run(body + STORE, grid=(2, 1, 1)) == [0x03020101] * 4 + [0x03020105] * 4


def test_nc_loads_may_be_next_to_stores():
    body = "mad.wide.u32 %rd4, %r0, 2, %rd0; ld.global.nc.b8 %r3, [%rd4]; st.global.b8 [%rd4+1], %r3;"
    assert run(body, np.arange(8, dtype=np.uint8)) == [0, 0, 2, 2, 4, 4, 6, 6]


def test_offsets_past_32_bits():
    memory = Memory()
    address = memory.allocate(2**32 + 8)
    memory.write(address + 2**31, b"abcd")
    body = "ld.global.nc.b32 %r3, [%rd1]; add.s64 %rd0, %rd0, 4294967296; st.global.b32 [%rd0+4], %r3;"
    build(body).launch(memory, (1, 1, 1), (1, 1, 1), 0, pointers(address, address + 2**31))
    assert memory.read(address + 2**32 + 4, 4) == b"abcd"


def test_allocations():
    memory = Memory()
    first, second = memory.allocate(10), memory.allocate(10)
    assert first % 256 == second % 256 == 0
    assert memory.view(first, 10).all()
    memory.view(first + 2, 2)[:] = 1, 2
    assert memory.read(first + 2, 2) == b"\1\2"
    memory.free(second)
    for address, count in (first, 11), (first - 1, 1), (second, 1), (0, 1):
        with pytest.raises(Fault, match="out of bounds"):
            memory.view(address, count)
    for address in first + 1, second:
        with pytest.raises(Fault, match="not the start"):
            memory.free(address)
    with pytest.raises(Fault, match="out of bounds"):
        build("ld.global.b8 %r3, [%rd0];").launch(memory, (1, 1, 1), (1, 1, 1), 0, pointers(second))


# Faults

FILLED = f"{OWN_WORD} st.shared.b32 [%rd5], %r0;"
ONLY_2 = "setp.eq.b32 %p0, %r0, 2;"


@pytest.mark.parametrize(
    ("before", "culprit", "thread", "message"),
    [
        ("mad.wide.u32 %rd4, %r0, 4, %rd1;", "ld.global.b32 %r3, [%rd4];", 3, "out of bounds"),
        ("mad.wide.u32 %rd4, %r0, 1, %rd1;", "st.global.b8 [%rd4+13], 0;", 2, "out of bounds"),
        ("", "ld.global.b8 %r3, [%rd1+-1];", 0, "offset -1 are out of bounds"),
        (ONLY_2, "@%p0 ld.global.b8 %r3, [%rd2];", 2, "out of bounds"),
        ("", "st.shared.b8 [tile+256], 0;", 0, "out of bounds of shared `tile`"),
        ("", "st.shared.b32 [dynamic+4], 0;", 0, "out of bounds of shared `dynamic`"),
        ("", "st.local.b8 [depot+16], 0;", 0, "out of bounds of local"),
        ("", "ld.param.b32 %r3, [p0+8];", 0, "out of bounds of param"),
        (OWN_WORD, "st.b32 [%rd5], 0;", 0, "out of bounds"),
        ("cvta.shared.u64 %rd4, tile;", "st.global.b32 [%rd4], 0;", 0, "out of bounds"),
        ("mad.wide.u32 %rd4, %r0, 2, %rd0;", "ld.global.b32 %r3, [%rd4];", 1, "misaligned"),
        (OWN_WORD, "st.shared.v4.b32 [%rd4+8], {%r0, %r0, %r0, %r0};", 0, "misaligned"),
        (FILLED + "bar.sync 0;", "ld.shared.b32 %r3, [%rd5+4];", 3, "never written"),
        (OWN_WORD + "st.shared.b16 [%rd5], 0;", "ld.shared.b32 %r3, [%rd5];", 0, "never written"),
        (FILLED, "ld.shared.b8 %r3, [tile+3];", 1, "race.* number 0 .* wrote"),
        (FILLED, "st.shared.b8 [%rd5+7], 0;", 0, "race.* number 1 .* wrote"),
        ("", "st.shared.b32 [tile], 0;", 0, "race.* wrote"),
        (FILLED + ONLY_2 + "bar.sync 0; @%p0 ld.shared.b8 %r3, [tile];", "st.shared.b32 [%rd5], 0;", 0,
         "race.* number 2 .* read"),
        (FILLED + "bar.sync 0; ld.shared.b8 %r3, [tile+12];", "st.shared.b32 [%rd5], 0;", 3, "race.* read"),
        (ONLY_2 + "@%p0 ret;", "bar.sync 0;", 2, "has exited"),
        (ONLY_2, "@!%p0 barrier.sync 0;", 2, "has exited"),
        (ONLY_2, "@!%p0 bar.sync 0; @%p0 bar.sync 0;", 2, "waits at line"),
        ("ld.global.nc.b8 %r3, [%rd0+9]; mov.b32 %r3, 0;", STORE, 2, "ld.global.nc"),
        (STORE, "ld.global.nc.b8 %r3, [%rd0+9];", 0, "ld.global.nc"),
        (ONLY_2, "@%p0 trap;", 2, "trap"),
    ],
)  # fmt: skip
def test_faults_name_the_line_and_thread(before, culprit, thread, message):
    pattern = rf"^line {FIRST_LINE + 1} `.*`, thread \({thread}, 0, 0\) of block \(0, 0, 0\): .*{message}"
    with pytest.raises(Fault, match=pattern):
        run(f"{before}\n{culprit}", np.zeros(4, np.uint32), np.zeros(15, np.uint8), shared=7)


def test_nc_loads_meet_stores_from_distant_blocks():
    body = "setp.eq.b32 %p0, %r1, 0; @%p0 ld.global.nc.b32 %r3, [%rd0+159996];" + STORE
    with pytest.raises(Fault, match=r"thread \(99, 0, 0\) of block \(399, 0, 0\): ld.global.nc"):
        run(body, grid=(400, 1, 1), block=(100, 1, 1))


@pytest.mark.parametrize(
    "launch",
    [
        {"grid": (2**31, 1, 1)},
        {"grid": (1, 65536, 1)},
        {"grid": (1, 1, 65536)},
        {"grid": (0, 1, 1)},
        {"block": (1, 1, 65)},
        {"block": (33, 32, 1)},
        {"shared": 48 * 1024 - 255},  # the static tile counts too
    ],
)
def test_launch_limits(launch):
    run("", block=(32, 32, 1), shared=48 * 1024 - 256)
    with pytest.raises(Fault, match="limit"):
        run("", np.zeros(1), **launch)


def test_parameters_and_launch_bounds():
    text = ".entry k(.param .u8 a, .param .align 8 .b8 b[24], .param .f32 c)\n.maxntid 64\n{ ret; }"
    kernel, parameters = Kernel(text, "k"), [bytes(1), bytes(24), bytes(4)]
    assert kernel.parameter_sizes == [1, 24, 4]
    kernel.launch(Memory(), (1, 1, 1), (64, 1, 1), 0, parameters)
    with pytest.raises(Fault, match="limit of 64"):
        kernel.launch(Memory(), (1, 1, 1), (65, 1, 1), 0, parameters)
    with pytest.raises(Fault, match="parameters"):
        kernel.launch(Memory(), (1, 1, 1), (64, 1, 1), 0, parameters[::-1])


@pytest.mark.parametrize(
    "text",
    [
        "atom.global.add.u32 %r3, [%rd0], 1;",
        "add.rn.quickly.f32 %r3, %r3, %r3;",
        "div.approx.f32 %r3, %r3, %r3;",
        "cvt.f16.f32 %rs0, %r3;",
        "ld.shared.nc.b32 %r3, [tile];",
        ".surprise 3;",
        "add.s32 %r3, %r3;",
        "add.s32 %r3, %r3, %r99;",
        "add.s32 %r3, %r3, %rd0;",
        "bra nowhere;",
        "bar.sync 0, 32;",
    ],
)
def test_unknown_text_names_its_line(text):
    with pytest.raises(ParseError, match=f"^line {FIRST_LINE + 1} "):
        build(f"// a comment; with a semicolon\n{text}")
