"""A nearest resize as onnxruntime computes it, so that only the ties that its float32 moves are excused."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.coordinates import Coordinates, nearest_pixel
from resample_ir.ir.tables.recipes import Axis, Coord, Rounding
from resample_ir.ir.tables.taps import TapTable, tap_table, with_index_maps
from resample_ir.ir.types import Array, fixed
from resample_ir.support.records import record

_NEAR_A_HALF = 1e-6


@record()
class OnnxruntimeNearest(Interpolate):
    snaps: bool = True  # whether a coordinate very near a half is a tie, as in 1.32 but not in every release

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        return {x.axis: with_index_maps(partial(self._table, x), x, shape[x.axis]) for x in self.axes}

    def _table(self, axis: Axis, length: int) -> TapTable:
        specified = tap_table(self, replace(axis, before=(), after=()), length)
        if axis.copy or len(specified) < 2:
            return specified
        x = _coordinates(axis, length).astype(np.float64)
        outside = (x < 0) | (x > length - 1) if self.fill is not None else specified.outside
        if self.snaps and axis.rounding in (Rounding.HALF_DOWN, Rounding.HALF_UP):
            halves = np.floor(x) + 0.5
            x = np.where(np.abs(x - halves) < _NEAR_A_HALF, halves, x)
        pixels = nearest_pixel(axis.rounding, x, Coordinates.of(axis, length).floor).clip(0, length - 1)
        return replace(specified, indices=pixels.astype(np.int64)[:, None], outside=outside)


def _coordinates(axis: Axis, length: int) -> Array:
    """The specification's formulas, with each step rounded to float32."""
    numbers: Any = (length, axis.size, axis.scale, *axis.roi)
    n, m, scale, *roi = (np.float32(float(x)) for x in numbers)
    j = np.arange(fixed(axis.size), dtype=np.float32)
    match axis.coord:
        case Coord.HALF_PIXEL:
            return np.asarray((j + 0.5) / scale - 0.5)
        case Coord.HALF_PIXEL_SYMMETRIC:  # whose last steps it takes in float64
            offset = n / 2 * (1 - m / (scale * n))
            return np.asarray(offset + (j.astype(np.float64) + 0.5) / scale - 0.5, np.float32)
        case Coord.HALF_PIXEL_UNSHIFTED:
            return np.asarray((j + 0.5) / scale)
        case Coord.ASYMMETRIC:
            return np.asarray(j / scale)
        case Coord.ALIGN_CORNERS:
            return np.asarray(j * (n - 1) / (m - 1))
        case Coord.ROI:
            begin, end = roi
            return np.asarray(begin * (n - 1) + j * (end - begin) * (n - 1) / (m - 1))
    return Coordinates.of(axis, length).positions()  # ONNX has no such mode
