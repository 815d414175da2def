"""The separable skeleton's part of a launch: tap tables, and the buffered rows in scratch memory."""

import math
from typing import Any

from resample_ir.backends.llvm.cpu.bands import describe_band
from resample_ir.backends.llvm.cpu.filter_tables import RowsAhead
from resample_ir.backends.llvm.cpu.row_filters import SourceRow
from resample_ir.backends.llvm.cpu.strategies import row_filter
from resample_ir.backends.llvm.kernel.byte_blend import blends_bytes
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm, Taps
from resample_ir.backends.llvm.plan.packing import Packer, aligned, prefetched_rows
from resample_ir.backends.llvm.plan.tables import NativeTable, tables_of
from resample_ir.backends.llvm.plan.taps import (
    MOST_UNROLLED_TAPS,
    UNROLLED_TAP_COUNTS,
    count_weight_parts,
    pack_taps,
    tap_form,
)
from resample_ir.ir.late.maths import divided_up, largest, least, rounded_up, surely
from resample_ir.ir.loops.nest import SeparableSource
from resample_ir.ir.loops.schedule import BYTEWISE, Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import Target
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType

_UNROLLED_STEPS: dict[Strategy | None, int] = {Strategy.QUADS: 4, Strategy.SHUFFLE: 2, Strategy.PIXELS: 1}
_OVERREAD = 64  # elements past a buffered row's end that a row filter may load and discard


def describe_source(
    packer: Packer, resampling: SeparableSource, schedule: Schedule, target: Target
) -> CpuSeparableForm:
    packer.add_source(resampling)
    y, tables = packer.outer[-1], tables_of(resampling)
    packer.set("source", ahead=_rows_ahead(packer, resampling, y))
    if y is not None and (walked := tables.get(y)):
        packer.set("source", fresh=divided_up(walked.extent, walked.size))  # the rows that an output row adds
    for number, load in enumerate(resampling.loads):
        packer.set_ahead(f"source{number}", load, 0 if y is None else load.strides[y], resampling.lengths)
    row, lanes = tables.get(schedule.row), _source_lanes(resampling, schedule, target)
    blended = lanes if schedule.order is Order.ROW_LAST else schedule.lanes
    source = CpuSeparableForm(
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
        windows=schedule.windows,
        period=schedule.period,
        pixels=packer.nest.byte_pixels(schedule) if schedule.strategy in BYTEWISE else None,
        channel_step=resampling.loads[0].channel_step(schedule)
        if resampling.is_read_in_place(schedule)
        else None,
    )
    if row is not None and schedule.strategy is Strategy.BAND:
        describe_band(packer, schedule, source, row, target)
    elif row is not None:
        length, pixel = (
            resampling.lengths[schedule.row],
            _flat_channels(packer, schedule) * source.buffered.itemsize,
        )
        stride = resampling.loads[0].strides[schedule.row] if source.in_place else pixel
        packer.set(
            "row", **row_filter(source).pack(row, SourceRow(length, stride, schedule.row_step, target))
        )
        if not source.in_place:
            _add_source_buffer(packer, schedule, source, row, length)
    if schedule.order is Order.ROW_FIRST:
        _add_ring(packer, schedule, source, [tables[x] for x in schedule.outer if x in tables], target)
    return source


def _outer_forms(packer: Packer, resampling: SeparableSource, in_pairs: bool) -> tuple[Taps | None, ...]:
    tables = [None if axis is None else tables_of(resampling).get(axis) for axis in packer.outer]
    in_pairs = in_pairs and sum(table is not None for table in tables) == 1
    forms: list[Taps | None] = []
    for number, table in enumerate(tables):
        if table is None:
            forms.append(None)
            continue
        room = MOST_UNROLLED_TAPS // math.prod(form.count or 1 for form in forms if form)
        forms.append(form := tap_form(table, resampling.combine, room, in_pairs))
        packer.set(f"outer{number}", **pack_taps(table, form, resampling.dtype))
    return tuple(forms)


def _row_form(table: NativeTable, combine: Combine, schedule: Schedule, target: Target) -> Taps:
    """The strategies that weigh consecutive positions count their steps, of one or more taps each."""
    if table.selects or schedule.strategy in (Strategy.PERMUTE, Strategy.GATHER, Strategy.BROADCAST):
        in_pairs = schedule.strategy is Strategy.BROADCAST and blends_bytes(target, schedule.lanes)
        return tap_form(table, combine, MOST_UNROLLED_TAPS, in_pairs)
    step = _UNROLLED_STEPS.get(schedule.strategy)
    count = next((n for n in UNROLLED_TAP_COUNTS if step and table.reach <= step * n), None)
    return Taps(count, True, count_weight_parts(table) if table.rounds else 0, table.narrowing)


def _rows_ahead(packer: Packer, resampling: SeparableSource, y: int | None) -> Any:
    """For each output row, how many rows on the source is prefetched."""
    recorder, tables = packer.recorder, tables_of(resampling)
    rows = 0 if y is None else prefetched_rows(largest(abs(load.strides[y]) for load in resampling.loads))
    if y is None or y not in tables:
        recorder.store(ahead := recorder.keep(8), 0, rows)
    else:
        ahead = recorder.keep(tables[y].size * 8)
        RowsAhead().call(recorder, tables[y].at, resampling.lengths[y], rows, ahead)
    return ahead


def _source_lanes(resampling: SeparableSource, schedule: Schedule, target: Target) -> int:
    if schedule.order is None or schedule.channels is Channels.VECTOR:
        return schedule.lanes
    native, length = target.lanes, resampling.lengths[schedule.row]
    # Several registers at once pay for the bookkeeping of each tap, and fill one with bytes.
    plain = schedule.channel is None and all(x.pattern_in(schedule).step in (0, 1) for x in resampling.loads)
    many_taps = schedule.order is Order.ROW_LAST and plain and surely(length >= 16 * native)
    halved = any(x.phases for x in resampling.loads)  # each of those loads fills only half a vector
    wide = many_taps or halved or resampling.buffered_in(schedule) is DType.U8
    if wide and surely(length >= 4 * native):
        return 4 * native
    return native if length >= native else 4 if surely(length >= 4) else 1


def _flat_channels(packer: Packer, schedule: Schedule) -> int:
    """The elements that each position of a buffered row takes."""
    return packer.nest.bundle(schedule) if schedule.channels is Channels.FLAT else 1


def _add_row_layout(
    packer: Packer, schedule: Schedule, name: str, source: CpuSeparableForm, positions: int
) -> int:
    """Lay out a buffered row, and give its size in bytes."""
    lines, length = packer.extents["c"], positions
    if schedule.channels is Channels.VECTOR:
        lines, length = length, lines
    elif schedule.channels is Channels.FLAT:
        lines, length = 1, length * lines
    pitch = aligned(length * source.buffered.itemsize)
    packer.set(name, pitch=pitch, positions_at=lines * pitch)
    return lines * pitch * (2 if source.combine is Combine.ARGMAX else 1)


def _add_source_buffer(
    packer: Packer, schedule: Schedule, source: CpuSeparableForm, table: NativeTable, length: int
) -> None:
    """Find the run of the source row that each tile reads, and make room for the longest."""
    shortest = 1 if schedule.channels is Channels.VECTOR else source.lanes
    windows, longest = table.spans(schedule.row_step, schedule.tile, length, shortest)
    size = _add_row_layout(packer, schedule, "source", source, longest)
    packer.reserve(
        size + (_OVERREAD + table.reach * _flat_channels(packer, schedule)) * source.dtype.itemsize
    )
    packer.set(windows=windows)


def _add_ring(
    packer: Packer, schedule: Schedule, source: CpuSeparableForm, tables: list[NativeTable], target: Target
) -> None:
    *others, (walked, _) = zip(tables, filter(None, source.outer), strict=True)
    band = target.lanes if schedule.strategy is Strategy.BAND else 1  # the rows that arrive together
    length = band << divided_up(walked.reach - 1, band).bit_length()
    slots = length * math.prod(form.count or table.taps for table, form in others)
    step = schedule.row_step
    positions = least(schedule.tile, rounded_up(packer.extents["x"], step))
    size = _add_row_layout(packer, schedule, "ring", source, positions)
    tags, rows = packer.reserve(8 * slots), packer.reserve(slots * size)
    packer.set("ring", length=length, slots=slots, tags=tags, rows=rows, row_bytes=size)
