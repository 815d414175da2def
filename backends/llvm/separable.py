"""The separable skeleton: three ways to supply the resampled values of each row of a task.

At most a few rows of a tile are ever buffered, in the thread's scratch memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from resample_ir.backends.llvm.builder import Pointer, Val
from resample_ir.backends.llvm.convert import cast
from resample_ir.backends.llvm.programs import Evaluator, Reader
from resample_ir.backends.llvm.row_filters import RowFilter
from resample_ir.backends.llvm.rows import Bundle, Position, Row, Walk, deinterleaved
from resample_ir.backends.llvm.taps import AxisTaps, Tap, blend, combinations
from resample_ir.backends.llvm.task import Task
from resample_ir.backends.llvm.variant import Source
from resample_ir.ir.nest import Pattern
from resample_ir.ir.recipes import Combine
from resample_ir.ir.schedule import Order
from resample_ir.ir.types import DType

ResampledRow: TypeAlias = Callable[[Position], Reader]


class Resampler(ABC):
    def __init__(self, task: Task, walk: Walk, source: Source, scratch: Pointer) -> None:
        self.b, self.args, self.task = task.b, task.args, task
        self.walk, self.source, self.scratch = walk, source, scratch
        self.placed = source.combine is Combine.ARGMAX  # whether each value travels with its position

    @staticmethod
    def of(task: Task, walk: Walk, source: Source, scratch: Pointer) -> "Resampler":
        kinds: dict[Order | None, type[Resampler]] = {
            None: _Unbuffered,
            Order.ROW_LAST: _RowLast,
            Order.ROW_FIRST: _RowFirst,
        }
        return kinds[source.order](task, walk, source, scratch)

    def row(self, outer: Sequence[Val]) -> ResampledRow:
        """Do what the whole output row at `outer` needs."""
        values = self._start_row(outer)

        def positions(x: Position) -> Reader:
            read = values(x)
            return lambda c: [bits.bits_as(self.source.positions) for bits in read(c)[self.walk.bundle :]]

        return positions if self.placed else values

    @abstractmethod
    def _start_row(self, outer: Sequence[Val]) -> ResampledRow: ...

    def _outer_taps(self, outer: Sequence[Val]) -> list[AxisTaps]:
        return [
            AxisTaps(self.b, self.args, f"outer{axis}", form, self.source.dtype, position)
            for axis, (form, position) in enumerate(zip(self.source.outer, outer, strict=True))
            if form
        ]

    def _source_values(
        self, walk: Walk, outer: Sequence[Val], x: Val, c: Val, taps: Sequence[Tap], as_stored: bool = False
    ) -> Bundle:
        """The source's program, in the row that `taps` name."""
        remaining = iter(taps)
        outer = [
            next(remaining).source if form else at for form, at in zip(self.source.outer, outer, strict=True)
        ]
        rows = (
            self.task.row(walk, f"source{i}", pattern, outer) for i, pattern in enumerate(self.source.loads)
        )
        loads = [
            partial(row.load_as_stored if as_stored and row.is_interleaved else row.load, x) for row in rows
        ]
        values = [cast(v, self.source.dtype) for v in Evaluator(walk, self.source.program, loads).result(c)]
        return values + [self._positions(walk, outer, x)] * walk.bundle if self.placed else values

    def _positions(self, walk: Walk, outer: Sequence[Val], x: Val) -> Val:
        """Of a vector of the source, counted over the resampled axes."""
        dtype = self.source.positions
        lanes = self.b.constants(dtype, [0] * walk.lanes if walk.across_channels else range(walk.lanes))
        position = (lanes + x.to(dtype)) * self.args("place", "x").to(dtype)
        for axis, at in enumerate(outer):
            position += (at * self.args("place", axis)).to(dtype)
        return position.bits_as(self.source.dtype)


class _Unbuffered(Resampler):
    """The row axis is not resampled, so each output vector blends source vectors as it needs them."""

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        walk, axes = self.walk, self._outer_taps(outer)

        def read(x: Position, c: Val) -> Bundle:
            return blend(walk, self.source, axes, partial(self._source_values, walk, outer, x.actual, c))

        return lambda x: partial(read, x)


class _Buffered(Resampler):
    """The row axis is resampled, from a buffer that holds the part of a source row that the tile reads."""

    def __init__(self, task: Task, walk: Walk, source: Source, scratch: Pointer) -> None:
        super().__init__(task, walk, source, scratch)
        self.source_walk = replace(walk, lanes=source.lanes)
        self.filter = RowFilter.of(source, walk.lanes)
        window = self.args.table("windows") + task.tile * 16
        self.source_start, self.source_stop = window.load(DType.I64), (window + 8).load(DType.I64)

    def _buffer(self, walk: Walk, origin: Pointer, name: str, start: Val) -> Row:
        """A buffered row, whose first element is position `start`. Its vectors are contiguous."""
        size, pitch = self.source.dtype.itemsize, self.args(name, "pitch")
        twin = self.args(name, "twin") if self.placed else None
        x_stride, c_stride = (pitch, size) if walk.across_channels else (size, pitch)
        return Row(walk, Pattern(self.source.dtype), origin + -start * x_stride, x_stride, c_stride, twin)

    def _source_buffer(self, walk: Walk) -> Row:
        return self._buffer(walk, self.scratch, "source", self.source_start)

    def _filtered(self, x: Position) -> Reader:
        return self.filter.reader(self.walk, self.args, self._source_buffer(self.walk), x)


class _RowLast(_Buffered):
    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        walk, axes = self.source_walk, self._outer_taps(outer)
        # Where lanes need not know their channel, the channels are sorted once and not for every tap.
        agnostic = {(walk.bundle, 1), (0, 0)}
        as_stored = (
            walk.bundle > 1
            and not self.placed
            and all(pattern[1:3] in agnostic for pattern in self.source.loads)
        )
        with walk.positions(self.source_start, self.source_stop) as x, walk.channels() as c:
            read = partial(self._source_values, walk, outer, x.actual, c.actual, as_stored=as_stored)
            bundle = blend(walk, self.source, axes, read)
            self._source_buffer(walk).store(
                x.actual, c.actual, deinterleaved(bundle) if as_stored else bundle
            )
        return self._filtered


class _RowFirst(_Buffered):
    """Resampled source rows wait in a ring, each tagged with its position on the last outer axis."""

    def __init__(self, task: Task, walk: Walk, source: Source, scratch: Pointer) -> None:
        super().__init__(task, walk, source, scratch)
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

    def _ring_row(self, slot: Val) -> Row:
        origin = self.scratch + self.args("ring", "rows") + slot * self.args("ring", "row_bytes")
        return self._buffer(self.walk, origin, "ring", self.task.x_start)

    def _start_row(self, outer: Sequence[Val]) -> ResampledRow:
        axes = self._outer_taps(outer)
        for taps in combinations(axes, unroll=False):
            slot = self._slot(axes, taps)
            with self.b.when((self.tags + slot * 8).load(DType.I64).ne(taps[-1].source)):
                (self.tags + slot * 8).store(taps[-1].source)
                self._refill(self._ring_row(slot), outer, taps)

        def read(x: Position, c: Val) -> Bundle:
            def buffered(taps: Sequence[Tap]) -> Bundle:
                return self._ring_row(self._slot(axes, taps)).load(x.nominal, c)

            return blend(self.walk, self.source, axes, buffered)

        return lambda x: partial(read, x)

    def _refill(self, ring_row: Row, outer: Sequence[Val], taps: Sequence[Tap]) -> None:
        walk = self.source_walk
        with walk.positions(self.source_start, self.source_stop) as x, walk.channels() as c:
            bundle = self._source_values(walk, outer, x.actual, c.actual, taps)
            self._source_buffer(walk).store(x.actual, c.actual, bundle)
        with self.walk.positions(self.task.x_start, self.task.x_stop) as x:
            read = self._filtered(x)
            with self.walk.channels() as c:
                ring_row.store(x.nominal, c.actual, read(c.actual))
