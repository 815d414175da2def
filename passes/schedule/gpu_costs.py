"""About how many cycles a nest takes on a GPU under a schedule. Only the order among schedules matters.

A multiprocessor issues four instructions a cycle, each for a warp. Beside that work, a block waits for memory
once for each load that depends on another, and only the other blocks on its multiprocessor hide those waits.
"""

import math
from typing import NamedTuple

from resample_ir.ir.late.maths import Int, clamped, divided_up, least, most, pick, rounded_up
from resample_ir.ir.late.numbers import to_float
from resample_ir.ir.loops import grid
from resample_ir.ir.loops.grid import BLOCK_THREADS, TAP_GROUP, TEAM_ACROSS_WARPS, WARP
from resample_ir.ir.loops.nest import MOST_PACKED_STEP, Access, Nest
from resample_ir.ir.loops.program import ReadSampled
from resample_ir.ir.loops.schedule import Order, Schedule
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS

MULTIPROCESSORS, _RESIDENT_BLOCKS, _SHARED_MEMORY = 132, 8, 228 << 10  # an H100's
FULL_CARD = MULTIPROCESSORS * _RESIDENT_BLOCKS
_LARGE = 1_000_000  # elements, from which on a launch must give every multiprocessor a block
_WAIT, _LAUNCH = 500, 4000  # cycles
_SETUP, _COORDINATES, _EXCHANGE = 40, 60, 16  # instructions
_LOADS_IN_FLIGHT = 16


class _Work(NamedTuple):
    """What a block's average thread does."""

    instructions: float
    waits: float


def cycles(nest: Nest, schedule: Schedule) -> float:
    blocks, resident = grid.block_count(nest, schedule), _RESIDENT_BLOCKS
    if schedule.order:
        resident = clamped(_SHARED_MEMORY // shared_bytes(nest, schedule), 1, resident)
    instructions, waits = (_staged if schedule.order else _team if schedule.team else _alone)(nest, schedule)
    issuing = divided_up(blocks, MULTIPROCESSORS) * instructions * (BLOCK_THREADS // WARP / 4)
    waiting = most(to_float(blocks) / (MULTIPROCESSORS * resident), 1.0) * (waits * _WAIT + 2 * instructions)
    total = issuing + waiting + _LAUNCH * grid.phase_count(nest, schedule)
    return total * pick((blocks < MULTIPROCESSORS) & (elements(nest) > _LARGE), 1000.0, 1.0)


def elements(nest: Nest) -> Int:
    """How many it reads or writes, whichever is more."""
    read = [
        least(x.extent, x.size * x.taps) if (x := nest.tables.get(n)) else e
        for n, e in enumerate(nest.extents)
    ]
    return most(math.prod(nest.extents), math.prod(read))


def taps_of(nest: Nest) -> Int:
    """The source elements that one output reads."""
    sampled = (step.action.op.most_taps for step in nest.program if isinstance(step.action, ReadSampled))
    return most(math.prod(table.taps for table in nest.tables.values()), sum(sampled))


def shared_bytes(nest: Nest, schedule: Schedule) -> Int:
    """A bound on those of a staged block, with the tables that it copies."""
    assert nest.resampling
    size, outputs = (
        nest.resampling.dtype.itemsize,
        {schedule.row: schedule.tile, schedule.outer[-1]: schedule.strip},
    )
    tables = (
        n * rounded_up(nest.tables[x].taps, TAP_GROUP) * (8 + size) + 8 * n
        for x, n in outputs.items()
        if x in nest.tables
    )
    return math.prod(grid.stage_shape(nest, schedule)) * grid.blended_values(nest, schedule) * size + sum(
        tables
    )


def _padded_taps(nest: Nest, axis: int) -> Int:
    taps = nest.tables[axis].taps
    unpadded = 2 if nest.tables[axis].resizes else TAP_GROUP
    return pick(taps <= unpadded, taps, rounded_up(taps, TAP_GROUP))


def _pace(nest: Nest, axis: int) -> float:
    """How far the source moves for each output."""
    return to_float(nest.tables[axis].extent) / nest.tables[axis].size if axis in nest.tables else 1.0


def _touching(gap: float) -> float:
    """A load or a store, whose neighbouring threads are `gap` bytes apart. Each cache line takes a turn."""
    return 2 + 2 * least(most(gap * (WARP / 128), 1.0), float(WARP))


def _moving(nest: Nest, access: Access, schedule: Schedule, lanes: int, gap: float) -> float:
    """The loads or stores of a vector of each channel."""
    size, step = access.dtype.itemsize, access.step(schedule.row, MOST_PACKED_STEP)
    is_packed = step == 1 or (step and access.channel_step(schedule))
    together = lanes if step == 0 else min(lanes, WIDEST_GPU_ACCESS // size) if is_packed else 1
    is_shared = schedule.channel is not None and not access.moves_along(schedule.channel)
    return (1 if is_shared else nest.bundle(schedule)) * lanes // together * _touching(gap)


def _finishing(nest: Nest, schedule: Schedule, along: int, pace: float) -> float:
    """The nest's own program, once. Neighbouring threads are `pace` positions apart `along` that axis."""
    lanes, outputs = schedule.lanes, schedule.lanes * nest.bundle(schedule)
    reduced = nest.reduces is not None and not nest.stores_reduced
    accesses = (*nest.loads, *(() if reduced else nest.stores))
    total = outputs * len(nest.program) + sum(
        _moving(nest, x, schedule, lanes, abs(x.strides[along]) * pace) for x in accesses
    )
    for image in nest.images:
        total += (lanes if nest.shares_coordinates(schedule) else outputs) * _COORDINATES
        # Threads are taken to sample neighbouring pixels.
        gaps = (
            most(abs(x.strides[along]), abs(x.strides[max(image.lengths)]) * (along == schedule.row))
            for x in image.loads
        )
        total += outputs * taps_of(nest) * sum(2 + _touching(gap * pace) for gap in gaps)
    return total


def _blending(nest: Nest, schedule: Schedule, axes: list[int], lanes: int, gap_of: dict[int, float]) -> _Work:
    """Those passes over the source, for one vector. `gap_of` has the positions between threads, by axis."""
    if nest.resampling is None:
        return _Work(0.0, 0.0)
    is_own = schedule.row in axes
    vectors, width = (lanes, 1) if is_own else (1, lanes)
    gaps = (
        (x, sum(abs(x.strides[axis]) * gap for axis, gap in gap_of.items())) for x in nest.resampling.loads
    )
    tap = sum(_moving(nest, x, schedule, width, gap) for x, gap in gaps)
    tap += width * nest.bundle(schedule) * len(nest.resampling.program)
    taps = to_float(math.prod(_padded_taps(nest, axis) for axis in axes))
    return _Work(
        vectors * taps * (tap + 1),
        1 + taps * vectors / pick(taps > _LOADS_IN_FLIGHT, 4.0, 4.0 * _LOADS_IN_FLIGHT),
    )


def _depth(nest: Nest, schedule: Schedule) -> float:
    if schedule.channel is None or not grid.loops_over_channels(schedule):
        return 1.0
    depth: float = to_float(nest.extents[schedule.channel])
    return depth


def _alone(nest: Nest, schedule: Schedule) -> _Work:
    row, lanes, depth = schedule.row, schedule.lanes, _depth(nest, schedule)
    gap_of, threads = {row: lanes * _pace(nest, row)}, divided_up(nest.extents[row], lanes)
    for axis in schedule.outer[-1:]:  # a warp that is longer than the row goes on in the next
        gap_of[axis] = pick(threads < WARP, _pace(nest, axis) / threads, 0.0)
    blend = _blending(nest, schedule, list(nest.tables), lanes, gap_of)
    each = blend.instructions + _finishing(nest, schedule, row, float(lanes))
    waits = blend.waits + len(nest.images) + depth / 4
    return _Work(_SETUP + 10 * len(nest.tables) + depth * each, waits + 1)


def _team(nest: Nest, schedule: Schedule) -> _Work:
    assert schedule.team
    members, row = grid.team_members(schedule), schedule.row
    are_neighbours = schedule.team != TEAM_ACROSS_WARPS
    merging = _SETUP + _EXCHANGE * schedule.team.bit_length()
    if nest.reduces is not None:
        along, terms = (
            nest.reduces if are_neighbours else row,
            divided_up(nest.extents[nest.reduces], members),
        )
        blend = _blending(nest, schedule, list(nest.tables), 1, {along: _pace(nest, along)})
        return _Work(
            merging + terms * (blend.instructions + _finishing(nest, schedule, along, 1.0)), 2 + terms / 4
        )
    bits = grid.share_bits(nest, schedule)
    gap_of = {next(iter(bits)): float(TAP_GROUP)} if are_neighbours else {row: _pace(nest, row)}
    blend, sharers = (
        _blending(nest, schedule, list(nest.tables), 1, gap_of),
        least(members, 2 << sum(bits.values())),
    )
    finishing = _finishing(nest, schedule, row, 0.0)
    return _Work(merging + finishing + blend.instructions / sharers, 3 + blend.waits / sharers)


def _staged(nest: Nest, schedule: Schedule) -> _Work:
    (*earlier, last), lanes, row = grid.pass_order(nest, schedule), schedule.lanes, schedule.row
    (rows, columns), values = grid.stage_shape(nest, schedule), grid.blended_values(nest, schedule)
    if schedule.order is Order.ROW_FIRST:
        filled, gap, cell = lanes, lanes * _pace(nest, row), values * _touching(4.0 * lanes)
    else:
        filled = schedule.run or 1
        gap, cell = (
            float(filled),
            values * lanes * (1 + _touching(4.0 * least(lanes * _pace(nest, row), 2.0))),
        )
    blend = _blending(nest, schedule, earlier, filled, {row: gap})
    fills = to_float(rows * columns) / (filled * BLOCK_THREADS)
    rounds = schedule.tile * schedule.strip / (lanes * BLOCK_THREADS)
    filling = blend.instructions + 15 + values * _touching(4.0 * filled)
    finishing = (
        15
        + _padded_taps(nest, last) * (cell + values * lanes)
        + _finishing(nest, schedule, row, float(lanes))
    )
    return _Work(
        2 * _SETUP + fills * filling + rounds * finishing,
        2 + math.ceil(fills) * (blend.waits - 0.5) + rounds / 2,
    )
