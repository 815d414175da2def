"""A variant is all that machine code depends on. It holds no extent, stride or table."""

from dataclasses import dataclass

from resample_ir.ir.nest import Pattern, Program
from resample_ir.ir.schedule import Channels, Order, Strategy
from resample_ir.ir.types import DType


@dataclass(frozen=True)
class Taps:
    """The form of one axis's tap table."""

    count: int | None  # None: read at run time
    weighted: bool


@dataclass(frozen=True)
class Source:
    """What a variant resamples, and how."""

    program: Program
    loads: tuple[Pattern, ...]
    dtype: DType  # that pixels are blended in
    lanes: int  # of the loop that buffers a source row
    outer: tuple[Taps | None, ...]  # for each outer axis that is resampled
    row: Taps | None
    order: Order | None
    strategy: Strategy | None
    run: int | None


@dataclass(frozen=True)
class Variant:
    program: Program
    loads: tuple[Pattern, ...]
    store: Pattern
    outer_axes: int
    lanes: int
    channels: Channels
    unrolled: int  # how many channels are handled together; 0 where a loop runs over them
    stores_channels: bool  # false where they are only reduced
    positions: DType  # holds a position along the channels
    source: Source | None
