"""Routines that weigh the taps of a vector of outputs at a time.

Each fills `width` weights for every output, and leaves in its row's `first` the position of the first of
them, which may lie outside the source. `Trim` then makes rows of those.

    weights:  outputs 0 to 7, tap 0 | outputs 0 to 7, tap 1 | ... | outputs 8 to 15, tap 0 | ...
"""

from collections.abc import Iterator
from typing import Any

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.plan.positions import outputs_from, to_f32
from resample_ir.backends.llvm.plan.routines import RealVal, Routine
from resample_ir.backends.llvm.plan.rows import TableRow, TableRows
from resample_ir.ir.ops.pool import Divisor
from resample_ir.ir.tables.cells import Cells
from resample_ir.ir.tables.coordinates import nearest_pixel, window_bounds
from resample_ir.ir.tables.filters import (
    Maths,
    is_normalized,
    most_fraction_bits,
    radius,
    weight_limit,
    weights_at,
)
from resample_ir.ir.tables.recipes import Arith, Edge, Filter, FixedPoint, Recipe, Rounding
from resample_ir.ir.types import DType
from resample_ir.support.records import record

_F64, _I64 = DType.F64, DType.I64


class _Vector:
    """The weights of `lanes` outputs, from number `start`."""

    def __init__(self, rows: TableRows, start: Val, lanes: int, width: Val) -> None:
        self.rows, self.start, self.lanes, self.width = rows, start, lanes, width
        self.first, self.entry = rows.firsts + start * 8, start * width * 8
        self.outputs = outputs_from(rows, start, lanes)

    def taps(self) -> Iterator[tuple[Val, Pointer]]:
        """Iterating emits the loop over each tap's number and the place of its weights."""
        with self.rows.b.loop(0, self.width, name="k") as k:
            yield k, self.rows.weights + (self.entry + k * (8 * self.lanes))

    def variable(self, dtype: DType = _F64, value: float = 0) -> Variable:
        return Variable(self.rows.b.constant(dtype, value, self.lanes))

    def mark_beyond(self, x: Val, length: Val) -> None:
        """For `Trim`, if the recipe has a fill."""
        (self.rows.counts + self.start * 4).store(((x < 0) | (x > length - 1)).to(DType.I32))


@record()
class Weigher(Routine):
    lanes: int

    def vectors(self, rows: TableRows, width: Val) -> Iterator[_Vector]:
        with rows.b.loop(0, rows.size, self.lanes, "j") as start:
            yield _Vector(rows, start, self.lanes, width)


def _lane_by_lane(function: str) -> Any:
    """libm's own, since that is what the frameworks call."""
    return lambda x: x.builder.vector(
        [x.builder.call_function(function, _F64, x.lane(n)) for n in range(x.lanes)]
    )


def _where(condition: Val, a: Any, b: Any) -> Val:
    return condition.select(a if isinstance(a, Val) else condition.builder.constant(_F64, a), b)


def _whole_vector(function: str) -> Any:
    return lambda x: x.builder.math(function, x)


_MATHS = Maths(
    _where,
    Val.eq,
    _whole_vector("fabs"),
    _whole_vector("floor"),
    to_f32,
    *map(_lane_by_lane, ("sin", "cos", "exp")),
)


def _floor(x: Val, arith: Arith) -> Val:
    return x.builder.math("floor", to_f32(x) if arith.narrows_before_floor else x)


def _move_onto_edges(vector: _Vector, first: Val, length: Val) -> None:
    """The taps beyond each end give their weight to the edge pixel, in the order of the taps."""
    b, last = first.builder, length - 1
    final = first + (vector.width - 1).to(_F64)
    with b.when(((first < 0) | (final > last)).any()):
        low, high = vector.variable(), vector.variable()
        for k, place in vector.taps():
            at, weight = (first + k.to(_F64)).at_least(0).at_most(last), place.load(_F64, vector.lanes)
            low.value += at.eq(0).select(weight, 0)
            high.value += at.eq(last).select(weight, 0)
        for k, place in vector.taps():
            at = first + k.to(_F64)
            weight = ((at > 0) & (at < last)).select(place.load(_F64, vector.lanes), 0)
            # If every tap misses the source, the nearest stands for the edge pixel.
            weight = at.eq(first.at_least(last)).select(high.value, weight)
            place.store(at.eq(final.at_most(0)).select(low.value, weight))


@record()
class FilterWeights(Weigher):
    """From the positions. `width` is twice the filter's support."""

    recipe: Recipe  # without its fill and its fixed point
    arith: Arith
    merges: bool  # whether the taps beyond a clamped edge become one

    def emit(self, b: Builder, rows: TableRows, width: Val, length: RealVal, stretch: RealVal) -> None:
        recipe, support = self.recipe, (width >> 1).to(_F64)
        for vector in self.vectors(rows, width):
            x = vector.first.load(_F64, self.lanes)
            vector.mark_beyond(x, length)
            x = x.at_least(-support - 1).at_most(length + support)
            centre = _floor(x, self.arith)
            x, first, total = x.at_least(centre), centre - support + 1, vector.variable()
            bounds = self._bounds(x, stretch * radius(recipe), length)
            for k, place in vector.taps():
                at = first + k.to(_F64)
                weight = weights_at(at - x, stretch.splat(self.lanes), recipe, _MATHS)
                for begin, end in bounds:
                    weight = ((at >= begin) & (at < end)).select(weight, 0)
                place.store(weight)
                total.value += weight
            for _, place in vector.taps() if is_normalized(recipe) else ():
                place.store(place.load(_F64, self.lanes) / total.value.eq(0).select(1, total.value))
            if recipe.edge is Edge.CLAMP and self.merges:
                _move_onto_edges(vector, first, length)
            vector.first.store(first.to(_I64))

    def _bounds(self, x: Val, reach: Val, length: Val) -> list[tuple[Any, Any]]:
        """The runs of positions that a tap must lie in."""
        bounds: list[tuple[Any, Any]] = [(0, length)] * (self.recipe.edge is Edge.RENORMALIZE)
        if self.recipe.antialias and self.arith.rounds_windows:
            bounds.append(window_bounds(self.arith, x, reach, to_f32, _MATHS.floor))
        return bounds


@record()
class Nearest(Weigher):
    arith: Arith
    rounding: Rounding

    def emit(self, b: Builder, rows: TableRows, width: Val, length: RealVal) -> None:
        for vector in self.vectors(rows, width):
            x = vector.first.load(_F64, self.lanes)
            vector.mark_beyond(x, length)
            pixel = nearest_pixel(self.rounding, x, lambda v: _floor(v, self.arith))
            vector.first.store(pixel.at_least(0).at_most(length - 1).to(_I64))
            (rows.weights + vector.entry).store(b.constant(_F64, 1, self.lanes))


@record()
class Taken(Weigher):
    def emit(self, b: Builder, rows: TableRows, width: Val, length: Val, positions: Pointer) -> None:
        for vector in self.vectors(rows, width):
            at = b.vector([positions.word(vector.outputs.lane(n)) for n in range(self.lanes)])
            vector.first.store((at < 0).select(at + length, at))
            (rows.weights + vector.entry).store(b.constant(_F64, 1, self.lanes))


@record()
class Blurred(Weigher):
    def emit(self, b: Builder, rows: TableRows, width: Val, stride: Val, weights: Pointer) -> None:
        for vector in self.vectors(rows, width):
            vector.first.store(vector.outputs * stride)
            for k, place in vector.taps():
                place.store((weights + k * 8).load(_F64).splat(self.lanes))


def _share_of(count: Val, divides: bool) -> Val:
    one = count.builder.constant(_F64, 1, count.lanes)
    return one / count.at_least(1).to(_F64) if divides else one


@record()
class Windows(Weigher):
    divisor: Divisor | None

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        width: Val,
        length: Val,
        stride: Val,
        dilation: Val,
        before: Val,
        after: Val,
    ) -> None:
        for vector in self.vectors(rows, width):
            first, count = vector.outputs * stride - before, vector.variable(_I64)
            for k, _ in vector.taps() if self.divisor else ():
                at = first + k * dilation
                counts = at < length + after if self.divisor is Divisor.PADDED else (at >= 0) & (at < length)
                count.value += counts.to(_I64)
            share = _share_of(count.value, bool(self.divisor))
            for k, place in vector.taps():
                at = first + k * dilation
                place.store(((at >= 0) & (at < length)).select(share, 0))
            vector.first.store(first)


@record()
class AdaptiveWindows(Weigher):
    divides: bool

    def emit(self, b: Builder, rows: TableRows, width: Val, length: Val) -> None:
        for vector in self.vectors(rows, width):
            begin = vector.outputs * length / rows.size
            count = ((vector.outputs + 1) * length + (rows.size - 1)) / rows.size - begin
            share = _share_of(count, self.divides)
            for k, place in vector.taps():
                place.store((count > k).select(share, 0))
            vector.first.store(begin)


@record()
class Overlaps(Weigher):
    filter: Filter
    arith: Arith
    edge: Edge
    merges: bool

    def emit(self, b: Builder, rows: TableRows, width: Val, length: RealVal, scale: RealVal) -> None:
        step = 1 / scale
        for vector in self.vectors(rows, width):
            weigh = self._cells if self.filter is Filter.OVERLAP else self._pairs
            vector.first.store(weigh(vector, vector.outputs.to(_F64), length, scale, step).to(_I64))

    def _cells(self, vector: _Vector, j: Val, length: Val, scale: Val, step: Val) -> Val:
        cells = Cells.of(j, step, length, self.arith, self.edge, _MATHS)
        first = j.builder.math("floor", cells.begin)
        for k, place in vector.taps():
            place.store(cells.weights_at(first + k.to(_F64)))
        return first

    def _pairs(self, vector: _Vector, j: Val, length: Val, scale: Val, step: Val) -> Val:
        first = j.builder.math("floor", j * step)
        rest = to_f32((j + 1 - (first + 1) * scale).at_least(0))
        rest -= j.builder.math("floor", rest)
        for k, place in vector.taps():
            place.store(k.eq(0).select(1 - rest, rest))
        first = first.at_most(length)
        if self.merges:
            _move_onto_edges(vector, first, length)
        return first


@record()
class Trim(Weigher):
    """Drops the zeros at both ends of each row, after rounding to a fixed point if there is one.

    It leaves the count of fraction bits, and then the largest magnitude of a weight, in `found`.
    """

    fixed_point: FixedPoint | None
    has_fill: bool  # if not, it is the rows without weight that are outside
    merges: bool  # if not, a row may start beyond an edge

    def emit(
        self, b: Builder, rows: TableRows, width: Val, length: Val, dilation: Val, copies: Val, found: Pointer
    ) -> None:
        with b.when(copies.ne(0)):
            self._copy(rows, width)
        unit = self._unit(rows, width, found) if self.fixed_point else None
        largest = Variable(b.constant(_F64, 0, self.lanes))
        for vector in self.vectors(rows, width):
            low, high, taps = vector.variable(_I64), vector.variable(_I64), vector.variable(_I64)
            for k, place in vector.taps():
                weight = place.load(_F64, self.lanes)
                if unit is not None:
                    weight = self._whole(weight, unit)
                    largest.value = largest.value.at_least(b.math("fabs", weight))
                    place.store(weight)
                counts = weight.ne(0)
                low.value = (counts & taps.value.eq(0)).select(k, low.value)
                high.value = counts.select(k, high.value)
                taps.value += counts.to(_I64)
            first = vector.first.load(_I64, self.lanes) + low.value * dilation
            first = first.at_most(length - 1).at_least(0) if self.merges else first
            entry = (low.value * self.lanes + b.constants(_I64, range(self.lanes))) * 8 + vector.entry
            outside = (
                (rows.counts + vector.start * 4).load(DType.I32, self.lanes).ne(0)
                if self.has_fill
                else taps.value.eq(0)
            )
            rows[vector.start] = TableRow(
                rows, first, entry, high.value - low.value + 1, taps.value.at_least(1), outside
            )
        found.set_word(1, _greatest(largest.value).at_most(2.0**62).to(_I64))

    def _whole(self, weight: Val, unit: Val) -> Val:
        b = weight.builder
        if self.fixed_point is FixedPoint.Q11:
            return b.math("roundeven", to_f32(weight) * unit)
        return b.math("trunc", weight * unit + b.math("copysign", 0.5, weight))

    def _copy(self, rows: TableRows, width: Val) -> None:
        for vector in self.vectors(rows, width):
            vector.first.store(vector.outputs)
            (rows.counts + vector.start * 4).store(rows.b.constant(DType.I32, 0, self.lanes))
            for k, place in vector.taps():
                place.store(k.eq(0).to(_F64).splat(self.lanes))

    def _unit(self, rows: TableRows, width: Val, found: Pointer) -> Val:
        """Two to the power of the most fraction bits that leave the largest weight within its limit."""
        assert self.fixed_point
        b, largest = rows.b, Variable(rows.b.constant(_F64, 0, self.lanes))
        with b.loop(0, rows.slots(b.integer(self.lanes)) * width, self.lanes) as number:
            largest.value = largest.value.at_least((rows.weights + number * 8).load(_F64, self.lanes))
        weight, limit = _greatest(largest.value), weight_limit(self.fixed_point)
        bits = most_fraction_bits(self.fixed_point)
        shift, unit = Variable(b.integer(bits)), Variable(b.constant(_F64, 2**bits))
        with b.loop_while(lambda: (shift.value > 1) & (weight * unit.value + 0.5 >= limit), "bit"):
            shift.value, unit.value = shift.value - 1, unit.value * 0.5
        found.set_word(0, shift.value)
        return unit.value


def _greatest(vector: Val) -> Val:
    for bit in range((vector.lanes or 1).bit_length() - 1):
        vector = vector.at_least(vector.swapped(1 << bit))
    return vector.lane(0)
