"""The presets of `image.resize` in JAX and in TensorFlow. Both place their pixels in f32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from resample_ir.frontend.presets.library import EITHER, Extent, Flags, Library, Sampling, rounded_scaled
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import apply, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter
from resample_ir.ir.types import DType

_FILTERS: dict[str, dict[str, Any]] = {
    "linear": {"filter": Filter.LINEAR},
    "cubic": {"filter": Filter.CUBIC, "cubic_a": -0.5},
    "lanczos3": {"filter": Filter.LANCZOS, "lobes": 3},
    "lanczos5": {"filter": Filter.LANCZOS, "lobes": 5},
    "gaussian": {"filter": Filter.GAUSSIAN},
    "mitchell": {"filter": Filter.MITCHELL},
}


def _filtered(mode: str, antialias: bool, axes: Sequence[Axis]) -> Interpolate:
    return Interpolate(antialias=antialias, edge=Edge.RENORMALIZE, axes=tuple(axes), **_FILTERS[mode])


def _area(extents: Sequence[Extent], edge: Edge) -> Interpolate:
    axes = tuple(Axis(e.axis, e.size, e.ratio, Coord.ASYMMETRIC, Arith.F32) for e in extents)
    return Interpolate(Filter.OVERLAP, edge=edge, axes=axes)


def _jax(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    if sampling.mode == "area":
        return _area(extents, Edge.RENORMALIZE)
    if sampling.mode == "nearest":
        return Interpolate(Filter.NEAREST, axes=tuple(map(_jax_nearest, extents)))
    axes = [
        Axis(e.axis, e.size, e.ratio, Coord.HALF_PIXEL, Arith.F32_FUSED, copy=e.keeps_length) for e in extents
    ]
    if sampling.mode == "cubic-pytorch" and not sampling.antialias:
        return Interpolate(Filter.CUBIC, axes=tuple(axes))
    return _filtered(sampling.mode.removesuffix("-pytorch"), sampling.antialias, axes)


def _jax_nearest(extent: Extent) -> Axis:
    """Its source says `(j + 0.5) * n / m`, which XLA compiles to `(j + 0.5) * (n * (1 / m))`."""
    step = apply("f32", extent.length * apply("f32", ratio(1, extent.size)))
    coord = Coord.HALF_PIXEL_UNSHIFTED
    return Axis(extent.axis, extent.size, ratio(1, step), coord, Arith.F32, copy=extent.keeps_length)


def _jax_blended(emit: Emitter, x: Value, resize: Callable[[Value], Value]) -> Value:
    """By default JAX has no f64."""
    is_half = x.dtype in (DType.F16, DType.BF16)
    return emit.cast(resize(emit.cast(x, DType.F32)), x.dtype if is_half else DType.F32)


def _tensorflow(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    """Three methods have kernels of their own. The general one rounds the scale before it inverts it."""
    axes = tuple(Axis(e.axis, e.size, e.ratio, Coord.HALF_PIXEL, Arith.F32) for e in extents)
    match sampling.mode, sampling.antialias:
        case "area", _:
            return _area(extents, Edge.CLAMP)
        case "nearest", _:
            unshifted = tuple(replace(axis, coord=Coord.HALF_PIXEL_UNSHIFTED) for axis in axes)
            return Interpolate(Filter.NEAREST, axes=unshifted)
        case "linear", False:
            return Interpolate(Filter.LINEAR, axes=axes)
        case "cubic", False:
            return _filtered("cubic", False, [replace(axis, arith=Arith.F32_STEPPED) for axis in axes])
    rounded = [replace(axis, scale=apply("f32", axis.scale), arith=Arith.F32_CLOSED) for axis in axes]
    return _filtered(sampling.mode, sampling.antialias, rounded)


_SHARED_MODES = ["nearest", "linear", "cubic", "lanczos3", "lanczos5", "area"]
JAX = Library(
    modes=dict.fromkeys([*_SHARED_MODES, "cubic-pytorch"], Flags(antialias=(True, False))),
    scaled_length=rounded_scaled,
    node=_jax,
    spellings={"lanczos": "lanczos3", "triangle": "linear", "bicubic-pytorch": "cubic-pytorch"},
    blended=_jax_blended,
)
TENSORFLOW = Library(
    modes=dict.fromkeys([*_SHARED_MODES, "gaussian", "mitchell"], Flags(antialias=EITHER)),
    scaled_length=rounded_scaled,
    node=_tensorflow,
    spellings={"lanczos": "lanczos3", "mitchellcubic": "mitchell"},
    images_only=True,
    channels_last=True,
    blended=lambda emit, x, resize: resize(emit.cast(x, DType.F32)),
)
