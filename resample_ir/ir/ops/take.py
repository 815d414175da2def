"""Picking positions that are known before the data is."""

from dataclasses import dataclass

import numpy as np

from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.recipes import Combine
from resample_ir.ir.tables import TapTable
from resample_ir.ir.types import Array, DType, Tensor, TensorType


@dataclass(frozen=True)
class Picks:
    """Output `j` is the input at `positions[j]`, which counts from the end if it is negative."""

    axis: int
    positions: Tensor


@dataclass(frozen=True)
class Take(Separable):
    name = "take"
    combine = Combine.SUM

    axes: tuple[Picks, ...]

    def infer(self, x: TensorType) -> TensorType:
        if not self.axes:
            raise ResampleError("it needs at least one axis")
        for picks in self.axes:
            with located(f"axis {picks.axis}"):
                length, positions = x.length(picks.axis), picks.positions.array
                if picks.positions.type.dtype is not DType.I64 or positions.ndim != 1:
                    raise ResampleError(f"the positions must be a vector of i64, not {picks.positions.type}")
                if (
                    isinstance(length, int)
                    and (outside := positions[(positions < -length) | (positions >= length)]).size
                ):
                    raise ResampleError(f"position {outside[0]} is out of range for length {length}")
        return x.resized((picks.axis, picks.positions.array.size) for picks in self.axes)

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        return {picks.axis: _table(picks.positions.array, shape[picks.axis]) for picks in self.axes}

    def outside_value(self, dtype: DType) -> Array:
        raise AssertionError("every position is inside")


def _table(positions: Array, length: int) -> TapTable:
    count = len(positions)
    indices = np.where(positions < 0, positions + length, positions)[:, None]
    return TapTable(indices, np.ones((count, 1)), np.ones(count, np.int64), np.zeros(count, bool))
