"""Where OpenCV blends bytes in fixed point, and where in floats.

Linear is in fixed point, and so is area when it enlarges. Under either, an exact halving has a routine of its
own, whose pixels happen to be those of the fixed point. But that routine takes only whole blocks of 2x2, with
1, 3 or 4 channels. The rest of a halving is a mean in floats, which rounds halves to even and not up.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from resample_ir.frontend.common.blending import stored
from resample_ir.frontend.presets.library import Extent
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal, select
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Remap
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Filter, FixedPoint
from resample_ir.ir.types import DType

_HALVED_IN_INTEGERS = (1, 3, 4)


def blended_bytes(emit: Emitter, x: Value, node: Interpolate, extents: Sequence[Extent]) -> Value | None:
    """A part in fixed point at the top left, and the rest in floats. The sizes may leave either empty."""
    if node.filter in (Filter.CUBIC, Filter.LANCZOS):
        return None
    if x.rank == 1:  # to OpenCV it is one row
        row = replace(node, axes=(replace(node.axes[0], axis=1),))
        result = blended_bytes(emit, emit.unsqueeze(x, [0]), row, extents)
        return result and emit.squeeze(result, [0])

    (height, width), is_linear = _height_and_width(x, node.axes), node.filter is Filter.LINEAR
    halves = equal(height.scale, 0.5) & equal(width.scale, 0.5)
    channels = math.prod(x.shape[width.axis + 1 :])
    has_routine = reduce(operator.or_, (equal(channels, count) for count in _HALVED_IN_INTEGERS))
    is_fixed = select(halves, has_routine, is_linear or (height.scale > 1) | (width.scale > 1))
    rows, columns = height.size, width.size
    if any(extent.factor is not None for extent in extents):  # only then can a halved length be odd
        rows, columns = (select(halves, x.shape[axis.axis] // 2, axis.size) for axis in (height, width))
    if (rows := select(is_fixed, rows, 0)) == 0 or columns == 0:
        return None

    def in_floats(*axes: Axis) -> Value:
        return stored(emit, emit.add(replace(node, axes=axes), emit.cast(x, DType.F32)), DType.U8)

    above = _part(height, 0, rows)
    result = emit.add(_in_fixed_point(is_linear, _part(width, 0, columns), above), x)
    if columns != width.size:
        result = emit.concat([result, in_floats(above, _part(width, columns, width.size))], width.axis)
    if rows != height.size:
        result = emit.concat([result, in_floats(_part(height, rows, height.size), width)], height.axis)
    return result


def _in_fixed_point(is_linear: bool, *axes: Axis) -> Interpolate:
    if is_linear:
        rounded = tuple(replace(axis, arith=Arith.F64_ROUNDED) for axis in axes)
        return Interpolate(Filter.LINEAR, fixed_point=FixedPoint.Q11, axes=rounded)
    return Interpolate(Filter.OVERLAP_PAIR, fixed_point=FixedPoint.Q11, axes=axes)


def _height_and_width(x: Value, axes: Sequence[Axis]) -> list[Axis]:
    """The two passes round differently. A lone axis is the height if it is the first, and else the width."""
    if len(axes) == 1:
        other = axes[0].axis - 1 if axes[0].axis else 1
        axes = [*axes, Axis(other, x.shape[other], 1, axes[0].coord, copy=True)]
    return sorted(axes, key=lambda axis: axis.axis)


def _part(axis: Axis, start: Dim, stop: Dim) -> Axis:
    if (start, stop) == (0, axis.size):
        return axis
    return replace(axis, after=(Remap(stop - start, start),))
