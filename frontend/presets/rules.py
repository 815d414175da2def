"""The presets of ONNX, OpenCV and MXNet. docs/reference/frameworks.md gives their rules in words."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from resample_ir.frontend.common.f32_scales import unrounded
from resample_ir.frontend.presets.library import (
    EITHER,
    Extent,
    Flags,
    Library,
    Sampling,
    SizeRule,
    rounded_scaled,
)
from resample_ir.frontend.presets.opencv_bytes import blended_bytes
from resample_ir.ir.expr import Dim, Scalar, apply, equal, floor, select
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Filter, Rounding
from resample_ir.ir.types import DType


def _f32_scaled(length: Dim, factor: Scalar) -> Any:
    return floor(apply("f32", length * apply("f32", factor)))


def _summed_nearest(extent: Extent) -> Axis:
    return Axis(extent.axis, extent.size, extent.ratio, Coord.HALF_PIXEL_UNSHIFTED, Arith.F64_SUMMED)


def _onnx(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    """Resize, with every attribute at its default but these."""
    coord = Coord.ALIGN_CORNERS if sampling.align_corners else Coord.HALF_PIXEL
    nearest = sampling.mode == "nearest"

    def axis(extent: Extent) -> Axis:
        scale = extent.ratio if extent.factor is None else apply("f32", extent.factor)
        if not nearest:
            return Axis(extent.axis, extent.size, scale, coord)
        scale = scale if extent.factor is None else unrounded(scale)
        return Axis(extent.axis, extent.size, scale, coord, rounding=Rounding.HALF_DOWN)

    return Interpolate(Filter(sampling.mode), sampling.antialias, axes=tuple(map(axis, extents)))


def _opencv(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    unchanged = reduce(operator.and_, (extent.keeps_length for extent in extents))

    def axes(coord: Coord, arith: Arith = Arith.EXACT) -> tuple[Axis, ...]:
        # The step is the reciprocal of a scale that has been rounded already.
        return tuple(
            Axis(e.axis, e.size, apply("f64", e.scale), coord, arith, copy=unchanged) for e in extents
        )

    match sampling.mode:
        case "nearest":
            return Interpolate(Filter.NEAREST, axes=axes(Coord.ASYMMETRIC, Arith.F64))
        case "nearest-exact":
            return Interpolate(Filter.NEAREST, axes=tuple(map(_summed_nearest, extents)))
        case "area":
            enlarges = reduce(operator.or_, (extent.scale > 1 for extent in extents))
            filter = select(enlarges, Filter.OVERLAP_PAIR, Filter.OVERLAP)
            return Interpolate(filter, axes=axes(Coord.ASYMMETRIC))
        case "lanczos":
            return Interpolate(Filter.LANCZOS, lobes=4, axes=axes(Coord.HALF_PIXEL, Arith.F64_ROUNDED))
        case "cubic":
            return Interpolate(Filter.CUBIC, axes=axes(Coord.HALF_PIXEL, Arith.F64_ROUNDED))
    return Interpolate(Filter.LINEAR, axes=axes(Coord.HALF_PIXEL, Arith.F64))


def _mxnet(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    def axis(extent: Extent) -> Axis:
        # A lone output reads the first pixel either way.
        cornered = sampling.align_corners | equal(extent.size, 1)
        coord = select(cornered, Coord.ALIGN_CORNERS, Coord.HALF_PIXEL)
        return Axis(extent.axis, extent.size, extent.ratio, coord, Arith.F32)

    return Interpolate(Filter.LINEAR, axes=tuple(map(axis, extents)))


def _odd_scaled(length: Dim, factor: Scalar) -> Any:
    odd = length % 2
    return _f32_scaled(length - odd, factor) + odd


def _to_parity(parity: int, direction: int, length: Dim) -> Any:
    return length + direction * ((length + parity) % 2)


ONNX = Library(
    modes={
        "nearest": Flags(align_corners=EITHER),
        "linear": Flags(antialias=EITHER, align_corners=EITHER),
        "cubic": Flags(antialias=EITHER, align_corners=EITHER),
    },
    scaled_length=_f32_scaled,
    node=_onnx,
)
OPENCV = Library(
    modes=dict.fromkeys(["nearest", "nearest-exact", "linear", "cubic", "lanczos", "area"], Flags()),
    scaled_length=rounded_scaled,
    node=_opencv,
    blended_bytes=blended_bytes,
    images_only=True,
    channels_last=True,
)
MXNET = Library(
    modes={"linear": Flags(align_corners=(True, False))},
    scaled_length=_f32_scaled,
    node=_mxnet,
    images_only=True,
    size_rules={
        "odd_scale": SizeRule(_odd_scaled, scaled=True),
        "to_even_down": SizeRule(partial(_to_parity, 0, -1)),
        "to_even_up": SizeRule(partial(_to_parity, 0, 1)),
        "to_odd_down": SizeRule(partial(_to_parity, 1, -1)),
        "to_odd_up": SizeRule(partial(_to_parity, 1, 1)),
    },
)
