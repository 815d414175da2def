"""Separable resampling."""

import math
from dataclasses import MISSING, field, fields
from typing import Any

from resample_ir.ir.expr import Condition, Dim, Expr, format_scalar
from resample_ir.ir.indexing import Border, Remap, check_countable
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.filters import MOST_SPLINE_LOBES, WEIGHTED_FILTERS
from resample_ir.ir.tables.recipes import (
    Arith,
    Axis,
    Combine,
    Coord,
    Edge,
    Filter,
    FixedPoint,
    Narrowing,
    Recipe,
)
from resample_ir.ir.tables.taps import TapTable, tap_table
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record

_LARGEST_FACTOR = 2**64  # far beyond use, and keeps every coordinate and weight finite in f32
# The attributes, of the node or of an axis, that only some filters read.
_OF_TWO_TAPS = {Filter.LINEAR, Filter.OVERLAP_PAIR}
_OVERLAP_RULES = [(Arith.EXACT, Edge.CLAMP), (Arith.F32, Edge.CLAMP), (Arith.F32, Edge.RENORMALIZE)]
_READ_BY = {
    "antialias": WEIGHTED_FILTERS,
    "edge": WEIGHTED_FILTERS | {Filter.OVERLAP},
    "fixed_point": WEIGHTED_FILTERS | _OF_TWO_TAPS,
    "cubic_a": {Filter.CUBIC},
    "lobes": {Filter.LANCZOS, Filter.SPLINE},
    "rounding": {Filter.NEAREST},
    "fill": WEIGHTED_FILTERS | {Filter.NEAREST},
    "arith": WEIGHTED_FILTERS | {Filter.NEAREST, Filter.OVERLAP},
    "span": WEIGHTED_FILTERS | {Filter.NEAREST},
}


@record()
class Interpolate(Recipe, Separable):
    """Resamples any axes, each through its own tap table. Fixed-point passes run in the order of `axes`."""

    name = "interpolate"
    combine = Combine.SUM

    axes: tuple[Axis, ...] = field(kw_only=True)
    reverse: Condition = field(default=False, kw_only=True)  # when true the passes run last axis first

    def infer(self, x: TensorType) -> TensorType:
        self._check_recipe(x.dtype)
        lengths = []
        for axis in self.axes:
            with located(f"axis {axis.axis}"):
                lengths.append((axis.axis, self._result_length(axis, x.length(axis.axis))))
        return x.resized(lengths)

    def _check_recipe(self, dtype: DType) -> None:
        self._check_read(self)
        if self.reverse is not False and not self.fixed_point:
            raise ResampleError("reverse has no meaning without fixed_point")
        if self.fixed_point and (dtype is not DType.U8 or len(self.axes) > 2):
            raise ResampleError("fixed_point is for u8 and at most two axes")
        if self.fixed_point is FixedPoint.Q11:
            two_taps = (isinstance(self.filter, Expr) or self.filter in _OF_TWO_TAPS) and not self.antialias
            if not (two_taps and len(self.axes) == 2 and self.edge is Edge.CLAMP):
                raise ResampleError(
                    "q11 is for two axes of linear or overlap_pair, clamped, without antialias"
                )
        if not (dtype.is_float or self.fixed_point or self.filter is Filter.NEAREST):
            raise ResampleError(f"the {self.filter} filter does not take {dtype}; cast to a float type")
        if not (abs(self.cubic_a) <= _LARGEST_FACTOR and 1 <= self.lobes <= _LARGEST_FACTOR):
            raise ResampleError("cubic_a must be finite and lobes at least 1, both within 2**64")
        if self.filter is Filter.SPLINE and self.lobes > MOST_SPLINE_LOBES:
            raise ResampleError(f"a spline has at most {MOST_SPLINE_LOBES} lobes, not {self.lobes}")
        if self.fill is not None:
            dtype.scalar(self.fill)

    def _check_read(self, record: Any) -> None:
        if isinstance(self.filter, Expr):  # checked when the sizes are known
            return
        for attribute in fields(record):
            given = attribute.default is not MISSING and getattr(record, attribute.name) != attribute.default
            if given and self.filter not in _READ_BY.get(attribute.name, {self.filter}):
                raise ResampleError(f"{attribute.name} has no meaning for the {self.filter} filter")

    def _result_length(self, axis: Axis, length: Dim) -> Dim:
        self._check_read(axis)
        length = _remapped(length, axis.before)
        scale: Any = axis.scale
        if not isinstance(scale, Expr) and not 0 < scale < math.inf:
            raise ResampleError(f"the scale must be positive and finite, not {format_scalar(scale)}")
        if not isinstance(scale, Expr) and not 1 / _LARGEST_FACTOR <= scale <= _LARGEST_FACTOR:
            raise ResampleError(f"the scale must be from 2**-64 to 2**64, not {format_scalar(scale)}")
        if not isinstance(axis.coord, Expr) and len(axis.roi) != (2 if axis.coord is Coord.ROI else 0):
            raise ResampleError("roi = [begin, end] and coord = roi go together")
        if not all(isinstance(end, Expr) or -_LARGEST_FACTOR <= end <= _LARGEST_FACTOR for end in axis.roi):
            raise ResampleError("the roi must be finite, and within 2**64")
        if self.filter is Filter.OVERLAP and (axis.arith, self.edge) not in _OVERLAP_RULES:
            raise ResampleError("overlap takes arith f32 with edge clamp or renormalize, or else neither")
        if axis.span:
            _check_span(axis)
        if not (isinstance(axis.size, Expr) or isinstance(length, Expr)):
            if (length == 0) & (axis.size > 0):
                raise ResampleError(f"an empty axis cannot be resized to length {axis.size}")
            if not isinstance(axis.copy, Expr) and axis.copy & (axis.size != length):
                raise ResampleError(f"an axis of length {length} cannot be copied to length {axis.size}")
        if axis.after:  # otherwise the result's own size is checked
            if not isinstance(axis.size, Expr) and axis.size < 0:
                raise ResampleError(f"the result would have length {axis.size}")
            check_countable(size_in_bytes=8 * axis.size)
        return _remapped(axis.size, axis.after)

    @property
    def recipe(self) -> Recipe:
        return Recipe(*(getattr(self, attribute.name) for attribute in fields(Recipe)))

    @property
    def passes(self) -> list[tuple[Axis, Narrowing]]:
        axes, rule = self.axes[::-1] if self.reverse else self.axes, self.fixed_point
        return [(axis, rule.narrowing(not n) if rule else Narrowing.ROUND) for n, axis in enumerate(axes)]

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        return {x.axis: tap_table(self.recipe, x, shape[x.axis], narrowing) for x, narrowing in self.passes}

    def outside_value(self, dtype: DType) -> Array:
        return dtype.scalar(0 if self.fill is None else self.fill)


def _check_span(axis: Axis) -> None:
    if len(axis.span) != 2:
        raise ResampleError("a span is [start, length]")
    if not (isinstance(axis.coord, Expr) or axis.coord in (Coord.HALF_PIXEL, Coord.HALF_PIXEL_UNSHIFTED)):
        raise ResampleError(f"a span needs coord half_pixel or half_pixel_unshifted, not {axis.coord}")
    if not (isinstance(axis.arith, Expr) or axis.arith in (Arith.F64, Arith.F64_SUMMED)):
        raise ResampleError(f"a span needs arith f64 or f64_summed, not {axis.arith}")
    if not all(isinstance(x, Expr) or (x >= 0) & (x <= float(_LARGEST_FACTOR)) for x in axis.span):
        raise ResampleError("a span's start and length must be from 0 to 2**64")


def _remapped(length: Dim, remaps: tuple[Remap, ...]) -> Dim:
    for remap in remaps:
        if remap.border is Border.CONSTANT:
            raise ResampleError("a constant border is not an index map; use a pad node")
        remap.check(length)
        length = remap.size
    return length
