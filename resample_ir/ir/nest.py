"""A loop nest: one piece of a kernel, at known sizes and strides.

Views have become strides and index maps have become tables, so what is left to compute at each
position is a short straight-line program. Schedules are chosen for nests, and code is made from them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.schedule import Channels, Schedule
from resample_ir.ir.tables import TapTable
from resample_ir.ir.types import DType, Tensor

Strides: TypeAlias = tuple[int, ...]  # in bytes

MOST_UNROLLED_CHANNELS = 4
MOST_PACKED_STEP = 4


@dataclass(frozen=True)
class Load:
    access: int


@dataclass(frozen=True)
class Literal:
    value: Tensor


@dataclass(frozen=True)
class Resampled:
    """The result of the nest's resampling."""


@dataclass(frozen=True)
class Step:
    action: Load | Literal | Resampled | Pointwise | Reduction
    dtype: DType
    operands: tuple[int, ...] = ()  # earlier steps


Program: TypeAlias = tuple[Step, ...]  # its value is its last step's


class Pattern(NamedTuple):
    """How a vector of elements lies in memory. Steps count elements; None is "not known to be small"."""

    dtype: DType
    step: int | None = 1
    channel_step: int | None = None  # between unrolled channels, where they share a run of memory


@dataclass(frozen=True)
class Access:
    """Where an operand's elements lie: `offset` bytes from its first, plus a stride for each loop axis."""

    operand: int
    dtype: DType
    offset: int
    strides: Strides

    def pattern(self, row: int, channel: int | None, channels: Channels) -> Pattern:
        def step(axis: int, most: int) -> int | None:
            elements, spare = divmod(self.strides[axis], self.dtype.itemsize)
            return elements if spare == 0 and abs(elements) <= most else None

        if channel is not None and channels is Channels.VECTOR:
            return Pattern(self.dtype, step(channel, MOST_PACKED_STEP))
        along = step(row, MOST_PACKED_STEP)
        if channel is not None and channels is Channels.UNROLLED and along is not None:
            across = step(channel, 1)
            if across == 0 or abs(along) > 1:
                return Pattern(self.dtype, along, across)
        return Pattern(self.dtype, along)

    def pattern_in(self, schedule: Schedule) -> Pattern:
        return self.pattern(schedule.row, schedule.channel, schedule.channels)


@dataclass(frozen=True)
class Resampling:
    """Tap tables over a source that `program` computes.

    On an axis with a table, the strides of `loads` step through the source and not through the loop.
    """

    tables: dict[int, TapTable]  # by loop axis, in the order of fixed-point passes
    lengths: dict[int, int]  # of the source, on those axes
    program: Program
    loads: tuple[Access, ...]

    @property
    def dtype(self) -> DType:
        """The type that pixels are blended and buffered in, never narrower than 32 bits."""
        source = self.program[-1].dtype
        return source.computed_as if source.is_float or source is DType.I64 else DType.I32

    @property
    def ordered_passes(self) -> list[int]:
        """The axes whose passes round their results, if there are two and their order therefore matters."""
        rounding = [axis for axis, table in self.tables.items() if table.shift and not table.selects]
        return rounding if len(rounding) > 1 else []


@dataclass(frozen=True)
class Nest:
    extents: tuple[int, ...]
    program: Program
    loads: tuple[Access, ...]
    store: Access
    reduces: int | None = None  # the loop axis that the program's reductions run along
    stores_reduced: bool = False  # whether the result has that axis too, as a softmax's does
    resampling: Resampling | None = None

    @property
    def tables(self) -> dict[int, TapTable]:
        return self.resampling.tables if self.resampling else {}

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (self.store, *self.loads, *(self.resampling.loads if self.resampling else ()))

    @property
    def axes(self) -> list[int]:
        """The loop axes that a schedule must place. The others stay at position zero."""
        return [
            axis
            for axis, extent in enumerate(self.extents)
            if extent != 1 or axis in self.tables or axis == self.reduces
        ]
