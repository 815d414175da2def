"""Conversions between element types."""

from collections.abc import Sequence

from resample_ir.backends.llvm.core.builder import Builder, Val
from resample_ir.backends.llvm.core.integers import saturated, to_integer
from resample_ir.backends.llvm.core.isa import narrow_to_f16, widen_f16
from resample_ir.ir.loops.program import Quantize
from resample_ir.ir.types import DType, Tensor


def widened(x: Val) -> Val:
    """`x` in the type that it is computed in."""
    if x.dtype is DType.BF16:
        return (x.bits_as(DType.U16).to(DType.I32) << 16).bits_as(DType.F32)
    return widen_f16(x) if x.dtype is DType.F16 else x


def cast(x: Val, dtype: DType) -> Val:
    """The IR's `cast`."""
    if x.dtype is dtype:
        return x
    x = widened(x)
    if dtype is DType.BOOL:
        return x.ne(0)
    if dtype is DType.F16:
        return narrow_to_f16(cast(x, DType.F32))
    if dtype is DType.BF16:
        return _narrow_to_bf16(cast(x, DType.F32))
    if x.dtype.is_float and not dtype.is_float:
        x = to_integer(x, DType.I64 if dtype is DType.I64 else DType.I32, rounds=False)
    return x.to(dtype)


def quantized(vectors: Sequence[Val], dtype: DType, how: Quantize) -> list[Val]:
    """Floats as 8 or 16 bits. They are narrowed together, since that fills the registers."""
    lanes, (low, high) = vectors[0].lanes or 1, dtype.limits
    x = vectors[0].builder.joined(vectors)
    if how.clips:
        # NaN must come out as zero, and it converts to the lowest i32.
        x = x.at_least(low).at_most(high) if low else x.at_most(high)
    x = to_integer(x, DType.I32, how.rounds)
    x = saturated(x, dtype) if how.clips and not low else x.to(dtype)
    return [x.shuffle(range(start, start + lanes)) for start in range(0, lanes * len(vectors), lanes)]


def _narrow_to_bf16(x: Val) -> Val:
    bits = x.bits_as(DType.I32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return x.ne(x).select(bits >> 16 | 0x40, rounded).to(DType.U16).bits_as(DType.BF16)


def literal(b: Builder, value: Tensor, lanes: int | None) -> Val:
    """A constant, by its bits."""
    dtype = value.type.dtype
    if not dtype.is_float:
        return b.constant(dtype, value.array.item(), lanes)
    bits = {2: DType.I16, 4: DType.I32, 8: DType.I64}[dtype.itemsize]
    return b.constant(bits, value.array.view(bits.numpy).item(), lanes).bits_as(dtype)
