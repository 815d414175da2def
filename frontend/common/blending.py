"""Weighted sums of pixels of any type: they are taken in floats, and integers round and saturate."""

import math

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Add, Less, Round, Trunc, Where
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


def check_blendable(dtype: DType, mode: str) -> None:
    if dtype is DType.BOOL:
        raise ResampleError(f'mode "{mode}" cannot blend bool; use nearest, or cast first')


def blending_type(dtype: DType, mode: str) -> DType:
    check_blendable(dtype, mode)
    if dtype.is_float:
        return dtype.computed_as
    return DType.F64 if dtype.itemsize > 2 else DType.F32


def stored(emit: Emitter, blend: Value, dtype: DType, *, halves_away: bool = False) -> Value:
    """Halves go to the even neighbour, or else away from zero."""
    if not dtype.is_float:
        low, high = (emit.scalar(limit, blend.dtype) for limit in float_limits(dtype))
        whole = _rounded_away(emit, blend) if halves_away else emit.add(Round(), blend)
        blend = emit.clamp(whole, low, high)
    return emit.cast(blend, dtype)


def _rounded_away(emit: Emitter, x: Value) -> Value:
    zero, down, up = (emit.scalar(number, x.dtype) for number in (0, -0.5, 0.5))
    return emit.add(Trunc(), emit.add(Add(), x, emit.add(Where(), emit.add(Less(), x, zero), down, up)))


def float_limits(dtype: DType) -> tuple[float, float]:
    """The lowest and highest f64 that an integer type holds."""
    low, high = dtype.limits
    return float(low), float(math.floor(math.nextafter(high + 1, 0)))
