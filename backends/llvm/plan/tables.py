"""The tap tables of each separable op, as calls of routines. NumPy's, in `ir.tables`, are their oracle."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from resample_ir.backends.llvm.plan import derived, positions, weights
from resample_ir.backends.llvm.plan.derived import Spans, Survey
from resample_ir.backends.llvm.plan.routines import LinkedArray
from resample_ir.backends.llvm.plan.rows import PADDING, ROW_BYTES, TableAt
from resample_ir.ir.attributes import atoms
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.late.maths import Flag, Int, divided_up, is_same, least, most, rounded_up, surely
from resample_ir.ir.late.numbers import INT64, Late, NotRecordable, to_float
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import SeparableSource
from resample_ir.ir.ops.adjoints import Spread
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Divisor, Pool
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take, TakenAxis
from resample_ir.ir.tables.cells import most_overlaps
from resample_ir.ir.tables.coordinates import Coordinates
from resample_ir.ir.tables.filters import radius
from resample_ir.ir.tables.recipes import Arith, Axis, Edge, Filter, FixedPoint, Narrowing, Recipe
from resample_ir.ir.tables.taps import check_taps
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

_MOST_VECTOR_TAPS = 1024  # with more, the spare lanes of the last vector would take too much memory
_LONGEST_RUN = 2**31 - 1
_FAR = 2**62


@record()
class _Draft:
    """A table that has not been surveyed. Its weights take `bytes`."""

    rows: TableAt
    bytes: Int
    shift: Int = 0
    largest: Int = 0  # no position has a fixed-point weight of greater magnitude


class NativeTable:
    """A table in the planner's memory. It is an `ir.loops.nest.Table`.

    Whether a resize happens to hit whole pixels changes from one photo to the next. No code is specialized
    for that, since compiling it would cost more than it saves: the filter alone says if it `selects`.
    """

    def __init__(self, builder: TableBuilder, draft: _Draft, filter: Filter | None, resizes: bool) -> None:
        self.recorder, self.at, self.size, self.resizes = (
            builder.recorder,
            draft.rows,
            draft.rows.size,
            resizes,
        )
        self.shift, self.largest, self.narrowing = draft.shift, draft.largest, builder.narrowing
        self.may_repeat = self.at.is_listed
        self._builder, self._draft, self._filter = builder, draft, filter
        found = self.recorder.borrow(8 * len(Survey._fields))
        derived.SurveyRows().call(self.recorder, self.at, 1 << self.shift, found)
        survey = Survey(*(builder.known(self.recorder.load(found, n)) for n in range(len(Survey._fields))))
        self.first, self.reach, self.extent = survey.low, survey.reach, survey.high - survey.low + 1
        self.outside, self.is_crop = survey.outside, (survey.irregular == 0) & (survey.jumps == 0)
        self.selects = (
            filter is Filter.NEAREST if filter else builder.only_selects or surely(survey.irregular == 0)
        )
        self.rounds = not self.selects and (isinstance(self.shift, Late) or self.shift > 0)
        self.taps = 1 if self.selects else most(survey.taps, 2) if filter else survey.taps

    @property
    def averages(self) -> Flag:
        return self._builder.known(derived.Averages().measure(self.recorder, self.at, 1 << self.shift)) != 0

    def rows(self, start: Int, step: Int, size: Int) -> NativeTable:
        if is_same(start, 0) and is_same(step, 1) and is_same(size, self.size):
            return self
        builder = self._builder.depending_on(start, step, size)
        return NativeTable(
            builder, builder.picked(self._draft, Remap(size, start, step)), self._filter, self.resizes
        )

    def find_change(self, start: Int, step: int, outside: bool) -> Int:
        found = derived.FindChange().measure(self.recorder, self.at, start, step, outside)
        return self._builder.depending_on(start).known(found)

    def span(self, lanes: Int, group: int, firsts_only: bool = False) -> Int:
        found = Spans(None, firsts_only).measure(self.recorder, self.at, lanes, group, _FAR, 1, 0)
        return self._builder.depending_on(lanes).known(found)

    def regular_outputs(self, period: int) -> tuple[Int, Int]:
        before, after = (
            derived.FindIrregular().measure(self.recorder, self.at, period, step) for step in (-1, 1)
        )
        return self._builder.known(before) + 1, self._builder.known(after)

    def leap(self, distance: int) -> Int:
        if distance == 0:
            return 0
        return self._builder.known(derived.Leap().measure(self.recorder, self.at, distance))

    def spans(
        self, lanes: int, group: Int, length: Int = _FAR, shortest: int = 1, dtype: DType = DType.I64,
        firsts_only: bool = False,
    ) -> tuple[Any, Int]:  # fmt: skip
        """An array with the start and stop of what each `group` of slots reads, and the longest of those."""
        array = self.recorder.keep(divided_up(self.slots(lanes), group) * (2 * dtype.itemsize))
        return array, Spans(dtype, firsts_only).call(
            self.recorder, self.at, lanes, group, length, shortest, array
        )

    def row_buffer(self) -> Any:
        """For `TableRow.dense`."""
        return self.recorder.borrow(self.reach * 8) if self.at.is_listed else 0

    def slots(self, lanes: int) -> Int:
        """The outputs, with those that the last vector of `lanes` steps back over counted twice."""
        return rounded_up(self.size, lanes)


def tables_of(resampling: SeparableSource) -> dict[int, NativeTable]:
    """Passes know a table only by what it says of itself. All are made here."""
    return cast(dict[int, NativeTable], resampling.tables)


def native_tables(recorder: Recorder, op: Separable, shape: Sequence[Int]) -> dict[int, NativeTable]:
    """By axis, in the order of the passes."""
    inner = op.of if isinstance(op, Spread) else op
    lengths: Any = op.shape if isinstance(op, Spread) else shape
    axes = sorted(inner.axes, key=lambda window: window.axis) if isinstance(inner, Pool) else inner.axes
    passes = inner.passes if isinstance(inner, Interpolate) else [(axis, Narrowing.ROUND) for axis in axes]
    tables = {}
    for axis, narrowing in passes:
        length = lengths[axis.axis]
        builder = TableBuilder(recorder, isinstance(op, Take), narrowing).depending_on(length, *atoms(axis))
        draft = builder.draft(inner, axis, length)
        if isinstance(op, Spread):
            draft = builder.transposed(draft, length, op.unweighted)
        filter: Any = op.filter if isinstance(op, Interpolate) else None
        tables[axis.axis] = NativeTable(builder, draft, filter, isinstance(inner, Interpolate))
    return tables


@record()
class TableBuilder:
    recorder: Recorder
    only_selects: bool
    narrowing: Narrowing
    is_fixed: bool = True  # whether the table is the same in every call

    def _listed_border(self, recipe: Recipe) -> Border | None:
        """Where the taps beyond an edge go, if they stay apart. Otherwise they become one, or are dropped."""
        if self.narrowing is Narrowing.TRUNCATE:  # two truncated products lose more than one would
            return Border.EDGE
        return Border.REFLECT if recipe.edge is Edge.MIRROR else None

    def depending_on(self, *numbers: Any) -> TableBuilder:
        return replace(self, is_fixed=False) if any(isinstance(x, Late) for x in numbers) else self

    def known(self, number: Any) -> Int:
        """What is found in a fixed table is a plain number, so that all that follows from it folds."""
        folds = self.is_fixed and self.recorder.has_example and not self.recorder.is_portable
        return cast(Int, number.peek() if folds else number)

    def draft(self, op: Separable, axis: Any, length: Int) -> _Draft:
        match op:
            case Interpolate():
                return self._interpolated(op.recipe, axis, length)
            case Pool():
                return self._pooled(axis, length, op.divisor)
            case Blur():
                return self._blurred(axis, length)
        assert isinstance(axis, TakenAxis)
        size, given = axis.positions.type.sizes[0], self.recorder.link(LinkedArray(axis.positions.array))
        return self._weighed(size, 1, length, weights.Taken, (), length, given)

    def _interpolated(self, recipe: Recipe, axis: Axis, length: Int) -> _Draft:
        lengths: list[Any] = [length, *(remap.size for remap in axis.before)]
        draft = self._mapped(self._resampled(recipe, axis, lengths[-1]), axis.before, lengths)
        for remap in axis.after:
            draft = self.picked(draft, remap)
        return draft

    def _resampled(self, recipe: Recipe, axis: Any, length: Int) -> _Draft:
        size = axis.size
        check_taps(size, 1)
        border = self._listed_border(recipe)
        common: dict[str, Any] = {"fixed_point": recipe.fixed_point, "copies": axis.copy, "border": border}
        if axis.copy is True:
            return self._weighed(size, 1, length, weights.Windows, (None,), length, 1, 1, 0, 0, **common)
        if recipe.filter is Filter.AREA:
            return self._adaptive(size, length, True, **common)
        if recipe.filter in (Filter.OVERLAP, Filter.OVERLAP_PAIR):
            scale = to_float(axis.scale)
            width = most_overlaps(axis.arith, 1 / scale, length) if recipe.filter is Filter.OVERLAP else 2
            check_taps(size, width)
            rules = recipe.filter, axis.arith, recipe.edge, not border
            return self._weighed(size, width, length, weights.Overlaps, rules, length, scale, **common)
        line = Coordinates.of(axis, length)
        common |= {"has_fill": recipe.fill is not None, "line": line}
        if recipe.filter is Filter.NEAREST:
            return self._weighed(
                size, 1, length, weights.Nearest, (axis.arith, axis.rounding), length, **common
            )
        stretch = line.stretch if recipe.antialias else 1.0
        check_taps(size, width := 2 * math.ceil(radius(recipe) * stretch))
        options = replace(recipe, fill=None, fixed_point=None), axis.arith, not border
        return self._weighed(size, width, length, weights.FilterWeights, options, length, stretch, **common)

    def _adaptive(self, size: Int, length: Int, divides: bool, **common: Any) -> _Draft:
        check_taps(size, width := divided_up(length, most(size, 1)))
        return self._weighed(size, width + 1, length, weights.AdaptiveWindows, (divides,), length, **common)

    def _pooled(self, window: Any, length: Int, divisor: Divisor | None) -> _Draft:
        if window.taps is None:
            return self._adaptive(window.size, length, bool(divisor))
        check_taps(window.size, window.taps)
        # Padding that ends beyond every tap counts them all, however long it is.
        steps = window.stride, window.dilation, window.before, most(least(window.after, _FAR), -_FAR)
        return self._weighed(
            window.size,
            window.taps,
            length,
            weights.Windows,
            (divisor,),
            length,
            *steps,
            dilation=window.dilation,
        )

    def _blurred(self, axis: BlurredAxis, length: Int) -> _Draft:
        lengths: list[Any] = [length, *(remap.size for remap in axis.before)]
        size: Any = axis.size(length)
        check_taps(size, width := axis.weights.type.sizes[0])
        given = self.recorder.link(LinkedArray(axis.weights.array))
        draft = self._weighed(
            size, width, lengths[-1], weights.Blurred, (), axis.stride, given, dilation=axis.dilation
        )
        return self._mapped(draft, axis.before, lengths)

    def _weighed(
        self, size: Int, width: Int, length: Int, weigher: Any, options: tuple[Any, ...], *arguments: Any,
        line: Coordinates | None = None, dilation: Int = 1, copies: Flag = False,
        fixed_point: FixedPoint | None = None, has_fill: bool = False, border: Border | None = None,
    ) -> _Draft:  # fmt: skip
        """Call the routine `weigher(lanes, *options)` with `arguments`, and trim what it makes."""
        if width > _LONGEST_RUN:
            raise ResampleError(f"one output would have {width:,} taps; the most is {_LONGEST_RUN:,}")
        recorder, lanes = self.recorder, PADDING if surely(width <= _MOST_VECTOR_TAPS) else 1
        bytes = rounded_up(size, lanes) * width * 8
        rows, found = (
            TableAt(self._fields(size), size, recorder.borrow(bytes), 8 * lanes),
            recorder.borrow(16),
        )
        if line is not None:
            self._place(rows, line)
        weigher(lanes, *options).call(recorder, rows, width, *arguments)
        weights.Trim(lanes, fixed_point, has_fill, not border).call(
            recorder, rows, width, length, dilation, copies, found
        )
        draft = _Draft(rows, bytes, *(self.known(recorder.load(found, n)) for n in (0, 1) if fixed_point))
        if border:
            return self._listed(draft, Remap(length, border=border), length)
        return draft if surely(dilation == 1) else self._listed(draft, Remap(length), length, dilation)

    def _fields(self, size: Int) -> Any:
        return self.recorder.borrow(rounded_up(size, PADDING) * ROW_BYTES)

    def _place(self, rows: TableAt, line: Coordinates) -> None:
        arith: Any = line.axis.arith
        if arith is not Arith.EXACT:
            routine = (
                positions.SummedPositions()
                if arith is Arith.F64_SUMMED
                else positions.RoundedPositions(arith)
            )
            routine.call(self.recorder, rows, line.step, line.lead, line.start, line.offset)
            return
        slope, intercept, denominator = numbers = line.in_integers()
        farthest = (abs(slope) // denominator + 1) * rows.size + abs(intercept) // denominator
        if all(isinstance(x, Late) or x in INT64 for x in numbers) and farthest < _FAR:
            positions.ExactPositions().call(self.recorder, rows, *numbers)
        elif self.is_fixed:
            positions.GivenPositions().call(
                self.recorder, rows, self.recorder.link(LinkedArray(line.positions()))
            )
        else:
            raise NotRecordable

    def _mapped(self, draft: _Draft, remaps: Sequence[Remap], lengths: Sequence[Int]) -> _Draft:
        """Through the index maps on the source, of which each reads one of `lengths`."""
        for remap, length in reversed(list(zip(remaps, lengths, strict=False))):
            if remap.border is None and surely(remap.step == 1) and not draft.rows.is_listed:
                derived.ShiftPositions().call(self.recorder, draft.rows, remap.start)
            else:
                draft = self._listed(draft, remap, length)
        return draft

    def _listed(self, draft: _Draft, remap: Remap, length: Int, dilation: Int = 1) -> _Draft:
        rows = draft.rows
        listed = rows if rows.is_listed else rows._replace(positions=self.recorder.borrow(draft.bytes))
        arguments = listed.positions, dilation, most(length, 1), remap.start, remap.step
        derived.MapPositions(remap.border).call(self.recorder, rows, *arguments)
        # Where several taps land on one position, their weights add up.
        repeats = remap.border not in (None, Border.CONSTANT) or not surely(remap.step != 0)
        return replace(draft, rows=listed, largest=_FAR if repeats else draft.largest)

    def picked(self, draft: _Draft, remap: Any) -> _Draft:
        """Through an index map on the outputs."""
        rows = draft.rows._replace(fields=self._fields(remap.size), size=remap.size)
        derived.PickRows(remap.border).call(self.recorder, draft.rows, rows, remap.start, remap.step)
        return replace(draft, rows=rows)

    def transposed(self, draft: _Draft, length: Int, unweighted: bool) -> _Draft:
        old = NativeTable(self, draft, None, False)
        bytes = (old.size * old.taps + length) * 8
        rows = TableAt(
            self._fields(length), length, self.recorder.borrow(bytes), 8, self.recorder.borrow(bytes)
        )
        derived.TransposeRows(unweighted).call(self.recorder, draft.rows, rows)
        return _Draft(rows, bytes)
