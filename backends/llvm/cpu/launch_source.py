"""The separable skeleton's part of a launch: tap tables, and the buffered rows in scratch memory."""

import math

import numpy as np

from resample_ir.backends.llvm.cpu.row_filters import SourceRow
from resample_ir.backends.llvm.cpu.strategies import row_filter
from resample_ir.backends.llvm.kernel.byte_blend import DIGIT_BITS, blends_bytes
from resample_ir.backends.llvm.kernel.taps import pack_taps
from resample_ir.backends.llvm.kernel.variant import CpuSource, Taps
from resample_ir.backends.llvm.plan.packing import Packer, aligned, prefetched_rows
from resample_ir.ir.loops.nest import Resampling
from resample_ir.ir.loops.schedule import Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import Target
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType

_UNROLLED_TAP_COUNTS = (1, 2, 3, 4)
_MOST_UNROLLED_TAPS = 16  # over all outer axes together
_OVERREAD = 64  # elements past a buffered row's end that a row filter may load and discard


def describe_source(packer: Packer, resampling: Resampling, schedule: Schedule, target: Target) -> CpuSource:
    packer.add_source(resampling)
    y = packer.outer[-1]
    packer.set("source", ahead=_rows_ahead(resampling, y))
    if y is not None and (walked := resampling.tables.get(y)):
        packer.set("source", fresh=-(-walked.extent // len(walked)))  # the rows that an output row adds
    for number, load in enumerate(resampling.loads):
        packer.set_ahead(f"source{number}", load, 0 if y is None else load.strides[y], resampling.lengths)
    row, lanes = resampling.tables.get(schedule.row), _source_lanes(resampling, schedule, target)
    blended = lanes if schedule.order is Order.ROW_LAST else schedule.lanes
    source = CpuSource(
        program=resampling.program,
        loads=tuple(load.pattern_in(schedule) for load in resampling.loads),
        combine=resampling.combine,
        dtype=resampling.dtype,
        buffered=resampling.buffered_in(schedule),
        in_place=resampling.is_read_in_place(schedule),
        lanes=lanes,
        block=schedule.block(target),
        outer=_outer_forms(packer, resampling, in_pairs=blends_bytes(target, blended)),
        row=None if row is None else _row_form(row, resampling.combine, schedule, target),
        order=schedule.order,
        strategy=schedule.strategy,
        run=schedule.run,
        channel_step=resampling.loads[0].channel_step(schedule)
        if resampling.is_read_in_place(schedule)
        else None,
    )
    if row is not None:
        length = resampling.lengths[schedule.row]
        stride = resampling.loads[0].strides[schedule.row] if source.in_place else source.buffered.itemsize
        table = row.in_blocks(schedule.row_step)
        packer.set("row", **row_filter(source).pack(table, SourceRow(length, stride)))
        if not source.in_place:
            _add_source_buffer(packer, schedule, source, row, length)
    if schedule.order is Order.ROW_FIRST:
        _add_ring(
            packer, schedule, source, [resampling.tables[x] for x in schedule.outer if x in resampling.tables]
        )
    return source


def _outer_forms(packer: Packer, resampling: Resampling, in_pairs: bool) -> tuple[Taps | None, ...]:
    tables = [None if axis is None else resampling.tables.get(axis) for axis in packer.outer]
    in_pairs = in_pairs and sum(table is not None for table in tables) == 1
    forms: list[Taps | None] = []
    for number, table in enumerate(tables):
        if table is None:
            forms.append(None)
            continue
        room = _MOST_UNROLLED_TAPS // math.prod(form.count or 1 for form in forms if form)
        forms.append(form := tap_form(table, resampling.combine, room, in_pairs))
        packer.set(f"outer{number}", **pack_taps(table, form, resampling.dtype))
    return tuple(forms)


def tap_form(table: TapTable, combine: Combine, most_unrolled: int, in_pairs: bool = False) -> Taps:
    if in_pairs and table.rounds:
        count = next((n for n in _UNROLLED_TAP_COUNTS if table.taps <= n and n % 2 == 0), None)
        return Taps(count, weighted=True, digits=_digits(table.weights))
    count = next((n for n in _UNROLLED_TAP_COUNTS if table.taps <= n <= most_unrolled), None)
    return Taps(count, weighted=combine is Combine.SUM and not table.selects)


def _row_form(table: TapTable, combine: Combine, schedule: Schedule, target: Target) -> Taps:
    if schedule.strategy not in (Strategy.DOT, Strategy.QUADS):
        in_pairs = schedule.strategy is Strategy.BROADCAST and blends_bytes(target, schedule.lanes)
        return tap_form(table, combine, _MOST_UNROLLED_TAPS, in_pairs)
    quads = -(-table.reach // 4)
    unrolled = schedule.strategy is Strategy.QUADS and quads in _UNROLLED_TAP_COUNTS
    digits = _digits(table.dense(table.reach)) if table.rounds else 0
    return Taps(quads if unrolled else None, weighted=True, digits=digits)


def _digits(weights: Array) -> int:
    return 1 if abs(weights).max() < 2**DIGIT_BITS else 2


def _rows_ahead(resampling: Resampling, y: int | None) -> Array:
    """For each output row, how many rows on the source is prefetched."""
    if y is None:
        return np.zeros(1, np.int64)
    rows = prefetched_rows(max((abs(load.strides[y]) for load in resampling.loads), default=0))
    if y not in resampling.tables:
        return np.array([rows], np.int64)
    table, length = resampling.tables[y], resampling.lengths[y]
    if length <= len(table):
        return np.full(len(table), rows + 1, np.int64)
    planes, later = divmod(np.arange(len(table)) + -(-rows * len(table) // length), len(table))
    return np.asarray(planes * length + table.first[later] - table.first, np.int64)


def _source_lanes(resampling: Resampling, schedule: Schedule, target: Target) -> int:
    if schedule.order is None or schedule.channels is Channels.VECTOR:
        return schedule.lanes
    native, length = target.lanes, resampling.lengths[schedule.row]
    # Several registers at once pay for the bookkeeping of each tap, and fill one with bytes.
    plain = schedule.channel is None and all(x.pattern_in(schedule).step in (0, 1) for x in resampling.loads)
    many_taps = schedule.order is Order.ROW_LAST and plain and length >= 16 * native
    wide = many_taps or resampling.buffered_in(schedule) is DType.U8
    return next(lanes for lanes in (*[4 * native] * wide, native, 4, 1) if lanes <= length)


def _add_row_layout(packer: Packer, schedule: Schedule, name: str, source: CpuSource, positions: int) -> int:
    """Lay out a buffered row, and give its size in bytes."""
    lines, length = packer.extents["c"], positions
    if schedule.channels is Channels.VECTOR:
        lines, length = length, lines
    pitch = aligned(length * source.buffered.itemsize)
    packer.set(name, pitch=pitch, twin=lines * pitch)
    return lines * pitch * (2 if source.combine is Combine.ARGMAX else 1)


def _add_source_buffer(
    packer: Packer, schedule: Schedule, source: CpuSource, table: TapTable, length: int
) -> None:
    """Find the run of the source row that each tile reads, and make room for the longest."""
    step = schedule.row_step
    first, last = table.block_bounds(step)
    tiles = np.arange(0, len(first), schedule.tile // step)
    shortest = 1 if schedule.channels is Channels.VECTOR else source.lanes
    starts = np.minimum(np.minimum.reduceat(first, tiles), length - shortest)
    stops = np.maximum(np.maximum.reduceat(last, tiles) + 1, starts + shortest)
    size = _add_row_layout(packer, schedule, "source", source, int((stops - starts).max()))
    packer.reserve(size + (_OVERREAD + table.reach) * source.dtype.itemsize)
    packer.set(windows=np.stack([starts, stops], axis=1))


def _add_ring(packer: Packer, schedule: Schedule, source: CpuSource, tables: list[TapTable]) -> None:
    *others, (walked, _) = zip(tables, filter(None, source.outer), strict=True)
    length = 1 << (walked.reach - 1).bit_length()
    slots = length * math.prod(form.count or table.taps for table, form in others)
    step = schedule.row_step
    positions = min(schedule.tile, -(-packer.extents["x"] // step) * step)
    size = _add_row_layout(packer, schedule, "ring", source, positions)
    tags, rows = packer.reserve(8 * slots), packer.reserve(slots * size)
    packer.set("ring", length=length, slots=slots, tags=tags, rows=rows, row_bytes=size)
