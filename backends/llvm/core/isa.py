"""The operations that differ between instruction sets. Everything else is portable LLVM."""

from collections.abc import Sequence

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, llvm_type
from resample_ir.ir.loops.target import CACHE_LINE, Isa
from resample_ir.ir.types import DType


def lookup(registers: Sequence[Val], indices: Val) -> Val:
    """For each lane, the element that `indices` names in 1 to 4 vectors of the target's lanes."""
    b, lanes = indices.builder, indices.lanes or 1
    if registers[0].dtype.itemsize == 8:  # the low and the high 32 bits are looked up apart
        words, ends = [x.bits_as(DType.I32) for x in registers], 2 * b.target.lanes
        low, high = (lookup([x.shuffle(range(half, ends, 2)) for x in words], indices) for half in (0, 1))
        woven = (lane + half for lane in range(lanes) for half in (0, lanes))
        return low.shuffle(woven, high).bits_as(registers[0].dtype)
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


def is_x86_vector(x: Val) -> bool:
    """Whether it is one or more registers, of 128 bits or wider."""
    first = in_registers(x)[0]
    size = (first.lanes or 0) * first.dtype.itemsize
    return x.builder.target.is_x86 and size in (16, 32, 64) and size <= 4 * x.builder.target.lanes


def x86(names: Sequence[str], dtype: DType, *operands: Val) -> Val:
    """An instruction, by its names for 128, 256 and 512 bits, on each register of the operands."""
    b, results = operands[0].builder, []
    for registers in zip(*map(in_registers, operands), strict=True):
        size = (registers[0].lanes or 0) * registers[0].dtype.itemsize
        name, lanes = f"llvm.x86.{names[size // 32]}", size // dtype.itemsize
        results.append(
            Val(b, b.call(name, llvm_type(dtype, lanes), *(x.raw for x in registers)), dtype, lanes)
        )
    return b.joined(results)


def byte_of(words: Val, number: int) -> Val:
    """One byte of each 32-bit lane. A shuffle takes one instruction, where a shift and a mask take two."""
    if not (is_x86_vector(words) and number in (1, 2)):
        return (words >> 8 * number).to(DType.U8)
    indices = [byte % 16 + number if byte % 4 == 0 else 0x80 for byte in range(4 * (words.lanes or 0))]
    names = "ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"
    picked = x86(names, DType.U8, words.bits_as(DType.U8), words.builder.constants(DType.U8, indices))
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
