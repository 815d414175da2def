"""How far rounding can move each element of an op's result: the op's own, and that of its operands.

One tolerance for a whole model would be too wide for most pixels and too narrow where a cast, a comparison
or an argmax decides at a near tie. So the comparator's tolerances enter op by op, and are carried forward.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

from resample_ir.ir.graph import Op
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Pool
from resample_ir.ir.ops.reductions import Extremum, ReduceSum
from resample_ir.ir.ops.sample import Sample, SampleBins, Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Linspace
from resample_ir.ir.ops.views import View
from resample_ir.ir.tables.coordinates import Coordinates
from resample_ir.ir.tables.recipes import Combine, Coord, Filter
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType
from resample_ir.tools.compare import distance, fraction_bits, tolerance
from resample_ir.tools.verify.onnxruntime_nearest import OnnxruntimeNearest

EXACT = np.zeros(())
_F32_BITS = 24
_CUBIC_GAIN = 1.5  # above the sum of the magnitudes of one axis's weights


class Rival(Enum):
    """What the interpreter's values are compared with."""

    OURS = auto()
    TORCH = auto()
    ONNXRUNTIME = auto()


@dataclass(frozen=True)
class Estimate:
    """The interpreter's value. `slack` broadcasts to it, and is infinite where any value could be right."""

    value: Array
    slack: Array

    def moved(self, direction: Any) -> Array:
        """By its slack: down for -1 and up for 1."""
        if not self.slack.any():
            return self.value
        dtype = DType.of(self.value.dtype)
        wide = self.value.astype(np.float64) + direction * self.slack
        if not dtype.is_float:
            wide = np.clip(np.rint(wide), dtype.limits[0], min(dtype.limits[1], 2**62))
        return np.where(self.slack > 0, np.asarray(wide).astype(self.value.dtype), self.value)


def as_computed_by(rival: Rival, op: Op) -> Op:
    """The op with the rival's own rounding, where that is known and picks other pixels."""
    if rival is Rival.ONNXRUNTIME and isinstance(op, Interpolate) and op.filter is Filter.NEAREST:
        return OnnxruntimeNearest(**op.attributes())
    return op


def own_slack(op: Op, operands: Sequence[Array], result: Array, rival: Rival) -> Array:
    """What the op itself may be off by, on exact operands."""
    dtype = DType.of(result.dtype)

    def allowed(source: Array, axes: Iterable[int] = ()) -> Array:
        lengths = tuple(source.shape[axis] for axis in axes)
        return np.asarray(
            tolerance(dtype, source, other_coordinates=lengths, onnxruntime=rival is Rival.ONNXRUNTIME)
        )

    match op:
        case OnnxruntimeNearest():
            return _farthest(replace(op, snaps=False), [operands], result)
        case _ if not dtype.is_float:
            return EXACT
        case Interpolate(filter=Filter.LINEAR) | Pool(combine=Combine.SUM) if _sums_exactly(op, operands[0]):
            return EXACT
        case Separable(combine=Combine.SUM):
            axes = [axis for axis, table in op.tables(operands[0].shape).items() if not table.selects]
            other_coordinates = isinstance(op, Interpolate) and rival is not Rival.OURS
            of_source = allowed(operands[0], axes if other_coordinates else ())
            return np.maximum(of_source, allowed(result)) if axes else EXACT
        case Sample(weighted=True) | SampleBins():
            return np.maximum(allowed(operands[0], op.sampled_axes), allowed(result))
        case ReduceSum(axis):
            return allowed(np.abs(operands[0].astype(np.float64)).sum(axis))
        case ops.Add() | ops.Sub() | ops.Mul() | ops.Div() | ops.Sqrt() | Linspace():
            return _last_places(op, operands, result, rival)
        case ops.Floor() | ops.Ceil() | ops.Trunc() | ops.Round():
            return EXACT
        case ops.FloatFunction() | ops.Pow() | Extern():
            return allowed(result)
    return EXACT


def _last_places(op: Op, operands: Sequence[Array], result: Array, rival: Rival) -> Array:
    """A product may be fused into a sum, so a result that was rounded may be off in its last places."""
    wide = result.astype(np.float64)
    limits = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
    if isinstance(op, Linspace) or result.dtype == np.float64:
        exact = np.asarray((wide == np.rint(wide)).all() and (np.abs(wide) < 1 / limits.eps).all())
    else:
        exact = run_op(op, [x.astype(np.float64) for x in operands])[0] == wide
    if exact.all():  # as in counting, whose results would else be in doubt once they are truncated
        return EXACT
    size = np.nan_to_num(np.abs(wide), nan=0, posinf=0)
    if rival is not Rival.OURS or isinstance(op, Linspace):  # a framework may arrange its sums otherwise
        size, exact = size.max(), np.asarray(False)
    return np.where(exact, 0, 2 * float(limits.eps) * size + float(limits.smallest_subnormal))


def _sums_exactly(op: Interpolate | Pool, source: Array) -> bool:
    """Whether float32 holds each coordinate, weight and sum, as when whole numbers are doubled or halved."""
    if source.itemsize < 4 or not source.size or (source % 1).any():
        return False
    if isinstance(op, Interpolate):
        plain = all(x.coord in (Coord.HALF_PIXEL, Coord.ASYMMETRIC) and not x.span for x in op.axes)
        steps = (Coordinates.of(x, source.shape[x.axis]).step for x in op.axes)
        if op.antialias or not plain or any((x.numerator * x.denominator).bit_count() != 1 for x in steps):
            return False
    tables = op.tables(source.shape).values()
    bits = sum(int(fraction_bits(x.weights, _F32_BITS).max(initial=0)) for x in tables)
    return float(np.abs(source).max()) < 2.0 ** (_F32_BITS - 1 - bits)


def carried_slack(op: Op, operands: Sequence[Estimate], result: Array) -> Array:
    """What the slack of the operands becomes."""
    if isinstance(op, Sampler):
        return _through_sampler(op, operands, result)
    if not any(x.slack.any() for x in operands):
        return EXACT
    first = operands[0]
    match op:
        case Separable(combine=Combine.SUM):
            slack = np.broadcast_to(first.slack, first.value.shape)
            for axis, table in op.tables(first.value.shape).items():
                slack = np.moveaxis(_weighted(np.moveaxis(slack, axis, -1), table), -1, axis)
            return slack
        case Separable(combine=Combine.ARGMAX):
            tables = op.tables(first.value.shape)
            return _near_ties(*(_best_two_in_windows(first.moved(side), tables) for side in (-1, 1)))
        case Extremum(position=True):
            ends = _score_ends(op, first)
            return np.expand_dims(_near_ties(*(np.sort(np.moveaxis(x, op.axis, -1)) for x in ends)), op.axis)
        case View():
            return run_op(op, [np.broadcast_to(first.slack, first.value.shape)])[0]
        case ops.Bounded():
            return first.slack
        case ops.Pointwise():
            return _through_pointwise(op, operands, result)
        case Scatter():
            return _through_scatter(op, operands, result)
    # The others only move, add or pick elements, so no result falls where an operand rises.
    return _farthest(op, ([x.moved(side) for x in operands] for side in (-1, 1)), result)


def _farthest(op: Op, trials: Iterable[Sequence[Array]], result: Array) -> Array:
    return reduce(np.maximum, (distance(run_op(op, trial)[0], result) for trial in trials), EXACT)


def _corners(operands: Sequence[Estimate]) -> Iterable[Sequence[Array]]:
    """Each operand at each of its ends. One that is used twice, as in a square, moves as one."""
    ends = {id(x): (x.moved(-1), x.moved(1)) if x.slack.any() else (x.value,) for x in operands}
    for corner in product(*ends.values()):
        chosen = dict(zip(ends, corner, strict=True))
        yield [chosen[id(x)] for x in operands]


def _weighted(slack: Array, table: TapTable) -> Array:
    """Along the last axis."""
    total = np.zeros((*slack.shape[:-1], len(table)))
    for k in range(table.taps):
        term = slack[..., table.indices[:, k]] * np.abs(table.weights[:, k]) / 2**table.shift
        np.add(total, term, out=total, where=k < table.counts)
    return np.ceil(total) if table.shift else total


def _best_two_in_windows(x: Array, tables: dict[int, TapTable]) -> Array:
    """Along a new last axis, the larger last."""
    best = x.astype(np.float64)[..., None]
    for axis, table in tables.items():
        counted = np.arange(table.indices.shape[1]) < table.counts[:, None]
        windows = np.where(counted[..., None], np.moveaxis(best, axis, -2)[..., table.indices, :], -np.inf)
        rivals = windows.reshape(*windows.shape[:-2], windows.shape[-2] * windows.shape[-1])
        best = np.moveaxis(np.sort(rivals)[..., -2:], -2, axis)
    return best


def _score_ends(op: Extremum, scores: Estimate) -> list[Array]:
    """The lowest and the highest that each could be, negated if the least wins."""
    sign = 1 if op.largest else -1
    return [sign * scores.moved(sign * side).astype(np.float64) for side in (-1, 1)]


def contenders(op: Extremum, scores: Estimate, result: Array) -> list[Array]:
    """Arrays like `result`. At each place they hold between them every position that could win there."""
    lows, highs = _score_ends(op, scores)
    left, found = highs >= lows.max(op.axis, keepdims=True), [result]
    while left.any():
        first = left.argmax(op.axis, keepdims=True)
        found.append(np.where(left.any(op.axis, keepdims=True), first, result))
        np.put_along_axis(left, first, False, op.axis)
    return found


def _near_ties(lows: Array, highs: Array) -> Array:
    """Of scores that are sorted along the last axis: any position is right where two could be the best."""
    if highs.shape[-1] < 2:
        return np.zeros(highs.shape[:-1])
    return np.where((highs[..., -2] >= lows[..., -1]) & (highs[..., -1] > lows[..., -1]), np.inf, 0)


def _through_pointwise(op: ops.Pointwise, operands: Sequence[Estimate], result: Array) -> Array:
    if op.arity is None:  # the first picks one of the others, which have too many corners to try
        sides = product((-1, 1), repeat=2)
        trials = ([operands[0].moved(a), *(x.moved(b) for x in operands[1:])] for a, b in sides)
        return np.where(operands[0].slack > 1, np.inf, _farthest(op, trials, result))
    slack = _farthest(op, _corners(operands), result)
    if isinstance(op, ops.Where):
        return slack
    # What happens between the ends, where the corners cannot show it.
    both = sum(x.slack for x in operands)
    if isinstance(op, ops.Equal | ops.NotEqual) and operands[0] is not operands[1]:  # which asks for NaN
        slack = np.where((both > 0) & (distance(operands[0].value, operands[1].value) <= both), 1, slack)
    if isinstance(op, ops.Div):
        divisor = operands[1]
        may_be_zero = (divisor.slack > 0) & (np.abs(divisor.value.astype(np.float64)) <= divisor.slack)
        slack = np.where(may_be_zero, np.inf, slack)
    return np.where(np.isinf(both), np.inf, slack)


def _through_sampler(op: Sampler, operands: Sequence[Estimate], result: Array) -> Array:
    image, *coordinates = operands
    values, slack = [x.value for x in coordinates], EXACT
    if any(x.slack.any() for x in coordinates):
        # Within half a pixel the corners reach every pixel that could be read.
        lost = reduce(np.logical_or, (x.slack > 0.5 for x in coordinates))
        near = [Estimate(x.value, np.where(lost, 0, x.slack)) for x in coordinates]
        trials = _lattice_corners(near) if isinstance(op, SampleBins) else _corners(near)
        slack = np.where(lost, np.inf, _farthest(op, ([image.value, *x] for x in trials), result))
    if not image.slack.any():
        return slack
    cubic_axes = sum(axis.filter is Filter.CUBIC for axis in op.axes) if isinstance(op, Sample) else 0
    if cubic_axes:
        return np.asarray(slack + image.slack.max() * _CUBIC_GAIN**cubic_axes)
    return np.asarray(slack + _farthest(op, ([image.moved(side), *values] for side in (-1, 1)), result))


def _lattice_corners(lattice: Sequence[Estimate]) -> Iterable[Sequence[Array]]:
    """The start, step and count of one axis all move its samples the same way."""
    batch, *rest = lattice
    for y, x in product((-1, 1), repeat=2):
        yield [batch.value, *(each.moved(side) for each, side in zip(rest, [y] * 3 + [x] * 3, strict=True))]


def _through_scatter(op: Scatter, operands: Sequence[Estimate], result: Array) -> Array:
    """A value whose position is in doubt may turn up, or be missed, anywhere in its plane."""
    values, positions = operands
    slack = _farthest(op, ([values.moved(side), positions.value] for side in (-1, 1)), result)
    astray = np.where(positions.slack > 0, np.abs(values.value.astype(np.float64)) + values.slack, 0)
    batch = astray.shape[: op.batch_axes]
    largest = astray.max(axis=tuple(range(len(batch), astray.ndim)), initial=0)
    return np.asarray(slack + np.reshape(largest, (*batch, *[1] * (result.ndim - len(batch)))))
