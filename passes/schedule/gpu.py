"""Which schedules a nest can run under on a GPU, and the choice among them.

Neighbouring threads lie along the axis that is innermost in the result, so that their stores coalesce.
"""

import math
from collections.abc import Callable, Iterator

from resample_ir.ir.late.maths import Flag, Int, cheapest, divided_up, least, most, surely
from resample_ir.ir.loops import grid
from resample_ir.ir.loops.grid import BLOCK_THREADS, TAP_GROUP, TEAM_ACROSS_WARPS, WARP
from resample_ir.ir.loops.nest import MOST_UNROLLED_CHANNELS, Nest
from resample_ir.ir.loops.program import Scattered, reads_own_position
from resample_ir.ir.loops.schedule import Channels, Order, Schedule
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS, Target
from resample_ir.passes.schedule.gpu_costs import FULL_CARD, MULTIPROCESSORS, cycles, shared_bytes, taps_of
from resample_ir.support.errors import ResampleError

_MOST_SHARED_BYTES = 47 << 10  # a block has 48 KiB, and each part of that is rounded up
_MOST_LOADS = 128  # unrolled in a thread: more would leave too few registers for other threads
_MOST_VALUES = 16  # that a thread of a staged block blends at once
_FEWEST_SHARED_TERMS = 64
_ENOUGH_OUTPUTS = MULTIPROCESSORS * BLOCK_THREADS * MOST_UNROLLED_CHANNELS  # to need no teams
_ROW_FIRST_STRIPS = (8, 16, 32)
_ROW_LAST_TILES = ((16, 8), (32, 4), (32, 8), (32, 16))  # threads along the row, and rows


def choose(nest: Nest, target: Target, threads: int) -> Callable[[], Schedule]:
    """As on a CPU."""
    schedules, legal = zip(*_shortlist(nest), strict=True)
    winner = 0 if nest.scatter else cheapest([cycles(nest, schedule) for schedule in schedules], legal)
    return lambda: schedules[winner]


def candidates(nest: Nest) -> list[Schedule]:
    return [_settled(schedule) for schedule, is_legal in _shortlist(nest) if is_legal]


def _settled(schedule: Schedule) -> Schedule:
    return schedule.but(
        strip=int(schedule.strip), parts=None if schedule.parts is None else int(schedule.parts)
    )


def check_schedule(nest: Nest, schedule: Schedule, target: Target) -> None:
    """Refuse a schedule, written by hand, that is not one of the candidates."""
    legal = candidates(nest)
    if schedule.but(blocks=None, threads=None) not in legal:
        choices = "".join(f"\n  {_brief(x)}" for x in legal)
        raise ResampleError(f"on a GPU the schedule must be one of these:{choices}")
    blocks = int(grid.block_count(nest, schedule))
    if schedule.blocks not in (None, blocks) or schedule.threads not in (None, BLOCK_THREADS):
        raise ResampleError(f"it has {blocks} blocks of {BLOCK_THREADS} threads; say so, or leave both out")


def _brief(schedule: Schedule) -> str:
    plain = Schedule(row=-1, lanes=0, tile=0)
    given = ((name, value) for name, value in vars(schedule).items() if value != getattr(plain, name))
    return "{" + ", ".join(f"{name} = {list(x) if isinstance(x, tuple) else x}" for name, x in given) + "}"


def _shortlist(nest: Nest) -> Iterator[tuple[Schedule, Flag]]:
    if nest.scatter:
        yield _scatter(nest), True
        return
    for row in _rows(nest):
        for lanes in _lane_counts(nest, row):
            fits = lanes * nest.bundle(row) * taps_of(nest) <= _MOST_LOADS
            yield row.but(lanes=lanes, tile=lanes), lanes == 1 or _divides_row(nest, row, lanes) & fits
        yield from _teams(nest, row)
        for staged, is_whole in () if nest.extents[row.row] <= MOST_UNROLLED_CHANNELS else _staged(nest, row):
            yield staged, is_whole & (shared_bytes(nest, staged) <= _MOST_SHARED_BYTES)


def _scatter(nest: Nest) -> Schedule:
    *outer, row = nest.axes or [0]
    action, within = nest.program[-1].action, [axis for axis in nest.axes if not nest.store.moves_along(axis)]
    assert isinstance(action, Scattered)
    strip = math.prod(nest.extents[axis] for axis in within) if action.in_order else 1
    return Schedule(outer=tuple(outer), row=row, lanes=1, tile=1, strip=strip)


def _rows(nest: Nest) -> Iterator[Schedule]:
    """Each choice of channels, with the row that is then innermost."""
    outward = sorted(nest.store.inward(nest.axes), key=lambda axis: not nest.store.moves_along(axis))
    channels = [None, *(axis for axis in outward if axis not in nest.tables and len(outward) > 1)]
    for channel in channels if nest.reduces is None else [nest.reduces]:
        row, *outer = [axis for axis in outward if axis != channel] or [_spare_axis(nest, channel)]
        depth = 0 if channel is None else nest.extents[channel]
        if 0 < depth <= MOST_UNROLLED_CHANNELS:
            mode = Channels.UNROLLED
        else:
            mode = Channels.LOOP if channel in (nest.reduces, *nest.halved_axes) else Channels.BLOCKED
        yield Schedule(outer=tuple(reversed(outer)), row=row, channel=channel, channels=mode, lanes=1, tile=1)


def _spare_axis(nest: Nest, channel: int | None) -> int:
    return next(axis for axis, extent in enumerate(nest.extents) if axis != channel and extent == 1)


def _shrinks(nest: Nest, axis: int) -> bool:
    table = nest.tables.get(axis)
    return table is not None and table.resizes and surely(table.extent > table.size)


def _lane_counts(nest: Nest, schedule: Schedule) -> list[int]:
    """In a row that shrinks, more than one would only spread a warp's loads over more cache lines."""
    if _shrinks(nest, schedule.row):
        return [1]
    widest = max(store.dtype.itemsize for store in nest.stores)
    return [n for n in (1, 2, 4, 8, 16) if n * widest <= WIDEST_GPU_ACCESS]


def _divides_row(nest: Nest, schedule: Schedule, lanes: int) -> Flag:
    """So no vector has to step back out of its alignment."""
    return lanes == 1 or nest.extents[schedule.row] % lanes == 0


def _teams(nest: Nest, schedule: Schedule) -> Iterator[tuple[Schedule, Flag]]:
    """They share a reduction or, without one, each output's taps."""
    if nest.reduces is not None and grid.loops_over_channels(schedule):
        terms: Int = nest.extents[nest.reduces]
        sharers = terms // TAP_GROUP
    elif nest.reduces is None and nest.tables and not grid.loops_over_channels(schedule):
        terms, sharers = taps_of(nest), 1 << sum(grid.share_bits(nest, schedule).values())
    else:
        return
    is_few = nest.reduces is not None or math.prod(nest.extents) < _ENOUGH_OUTPUTS
    if not surely(is_few & (terms >= _FEWEST_SHARED_TERMS)):
        return
    for size in TEAM_ACROSS_WARPS, WARP, BLOCK_THREADS:
        team = schedule.but(team=size)
        yield team, True
        wanted = least(divided_up(FULL_CARD, grid.block_count(nest, team)), 2 * sharers // size)
        parts = 1 << most(wanted, 1).bit_length() - 1
        yield team.but(parts=parts), parts > 1


def _staged(nest: Nest, schedule: Schedule) -> Iterator[tuple[Schedule, Flag]]:
    source = nest.resampling
    if source is None or len(nest.tables) < 2 or nest.reduces is not None:
        return
    if grid.loops_over_channels(schedule) or reads_own_position(source.program):
        return
    if all(table.selects for table in nest.tables.values()):
        return
    values = grid.blended_values(nest, schedule)
    widest = max(n for n in _lane_counts(nest, schedule) if n == 1 or n * values <= _MOST_VALUES)
    # Where rows shrink, the pass that can load whole vectors goes first and leaves less for the other.
    for axis in source.ordered_passes[-1:] or [schedule.row] * _shrinks(nest, schedule.row) or nest.tables:
        # A block's rows lie along a resampled axis, since those share their source.
        tiled = schedule.but(outer=tuple(sorted(schedule.outer, key=lambda x: (x == axis, x in nest.tables))))
        for lanes in dict.fromkeys([1, widest]):
            vectors, is_whole = tiled.but(lanes=lanes), _divides_row(nest, schedule, lanes)
            if axis != schedule.row:
                for strip in _ROW_FIRST_STRIPS:
                    yield vectors.but(order=Order.ROW_FIRST, tile=WARP * lanes, strip=strip), is_whole
                continue
            for run in _packed_runs(nest, values):
                for across, strip in _ROW_LAST_TILES:
                    staged = vectors.but(order=Order.ROW_LAST, run=run, tile=across * lanes, strip=strip)
                    yield staged, is_whole & (run == 1 or source.lengths[axis] % run == 0)


def _packed_runs(nest: Nest, values: int) -> list[int]:
    """How many neighbours in the source a thread may load at once."""
    assert nest.resampling
    size = max((load.dtype.itemsize for load in nest.resampling.loads), default=WIDEST_GPU_ACCESS)
    runs = [n for n in (8, 4, 2) if n * size <= WIDEST_GPU_ACCESS and n * values <= _MOST_VALUES]
    return [1, *runs[:1]]
