"""Splitting a nest that is scheduled for a GPU into a variant and its parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from resample_ir.backends.llvm.kernel.variant import Neighbours, SampledForm, Taps
from resample_ir.backends.llvm.plan.images import describe_images
from resample_ir.backends.llvm.plan.packing import Description, Packer, Place, Role
from resample_ir.backends.llvm.plan.tables import NativeTable, tables_of
from resample_ir.backends.llvm.plan.taps import MOST_UNROLLED_TAPS, pack_taps, tap_form
from resample_ir.backends.ptx.teams import SLOT_BYTES, exchange_bytes
from resample_ir.backends.ptx.threads import reciprocal
from resample_ir.backends.ptx.variant import GpuSeparableForm, GpuVariant, Pass, TeamForm
from resample_ir.ir.late.maths import largest, least, most, surely
from resample_ir.ir.late.numbers import gcd
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops import grid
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
    return _Describer(recorder, nest, schedule, places).description()


class _Describer:
    def __init__(self, recorder: Recorder, nest: Nest, schedule: Schedule, places: Sequence[Place]) -> None:
        self.nest, self.schedule, self.blocks = nest, schedule, grid.block_count(nest, schedule)
        self.blocked = schedule.channels is Channels.BLOCKED
        self.shares_taps = schedule.team is not None and nest.reduces is None
        outer = [*schedule.outer, *[schedule.channel] * self.blocked]
        self.packer = Packer(recorder, nest, places, outer, schedule.row, schedule.channel)
        self.roles = {axis: role for role, axis in self.packer.axes.items() if role != "c"}
        steps = self.blocks * grid.BLOCK_THREADS * (schedule.strip if nest.scatter else 1)
        self.index = DType.I32 if most(steps, _farthest(nest)) < MOST_32_BIT_OFFSET else DType.I64

    def description(self) -> Description:
        nest, schedule, packer = self.nest, self.schedule, self.packer
        for axis, count in grid.step_counts(nest, schedule).items():
            self._add_count(self.roles[axis], count)
        items, phases = grid.item_count(nest, schedule), grid.phase_count(nest, schedule)
        packer.set(items=items, blocks=self.blocks, strip=schedule.strip, tile=schedule.tile, phases=phases)
        variant = GpuVariant(
            **packer.common_fields(schedule, lambda access: self._pattern(access, schedule.lanes)),
            source=self._source(nest.resampling) if nest.resampling else None,
            images=tuple(map(_element_by_element, describe_images(packer, nest, schedule))),
            index=self.index,
            blocked=self.blocked,
            team=self._team(schedule.team, items * (phases - 1)) if schedule.team else None,
        )
        return Description(variant, packer.arguments, least(self.blocks, MOST_BLOCKS), packer.scratch_bytes)

    def _add_count(self, role: Role, count: int) -> None:
        """What `divided_out` reads."""
        multiplier, shift = reciprocal(count)
        self.packer.arguments.update(
            {("count", role): count, ("multiplier", role): multiplier, ("shift", role): shift}
        )

    def _pattern(self, access: Access, lanes: int) -> Pattern:
        """With as much alignment as its loads or stores can use. Buffers start on a widest access."""
        schedule, size = self.schedule, access.dtype.itemsize
        pattern = access.pattern_in(schedule)
        channels = 1 if pattern.channel_step is None else self.nest.bundle(schedule)
        useful = math.gcd(WIDEST_GPU_ACCESS, size * channels * (lanes if pattern.step else 1))
        if useful == size:  # anything more would only make another variant
            return pattern
        own = (schedule.row, None if pattern.channel_step is None else schedule.channel)
        others = (access.strides[axis] for axis in self.nest.axes if axis not in own)
        start = self.packer.places[access.operand][1] + access.offset
        steps = [start, access.strides[schedule.row] * lanes, *others]
        return pattern._replace(alignment=int(reduce(gcd, steps, useful)))

    def _team(self, size: int, sums: int) -> TeamForm:
        """`sums` is how many its blocks leave in parts."""
        nest, schedule = self.nest, self.schedule
        numbers = 2 if nest.reduces is not None else grid.blended_values(nest, schedule)
        self.packer.reserve(exchange_bytes(numbers))
        if schedule.parts is not None:
            self._add_count("part", schedule.parts)
            entry = numbers * SLOT_BYTES
            # The runtime gives the address, and counts the phases.
            self.packer.set(partials=sums * schedule.parts * entry, partial_bytes=entry, phase=0)
        return TeamForm(size, schedule.parts is not None)

    def _source(self, resampling: SeparableSource) -> GpuSeparableForm:
        schedule, packer = self.schedule, self.packer
        packer.add_source(resampling)
        lengths = [self.nest.extents[axis] for axis in resampling.tables]
        for number, axis in enumerate(resampling.tables):
            packer.arguments["own_place", self.roles[axis]] = math.prod(lengths[number + 1 :])
        staged_lanes = {None: None, Order.ROW_FIRST: schedule.lanes}.get(schedule.order, schedule.run or 1)
        has_own_taps = schedule.row in resampling.tables and schedule.order is not Order.ROW_LAST
        if schedule.order:
            self._add_stage(resampling)
        return GpuSeparableForm(
            program=resampling.program,
            loads=tuple(
                self._pattern(x, 1 if has_own_taps else staged_lanes or schedule.lanes)
                for x in resampling.loads
            ),
            combine=resampling.combine,
            dtype=resampling.dtype,
            passes=self._passes(resampling),
            staged_lanes=staged_lanes,
        )

    def _passes(self, resampling: SeparableSource) -> tuple[Pass, ...]:
        schedule, passes = self.schedule, list[Pass]()
        for axis in grid.pass_order(self.nest, schedule):
            inside, table = () if axis == schedule.staged_axis else passes, tables_of(resampling)[axis]
            room = MOST_UNROLLED_TAPS // math.prod(x.taps.count or x.taps.group for x in inside)
            passes.append(along := Pass(self.roles[axis], self._tap_form(resampling, table, room)))
            arguments = pack_taps(table, along.taps, resampling.dtype, self.index)
            self.packer.set(along.name, **arguments)
            if schedule.order and axis in (schedule.row, schedule.outer[-1]) and not along.taps.count:
                outputs = schedule.tile if axis == schedule.row else schedule.strip
                entries, reserve = outputs * arguments["taps"], self.packer.reserve
                self.packer.set(
                    along.name,
                    "shared",
                    indices=reserve(entries * self.index.itemsize),
                    weights=reserve(entries * resampling.dtype.itemsize),
                    counts=reserve(outputs * self.index.itemsize),
                )
        if self.shares_taps:
            self._add_shares(passes)
        return tuple(passes)

    def _tap_form(self, resampling: SeparableSource, table: NativeTable, room: int) -> Taps:
        """Its code may be repeated `room` times."""
        form = tap_form(table, resampling.combine, 0 if self.shares_taps else room)
        if form.count and table.resizes and not table.selects:
            # All resized axes get one form, since each form that a stream of photos meets is compiled.
            taps = largest(x.taps for x in resampling.tables.values() if x.resizes)
            counts = (n for n in (2, grid.TAP_GROUP) if n <= room and surely(taps <= n))
            form = replace(form, count=next(counts, None))
        is_grouped = not (form.count or table.selects) and room >= grid.TAP_GROUP
        return replace(form, group=grid.TAP_GROUP) if is_grouped else form

    def _add_shares(self, passes: Sequence[Pass]) -> None:
        """Each pass has a field of the bits of a member's rank, and the last has all that are left."""
        wanted = {self.roles[axis]: bits for axis, bits in grid.share_bits(self.nest, self.schedule).items()}
        total, shift = grid.team_members(self.schedule).bit_length() - 1, 0
        for along in passes:
            bits = total - shift if along is passes[-1] else least(total - shift, wanted.get(along.role, 0))
            self.packer.set(along.name, rank_shift=shift, sharers=1 << bits)
            shift += bits

    def _add_stage(self, resampling: SeparableSource) -> None:
        """It comes first in shared memory."""
        schedule, (rows, columns) = self.schedule, grid.stage_shape(self.nest, self.schedule)
        assert schedule.staged_axis is not None
        plane_bytes, table = (
            rows * columns * resampling.dtype.itemsize,
            tables_of(resampling)[schedule.staged_axis],
        )
        self.packer.reserve(plane_bytes * grid.blended_values(self.nest, schedule))
        self._add_count("vector", columns // (schedule.run or 1))
        outputs = schedule.tile if schedule.order is Order.ROW_LAST else schedule.strip
        self.packer.set(
            "stage",
            columns=columns,
            plane_bytes=plane_bytes,
            row_bits=(schedule.tile // schedule.lanes).bit_length() - 1,
            windows=table.spans(1, outputs, dtype=self.index)[0],
        )


def _farthest(nest: Nest) -> int:
    """A bound on every position and every byte offset, in operands and in tables."""
    lengths = list(nest.extents)
    for image in (*nest.images, *filter(None, [nest.resampling])):
        for axis, length in image.lengths.items():
            lengths[axis] = most(lengths[axis], length)
    spans = (
        sum(abs(x) * n for x, n in zip(access.strides, lengths, strict=True)) for access in nest.accesses
    )
    tables = (8 * table.size * (table.taps + grid.TAP_GROUP) for table in nest.tables.values())
    places = math.prod(lengths[axis] for axis in nest.tables)
    return largest([*lengths, *spans, *tables, places, sum(n * stride for n, stride in nest.scatter)])


def _element_by_element(image: SampledForm) -> SampledForm:
    """A GPU cannot load neighbours as one, unless they are aligned; its caches make up for that."""
    return replace(image, neighbours=tuple(x and Neighbours(None, (0,), None) for x in image.neighbours))
