"""Cutting a nest into a CPU's tasks: tiles whose working memory stays in cache, enough for each thread."""

import math

from resample_ir.ir.late.maths import Int, divided_up, largest, pick, rounded_up
from resample_ir.ir.loops.nest import Nest
from resample_ir.ir.loops.schedule import BYTEWISE, Order, Schedule, Strategy
from resample_ir.ir.loops.target import Target

_SCRATCH_BYTES = 192 * 1024  # of rows for each thread: well inside a level-2 cache
_HOT_BYTES = 26 * 1024  # that each row of a tile reads again: inside a level-1 cache
_STAGED_BYTES = 16 * 1024  # of a streamed row: the same
_TASKS_PER_THREAD = 4
_LEAST_REACHES = 12  # in the window of a band's tile. With fewer, neighbouring tiles would overlap by much


def divided(nest: Nest, schedule: Schedule, threads: Int, target: Target) -> Schedule:
    length, unit = nest.extents[schedule.row], schedule.row_step
    *planes, height = [1, *(nest.extents[axis] for axis in schedule.outer)]
    tasks = pick(threads > 1, divided_up(threads * _TASKS_PER_THREAD, math.prod(planes)), 1)
    streamed = nest.stores if schedule.stream else ()
    staged = sum((nest.stored_runs(x, schedule) or 0) * length * x.strides[schedule.row] for x in streamed)
    needs = [
        (_scratch_bytes(nest, schedule, target), _SCRATCH_BYTES),
        (_hot_bytes(nest, schedule, target), _HOT_BYTES),
        (staged, _STAGED_BYTES),
        (tasks, height),
    ]
    tiles = largest((divided_up(*need) for need in needs), at_least=1)
    tile, strips = rounded_up(divided_up(length, tiles), unit), divided_up(tasks, tiles)
    return schedule.but(tile=tile, strip=divided_up(height, strips), parallel=threads > 1)


def _scratch_bytes(nest: Nest, schedule: Schedule, target: Target) -> int:
    """About what the rows that are used again would take if a tile were the whole row."""
    if nest.resampling is None:
        return 0
    size = nest.resampling.dtype.itemsize
    if schedule.order is None:  # nothing is buffered, but the next output reads most of the same rows
        walked = nest.tables.get(schedule.outer[-1]) if schedule.outer else None
        return 0 if walked is None else (walked.taps - 1) * nest.extents[schedule.row] * size
    positions = nest.tables[schedule.row].extent
    if schedule.strategy in BYTEWISE:
        positions, size = positions * (target.lanes if schedule.strategy is Strategy.BAND else 0), 1
    if schedule.order is Order.ROW_FIRST:
        rows = math.prod(table.reach for axis, table in nest.tables.items() if axis != schedule.row)
        positions += rows * nest.extents[schedule.row]
    return positions * (1 if schedule.channel is None else nest.extents[schedule.channel]) * size


def _hot_bytes(nest: Nest, schedule: Schedule, target: Target) -> int:
    """The same, of what would take longer to fetch from a level-2 cache than to use."""
    length = nest.extents[schedule.row]
    if nest.locates(schedule):
        return length * 8 * (1 + len(nest.images[0].lengths))
    if schedule.strategy is Strategy.SHUFFLE and not nest.tables[schedule.row].selects:
        return length * nest.bundle(schedule) * (4 + 6 * (schedule.windows or 1))
    if schedule.strategy is Strategy.BAND:
        table, column = nest.tables[schedule.row], 3 * target.lanes * nest.bundle(schedule)
        return pick(_LEAST_REACHES * table.reach * column <= _HOT_BYTES, table.extent * column, 0)
    return 0
