"""Random graphs, and random inputs in random memory layouts, from a `random.Random`."""

import math

import numpy as np

from resample_ir import ResampleError
from resample_ir.frontend.common.pooling import sliding_window
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Symbol, ratio, substitute
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.repeat import Repeat
from resample_ir.ir.ops.sample import Gather, Sample, SampleBins, SampledAxis
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take, TakenAxis
from resample_ir.ir.ops.views import Contiguous, Expand, Slice, Transpose
from resample_ir.ir.specialize import specialize
from resample_ir.ir.tables.recipes import Axis, Combine, Coord, Edge, Filter, FixedPoint, Rounding
from resample_ir.ir.types import DType, Tensor, TensorType

LENGTHS = [1, 1, 2, 3, 3, 4, 5, 7, 8, 15, 16, 17, 21, 33, 40, 67, 130]
FILTERS = (Filter.NEAREST, Filter.LINEAR, Filter.CUBIC, Filter.LANCZOS, Filter.AREA)
FOUR_TAPS = (Filter.CUBIC, Filter.B_SPLINE)
MOST_ELEMENTS = 60_000


def random_shape(rng, most_elements):
    shape = [rng.choice(LENGTHS) for _ in range(rng.choice((1, 2, 3, 4, 4, 4, 5)))]
    while math.prod(shape) > most_elements:
        shape[shape.index(max(shape))] //= 3
    return tuple(shape)


def photo_shape(rng, most_elements):
    """Interleaved pixels, in rows that fill several vectors."""
    width, channels = rng.choice([22, 36, 66, 70, 134, 200]), rng.choice([1, 2, 3, 3, 4])
    return rng.randint(1, max(min(most_elements // (width * channels), 20), 2)), width, channels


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


def random_resize(rng, type, filters=FILTERS, most_axes=3, chosen=None):
    """Any `interpolate` that a tensor of `type` can go through."""
    weighted = type.dtype.is_float or type.dtype is DType.U8
    filter = rng.choice(filters) if weighted else Filter.NEAREST
    filter = Filter.LINEAR if filter is Filter.AREA and type.dtype is DType.U8 else filter
    rules = {}
    if filter not in (Filter.NEAREST, Filter.AREA):
        rules = {"antialias": rng.random() < 0.5, "edge": rng.choice(list(Edge))}
        if type.dtype is DType.U8:
            rules["fixed_point"], most_axes = rng.choice([FixedPoint.INT16, FixedPoint.INT32]), 2
    if filter is not Filter.AREA and rng.random() < 0.15:
        rules["fill"] = 1.0
    axes = []
    chosen = chosen or rng.sample(range(type.rank), rng.randint(1, min(most_axes, type.rank)))
    if "fixed_point" in rules and filter is Filter.LINEAR and len(chosen) == 2 and rng.random() < 0.6:
        rules |= {"fixed_point": FixedPoint.Q11, "antialias": False, "edge": Edge.CLAMP}
    for axis in chosen:
        length = type.shape[axis]
        size = rng.choice([rng.choice(LENGTHS), 2 * length, (length + 1) // 2, length * 17 // 10])
        coord = rng.choice([Coord.HALF_PIXEL, Coord.HALF_PIXEL, Coord.ASYMMETRIC, Coord.ALIGN_CORNERS])
        rounding = rng.choice(list(Rounding)) if filter is Filter.NEAREST else Rounding.FLOOR
        axes.append(Axis(axis, size, ratio(size, length), coord, rounding=rounding))
    return Interpolate(filter, axes=tuple(axes), **rules)


class RandomGraph:
    """Chains and branches of every kind of op.

    An `exact` graph has no float filter, so every way of running it must give the same values. The
    others have only continuous ops, which keep rounding errors small.

    `calls` holds the inputs of one call, which are also `arrays`, and of `dynamic` more at other sizes.
    Some of their floats are not finite if it is `wild`.
    """

    def __init__(self, rng, exact, dynamic=0, wild=False, most_elements=MOST_ELEMENTS, most_moves=5):
        self.rng, self.exact, self.wild, self.most_elements = rng, exact, wild, most_elements
        self.emit, self.bindings = Emitter(), [{} for _ in range(1 + dynamic)]
        dtypes = [dtype for dtype in DType if dtype is not DType.BOOL] + [DType.U8] * 3
        is_photo = rng.random() < 0.25
        shape = [
            self.symbol([n, *(rng.choice([n + 1, n - 1, n // 2, 2 * n, 1]) for _ in range(dynamic))])
            if dynamic and rng.random() < 0.6
            else n
            for n in (photo_shape if is_photo else random_shape)(rng, most_elements // 3)
        ]
        self.spare_outputs = []
        dtypes = [DType.U8] if is_photo else dtypes
        self.values = [self.new_input(rng.choice(dtypes if exact else [DType.F32] * 4 + [DType.F64]), shape)]
        self.photo = self.values[0] if is_photo else None
        if is_photo:
            self.attempt(self.resized_photo, self.photo)
        moves = [self.resize] * 4 + [self.view] * 3 + [self.arithmetic] * 3 + [self.pool, self.sample] * 2
        moves += [self.pad, self.concat, self.reduce, self.function, self.take, self.gather]
        moves += [self.components, self.components, self.scalars]
        if exact:
            moves += [
                self.cast,
                self.quantize,
                self.where,
                self.position,
                self.scatter,
                self.repeat,
                self.with_chroma,
                self.siblings,
                self.siblings,
            ]
        else:
            moves += [self.softmax, self.bins, self.blur, self.blur]
        wanted = rng.randint(2, most_moves)
        for _ in range(3 * wanted):
            if len(self.values) <= wanted:
                self.attempt(rng.choice(moves), self.values[-1] if rng.random() < 0.85 else self.earlier())
        outputs = [self.values[-1], *([self.earlier()] if rng.random() < 0.2 else [])]
        outputs += [spare for kept, spare in self.spare_outputs if kept in self.values]
        self.graph = self.emit.finish("random", outputs)
        self.calls = [[self.array(x, sizes) for x in self.graph.inputs] for sizes in self.bindings]
        self.arrays = self.calls[0]

    def attempt(self, move, x):
        """A move is undone if its ops do not take these types, or at any of the sizes."""
        emit = self.emit
        nodes, inputs = len(emit.nodes), len(emit.inputs)
        try:
            y = move(x)
            graphs = [specialize(emit.finish("random", [y]), sizes) for sizes in self.bindings]
        except ResampleError:
            graphs = []
        counts = [math.prod(x.shape) for graph in graphs for node in graph.nodes for x in node.results]
        if counts and y is not x and y.rank and max(counts) <= 2 * self.most_elements and self.length(y):
            self.values.append(y)
        else:
            del emit.nodes[nodes:], emit.inputs[inputs:]

    def earlier(self):
        return self.rng.choice(self.values)

    def symbol(self, lengths):
        symbol = Symbol(f"n{len(self.bindings[0])}")
        for sizes, length in zip(self.bindings, lengths, strict=True):
            sizes[symbol] = length
        return symbol

    def length(self, x, axis=None):
        """In the first call. Without an axis, the number of elements."""
        return substitute(math.prod(x.shape) if axis is None else x.shape[axis], self.bindings[0])

    def new_input(self, dtype, shape):
        return self.emit.input(f"x{len(self.emit.inputs) + 1}", TensorType(dtype, tuple(shape)))

    def array(self, x, sizes):
        array = random_values(self.rng, x.dtype, [substitute(dim, sizes) for dim in x.shape])
        if self.wild and x.dtype.is_float and array.size:
            for value in (np.nan, np.inf, -np.inf)[: 3 if self.exact else 1]:
                array.flat[self.rng.randrange(array.size)] = value
        return array if x is self.photo else random_layout(self.rng, array)

    def partner(self, x):
        """A value that broadcasts to `x`."""
        rng = self.rng
        if rng.random() < 0.3:
            return rng.choice([value for value in self.values if value.type == x.type] or [x])
        dims = x.shape[rng.choice([0, 0, rng.randint(0, x.rank)]) :]
        shape = [dim if rng.random() < 0.6 else 1 for dim in dims]
        if rng.random() < 0.3:
            fixed = [dim if isinstance(dim, int) else 1 for dim in shape]
            return self.emit.constant(random_values(rng, x.dtype, fixed))
        if shape and len(self.bindings) > 1 and rng.random() < 0.3:  # only a call says if it is broadcast
            shape[0] = self.symbol([rng.choice([1, substitute(dims[0], sizes)]) for sizes in self.bindings])
        return self.new_input(x.dtype, shape)

    def some_axes(self, x, most):
        return self.rng.sample(range(x.rank), self.rng.randint(1, min(most, x.rank)))

    def axis(self, x):
        return self.rng.randrange(x.rank)

    def resize(self, x):
        filters = [Filter.NEAREST] if self.exact and x.dtype.is_float else FILTERS
        return self.emit.add(random_resize(self.rng, x.type, filters), x)

    def resized_photo(self, x):
        """Perhaps cropped, or with its channels swapped, and as a rule along its width first."""
        rng = self.rng
        for axis, start, step in [(2, None, -1), (2, 1, 1), (1, 2, 1), (1, None, -1)]:
            if rng.random() < 0.15:
                x = self.emit.slice(x, axis, start, None, step)
        filters = [*FILTERS, Filter.LINEAR, Filter.LINEAR]
        return self.emit.add(
            random_resize(rng, x.type, filters, chosen=rng.choice([[1, 0]] * 4 + [[0, 1], [1]])), x
        )

    def repeat(self, x):
        axes = self.some_axes(x, 2)
        sizes = (2 * x.shape[axis] - self.rng.randint(0, 1) for axis in axes)
        return self.emit.add(Repeat(tuple(axes), tuple(sizes)), x)

    def with_chroma(self, x):
        """Mixed with a plane of half the resolution, and as a rule resized next."""
        emit, axes, half = self.emit, self.some_axes(x, 2), self.earlier()
        half = half if half.type == x.type else x
        for axis in axes:
            half = emit.add(Slice(axis, (x.shape[axis] + 1) // 2, step=self.rng.choice([1, 2])), half)
        chroma = emit.add(Repeat(tuple(axes), tuple(x.shape[axis] for axis in axes)), half)
        mixed = emit.add(pointwise.Xor(), x, chroma)
        return self.resize(mixed) if self.rng.random() < 0.6 else mixed

    def windows(self, x):
        rng, windows = self.rng, []
        if rng.random() < 0.15:
            return tuple(Window(axis, 1) for axis in self.some_axes(x, 3))
        for axis in self.some_axes(x, 3):
            if rng.random() < 0.25:
                windows.append(Window(axis, rng.choice(LENGTHS)))
                continue
            taps, stride, dilation = rng.choice([1, 2, 3, 3, 5]), rng.randint(1, 3), rng.choice([1, 1, 2])
            pads = rng.randint(0, 2), rng.randint(0, 2)
            windows.append(
                sliding_window(self.emit, x, axis, taps, stride, dilation, pads, rng.random() < 0.5)
            )
        return tuple(windows)

    def pool(self, x):
        rng, windows = self.rng, self.windows(x)
        if self.exact:
            return self.emit.add(Pool(rng.choice([Combine.MAX, Combine.ARGMAX]), windows), x)
        return self.emit.add(Pool(Combine.SUM, windows, rng.choice(list(Divisor))), x)

    def siblings(self, x):
        """A pool's maxima and their positions. One is an output, or else it meets the other."""
        rng, emit, windows = self.rng, self.emit, self.windows(x)
        pair = [emit.add(Pool(kind, windows), x) for kind in rng.sample([Combine.MAX, Combine.ARGMAX], 2)]
        specialize(emit.finish("pools", pair), self.bindings[0])  # it refuses windows that do not fit
        if rng.random() < 0.3:
            state = rng.getstate()
            pair = [rng.setstate(state) or self.view(y) for y in pair]
        kept, spare = (self.arithmetic(y) if rng.random() < 0.4 else y for y in pair)
        if rng.random() < 0.3:
            return emit.add(pointwise.Max(), kept, emit.cast(spare, kept.dtype))
        self.spare_outputs.append((kept, spare))
        return kept

    def coordinates(self, dtype, shape, low, high):
        """Binary fractions of a pixel, so that ties occur and no rounding moves a coordinate."""
        eighths = self.emit.cast(self.new_input(DType.I8, shape), dtype)
        step = math.ceil((high - low) / 32) / 8
        step /= self.rng.choice([1, 1, 2, 32])  # so that whole vectors often lie inside the image
        scaled = self.emit.add(pointwise.Mul(), eighths, self.emit.scalar(step, dtype))
        return self.emit.add(pointwise.Add(), scaled, self.emit.scalar((low + high) // 2, dtype))

    def sample(self, x):
        rng = self.rng
        chosen = self.some_axes(x, 3)
        filters = [Filter.NEAREST, Filter.LINEAR, Filter.LINEAR, *[rng.choice(FOUR_TAPS)] * (len(chosen) < 3)]
        borders = [Border.CONSTANT, *Border]
        axes = [
            SampledAxis(a, rng.choice(filters[: 1 if self.exact else None]), rng.choice(borders))
            for a in chosen
        ]
        shape, dtype = self.grid_shape(x, chosen), DType.F32 if self.exact else x.dtype
        coordinates = [self.coordinates(dtype, shape, -2, self.length(x, axis) + 2) for axis in chosen]
        fill = float(axes[0].border is Border.CONSTANT and rng.random() < 0.5)
        return self.emit.add(Sample(tuple(axes), fill), x, *coordinates)

    def grid_shape(self, x, axes):
        choose = self.rng.choice
        return [choose(LENGTHS[:-4]) if axis in axes else choose([1, 1, n]) for axis, n in enumerate(x.shape)]

    def gather(self, x):
        axes = self.some_axes(x, 2)
        shape, eight = self.grid_shape(x, axes), self.emit.scalar(8, DType.I64)
        indices = [self.emit.cast(self.new_input(DType.I8, shape), DType.I64) for _ in axes]
        return self.emit.add(
            Gather(tuple(axes)), x, *(self.emit.add(pointwise.Div(), i, eight) for i in indices)
        )

    def take(self, x):
        axes = []
        for axis in self.some_axes(x, 2):
            length = max(min(substitute(x.shape[axis], sizes) for sizes in self.bindings), 1)
            positions = self.rng.choices(range(-length, length), k=self.rng.choice(LENGTHS[:-4]))
            axes.append(TakenAxis(axis, Tensor.of(np.int64(positions))))
        return self.emit.add(Take(tuple(axes)), x)

    def blur(self, x):
        rng, axes = self.rng, []
        for axis in self.some_axes(x, 2):
            weights = np.float64(rng.choices([1, 2, 3, -1, 0], k=rng.choice([1, 2, 3, 3, 5, 9])))
            pad = Pad(axis, rng.randint(0, 4), rng.randint(0, 4), rng.choice(list(Border)))
            before = (pad.remap(x.shape[axis]),) if rng.random() < 0.5 else ()
            weights = Tensor.of(weights / max(abs(weights).sum(), 1))
            axes.append(BlurredAxis(axis, weights, rng.choice([1, 1, 2]), rng.choice([1, 1, 2]), before))
        return self.emit.add(Blur(tuple(axes)), x)

    def components(self, x):
        """A short stack, concat or pad, worked on as a whole, and then read back piece by piece."""
        rng, emit, axis = self.rng, self.emit, self.axis(x)
        whole = emit.stack([x, self.arithmetic(x), x][: rng.randint(1, 3)], axis)
        for _ in range(rng.randint(1, 3)):
            match rng.randrange(6):
                case 0 | 1:
                    whole = self.pad(whole, axis, amounts=(0, 1, 2, -1))
                case 2:
                    whole = emit.concat([emit.flip(whole, axis), self.function(whole)], axis)
                case 3:
                    whole = self.arithmetic(whole)
                case 4:
                    perm = rng.sample(range(whole.rank), whole.rank)
                    whole, axis = emit.transpose(whole, perm), perm.index(axis)
                case 5:
                    whole = emit.slice(whole, rng.choice([axis, self.axis(whole)]), None, None, -2)
        first, second = (emit.select(whole, axis, self.position_in(whole, axis)) for _ in range(2))
        return emit.add(pointwise.Sub(), first, self.function(second))

    def scalars(self, x):
        """Long arithmetic on the elements of a batch of matrices, whose results `x` then meets."""
        rng, emit = self.rng, self.emit
        batch = rng.choice([1, x.shape[0]])
        matrices = self.new_input(x.dtype, (batch, 2, 3))
        elements = [emit.select(emit.select(matrices, 1, k // 3), 1, k % 3) for k in range(6)]
        waiting = []
        for left in reversed(range(rng.randint(2, 4))):
            scalar = rng.choice(elements + waiting)
            for _ in range(rng.randint(4, 6)):
                op = rng.choice([pointwise.Mul, pointwise.Max, pointwise.Min, pointwise.Sub])
                scalar = emit.add(op(), scalar, rng.choice(elements))
            waiting.append(scalar)
            while waiting and (not left or rng.random() < 0.2):
                op = rng.choice([pointwise.Add, pointwise.Max])
                x = emit.add(op(), x, emit.reshape(waiting.pop(), (batch, *[1] * (x.rank - 1))))
        return x

    def position_in(self, x, axis):
        return self.rng.randrange(max(self.length(x, axis), 1))

    def bins(self, x):
        if x.rank > 4:
            return x
        x = self.emit.unsqueeze(x, range(4 - x.rank))
        emit, shape = (
            self.emit,
            (self.rng.choice([1, 5]), 1, self.rng.choice([1, 3]), self.rng.choice([2, 7, 17])),
        )
        operands = [
            emit.add(pointwise.Floor(), self.coordinates(x.dtype, (shape[0], 1, 1, 1), 0, self.length(x, 0)))
        ]
        for length in (self.length(x, 2), self.length(x, 3)):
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
        length = self.length(x, axis)
        match rng.randrange(8):
            case 0:
                return emit.add(Transpose(tuple(rng.sample(range(x.rank), x.rank))), x)
            case 1:
                return emit.slice(x, axis, rng.randint(0, length // 2), rng.randint(length // 2, length))
            case 2:
                return emit.slice(x, axis, None, None, rng.choice([-1, -1, 2, -2, 3]))
            case 3:
                return emit.select(x, axis, self.position_in(x, axis))
            case 4:
                y = emit.unsqueeze(x, [axis])
                return emit.add(Expand(y.type.resized([(axis, rng.choice([1, 3]))]).shape), y)
            case 5:
                return emit.reshape(
                    x, (*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
                )
            case 6:
                return emit.add(Contiguous(tuple(rng.sample(range(x.rank), x.rank))), x)
        factor = next(n for n in (3, 2, 1) if length % n == 0)
        return emit.reshape(x, (*x.shape[:axis], x.shape[axis] // factor, factor, *x.shape[axis + 1 :]))

    def arithmetic(self, x):
        ops = [pointwise.Add, pointwise.Sub, pointwise.Max, pointwise.Min] + [pointwise.Mul] * 2
        ops += [] if x.dtype.is_float else [pointwise.Div, pointwise.Xor]
        return self.emit.add(self.rng.choice(ops)(), *self.rng.sample([x, self.partner(x)], 2))

    def function(self, x):
        ops = [pointwise.Abs, pointwise.Neg]
        if x.dtype.is_float:
            ops += [pointwise.Floor, pointwise.Round] if self.exact else [pointwise.Sigmoid, pointwise.Tanh]
        return self.emit.add(self.rng.choice(ops)(), x)

    def cast(self, x):
        return self.emit.cast(x, self.rng.choice(list(DType)))

    def quantize(self, x):
        """The steps by which floats become pixels, in any order, and not always all of them."""
        rng, emit = self.rng, self.emit
        dtype, x = rng.choice([DType.U8, DType.U8, DType.I8, DType.U16, DType.I16]), emit.cast(x, DType.F32)
        x = emit.add(pointwise.Mul(), x, emit.scalar(rng.choice([0.5, 1.5, 300, 1e5, 1e10]), DType.F32))
        low, high = (emit.scalar(limit, DType.F32) for limit in dtype.limits)
        steps = [(pointwise.Round(),), (pointwise.Max(), low), (pointwise.Min(), high)]
        for op, *bound in rng.sample(steps, rng.choice([1, 2, 3, 3])):
            x = emit.add(op, x, *bound)
        return emit.cast(x, dtype)

    def where(self, x):
        condition = self.emit.add(pointwise.Less(), x, self.partner(x))
        return self.emit.add(pointwise.Where(), condition, x, self.partner(x))

    def pad(self, x, axis=None, amounts=(0, 1, 2, 5, 20, -1)):
        border, axis = self.rng.choice([Border.CONSTANT, *Border]), self.axis(x) if axis is None else axis
        return self.emit.add(
            Pad(axis, *self.rng.choices(amounts, k=2), border, int(border is Border.CONSTANT)), x
        )

    def concat(self, x):
        axis = self.axis(x)
        if self.rng.random() < 0.3:
            planes = [x, *(self.arithmetic(x) for _ in range(self.rng.randint(1, 3)))]
            return self.emit.stack(planes, self.rng.choice([axis, x.rank]))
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
