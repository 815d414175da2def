"""From a sampled coordinate to its taps. Whatever the coordinate, every tap lies in the image."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.sample import MOST_BIN_SAMPLES, SampledAxis, tap_weights
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType


class Tap(NamedTuple):
    """It reads the pixel `step` after `position`. The taps of a window share their position."""

    position: Val
    step: int
    weight: Val | None
    counts: Val  # if not, its pixel is masked, so that a NaN there goes nowhere


class Coordinate:
    """One axis's coordinate, for an image whose `length` there is of the type that offsets are."""

    def __init__(self, axis: SampledAxis, x: Val, length: Val, cubic_a: float) -> None:
        self.axis, self.length, self.end = axis, length, length.to(x.dtype)
        x = x if axis.folds_taps else _folded(x, self.end, axis.border)
        self.whole = x.builder.math("roundeven" if axis.filter is Filter.NEAREST else "floor", x)
        self.fraction = x - self.whole
        self.weights = axis.weights(self.fraction, cubic_a)

    @property
    def first_position(self) -> Val:
        return self._position(0)

    def _position(self, k: int) -> Val:
        steps = k - (len(self.weights) - 1) // 2
        at = self.whole + steps if steps else self.whole
        return _folded(at, self.end, self.axis.border) if self.axis.folds_taps else at

    def scattered(self) -> list[Tap]:
        """Each tap at a position of its own."""
        positions = map(self._position, range(len(self.weights)))
        return [
            Tap(index(at, self.length), 0, weight, (at >= 0) & (at < self.end))
            for at, weight in zip(positions, self.weights, strict=True)
        ]

    def window(self) -> list[Tap]:
        """Consecutive taps. At an edge the window stops, and the weights slide on through it."""
        first, count = self.first_position, len(self.weights)
        start = clipped(first, self.end - count)
        position, slide, taps = start.to(self.length.dtype), start - first, []
        for step, weight in enumerate(self.weights):
            for k, other in enumerate(self.weights):
                if k < step or (k > step and self.axis.border is Border.CONSTANT):
                    weight = slide.eq(k - step).select(other, weight)
            taps.append(Tap(position, step, weight, (slide >= -step) & (slide < count - step)))
        return taps

    def touches(self) -> Val:
        """Where any tap is inside the image."""
        first = self.first_position
        return (first > -len(self.weights)) & (first < self.end)


class Lattice(NamedTuple):
    """The samples of one bin, from the operands of `SampleBins` and the lengths of its three axes."""

    filter: Filter
    operands: Sequence[Val]
    lengths: Sequence[Val]

    def has_samples(self) -> Val:
        return (self.operands[3] >= 1) & (self.operands[6] >= 1)

    def samples(self) -> Iterator[tuple[list[list[Tap]], Val]]:
        """Iterating emits the loops. It gives a sample's taps on each axis, and where it is the bin's."""
        batch = self.operands[0]
        everywhere = batch.builder.constant(DType.BOOL, True, batch.lanes)
        plane = [Tap(index(batch, self.lengths[0]), 0, None, everywhere)]
        for rows, y_counted in self._along(self.lengths[1], *self.operands[1:4]):
            for columns, x_counted in self._along(self.lengths[2], *self.operands[4:]):
                yield [plane, rows, columns], y_counted & x_counted

    def _along(self, length: Val, start: Val, step: Val, number: Val) -> Iterator[tuple[list[Tap], Val]]:
        """The loop over one axis's samples, as `SampleBins` bounds it."""
        b, n, moves = start.builder, length.to(start.dtype), step > 0
        first = moves.select(b.math("floor", (-start - 2) / step) - 1, 0)
        first = (first > 0).select(first.at_most(number - 1), 0)
        count = (number - first).at_most(moves.select((n + 4) / step + 4, MOST_BIN_SAMPLES))
        most = b.math("ceil", clipped(count, b.constant(start.dtype, MOST_BIN_SAMPLES)))
        for bit in range((start.lanes or 1).bit_length() - 1):
            most = most.at_least(most.swapped(1 << bit))
        with b.loop(0, most.lane(0).to(b.index), name="sample") as k:
            x = start + (first + (k.to(start.dtype) + 0.5)) * step
            inside, x = (x >= -1) & (x <= n), clipped(x, n - 1)
            low = b.math("floor", x)
            weights = tap_weights(self.filter, x - low, 0)
            taps = [Tap(index(low + tap, length), 0, weight, inside) for tap, weight in enumerate(weights)]
            yield taps, count > k.to(start.dtype)


def outside_share(coordinates: Sequence[Coordinate]) -> Val:
    """The total weight of the taps outside the image: exactly 0 if there are none, and NaN if a weight is."""
    like = coordinates[0].whole
    one = like.builder.constant(like.dtype, 1, like.lanes)
    shares = [
        reduce(add, (tap.counts.select(0, tap.weight or one) for tap in x.scattered())) for x in coordinates
    ]
    return reduce(lambda share, other: share + (one - share) * other, shares)


def indexed(at: Val, length: Val) -> list[Tap]:
    """The one tap of an integer index."""
    position = at.at_least(0).at_most(length.to(at.dtype) - 1).to(length.dtype)
    return [Tap(position, 0, None, position.eq(position))]


def index(at: Val, length: Val) -> Val:
    # Limited again as an integer, since a float cannot hold every length.
    return clipped(at, length.to(at.dtype)).to(length.dtype).at_most(length - 1)


def clipped(x: Val, high: Val) -> Val:
    """Into [0, high], with NaN at 0."""
    return (x > 0).select(x, 0).at_most(high)


def _folded(x: Val, length: Val, border: Border) -> Val:
    b = x.builder
    match border:
        case Border.CONSTANT:
            return x
        case Border.WRAP:
            x = x - b.math("floor", x / length) * length
        case Border.REFLECT | Border.SYMMETRIC:
            margin = 0.5 if border is Border.SYMMETRIC else 0.0
            period, x = (length + (2 * margin - 1)) * 2, b.math("fabs", x + margin)
            x = x - b.math("trunc", x / period) * period
            x = x.at_most(period - x) - margin
    return clipped(x, length - 1)
