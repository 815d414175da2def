"""Pillow's weighing of colour by alpha, in bytes. Alpha is the last of the channels."""

from collections.abc import Collection

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Condition, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Add, Div, Equal, Less, Min, Mul, Where
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.types import DType, Shape

ALPHA_CHANNELS = (2, 4)  # LA and RGBA
_OPAQUE = 255


def has_alpha(dtype: DType, shape: Shape, axes: Collection[int]) -> bool:
    """Whether `Image.fromarray` takes each image as LA or RGBA. `axes` count from the start."""
    rank = len(shape)
    is_image = rank >= 3 and all(rank - 3 <= axis < rank - 1 for axis in axes)
    return is_image and dtype is DType.U8 and shape[-1] in ALPHA_CHANNELS


def premultiplied(emit: Emitter, x: Value, axis: int, skipped: Condition = False) -> Value:
    """Each colour times alpha / 255, rounded. Where `skipped` holds, `x` stays as it is."""
    product = emit.add(Mul(), emit.cast(x, DType.F32), emit.cast(_weights(emit, x, axis, skipped), DType.F32))
    # No product lies within 1/510 of a tie, which is far more than f32 can move it.
    scaled = emit.add(Mul(), product, emit.scalar(1 / _OPAQUE, DType.F32))
    return emit.cast(emit.add(Add(), scaled, emit.scalar(0.5, DType.F32)), DType.U8)


def unpremultiplied(emit: Emitter, x: Value, axis: int, skipped: Condition = False) -> Value:
    """Each colour times 255 / alpha, truncated and clipped. One whose alpha is 0 stays as it is."""
    weights, opaque = emit.cast(_weights(emit, x, axis, skipped), DType.F32), emit.scalar(_OPAQUE, DType.F32)
    divisors = emit.add(Where(), emit.add(Equal(), weights, emit.scalar(0, DType.F32)), opaque, weights)
    # These numbers are small enough for f32 to give the quotient's whole part exactly.
    quotients = emit.add(Div(), emit.add(Mul(), emit.cast(x, DType.F32), opaque), divisors)
    return emit.cast(emit.add(Min(), quotients, opaque), DType.U8)


def _weights(emit: Emitter, x: Value, axis: int, skipped: Condition) -> Value:
    """Alpha for a colour, and 255 for a channel that is to stay as it is."""
    count, after = x.shape[axis], x.rank - 1 - axis
    colours = emit.scalar(select(skipped, 0, count - 1), DType.I64)
    is_colour = emit.add(Less(), emit.counting(count, after), colours)
    return emit.add(
        Where(), is_colour, emit.add(Slice(axis, 1, count - 1), x), emit.scalar(_OPAQUE, DType.U8)
    )
