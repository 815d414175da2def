"""The cost model: about how many cycles a schedule takes. Only the ranking of schedules matters.

Sizes may be late, so nothing here branches on one, except on the order of two strides.
"""

import math

from resample_ir.ir.late.maths import divided_up, least, most, pick
from resample_ir.ir.late.numbers import to_float
from resample_ir.ir.loops.nest import MOST_PACKED_STEP, Access, ComputedSource, Nest, SeparableSource
from resample_ir.ir.loops.program import Load, Program, Quantize, ReadSampled, is_whole, varying_steps
from resample_ir.ir.loops.schedule import BYTEWISE, UNROLLED, Channels, Order, Schedule, Strategy
from resample_ir.ir.loops.target import CACHE_LINE, Isa, Target
from resample_ir.ir.ops.pointwise import Cos, Div, Exp, Log, Pointwise, Pow, Sigmoid, Sin, Sqrt, Tanh
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.sample import SampleBins
from resample_ir.support.caching import cached_property

_ROW = 12.0  # to start a row
_ROW_TAP = 3.0  # and for each source row that it blends
_LANE = 1.3  # to load or store one lane on its own
_DISTANT_LANE = 3.0  # the same, where each lane has a cache line to itself
_JUMP = 5.0  # for a cache line that neither follows the last nor is prefetched
_TURNAROUND = 30.0  # before a buffered row can be read back at another alignment
_WIDE_PERMUTE = 2.5  # times that of 32-bit lanes: there are two, and the halves are split and joined
_LEVEL_1_BYTES, _LEVEL_2_BYTES = 32 << 10, 1 << 20
_OP_CYCLES: dict[type, float] = {
    Div: 6,
    Sqrt: 8,
    Exp: 10,
    Log: 20,
    Pow: 80,
    Sigmoid: 16,
    Tanh: 20,
    Sin: 60,
    Cos: 60,
}


def lane_count(length: int, target: Target) -> int:
    """The widest vector that an axis of that length fills."""
    return next((lanes for lanes in (16, 8, 4) if lanes <= target.lanes and lanes <= length), 1)


class Costs:
    """Of one choice of row and channels. A wide vector costs about what its registers would on their own."""

    def __init__(self, nest: Nest, schedule: Schedule, target: Target) -> None:
        self.nest, self.schedule, self.target = nest, schedule, target
        self.unrolled = nest.bundle(schedule)
        is_bundle = schedule.channel is None or schedule.channels in UNROLLED
        self.depth = self.unrolled if is_bundle else most(nest.extents[schedule.channel or 0], 1)
        self.rows = math.prod(nest.extents[axis] for axis in schedule.outer)
        length = nest.extents[schedule.row]
        reductions = (
            sum(isinstance(step.action, Reduction) for step in nest.program)
            if nest.reduces is not None
            else 0
        )
        self.sweeps = max(reductions + nest.stores_reduced, 1)
        store = sum(map(self.access, nest.stores)) / (
            self.depth if reductions and not nest.stores_reduced else 1
        )
        per_row = _ROW + self.vectors(length) * (self.sweeps * self.program(nest.program, nest.loads) + store)
        if reductions and schedule.channels is Channels.VECTOR:
            per_row += length * reductions * 3 * math.log2(schedule.lanes)
        jumps = sum(map(self.jumps, nest.stores))
        self.least = self.rows * (per_row + jumps * length)  # all but the resampling

    def cycles(self, schedule: Schedule) -> float:
        """With the order and the strategy of `schedule`."""
        return self.least + (self.resampling(self.nest.resampling, schedule) if self.nest.resampling else 0)

    def vectors(self, length: int, lanes: int | None = None) -> float:
        """In a row of `length` positions, with all its channels."""
        if self.schedule.channels is Channels.VECTOR:
            return length * (divided_up(self.depth, self.schedule.lanes) + 0.5)
        return divided_up(length, lanes or self.schedule.lanes) * (
            divided_up(self.depth, self.unrolled) * self.unrolled
        )

    def access(self, access: Access, lanes: int | None = None) -> float:
        schedule, pattern = self.schedule, access.pattern_in(self.schedule)
        is_store = any(access is store for store in self.nest.stores)
        if is_store and self.nest.weaves(schedule):
            return 2.5
        if pattern.step is None or (is_store and pattern.step != 1 and pattern.step != self.unrolled):
            along = schedule.channel if schedule.channels is Channels.VECTOR else schedule.row
            distant = along is not None and abs(access.strides[along]) >= CACHE_LINE
            return (lanes or schedule.lanes) * pick(distant, _DISTANT_LANE, _LANE)
        if schedule.channels is Channels.FLAT and pattern.interleaves(self.unrolled):
            return 1
        if pattern.step in (0, 1):
            return 0.5 + 0.5 * pattern.step
        return 2.5 * abs(pattern.step) / (1 if pattern.channel_step is None else self.unrolled)

    def jumps(self, access: Access) -> float:
        """For each position of a row that cuts across memory, or whose channels are planes far apart."""
        schedule, strides = self.schedule, list(map(abs, access.strides))
        along = strides[schedule.row]
        inward = (axis for axis in schedule.outer if access.moves_along(axis) and self.nest.extents[axis] > 1)
        if any(strides[axis] < along for axis in inward):
            lines = divided_up(self.depth * access.dtype.itemsize, CACHE_LINE)
            return _JUMP * least(along / CACHE_LINE, to_float(lines))
        channel = schedule.channel if schedule.channels in (Channels.LOOP, Channels.BLOCKED) else None
        planes = channel is not None and strides[channel] > along
        return _JUMP * self.depth * along / CACHE_LINE if planes else 0

    def program(self, program: Program, loads: tuple[Access, ...], lanes: int | None = None) -> float:
        """For one vector of one channel."""
        varying = varying_steps(program, [load.pattern_in(self.schedule) for load in loads])
        share = 1 / (self.vectors(1) if self.schedule.channels is Channels.VECTOR else self.depth)
        total = 0.0
        for step, varies in zip(program, varying, strict=True):
            match step.action:
                case Load(access):
                    total += self.access(loads[access], lanes) * (1 if varies else share)
                case Pointwise() as op:
                    total += _OP_CYCLES.get(type(op), 0.5) * (1 if varies else share)
                case Reduction() | Quantize():
                    total += 0.5
                case ReadSampled():
                    shared = not any(varying[operand] for operand in step.operands)
                    total += self.sampling(step.action, share if shared else 1, shared)
        return total

    def sampling(self, action: ReadSampled, share: float, shared: bool) -> float:
        image, lanes = self.nest.images[action.image], self.schedule.lanes
        taps = 1 << len(image.lengths)
        if isinstance(action.op, SampleBins) and self.schedule.channels is not Channels.VECTOR:
            share = 1 / self.unrolled  # the lattice is walked again for each channel
        if shared and self.schedule.channels is Channels.VECTOR:
            return share * 10 * len(image.lengths) + taps * (self.program(image.program, image.loads) + 1)
        load = sum(lanes * _LANE / self.fetched_together(image, access) for access in image.loads)
        return share * (15 * len(image.lengths) + lanes) + taps * (load + 1)

    def fetched_together(self, image: ComputedSource, access: Access) -> float:
        """How many taps and channels come with each load of a sample."""
        channels = 1 if access.channel_step(self.schedule) is None else self.unrolled
        taps = 2 if any(access.step(loop, MOST_PACKED_STEP) for loop in image.lengths) else 1
        return min(taps * channels, 2 if access.dtype.itemsize == 8 else 4)

    @cached_property
    def source(self) -> tuple[float, float, float]:
        """Of a source row that is resampled: its vectors, the cost of each, and of its jumps."""
        resampling, schedule = self.nest.resampling, self.schedule
        assert resampling
        table, length = resampling.tables[schedule.row], resampling.lengths[schedule.row]
        lanes = schedule.lanes if schedule.channels is Channels.VECTOR else lane_count(length, self.target)
        jumps = sum(map(self.jumps, resampling.loads)) * least(table.extent, table.size * table.taps)
        return (
            self.vectors(table.extent, lanes),
            self.program(resampling.program, resampling.loads, lanes),
            jumps,
        )

    def resampling(self, resampling: SeparableSource, schedule: Schedule) -> float:
        tables, rows, sweeps = resampling.tables, self.rows, self.sweeps
        outputs = self.vectors(self.nest.extents[schedule.row])
        taps = math.prod(table.taps for axis, table in tables.items() if axis != schedule.row)
        if schedule.row not in tables:
            source = self.program(resampling.program, resampling.loads)
            return rows * taps * (_ROW_TAP + sweeps * outputs * (source + 0.5))

        if schedule.strategy in BYTEWISE:
            return self.bytewise(resampling, schedule, taps)
        table, (inputs, source, jumps) = tables[schedule.row], self.source
        filtering = outputs * self.row_filter(resampling, schedule)
        if not resampling.is_read_in_place(schedule):
            filtering += _TURNAROUND
        else:
            # Memory still has to deliver the lines that the taps lie in.
            inputs, source = least(to_float(inputs), to_float(outputs * table.taps)) / 4, 0
        filtering += jumps
        if schedule.order is Order.ROW_LAST:
            return rows * (_ROW + taps * _ROW_TAP + inputs * (taps * (source + 0.2) + 1) + sweeps * filtering)
        # Only the last outer axis finds its source rows already in the ring.
        walked = tables[schedule.outer[-1]]
        refills = rows * taps * least(walked.extent / (walked.size * walked.taps), 1.0)
        refill = 2 * _ROW + inputs * (source + 1) + filtering + outputs
        ring_bytes = taps * table.size * self.depth * resampling.buffered_in(schedule).itemsize
        ring_read = 1 + (ring_bytes > _LEVEL_1_BYTES)
        return refills * refill + rows * taps * (2 * _ROW_TAP + sweeps * outputs * ring_read)

    def bytewise(self, resampling: SeparableSource, schedule: Schedule, taps: int) -> float:
        """Bytes that are read in place. Each output row blends `taps` resampled rows."""
        table, lanes, run = resampling.tables[schedule.row], self.schedule.lanes, schedule.run or 1
        outputs, parts = self.vectors(table.size), pick(table.largest < 2**15, 1, 2)
        if schedule.strategy is Strategy.BAND:
            turning = self.vectors(table.extent) * 0.9 + outputs * 1.2
            filtering = turning + outputs * (table.reach // 2 + 1) * (0.45 + 0.4 * parts)
        elif schedule.strategy is Strategy.HALVE:
            filtering = 2 * _ROW + outputs * 0.6
        else:
            windows, pairs = schedule.windows or 1, divided_up(table.reach, 2)
            loading = windows * (0.7 * 4 * lanes / run + 0.5)
            weighing = loading + pairs * (0.7 * parts + 0.4 * windows) + 0.3
            filtering = 2 * _ROW + outputs * (loading / 4 if table.selects else weighing)
        filtering += self.source[2]
        blending = self.sweeps * outputs * (0.25 if table.selects else 0.4)
        if schedule.order is not Order.ROW_FIRST:
            return self.rows * taps * (self.sweeps * filtering + blending / 2)
        walked, band = (
            resampling.tables[schedule.outer[-1]],
            lanes if schedule.strategy is Strategy.BAND else 1,
        )
        needed = least(walked.extent + band - 1, walked.size * (walked.taps + band - 1))
        refills = self.rows * taps * needed / (walked.size * walked.taps)
        return refills * (filtering + outputs * 0.3) + self.rows * taps * (2 * _ROW_TAP + blending)

    def row_filter(self, resampling: SeparableSource, schedule: Schedule) -> float:
        """For one vector of outputs. Unrolled channels share the loads from the table."""
        table, lanes, run = resampling.tables[schedule.row], self.schedule.lanes, schedule.run or 1
        tables = (1 if table.selects else 2) / self.unrolled
        if schedule.period:
            start, stop = table.regular_outputs(schedule.period)
            share = (stop - start - lanes) / table.size
            at_ends = self.row_filter(resampling, schedule.but(period=None))
            converts = (
                resampling.is_read_in_place(schedule) and resampling.loads[0].dtype is not resampling.dtype
            )
            return 1 + share * table.taps * (schedule.period - 0.2 + converts) + (1 - share) * at_ends
        match schedule.strategy:
            case Strategy.PERMUTE:
                registers = run / self.target.lanes
                shuffles = {Isa.AVX512: max(registers - 1, 1), Isa.AVX2: 2 * registers - 1}
                cycles = 2 * registers + table.taps * (shuffles.get(self.target.isa, registers) + tables)
                return cycles * (_WIDE_PERMUTE if resampling.dtype.itemsize == 8 else 1)
            case Strategy.QUADS:
                return 3 + divided_up(table.reach, 4) * (2 + 4 * lanes / run * 0.6 + tables)
            case Strategy.DOT if table.rounds:
                return divided_up(table.reach, 4 * run) * (lanes * 0.7 + run * (2 + tables)) + 2.5 * run
            case Strategy.DOT:
                return divided_up(table.reach, run) * (lanes + run * (0.5 + tables / 2)) + 2.5 * run
            case Strategy.PIXELS:
                masks = 0 if is_whole(resampling.program) else 0.7
                return (
                    2 + table.reach * (lanes * 0.45 + 2.2 + 4 * masks) + lanes * 0.4
                ) / self.unrolled + 1.5
            case Strategy.GATHER:
                load = resampling.loads[0] if resampling.is_read_in_place(schedule) else None
                together = self.unrolled if load and load.channel_step(self.schedule) is not None else 1
                return table.taps * lanes * (1.2 / together + 0.5 / self.unrolled + 0.1)
        # The windows of neighbouring outputs overlap, which helps only while one fits a cache.
        window = (table.taps - 1) * self.depth * resampling.dtype.itemsize
        return pick(window > _LEVEL_2_BYTES, 3.0, 1.2) * table.taps
