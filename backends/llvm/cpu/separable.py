"""The separable skeleton on a CPU: five ways to supply the resampled values of each row of a task.

At most a few rows of a tile are ever buffered, in the thread's scratch memory. Each class shows its loops for
one output row `y`, in which `(sy, wy)` are the taps of `y`, and `filter` is the `RowFilter` of the strategy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.cpu.bands import Band
from resample_ir.backends.llvm.cpu.row_filters import FlatByteFilter, RowFilter
from resample_ir.backends.llvm.cpu.strategies import row_filter
from resample_ir.backends.llvm.cpu.task import Task
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, RowLoops, deinterleaved
from resample_ir.backends.llvm.kernel.sources import SourceReader
from resample_ir.backends.llvm.kernel.taps import AxisTaps, Tap, blend, combinations
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm
from resample_ir.ir.loops.program import Pattern
from resample_ir.ir.loops.schedule import Order, Strategy
from resample_ir.ir.types import DType

ResampledRow: TypeAlias = Callable[[Position], Reader]
_Values: TypeAlias = Callable[[Val, Val], Bundle]  # at a position of the row and of its channels


class Resampler(ABC):
    def __init__(self, task: Task, loops: RowLoops, source: CpuSeparableForm, scratch: Pointer) -> None:
        self.b, self.args, self.task = task.b, task.args, task
        self.loops, self.source, self.scratch = loops, source, scratch

    @staticmethod
    def of(task: Task, loops: RowLoops, source: CpuSeparableForm, scratch: Pointer) -> "Resampler":
        kinds: dict[Order | None, type[Resampler]] = {
            None: _Unbuffered,
            Order.ROW_LAST: _RowLast,
            Order.ROW_FIRST: _Banded if source.strategy is Strategy.BAND else _RowFirst,
            Order.ROW_INLINE: _RowInline,
        }
        return kinds[source.order](task, loops, source, scratch)

    def row(self, outer: Sequence[Val], flat: bool) -> ResampledRow:
        """Do what the whole output row at `outer` needs. Its bundles will be `flat`, or sorted."""
        ahead = self.args.table("source", "ahead")
        rows_ahead = (ahead + outer[-1] * 8 if self.source.outer[-1] else ahead).load(DType.I64)
        self.reader = SourceReader(self.args, self.source, rows_ahead)
        values = self._start_row(outer)

        def results(x: Position) -> Reader:
            read = values(x)
            if self.loops.flat and not flat:  # the narrower the type, the less there is to sort
                return lambda c: deinterleaved([cast(y, self.source.program[-1].dtype) for y in read(c)])
            return lambda c: self.reader.result(read(c))

        return results

    @abstractmethod
    def _start_row(self, outer: Sequence[Val]) -> ResampledRow: ...

    def _outer_taps(self, outer: Sequence[Val]) -> list[AxisTaps]:
        return [
            AxisTaps(self.b, self.args, f"outer{axis}", form, self.source.dtype, position)
            for axis, (form, position) in enumerate(zip(self.source.outer, outer, strict=True))
            if form
        ]

    def _source_position(self, outer: Sequence[Val], taps: Sequence[Tap]) -> list[Val]:
        remaining = iter(taps)
        return [
            next(remaining).source if form else at for form, at in zip(self.source.outer, outer, strict=True)
        ]

    def _source_values(
        self, loops: RowLoops, outer: Sequence[Val], x: Val, c: Val, taps: Sequence[Tap]
    ) -> Bundle:
        """The source's program, in the row that `taps` name."""
        return self.reader.values(loops, self._source_position(outer, taps), x, c)


class _Unbuffered(Resampler):
    """The row axis is not resampled, so each output vector blends source vectors as it needs them.

    for x in the tile:  value[x] = the sum of wy * source[sy, x]
    """

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        loops, axes = self.loops, self._outer_taps(outer)

        def read(x: Position, c: Val) -> Bundle:
            return blend(loops, self.source, axes, partial(self._source_values, loops, outer, x.actual, c))

        return lambda x: partial(read, x)


class _Filtered(Resampler):
    """The row axis is resampled: in place, or from a buffer with the part of a row that the tile reads."""

    def __init__(self, task: Task, loops: RowLoops, source: CpuSeparableForm, scratch: Pointer) -> None:
        super().__init__(task, loops, source, scratch)
        self.source_loops, self.block_loops = (
            replace(loops, lanes=source.lanes),
            replace(loops, lanes=source.block),
        )
        if source.strategy is Strategy.PIXELS:
            (start, stop), pixel = self._window(), loops.bundle * source.buffered.itemsize
            (scratch + (stop - start) * pixel).clear(self.args("row", "taps") * pixel)

    @property
    def filter(self) -> RowFilter:
        return row_filter(self.source)

    def _buffer(self, loops: RowLoops, origin: Pointer, name: str, start: Val) -> Row:
        """A buffered row, whose first element is position `start`. Its vectors are contiguous."""
        size, pitch = self.source.buffered.itemsize, self.args(name, "pitch")
        if loops.flat:
            pixel = loops.bundle * size
            return Row(
                loops, Pattern(self.source.buffered, loops.bundle, 1), origin + -start * pixel, pixel, size
            )
        positions_at = self.args(name, "positions_at") if self.source.tracks_positions else None
        x_stride, c_stride = (pitch, size) if loops.across_channels else (size, pitch)
        return Row(
            loops, Pattern(self.source.buffered), origin + -start * x_stride, x_stride, c_stride, positions_at
        )

    def _filtered(self, outer: Sequence[Val], taps: Sequence[Tap] | None, values: _Values) -> ResampledRow:
        """The source row that `taps` name, or else the one that has `values`, resampled."""
        if self.source.in_place:
            assert taps is not None
            return self._in_place(outer, taps)
        loops, (start, stop) = self.source_loops, self._window()
        buffer = self._buffer(loops, self.scratch, "source", start)
        with loops.positions(start, stop) as x, loops.channels() as c:
            buffer.store(x.actual, c.actual, self._narrowed(values(x.actual, c.actual)))
        return partial(
            self.filter.reader, self.block_loops, self.args, replace(buffer, loops=self.block_loops)
        )

    def _in_place(self, outer: Sequence[Val], taps: Sequence[Tap]) -> ResampledRow:
        (row,) = self.reader.rows(self.block_loops, self._source_position(outer, taps))
        return partial(self.filter.reader, self.block_loops, self.args, row)

    def _window(self) -> tuple[Val, Val]:
        """The run of the source row that the tile reads."""
        windows = self.args.table("windows")
        return windows.word(self.task.tile * 2), windows.word(self.task.tile * 2 + 1)

    def _narrowed(self, bundle: Bundle) -> Bundle:
        return [vector.to(self.source.buffered) for vector in bundle]


class _RowLast(_Filtered):
    """The source rows are blended into one, so the filter runs once for each output row.

    for sx in the tile's window:  buffer[sx] = the sum of wy * source[sy, sx]
    for x in the tile:            value[x] = filter(buffer, x)

    A single source row that the filter can read in place skips the first loop.
    """

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        loops, axes = self.source_loops, self._outer_taps(outer)
        # Where lanes need not know their channel, the channels are sorted once and not for every tap.
        agnostic = {(loops.bundle, 1), (0, 0)}
        sorts = (
            loops.bundle > 1
            and not loops.flat
            and not self.source.tracks_positions
            and all(pattern[1:3] in agnostic for pattern in self.source.loads)
        )

        # Wide windows overlap, and asking again for rows that are on their way would hold up the others.
        overlapping = len(axes) == 1 and self.source.outer[-1] and not axes[0].form.count
        ahead, self.reader = (
            self.reader,
            replace(self.reader, rows_ahead=None) if overlapping else self.reader,
        )

        def blended(x: Val, c: Val) -> Bundle:
            for tap in axes[0].last(self.args("source", "fresh")) if overlapping else ():
                for row in ahead.rows(loops, self._source_position(outer, [tap])):
                    row.prefetch(row.addresses(x, c))
            read = partial(self._source_values, replace(loops, flat=True) if sorts else loops, outer, x, c)
            bundle = self._narrowed(blend(loops, self.source, axes, read))
            return deinterleaved(bundle) if sorts else bundle

        filtered = self._filtered(outer, next(combinations(axes)) if self.source.in_place else None, blended)
        return partial(self._joined, filtered)

    def _joined(self, filtered: ResampledRow, x: Position) -> Reader:
        """A vector from its blocks."""
        lanes, block = self.loops.lanes, self.source.block
        blocks = [filtered(Position(x.actual + n, x.nominal + n)) for n in range(0, lanes, block)]

        def read(c: Val) -> Bundle:
            bundles = [block(c) for block in blocks]
            if not self.loops.flat:
                return [self.b.joined(channel) for channel in zip(*bundles, strict=True)]
            vectors = [vector for bundle in bundles for vector in bundle]
            return [self.b.joined(vectors[n : n + len(blocks)]) for n in range(0, len(vectors), len(blocks))]

        return read


class _RowInline(_Filtered):
    """Where no two outputs share a source row, a ring would only be a detour.

    for x in the tile:  value[x] = the sum of wy * filter(source[sy], x)
    """

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        axes, filter = self._outer_taps(outer), self.filter
        assert isinstance(filter, FlatByteFilter)

        def resampled(x: Position, number: int, taps: Sequence[Tap]) -> Bundle:
            (row,) = self.reader.rows(self.loops, self._source_position(outer, taps))
            return [filter.vector(self.args, row, x, number).to(self.source.dtype)]

        # Vector by vector, so that the part of the table that the rows share stays in registers.
        alone, numbers = replace(self.loops, bundle=1), range(self.loops.bundle)
        return lambda x: (
            lambda c: [blend(alone, self.source, axes, partial(resampled, x, n))[0] for n in numbers]
        )


class _RowFirst(_Filtered):
    """Resampled source rows wait in a ring, each tagged with its position on the last outer axis.

    for sy in the taps of y:
        slot = sy % length
        if tags[slot] != sy:                        so rows that outputs share are filtered once in a task
            tags[slot] = sy
            for sx in the tile's window:  buffer[sx] = source[sy, sx]       unless it is read in place
            for x in the tile:            ring[slot, x] = filter(buffer, x)
    for x in the tile:  value[x] = the sum of wy * ring[sy % length, x]
    """

    def __init__(self, task: Task, loops: RowLoops, source: CpuSeparableForm, scratch: Pointer) -> None:
        super().__init__(task, loops, source, scratch)
        self.tags = scratch + self.args("ring", "tags")
        with self.b.loop(0, self.args("ring", "slots"), name="slot") as slot:
            (self.tags + slot * 8).store(self.b.constant(DType.I64, -1))

    def _slot(self, axes: Sequence[AxisTaps], taps: Sequence[Tap]) -> Val:
        """The other outer axes stay put during a task, so each of their taps has a ring of its own."""
        ring = self.b.constant(DType.I64, 0)
        for axis, tap in zip(axes[:-1], taps, strict=False):
            ring = ring * axis.width + tap.number
        length = self.args("ring", "length")
        return ring * length + (taps[-1].source & length - 1)

    def _ring_origin(self, slot: Val) -> Pointer:
        return self.scratch + self.args("ring", "rows") + slot * self.args("ring", "row_bytes")

    def _ring_row(self, slot: Val) -> Row:
        return self._buffer(self.loops, self._ring_origin(slot), "ring", self.task.x_start)

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        axes = self._outer_taps(outer)
        for taps in combinations(axes, unroll=False):
            slot = self._slot(axes, taps)
            with self.b.when((self.tags + slot * 8).load(DType.I64).ne(taps[-1].source)):
                self._refill(slot, outer, taps)

        def read(x: Position, c: Val) -> Bundle:
            def buffered(taps: Sequence[Tap]) -> Bundle:
                bundle = self._ring_row(self._slot(axes, taps)).load(self._place(x), c)
                return [vector.to(self.source.dtype) for vector in bundle]

            return blend(self.loops, self.source, axes, buffered)

        return lambda x: partial(read, x)

    def _place(self, x: Position) -> Val:
        """Where a vector lies in a row of the ring."""
        return x.nominal

    def _refill(self, slot: Val, outer: Sequence[Val], taps: Sequence[Tap]) -> None:
        self.tags.set_word(slot, taps[-1].source)
        ring_row = self._ring_row(slot)
        loops, step = self.block_loops, 1 if self.loops.across_channels else self.loops.lanes
        filtered = self._filtered(
            outer, taps, partial(self._source_values, self.source_loops, outer, taps=taps)
        )
        # The ring repeats the outputs that the row's last vector steps back over.
        with loops.positions(self.task.x_start, self.task.x_stop + (step - 1) & -step) as x:
            vector = (x.nominal & -step).at_most(self.task.x_stop - step)
            read = filtered(x._replace(actual=vector + (x.nominal & step - 1)))
            with loops.channels() as c:
                replace(ring_row, loops=loops).store(x.nominal, c.actual, self._narrowed(read(c.actual)))


class _Banded(_RowFirst):
    """The ring is filled a band of rows at a time. Its rows repeat nothing, so they may start early.

    if tags[sy % length] != sy:
        rows = the `height` rows from sy - sy % height
        tags[rows % length], ring[rows % length] = rows, Band.resample(source[rows])
    """

    def __init__(self, task: Task, loops: RowLoops, source: CpuSeparableForm, scratch: Pointer) -> None:
        super().__init__(task, loops, source, scratch)
        self.band = Band(self.b, self.args, source, scratch)
        self.first = task.x_start.at_most(task.x_stop - loops.lanes)

    def _place(self, x: Position) -> Val:
        return x.actual - self.first + self.task.x_start

    def _refill(self, slot: Val, outer: Sequence[Val], taps: Sequence[Tap]) -> None:
        b, height, last = self.b, self.band.height, self.args("band", "last_row")
        (tap,), slot = taps, slot & -height
        top = tap.source & -height
        (self.tags + slot * 8).store(top + b.constants(DType.I64, range(height)))
        band = (tap._replace(source=(top + n).at_most(last)) for n in range(height))
        rows = [self.reader.rows(self.loops, self._source_position(outer, [x]))[0].origin for x in band]
        self.band.resample(rows, self._window(), self.first, self.task.x_stop, self._ring_origin(slot))
