"""Random graphs, and random inputs in random memory layouts, from a `random.Random`."""

import contextlib
import math

import numpy as np

from resample_ir import ResampleError
from resample_ir.frontend.emitter import Emitter
from resample_ir.frontend.pooling import sliding_window
from resample_ir.ir.expr import ratio
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.sample import Sample, SampleBins, SampledAxis
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Expand, Transpose
from resample_ir.ir.recipes import Axis, Combine, Coord, Edge, Filter, FixedPoint, Rounding
from resample_ir.ir.types import DType, TensorType

LENGTHS = [1, 1, 2, 3, 3, 4, 5, 7, 8, 15, 16, 17, 21, 33, 40, 67, 130]
FILTERS = (Filter.NEAREST, Filter.LINEAR, Filter.CUBIC, Filter.LANCZOS, Filter.AREA)
MOST_ELEMENTS = 60_000


def random_shape(rng, ranks=(1, 2, 3, 4, 4, 4, 5)):
    while math.prod(shape := [rng.choice(LENGTHS) for _ in range(rng.choice(ranks))]) > MOST_ELEMENTS // 3:
        pass
    return tuple(shape)


def random_values(rng, dtype, shape):
    generator = np.random.default_rng(rng.getrandbits(32))
    if dtype.is_float:
        return generator.uniform(-1, 1, shape).astype(dtype.numpy)
    low, high = (0, 1) if dtype is DType.BOOL else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    return generator.integers(low, high, shape, endpoint=True).astype(dtype.numpy)


def random_layout(rng, array):
    """The same values: contiguous, with the axes in another order, or flipped and with gaps too."""
    kind = rng.choice(["contiguous", "permuted", "permuted", "strided"])
    if kind == "contiguous":
        return array
    order = rng.sample(range(array.ndim), array.ndim)
    steps = [rng.choice([1, 1, 1, -1, 2, -3, 5]) if kind == "strided" else 1 for _ in order]
    block = np.zeros(
        [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], array.dtype
    )
    view = block[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def random_resize(rng, type, filters=FILTERS, most_axes=3):
    """Any `interpolate` that a tensor of `type` can go through."""
    weighted = type.dtype.is_float or type.dtype is DType.U8
    filter = rng.choice(filters) if weighted else Filter.NEAREST
    filter = Filter.LINEAR if filter is Filter.AREA and type.dtype is DType.U8 else filter
    rules = {}
    if filter not in (Filter.NEAREST, Filter.AREA):
        rules = {"antialias": rng.random() < 0.5, "edge": rng.choice(list(Edge))}
        if type.dtype is DType.U8:
            rules["fixed_point"], most_axes = FixedPoint.INT16, 2
    if filter is not Filter.AREA and rng.random() < 0.15:
        rules["fill"] = 1.0
    axes = []
    for axis in rng.sample(range(type.rank), rng.randint(1, min(most_axes, type.rank))):
        length = type.shape[axis]
        size = rng.choice([rng.choice(LENGTHS), 2 * length, length // 2 + 1, int(length * 1.7)])
        coord = rng.choice([Coord.HALF_PIXEL, Coord.HALF_PIXEL, Coord.ASYMMETRIC, Coord.ALIGN_CORNERS])
        rounding = rng.choice(list(Rounding)) if filter is Filter.NEAREST else Rounding.FLOOR
        axes.append(Axis(axis, size, ratio(size, length), coord, rounding=rounding))
    return Interpolate(filter, axes=tuple(axes), **rules)


class RandomGraph:
    """Chains and branches of every kind of op.

    An `exact` graph has no float filter, so every way of running it must give the same values. The
    others have only continuous ops, which keep rounding errors small.
    """

    def __init__(self, rng, exact):
        self.rng, self.exact, self.emit, self.arrays = rng, exact, Emitter(), []
        dtypes = [dtype for dtype in DType if dtype is not DType.BOOL] + [DType.U8] * 3
        self.values = [
            self.new_input(rng.choice(dtypes if exact else [DType.F32] * 4 + [DType.F64]), random_shape(rng))
        ]
        moves = (
            [self.resize] * 4 + [self.view] * 3 + [self.arithmetic] * 3 + [self.pad, self.concat, self.reduce]
        )
        moves += [self.cast, self.where, self.position] if exact else [self.softmax, self.function]
        moves += [self.pool, self.pool, self.sample, self.sample, self.scatter if exact else self.bins]
        for _ in range(rng.randint(1, 8)):
            x = self.values[-1] if rng.random() < 0.85 else rng.choice(self.values)
            with contextlib.suppress(ResampleError):  # the op does not take this type
                y = rng.choice(moves)(x)
                if y.rank and 0 < math.prod(y.shape) <= MOST_ELEMENTS:
                    self.values.append(y)
        outputs = [self.values[-1], *rng.choices(self.values, k=rng.random() < 0.2)]
        self.graph = self.emit.finish("random", outputs)

    def new_input(self, dtype, shape):
        self.arrays.append(random_layout(self.rng, random_values(self.rng, dtype, shape)))
        return self.emit.input(f"x{len(self.arrays)}", TensorType(dtype, tuple(shape)))

    def partner(self, x):
        """A value that broadcasts to `x`."""
        rng = self.rng
        if rng.random() < 0.3:
            return rng.choice([value for value in self.values if value.type == x.type] or [x])
        shape = [
            dim if rng.random() < 0.6 else 1 for dim in x.shape[rng.choice([0, 0, rng.randint(0, x.rank)]) :]
        ]
        if rng.random() < 0.3:
            return self.emit.constant(random_values(rng, x.dtype, shape))
        return self.new_input(x.dtype, shape)

    def axis(self, x):
        return self.rng.randrange(x.rank)

    def resize(self, x):
        filters = [Filter.NEAREST] if self.exact and x.dtype.is_float else FILTERS
        return self.emit.add(random_resize(self.rng, x.type, filters), x)

    def pool(self, x):
        rng, windows = self.rng, []
        for axis in rng.sample(range(x.rank), rng.randint(1, min(3, x.rank))):
            if rng.random() < 0.25:
                windows.append(Window(axis, rng.choice(LENGTHS)))
                continue
            taps, stride, dilation = rng.choice([1, 2, 3, 3, 5]), rng.randint(1, 3), rng.choice([1, 1, 2])
            pads = rng.randint(0, 2), rng.randint(0, 2)
            windows.append(
                sliding_window(self.emit, x, axis, taps, stride, dilation, pads, rng.random() < 0.5)
            )
        if self.exact:
            return self.emit.add(Pool(rng.choice([Combine.MAX, Combine.ARGMAX]), tuple(windows)), x)
        return self.emit.add(Pool(Combine.SUM, tuple(windows), rng.choice(list(Divisor))), x)

    def coordinates(self, dtype, shape, low, high):
        """Eighths of a pixel, so that ties occur and no rounding moves a coordinate."""
        eighths = self.emit.cast(self.new_input(DType.I8, shape), dtype)
        scaled = self.emit.add(
            pointwise.Mul(), eighths, self.emit.scalar(math.ceil((high - low) / 32) / 8, dtype)
        )
        return self.emit.add(pointwise.Add(), scaled, self.emit.scalar((low + high) // 2, dtype))

    def sample(self, x):
        rng = self.rng
        chosen = rng.sample(range(x.rank), rng.randint(1, min(3, x.rank)))
        filters = [Filter.NEAREST, Filter.LINEAR, Filter.LINEAR, *[Filter.CUBIC] * (len(chosen) < 3)]
        borders = [Border.CONSTANT, *Border]
        axes = [
            SampledAxis(a, rng.choice(filters[: 1 if self.exact else None]), rng.choice(borders))
            for a in chosen
        ]
        shape = [
            rng.choice(LENGTHS[:-2]) if a in chosen else rng.choice([1, 1, n]) for a, n in enumerate(x.shape)
        ]
        if math.prod(shape) > MOST_ELEMENTS:
            return x
        dtype = DType.F32 if self.exact else x.dtype
        coordinates = [self.coordinates(dtype, shape, -2, x.shape[axis] + 2) for axis in chosen]
        fill = float(axes[0].border is Border.CONSTANT and rng.random() < 0.5)
        return self.emit.add(Sample(tuple(axes), fill), x, *coordinates)

    def bins(self, x):
        if x.rank != 4:
            return x
        emit, shape = (
            self.emit,
            (self.rng.choice([1, 5]), 1, self.rng.choice([1, 3]), self.rng.choice([2, 7, 17])),
        )
        operands = [
            emit.add(pointwise.Floor(), self.coordinates(x.dtype, (shape[0], 1, 1, 1), 0, x.shape[0]))
        ]
        for length in x.shape[2:]:
            step = emit.constant(np.full((1, 1, 1, 1), self.rng.choice([-0.5, 0, 0.75]), x.dtype.numpy))
            counts = np.array([self.rng.randint(0, 3) for _ in range(shape[3])], x.dtype.numpy).reshape(
                1, 1, 1, -1
            )
            operands += [self.coordinates(x.dtype, shape, -2, length), step, emit.constant(counts)]
        return emit.add(SampleBins(self.rng.choice([Combine.SUM, Combine.MAX])), x, *operands)

    def scatter(self, x):
        batch_axes = self.axis(x)
        shape = (*x.shape[:batch_axes], *self.rng.choices([1, 7, 12], k=self.rng.randint(1, 2)))
        return self.emit.add(
            Scatter(shape, batch_axes), x, self.emit.cast(self.new_input(DType.I8, x.shape), DType.I64)
        )

    def view(self, x):
        rng, emit, axis = self.rng, self.emit, self.axis(x)
        length = x.shape[axis]
        match rng.randrange(7):
            case 0:
                return emit.add(Transpose(tuple(rng.sample(range(x.rank), x.rank))), x)
            case 1:
                return emit.slice(x, axis, rng.randint(0, length // 2), rng.randint(length // 2, length))
            case 2:
                return emit.slice(x, axis, None, None, rng.choice([-1, -1, 2, -2, 3]))
            case 3:
                return emit.select(x, axis, rng.randrange(length))
            case 4:
                y = emit.unsqueeze(x, [axis])
                return emit.add(Expand(y.type.resized([(axis, rng.choice([1, 3]))]).shape), y)
            case 5:
                return emit.reshape(
                    x, (*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
                )
        factor = next(n for n in (3, 2, 1) if length % n == 0)
        return emit.reshape(x, (*x.shape[:axis], length // factor, factor, *x.shape[axis + 1 :]))

    def arithmetic(self, x):
        ops = [pointwise.Add, pointwise.Sub, pointwise.Max, pointwise.Min] + [pointwise.Mul] * 2
        return self.emit.add(self.rng.choice(ops)(), *self.rng.sample([x, self.partner(x)], 2))

    def function(self, x):
        return self.emit.add(self.rng.choice([pointwise.Sigmoid, pointwise.Abs, pointwise.Neg])(), x)

    def cast(self, x):
        return self.emit.cast(x, self.rng.choice(list(DType)))

    def where(self, x):
        condition = self.emit.add(pointwise.Less(), x, self.partner(x))
        return self.emit.add(pointwise.Where(), condition, x, self.partner(x))

    def pad(self, x):
        border = self.rng.choice([Border.CONSTANT, *Border])
        amounts = self.rng.choices([0, 1, 2, 5, 20, -1], k=2)
        return self.emit.add(Pad(self.axis(x), *amounts, border, int(border is Border.CONSTANT)), x)

    def concat(self, x):
        axis = self.axis(x)
        if self.rng.random() < 0.3:
            return self.emit.stack([x, self.arithmetic(x)], axis)
        other = self.new_input(x.dtype, x.type.resized([(axis, self.rng.randint(1, 5))]).shape)
        return self.emit.concat(self.rng.sample([x, other, x], self.rng.randint(2, 3)), axis)

    def reduce(self, x):
        axis, keep = self.axis(x), self.rng.random() < 0.5
        if self.rng.random() < 0.5:
            return self.emit.reduce(
                self.rng.choice([reductions.ReduceMax, reductions.ReduceMin]), x, [axis], keep
            )
        if self.exact:
            return self.emit.sum(self.emit.cast(x, DType.I32), [axis], keep)
        return self.emit.mean(x, [axis], keep)

    def position(self, x):
        op = self.rng.choice([reductions.ArgMax, reductions.ArgMin])
        return self.emit.reduce(op, x, [self.axis(x)], self.rng.random() < 0.5)

    def softmax(self, x):
        return self.emit.softmax(x, self.axis(x))
