"""Rows: walking one in vectors, and moving its vectors to and from memory.

No access is masked. A row is at least one vector long, and its last vector steps back to end where
the row does, so it never leaves the caller's buffer. The overlap is computed twice, to the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeAlias

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.ir.loops.program import Pattern
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import DType
from resample_ir.support.records import record

# A vector for each of the channels that are handled together. In flat loops the same elements are in the
# order of interleaved memory:  rrrr gggg bbbb  =>  rgbr gbrg brgb
Bundle: TypeAlias = list[Val]


class Position(NamedTuple):
    """Where a vector starts along one axis."""

    actual: Val
    nominal: Val  # where it would start if it did not step back


class Running(Protocol):
    """A sum or a maximum in the making, whose terms may be shared out."""

    @property
    def state(self) -> Sequence[Variable]: ...

    def merge(self, other: Sequence[Val]) -> None:
        """Take in the state of another, which has seen other terms."""


@record()
class RowLoops:
    """How a row and its channels are cut into vectors."""

    b: Builder
    lanes: int
    across_channels: bool  # whether the lanes lie along the channels, and not along the row
    bundle: int  # how many channels are handled together
    depth: Val | None  # the length of the loop over channels, if there is one
    refusal: Pointer  # a byte to set when an index is out of range
    flat: bool = False

    @contextmanager
    def positions(self, start: Val, stop: Val) -> Iterator[Position]:
        with self._vectors(start, stop, 1 if self.across_channels else self.lanes, "x") as x:
            yield x

    @contextmanager
    def channels(self) -> Iterator[Position]:
        zero = self.b.integer(0)
        if self.depth is None:
            yield Position(zero, zero)
        else:
            with self._vectors(
                zero, self.depth, self.lanes if self.across_channels else self.bundle, "c"
            ) as c:
                yield c

    def reduce(self, running: Running, add: Callable[[Position], None]) -> None:
        """Emit the loop that gives every channel to `add`. Each lane is left with its whole result."""
        with self.channels() as c:
            add(c)
        for bit in range(self.lanes.bit_length() - 1 if self.across_channels else 0):
            running.merge([x.value.swapped(1 << bit) for x in running.state])

    @contextmanager
    def _vectors(self, start: Val, stop: Val, lanes: int, name: str) -> Iterator[Position]:
        last = stop - lanes
        with self.b.loop(start, stop, lanes, name) as nominal:
            yield Position(nominal.at_most(last) if lanes > 1 else nominal, nominal)


@record()
class Row:
    """A row in memory. Strides count bytes; those that its pattern fixes are not read."""

    loops: RowLoops
    pattern: Pattern
    origin: Pointer
    x_stride: Val | int
    c_stride: Val | int
    positions_at: Val | None = None  # how far on a second row lies, whose bundles follow this one's
    ahead: Val | None = None  # how far on the memory lies that will soon be needed

    def __add__(self, offset: Val) -> Row:
        return replace(self, origin=self.origin + offset)

    @property
    def lane_stride(self) -> Val | int:
        if self.pattern.step is not None:
            return self.pattern.step * self.pattern.dtype.itemsize
        return self.c_stride if self.loops.across_channels else self.x_stride

    def addresses(self, x: Val | int, c: Val) -> list[Pointer]:
        """Of the first lane of each vector in a bundle."""
        dtype, _, channel_step, *_ = self.pattern
        x_stride, c_stride = self.x_stride, self.c_stride
        if self.loops.across_channels:
            c_stride = self.lane_stride
        else:
            x_stride = self.lane_stride
            c_stride = c_stride if channel_step is None else channel_step * dtype.itemsize
        first = self.origin + (x * x_stride if isinstance(x, Val) else 0)
        own = [first + (c + channel) * c_stride for channel in range(self.loops.bundle)]
        # Channels that share a run of memory are all found from the first.
        aligned = len(own) if channel_step is None else 1
        own[:aligned] = (replace(address, alignment=self.pattern.alignment) for address in own[:aligned])
        return own if self.positions_at is None else [*own, *(address + self.positions_at for address in own)]

    @property
    def is_interleaved(self) -> bool:
        """Whether a bundle is one run of memory, pixel after pixel."""
        return self.loops.bundle > 1 and self.pattern.interleaves(self.loops.bundle)

    def prefetch(self, addresses: list[Pointer]) -> None:
        dtype, step, channel_step, *_ = self.pattern
        if self.ahead is not None and step:
            for address in addresses if channel_step is None else addresses[:1]:
                for line in range(0, self.loops.lanes * step * dtype.itemsize, CACHE_LINE):
                    (address + self.ahead + line).prefetch()

    def load(self, x: Val, c: Val) -> Bundle:
        if not self.loops.flat:
            return self._load_channels(x, c)
        if not self.is_interleaved:
            return interleaved(self._load_channels(x, c))
        first, lanes, dtype = self.addresses(x, c)[0], self.loops.lanes, self.pattern.dtype
        self.prefetch([first])
        return [(first + n * lanes * dtype.itemsize).load(dtype, lanes) for n in range(self.loops.bundle)]

    def _load_channels(self, x: Val, c: Val) -> Bundle:
        b, lanes, (dtype, step, channel_step, *_) = self.loops.b, self.loops.lanes, self.pattern
        addresses = self.addresses(x, c)
        self.prefetch(addresses)
        if step == 0:
            return [address.load(dtype).splat(lanes) for address in addresses]
        if step is None:
            return [b.vector([lane.load(dtype) for lane in self.lanes(address)]) for address in addresses]
        if channel_step is None:
            return [_picked(address, dtype, [range(0, lanes * step, step)])[0] for address in addresses]
        starts = (channel * channel_step for channel in range(len(addresses)))
        return _picked(addresses[0], dtype, [range(start, start + lanes * step, step) for start in starts])

    def store(self, x: Val, c: Val, bundle: Bundle) -> None:
        addresses, lanes = self.addresses(x, c), self.loops.lanes
        self.prefetch(addresses)
        if self.loops.flat:
            assert self.is_interleaved
            for number, vector in enumerate(bundle):
                (addresses[0] + number * lanes * self.pattern.dtype.itemsize).store(vector)
            return
        if self.is_interleaved:
            pixels = _woven(bundle)
            # LLVM has tricks for a whole interleaved run on a CPU, but would cut it up badly for a GPU.
            part = lanes if self.loops.b.target.is_gpu else lanes * len(bundle)
            for start in range(0, lanes * len(bundle), part):
                (addresses[0] + start * self.pattern.dtype.itemsize).store(
                    pixels.shuffle(range(start, start + part))
                )
            return
        for address, vector in zip(addresses, bundle, strict=False):
            if self.pattern.step == 1:
                address.store(vector)
            else:
                for number, lane in enumerate(self.lanes(address)):
                    lane.store(vector.lane(number))

    def lanes(self, address: Pointer) -> Iterator[Pointer]:
        for _ in range(self.loops.lanes):
            yield address
            address += self.lane_stride


@record()
class HalvedRow(Row):
    """A row that is read through a repeat. Wherever a vector starts, it is two half vectors, interleaved.

    x = 4:  [2 3 4 5] and [2 3 4 5]  =>  2 2 3 3 4 4 5 5
    x = 5:  [2 3 4 5] and [3 4 5 6]  =>  2 3 3 4 4 5 5 6
    """

    phases: tuple[Val | None, Val | None] = (None, None)  # of the row and of its channels, where halved

    def load(self, x: Val, c: Val) -> Bundle:
        if self.pattern.per_channel:
            bundle = [self._vector(x, c + channel) for channel in range(self.loops.bundle)]
        else:
            bundle = [self._vector(x, c)] * self.loops.bundle
        return interleaved(bundle) if self.loops.flat else bundle

    def _vector(self, x: Val, c: Val) -> Val:
        lanes, across = self.loops.lanes, self.loops.across_channels
        if lanes == 1 or self.phases[across] is None:
            return self._run(x, c, lanes)
        odd = (x, c + 1) if across else (x + 1, c)
        return _woven([self._run(x, c, lanes // 2), self._run(*odd, lanes // 2)])

    def _run(self, x: Val, c: Val, lanes: int) -> Val:
        x, c = (
            at if phase is None else at + phase >> 1 for at, phase in zip((x, c), self.phases, strict=True)
        )
        loops = replace(self.loops, lanes=lanes, bundle=1, flat=False)
        pattern = Pattern(self.pattern.dtype, self.pattern.step)
        return Row(loops, pattern, self.origin, self.x_stride, self.c_stride, ahead=self.ahead).load(x, c)[0]


def _woven(bundle: Bundle) -> Val:
    lanes = bundle[0].lanes or 1
    return (
        bundle[0]
        .builder.joined(bundle)
        .shuffle(c * lanes + x for x in range(lanes) for c in range(len(bundle)))
    )


def interleaved(bundle: Bundle) -> Bundle:
    run, lanes = _woven(bundle), bundle[0].lanes or 1
    return [run.shuffle(range(start, start + lanes)) for start in range(0, lanes * len(bundle), lanes)]


def deinterleaved(flat: Bundle) -> Bundle:
    run, channels = flat[0].builder.joined(flat), len(flat)
    return [run.shuffle(range(channel, run.lanes or 0, channels)) for channel in range(channels)]


def _picked(address: Pointer, dtype: DType, picks: list[range]) -> Bundle:
    """Vectors of the elements at `picks` from `address`, reading only from the first of them to the last."""
    low, high = min(map(min, picks)), max(map(max, picks))
    lanes, length = len(picks[0]), high - low + 1
    if len(picks) == 1 and picks[0].step == 1:
        return [address.load(dtype, lanes)]
    starts = [min(start, length - lanes) for start in range(0, length, lanes)]
    run = address.builder.joined(
        [(address + (low + start) * dtype.itemsize).load(dtype, lanes) for start in starts]
    )
    lane_of = {
        start + lane: part * lanes + lane for part, start in enumerate(starts) for lane in range(lanes)
    }
    return [run.shuffle(lane_of[element - low] for element in pick) for pick in picks]
