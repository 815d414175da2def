"""The sampled skeleton: reading an image at coordinates that are computed in registers.

Coordinates become offsets, weights and masks once, for all the channels. Every position is moved into
the image before it is read, and what lies outside is masked afterwards.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from operator import add, and_, mul
from typing import TypeAlias

from resample_ir.backends.llvm.core.builder import Val, Variable, assign
from resample_ir.backends.llvm.core.convert import literal
from resample_ir.backends.llvm.core.pointwise import maximum
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.gathers import gather_bundles
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Row, RowLoops
from resample_ir.backends.llvm.kernel.sample_taps import (
    Coordinate,
    Lattice,
    Tap,
    indexed,
    outside_share,
)
from resample_ir.backends.llvm.kernel.variant import Neighbours, SampledForm
from resample_ir.ir.indexing import Border
from resample_ir.ir.loops.program import ReadSampled
from resample_ir.ir.ops.sample import LOWEST_F32, Gather, Sample, SampleBins
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType, Tensor

_Corner: TypeAlias = tuple[Sequence[Tap], Reader]  # a choice of a tap on every axis, and its pixels


class ImageReader:
    """One image, seen from position `x` of a row."""

    def __init__(
        self, args: Arguments, loops: RowLoops, name: str, image: SampledForm, outer: Sequence[Val], x: Val
    ) -> None:
        self.b, self.loops, self.image, self.x = loops.b, loops, image, x
        axes, names = range(len(image.windows)), [f"{name}.load{i}" for i in range(len(image.loads))]
        self.lengths = [args(name, "length", axis).to(image.offsets) for axis in axes]
        self.rows = [args.row(loops, load, x, outer) for load, x in zip(names, image.loads, strict=True)]
        self.strides = [[args(load, "sampled", axis) for axis in axes] for load in names]

    def sampled(self, action: ReadSampled, operands: Sequence[Val], shared: bool) -> Reader:
        """`shared` says that the operands are the same for every channel."""
        op, uniform = action.op, shared and self.loops.across_channels
        if isinstance(op, SampleBins):
            return partial(self._bins, op, operands, uniform)
        if isinstance(op, Gather):
            return next(self._corners(list(map(indexed, operands, self.lengths)), uniform))[1]
        assert isinstance(op, Sample)
        if action.has_fill:
            fill = operands[-1]
        else:
            fill = literal(self.b, Tensor.of(self.image.dtype.scalar(0)), self.loops.lanes)
        coordinates = self.coordinates(op, operands)
        windows = zip(coordinates, self.image.windows, strict=True)
        corners = list(self._corners([x.window() if n else x.scattered() for x, n in windows], uniform))
        if not op.weighted:
            ((taps, read),) = corners
            return lambda c: [_counts(taps).select(pixels, fill) for pixels in read(c)]
        # Zero, or NaN if a coordinate is not finite.
        beyond = Variable(reduce(add, (x.weights[0] - x.weights[0] for x in coordinates if x.weights[0])))
        if action.has_fill:
            with self.b.when(fill.lane(0).ne(0)):
                share = outside_share(coordinates)
                beyond.value = share.ne(0).select(share * fill, 0)
        outside = beyond.value
        bounded = (x.touches() for x in coordinates if x.axis.border is Border.CONSTANT)
        touches = reduce(and_, bounded, self.b.constant(DType.BOOL, True, self.loops.lanes)).any()
        weighed = self.weighed(corners, outside)

        def blend(c: Val) -> Bundle:
            totals = [Variable(outside) for _ in range(self.loops.bundle)]
            with self.b.when(touches):
                assign(totals, weighed(c))
            return [total.value for total in totals]

        return blend

    def coordinates(self, op: Sample, operands: Sequence[Val]) -> list[Coordinate]:
        return [Coordinate(*axis, op.cubic_a) for axis in zip(op.axes, operands, self.lengths, strict=False)]

    def offsets(self, load: int, corner: Sequence[Val]) -> Val:
        """In bytes, of a position on each sampled axis."""
        near, strides = self.image.neighbours[load], [x.to(self.image.offsets) for x in self.strides[load]]
        if near and near.axis is not None:
            strides[near.axis] = self.b.constant(
                self.image.offsets, near.step * self.image.loads[load].dtype.itemsize
            )
        return reduce(Val.__add__, map(Val.__mul__, corner, strides))

    def weighed(self, corners: Sequence[_Corner], start: Val) -> Reader:
        terms = [(read, _counts(taps), _product(tap.weight for tap in taps)) for taps, read in corners]

        def total(c: Val) -> Bundle:
            totals = [start] * self.loops.bundle
            for read, counts, weight in terms:
                pairs = zip(read(c), totals, strict=True)
                totals = [
                    self.b.multiply_add(counts.select(pixels, 0), weight, rest) for pixels, rest in pairs
                ]
            return totals

        return total

    def _corners(self, axes: Sequence[list[Tap]], uniform: bool) -> Iterator[_Corner]:
        patches: dict[tuple[Val, ...], list[Patch]] = {}
        for taps in product(*axes):
            corner = tuple(tap.position for tap in taps)
            if corner not in patches:
                patches[corner] = [
                    self._patch(n, corner, uniform, not patches) for n in range(len(self.rows))
                ]
            loads = [partial(patch.read, [tap.step for tap in taps]) for patch in patches[corner]]
            yield taps, Evaluator(self.loops, self.image.program, loads).result

    def _patch(self, load: int, corner: Sequence[Val], uniform: bool, prefetches: bool) -> "Patch":
        row, near, offsets = (
            self.rows[load],
            None if uniform else self.image.neighbours[load],
            self.offsets(load, corner),
        )
        lanes = [offsets.lane(n) for n in range(self.loops.lanes if near else 1)]
        return Patch(row if prefetches else replace(row, ahead=None), self.x, lanes, self.strides[load], near)

    def _bins(self, op: SampleBins, operands: Sequence[Val], uniform: bool, c: Val) -> Bundle:
        """Lanes that lie along the channels all walk one lattice, so it needs only one lane."""
        lattice = Lattice(op.filter, [x.shuffle([0]) if uniform else x for x in operands], self.lengths)
        dtype = operands[0].dtype

        def variables(initial: float) -> list[Variable]:
            return [
                Variable(self.b.constant(dtype, initial, self.loops.lanes)) for _ in range(self.loops.bundle)
            ]

        def for_lanes(x: Val) -> Val:
            return x.lane(0) if uniform else x

        if op.filter is Filter.NEAREST:
            totals, places = variables(LOWEST_F32), variables(-1)
        else:
            totals = variables(0 if op.combine is Combine.SUM else dtype.limits[0])
        for axes, counts in lattice.samples():
            (row, *_), (column, *_), corners = *axes[1:], self._corners(axes, uniform)
            counted, inside = for_lanes(counts), for_lanes(_counts([row, column]))
            if op.filter is Filter.NEAREST:
                here = for_lanes((row.position * self.lengths[2] + column.position).to(dtype))
                for total, place, pixel in zip(totals, places, next(corners)[1](c), strict=True):
                    wins = (pixel > total.value) & (counted & inside)
                    total.value, place.value = wins.select(pixel, total.value), wins.select(here, place.value)
                continue
            terms = [
                [x * for_lanes(_product(tap.weight for tap in taps)) for x in read(c)]
                for taps, read in corners
            ]
            for total, *weighed in zip(totals, *terms, strict=True):
                merge = add if op.combine is Combine.SUM else maximum
                sample = inside.select(reduce(merge, weighed), 0)
                total.value = counted.select(merge(total.value, sample), total.value)
        if op.combine is Combine.ARGMAX:
            return [for_lanes(lattice.has_samples()).select(place.value, -1) for place in places]
        return [for_lanes(lattice.has_samples()).select(total.value, 0) for total in totals]


def _counts(taps: Iterable[Tap]) -> Val:
    return reduce(and_, (tap.counts for tap in taps))


def _product(weights: Iterable[Val | None]) -> Val:
    return reduce(mul, filter(None, weights))


class Patch:
    """One load's pixels, from each lane's offset on. Without `neighbours` all lanes read at one position."""

    def __init__(
        self, row: Row, x: Val, offsets: Sequence[Val], strides: Sequence[Val], neighbours: Neighbours | None
    ) -> None:
        self.row, self.x, self.strides, self.neighbours = row, x, strides, neighbours
        self.offsets = [offset.to(x.dtype) for offset in offsets]
        self.runs: dict[tuple[object, ...], list[Bundle]] = {}

    def read(self, steps: list[int], c: Val) -> Bundle:
        near, tap = self.neighbours, 0
        if near and self.row.ahead and not any(steps):
            planes = self.row.addresses(self.x, c)[: None if near.channel_step is None else 1]
            # Four lanes of floats are about a cache line apart, even when the image is turned a little.
            for address, offset in product(
                planes, self.offsets[:: max(16 // self.row.pattern.dtype.itemsize, 4)]
            ):
                (address + self.row.ahead + offset).prefetch()
        if near and near.axis is not None:
            tap, steps = steps[near.axis], [0 if axis == near.axis else n for axis, n in enumerate(steps)]
        row = self.row
        for stride, step in zip(self.strides, steps, strict=True):
            row += stride * step
        if near is None:
            return (row + self.offsets[0]).load(self.x, c)
        if (key := (c, *steps)) not in self.runs:
            lanes = [list(map(add, row.lanes(address), self.offsets)) for address in row.addresses(self.x, c)]
            self.runs[key] = gather_bundles(lanes, row.pattern.dtype, near.taps, near.channel_step)
        return self.runs[key][tap]
