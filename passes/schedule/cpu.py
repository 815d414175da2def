"""Which schedules a nest can run under on a CPU, and the choice among them.

The shortlist depends only on the class of the nest. Which of its entries are legal, and what they cost, is
late, and so is the choice. It is a function of the sizes alone, and never of what has been compiled.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from resample_ir.ir.late.maths import Flag, Int, cheapest, pick
from resample_ir.ir.loops.nest import MOST_PACKED_STEP, MOST_UNROLLED_CHANNELS, Access, Nest
from resample_ir.ir.loops.schedule import BYTEWISE, UNROLLED, Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.tables.recipes import Combine
from resample_ir.passes.schedule.costs import Costs, lane_count
from resample_ir.passes.schedule.strategies import orders, strategies
from resample_ir.passes.schedule.tasks import divided
from resample_ir.support.errors import ResampleError

_PARALLEL_CYCLES = 150_000  # below this, waking a thread costs about what it saves
_PARALLEL_VALUES = 40_000  # of a scatter
_SURELY_CACHED_BYTES, _SELDOM_CACHED_BYTES = 4 << 20, 24 << 20
_STREAMED_LINE_CYCLES = 12  # a kernel that works longer on each line of its result never waits for memory
_MOST_OVERLAP = 0.35  # the share of a row that wide vectors may compute twice
_MOST_LANES = 64


class Candidate(NamedTuple):
    schedule: Schedule  # with the whole row as one tile. Its lanes may be late
    is_legal: Flag
    cost: float


def choose(nest: Nest, target: Target, threads: int) -> Callable[[], Schedule]:
    """Weigh the shortlist. The result branches on the winner, so it is for a scope of its own to call."""
    if nest.scatter:
        return lambda: _in_order(nest, target, threads if math.prod(nest.extents) > _PARALLEL_VALUES else 1)
    listed = list(shortlist(nest, target))
    winner = cheapest([x.cost for x in listed], [x.is_legal for x in listed])
    return partial(_finished, nest, listed, winner, target, threads)


def _finished(nest: Nest, listed: list[Candidate], winner: Int, target: Target, threads: int) -> Schedule:
    best, _, cost = listed[winner]
    best = best.but(lanes=int(best.lanes))
    best = best.but(stream=_streams(nest, best, cost, target))
    return divided(nest, best, pick(cost > _PARALLEL_CYCLES, threads, 1), target)


def fall_back(nest: Nest, target: Target, threads: int) -> Callable[[], Schedule]:
    """A schedule that suits every size, for code that must be complete before any size is known."""
    threads = pick(math.prod(nest.extents) > _PARALLEL_VALUES, threads, 1)
    if nest.scatter:
        return lambda: _scatter_schedules(nest, target, lanes=1)[-1].but(parallel=threads > 1)
    passes = nest.resampling.ordered_passes[-1:] if nest.resampling else []
    axes = [axis for axis in nest.store.inward(nest.axes) if axis != nest.reduces] or [_spare_axis(nest)]
    channel, channels = nest.reduces, Channels.LOOP
    depth = nest.extents[axes[0]]
    interleaved = axes[0] not in nest.tables and isinstance(depth, int) and depth <= MOST_UNROLLED_CHANNELS
    if channel is None and len(axes) > 1 and interleaved:
        channel, channels = axes.pop(0), Channels.UNROLLED
    row = next(iter([*passes, *(axis for axis in axes if axis in nest.tables), *axes]))
    outer = tuple(axis for axis in reversed(axes) if axis != row)
    schedule = Schedule(outer=outer, row=row, channel=channel, channels=channels, lanes=1, tile=1)
    if row in nest.tables:
        schedule = schedule.but(order=Order.ROW_LAST, strategy=Strategy.GATHER)
    return lambda: divided(
        nest, schedule.but(lanes=target.lanes if nest.extents[row] >= target.lanes else 1), threads, target
    )


def _spare_axis(nest: Nest) -> int:
    return next(axis for axis in range(len(nest.extents)) if axis != nest.reduces)


def _in_order(nest: Nest, target: Target, threads: int) -> Schedule:
    """The first that leaves a plane for each thread."""
    *looped, plain = _scatter_schedules(nest, target)
    for schedule in looped:
        if (
            math.prod(nest.extents[axis] for axis in schedule.outer if nest.store.moves_along(axis))
            >= threads
        ):
            return schedule.but(parallel=threads > 1)
    return plain.but(parallel=threads > 1)


def _scatter_schedules(nest: Nest, target: Target, lanes: int | None = None) -> list[Schedule]:
    """Threads share out whole planes, and each gets its values in one order. The last has no channels."""
    *outer, row = nest.axes or [0]
    planes = [axis for axis in outer if nest.store.moves_along(axis)]
    within = [axis for axis in outer if axis not in planes]
    strip, lanes = nest.extents[within[-1]] if within else 1, lanes or lane_count(nest.extents[row], target)
    plain = Schedule(outer=(*planes, *within), row=row, lanes=lanes, tile=2**32, strip=strip)
    looped = (plain.but(outer=tuple(x for x in plain.outer if x != c), channel=c) for c in reversed(planes))
    return [*filter(nest.shares_coordinates, looped), plain]


def sensible_rows(nest: Nest, target: Target) -> list[Schedule]:
    """Each choice of a row and its channels that has a legal order."""
    rows = [row for row in _rows(nest, target) if orders(nest, row)]
    if nest.images and nest.reduces is None:  # other channels would only compete for registers and cache
        return [row for row in rows if row.channel is None or nest.shares_coordinates(row)]
    return rows


def shortlist(nest: Nest, target: Target) -> Iterator[Candidate]:
    """It leaves out the rows that never win, since every plan weighs all that it has."""

    def is_packed(row: Schedule, accesses: Iterable[Access]) -> bool:
        return row.lanes > 1 and all(x.pattern_in(row).step is not None for x in accesses)

    rows = sensible_rows(nest, target)
    whole = [row for row in rows if row.lanes == target.lanes and is_packed(row, nest.accesses)]
    if whole and not nest.pools_bins:  # beside those, one that stores lane by lane
        rows = [row for row in rows if is_packed(row, nest.stores)]
    flat = [row for row in whole if row.channels is Channels.FLAT and target.permutes]
    if flat:  # and beside flat pixels, all but the same row with its channels sorted
        rows = [
            x for x in rows if (x.row, x.channel) == (flat[0].row, flat[0].channel) and x.channels in UNROLLED
        ]
    return candidates(nest, rows, target)


def candidates(nest: Nest, rows: Iterable[Schedule], target: Target) -> Iterator[Candidate]:
    for row in rows:
        costs = Costs(nest, row, target)
        for order in orders(nest, row):
            for schedule, is_legal in strategies(nest, row.but(order=order), target):
                lanes = _widened(nest, schedule, target)
                if (legal := is_legal(lanes)) is not False:
                    yield Candidate(schedule.but(lanes=lanes), legal, costs.cycles(schedule))


def _widened(nest: Nest, schedule: Schedule, target: Target) -> Int:
    """Four registers to a vector: to fill one with narrow types, to overlap reductions, or for channels."""
    across = schedule.channel if schedule.channels is Channels.VECTOR else None
    length, lanes = nest.extents[schedule.row if across is None else across], 4 * target.lanes
    lanes = min(2 * lanes, _MOST_LANES) if nest.pools_bins else lanes
    fits = (length >= lanes) & (-length % lanes <= length * _MOST_OVERLAP)
    if schedule.strategy in BYTEWISE or (nest.pools_bins and across is not None):
        return pick(fits, lanes, pick(length >= lanes // 2, max(lanes // 2, schedule.lanes), schedule.lanes))
    narrow = all(x.dtype.itemsize <= 2 or x.pattern_in(schedule).step == 0 for x in nest.accesses)
    pays = narrow or (across is None) != (nest.reduces is None)
    possible = not nest.images and (
        across is not None or schedule.order is not Order.ROW_LAST or bool(schedule.period)
    )
    steps = (x.pattern_in(schedule).step for x in (*nest.stores, *nest.loads))
    if not (schedule.lanes == target.lanes and pays and possible and None not in steps):
        return schedule.lanes
    return pick(fits, lanes, schedule.lanes)


def _rows(nest: Nest, target: Target) -> Iterator[Schedule]:
    """Each sensible choice of a row and its channels, with the whole row as one tile."""
    inward = [x.inward(filter(x.moves_along, nest.axes)) for x in nest.accesses]
    rows = [*(axis for axes in inward for axis in axes[:2]), *nest.tables]
    rows = [axis for axis in dict.fromkeys(rows) if axis != nest.reduces]
    rows = rows or [_spare_axis(nest)]
    innermost = [axes[0] for axes in inward if axes and axes[0] not in nest.tables]
    # Any axis of a sampled image may be the one whose positions share their coordinates.
    sampled = [load for image in nest.images for load in image.loads]
    innermost += [
        x for x in nest.axes if x not in nest.tables and any(load.moves_along(x) for load in sampled)
    ]
    outward = nest.store.inward(nest.axes[::-1])[::-1]
    for row in rows:
        for channel in dict.fromkeys([None, *innermost] if nest.reduces is None else [nest.reduces]):
            others = (axis for axis in outward if axis not in (row, channel))
            # Consecutive positions of a resampled axis share source rows, so it is walked innermost.
            outer = sorted(others, key=lambda axis: axis in nest.tables)
            for channels in _channel_modes(nest, row, channel) if channel != row else ():
                along = channel if channel is not None and channels is Channels.VECTOR else row
                lanes = lane_count(nest.extents[along], target)
                yield Schedule(
                    outer=tuple(outer), row=row, channel=channel, channels=channels, lanes=lanes,
                    tile=nest.extents[row],
                )  # fmt: skip


def _channel_modes(nest: Nest, row: int, channel: int | None) -> list[Channels]:
    if channel is None or nest.extents[channel] == 0:
        return [Channels.LOOP]
    few = bool(nest.extents[channel] <= MOST_UNROLLED_CHANNELS)
    # The last block steps back, and a reduction would count the channels that it repeats.
    blocks = [Channels.BLOCKED] if nest.images and nest.reduces is None and not few else []
    flat = [Channels.FLAT] if few and _lies_flat(nest, row, channel) else []
    return [Channels.UNROLLED if few else Channels.LOOP, Channels.VECTOR, *blocks, *flat]


def _lies_flat(nest: Nest, row: int, channel: int) -> bool:
    """Whether the row is resampled from interleaved pixels."""
    if nest.resampling is None or row not in nest.tables or nest.resampling.combine is Combine.ARGMAX:
        return False
    interleaved = (x.step(channel, 1) and x.step(row, MOST_PACKED_STEP) for x in nest.resampling.loads)
    return any(interleaved) and bool(nest.extents[channel] > 1)


def _streams(nest: Nest, schedule: Schedule, cost: float, target: Target) -> bool:
    """A cached result is quicker to store and to use, while it fits. Streaming is measured only on x86."""
    if not target.is_x86 or (result := sum(map(nest.bytes_of, nest.stores))) <= _SURELY_CACHED_BYTES:
        return False
    hidden = cost > result / CACHE_LINE * _STREAMED_LINE_CYCLES
    large = hidden | (result + sum(map(nest.bytes_of, nest.loads)) > _SELDOM_CACHED_BYTES)
    length = nest.extents[schedule.row] * nest.store.strides[schedule.row]
    return nest.can_stream(schedule) and bool(large & (length >= 8 * CACHE_LINE))


def check_schedule(nest: Nest, schedule: Schedule, target: Target) -> None:
    """Refuse a schedule, written by hand, that would compute something else or leave its buffers."""

    def need(holds: bool, otherwise: str) -> None:
        if not holds:
            raise ResampleError(otherwise)

    if nest.scatter:
        is_fixed = schedule.but(parallel=False) in _scatter_schedules(nest, target)
        need(is_fixed, "a scatter stores in order, so its schedule is fixed")
    channel = schedule.channel
    placed = [*schedule.outer, schedule.row, *([] if channel is None else [channel])]
    valid = len(set(placed)) == len(placed) and set(nest.axes) <= set(placed) <= set(range(len(nest.extents)))
    need(valid, f"outer, row and channel must name each of the loop axes {nest.axes} once")
    need(nest.reduces in (None, channel), f"channel must be {nest.reduces}, the axis that is reduced")
    need(channel not in nest.tables, f"channel cannot be {channel}, which is resampled")
    modes = dict.fromkeys([Channels.LOOP, *_channel_modes(nest, schedule.row, channel)])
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
        not schedule.stream or nest.can_stream(schedule),
        "stream needs rows that are stored without gaps",
    )
    allowed = orders(nest, schedule)
    need(bool(allowed), "this choice of row and outer axes would change how the passes round")
    need(schedule.order in allowed, f"order must be {' or '.join(x or 'none' for x in allowed)} here")
    plain = schedule.but(strategy=None, run=None, windows=None, period=None)
    legal = [x for x, is_legal in strategies(nest, plain, target) if is_legal(schedule.lanes)]
    need(
        schedule in legal, f"strategy must be one of: {', '.join(map(_spelled, legal)) or 'none suits here'}"
    )


def _spelled(schedule: Schedule) -> str:
    options = [
        f"{name} = {value}" for name in ("run", "windows", "period") if (value := getattr(schedule, name))
    ]
    return f"{schedule.strategy or 'none'}{' with ' * bool(options)}{' and '.join(options)}"
