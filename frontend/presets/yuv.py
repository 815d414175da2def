"""Video frames with chroma at half the resolution, as RGB. All of it can run inside a resize's kernel."""

from typing import NamedTuple

import numpy as np

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Add, Div, Max, Mul
from resample_ir.ir.ops.repeat import Repeat
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_ONE = 1 << 20  # OpenCV's fixed point, in which no sum leaves 32 bits
_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # of red and of blue in luma
_NEUTRAL, _STUDIO_BLACK = 128, 16


class _Conversion(NamedTuple):
    """Red, green and blue are `gain * (y - black) + from_u * (u - 128) + from_v * (v - 128)`."""

    gain: float
    black: int
    from_u: tuple[float, float, float]
    from_v: tuple[float, float, float]
    clips_black: bool = False  # whether a luma below black counts as black


# It rounds the standard's factors to three places.
_OPENCV = _Conversion(1.164, _STUDIO_BLACK, (0, -0.391, 2.018), (1.596, -0.813, 0), clips_black=True)


def _conversion(matrix: str, full_range: bool) -> _Conversion:
    if matrix not in _SHARES:
        raise ResampleError(f"there is no matrix {matrix!r}; use {' or '.join(_SHARES)}")
    if matrix == "bt601" and not full_range:
        return _OPENCV
    red, blue = _SHARES[matrix]
    gain, black, chroma_gain = (1, 0, 1) if full_range else (255 / 219, _STUDIO_BLACK, 255 / 224)
    to_red, to_blue, green = 2 * (1 - red) * chroma_gain, 2 * (1 - blue) * chroma_gain, 1 - red - blue
    return _Conversion(gain, black, (0, -to_blue * blue / green, to_blue), (to_red, -to_red * red / green, 0))


def as_rgb(emit: Emitter, y: Value, u: Value, v: Value, matrix: str, full_range: bool) -> Value:
    """From planes [..., h, w], of which `u` and `v` have half of each length, to bytes [..., h, w, 3]."""
    rule = _conversion(matrix, full_range)
    _check_planes(emit, y, u, v)
    gain, *factors = (
        np.rint(np.multiply(x, _ONE)).astype(np.int32) for x in (rule.gain, rule.from_u, rule.from_v)
    )
    offsets = (_ONE // 2 - gain * rule.black - _NEUTRAL * sum(factors)).astype(np.int32)

    def weighed(plane: Value, factor: np.ndarray[tuple[int, ...], np.dtype[np.int32]]) -> Value:
        return emit.add(Mul(), emit.cast(emit.unsqueeze(plane, [-1]), DType.I32), emit.constant(factor))

    total = weighed(emit.add(Max(), y, emit.scalar(rule.black, DType.U8)) if rule.clips_black else y, gain)
    for plane, factor in zip((u, v), factors, strict=True):
        chroma = emit.add(Repeat((y.rank - 2, y.rank - 1), y.shape[-2:]), plane)
        total = emit.add(Add(), total, weighed(emit.expand(chroma, y.shape), factor))
    low, high, one = (emit.scalar(x, DType.I32) for x in (0, 255 * _ONE, _ONE))
    clipped = emit.clamp(emit.add(Add(), total, emit.constant(offsets)), low, high)
    return emit.cast(emit.add(Div(), clipped, one), DType.U8)


def _check_planes(emit: Emitter, y: Value, u: Value, v: Value) -> None:
    for name, plane in zip("yuv", (y, u, v), strict=True):
        if plane.dtype is not DType.U8 or plane.rank != max(y.rank, 2):
            raise ResampleError(
                f"{name} must be a plane of bytes, [height, width], after any axes that all three have; "
                f"it is {plane.dtype} with {plane.rank} axes"
            )
    halves = (*y.shape[:-2], *((length + 1) // 2 for length in y.shape[-2:]))
    for name, plane in zip("uv", (u, v), strict=True):
        for length, half in zip(plane.shape, halves, strict=True):
            emit.require(
                equal(length, half), f"{name} must have y's shape, at half the height and width, rounded up"
            )
