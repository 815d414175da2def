"""A variant is all that machine code depends on. It holds no extent, stride or table."""

from typing import Generic, TypeVar

from resample_ir.ir.loops.pixels import BytePixels
from resample_ir.ir.loops.program import Pattern, Program
from resample_ir.ir.loops.schedule import Channels, Order, Strategy
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.ir.types import DType
from resample_ir.support.records import record


@record()
class Taps:
    """The form of one axis's tap table."""

    count: int | None  # None: read at run time
    weighted: bool
    weight_parts: int = 0  # the 16-bit parts of a fixed-point weight, if it is multiplied in such parts
    narrowing: Narrowing = Narrowing.ROUND
    group: int = 1  # without a count, each output's taps are padded to a multiple of this


@record()
class SeparableForm:
    """What a variant resamples."""

    program: Program
    loads: tuple[Pattern, ...]
    combine: Combine
    dtype: DType  # that pixels are blended in

    @property
    def tracks_positions(self) -> bool:
        """Whether each value travels with its position."""
        return self.combine is Combine.ARGMAX

    @property
    def positions(self) -> DType:
        """The type of an argmax's positions."""
        return DType.I32 if self.dtype.itemsize == 4 else DType.I64


@record()
class CpuSeparableForm(SeparableForm):
    buffered: DType  # that rows are buffered in
    in_place: bool  # whether the row filter reads the source itself, and not a buffer
    channel_step: int | None  # of a source that is read in place, if its unrolled channels are neighbours
    lanes: int  # of the loop that buffers a source row
    block: int  # the lanes of the row filter
    outer: tuple[Taps | None, ...]  # for each outer axis that is resampled
    row: Taps | None
    order: Order | None
    strategy: Strategy | None
    run: int | None
    windows: int | None
    period: int | None
    pixels: BytePixels | None  # for a strategy that reads flat bytes in place


@record()
class Neighbours:
    """Which of a sampled load's elements lie close enough to be fetched together. Steps count elements."""

    axis: int | None  # the sampled axis whose window is a short run of memory
    taps: tuple[int, ...]  # the steps to that window's taps
    channel_step: int | None
    spare: tuple[int, ...] = ()  # and to the pixels after it that would round its bytes up to one load

    @property
    def step(self) -> int:
        """From one pixel to the next along `axis`."""
        return (*self.taps, *self.spare)[1]


@record()
class SampledForm:
    """What a variant samples."""

    program: Program
    loads: tuple[Pattern, ...]
    neighbours: tuple[Neighbours | None, ...]  # None for a load that no sampled position moves
    windows: tuple[int, ...]  # for each sampled axis, the length of its window of taps, or 0 for none
    offsets: DType  # holds a byte offset along the sampled axes

    @property
    def dtype(self) -> DType:
        return self.program[-1].dtype


_Source = TypeVar("_Source", bound=SeparableForm)


@record()
class Variant(Generic[_Source]):
    program: Program
    loads: tuple[Pattern, ...]
    stores: tuple[Pattern, ...]
    results: tuple[int, ...]  # the step whose value each store takes
    outer_axes: int
    lanes: int
    channels: Channels
    bundle: int  # how many channels are handled together
    stores_channels: bool  # false where they are only reduced
    weaves: bool  # whether the stores are the channels of interleaved pixels
    positions: DType  # holds a position along the channels
    source: _Source | None
    images: tuple[SampledForm, ...]


@record()
class CpuVariant(Variant[CpuSeparableForm]):
    stream: bool
    locates: bool  # whether a loop of its own finds where a tile samples
