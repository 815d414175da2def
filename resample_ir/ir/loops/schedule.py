"""How a loop nest is run: data, apart from what the nest computes."""

from enum import StrEnum
from typing import Any

from resample_ir.ir.loops.target import Target
from resample_ir.support.records import record


class Channels(StrEnum):
    """How the row's second axis is walked."""

    LOOP = "loop"  # a loop inside each vector of the row
    UNROLLED = "unrolled"  # the same, unrolled, so that interleaved pixels move as whole vectors
    FLAT = "flat"  # unrolled, and resampled as they lie in memory, without being sorted into channels
    BLOCKED = "blocked"  # a loop over four unrolled channels at a time
    VECTOR = "vector"  # vectors lie along the channels, one position of the row at a time


class Order(StrEnum):
    """When the row axis is resampled, relative to the other axes."""

    ROW_FIRST = "row_first"  # resampled source rows wait in a ring, and outputs blend them
    ROW_LAST = "row_last"  # source rows are blended into one, which is then resampled
    ROW_INLINE = "row_inline"  # each vector of outputs resamples its source rows as it blends them


class Strategy(StrEnum):
    """How the row axis is resampled."""

    PERMUTE = "permute"  # load the run that a vector of outputs reads, and shuffle it for each tap
    QUADS = "quads"  # the same for u8 in fixed point, four taps to a shuffle
    SHUFFLE = "shuffle"  # shuffle bytes out of a few windows of the source, for up to six taps
    HALVE = "halve"  # the means of pairs of pixels of u8, by constant shuffles
    BAND = "band"  # u8 in fixed point, with vectors across a band of rows, which share their taps
    PIXELS = "pixels"  # load all channels of each tap of each output at once
    DOT = "dot"  # a dot product over each output's run of taps
    GATHER = "gather"  # load each tap of each lane on its own
    BROADCAST = "broadcast"  # vectors lie along the channels, which share their taps


# These read bytes in place, and give vectors of any length.
BYTEWISE = (Strategy.SHUFFLE, Strategy.HALVE, Strategy.BAND)
UNROLLED = (Channels.UNROLLED, Channels.FLAT)


@record(kw_only=True)
class Schedule:
    """A task is one position on the `outer` axes, a `strip` of the last of them, and a `tile` of the row."""

    outer: tuple[int, ...] = ()  # outermost first
    row: int
    channel: int | None = None
    channels: Channels = Channels.LOOP
    lanes: int
    order: Order | None = None  # these five are for a row axis that is resampled
    strategy: Strategy | None = None
    run: int | None = None  # the source elements that are shuffled at once, or `dot` takes per output
    windows: int | None = None  # how many such runs `shuffle` draws each part of a vector from
    period: int | None = None  # with one, the windows that slide by this much are shifted loads instead
    tile: int
    strip: int = 1
    parallel: bool = False  # whether threads share the tasks
    stream: bool = False  # whether the result is stored past the caches
    team: int | None = None  # the rest are a GPU's: the threads of a block that share one sum or maximum
    parts: int | None = None  # and the blocks that do
    blocks: int | None = None  # these two follow from the others, and are there to be read
    threads: int | None = None  # in each block

    def but(self, **changes: Any) -> "Schedule":
        """`dataclasses.replace`, several times quicker: a shortlist has dozens of schedules."""
        changed = object.__new__(Schedule)
        vars(changed).update(vars(self), **changes)
        return changed

    @property
    def row_step(self) -> int:
        """The positions of the row that one vector covers."""
        return 1 if self.channels is Channels.VECTOR else self.lanes

    @property
    def staged_axis(self) -> int | None:
        """On a GPU, the axis whose pass reads shared memory."""
        if self.order is None:
            return None
        return self.row if self.order is Order.ROW_LAST else self.outer[-1]

    def block(self, target: Target) -> int:
        """The lanes that the row is resampled in. The rest of the kernel may have more."""
        narrower = self.order is not None and self.channels is not Channels.VECTOR
        return min(self.lanes, target.lanes) if narrower and self.strategy not in BYTEWISE else self.lanes
