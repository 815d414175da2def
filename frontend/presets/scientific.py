"""The presets of scipy's `ndimage.zoom` and scikit-image's `transform.resize`."""

from collections.abc import Callable, Sequence

import numpy as np

from resample_ir.frontend.common.blending import stored
from resample_ir.frontend.common.splines import spline_lobes
from resample_ir.frontend.presets.library import Extent, Flags, Library, Sampling, rounded_scaled
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import maximum
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pointwise import Abs, Less, Mul, Sub, Trunc, Where
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter, Rounding
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

# A sum of weights is off by up to about half as many. Any more would flatten data that does lie beyond 1.
_ROUNDING_ULPS = 8


def _axes(extents: Sequence[Extent], coord: Coord, rounding: Rounding = Rounding.FLOOR) -> tuple[Axis, ...]:
    return tuple(Axis(e.axis, e.size, e.ratio, coord, Arith.F64, rounding) for e in extents)


def _zoom(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    """Without `grid_mode`, this is zoom's default border: zero beyond the centres of the end pixels.

    Only the last output can get there, when its position rounds upwards. With `grid_mode` every enlarged
    image would have a black frame, and scipy warns of that, so the border is then its `mirror`.
    """
    coord, fill = (Coord.ALIGN_CORNERS, 0.0) if sampling.align_corners else (Coord.HALF_PIXEL, None)
    if sampling.mode == "nearest":
        return Interpolate(Filter.NEAREST, fill=fill, axes=_axes(extents, coord, Rounding.HALF_UP))
    axes = _axes(extents, coord)
    if sampling.mode == "spline":
        return Interpolate(Filter.SPLINE, edge=Edge.MIRROR, lobes=spline_lobes(dtype), fill=fill, axes=axes)
    edge = Edge.CLAMP if sampling.align_corners else Edge.MIRROR
    return Interpolate(Filter.LINEAR, edge=edge, fill=fill, axes=axes)


def _zoom_blended(emit: Emitter, x: Value, resize: Callable[[Value], Value]) -> Value:
    """In f32, one 16-bit value in a few hundred would round the other way."""
    wide = x.dtype.computed_as if x.dtype.is_float else DType.F64
    return stored(emit, resize(emit.cast(x, wide)), x.dtype, halves_away=True)


def _skimage(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    filter = Filter.BLURRED_LINEAR if sampling.antialias else Filter.LINEAR
    return Interpolate(filter, sampling.antialias, Edge.MIRROR, axes=_axes(extents, Coord.HALF_PIXEL))


def _skimage_blended(emit: Emitter, x: Value, resize: Callable[[Value], Value]) -> Value:
    if not x.dtype.is_float:
        raise ResampleError(
            "skimage would rescale integers to floats first; do that with skimage.util.img_as_float32, "
            "or cast for preserve_range"
        )
    return _without_rounding_past_one(emit, resize(emit.cast(x, x.dtype.computed_as)))


def _without_rounding_past_one(emit: Emitter, x: Value) -> Value:
    """scikit-image clips to the input's range, which only rounding can leave.

    That shows at 1 and -1, beyond which it refuses to convert an image. Finding the range would take a pass
    over the whole input, so just those two are held. Truncating keeps the correction out of gradients.
    """
    ulp = float(np.finfo(x.dtype.numpy).eps)
    low, zero, high, per_ulp, one_ulp, most = (
        emit.scalar(number, x.dtype) for number in (-1, 0, 1, 1 / ulp, ulp, _ROUNDING_ULPS)
    )
    ulps = emit.add(Trunc(), emit.add(Mul(), emit.add(Sub(), x, emit.clamp(x, low, high)), per_ulp))
    ulps = emit.add(Where(), emit.add(Less(), emit.add(Abs(), ulps), most), ulps, zero)
    return emit.add(Sub(), x, emit.add(Mul(), ulps, one_ulp))


SCIPY = Library(
    modes=dict.fromkeys(["nearest", "linear", "spline"], Flags(align_corners=(True, False))),
    scaled_length=rounded_scaled,
    node=_zoom,
    default_mode="spline",
    every_axis=True,
    blended=_zoom_blended,
)
SKIMAGE = Library(
    modes={"linear": Flags(antialias=(True, False))},
    scaled_length=lambda length, factor: maximum(rounded_scaled(length, factor), 1),
    node=_skimage,
    every_axis=True,
    channels_last=True,
    blended=_skimage_blended,
)
