"""Named operations on narrow integers: one instruction each on x86, and portable LLVM elsewhere."""

from collections.abc import Sequence

from resample_ir.backends.llvm.core.builder import Val, llvm_type
from resample_ir.backends.llvm.core.isa import in_registers, is_x86_vector, x86
from resample_ir.ir.types import DType

_CURRENT_ROUNDING = 4  # as AVX-512 spells it
_PACKS = {DType.I16: "packssdw", DType.U16: "packusdw", DType.I8: "packsswb", DType.U8: "packuswb"}


def _pairs_added(products: Val) -> Val:
    lanes = products.lanes or 0
    return products.shuffle(range(0, lanes, 2)) + products.shuffle(range(1, lanes, 2))


def multiply_add_pairs(x: Val, y: Val) -> Val:
    """The products of 16-bit lanes, each two added into 32 bits."""
    if is_x86_vector(x):
        return x86(("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"), DType.I32, x, y)
    return _pairs_added(x.to(DType.I32) * y.to(DType.I32))


def multiply_add_bytes(pixels: Val, weights: Val) -> Val:
    """The products of u8 and i8 lanes, each two added into 16 bits, which they must fit."""
    if is_x86_vector(pixels):
        names = "ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"
        return x86(names, DType.I16, pixels, weights)
    return _pairs_added(pixels.to(DType.I16) * weights.bits_as(DType.I8).to(DType.I16))


def multiply_high(x: Val, y: Val) -> Val:
    """The high halves of the products of i16 lanes."""
    if is_x86_vector(x):
        return x86(("sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"), DType.I16, x, y)
    return (x.to(DType.I32) * y.to(DType.I32) >> 16).to(DType.I16)


def rounded_shift(x: Val, bits: int) -> Val:
    """Of i16 lanes that have room for the half that is added."""
    if is_x86_vector(x):
        names = "ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"
        return x86(names, DType.I16, x, x.builder.constant(DType.I16, 1 << 15 - bits, x.lanes))
    return x + (1 << bits - 1) >> bits


def _packed_order(first: Sequence[int], second: Sequence[int], dtype: DType) -> list[int]:
    run = 8 // dtype.itemsize
    return [n for start in range(0, len(first), run) for x in (first, second) for n in x[start : start + run]]


def packed(x: Val, y: Val, dtype: DType) -> Val:
    """Two registers of signed lanes, clipped to half their size. In each 128 bits `x` comes before `y`."""
    lanes, name = x.lanes or 0, _PACKS[dtype]
    if is_x86_vector(x):
        narrowest = "sse41.packusdw" if dtype is DType.U16 else f"sse2.{name}.128"
        return x86((narrowest, f"avx2.{name}", f"avx512.{name}.512"), dtype, x, y)
    return _clipped(x.shuffle(_packed_order(range(lanes), range(lanes, 2 * lanes), dtype), y), dtype)


def packed_bytes(registers: Sequence[Val]) -> Val:
    """The same, from four of i32 to one of u8."""
    a, b, c, d = registers
    return packed(packed(a, b, DType.I16), packed(c, d, DType.I16), DType.U8)


def _clipped(x: Val, dtype: DType) -> Val:
    low, high = dtype.limits
    return x.at_least(low).at_most(high).to(dtype)


def saturated(x: Val, dtype: DType) -> Val:
    """Signed integers, clipped into a type of 8 or 16 bits. The lanes keep their order."""
    if not is_x86_vector(x):
        return _clipped(x, dtype)
    registers = in_registers(x)
    each = registers[0].lanes or 0
    holds: list[Sequence[int]] = [range(n * each, (n + 1) * each) for n in range(len(registers))]
    for half in (DType.I16, dtype) if x.dtype.itemsize > 2 * dtype.itemsize else (dtype,):
        pairs = [(n, min(n + 1, len(registers) - 1)) for n in range(0, len(registers), 2)]
        registers = [packed(registers[a], registers[b], half) for a, b in pairs]
        holds = [_packed_order(holds[a], holds[b], half) for a, b in pairs]
    places = [lane for register in holds for lane in register]
    return x.builder.joined(registers).shuffle(map(places.index, range(x.lanes or 0)))


def to_integer(x: Val, dtype: DType, rounds: bool) -> Val:
    """To i32 or i64, toward zero or to the nearest. NaN, and what does not fit, gives the lowest value."""
    b = x.builder
    if (x.dtype, dtype) == (DType.F32, DType.I32) and is_x86_vector(x):
        t = "" if rounds else "t"
        if in_registers(x)[0].lanes != 16:
            return x86((f"sse2.cvt{t}ps2dq", f"avx.cvt{t}.ps2dq.256"), dtype, x)
        rest = b.constant(dtype, 0, 16), b.constant(DType.I16, -1), b.constant(DType.I32, _CURRENT_ROUNDING)
        name, result = f"llvm.x86.avx512.mask.cvt{t}ps2dq.512", llvm_type(dtype, 16)
        parts = (b.call(name, result, part.raw, *(y.raw for y in rest)) for part in in_registers(x))
        return b.joined([Val(b, part, dtype, 16) for part in parts])
    if (x.dtype, dtype) == (DType.F64, DType.I32) and b.target.lanes > 4 and (x.lanes or 1) % 4 == 0:
        name, quads = f"llvm.x86.avx.cvt{'' if rounds else 't'}.pd2dq.256", range(0, x.lanes or 0, 4)
        parts = (b.call(name, llvm_type(dtype, 4), x.shuffle(range(n, n + 4)).raw) for n in quads)
        return b.joined([Val(b, part, dtype, 4) for part in parts])
    x, limit = b.math("roundeven", x) if rounds else x, 2.0 ** (8 * dtype.itemsize - 1)
    return (b.math("fabs", x) < limit).select(x, -limit).to(dtype)
