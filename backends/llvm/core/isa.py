"""The operations that differ between instruction sets. Everything else is portable LLVM."""

from collections.abc import Sequence

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, llvm_type
from resample_ir.ir.loops.target import CACHE_LINE, Isa
from resample_ir.ir.types import DType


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


def multiply_add_pairs(x: Val, y: Val) -> Val:
    """The products of 16-bit lanes, each two added into 32 bits."""
    b, lanes = x.builder, (x.lanes or 0) // 2
    names = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
    if b.target.is_x86 and lanes in names and lanes <= b.target.lanes:
        raw = b.call(f"llvm.x86.{names[lanes]}", llvm_type(DType.I32, lanes), x.raw, y.raw)
        return Val(b, raw, DType.I32, lanes)
    products = x.to(DType.I32) * y.to(DType.I32)
    return products.shuffle(range(0, 2 * lanes, 2)) + products.shuffle(range(1, 2 * lanes, 2))


def pack_saturated(x: Val, y: Val) -> Val:
    """On x86, from i32 to i16 or from i16 to u8. Within each 128 bits, `x` comes before `y`."""
    b, lanes = x.builder, 2 * (x.lanes or 0)
    name, dtype = ("packssdw", DType.I16) if x.dtype is DType.I32 else ("packuswb", DType.U8)
    name = {16: f"sse2.{name}.128", 32: f"avx2.{name}", 64: f"avx512.{name}.512"}[lanes * dtype.itemsize]
    return Val(b, b.call(f"llvm.x86.{name}", llvm_type(dtype, lanes), x.raw, y.raw), dtype, lanes)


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
