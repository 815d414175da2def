"""What resizing and pooling share: a tap table on each of some axes."""

from abc import abstractmethod
from typing import Any

import numpy as np

from resample_ir.ir.graph import TensorOp
from resample_ir.ir.ops.pointwise import widened
from resample_ir.ir.tables.recipes import KEPT_SHIFT, TRUNCATED_BITS, Combine, Narrowing
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType, TensorType


class Separable(TensorOp):
    axes: tuple[Any, ...]  # records that each name their `axis`
    combine: Combine

    @abstractmethod
    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        """By axis, in the order of the passes."""

    def outside_value(self, dtype: DType) -> Array:
        """The result at the outputs that a table marks as outside."""
        return dtype.scalar(0)

    def evaluate(self, x: Array) -> Array:
        result, tables = self.infer(TensorType(DType.of(x.dtype), x.shape)), self.tables(x.shape)
        dtype = result.dtype
        if any(x.shape[axis] == 0 for axis in tables):  # so there is nothing to read
            return np.zeros(result.sizes, dtype.numpy)
        if self.combine is Combine.ARGMAX:
            x = _positions_of_maxima(widened(x), tables)
        else:
            for axis, table in tables.items():
                x = np.moveaxis(combined(np.moveaxis(x, axis, -1), table, self.combine), -1, axis)
        x = x.astype(dtype.computed_as.numpy).astype(dtype.numpy, copy=False)
        for axis, table in tables.items():
            if table.outside.any():
                np.moveaxis(x, axis, 0)[table.outside] = self.outside_value(dtype)
        return x


def combined(x: Array, table: TapTable, combine: Combine) -> Array:
    """Along the last axis."""
    if table.selects:
        return x[..., table.indices[:, 0]]
    if combine is Combine.MAX:
        return np.asarray(widened(x)[..., table.indices].max(axis=-1))
    total = np.zeros((*x.shape[:-1], len(table)), table.weights.dtype)
    truncates = table.narrowing is Narrowing.TRUNCATE
    for k in range(table.taps):
        term = x[..., table.indices[:, k]].astype(total.dtype) * table.weights[:, k]
        np.add(total, term >> 16 if truncates else term, out=total, where=k < table.counts)
    if table.narrowing is Narrowing.KEEP:
        return total >> KEPT_SHIFT
    shift = TRUNCATED_BITS if truncates else table.shift
    return ((total + (1 << shift - 1)) >> shift).clip(0, 255) if shift else total


def _positions_of_maxima(x: Array, tables: dict[int, TapTable]) -> Array:
    """Going innermost axis first, the first maximum and the last NaN of each pass are those of the window."""
    plane = [length if axis in tables else 1 for axis, length in enumerate(x.shape)]
    positions = np.broadcast_to(np.arange(np.prod(plane)).reshape(plane), x.shape)
    for axis in sorted(tables, reverse=True):
        windows = [np.moveaxis(array, axis, -1)[..., tables[axis].indices] for array in (x, positions)]
        nans = windows[0] != windows[0]
        last_nan = nans.shape[-1] - 1 - nans[..., ::-1].argmax(axis=-1)
        tap = np.where(nans.any(axis=-1), last_nan, windows[0].argmax(axis=-1))[..., None]
        x, positions = (np.moveaxis(np.take_along_axis(w, tap, -1)[..., 0], -1, axis) for w in windows)
    return positions
