"""The presets of ONNX, Pillow, OpenCV and MXNet. docs/frameworks.md gives their rules in words."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from resample_ir.frontend.common.f32_scales import unrounded
from resample_ir.frontend.presets.library import EITHER, Extent, Flags, Library, Sampling, SizeRule
from resample_ir.frontend.presets.opencv_bytes import blended_bytes
from resample_ir.ir.expr import Dim, Scalar, apply, equal, floor, select
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter, FixedPoint, Rounding
from resample_ir.ir.types import DType


def _f32_scaled(length: Dim, factor: Scalar) -> Any:
    return floor(apply("f32", length * apply("f32", factor)))


def _rounded_scaled(length: Dim, factor: Scalar) -> Any:
    return apply("round", length * factor)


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


def _pillow(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    if sampling.mode in ("nearest", "nearest-exact"):
        # Pillow keeps a running sum of positions, except in a 16-bit image.
        arith = Arith.F64 if dtype is DType.U16 else Arith.F64_SUMMED
        return Interpolate(
            Filter.NEAREST, axes=tuple(replace(_summed_nearest(e), arith=arith) for e in extents)
        )
    axes = [Axis(e.axis, e.size, e.ratio, Coord.HALF_PIXEL, Arith.F64, copy=e.keeps_length) for e in extents]
    node = Interpolate(Filter(sampling.mode), antialias=True, edge=Edge.RENORMALIZE, axes=tuple(axes))
    if node.filter is Filter.CUBIC:
        node = replace(node, cubic_a=-0.5)
    if dtype is not DType.U8:
        return node
    height_first = len(extents) == 2 and _height_goes_first(*extents)
    return replace(node, fixed_point=FixedPoint.INT32, axes=node.axes[::-1], reverse=height_first)


def _height_goes_first(height: Extent, width: Extent) -> Any:
    """Pillow begins with the width, unless the height shrinks by more than twice as much."""
    rows_lost, columns_lost = height.length - height.size, width.length - width.size
    return (rows_lost > 0) & (rows_lost > 2 * columns_lost)


def _pillow_passes(extents: Sequence[Extent]) -> Sequence[Sequence[Extent]]:
    """The order depends on the lengths, so each pass has both axes, and one of them keeps its length."""
    if len(extents) == 1:
        return [extents]
    height, width = extents
    height_first = _height_goes_first(height, width)
    rows = select(height_first, height.size, height.length)
    columns = select(height_first, width.length, width.size)
    return [
        [replace(height, size=rows), replace(width, size=columns)],
        [replace(height, length=rows), replace(width, length=columns)],
    ]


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
PILLOW = Library(
    modes={
        **dict.fromkeys(["nearest", "nearest-exact"], Flags()),
        **dict.fromkeys(["linear", "cubic", "lanczos", "box", "hamming"], Flags(antialias=(True,))),
    },
    scaled_length=_rounded_scaled,
    node=_pillow,
    images_only=True,
    channels_last=True,
    weighs_alpha=True,
    rounded_types={DType.U16: DType.U16, **dict.fromkeys([DType.I8, DType.I16, DType.I32], DType.I32)},
    passes=_pillow_passes,
)
OPENCV = Library(
    modes=dict.fromkeys(["nearest", "nearest-exact", "linear", "cubic", "lanczos", "area"], Flags()),
    scaled_length=_rounded_scaled,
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
