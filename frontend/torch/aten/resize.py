"""`F.interpolate`: eager PyTorch's CPU rules, stated as attributes of an `interpolate` node.

PyTorch picks kernels and takes shortcuts by size. Those choices are `select` expressions here, which
fold away when the shapes are fixed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from resample_ir.frontend.presets.library import Extent
from resample_ir.frontend.torch.aten.promotion import check_kernel_exists
from resample_ir.frontend.torch.aten.table import InvalidCallError, convert, converts, registers
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Condition, Dim, Expr, Scalar, apply, equal, floor, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pointwise import FLOATS
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter, FixedPoint, Recipe, Rounding
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

# Up to this sum of output height and width, 2-D nearest runs PyTorch's direct kernel.
_DIRECT_KERNEL_LIMIT = 128
# Up to this length, f32 holds every coordinate of a resize by a power of two.
_LONGEST_EXACT_AXIS = 2**22


def _rounds_to(extent: Extent, multiple: int) -> Condition:
    """Whether the size is `multiple` times the length, although the factor says otherwise."""
    if extent.factor is None or extent.factor == multiple:
        return False
    follows_factor = extent.size == _scaled(extent.length, extent.factor)
    if follows_factor and isinstance(extent.factor, float) and math.floor(extent.factor) != multiple:
        return False
    coincides: Condition = equal(extent.size, extent.length * multiple) & apply("!=", extent.factor, multiple)
    return coincides


def _scaled(length: Dim, factor: Scalar) -> Any:
    if isinstance(factor, float) and factor.is_integer():
        return length * int(factor)
    if isinstance(factor, float) and not math.isfinite(factor):
        raise InvalidCallError(f"a scale must be finite, not {factor}")
    return floor(length * factor)


def _extents(
    emit: Emitter, x: Value, count: int, sizes: Sequence[Dim] | None, factors: Sequence[Scalar | None] | None
) -> list[Extent]:
    """The last `count` axes of `x`. Where both are given, `sizes` sets the lengths."""
    extents = []
    for k, axis in enumerate(range(x.rank - count, x.rank)):
        length, factor = x.shape[axis], factors[k] if factors else None
        if sizes is not None:
            size = sizes[k]
        elif factor is not None:
            size = _scaled(length, factor)
        else:
            raise ResampleError("give an output size or scale factors")
        emit.require(length > 0, f"axis {axis} is empty, so it cannot be resized")
        emit.require(size > 0, f"axis {axis} would be resized to length 0; use a larger size or scale")
        # aten reads a factor that is not positive as no factor.
        absent = isinstance(factor, int | float) and factor <= 0
        extents.append(Extent(axis, length, size, None if absent else factor))
    return extents


def _interpolate(emit: Emitter, x: Value, recipe: Recipe, axes: Sequence[Axis]) -> Value:
    """The node, without the axes and attributes that would change nothing."""
    resized = tuple(
        replace(axis, arith=Arith.EXACT) if _is_exact(axis, x.shape[axis.axis]) else axis
        for axis in axes
        if not (axis.copy is True or (axis.scale == 1 and axis.size == x.shape[axis.axis]))
    )
    return emit.add(Interpolate(**vars(recipe), axes=resized), x) if resized else x


def _is_exact(axis: Axis, length: Dim) -> bool:
    """Whether every arithmetic gives this axis the same coordinates."""
    if isinstance(axis.scale, Expr) or isinstance(axis.size, Expr) or isinstance(length, Expr):
        return False
    return (
        axis.coord in (Coord.ASYMMETRIC, Coord.HALF_PIXEL)
        and math.frexp(axis.scale)[0] == 0.5
        and max(axis.size, length) <= _LONGEST_EXACT_AXIS
    )


def _nearest(emit: Emitter, x: Value, extents: Sequence[Extent], centred: bool) -> Value:
    check_kernel_exists(x, (*FLOATS, DType.U8))
    direct = len(extents) == 2 and extents[0].size + extents[1].size <= _DIRECT_KERNEL_LIMIT
    # With no half-pixel offset there is nothing to fuse, so the kernels round alike.
    generic = Arith.F64_NARROWED if x.dtype is DType.F64 else Arith.F32_FUSED if centred else Arith.F32
    arith = select(direct, Arith.F32, generic)

    def axis(extent: Extent) -> Axis:
        if centred:
            return Axis(extent.axis, extent.size, extent.scale, Coord.HALF_PIXEL, arith, Rounding.HALF_UP)
        scale = extent.scale
        for multiple in (2, 1):
            scale = select(direct & _rounds_to(extent, multiple), multiple, scale)
        return Axis(extent.axis, extent.size, scale, Coord.ASYMMETRIC, arith)

    return _interpolate(emit, x, Recipe(Filter.NEAREST), [axis(extent) for extent in extents])


def _filtered(
    emit: Emitter, x: Value, extents: Sequence[Extent], recipe: Recipe, align_corners: bool
) -> Value:
    floats = (DType.F32, DType.F64) if recipe.antialias else FLOATS
    check_kernel_exists(x, (*floats, DType.U8) if len(extents) == 2 else floats)
    if x.dtype is DType.U8:
        recipe, extents = replace(recipe, fixed_point=FixedPoint.INT16), extents[::-1]  # width first

    if align_corners:
        coord = Coord.HALF_PIXEL_CORNER_SCALE if recipe.antialias else Coord.ALIGN_CORNERS
        extents = [replace(extent, factor=None) for extent in extents]
    else:
        coord = Coord.HALF_PIXEL

    if x.dtype in (DType.F64, DType.U8):
        arith = Arith.F64 if recipe.antialias else Arith.F64_NARROWED
    else:
        arith = Arith.F32 if recipe.antialias or align_corners else Arith.F32_FUSED

    def copies(extent: Extent) -> Any:
        if recipe.filter is Filter.LANCZOS and extent.factor is None:
            return equal(extent.size, extent.length)  # its weights on whole pixels are not quite zero
        # Only plain bicubic on floats resamples an axis that keeps its length.
        resamples = recipe.filter is Filter.CUBIC and not (recipe.antialias or recipe.fixed_point)
        return False if resamples else _rounds_to(extent, 1)

    axes = [Axis(e.axis, e.size, e.scale, coord, arith, copy=copies(e)) for e in extents]
    return _interpolate(emit, x, recipe, axes)


def _register_nearest(name: str, count: int, centred: bool) -> None:
    @converts(f"{name}.vec")
    def listed(emit: Emitter, x: Value, sizes: Sequence[Dim] | None, factors: Sequence[Any] | None) -> Value:
        return _nearest(emit, x, _extents(emit, x, count, sizes, factors), centred)

    @converts(name)
    def spread(emit: Emitter, x: Value, sizes: Sequence[Dim], *factors: Scalar | None) -> Value:
        return listed(emit, x, sizes, [*factors, *[None] * (count - len(factors))])


def _register_filter(name: str, count: int, recipe: Recipe) -> None:
    @converts(f"{name}.vec")
    def listed(
        emit: Emitter, x: Value, sizes: Sequence[Dim] | None, corners: bool, factors: Sequence[Any] | None
    ) -> Value:
        return _filtered(emit, x, _extents(emit, x, count, sizes, factors), recipe, corners)

    @converts(name)
    def spread(
        emit: Emitter, x: Value, sizes: Sequence[Dim], corners: bool, *factors: Scalar | None
    ) -> Value:
        return listed(emit, x, sizes, corners, [*factors, *[None] * (count - len(factors))])


def _area(count: int, emit: Emitter, x: Value, sizes: Sequence[Dim]) -> Value:
    check_kernel_exists(x, FLOATS)
    axes = [Axis(e.axis, e.size, e.scale, Coord.HALF_PIXEL) for e in _extents(emit, x, count, sizes, None)]
    y = _interpolate(emit, x, Recipe(Filter.AREA), axes)
    return y if count == 2 else emit.add(Contiguous(), y)  # only the 2-D kernel keeps channels last


@registers("resample_ir.upsample_by.default")
def upsample_by(
    emit: Emitter, x: Value, name: str, sizes: Sequence[Dim], corners: bool | None, *factors: Scalar | None
) -> Any:
    """aten's operator of this `name`, with factors that are computed from sizes."""
    options = [] if corners is None else [corners]
    return convert(emit, f"aten.{name}.vec", [x, sizes, *options, factors], {})


_antialiased = partial(Recipe, antialias=True, edge=Edge.RENORMALIZE)

for _count in (1, 2, 3):
    _register_nearest(f"upsample_nearest{_count}d", _count, centred=False)
    _register_nearest(f"_upsample_nearest_exact{_count}d", _count, centred=True)
    converts(f"adaptive_avg_pool{_count}d", f"_adaptive_avg_pool{_count}d")(partial(_area, _count))
_register_filter("upsample_linear1d", 1, Recipe(Filter.LINEAR))
_register_filter("upsample_bilinear2d", 2, Recipe(Filter.LINEAR))
_register_filter("upsample_trilinear3d", 3, Recipe(Filter.LINEAR))
_register_filter("upsample_bicubic2d", 2, Recipe(Filter.CUBIC))
_register_filter("_upsample_bilinear2d_aa", 2, _antialiased(Filter.LINEAR))
_register_filter("_upsample_bicubic2d_aa", 2, _antialiased(Filter.CUBIC, cubic_a=-0.5))
_register_filter("_upsample_lanczos2d_aa", 2, _antialiased(Filter.LANCZOS))
