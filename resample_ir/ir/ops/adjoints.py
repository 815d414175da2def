"""The transposes of resampling, which carry gradients. Each holds the op that it transposes."""

from dataclasses import replace
from typing import Any

import numpy as np

from resample_ir.ir.expr import Expr
from resample_ir.ir.graph import TensorOp
from resample_ir.ir.ops.pointwise import FLOATS, check_dtypes
from resample_ir.ir.ops.sample import SampleBins, Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType, Shape, TensorType, fixed
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Spread(Separable):
    """Each position of `shape` gathers from the outputs of `of` that weigh it, so nothing is scattered."""

    name = "spread"
    combine = Combine.SUM

    of: Separable
    shape: Shape
    unweighted: bool = False  # every tap weighs 1, so ones give a count of each position's readers

    @property
    def axes(self) -> tuple[Any, ...]:  # type: ignore[override]
        return self.of.axes

    def infer(self, x: TensorType) -> TensorType:
        if self.of.combine is not Combine.SUM or isinstance(self.of, Spread):
            raise ResampleError("it transposes an interpolate, a blur, a take or a pool that sums")
        result = TensorType(check_dtypes(FLOATS, x), self.shape)
        _check_fits(x, self.of.infer(result))
        return x.resized((axis.axis, self.shape[axis.axis]) for axis in self.axes)

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        lengths = tuple(map(fixed, self.shape))
        tables = {axis: _transposed(table, lengths[axis]) for axis, table in self.of.tables(lengths).items()}
        if self.unweighted:
            return {axis: replace(x, weights=(x.weights != 0) * 1.0) for axis, x in tables.items()}
        return tables


def _transposed(table: TapTable, length: int) -> TapTable:
    """An input between those that are read keeps one tap of weight zero, which spares a branch."""
    outputs, taps = np.nonzero((table.weights != 0) & ~table.outside[:, None])
    inputs = table.indices[outputs, taps]
    counts, order = np.bincount(inputs, minlength=length), inputs.argsort(kind="stable")
    if not inputs.size:
        return TapTable(np.zeros((length, 1), np.int64), np.zeros((length, 1)), counts + 1, counts == 0)
    k, ends = np.arange(counts.max()), counts.cumsum()[:, None]
    entries = order[np.minimum(ends - counts[:, None] + k, ends - 1).clip(0)]
    weights = table.weights[outputs, taps][entries] * (k < counts[:, None])
    outside = (np.arange(length) < inputs.min()) | (np.arange(length) > inputs.max())
    return TapTable(outputs[entries], weights, np.maximum(counts, 1), outside)


@record()
class Splat(TensorOp):
    """Zeros of `shape`, plus each value at the taps that `of` would read for it, by their weights.

    The values come first, and then the coordinates of `of`.
    """

    name = "splat"
    arity = None

    of: Sampler
    shape: Shape

    def infer(self, *operands: TensorType) -> TensorType:
        if not operands or (isinstance(self.of, SampleBins) and self.of.combine is not Combine.SUM):
            raise ResampleError(
                "it transposes a sample, a gather or bins that sum, and takes values and their coordinates"
            )
        result = TensorType(check_dtypes((DType.F32, DType.F64), operands[0]), self.shape)
        _check_fits(operands[0], self.of.infer(result, *operands[1:]))
        return result

    def evaluate(self, values: Array, *coordinates: Array) -> Array:
        total = np.zeros(tuple(map(fixed, self.shape)))
        for tap in self.of.taps(total.shape, coordinates):
            index = [np.broadcast_to(at, values.shape) for at in self.of.index(total.shape, tap.positions)]
            np.add.at(total, tuple(index), np.where(tap.inside, values * tap.weight, 0))
        return total.astype(values.dtype)


def _check_fits(given: TensorType, expected: TensorType) -> None:
    pairs = zip(given.shape, expected.shape, strict=False)
    if given.rank != expected.rank or any(
        a != b for a, b in pairs if not isinstance(a, Expr) and not isinstance(b, Expr)
    ):
        raise ResampleError(f"the op that it transposes gives {expected}, not {given}")
