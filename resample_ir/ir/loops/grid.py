"""How a scheduled nest is cut into the blocks of a GPU's launch."""

import math

from resample_ir.ir.late.maths import Int, divided_up, rounded_up
from resample_ir.ir.loops.nest import Nest
from resample_ir.ir.loops.schedule import Channels, Order, Schedule
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.tables.recipes import Combine

WARP, BLOCK_THREADS = 32, 256
TEAM_ACROSS_WARPS = BLOCK_THREADS // WARP  # it has one thread of each warp. Larger teams are neighbours
TAP_GROUP = 4  # a loop takes so many taps at a time, so that their loads are in flight together


def loops_over_channels(schedule: Schedule) -> bool:
    return schedule.channel is not None and schedule.channels is Channels.LOOP


def step_counts(nest: Nest, schedule: Schedule) -> dict[int, Int]:
    """By loop axis: how many threads or teams lie along it or, with a stage, blocks."""
    steps = dict.fromkeys(schedule.outer, 1)
    if schedule.order:
        steps[schedule.outer[-1]] = schedule.strip
    if schedule.channels is Channels.BLOCKED:
        assert schedule.channel is not None
        steps[schedule.channel] = nest.bundle(schedule)
    steps[schedule.row] = schedule.tile
    return {axis: divided_up(nest.extents[axis], step) for axis, step in steps.items()}


def item_count(nest: Nest, schedule: Schedule) -> Int:
    """An item is the work of a thread, of a team or, with a stage, of a block."""
    steps = math.prod(step_counts(nest, schedule).values())
    return steps // schedule.strip if nest.scatter else steps


def block_count(nest: Nest, schedule: Schedule) -> Int:
    if schedule.order:
        return item_count(nest, schedule)
    blocks = divided_up(item_count(nest, schedule), BLOCK_THREADS // (schedule.team or 1))
    return blocks if schedule.parts is None else blocks * schedule.parts


def team_members(schedule: Schedule) -> Int:
    """In all its blocks. It is a power of two."""
    return (schedule.team or 1) * (1 if schedule.parts is None else schedule.parts)


def phase_count(nest: Nest, schedule: Schedule) -> int:
    """The launches of one nest. Blocks that share a sum leave their parts of it for the next."""
    if schedule.parts is None:
        return 1
    return 1 + (sum(isinstance(step.action, Reduction) for step in nest.program) or 1)


def pass_order(nest: Nest, schedule: Schedule) -> list[int]:
    """The resampled axes, first to last. The innermost goes first, unless rounding or a stage decides."""
    assert nest.resampling
    axes = list(nest.tables) if nest.resampling.ordered_passes else sorted(nest.tables, reverse=True)
    return sorted(axes, key=lambda axis: axis == schedule.staged_axis)


def share_bits(nest: Nest, schedule: Schedule) -> dict[int, Int]:
    """For each pass, the logarithm of how many threads could share its taps. Only the last may round."""
    *earlier, last = pass_order(nest, schedule)
    shared = [last] if any(nest.tables[axis].rounds for axis in earlier) else [*earlier, last]
    return {axis: divided_up(nest.tables[axis].taps, TAP_GROUP).bit_length() - 1 for axis in shared}


def blended_values(nest: Nest, schedule: Schedule) -> int:
    """How many numbers a blend has at one position: one for each channel, and for an argmax another."""
    assert nest.resampling
    return nest.bundle(schedule) * (2 if nest.resampling.combine is Combine.ARGMAX else 1)


def stage_shape(nest: Nest, schedule: Schedule) -> tuple[Int, Int]:
    """The rows and columns that a block holds in shared memory, for each of `blended_values`."""
    if schedule.order is Order.ROW_FIRST:
        return nest.tables[schedule.outer[-1]].span(1, schedule.strip), schedule.tile
    span, packed = nest.tables[schedule.row].span(1, schedule.tile), schedule.run or 1
    return schedule.strip, rounded_up(span + (packed - 1), packed)  # it starts on a whole vector
