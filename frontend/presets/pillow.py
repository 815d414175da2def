"""The preset of Pillow's `Image.resize`. docs/reference/frameworks.md gives its rules in words."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from resample_ir.frontend.presets.library import Extent, Flags, Library, Sampling, rounded_scaled
from resample_ir.ir.expr import Condition, apply, equal, floor, select
from resample_ir.ir.indexing import Remap
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter, FixedPoint
from resample_ir.ir.types import DType


def _node(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    if not sampling.blends:
        # Pillow keeps a running sum of positions, except in a 16-bit image.
        arith = Arith.F64 if dtype is DType.U16 else Arith.F64_SUMMED
        return Interpolate(
            Filter.NEAREST, axes=tuple(_axis(e, Coord.HALF_PIXEL_UNSHIFTED, arith) for e in extents)
        )
    axes = tuple(
        replace(_axis(e, Coord.HALF_PIXEL, Arith.F64), copy=_in_f32(e).is_unchanged) for e in extents
    )
    node = Interpolate(Filter(sampling.mode), antialias=True, edge=Edge.RENORMALIZE, axes=axes)
    if node.filter is Filter.CUBIC:
        node = replace(node, cubic_a=-0.5)
    if node.filter is Filter.LANCZOS and dtype.is_float and extents[0].box:
        node = replace(node, axes=_with_plain_crop(axes, extents))
    if dtype is not DType.U8:
        return node
    height_first = len(extents) == 2 and _height_goes_first(*extents)
    return replace(node, fixed_point=FixedPoint.INT32, axes=axes[::-1], reverse=height_first)


def _in_f32(extent: Extent) -> Extent:
    """Pillow's C code holds a box in floats."""
    return replace(extent, box=extent.box and (apply("f32", extent.box[0]), apply("f32", extent.box[1])))


def _axis(extent: Extent, coord: Coord, arith: Arith) -> Axis:
    box: Any = _in_f32(extent).box
    span = (box[0], apply("f32", box[1] - box[0])) if box else ()
    return Axis(extent.axis, extent.size, extent.ratio, coord, arith, span=span)


def _with_plain_crop(axes: Sequence[Axis], extents: Sequence[Extent]) -> tuple[Axis, ...]:
    """Pillow copies a box of whole pixels that has the result's size.

    The other filters come to the same, but Lanczos's weights a whole pixel away are not quite zero.
    """
    fits = (equal(floor(x.span[0]), x.span[0]) & equal(x.span[1], x.size) for x in axes)
    crops = reduce(operator.and_, fits)

    def cropped(axis: Axis, extent: Extent) -> Axis:
        part = Remap(select(crops, axis.size, extent.length), select(crops, floor(axis.span[0]), 0))
        return replace(axis, before=(part,), copy=crops | axis.copy)

    return tuple(map(cropped, axes, extents))


def _height_goes_first(height: Extent, width: Extent) -> Any:
    """Pillow begins with the width, unless the image's height shrinks by more than twice as much."""
    rows_lost, columns_lost = height.length - height.size, width.length - width.size
    return (rows_lost > 0) & (rows_lost > 2 * columns_lost)


def _passes(extents: Sequence[Extent]) -> Sequence[Sequence[Extent]]:
    """The order depends on the lengths, so each pass has both axes, and one of them is unchanged."""
    if len(extents) == 1:
        return [extents]
    height_first = _height_goes_first(*extents)
    return list(zip(*map(_in_two_passes, extents, (height_first, equal(height_first, False))), strict=True))


def _in_two_passes(extent: Extent, goes_first: Condition) -> tuple[Extent, Extent]:
    between = select(goes_first, extent.size, extent.length)
    first, second = replace(extent, size=between), replace(extent, length=between)
    if not extent.box:
        return first, second
    begin, end = extent.box
    zero, whole = 0.0, apply("f64", between)  # a choice between two floats is no branch in the planner
    return (
        replace(first, box=(select(goes_first, begin, zero), select(goes_first, end, whole))),
        replace(second, box=(select(goes_first, zero, begin), select(goes_first, whole, end))),
    )


PILLOW = Library(
    modes={
        **dict.fromkeys(["nearest", "nearest-exact"], Flags()),
        **dict.fromkeys(["linear", "cubic", "lanczos", "box", "hamming"], Flags(antialias=(True,))),
    },
    scaled_length=rounded_scaled,
    node=_node,
    images_only=True,
    channels_last=True,
    weighs_alpha=True,
    takes_box=True,
    rounded_types={DType.U16: DType.U16, **dict.fromkeys([DType.I8, DType.I16, DType.I32], DType.I32)},
    passes=_passes,
)
