"""Splitting a scheduled nest into a variant, which is compiled, and arguments, which are not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from resample_ir.backends.llvm.arguments import Key
from resample_ir.backends.llvm.byte_filters import DIGIT_BITS
from resample_ir.backends.llvm.strategies import row_filter
from resample_ir.backends.llvm.taps import pack_taps
from resample_ir.backends.llvm.variant import Image, Neighbours, Source, Taps, Variant
from resample_ir.ir.nest import MOST_PACKED_STEP, Access, Nest, Resampling, Sampled
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.recipes import Combine
from resample_ir.ir.schedule import Channels, Order, Schedule, Strategy
from resample_ir.ir.tables import TapTable
from resample_ir.ir.target import CACHE_LINE, Target
from resample_ir.ir.types import Array, DType

ALIGNMENT = CACHE_LINE
_PREFETCH_BYTES = 2048  # ahead of the reads, at least
_UNROLLED_TAP_COUNTS = (1, 2, 3, 4)
_MOST_UNROLLED_TAPS = 16  # over all outer axes together
_FEWEST_OUTER_AXES = 3  # so that a batch or a channel count of one needs no variant of its own
_OVERREAD = 64  # elements past a buffered row's end that a row filter may load and discard

Place = tuple[int, int]  # a buffer's number, and a byte offset into it


@dataclass
class Launch:
    variant: Variant
    arguments: dict[Key, Array | int] = field(repr=False)
    tasks: int
    scratch_bytes: int  # for each thread


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def describe_launch(nest: Nest, schedule: Schedule, places: Sequence[Place], target: Target) -> Launch:
    """`places` has the kernel's operands, the byte that refuses a call, and the result."""
    return _Description(nest, schedule, places, target).launch()


class _Description:
    def __init__(self, nest: Nest, schedule: Schedule, places: Sequence[Place], target: Target) -> None:
        self.nest, self.schedule, self.places, self.target = nest, schedule, places, target
        self.outer: list[int | None] = [*[None] * (_FEWEST_OUTER_AXES - len(schedule.outer)), *schedule.outer]
        self.axes: dict[str | int, int | None] = {"x": schedule.row, "c": schedule.channel}
        self.axes.update(enumerate(self.outer))
        self.extents = {role: 1 if axis is None else nest.extents[axis] for role, axis in self.axes.items()}
        self.arguments: dict[Key, Array | int] = {("extent", role): n for role, n in self.extents.items()}
        self.scratch_bytes = 0

    def launch(self) -> Launch:
        nest, schedule, depth = self.nest, self.schedule, self.extents["c"]
        *planes, height = (self.extents[role] for role in range(len(self.outer)))
        tiles, strips = -(-self.extents["x"] // schedule.tile), -(-height // schedule.strip)
        self._set(tile=schedule.tile, strip=schedule.strip, tiles=tiles, strips=strips)
        self._add_access("store", nest.store)
        for number, load in enumerate(nest.loads):
            self._add_access(f"load{number}", load)
        self._set("refusal", buffer=self.places[-2][0], offset=self.places[-2][1])
        if nest.scatter:
            self._set("scatter", length=nest.scatter[0], stride=nest.scatter[1])
        loads = (load.pattern_in(schedule) for load in nest.loads)
        variant = Variant(
            program=nest.program,
            # Without channels there may be nothing to load ahead of their loop.
            loads=tuple(load if depth else load._replace(per_channel=True) for load in loads),
            store=nest.store.pattern_in(schedule),
            stream=schedule.stream,
            outer_axes=len(self.outer),
            lanes=schedule.lanes,
            channels=schedule.channels,
            unrolled=depth if schedule.channel is None or schedule.channels is Channels.UNROLLED else 0,
            stores_channels=nest.reduces is None or nest.stores_reduced,
            positions=DType.I32 if depth < 2**31 else DType.I64,
            source=self._source(nest.resampling) if nest.resampling else None,
            images=tuple(self._image(x) for step in nest.program if isinstance(x := step.action, Sampled)),
        )
        if schedule.stream:
            self._add_stream(joined=tiles == 1)
        return Launch(variant, self.arguments, math.prod(planes) * tiles * strips, self.scratch_bytes)

    def _set(self, *prefix: str, **values: Array | int) -> None:
        self.arguments.update({(*prefix, name): value for name, value in values.items()})

    def _reserve(self, size: int) -> int:
        """The offset of `size` more bytes of scratch memory."""
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + aligned(size)
        return offset

    def _add_access(self, name: str, access: Access) -> None:
        buffer, offset = self.places[access.operand]
        self._set(name, buffer=buffer, offset=offset + access.offset)
        for role, axis in self.axes.items():
            self.arguments[name, "stride", role] = 0 if axis is None else access.strides[axis]

    def _add_stream(self, joined: bool) -> None:
        schedule, strides, runs = self.schedule, self.nest.store.strides, self.nest.stored_runs(self.schedule)
        assert runs is not None
        length = min(schedule.tile, self.extents["x"]) * strides[schedule.row]
        # Before a run lie the last row's unsent bytes, or what a short tile's vector steps back over.
        margin = aligned(schedule.row_step * strides[schedule.row])
        pitch = aligned(margin + length) | CACHE_LINE  # odd, so that runs do not compete for cache sets
        joined = joined and length >= CACHE_LINE and any(strides[y] == length for y in schedule.outer[-1:])
        offset = self._reserve(runs * pitch) + margin
        pitch = pitch if runs > 1 else self.nest.store.dtype.itemsize
        self._set("stream", offset=offset, runs=runs, pitch=pitch, joined=joined)

    def _image(self, action: Sampled) -> Image:
        image, name = self.nest.images[action.image], f"image{action.image}"
        lengths = list(image.lengths.values())
        self.arguments.update({(name, "length", axis): length for axis, length in enumerate(lengths)})
        strides = [[load.strides[loop] for loop in image.lengths] for load in image.loads]
        for number, load in enumerate(image.loads):
            self._add_access(f"{name}.load{number}", load)
            self._set(f"{name}.load{number}", ahead=_sampled_ahead(strides[number]))
            self.arguments.update(
                {(f"{name}.load{number}", "sampled", a): s for a, s in enumerate(strides[number])}
            )
        spans = [sum(abs(step) * n for step, n in zip(steps, lengths, strict=True)) for steps in strides]
        windows = [0] * len(lengths)
        if isinstance(action.op, Sample):
            windows = [axis.window(length) for axis, length in zip(action.op.axes, lengths, strict=True)]
        return Image(
            program=image.program,
            loads=tuple(load.pattern_in(self.schedule) for load in image.loads),
            neighbours=tuple(self._neighbours(load, list(image.lengths), windows) for load in image.loads),
            windows=tuple(windows),
            offsets=DType.I32 if max(*spans, *lengths, 0) < 2**30 else DType.I64,
        )

    def _neighbours(self, load: Access, loops: list[int], windows: list[int]) -> Neighbours | None:
        if not any(load.strides[loop] for loop in loops):
            return None
        channel = self.schedule.channel if self.schedule.channels is Channels.UNROLLED else None
        channel_step = None if channel is None else load.step(channel, 1)
        for axis, (loop, window) in enumerate(zip(loops, windows, strict=True)):
            if window > 1 and (step := load.step(loop, MOST_PACKED_STEP)):
                return Neighbours(axis, tuple(range(0, window * step, step)), channel_step)
        return Neighbours(None, (0,), channel_step)

    def _source(self, resampling: Resampling) -> Source:
        schedule, tables = self.schedule, resampling.tables
        for number, load in enumerate(resampling.loads):
            self._add_access(f"source{number}", load)
        forms: list[Taps | None] = []
        for number, axis in enumerate(self.outer):
            if axis is None or axis not in tables:
                forms.append(None)
                continue
            room = _MOST_UNROLLED_TAPS // math.prod(form.count or 1 for form in forms if form)
            forms.append(form := _form(tables[axis], resampling.combine, room))
            self._set(f"outer{number}", **pack_taps(tables[axis], form, resampling.dtype))
        self._set("source", ahead=self._rows_ahead(resampling))
        lengths = list(resampling.lengths.values())
        places: dict[int | None, int] = {
            axis: math.prod(lengths[number + 1 :]) for number, axis in enumerate(tables)
        }
        self.arguments.update({("place", role): places.get(axis, 0) for role, axis in self.axes.items()})
        row = tables.get(schedule.row)
        source = Source(
            program=resampling.program,
            loads=tuple(load.pattern_in(schedule) for load in resampling.loads),
            combine=resampling.combine,
            dtype=resampling.dtype,
            buffered=resampling.buffered_in(schedule),
            in_place=resampling.is_read_in_place(schedule),
            lanes=self._source_lanes(resampling),
            block=schedule.block(self.target),
            outer=tuple(forms),
            row=None if row is None else _row_form(row, resampling.combine, schedule.strategy),
            order=schedule.order,
            strategy=schedule.strategy,
            run=schedule.run,
        )
        if row is not None:
            length = resampling.lengths[schedule.row]
            self._set("row", **row_filter(source).pack(row.in_blocks(schedule.row_step), length))
            if not source.in_place:
                self._add_source_buffer(source, row, length)
        if schedule.order is Order.ROW_FIRST:
            outer_tables = (tables[axis] for axis in schedule.outer if axis in tables)
            self._add_ring(source, list(zip(outer_tables, filter(None, forms), strict=True)))
        return source

    def _rows_ahead(self, resampling: Resampling) -> Array:
        """For each output row, how many rows on the source is prefetched."""
        y = self.outer[-1]
        if y is None:
            return np.zeros(1, np.int64)
        rows = -(-_PREFETCH_BYTES // max(1, *(abs(load.strides[y]) for load in resampling.loads)))
        if y not in resampling.tables:
            return np.array([rows], np.int64)
        table, length = resampling.tables[y], resampling.lengths[y]
        if length <= len(table):
            return np.full(len(table), rows + 1, np.int64)
        planes, later = divmod(np.arange(len(table)) + -(-rows * len(table) // length), len(table))
        return np.asarray(planes * length + table.first[later] - table.first, np.int64)

    def _source_lanes(self, resampling: Resampling) -> int:
        schedule = self.schedule
        if schedule.order is None or schedule.channels is Channels.VECTOR:
            return schedule.lanes
        native, length = self.target.lanes, resampling.lengths[schedule.row]
        # Several registers at once pay for the bookkeeping of each tap, and fill one with bytes.
        plain = schedule.channel is None and all(
            x.pattern_in(schedule).step in (0, 1) for x in resampling.loads
        )
        if schedule.order is Order.ROW_LAST:
            wide = plain and length >= 16 * native
        else:
            wide = resampling.buffered_in(schedule) is DType.U8
        return next(lanes for lanes in (*[4 * native] * wide, native, 4, 1) if lanes <= length)

    def _add_row_layout(self, name: str, source: Source, positions: int) -> int:
        """Lay out a buffered row, and give its size in bytes."""
        lines, length = self.extents["c"], positions
        if self.schedule.channels is Channels.VECTOR:
            lines, length = length, lines
        pitch = aligned(length * source.buffered.itemsize)
        self._set(name, pitch=pitch, twin=lines * pitch)
        return lines * pitch * (2 if source.combine is Combine.ARGMAX else 1)

    def _add_source_buffer(self, source: Source, table: TapTable, length: int) -> None:
        """Find the run of the source row that each tile reads, and make room for the longest."""
        step = self.schedule.row_step
        first, last = table.block_bounds(step)
        tiles = np.arange(0, len(first), self.schedule.tile // step)
        shortest = 1 if self.schedule.channels is Channels.VECTOR else source.lanes
        starts = np.minimum(np.minimum.reduceat(first, tiles), length - shortest)
        stops = np.maximum(np.maximum.reduceat(last, tiles) + 1, starts + shortest)
        size = self._add_row_layout("source", source, int((stops - starts).max()))
        self._reserve(size + (_OVERREAD + table.reach) * source.dtype.itemsize)
        self._set(windows=np.stack([starts, stops], axis=1))

    def _add_ring(self, source: Source, axes: list[tuple[TapTable, Taps]]) -> None:
        *others, (walked, _) = axes
        length = 1 << (walked.reach - 1).bit_length()
        slots = length * math.prod(form.count or table.taps for table, form in others)
        step = self.schedule.row_step
        size = self._add_row_layout(
            "ring", source, min(self.schedule.tile, -(-self.extents["x"] // step) * step)
        )
        tags, rows = self._reserve(8 * slots), self._reserve(slots * size)
        self._set("ring", length=length, slots=slots, tags=tags, rows=rows, row_bytes=size)


def _form(table: TapTable, combine: Combine, most_unrolled: int) -> Taps:
    count = next((n for n in _UNROLLED_TAP_COUNTS if table.taps <= n <= most_unrolled), None)
    return Taps(count, weighted=combine is Combine.SUM and not table.selects)


def _row_form(table: TapTable, combine: Combine, strategy: Strategy | None) -> Taps:
    if strategy not in (Strategy.DOT, Strategy.QUADS):
        return _form(table, combine, _MOST_UNROLLED_TAPS)
    quads = -(-table.reach // 4)
    long_weights = table.rounds and abs(table.dense(table.reach)).max() >= 2**DIGIT_BITS
    unrolled = strategy is Strategy.QUADS and quads in _UNROLLED_TAP_COUNTS
    return Taps(quads if unrolled else None, weighted=True, digits=2 if long_weights else 1)


def _sampled_ahead(strides: list[int]) -> int:
    """Most warps move down their image, so what lies a few rows or a few planes on is prefetched."""
    stride = max(strides, key=abs)
    return stride and stride * (2 + -(-_PREFETCH_BYTES // abs(stride)))
