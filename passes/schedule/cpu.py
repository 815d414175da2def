"""Which schedules a nest can run under, and the choice among them."""

import math
from collections.abc import Iterator

import numpy as np

from resample_ir.ir.loops.nest import MOST_UNROLLED_CHANNELS, Nest
from resample_ir.ir.loops.schedule import Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.tables.recipes import Combine
from resample_ir.passes.schedule import gpu as gpu_schedules
from resample_ir.passes.schedule.costs import Costs
from resample_ir.support.errors import ResampleError

_SCRATCH_BYTES = 192 * 1024  # of rows for each thread: well inside a level-2 cache
_PARALLEL_CYCLES = 150_000  # below this, waking a thread costs about what it saves
_PARALLEL_VALUES = 40_000  # of a scatter
_STAGED_BYTES = 16 * 1024  # of a streamed row: inside a level-1 cache
_SURELY_CACHED_BYTES, _SELDOM_CACHED_BYTES = 4 << 20, 24 << 20
_STREAMED_LINE_CYCLES = 12  # a kernel that works longer on each line of its result never waits for memory
_MOST_OVERLAP = 0.35  # the share of a row that wide vectors may compute twice
_TASKS_PER_THREAD = 4
_LANE_COUNTS = (16, 8, 4, 1)


def choose_schedule(nest: Nest, target: Target, threads: int) -> Schedule:
    if target.is_gpu:
        return gpu_schedules.candidates(nest)[0]
    if nest.scatter:
        return _in_order(nest, target, threads if math.prod(nest.extents) > _PARALLEL_VALUES else 1)
    best, cost = _cheapest(nest, target)
    best = best.but(stream=_streams(nest, best, cost, target))
    return _divided(nest, best, threads if cost > _PARALLEL_CYCLES else 1)


def _in_order(nest: Nest, target: Target, threads: int) -> Schedule:
    """The first that leaves a plane for each thread."""
    *looped, plain = _scatter_schedules(nest, target)
    for schedule in looped:
        if math.prod(nest.extents[axis] for axis in schedule.outer if nest.store.strides[axis]) >= threads:
            return schedule.but(parallel=threads > 1)
    return plain.but(parallel=threads > 1)


def _scatter_schedules(nest: Nest, target: Target) -> list[Schedule]:
    """Threads share out whole planes, and each gets its values in one order. The last has no channels."""
    *outer, row = nest.axes or [0]
    planes = [axis for axis in outer if nest.store.strides[axis]]
    within = [axis for axis in outer if axis not in planes]
    strip, lanes = nest.extents[within[-1]] if within else 1, _lanes(nest.extents[row], target)
    plain = Schedule(outer=(*planes, *within), row=row, lanes=lanes, tile=2**32, strip=strip)
    looped = (plain.but(outer=tuple(x for x in plain.outer if x != c), channel=c) for c in reversed(planes))
    return [*filter(nest.shares_coordinates, looped), plain]


def _cheapest(nest: Nest, target: Target) -> tuple[Schedule, float]:
    best, least = None, math.inf
    for row in _rows(nest, target):
        costs = Costs(nest, row, target)
        for schedule in _completions(nest, row, target) if costs.least < least else ():
            if (cost := costs.cycles(schedule)) < least:
                best, least = schedule, cost
    assert best
    return best, least


def _completions(nest: Nest, row: Schedule, target: Target) -> Iterator[Schedule]:
    if nest.images and nest.reduces is None and row.channel is not None and not nest.shares_coordinates(row):
        return  # such channels would only compete for registers and cache
    for order in _orders(nest, row):
        ordered = _widened(nest, row.but(order=order), target)
        for strategy, run in _strategies(nest, ordered, target):
            yield ordered.but(strategy=strategy, run=run)


def _widened(nest: Nest, schedule: Schedule, target: Target) -> Schedule:
    """Four registers to a vector: to fill one with bytes, to overlap reductions, or for many channels."""
    across = schedule.channel if schedule.channels is Channels.VECTOR else None
    length, lanes = nest.extents[schedule.row if across is None else across], 4 * target.lanes
    narrow = all(access.dtype.itemsize == 1 for access in nest.accesses)
    pays = narrow or (across is None) != (nest.reduces is None)
    possible = not nest.images and (across is not None or schedule.order is not Order.ROW_LAST)
    fits = lanes <= length and -length % lanes <= length * _MOST_OVERLAP
    steps = (x.pattern_in(schedule).step for x in (nest.store, *nest.loads))
    if pays and possible and fits and None not in steps:
        return schedule.but(lanes=lanes)
    return schedule


def _rows(nest: Nest, target: Target) -> Iterator[Schedule]:
    """Each sensible choice of a row and its channels, with the whole row as one tile."""
    inward = [
        sorted((axis for axis in nest.axes if x.strides[axis]), key=lambda axis: abs(x.strides[axis]))
        for x in nest.accesses
    ]
    rows = [*(axis for axes in inward for axis in axes[:2]), *nest.tables]
    rows = [axis for axis in dict.fromkeys(rows) if axis != nest.reduces]
    rows = rows or [next(axis for axis in range(len(nest.extents)) if axis != nest.reduces)]
    innermost = [axes[0] for axes in inward if axes and axes[0] not in nest.tables]
    # Any axis of a sampled image may be the one whose positions share their coordinates.
    sampled = [load for image in nest.images for load in image.loads]
    innermost += [x for x in nest.axes if x not in nest.tables and any(load.strides[x] for load in sampled)]
    for row in rows:
        for channel in dict.fromkeys([None, *innermost] if nest.reduces is None else [nest.reduces]):
            others = (axis for axis in nest.axes if axis not in (row, channel))
            # Consecutive positions of a resampled axis share source rows, so it is walked innermost.
            outer = sorted(others, key=lambda axis: (axis in nest.tables, -nest.store.strides[axis]))
            for channels in _channel_modes(nest, channel) if channel != row else ():
                along = channel if channel is not None and channels is Channels.VECTOR else row
                lanes = _lanes(nest.extents[along], target)
                yield Schedule(
                    outer=tuple(outer), row=row, channel=channel, channels=channels, lanes=lanes,
                    tile=nest.extents[row],
                )  # fmt: skip


def _lanes(length: int, target: Target) -> int:
    return next(lanes for lanes in _LANE_COUNTS if lanes <= min(length, target.lanes))


def _channel_modes(nest: Nest, channel: int | None) -> list[Channels]:
    if channel is None or nest.extents[channel] == 0:
        return [Channels.LOOP]
    few = nest.extents[channel] <= MOST_UNROLLED_CHANNELS
    # The last block steps back, and a reduction would count the channels that it repeats.
    blocks = [Channels.BLOCKED] if nest.images and nest.reduces is None and not few else []
    return [Channels.UNROLLED if few else Channels.LOOP, Channels.VECTOR, *blocks]


def _orders(nest: Nest, schedule: Schedule) -> list[Order | None]:
    passes = nest.resampling.ordered_passes if nest.resampling else []
    if schedule.row not in nest.tables:
        return [] if nest.resampling and nest.resampling.needs_two_passes else [None]
    has_ring = bool(schedule.outer) and schedule.outer[-1] in nest.tables
    orders: list[Order | None] = [Order.ROW_LAST, Order.ROW_FIRST] if has_ring else [Order.ROW_LAST]
    return [x for x in orders if not passes or (x is Order.ROW_FIRST) == (passes[0] == schedule.row)]


def _strategies(nest: Nest, schedule: Schedule, target: Target) -> list[tuple[Strategy | None, int | None]]:
    """The ways to resample the row, each with its `run`."""
    if nest.resampling is None or schedule.row not in nest.tables:
        return [(None, None)]
    if schedule.channels is Channels.VECTOR:
        return [(Strategy.BROADCAST, None)]
    table, block = nest.tables[schedule.row], schedule.block(target)
    strategies: list[tuple[Strategy | None, int | None]] = [(Strategy.GATHER, None)]
    if table.rounds:
        for run in target.byte_runs:
            if (
                run <= 4 * block <= 4 * target.lanes
                and np.ptp(table.in_blocks(schedule.lanes).first.reshape(-1, run // 4), axis=1).max() + 4
                <= run
            ):
                strategies.append((Strategy.QUADS, run))
    elif target.permutes and nest.resampling.dtype.itemsize == 4 and block <= target.lanes:
        first, last = table.in_blocks(schedule.lanes).block_bounds(block)
        needed = int((last - first).max()) + 1
        runs = (registers * target.lanes for registers in (1, 2, 3, 4))
        strategies += [(Strategy.PERMUTE, run) for run in runs if run >= needed]
    if nest.resampling.combine is Combine.SUM and not table.selects:
        strategies += [(Strategy.DOT, run) for run in ((2, 4) if table.rounds else (4, 8)) if run <= block]
    return strategies


def _streams(nest: Nest, schedule: Schedule, cost: float, target: Target) -> bool:
    """A cached result is quicker to store and to use, while it fits. Streaming is measured only on x86."""
    result, *operands = (nest.bytes_of(access) for access in (nest.store, *nest.loads))
    hidden = cost > result / CACHE_LINE * _STREAMED_LINE_CYCLES
    large = result > _SURELY_CACHED_BYTES and (hidden or result + sum(operands) > _SELDOM_CACHED_BYTES)
    runs, length = nest.stored_runs(schedule), nest.extents[schedule.row] * nest.store.strides[schedule.row]
    return target.is_x86 and large and runs is not None and length >= 8 * CACHE_LINE


def _divided(nest: Nest, schedule: Schedule, threads: int) -> Schedule:
    """Cut rows into tiles whose buffers stay in cache, and the work into enough tasks for `threads`."""
    length, unit = nest.extents[schedule.row], schedule.row_step
    *planes, height = [1, *(nest.extents[axis] for axis in schedule.outer)]
    tasks = math.ceil(threads * _TASKS_PER_THREAD / math.prod(planes)) if threads > 1 else 1
    staged = schedule.stream * (nest.stored_runs(schedule) or 0) * length * nest.store.strides[schedule.row]
    tiles = math.ceil(
        max(_scratch_bytes(nest, schedule) / _SCRATCH_BYTES, staged / _STAGED_BYTES, tasks / height)
    )
    strips = math.ceil(tasks / tiles)
    tile = unit * math.ceil(length / (tiles * unit))
    return schedule.but(tile=tile, strip=math.ceil(height / strips), parallel=threads > 1)


def _scratch_bytes(nest: Nest, schedule: Schedule) -> int:
    """About what the buffered rows would take if a tile were the whole row."""
    if nest.resampling is None or schedule.order is None:
        return 0
    positions = nest.tables[schedule.row].extent
    if schedule.order is Order.ROW_FIRST:
        rows = math.prod(table.reach for axis, table in nest.tables.items() if axis != schedule.row)
        positions += rows * nest.extents[schedule.row]
    depth = 1 if schedule.channel is None else nest.extents[schedule.channel]
    return positions * depth * nest.resampling.dtype.itemsize


def check_schedule(nest: Nest, schedule: Schedule, target: Target) -> None:
    """Refuse a schedule, written by hand, that would compute something else or leave its buffers."""

    def need(holds: bool, otherwise: str) -> None:
        if not holds:
            raise ResampleError(otherwise)

    if target.is_gpu:
        gpu_schedules.check_schedule(nest, schedule)
        return
    if nest.scatter:
        legal = schedule.but(parallel=False) in _scatter_schedules(nest, target)
        need(legal, "a scatter stores in order, so its schedule is fixed")
    channel = schedule.channel
    placed = [*schedule.outer, schedule.row, *([] if channel is None else [channel])]
    valid = len(set(placed)) == len(placed) and set(nest.axes) <= set(placed) <= set(range(len(nest.extents)))
    need(valid, f"outer, row and channel must name each of the loop axes {nest.axes} once")
    need(nest.reduces in (None, channel), f"channel must be {nest.reduces}, the axis that is reduced")
    need(channel not in nest.tables, f"channel cannot be {channel}, which is resampled")
    modes = dict.fromkeys([Channels.LOOP, *_channel_modes(nest, channel)])
    need(schedule.channels in modes, f"channels must be {' or '.join(modes)} here")
    along = channel if channel is not None and schedule.channels is Channels.VECTOR else schedule.row
    lanes = [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= nest.extents[along]]
    need(
        schedule.lanes in lanes, f"lanes must be one of {lanes}, for an axis of length {nest.extents[along]}"
    )
    need(0 < schedule.tile < 2**40, "tile must be positive and below 2**40")
    need(schedule.tile % schedule.row_step == 0, "tile must be a multiple of lanes")
    need(0 < schedule.strip < 2**40, "strip must be positive and below 2**40")
    need(
        not schedule.stream or bool(nest.stored_runs(schedule)),
        "stream needs rows that are stored without gaps",
    )
    orders = _orders(nest, schedule)
    need(bool(orders), "this choice of row and outer axes would change how the passes round")
    need(schedule.order in orders, f"order must be {' or '.join(x or 'none' for x in orders)} here")
    strategies = _strategies(nest, schedule, target)
    choices = ", ".join(f"{name or 'none'}{f' with run = {run}' if run else ''}" for name, run in strategies)
    need((schedule.strategy, schedule.run) in strategies, f"strategy must be one of: {choices}")
