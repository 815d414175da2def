"""The ways in which a CPU can resample a row, and when each is legal."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import TypeAlias

from resample_ir.ir.late.maths import Flag, Int
from resample_ir.ir.loops.nest import Nest, SeparableSource, Table
from resample_ir.ir.loops.pixels import BytePixels
from resample_ir.ir.loops.schedule import Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import Target
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.ir.types import DType

# A schedule, and whether it is legal in vectors of so many lanes.
Way: TypeAlias = tuple[Schedule, Callable[[Int], Flag]]

_MOST_SHUFFLED_TAPS = 6


def orders(nest: Nest, schedule: Schedule) -> list[Order | None]:
    passes = nest.resampling.ordered_passes if nest.resampling else []
    if schedule.row not in nest.tables:
        return [] if nest.resampling and nest.resampling.needs_two_passes else [None]
    found: list[Order | None] = [Order.ROW_LAST] if not passes or passes[0] != schedule.row else []
    if schedule.outer and schedule.outer[-1] in nest.tables and (not passes or passes[0] == schedule.row):
        found.append(Order.ROW_FIRST)
        if nest.byte_pixels(schedule) and not nest.tables[schedule.row].selects:
            found.append(Order.ROW_INLINE)
    return found


def strategies(nest: Nest, schedule: Schedule, target: Target) -> Iterator[Way]:
    """`schedule`, which has its order, with each strategy that may suit it."""
    if nest.resampling is None or schedule.row not in nest.tables:
        yield schedule, _always
    elif schedule.channels is Channels.VECTOR:
        yield schedule.but(strategy=Strategy.BROADCAST), _always
    else:
        if schedule.order is not Order.ROW_INLINE:
            ways = _for_pixels if schedule.channels is Channels.FLAT else _for_planes
            yield from ways(nest.resampling, schedule, target)
        if (pixels := nest.byte_pixels(schedule)) and target.permutes:
            yield from _for_bytes(nest.resampling, schedule, pixels, target)


def _always(lanes: Int) -> Flag:
    return True


def _for_planes(source: SeparableSource, schedule: Schedule, target: Target) -> Iterator[Way]:
    table, block = source.tables[schedule.row], schedule.block(target)
    ways = list(_lane_by_lane(source, schedule, target))
    yield from ways
    for_ends = [way for way in ways if way[0].strategy is Strategy.PERMUTE] or ways
    for period, (way, is_legal) in product(_periods(source, schedule), for_ends):
        yield way.but(period=period), partial(_slides, source, way, period, is_legal)
    if table.narrowing is not Narrowing.ROUND:  # the others buffer bytes, and this buffers 16 bits
        return
    if table.rounds:
        for run in (run for run in target.byte_runs if run <= 4 * block <= 4 * target.lanes):
            yield schedule.but(strategy=Strategy.QUADS, run=run), partial(_quads_fit, table, run)
    if source.combine is Combine.SUM and not table.selects:
        runs = (run for run in ((2, 4) if table.rounds else (4, 8)) if run <= block)
        yield from ((schedule.but(strategy=Strategy.DOT, run=run), _always) for run in runs)


def _lane_by_lane(source: SeparableSource, schedule: Schedule, target: Target) -> Iterator[Way]:
    table, block = source.tables[schedule.row], schedule.block(target)
    yield schedule.but(strategy=Strategy.GATHER), _always
    in_words = source.dtype.itemsize == 4 or (source.dtype is DType.F64 and source.sums_floats)
    if target.permutes and not table.rounds and in_words and block <= target.lanes:
        for run in (registers * target.lanes for registers in (1, 2, 3, 4)):
            yield schedule.but(strategy=Strategy.PERMUTE, run=run), partial(_block_fits, table, block, run)


def _periods(source: SeparableSource, schedule: Schedule) -> tuple[int, ...]:
    table = source.tables[schedule.row]
    if schedule.channel is not None or source.combine is Combine.ARGMAX or table.rounds:
        return ()
    if table.resizes:  # only by chance would it keep its length, which is not worth a kernel
        return () if table.selects else (2,)
    return 1, 2


def _slides(
    source: SeparableSource, schedule: Schedule, period: int, suits_ends: Callable[[Int], Flag], lanes: Int
) -> Flag:
    if source.is_read_in_place(schedule) and source.loads[0].pattern_in(schedule).step != 1:
        return False
    start, stop = source.tables[schedule.row].regular_outputs(period)
    return suits_ends(lanes) & (stop - start >= 2 * schedule.lanes)


def _halves(table: Table, lanes: Int) -> Flag:
    start, stop = table.regular_outputs(2)
    return (
        (stop - start == table.size)
        & (table.extent == 2 * table.size)
        & (table.taps == 2)
        & (table.reach == 2)
        & table.averages
    )


def _quads_fit(table: Table, run: int, lanes: Int) -> Flag:
    return table.span(lanes, run // 4, firsts_only=True) + 3 <= run


def _block_fits(table: Table, block: int, run: int, lanes: Int) -> Flag:
    return table.span(lanes, block) <= run


def _for_pixels(source: SeparableSource, schedule: Schedule, target: Target) -> Iterator[Way]:
    if source.sums_floats and source.dtype is DType.F32 and not source.tables[schedule.row].selects:
        yield schedule.but(strategy=Strategy.PIXELS), lambda lanes: lanes >= 4


def _for_bytes(
    source: SeparableSource, schedule: Schedule, pixels: BytePixels, target: Target
) -> Iterator[Way]:
    table, row_bytes = source.tables[schedule.row], pixels.span(source.lengths[schedule.row])
    shuffle = schedule.but(strategy=Strategy.SHUFFLE)
    if not (table.selects or table.rounds) or table.narrowing is Narrowing.TRUNCATE:
        return
    if not source.is_read_in_place(shuffle):
        return

    def windows_fit(run: int, outputs: int, share: int, lanes: Int) -> Flag:
        window = target.shuffled_bytes(run)
        fits = pixels.span(table.leap(share - 1) + table.reach) <= window
        return fits & (table.reach <= _MOST_SHUFFLED_TAPS) & (row_bytes >= window) & (lanes >= outputs)

    for run in sorted({16, 4 * target.lanes}):
        outputs = run if table.selects else run // 4
        counts = (1,) if run not in target.byte_runs else (4, 3, 2, 1) if table.selects else (2, 1)
        # Of the counts that give a window the same share of pixels, the last is kept, which is the least.
        by_share = {pixels.in_window(outputs, n): n for n in counts}
        for share, windows in by_share.items():
            yield shuffle.but(run=run, windows=windows), partial(windows_fit, run, outputs, share)
    if table.rounds and pixels.step == pixels.channels:
        yield schedule.but(strategy=Strategy.HALVE), partial(_halves, table)
    if schedule.order is Order.ROW_FIRST and table.rounds and table.narrowing is Narrowing.ROUND:
        yield schedule.but(strategy=Strategy.BAND), lambda lanes: (lanes >= 4) & (row_bytes >= 16)
