"""Resampling at coordinates that are data."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from resample_ir.ir.expr import Expr
from resample_ir.ir.graph import TensorOp
from resample_ir.ir.indexing import Border
from resample_ir.ir.late.maths import surely
from resample_ir.ir.ops.pointwise import broadcast_shapes, check_dtypes
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import Array, DType, TensorType, format_shape
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

_LONGEST_IN_F32 = 2**24
_OF_FOUR_TAPS = (Filter.CUBIC, Filter.B_SPLINE)
_BIN_COMBINES = {Filter.LINEAR: (Combine.SUM, Combine.MAX), Filter.NEAREST: (Combine.MAX, Combine.ARGMAX)}


class Sampler(TensorOp):
    """Reads its first operand, the image, wherever its other operands say.

    Those have the image's rank and broadcast together. On a sampled axis the result has their length,
    and on the others they broadcast with the image, so one image can serve many grids.
    """

    arity: ClassVar[int | None] = None
    coordinate_types: ClassVar[tuple[DType, ...]] = (DType.F32, DType.F64)

    @property
    @abstractmethod
    def sampled_axes(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def most_taps(self) -> int:
        """The pixels that one sample reads."""

    @abstractmethod
    def taps(self, shape: tuple[int, ...], coordinates: Sequence[Array]) -> "Iterator[Corner]":
        """What it reads of an image of `shape`."""

    def windows(self, lengths: Sequence[int]) -> tuple[int, ...]:
        """For each sampled axis, the length of its window of taps, or 0 for none."""
        return (0,) * len(lengths)

    def result_type(
        self, image: TensorType, coordinates: tuple[TensorType, ...], weighted: bool
    ) -> TensorType:
        check_dtypes(self.coordinate_types, *coordinates, *([image] if weighted else []))
        if any(x.rank != image.rank for x in coordinates):
            raise ResampleError(f"the coordinates must have the image's rank, {image.rank}")
        kept = image.resized((axis, 1) for axis in self.sampled_axes)
        shape = broadcast_shapes(kept.shape, *(x.shape for x in coordinates))
        if any(image.shape[axis] == 0 for axis in self.sampled_axes) and all(n != 0 for n in shape):
            raise ResampleError(f"an image of shape {format_shape(image.shape)} has nothing to sample")
        return TensorType(image.dtype, shape)

    def index(self, shape: tuple[int, ...], positions: Sequence[Array]) -> tuple[Array, ...]:
        """Into an image of `shape`, for whole-numbered `positions`, which may lie anywhere, or be NaN."""
        index: list[Array] = list(np.indices(shape, sparse=True))
        for axis, at in zip(self.sampled_axes, positions, strict=True):
            index[axis] = _clipped(at.astype(np.float64), shape[axis] - 1).astype(np.int64)
        return tuple(index)

    def pixels(self, image: Array, positions: Sequence[Array]) -> Array:
        return np.asarray(image[self.index(image.shape, positions)])


class Corner(NamedTuple):
    """One choice of a tap on every sampled axis."""

    positions: Sequence[Array]
    weight: Any = 1
    inside: Any = True


@record()
class Gather(Sampler):
    """Takes one index operand for each of `axes`. An index out of range is moved to the nearer end."""

    name = "gather"
    coordinate_types = (DType.I64,)

    axes: tuple[int, ...]

    @property
    def sampled_axes(self) -> tuple[int, ...]:
        return self.axes

    @property
    def most_taps(self) -> int:
        return 1

    def infer(self, *operands: TensorType) -> TensorType:
        if not self.axes or len(operands) != len(self.axes) + 1:
            raise ResampleError("it takes a tensor, and an index for each of one or more axes")
        return self.result_type(operands[0], operands[1:], weighted=False)

    def taps(self, shape: tuple[int, ...], coordinates: Sequence[Array]) -> Iterator[Corner]:
        yield Corner(coordinates)

    def evaluate(self, *operands: Array) -> Array:
        return self.pixels(operands[0], operands[1:])


class _Tap(NamedTuple):
    position: Array
    weight: Any
    inside: Array


@record()
class SampledAxis:
    axis: int
    filter: Filter
    border: Border = Border.CONSTANT
    slope: bool = False  # the derivative along this axis, at the coordinate that the border has mapped

    def weights(self, t: Any, cubic_a: float) -> list[Any]:
        return (_tap_slopes if self.slope else tap_weights)(self.filter, t, cubic_a)

    @property
    def folds_taps(self) -> bool:
        """Whether the border maps each tap's position, and not the coordinate."""
        return self.filter in _OF_FOUR_TAPS or self.border is Border.WRAP

    @property
    def tap_count(self) -> int:
        return len(tap_weights(self.filter, 0.0, 0.0))

    def window(self, length: int) -> int:
        """How many taps there are, if they always fit a run of that many pixels and never meet; else 0."""
        apart = self.border is Border.CONSTANT or not self.folds_taps
        return (
            self.tap_count
            if apart and surely((length >= self.tap_count) & (length <= _LONGEST_IN_F32))
            else 0
        )

    def taps(self, x: Array, length: int, cubic_a: float) -> list[_Tap]:
        x = x if self.folds_taps else _folded(x, length, self.border)
        first = np.rint(x) if self.filter is Filter.NEAREST else np.floor(x)
        weights = self.weights(x - first, cubic_a)
        positions = [first + (k - (len(weights) - 1) // 2) for k in range(len(weights))]
        if self.folds_taps:
            positions = [_folded(position, length, self.border) for position in positions]
        return [_Tap(at, w, (at >= 0) & (at < length)) for at, w in zip(positions, weights, strict=True)]


def tap_weights(filter: Filter, t: Any, a: float) -> list[Any]:
    """For a coordinate `t` past a pixel. Plain arithmetic, so that `t` may be an array or an LLVM value."""
    if filter is Filter.NEAREST:
        return [None]
    s = -t + 1
    if filter is Filter.LINEAR:
        return [s, t]
    if filter is Filter.B_SPLINE:
        return [s * s * s * (1 / 6), *((d * 0.5 - 1) * d * d + 2 / 3 for d in (t, s)), t * t * t * (1 / 6)]
    near = [(d * (a + 2) - (a + 3)) * d * d + 1 for d in (t, s)]
    return [t * s * s * a, *near, s * t * t * a]


def _tap_slopes(filter: Filter, t: Any, a: float) -> list[Any]:
    if filter is Filter.LINEAR:
        return [t * 0 - 1, t * 0 + 1]  # NaN where `t` is
    s = -t + 1
    if filter is Filter.B_SPLINE:
        return [s * s * -0.5, (t * 1.5 - 2) * t, (s * -1.5 + 2) * s, t * t * 0.5]
    near = [(d * (3 * (a + 2)) - 2 * (a + 3)) * d for d in (t, s)]
    return [(s - t * 2) * s * a, near[0], -near[1], (s * 2 - t) * t * a]


def _clipped(x: Array, high: float) -> Array:
    """Into [0, high], with NaN at 0."""
    return np.where(x > 0, np.minimum(x, high), 0).astype(x.dtype)


def _folded(x: Array, length: int, border: Border) -> Array:
    match border:
        case Border.CONSTANT:
            return x
        case Border.WRAP:
            x = x - np.floor(x / length) * length
        case Border.REFLECT | Border.SYMMETRIC:
            margin = 0.5 if border is Border.SYMMETRIC else 0.0
            period, x = 2 * (length - 1 + 2 * margin), np.abs(x + margin)
            x = x - np.trunc(x / period) * period
            x = np.minimum(x, period - x) - margin
    return _clipped(x, length - 1)


@record()
class Sample(Sampler):
    """Takes one coordinate operand for each of `axes`, in pixels, with pixel centres at integers.

    A tap beyond a constant border reads `fill`. Nearest rounds halves to even. A coordinate that is NaN
    or infinite gives NaN under a weighted filter, unless a border has mapped it: NaN to the first pixel.
    """

    name = "sample"

    axes: tuple[SampledAxis, ...]
    fill: int | float | Expr = 0
    cubic_a: float = -0.75

    @property
    def sampled_axes(self) -> tuple[int, ...]:
        return tuple(axis.axis for axis in self.axes)

    @property
    def most_taps(self) -> int:
        return math.prod(axis.tap_count for axis in self.axes)

    def windows(self, lengths: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis.window(length) for axis, length in zip(self.axes, lengths, strict=True))

    @property
    def weighted(self) -> bool:
        return any(axis.filter is not Filter.NEAREST for axis in self.axes)

    def infer(self, *operands: TensorType) -> TensorType:
        if not self.axes or len(operands) != len(self.axes) + 1:
            raise ResampleError("it takes an image, and a coordinate for each of one or more axes")
        filters = {axis.filter for axis in self.axes}
        if not filters <= {Filter.NEAREST, Filter.LINEAR, *_OF_FOUR_TAPS}:
            raise ResampleError("it samples with nearest, linear, cubic or b_spline")
        if self.cubic_a != Sample.cubic_a and (
            Filter.CUBIC not in filters or not math.isfinite(self.cubic_a)
        ):
            raise ResampleError("cubic_a must be finite, and needs the cubic filter")
        if all(axis.border is not Border.CONSTANT for axis in self.axes) and self.fill != 0:
            raise ResampleError("a fill needs a constant border")
        if any(axis.slope and (self.fill != 0 or axis.filter is Filter.NEAREST) for axis in self.axes):
            raise ResampleError("a slope needs a filter other than nearest, and no fill")
        if not isinstance(self.fill, Expr):
            operands[0].dtype.checked(self.fill)
        return self.result_type(operands[0], operands[1:], self.weighted)

    def taps(self, shape: tuple[int, ...], coordinates: Sequence[Array]) -> Iterator[Corner]:
        pairs = zip(self.axes, coordinates, strict=True)
        for taps in product(*(axis.taps(x, shape[axis.axis], self.cubic_a) for axis, x in pairs)):
            weight = math.prod(tap.weight.astype(np.float64) for tap in taps if tap.weight is not None)
            yield Corner([tap.position for tap in taps], weight, math.prod(tap.inside for tap in taps) != 0)

    def evaluate(self, *operands: Array) -> Array:
        image, *coordinates = operands
        assert not isinstance(self.fill, Expr)
        fill = DType.of(image.dtype).scalar(self.fill)
        total: Any = 0
        outside: Any = 0  # the fill is weighed once, or cubic's signs would make NaN of an infinite one
        for positions, weight, inside in self.taps(image.shape, coordinates):
            pixels = self.pixels(image, positions)
            if not self.weighted:
                return np.where(inside, pixels, fill)
            total = total + np.where(inside, weight * pixels, 0)
            outside = outside + np.where(inside, 0, weight)
        return np.asarray(total + np.where(outside != 0, outside * fill, 0), image.dtype)


@record()
class SampleBins(Sampler):
    """Combines a lattice of bilinear samples, for pooling regions of interest from an NCHW image.

    After the image come the batch position, and then `start`, `step` and `count` for axis 2 and for
    axis 3. Sample `i` lies at `start + (i + 1/2) step`. It is zero if that is outside [-1, n], and is
    otherwise moved into [0, n - 1]. `max` takes the largest of the samples' four weighted pixels.

    With the `nearest` filter a sample is the pixel that it lies in. `max` then passes over NaN and starts
    from the lowest finite f32, and `argmax` gives the first maximum's position in its plane, or -1.
    """

    name = "sample_bins"
    arity = 8

    combine: Combine
    filter: Filter = Filter.LINEAR

    @property
    def sampled_axes(self) -> tuple[int, ...]:
        return (0, 2, 3)

    @property
    def most_taps(self) -> int:
        return 4 if self.filter is Filter.LINEAR else 1

    def infer(self, image: TensorType, *operands: TensorType) -> TensorType:
        if image.rank != 4 or self.combine not in _BIN_COMBINES.get(self.filter, ()):
            raise ResampleError(
                "it takes the sum or max over an image of rank 4, or with filter nearest the max or argmax"
            )
        is_narrow_argmax = self.combine is Combine.ARGMAX and image.dtype is DType.F32
        if is_narrow_argmax and image.is_fixed and math.prod(image.sizes[2:]) > _LONGEST_IN_F32:
            raise ResampleError(f"f32 cannot hold every position in a plane of {image}")
        return self.result_type(image, operands, weighted=True)

    def _samples(
        self, shape: tuple[int, ...], coordinates: Sequence[Array]
    ) -> Iterator[tuple[Corner, Array]]:
        """Each tap, and where its sample is one of the bin's."""
        batch, *lattice = coordinates
        axes = _Lattice(shape[2], *lattice[:3]), _Lattice(shape[3], *lattice[3:])
        for (rows, y_counted), (columns, x_counted) in product(*(x.samples(self.filter) for x in axes)):
            for y, x in product(rows, columns):
                corner = Corner([batch, y.position, x.position], y.weight * x.weight, y.inside & x.inside)
                yield corner, y_counted & x_counted

    def taps(self, shape: tuple[int, ...], coordinates: Sequence[Array]) -> Iterator[Corner]:
        for corner, counted in self._samples(shape, coordinates):
            yield corner._replace(inside=corner.inside & counted & _has_samples(coordinates))

    def evaluate(self, image: Array, *coordinates: Array) -> Array:
        shape = self.infer(*(TensorType(DType.of(x.dtype), x.shape) for x in (image, *coordinates))).sizes
        if self.filter is Filter.NEAREST:
            return self._largest(image, coordinates, shape)
        total = np.full(shape, 0.0 if self.combine is Combine.SUM else -np.inf)
        for (positions, weight, inside), counted in self._samples(image.shape, coordinates):
            term = np.where(inside, weight * self.pixels(image, positions), 0)
            combined = total + term if self.combine is Combine.SUM else np.maximum(total, term)
            total = np.where(counted, combined, total)
        return np.where(_has_samples(coordinates), total, 0).astype(image.dtype)

    def _largest(self, image: Array, coordinates: Sequence[Array], shape: tuple[int, ...]) -> Array:
        largest, place = np.full(shape, LOWEST_F32, image.dtype), np.full(shape, -1.0)
        for positions, _, inside in self.taps(image.shape, coordinates):
            pixels = self.pixels(image, positions)
            wins = inside & (pixels > largest)
            largest = np.where(wins, pixels, largest)
            place = np.where(wins, positions[1] * image.shape[3] + positions[2], place)
        result = place if self.combine is Combine.ARGMAX else np.where(_has_samples(coordinates), largest, 0)
        return result.astype(image.dtype)


def _has_samples(coordinates: Sequence[Array]) -> Array:
    return (coordinates[3] >= 1) & (coordinates[6] >= 1)


class _Lattice(NamedTuple):
    length: int
    start: Array
    step: Array
    number: Array

    def samples(self, filter: Filter) -> list[tuple[list[_Tap], Array]]:
        """Each sample's taps, and where it is one of the `number`."""
        # Far from the image every sample is zero, and one of those on each side stands for them all.
        moves = self.step > 0
        first = np.where(moves, np.floor((-2 - self.start) / self.step) - 1, 0)
        first = np.where(first > 0, np.minimum(first, self.number - 1), 0).astype(self.start.dtype)
        count = np.minimum(self.number - first, np.where(moves, (self.length + 4) / self.step + 4, np.inf))
        samples = []
        for k in range(math.ceil(min(np.nan_to_num(count).max(initial=0), MOST_BIN_SAMPLES))):
            x = self.start + (first + (k + 0.5)) * self.step
            inside, x = (x >= -1) & (x <= self.length), _clipped(x, self.length - 1)
            low = np.floor(x)
            weights = [1] if filter is Filter.NEAREST else [1 - (x - low), x - low]
            samples.append(([_Tap(low + n, weight, inside) for n, weight in enumerate(weights)], k < count))
        return samples


LOWEST_F32 = float(np.finfo(np.float32).min)
MOST_BIN_SAMPLES = 2**16  # along one axis of one bin
