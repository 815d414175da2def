"""The operations that differ between instruction sets. Everything else is portable LLVM."""

from collections.abc import Sequence

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, llvm_type
from resample_ir.ir.loops.target import CACHE_LINE, Isa
from resample_ir.ir.types import DType

_CURRENT_ROUNDING = 4  # as AVX-512 spells it


def lookup(registers: Sequence[Val], indices: Val) -> Val:
    """For each lane, the element that `indices` names in 1 to 4 full registers of 32-bit lanes."""
    b, lanes = indices.builder, indices.lanes or 1
    if lanes < b.target.lanes:
        return lookup(registers, indices.shuffle(i % lanes for i in range(b.target.lanes))).shuffle(
            range(lanes)
        )
    first, floats = registers[0], registers[0].dtype.is_float
    raws = [register.raw for register in registers]
    match b.target.isa, len(registers):
        case Isa.NEON, count:
            offsets = (indices * 0x04040404 + 0x03020100).bits_as(DType.U8)
            tables = (register.bits_as(DType.U8).raw for register in registers)
            raw = b.call(f"llvm.aarch64.neon.tbl{count}.v16i8", offsets.raw.type, *tables, offsets.raw)
            return offsets.with_raw(raw).bits_as(first.dtype)
        case Isa.AVX2, 1:
            name, arguments = f"avx2.perm{'ps' if floats else 'd'}", [*raws, indices.raw]
        case Isa.AVX512, 1:
            name, arguments = f"avx512.permvar.{'sf' if floats else 'si'}.512", [*raws, indices.raw]
        case Isa.AVX512, 2:
            name, arguments = (
                f"avx512.vpermi2var.{'ps' if floats else 'd'}.512",
                [raws[0], indices.raw, raws[1]],
            )
        case _, count:
            # These instructions ignore the high bits of an index.
            half = (count + 1) // 2
            low, high = lookup(registers[:half], indices), lookup(registers[half:], indices)
            return (indices & half * lanes).ne(0).select(high, low)
    return first.with_raw(b.call(f"llvm.x86.{name}", first.raw.type, *arguments))


def lookup_bytes(runs: Sequence[Val], indices: Val) -> Val:
    """The bytes that `indices` names, each in the run that lies across from it."""
    b, table = indices.builder, indices.builder.joined(runs)
    if b.target.isa is Isa.NEON:
        name = "aarch64.neon.tbl1.v16i8"
    elif runs[0].lanes == 64:
        name = "x86.avx512.permvar.qi.512"
    else:
        name = {16: "x86.ssse3.pshuf.b.128", 32: "x86.avx2.pshuf.b", 64: "x86.avx512.pshuf.b.512"}[
            table.lanes or 0
        ]
    return table.with_raw(b.call(f"llvm.{name}", table.raw.type, table.raw, indices.raw))


def lookup_bytes_or_zero(runs: Sequence[Val], indices: Val) -> Val:
    """The same, with zero where an index has its high bit set."""
    found = lookup_bytes(runs, indices)
    return (indices.bits_as(DType.I8) < 0).select(0, found) if runs[0].lanes == 64 else found


def transposed(registers: list[Val]) -> list[Val]:
    """The 32-bit lanes within each 128 bits, of one, two or four registers."""
    if len(registers) == 1:
        return registers
    lanes = registers[0].lanes or 0
    even = [quad + side + n for quad in range(0, lanes, 4) for side in (0, lanes) for n in (0, 2)]
    pairs = list(zip(registers[::2], registers[1::2], strict=True))
    evens, odds = (transposed([a.shuffle((n + odd for n in even), b) for a, b in pairs]) for odd in (0, 1))
    return [word for both in zip(evens, odds, strict=True) for word in both]


def in_registers(x: Val) -> list[Val]:
    """`x` cut into whole registers, or else as it is."""
    lanes, each = x.lanes or 1, 4 * x.builder.target.lanes // x.dtype.itemsize
    if lanes <= each or lanes % each:
        return [x]
    return [x.shuffle(range(start, start + each)) for start in range(0, lanes, each)]


def _is_x86_vector(x: Val) -> bool:
    """Whether it is one or more registers, of 128 bits or wider."""
    first = in_registers(x)[0]
    size = (first.lanes or 0) * first.dtype.itemsize
    return x.builder.target.is_x86 and size in (16, 32, 64) and size <= 4 * x.builder.target.lanes


def _x86(names: Sequence[str], dtype: DType, *operands: Val) -> Val:
    """An instruction, by its names for 128, 256 and 512 bits, on each register of the operands."""
    b, results = operands[0].builder, []
    for registers in zip(*map(in_registers, operands), strict=True):
        size = (registers[0].lanes or 0) * registers[0].dtype.itemsize
        name, lanes = f"llvm.x86.{names[size // 32]}", size // dtype.itemsize
        results.append(
            Val(b, b.call(name, llvm_type(dtype, lanes), *(x.raw for x in registers)), dtype, lanes)
        )
    return b.joined(results)


def _pairs_added(products: Val) -> Val:
    lanes = products.lanes or 0
    return products.shuffle(range(0, lanes, 2)) + products.shuffle(range(1, lanes, 2))


def multiply_add_pairs(x: Val, y: Val) -> Val:
    """The products of 16-bit lanes, each two added into 32 bits."""
    if _is_x86_vector(x):
        return _x86(("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"), DType.I32, x, y)
    return _pairs_added(x.to(DType.I32) * y.to(DType.I32))


def multiply_add_bytes(pixels: Val, weights: Val) -> Val:
    """The products of u8 and i8 lanes, each two added into 16 bits, which they must fit."""
    if _is_x86_vector(pixels):
        names = "ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"
        return _x86(names, DType.I16, pixels, weights)
    return _pairs_added(pixels.to(DType.I16) * weights.to(DType.I16))


def multiply_high(x: Val, y: Val) -> Val:
    """The high halves of the products of i16 lanes."""
    if _is_x86_vector(x):
        return _x86(("sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"), DType.I16, x, y)
    return (x.to(DType.I32) * y.to(DType.I32) >> 16).to(DType.I16)


def rounded_shift(x: Val, bits: int) -> Val:
    """Of i16 lanes that have room for the half that is added."""
    if _is_x86_vector(x):
        names = "ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"
        return _x86(names, DType.I16, x, x.builder.constant(DType.I16, 1 << 15 - bits, x.lanes))
    return x + (1 << bits - 1) >> bits


_PACKS = {DType.I16: "packssdw", DType.U16: "packusdw", DType.I8: "packsswb", DType.U8: "packuswb"}


def _packed_order(first: Sequence[int], second: Sequence[int], dtype: DType) -> list[int]:
    run = 8 // dtype.itemsize
    return [n for start in range(0, len(first), run) for x in (first, second) for n in x[start : start + run]]


def packed(x: Val, y: Val, dtype: DType) -> Val:
    """Two registers of signed lanes, clipped to half their size. In each 128 bits `x` comes before `y`."""
    lanes, name = x.lanes or 0, _PACKS[dtype]
    if _is_x86_vector(x):
        narrowest = "sse41.packusdw" if dtype is DType.U16 else f"sse2.{name}.128"
        return _x86((narrowest, f"avx2.{name}", f"avx512.{name}.512"), dtype, x, y)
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
    if not _is_x86_vector(x):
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
    if (x.dtype, dtype) == (DType.F32, DType.I32) and _is_x86_vector(x):
        t = "" if rounds else "t"
        if in_registers(x)[0].lanes != 16:
            return _x86((f"sse2.cvt{t}ps2dq", f"avx.cvt{t}.ps2dq.256"), dtype, x)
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


def byte_of(words: Val, number: int) -> Val:
    """One byte of each 32-bit lane. A shuffle takes one instruction, where a shift and a mask take two."""
    if not (_is_x86_vector(words) and number in (1, 2)):
        return (words >> 8 * number).to(DType.U8)
    indices = [byte % 16 + number if byte % 4 == 0 else 0x80 for byte in range(4 * (words.lanes or 0))]
    names = "ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"
    picked = _x86(names, DType.U8, words.bits_as(DType.U8), words.builder.constants(DType.U8, indices))
    return picked.bits_as(DType.I32).to(DType.U8)


def store_past_caches(line: Pointer, value: Val) -> None:
    """Store a whole, aligned cache line. Other threads may not see it before `finish_stores`."""
    b = line.builder
    hint = b.function.module.add_metadata([b.constant(DType.I32, 1).raw])
    b.ir.store(value.raw, line.raw, align=CACHE_LINE).set_metadata("nontemporal", hint)


def finish_stores(b: Builder) -> None:
    if b.target.is_x86:
        b.call("llvm.x86.sse.sfence", ir.VoidType())


def widen_f16(x: Val) -> Val:
    b = x.builder
    if b.target.isa is not Isa.PORTABLE:
        return x.with_raw(b.ir.fpext(b.ir.bitcast(x.raw, _half(x)), llvm_type(DType.F32, x.lanes)), DType.F32)
    # Without the instruction LLVM would call a helper that the JIT does not have.
    bits = x.bits_as(DType.U16).to(DType.I32)
    magnitude = (bits & 0x7FFF) << 13
    rebiased = (magnitude.bits_as(DType.F32) * 2.0**112).bits_as(DType.I32)
    magnitude = (magnitude >= 0x7C00 << 13).select(magnitude | 0x7F800000, rebiased)
    return (magnitude | (bits & 0x8000) << 16).bits_as(DType.F32)


def narrow_to_f16(x: Val) -> Val:
    b = x.builder
    if b.target.isa is not Isa.PORTABLE:
        return x.with_raw(
            b.ir.bitcast(b.ir.fptrunc(x.raw, _half(x)), llvm_type(DType.F16, x.lanes)), DType.F16
        )
    size = b.math("fabs", x)
    bits = size.bits_as(DType.I32)
    normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).bits_as(DType.I32) - 0x3F000000  # the addition rounds to 2**-24
    finite = (size < 2.0**-14).select(subnormal, normal).at_most(0x7C00)
    sign = x.bits_as(DType.I32) >> 16 & 0x8000
    return (x.ne(x).select(0x7E00, finite) | sign).to(DType.U16).bits_as(DType.F16)


def _half(x: Val) -> object:
    return ir.VectorType(ir.HalfType(), x.lanes) if x.lanes else ir.HalfType()
