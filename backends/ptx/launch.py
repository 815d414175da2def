"""Splitting a nest that is scheduled for a GPU into a variant and its parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from resample_ir.backends.llvm.kernel.variant import Neighbours, SampledForm
from resample_ir.backends.llvm.plan.images import describe_images
from resample_ir.backends.llvm.plan.packing import Description, Packer, Place, Role
from resample_ir.backends.llvm.plan.tables import NativeTable, tables_of
from resample_ir.backends.llvm.plan.taps import MOST_UNROLLED_TAPS, dense_weights, pack_taps, tap_form
from resample_ir.backends.ptx.threads import BLOCK_THREADS, reciprocal
from resample_ir.backends.ptx.variant import GpuSeparableForm, GpuVariant, Pass
from resample_ir.ir.late.maths import divided_up, largest, least, most
from resample_ir.ir.late.numbers import gcd
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import Access, Nest, SeparableSource
from resample_ir.ir.loops.program import Pattern
from resample_ir.ir.loops.schedule import Channels, Order, Schedule
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS, Target
from resample_ir.ir.types import DType

MOST_BLOCKS = 2**31 - 1
MOST_32_BIT_OFFSET = 2**30  # which leaves room to add two


def describe_launch(
    recorder: Recorder, nest: Nest, schedule: Schedule, places: Sequence[Place], target: Target
) -> Description:
    """Its tasks are blocks, and its scratch memory is each block's shared memory."""
    blocked, tiled = schedule.channels is Channels.BLOCKED, schedule.order is not None
    outer = [*schedule.outer, *[schedule.channel] * blocked]
    packer = Packer(recorder, nest, places, outer, schedule.row, schedule.channel)
    steps: dict[Role, int] = {"x": schedule.tile}
    if blocked or tiled:
        steps[len(outer) - 1] = nest.bundle(schedule) if blocked else schedule.strip
    tasks = _add_counts(packer, steps)
    threads = tasks * BLOCK_THREADS if tiled else tasks // schedule.strip
    blocks = divided_up(threads, BLOCK_THREADS)
    packer.set(threads=threads, blocks=blocks, strip=schedule.strip)
    index = DType.I32 if most(threads * schedule.strip, _farthest(nest)) < MOST_32_BIT_OFFSET else DType.I64

    def pattern(access: Access, lanes: int = schedule.lanes) -> Pattern:
        return _aligned(nest, access, schedule, lanes, places[access.operand][1])

    variant = GpuVariant(
        **packer.common_fields(schedule, pattern),
        source=_source(packer, nest.resampling, schedule, index, pattern) if nest.resampling else None,
        images=tuple(map(_element_by_element, describe_images(packer, nest, schedule))),
        index=index,
        tiled=tiled,
        blocked=blocked,
    )
    return Description(variant, packer.arguments, least(blocks, MOST_BLOCKS), packer.scratch_bytes)


def _add_counts(packer: Packer, steps: dict[Role, int]) -> int:
    """How many steps there are along each axis. Gives their product."""
    roles = [role for role in packer.axes if role != "c"]
    counts = {role: divided_up(packer.extents[role], steps.get(role, 1)) for role in roles}
    for role, count in counts.items():
        multiplier, shift = reciprocal(count)
        packer.arguments.update(
            {("count", role): count, ("multiplier", role): multiplier, ("shift", role): shift}
        )
    return math.prod(counts.values())


def _farthest(nest: Nest) -> int:
    """A bound on every position and every byte offset, in operands and in tables."""
    lengths = list(nest.extents)
    for image in (*nest.images, *filter(None, [nest.resampling])):
        for axis, length in image.lengths.items():
            lengths[axis] = most(lengths[axis], length)
    spans = (
        sum(abs(x) * n for x, n in zip(access.strides, lengths, strict=True)) for access in nest.accesses
    )
    tables = (8 * table.size * table.reach for table in nest.tables.values())
    places = math.prod(nest.resampling.lengths.values()) if nest.resampling else 0
    return largest([*lengths, *spans, *tables, places, sum(n * stride for n, stride in nest.scatter)])


def _aligned(nest: Nest, access: Access, schedule: Schedule, lanes: int, start: int) -> Pattern:
    """The pattern, with what is known of each vector's address. Buffers start on a widest access."""
    pattern = access.pattern_in(schedule)
    own = (schedule.row, None if pattern.channel_step is None else schedule.channel)
    steps = [access.strides[schedule.row] * lanes, *(access.strides[x] for x in nest.axes if x not in own)]
    return pattern._replace(alignment=int(reduce(gcd, [start + access.offset, *steps], WIDEST_GPU_ACCESS)))


def _element_by_element(image: SampledForm) -> SampledForm:
    """A GPU cannot load neighbours as one, unless they are aligned; its caches make up for that."""
    return replace(image, neighbours=tuple(x and Neighbours(None, (0,), None) for x in image.neighbours))


def _source(
    packer: Packer,
    resampling: SeparableSource,
    schedule: Schedule,
    index: DType,
    pattern: Callable[[Access, int], Pattern],
) -> GpuSeparableForm:
    packer.add_source(resampling)
    roles = {axis: role for role, axis in packer.axes.items()}
    staged_axis = schedule.staged_axis
    axes = list(resampling.tables) if resampling.ordered_passes else sorted(resampling.tables, reverse=True)
    passes: list[Pass] = []
    for axis in (axis for axis in axes if axis != staged_axis):
        room = MOST_UNROLLED_TAPS // math.prod(earlier.taps.count or 1 for earlier in passes)
        table = tables_of(resampling)[axis]
        passes.append(Pass(roles[axis], tap_form(table, resampling.combine, room)))
        packer.set(f"pass.{roles[axis]}", **pack_taps(table, passes[-1].taps, resampling.dtype, index))
    staged = None
    if staged_axis is not None:
        table = tables_of(resampling)[staged_axis]
        staged = Pass(roles[staged_axis], tap_form(table, resampling.combine, most_unrolled=0))
        _add_stage(packer, table, schedule, resampling.dtype, index)
    return GpuSeparableForm(
        program=resampling.program,
        loads=tuple(
            pattern(x, 1 if schedule.row in resampling.tables else schedule.lanes) for x in resampling.loads
        ),
        combine=resampling.combine,
        dtype=resampling.dtype,
        passes=tuple(passes),
        staged=staged,
    )


def _add_stage(packer: Packer, table: NativeTable, schedule: Schedule, dtype: DType, index: DType) -> None:
    along, across = (
        (schedule.tile, schedule.strip)
        if schedule.order is Order.ROW_LAST
        else (schedule.strip, schedule.tile)
    )
    chunk = 0 if schedule.run is None else schedule.run
    packer.set(
        "staged",
        chunk=chunk,
        reach=table.reach,
        shift=table.shift,
        windows=table.spans(1, along, dtype=index)[0],
        bounds=table.spans(1, 1, dtype=index)[0],
        weights=dense_weights(table, dtype, table.reach),
    )
    packer.reserve(packer.nest.bundle(schedule) * across * chunk * dtype.itemsize)
