"""Which schedules a nest can run under on a GPU, and the choice among them.

Neighbouring threads lie along the axis that is innermost in the result, so that their stores coalesce.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from resample_ir.ir.late.maths import Flag, cheapest, divided_up, least, most, pick
from resample_ir.ir.late.numbers import to_float
from resample_ir.ir.loops.nest import MOST_UNROLLED_CHANNELS, Access, Nest
from resample_ir.ir.loops.program import ReadSampled, Scattered
from resample_ir.ir.loops.schedule import GPU_STRIP, GPU_TILE, Channels, Order, Schedule
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS, Target
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.support.errors import ResampleError

_SHARED_BYTES = 24 * 1024  # for each block, so that several fit a multiprocessor
_STAGING_COST = 12  # of the barriers and the trip through shared memory, in taps for each output
_SECTOR = 32  # bytes, the least that memory delivers
_MOST_LOADS = 128  # unrolled in a thread: more would leave too few registers for other threads
_FEWEST_THREADS = 2**15  # a thread takes on several outputs only while this many threads remain


def choose(nest: Nest, target: Target, threads: int) -> Callable[[], Schedule]:
    """As on a CPU."""
    schedules, legal = zip(*_shortlist(nest), strict=True)
    winner = 0 if nest.scatter else cheapest([_rank(nest, schedule) for schedule in schedules], legal)
    return lambda: schedules[winner]


def candidates(nest: Nest) -> list[Schedule]:
    return [schedule for schedule, is_legal in _shortlist(nest) if is_legal]


def _shortlist(nest: Nest) -> Iterator[tuple[Schedule, Flag]]:
    if nest.scatter:
        yield _scatter(nest), True
        return
    rows = list(_rows(nest))
    for row in rows:
        yield from ((replace(row, lanes=lanes, tile=lanes), fits) for lanes, fits in _lane_counts(nest, row))
    for row in rows:
        yield from ((x, True) for x in (_staged(nest, row) if row.channels is not Channels.BLOCKED else ()))


def check_schedule(nest: Nest, schedule: Schedule, target: Target) -> None:
    """Refuse a schedule, written by hand, that is not one of the candidates. A stage may be made shorter."""
    legal = [replace(x, run=x.run and int(x.run), strip=int(x.strip)) for x in candidates(nest)]
    runs = {replace(x, run=None): range(1, x.run + 1) if x.run else [None] for x in legal}
    if schedule.run not in runs.get(replace(schedule, run=None), ()):
        choices = "".join(f"\n  {_brief(x)}" for x in legal)
        raise ResampleError(f"on a GPU the schedule must be one of these:{choices}")


def _brief(schedule: Schedule) -> str:
    plain = Schedule(row=-1, lanes=0, tile=0)
    given = ((name, value) for name, value in vars(schedule).items() if value != getattr(plain, name))
    return "{" + ", ".join(f"{name} = {list(x) if isinstance(x, tuple) else x}" for name, x in given) + "}"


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


def _lane_counts(nest: Nest, schedule: Schedule) -> Iterator[tuple[int, Flag]]:
    """A count must divide the row, so that no vector has to step back out of its alignment."""
    yield 1, True
    widest = max(store.dtype.itemsize for store in nest.stores)
    for lanes in (n for n in (2, 4, 8, 16) if n * widest <= WIDEST_GPU_ACCESS):
        loads = lanes * nest.bundle(schedule) * _taps(nest)
        yield lanes, (nest.extents[schedule.row] % lanes == 0) & (loads <= _MOST_LOADS)


def _taps(nest: Nest) -> int:
    """The source elements that one output reads."""
    sampled = (step.action.op.most_taps for step in nest.program if isinstance(step.action, ReadSampled))
    return most(math.prod(table.taps for table in nest.tables.values()), sum(sampled))


def _staged(nest: Nest, schedule: Schedule) -> Iterator[Schedule]:
    resampling = nest.resampling
    if resampling is None or len(nest.tables) < 2 or resampling.combine is Combine.ARGMAX:
        return
    if any(table.narrowing is Narrowing.TRUNCATE for table in nest.tables.values()):
        return  # a stage adds up the weights of taps that meet, and two taps need no stage
    for axis in resampling.ordered_passes[-1:] or nest.tables:
        # A tile's other axis is a resampled one if it can be, since those rows share their source.
        outer = sorted(schedule.outer, key=lambda x: (x == axis, x in nest.tables))
        order, across = (Order.ROW_LAST, GPU_STRIP) if axis == schedule.row else (Order.ROW_FIRST, GPU_TILE)
        room = _SHARED_BYTES // (across * nest.bundle(schedule) * resampling.dtype.itemsize)
        run = least(room, _window(nest, axis, GPU_TILE * GPU_STRIP // across))
        yield replace(schedule, outer=tuple(outer), order=order, run=run, tile=GPU_TILE, strip=GPU_STRIP)


def _window(nest: Nest, axis: int, outputs: int) -> int:
    """About how many source positions that many neighbouring outputs read."""
    table = nest.tables[axis]
    return least(divided_up((outputs - 1) * table.extent, table.size) + table.reach + 1, table.extent)


def _rank(nest: Nest, schedule: Schedule) -> float:
    """About the loads and instructions for each output. Only the order matters."""
    bundle, lanes = nest.bundle(schedule), schedule.lanes
    taps: float = to_float(_taps(nest))
    if (axis := schedule.staged_axis) is not None:
        table, along = nest.tables[axis], schedule.tile if axis == schedule.row else schedule.strip
        earlier = taps / table.taps * _window(nest, axis, along) / least(along, table.size)
        taps = earlier + table.reach + _STAGING_COST
    cost = taps * (1 + 1 / _sharing_outputs(nest, schedule)) + 1 / lanes
    sources = nest.resampling.loads if nest.resampling else ()
    cost += sum(_spread(nest, x, schedule) for x in (*nest.stores, *nest.loads, *sources))
    depth = most(1 if schedule.channel is None else nest.extents[schedule.channel], 1)
    repeats = divided_up(depth, bundle) * bundle / depth
    starved = math.prod(nest.extents) < _FEWEST_THREADS * bundle * lanes
    return cost * repeats * pick(starved, bundle * lanes, 1)


def _sharing_outputs(nest: Nest, schedule: Schedule) -> int:
    """How many of a thread's outputs have the same taps or coordinates, which are worked out once."""
    if nest.images:
        return nest.bundle(schedule) if nest.shares_coordinates(schedule) else 1
    return nest.bundle(schedule) * (1 if schedule.row in nest.tables else schedule.lanes)


def _spread(nest: Nest, access: Access, schedule: Schedule) -> float:
    """The memory that a warp touches for an access, in units of what it uses."""
    size, bundle = access.dtype.itemsize, nest.bundle(schedule)
    used = size * (1 if access.channel_step(schedule) is None else bundle)
    short = most(GPU_TILE / nest.extents[schedule.row] - 1, 0.0) if schedule.order else 0
    return most(least(abs(access.strides[schedule.row]), _SECTOR) / used, 1.0) + short
