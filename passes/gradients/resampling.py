"""The gradients of resizes, pools and samples."""

from dataclasses import replace
from functools import partial, reduce

from resample_ir.ir.expr import Dim, Scalar
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.adjoints import Splat, Spread
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.sample import Gather, Sample, SampleBins, SampledAxis, Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.views import Transpose
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType
from resample_ir.passes.gradients.layout import untransposed
from resample_ir.passes.gradients.spreading import spread
from resample_ir.passes.gradients.tape import Shares, Tape, rule
from resample_ir.support.errors import ResampleError


@rule(Separable)
def _separable(t: Tape, op: Separable, node: Node, g: Value) -> Shares:
    (x,) = node.operands
    if isinstance(op, Pool) and op.combine is Combine.MAX:
        yield x, _to_maxima(t, op, x, g)
    else:
        yield x, spread(t, op, g, x)


@rule(Spread)
def _spread(t: Tape, op: Spread, node: Node, g: Value) -> Shares:
    if op.unweighted:
        raise ResampleError("it counts taps, and has no gradient")
    linear = replace(op.of, fill=0) if isinstance(op.of, Interpolate) and op.of.fill else op.of
    yield node.operands[0], t.expand(t.add(linear, g), node.operands[0].shape)


def _to_maxima(t: Tape, op: Pool, x: Value, g: Value) -> Value:
    """Each window's cotangent goes to the index that the pool reports."""
    pooled = sorted(window.axis for window in op.axes)
    if any(map(_may_miss, op.axes)):  # such a window reports 0
        plane = t.expand(t.scalar(1, g.dtype), [n if axis in pooled else 1 for axis, n in enumerate(x.shape)])
        g = t.only_where(t.of(ops.Less(), 0, t.add(Pool(Combine.SUM, op.axes), plane)), g)
    positions = t.add(replace(op, combine=Combine.ARGMAX), x)
    perm = (*(axis for axis in range(x.rank) if axis not in pooled), *pooled)
    windows = sorted(
        (replace(window, axis=perm.index(window.axis)) for window in op.axes), key=lambda x: x.axis
    )
    scatter = Scatter(tuple(x.shape[axis] for axis in perm), x.rank - len(pooled), True, tuple(windows))
    if perm == tuple(range(x.rank)):
        return t.add(scatter, g, positions)
    return untransposed(t, t.add(scatter, *(t.add(Transpose(perm), y) for y in (g, positions))), perm)


def _may_miss(window: Window) -> bool:
    if window.taps is None:
        return False
    return window.dilation != 1 or not all(
        (pad < window.taps) is True for pad in (window.before, window.after)
    )


@rule(Sample, Gather)
def _sample(t: Tape, op: Sampler, node: Node, g: Value) -> Shares:
    image, *coordinates = node.operands
    yield image, t.add(Splat(_without_fill(op), image.shape), g, *coordinates)
    if isinstance(op, Sample):
        yield from _to_coordinates(t, op, image, coordinates, g)


@rule(SampleBins)
def _bins(t: Tape, op: SampleBins, node: Node, g: Value) -> Shares:
    image, *coordinates = node.operands
    if not t.varying.isdisjoint(coordinates):
        raise ResampleError("it has no gradient by its regions, only by its image")
    if op.combine is Combine.SUM:
        yield image, t.add(Splat(op, image.shape), g, *coordinates)
    elif op.filter is not Filter.NEAREST:
        raise ResampleError("the max of interpolated samples has no gradient")
    elif op.combine is Combine.MAX:
        place = t.cast(t.add(replace(op, combine=Combine.ARGMAX), *node.operands), DType.I64)
        row = t.of(ops.Div(), place, image.shape[3])
        column = t.of(ops.Sub(), place, t.times(row, image.shape[3]))
        g, batch = t.except_where(t.of(ops.Less(), place, 0), g), t.cast(coordinates[0], DType.I64)
        yield image, t.add(Splat(Gather(op.sampled_axes), image.shape), g, batch, row, column)


@rule(Splat)
def _splat(t: Tape, op: Splat, node: Node, g: Value) -> Shares:
    (values, *coordinates), sampler = node.operands, _without_fill(op.of)
    yield values, t.expand(t.add(sampler, g, *coordinates), values.shape)
    if isinstance(sampler, Sample):
        yield from _to_coordinates(t, sampler, g, coordinates, values)


def _without_fill(op: Sampler) -> Sampler:
    return replace(op, fill=0) if isinstance(op, Sample) else op


def _to_coordinates(t: Tape, op: Sample, image: Value, coordinates: list[Value], g: Value) -> Shares:
    for axis, x in zip(op.axes, coordinates, strict=True):
        if axis.filter is Filter.NEAREST or x not in t.varying:
            continue
        if axis.slope:
            raise ResampleError(
                "the gradient of a sample's coordinates cannot be differentiated by them again"
            )
        axes = tuple(replace(other, slope=True) if other is axis else other for other in op.axes)
        slope = replace(op, axes=axes, fill=0)
        slopes = t.add(slope, image, *coordinates)
        if op.fill != 0:
            slopes = t.of(ops.Sub(), slopes, _fill_slopes(t, slope, image, coordinates, op.fill))
        share = t.times(g, slopes)
        yield x, _through_border(t, axis, x, image.shape[axis.axis], t.unbroadcast(share, x.shape))


def _fill_slopes(t: Tape, slope: Sample, image: Value, coordinates: list[Value], fill: Scalar) -> Value:
    """Where the image's share of a pixel grows, the fill's shrinks. Away from the edge neither does."""
    shares = t.add(slope, t.expand(t.scalar(1, image.dtype), image.shape), *coordinates)
    level = t.of(ops.Equal(), shares, 0)
    tests = [
        t.add(
            ops.And(),
            t.of(ops.LessEqual(), reach - 1, x),
            t.of(ops.Less(), x, image.shape[axis.axis] - reach),
        )
        for axis, x in zip(slope.axes, coordinates, strict=True)
        if axis.border is Border.CONSTANT and (reach := axis.tap_count // 2)
    ]
    within = reduce(partial(t.add, ops.And()), tests, t.scalar(True, level.dtype))
    return t.except_where(t.add(ops.Or(), level, within), t.times(shares, fill))


def _through_border(t: Tape, axis: SampledAxis, x: Value, length: Dim, g: Value) -> Value:
    """Where the border maps a coordinate onto or beyond an end pixel, the slope is zero, as in PyTorch."""
    if axis.border is Border.CONSTANT or axis.folds_taps:
        return g
    if axis.border is not Border.EDGE:
        margin = 0.5 if axis.border is Border.SYMMETRIC else 0
        period, shifted = 2 * (length - 1) + 4 * margin, t.of(ops.Add(), x, margin)
        distance = t.of(ops.Abs(), shifted)
        phase = t.of(
            ops.Sub(), distance, t.times(t.of(ops.Trunc(), t.of(ops.Div(), distance, period)), period)
        )
        mirrored = t.of(ops.Sub(), period, phase)
        backward = t.add(ops.Xor(), t.of(ops.Less(), shifted, 0), t.of(ops.Less(), mirrored, phase))
        x, g = (
            t.of(ops.Sub(), t.of(ops.Min(), phase, mirrored), margin),
            t.add(ops.Where(), backward, t.of(ops.Neg(), g), g),
        )
    return t.only_where(t.add(ops.And(), t.of(ops.Less(), 0, x), t.of(ops.Less(), x, length - 1)), g)
