"""A loop nest: one piece of a kernel, for one class of sizes and strides, which may be late numbers.

Views have become strides and index maps have become tables, so what is left to compute at each
position is a short straight-line program. Schedules are chosen for nests, and code is made from them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import field
from typing import Protocol, TypeAlias

from resample_ir.ir.late.maths import Flag, Int, largest, surely
from resample_ir.ir.loops.pixels import BytePixels
from resample_ir.ir.loops.program import Halved, Pattern, Program, ReadSampled, varying_steps
from resample_ir.ir.loops.schedule import BYTEWISE, UNROLLED, Channels, Order, Schedule, Strategy
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.sample import Sample, SampleBins
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.ir.types import DType
from resample_ir.support.caching import cached_property
from resample_ir.support.records import record

Strides: TypeAlias = tuple[int, ...]  # in bytes

MOST_UNROLLED_CHANNELS = 4
MOST_PACKED_STEP = 4
MOST_F32_TERMS = 192  # in one running sum; with more, its rounding drifts past what the frameworks give


class Table(Protocol):
    """A tap table that the plan builds: what is known of it, which for the most part is late."""

    size: Int
    taps: Int  # the most of any output
    reach: Int  # the longest run of positions that one output's taps lie in
    first: Int  # the lowest position of all
    extent: Int  # and the length of the run that they lie in
    outside: Int  # how many outputs take the fill value instead, or zero
    is_crop: Flag  # whether the outputs are just consecutive positions
    resizes: bool  # as opposed to a pool, a blur or a take, whose form does not depend on the lengths
    may_repeat: bool  # whether two taps of one output may read one position
    selects: bool  # whether each output is just one of the inputs
    rounds: bool  # whether this is a pass in fixed point
    narrowing: Narrowing  # of such a pass
    shift: Int  # its fraction bits
    largest: Int  # and a bound on its weights

    @property
    def averages(self) -> Flag:
        """Whether the weights of the middle output are all one over their count."""

    def rows(self, start: Int, step: Int, size: Int) -> Table: ...

    def find_change(self, start: Int, step: int, outside: bool) -> Int:
        """Going by `step` from `start`, the first output whose being outside differs, or one past the end."""

    def span(self, lanes: Int, group: int, firsts_only: bool = False) -> Int:
        """The longest run that any `group` of outputs reads, if they are taken in vectors of `lanes`."""

    def regular_outputs(self, period: int) -> tuple[Int, Int]:
        """The start and stop of those around the middle whose taps are the same, but `period` further on."""

    def leap(self, distance: int) -> Int:
        """A bound on how far apart the taps of two outputs start, if those are up to `distance` apart."""


@record()
class Access:
    """Where an operand's elements lie: `offset` bytes from its first, plus a stride for each loop axis."""

    operand: int
    dtype: DType
    offset: int
    strides: Strides
    phases: tuple[tuple[int, int], ...] = ()  # on these axes, position `i` takes `(i + phase) // 2` strides
    _steps: tuple[int | None, ...] = field(init=False)

    def __post_init__(self) -> None:
        size, steps = self.dtype.itemsize, []
        for stride in self.strides:
            is_packed = surely(abs(stride) <= MOST_PACKED_STEP * size) and surely(stride % size == 0)
            steps.append(int(stride) // size if is_packed else None)
        vars(self)["_steps"] = tuple(steps)

    def step(self, axis: int, most: int) -> int | None:
        """The stride in elements, if it is a whole number no larger than `most`."""
        step = self._steps[axis]
        return step if step is not None and abs(step) <= most else None

    def inward(self, axes: Iterable[int]) -> list[int]:
        """Those by the length of their strides, the shortest first. Without an example, the last first."""
        ordered: list[int] = []
        for axis in reversed(list(axes)):
            longer = (
                n for n, x in enumerate(ordered) if surely(abs(self.strides[axis]) <= abs(self.strides[x]))
            )
            ordered.insert(next(longer, len(ordered)), axis)
        return ordered

    def moves_along(self, axis: int) -> bool:
        return self._steps[axis] != 0

    def channel_step(self, schedule: Schedule) -> int | None:
        """Between unrolled channels, if they are neighbours in memory."""
        unrolled = schedule.channels in (*UNROLLED, Channels.BLOCKED)
        return self.step(schedule.channel, 1) if unrolled and schedule.channel is not None else None

    def pattern_in(self, schedule: Schedule) -> Pattern:
        pattern, halved = self._plain_pattern(schedule), dict(self.phases)
        if not halved:
            return pattern
        return pattern._replace(
            channel_step=None, halved=Halved(schedule.row in halved, schedule.channel in halved)
        )

    def _plain_pattern(self, schedule: Schedule) -> Pattern:
        channel, along = schedule.channel, self.step(schedule.row, MOST_PACKED_STEP)
        if channel is None:
            return Pattern(self.dtype, along, per_channel=False)
        across = self.step(channel, 1)
        if schedule.channels is Channels.VECTOR:
            return Pattern(self.dtype, self.step(channel, MOST_PACKED_STEP), per_channel=across != 0)
        packed = schedule.channels in UNROLLED and along is not None and (across == 0 or abs(along) > 1)
        return Pattern(self.dtype, along, across if packed else None, per_channel=across != 0)


@record()
class ComputedSource:
    """A tensor that `program` computes wherever it is read.

    On the loop axes in `lengths`, the strides of `loads` step through the image and not through the loop.
    """

    lengths: dict[int, int]
    program: Program
    loads: tuple[Access, ...]


@record()
class SeparableSource(ComputedSource):
    """An image that is read through tap tables."""

    tables: dict[int, Table]  # by loop axis, in the order of fixed-point passes
    combine: Combine
    dtype: DType = field(init=False)  # that pixels are blended and buffered in

    def __post_init__(self) -> None:
        vars(self)["dtype"] = self._blended_type()

    @cached_property
    def sums_floats(self) -> bool:
        return self.combine is Combine.SUM and self.program[-1].dtype.is_float

    @property
    def needs_two_passes(self) -> bool:
        """Whether one pass over all combinations of taps would round differently, or drift."""
        terms = math.prod(table.taps for table in self.tables.values())
        return bool(self.ordered_passes) or (
            self.sums_floats and self.dtype is DType.F32 and bool(terms > MOST_F32_TERMS)
        )

    def _blended_type(self) -> DType:
        """32 bits, unless sums or positions need 64."""
        source = self.program[-1].dtype
        if self.combine is Combine.ARGMAX:
            wide = not surely(math.prod(self.lengths.values()) < 2**31)
        else:  # one pass runs over the row's taps, and one over those of all the other axes
            taps = [table.taps for table in self.tables.values()]
            others = (math.prod(taps[:axis] + taps[axis + 1 :]) for axis in range(len(taps)))
            wide = self.sums_floats and not surely(largest([*taps, *others]) <= MOST_F32_TERMS)
        if source.itemsize == 8 or wide:
            return DType.F64 if source.is_float else DType.I64
        return DType.F32 if source.is_float else DType.I32

    def buffered_in(self, schedule: Schedule) -> DType:
        if schedule.row in self.tables and self.tables[schedule.row].rounds:
            return DType.U8 if self.tables[schedule.row].narrowing is Narrowing.ROUND else DType.U16
        selected = self.program[-1].dtype
        return selected if schedule.strategy is Strategy.SHUFFLE and not selected.is_float else self.dtype

    def is_read_in_place(self, schedule: Schedule) -> bool:
        """Whether the row is resampled straight from the source, since a buffer would only be a copy."""
        others = (table for axis, table in self.tables.items() if axis != schedule.row)
        one_row = schedule.order is not Order.ROW_LAST or all(table.selects for table in others)
        plain = len(self.loads) == 1 and len(self.program) <= 2 and self.combine is not Combine.ARGMAX
        if not (one_row and plain) or self.loads[0].phases:
            return False
        if schedule.strategy in (Strategy.PERMUTE, Strategy.BROADCAST):
            contiguous = self.loads[0].pattern_in(schedule).step == 1
            return contiguous and surely(self.lengths[schedule.row] >= (schedule.run or 0))
        return schedule.strategy in (Strategy.GATHER, *BYTEWISE)

    @cached_property
    def ordered_passes(self) -> list[int]:
        """The axes whose passes round their results, if there are two and their order therefore matters."""
        rounding = [axis for axis, table in self.tables.items() if table.rounds]
        return rounding if len(rounding) > 1 else []


@record()
class Nest:
    box: tuple[tuple[int, int], ...]  # the start and stop of each loop axis of the kernel. Only dumps read it
    extents: tuple[int, ...]
    program: Program
    loads: tuple[Access, ...]
    stores: tuple[Access, ...]  # their operands count back from the last result, which is -1
    results: tuple[int, ...] = (-1,)  # the step whose value each store takes
    reduces: int | None = None  # the loop axis that the program's reductions run along
    stores_reduced: bool = False  # whether the results have that axis too, as a softmax's does
    resampling: SeparableSource | None = None
    images: tuple[ComputedSource, ...] = ()  # those that are sampled
    scatter: tuple[tuple[int, int], ...] = ()  # the length and stride of each axis that positions count along
    arguments: tuple[float, ...] = ()  # a float for a step of a float type, and otherwise an integer
    axes: list[int] = field(init=False)  # the loop axes that a schedule must place. The others stay at zero

    def __post_init__(self) -> None:
        vars(self)["axes"] = [
            axis
            for axis, extent in enumerate(self.extents)
            if axis in self.tables or axis == self.reduces or not surely(extent == 1)
        ]

    @property
    def store(self) -> Access:
        """The first, whose order in memory the loops follow."""
        return self.stores[0]

    @cached_property
    def tables(self) -> dict[int, Table]:
        return self.resampling.tables if self.resampling else {}

    @cached_property
    def pools_bins(self) -> bool:
        return any(
            isinstance(x.action, ReadSampled) and isinstance(x.action.op, SampleBins) for x in self.program
        )

    def bundle(self, schedule: Schedule) -> int:
        """How many channels are unrolled."""
        if schedule.channel is not None and schedule.channels in UNROLLED:
            return int(self.extents[schedule.channel])
        return MOST_UNROLLED_CHANNELS if schedule.channels is Channels.BLOCKED else 1

    def byte_pixels(self, schedule: Schedule) -> BytePixels | None:
        """Those of the row that is resampled, if they are flat bytes that need nothing done to them first."""
        source = self.resampling
        if source is None or schedule.row not in source.tables or source.combine is Combine.ARGMAX:
            return None
        if len(source.loads) != 1 or len(source.program) > (2 if source.tables[schedule.row].selects else 1):
            return None
        if source.loads[0].phases:
            return None
        dtype, step, channel_step, *_ = source.loads[0].pattern_in(schedule)
        is_flat = schedule.channel is None or (schedule.channels is Channels.FLAT and channel_step)
        if not (dtype in (DType.U8, DType.I8) and is_flat and step and step >= self.bundle(schedule)):
            return None
        return BytePixels(self.bundle(schedule), step, channel_step or 1)

    def bytes_of(self, access: Access) -> int:
        """What a store, or one of the program's own loads, touches."""
        lengths = (length for axis, length in enumerate(self.extents) if access.moves_along(axis))
        return math.prod(lengths) * access.dtype.itemsize

    def shares_coordinates(self, schedule: Schedule) -> bool:
        """Whether all channels sample at the same positions."""
        varying = varying_steps(self.program, [load.pattern_in(schedule) for load in self.loads])
        coordinates = [
            x for step in self.program if isinstance(step.action, ReadSampled) for x in step.operands
        ]
        return not any(varying[x] for x in (self.program[-1].operands[1:] if self.scatter else coordinates))

    def locates(self, schedule: Schedule) -> bool:
        """Whether a CPU finds a tile's offsets and weights first. A loop over channels shares them anyway."""
        actions = [step.action for step in self.program if isinstance(step.action, ReadSampled | Reduction)]
        if len(actions) != 1 or not isinstance(action := actions[0], ReadSampled) or self.resampling:
            return False
        (image,), unrolled = self.images, schedule.channel is None or schedule.channels is Channels.UNROLLED
        is_plain = len(image.loads) == 1 and any(map(image.loads[0].moves_along, image.lengths))
        has_windows = isinstance(action.op, Sample) and all(action.op.windows(list(image.lengths.values())))
        return (
            unrolled and is_plain and has_windows and schedule.lanes > 1 and self.shares_coordinates(schedule)
        )

    def weaves(self, schedule: Schedule) -> bool:
        """Whether the stores are the channels of interleaved pixels, and so one run of memory."""
        first, count = self.store, len(self.stores)
        is_pixel = schedule.channel is None and count > 1 and first.pattern_in(schedule).step == count
        return is_pixel and all(
            x.operand == first.operand and surely(x.offset == first.offset + n * x.dtype.itemsize)
            for n, x in enumerate(self.stores)
        )

    def can_stream(self, schedule: Schedule) -> bool:
        return all(self.stored_runs(store, schedule) for store in self.stores)

    def stored_runs(self, store: Access, schedule: Schedule) -> int | None:
        """The runs of memory in a row of a result: one, one for each channel, or None if it has gaps."""
        channel, size, along = schedule.channel, store.dtype.itemsize, store.strides[schedule.row]
        if channel is None or (self.reduces is not None and not self.stores_reduced):
            return 1 if along == size else None
        if (along, store.strides[channel]) == (size * self.extents[channel], size):
            return 1
        return self.extents[channel] if along == size and schedule.channels is not Channels.VECTOR else None

    @property
    def halved_axes(self) -> set[int]:
        return {axis for access in self.accesses for axis, _ in access.phases}

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        images = (*self.images, *filter(None, [self.resampling]))
        return (*self.stores, *self.loads, *(load for image in images for load in image.loads))
