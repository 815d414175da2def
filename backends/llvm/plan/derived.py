"""Routines that make one table from another, or say what a table is like."""

from typing import Any, NamedTuple

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.plan.machine import floor_divided
from resample_ir.backends.llvm.plan.routines import Routine
from resample_ir.backends.llvm.plan.rows import TableRow, TableRows
from resample_ir.ir.indexing import Border
from resample_ir.ir.types import DType
from resample_ir.support.records import record

_FAR = 2**62


def _bordered(at: Val, length: Val, border: Border | None) -> Val:
    """As `Border.mapped`."""

    def modulo(x: Val, period: Val) -> Val:
        return x - floor_divided(x, period) * period

    match border:
        case Border.CONSTANT:
            return ((at >= 0) & (at < length)).select(at, -1)
        case Border.EDGE:
            return at.at_most(length - 1).at_least(0)
        case Border.REFLECT:
            period = (length * 2 - 2).at_least(1)
            return modulo(at, period).at_most(period - modulo(at, period))
        case Border.SYMMETRIC:
            return modulo(at, length * 2).at_most(modulo(-1 - at, length * 2))
        case Border.WRAP:
            return modulo(at, length)
    return at


@record()
class PickRows(Routine):
    """An index map on the outputs. The new rows share the old weights."""

    border: Border | None

    def emit(self, b: Builder, old: TableRows, new: TableRows, start: Val, step: Val) -> None:
        with b.loop(0, new.size, name="j") as j:
            new[j] = old[_bordered(start + step * j, old.size, self.border)]


@record()
class ShiftPositions(Routine):
    """A crop of the source, in place."""

    def emit(self, b: Builder, rows: TableRows, start: Val) -> None:
        with b.loop(0, rows.size, name="j") as j:
            rows.firsts.set_word(j, rows.firsts.word(j) + start)


@record()
class MapPositions(Routine):
    """Any index map on the source, in place. It makes the table a listed one, if it is not yet.

    for each tap (i, w) of each row:  i = border(start + step * i);  w = 0 if that is outside the source
    """

    border: Border | None

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        positions: Pointer,
        dilation: Val,
        length: Val,
        start: Val,
        step: Val,
    ) -> None:
        with b.loop(0, rows.size, name="j") as j:
            row, first, taps = rows[j], Variable(b.integer(_FAR)), Variable(b.integer(0))
            with b.loop(0, row.run, name="k") as k:
                at = _bordered(
                    start + step * row.position(k if rows.positions else k * dilation), length, self.border
                )
                weight = (at < 0).select(0, row.weight(k).load(DType.F64))
                row.weight(k).store(weight)
                (positions + (row.entry + k * rows.spacing)).set_word(0, at.at_least(0))
                first.value = weight.ne(0).select(first.value.at_most(at), first.value)
                taps.value += weight.ne(0).to(DType.I64)
            empty = taps.value.eq(0)
            rows[j] = row._replace(
                first=empty.select((positions + row.entry).word(0), first.value),
                run=empty.select(1, row.run),
                taps=taps.value.at_least(1),
                is_outside=row.is_outside | empty if self.border is Border.CONSTANT else row.is_outside,
            )


@record()
class TransposeRows(Routine):
    """Each position gathers from the outputs that weigh it, in their order.

    A position between those that are read keeps one tap of weight zero, which spares kernels a branch.

    for each tap (j, i, w) of the old:  readers[i] += 1                 a counting sort
    for each position i:                entries[i] = the sum of max(readers, 1) before it
    for each tap (j, i, w) of the old:  append (j, w) at entries[i]
    for each position i:                write its row, with a tap of weight zero if it has no readers
    """

    unweighted: bool

    def emit(self, b: Builder, old: TableRows, new: TableRows) -> None:
        assert new.positions
        readers, low, high = new.firsts, Variable(b.integer(_FAR)), Variable(b.integer(-1))
        readers.clear(new.size * 8)
        for _, at, _ in self._taps(old):
            readers.set_word(at, readers.word(at) + 1)
            low.value, high.value = low.value.at_most(at), high.value.at_least(at)
        entry = Variable(b.integer(0))
        with b.loop(0, new.size, name="i") as i:
            new.entries.set_word(i, entry.value)
            entry.value += readers.word(i).at_least(1) * 8
            readers.set_word(i, 0)
        for j, at, weight in self._taps(old):
            place = new.entries.word(at) + readers.word(at) * 8
            (new.positions + place).set_word(0, j)
            (new.weights + place).store(b.constant(DType.F64, 1) if self.unweighted else weight)
            readers.set_word(at, readers.word(at) + 1)
        latest = Variable(b.integer(0))
        with b.loop(0, new.size, name="i") as i:
            start, run = new.entries.word(i), readers.word(i).at_least(1)
            with b.when(readers.word(i).eq(0)):
                (new.positions + start).set_word(0, latest.value)
                (new.weights + start).set_word(0, 0)
            latest.value = (new.positions + start).word(run - 1)
            new[i] = TableRow(
                new, (new.positions + start).word(0), start, run, run, (i < low.value) | (i > high.value)
            )

    def _taps(self, rows: TableRows) -> Any:
        with rows.b.loop(0, rows.size, name="j") as j:
            for at, weight in (row := rows[j]).each_tap():
                with rows.b.when(weight.ne(0) & ~row.is_outside):
                    yield j, at, weight


class Survey(NamedTuple):
    """What planning needs to know about a table."""

    taps: Any  # the most of any row
    reach: Any  # the longest run of positions that one row's taps lie in
    low: Any
    high: Any
    outside: Any  # how many rows are
    irregular: Any  # how many are not just one position, at full weight
    jumps: Any  # how many do not start one past the row before


@record()
class SurveyRows(Routine):
    def emit(self, b: Builder, rows: TableRows, unit: Val, found: Pointer) -> None:
        so_far = Survey(*(Variable(b.integer(x)) for x in Survey(1, 1, _FAR, 0, 0, 0, 0)))
        with b.loop(0, rows.size, name="j") as j:
            row = rows[j]
            last, plain = (
                row.last(),
                row.run.eq(1) & row.weight(b.integer(0)).load(DType.F64).eq(unit.to(DType.F64)),
            )
            so_far.taps.value = so_far.taps.value.at_least(row.taps)
            so_far.reach.value = so_far.reach.value.at_least(last - row.first + 1)
            so_far.low.value = so_far.low.value.at_most(row.first)
            so_far.high.value = so_far.high.value.at_least(last)
            so_far.outside.value += row.is_outside.to(DType.I64)
            so_far.irregular.value += (~plain).to(DType.I64)
            so_far.jumps.value += row.first.ne(rows.firsts.word(0) + j).to(DType.I64)
        for number, variable in enumerate(so_far):
            found.set_word(number, variable.value)


@record()
class Leap(Routine):
    """The longest way, back and forth, that the first position goes over any `distance` steps."""

    def emit(self, b: Builder, rows: TableRows, distance: Val) -> Val:
        def step_to(j: Val) -> Val:
            change = rows.firsts.word(j) - rows.firsts.word(j - 1)
            return change.at_least(-change)

        way, longest = Variable(b.integer(0)), Variable(b.integer(0))
        with b.loop(1, rows.size, name="j") as j:
            way.value += step_to(j)
            with b.when(j > distance):
                way.value -= step_to(j - distance)
            longest.value = longest.value.at_least(way.value)
        return longest.value


@record()
class FindIrregular(Routine):
    """Going by `step` from the middle row, the first that is not that row slid along, or one past the end."""

    def emit(self, b: Builder, rows: TableRows, period: Val, step: Val) -> Val:
        middle, j = rows[rows.size >> 1], Variable((rows.size >> 1) + step)
        with b.loop_while(lambda: (j.value >= 0) & (j.value < rows.size), "j"):
            row, slid = rows[j.value], (j.value - (rows.size >> 1)) * period
            with b.when(row.run.ne(middle.run)):
                b.finish(j.value)
            with b.loop(0, row.run, name="k") as k:
                differs = row.weight(k).load(DType.F64).ne(middle.weight(k).load(DType.F64))
                with b.when(differs | row.position(k).ne(middle.position(k) + slid)):
                    b.finish(j.value)
            j.value += step
        return j.value


@record()
class Averages(Routine):
    """Whether the weights of the middle row are all `unit` over their count."""

    def emit(self, b: Builder, rows: TableRows, unit: Val) -> Val:
        row = rows[rows.size >> 1]
        with (
            b.loop(0, row.run, name="k") as k,
            b.when(row.weight(k).load(DType.F64).ne(unit.to(DType.F64) / row.run.to(DType.F64))),
        ):
            b.finish(b.integer(0))
        return b.integer(1)


@record()
class FindChange(Routine):
    """Going by `step` from `start`, the first row whose being outside differs, or one past the end."""

    def emit(self, b: Builder, rows: TableRows, start: Val, step: Val, outside: Val) -> Val:
        j = Variable(start)
        with b.loop_while(lambda: (j.value >= 0) & (j.value < rows.size), "j"):
            with b.when(rows[j.value].is_outside.ne(outside.ne(0))):
                b.finish(j.value)
            j.value += step
        return j.value


@record()
class Spans(Routine):
    """The run of the source that each `group` of slots reads. It gives the length of the longest.

    A run is made at least `shortest` long, within the source's `length`. With a `dtype`, each one's start
    and stop are stored.
    """

    dtype: DType | None
    firsts_only: bool = False  # whether to leave out all but the first position of each row

    def emit(
        self, b: Builder, rows: TableRows, lanes: Val, group: Val, length: Val, shortest: Val, out: Pointer
    ) -> Val:
        slots, longest, number = rows.slots(lanes), Variable(b.integer(0)), Variable(b.integer(0))
        with b.loop(0, slots, group, "group") as first_slot:
            low, high = Variable(length - shortest), Variable(b.integer(0))
            with b.loop(first_slot, (first_slot + group).at_most(slots), name="slot") as slot:
                row = rows.in_slot(slot, lanes)
                low.value = low.value.at_most(row.first)
                high.value = high.value.at_least(row.first if self.firsts_only else row.last())
            stop = (high.value + 1).at_least(low.value + shortest)
            longest.value = longest.value.at_least(stop - low.value)
            for end in (low.value, stop) if self.dtype else ():
                assert self.dtype
                (out + number.value * self.dtype.itemsize).store(end.to(self.dtype))
                number.value += 1
        return longest.value
