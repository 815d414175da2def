"""What a nest computes at each position: a short straight-line program."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from resample_ir.ir.ops.pointwise import Cast, Pointwise
from resample_ir.ir.ops.reductions import ReduceSum, Reduction
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.types import DType, Tensor
from resample_ir.support.records import record


class Halved(NamedTuple):
    """Whether the row's positions are, and those of its channels. For outer axes, an argument says so."""

    row: bool
    channel: bool


class Pattern(NamedTuple):
    """How a vector of elements lies in memory. Steps count elements; None is "not known to be small"."""

    dtype: DType
    step: int | None = 1
    channel_step: int | None = None  # between unrolled channels, where they share a run of memory
    per_channel: bool = True  # false where all channels read the same element
    alignment: int = 1  # of the first element, in bytes
    halved: Halved | None = None  # none, unless a repeat halves the positions on some axis

    def interleaves(self, channels: int) -> bool:
        """Whether that many channels are one run of memory, pixel after pixel."""
        return (self.step, self.channel_step) == (channels, 1)


@record()
class Load:
    access: int


@record()
class Literal:
    value: Tensor


@record()
class ReadArgument:
    """One of the nest's `arguments`: a number that is not compiled in."""

    number: int


@record()
class OwnPosition:
    """In what a GPU resamples: the output that reads it, in row-major order over the resampled axes."""


@record()
class ReadSeparable:
    """The result of the nest's resampling. That of an argmax has both the maxima and their positions."""

    positions: bool = False


@record()
class ReadSampled:
    """One of the nest's images, read where the step's operands say."""

    op: Sampler  # without its fill
    image: int
    has_fill: bool = False  # which is then the last operand


@record()
class Scattered:
    """The last step of a scatter: its operands are the value to store, and where `sampler` would read it."""

    sampler: Sampler
    accumulates: bool
    in_order: bool  # whether a GPU must keep to the order of the values too, rather than add atomically
    windows: tuple[int, ...]  # for each axis, the length of its window of taps, or 0 for none
    offsets: DType  # holds a byte offset along those axes


@record()
class PooledSum(ReduceSum):
    """Like the sums of other pools, it adds a bounded number of terms at a time in f32."""


@record()
class Quantize:
    """A cast from f32 to 8 or 16 bits, with the rounding and the clamp to the type's range before it."""

    rounds: bool
    clips: bool


Leaf: TypeAlias = Load | Literal | ReadArgument | OwnPosition | ReadSeparable


@record()
class Step:
    action: Leaf | ReadSampled | Scattered | Quantize | Pointwise | Reduction
    dtype: DType
    operands: tuple[int, ...] = ()  # earlier steps


Program: TypeAlias = tuple[Step, ...]  # an image's value is its last step's


def is_whole(program: Program) -> bool:
    """Whether it only loads integers of 8 or 16 bits, and perhaps casts them to floats that hold them."""
    load, *rest = program
    casts = (isinstance(x.action, Cast) and x.dtype in (DType.F32, DType.F64) for x in rest)
    return (
        isinstance(load.action, Load) and not load.dtype.is_float and load.dtype.itemsize <= 2 and all(casts)
    )


def reads_own_position(program: Program) -> bool:
    return any(isinstance(step.action, OwnPosition) for step in program)


def varying_steps(program: Program, loads: Sequence[Pattern]) -> list[bool]:
    """Which steps differ from channel to channel. The others are computed once for all of them."""
    varying: list[bool] = []
    for step in program:
        match step.action:
            case Load(access):
                varying.append(loads[access].per_channel)
            case Literal() | ReadArgument() | Reduction():
                varying.append(False)
            case action:
                is_pointwise = isinstance(action, Pointwise | Quantize)
                varying.append(not is_pointwise or any(varying[x] for x in step.operands))
    return varying
