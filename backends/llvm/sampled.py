"""The sampled skeleton: reading an image at coordinates that are computed in registers.

Coordinates become offsets, weights and masks once, for all the channels. Every position is clamped into
the image before it is read, whatever the coordinate, and what lies outside is masked afterwards.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from operator import add, and_, mul
from typing import NamedTuple

from resample_ir.backends.llvm.builder import Val, Variable
from resample_ir.backends.llvm.convert import literal
from resample_ir.backends.llvm.pointwise import maximum
from resample_ir.backends.llvm.programs import Evaluator, Reader
from resample_ir.backends.llvm.rows import Bundle, Row, Walk
from resample_ir.backends.llvm.task import Task
from resample_ir.backends.llvm.variant import Image
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.sample import MOST_BIN_SAMPLES, Sample, SampleBins, SampledAxis, Sampler, tap_weights
from resample_ir.ir.recipes import Combine, Filter
from resample_ir.ir.types import DType, Tensor


class _Tap(NamedTuple):
    position: Val  # inside the image
    weight: Val | None
    inside: Val


class ImageReader:
    """One image, seen from position `x` of a row."""

    def __init__(self, task: Task, walk: Walk, name: str, image: Image, outer: Sequence[Val], x: Val) -> None:
        self.b, self.walk, self.image, self.x = walk.b, walk, image, x
        axes, names = range(image.axes), [f"{name}.load{i}" for i in range(len(image.loads))]
        self.lengths = [task.args(name, "length", axis).to(image.offsets) for axis in axes]
        self.rows = [
            task.row(walk, load, pattern, outer) for load, pattern in zip(names, image.loads, strict=True)
        ]
        self.strides = [
            [task.args(load, "sampled", axis).to(image.offsets) for axis in axes] for load in names
        ]

    def sampled(self, op: Sampler, operands: Sequence[Val], shared: bool) -> Reader:
        """`shared` says that the operands are the same for every channel."""
        uniform = shared and self.walk.across_channels
        if isinstance(op, SampleBins):
            return partial(self._bins, op.combine, operands, uniform)
        assert isinstance(op, Sample)
        axes = [
            self._taps(axis, x, n, op.cubic_a)
            for axis, x, n in zip(op.axes, operands, self.lengths, strict=True)
        ]
        fill = literal(self.b, Tensor.of(self.image.dtype.scalar(op.fill)), self.walk.lanes)
        if not op.weighted:
            ((_, inside, read),) = self._corners(axes, uniform)
            return lambda c: [inside.select(pixels, fill) for pixels in read(c)]
        share = _outside_share(axes, operands[0])
        outside = share.ne(0).select(share * fill, -0.0)
        paired = None if uniform else self.image.paired
        if paired is not None:
            axes[paired] = _as_pair(axes[paired], self.lengths[paired])
        corners = list(self._corners(axes, uniform, paired))

        def blend(c: Val) -> Bundle:
            totals = [outside] * self.walk.bundle
            for weight, inside, read in corners:
                assert weight
                terms = zip(read(c), totals, strict=True)
                totals = [
                    self.b.multiply_add(inside.select(pixels, 0), weight, total) for pixels, total in terms
                ]
            return totals

        return blend

    def _taps(self, axis: SampledAxis, x: Val, length: Val, cubic_a: float) -> list[_Tap]:
        n = length.to(x.dtype)
        x = x if axis.folds_taps else _folded(x, n, axis.border)
        first = self.b.math("roundeven" if axis.filter is Filter.NEAREST else "floor", x)
        weights, taps = tap_weights(axis.filter, x - first, cubic_a), []
        for k, weight in enumerate(weights):
            at = first + (k - (len(weights) - 1) // 2)
            at = _folded(at, n, axis.border) if axis.folds_taps else at
            taps.append(_Tap(self._index(at, length), weight, (at >= 0) & (at < n)))
        return taps

    def _index(self, at: Val, length: Val) -> Val:
        # Limited again as an integer, since a float cannot hold every length.
        return _clipped(at, length.to(at.dtype)).to(self.image.offsets).at_most(length - 1)

    def _corners(
        self, axes: Sequence[list[_Tap]], uniform: bool, paired: int | None = None
    ) -> Iterator[tuple[Val | None, Val, Reader]]:
        """For each choice of a tap on every axis: its weight, where it is inside, and its pixels."""
        gathers: dict[tuple[int, ...], list[_Gather]] = {}
        for choice in product(*(range(len(taps)) for taps in axes)):
            taps = [axes[axis][k] for axis, k in enumerate(choice)]
            first = tuple(0 if axis == paired else k for axis, k in enumerate(choice))
            if first not in gathers:
                offsets = (
                    reduce(add, map(mul, (tap.position for tap in taps), by_axis)) for by_axis in self.strides
                )
                gathers[first] = [
                    _Gather(row, self.x, offset, uniform or not moves, 1 if paired is None else 2)
                    for row, offset, moves in zip(self.rows, offsets, self.image.moves, strict=True)
                ]
            loads = [
                partial(gather.read, 0 if paired is None else choice[paired]) for gather in gathers[first]
            ]
            weights = [tap.weight for tap in taps if tap.weight]
            yield (
                reduce(mul, weights) if weights else None,
                reduce(and_, (tap.inside for tap in taps)),
                Evaluator(self.walk, self.image.program, loads).result,
            )

    def _bins(self, combine: Combine, operands: Sequence[Val], uniform: bool, c: Val) -> Bundle:
        batch, *lattice = operands
        b, everywhere = self.b, batch.builder.constant(DType.BOOL, True, batch.lanes)
        plane = [_Tap(self._index(batch, self.lengths[0]), None, everywhere)]
        initial = b.constant(batch.dtype, 0 if combine is Combine.SUM else batch.dtype.limits[0], batch.lanes)
        totals = [Variable(initial) for _ in range(self.walk.bundle)]
        for rows, y_counted in self._lattice(self.lengths[1], *lattice[:3]):
            for columns, x_counted in self._lattice(self.lengths[2], *lattice[3:]):
                for weight, inside, read in self._corners([plane, rows, columns], uniform):
                    assert weight
                    for total, pixels in zip(totals, read(c), strict=True):
                        term = inside.select(pixels * weight, 0)
                        combined = (
                            total.value + term if combine is Combine.SUM else maximum(total.value, term)
                        )
                        total.value = (y_counted & x_counted).select(combined, total.value)
        return [((lattice[2] >= 1) & (lattice[5] >= 1)).select(total.value, 0) for total in totals]

    def _lattice(self, length: Val, start: Val, step: Val, number: Val) -> Iterator[tuple[list[_Tap], Val]]:
        """Iterating emits the loop over one axis's samples, as `SampleBins` bounds it."""
        b, n, moves = self.b, length.to(start.dtype), step > 0
        first = moves.select(b.math("floor", (-start - 2) / step) - 1, 0)
        first = (first > 0).select(first.at_most(number - 1), 0)
        count = (number - first).at_most(moves.select((n + 4) / step + 4, MOST_BIN_SAMPLES))
        most = b.math("ceil", _clipped(count, b.constant(start.dtype, MOST_BIN_SAMPLES)))
        for bit in range(self.walk.lanes.bit_length() - 1):
            most = most.at_least(most.swapped(1 << bit))
        with b.loop(0, most.lane(0).to(DType.I64), name="sample") as k:
            x = start + (first + (k.to(start.dtype) + 0.5)) * step
            inside, x = (x >= -1) & (x <= n), _clipped(x, n - 1)
            low = b.math("floor", x)
            weights = tap_weights(Filter.LINEAR, x - low, 0)
            taps = [
                _Tap(self._index(low + tap, length), weight, inside) for tap, weight in enumerate(weights)
            ]
            yield taps, count > k.to(start.dtype)


class _Gather:
    """Loads `run` neighbouring elements at each lane's own offset. `uniform` offsets need no gather."""

    def __init__(self, row: Row, x: Val, offsets: Val, uniform: bool, run: int) -> None:
        self.row, self.x, self.uniform, self.run = row, x, uniform, run
        self.offsets = [offsets.lane(lane).to(DType.I64) for lane in range(1 if uniform else row.walk.lanes)]
        self.runs: Bundle = []

    def read(self, element: int, c: Val) -> Bundle:
        row, dtype, lanes = self.row, self.row.pattern.dtype, self.row.walk.lanes
        if self.uniform:
            return (row + self.offsets[0]).load(self.x, c)
        if element == 0:
            # A pair is loaded as one integer.
            unit = dtype if self.run == 1 else {1: DType.I16, 2: DType.I32, 4: DType.I64}[dtype.itemsize]
            places = (
                zip(row.lanes(address), self.offsets, strict=True) for address in row.addresses(self.x, c)
            )
            self.runs = [
                row.walk.b.vector([(lane + at).load(unit) for lane, at in place]) for place in places
            ]
        if self.run == 1:
            return self.runs
        return [run.bits_as(dtype).shuffle(range(element, 2 * lanes, 2)) for run in self.runs]


def _clipped(x: Val, high: Val) -> Val:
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
    return _clipped(x, length - 1)


def _outside_share(axes: Sequence[list[_Tap]], like: Val) -> Val:
    """The total weight of the taps outside the image: exactly 0 if there are none, and NaN if a weight is."""
    one = like.builder.constant(like.dtype, 1, like.lanes)
    shares = [reduce(add, (tap.inside.select(0, tap.weight or one) for tap in taps)) for taps in axes]
    return reduce(lambda share, other: share + (one - share) * other, shares)


def _as_pair(taps: list[_Tap], length: Val) -> list[_Tap]:
    """Two linear taps as the weights of two neighbours that are both in the image."""
    low, high = taps
    assert low.weight and high.weight
    at_end = low.position.eq(length - 1)
    at_start = ~low.inside & ~at_end
    first = low.position.at_most(length - 2)
    return [
        _Tap(
            first,
            at_start.select(high.weight, low.weight),
            at_start.select(high.inside, low.inside & ~at_end),
        ),
        _Tap(
            first, at_end.select(low.weight, high.weight), at_end.select(low.inside, high.inside & ~at_start)
        ),
    ]
