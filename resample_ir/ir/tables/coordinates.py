"""Where each output pixel lies in the source, in the arithmetic of the framework that asked."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Rounding
from resample_ir.ir.types import Array, fixed

_HALF = Fraction(1, 2)


def _f32(x: Any) -> Array:
    return np.asarray(x, np.float32).astype(np.float64)


@dataclass(frozen=True)
class Coordinates:
    """Every mode is the line `x = step * (j + lead) + offset`."""

    axis: Axis
    step: Fraction
    lead: Fraction = Fraction(0)
    offset: Fraction = Fraction(0)

    @staticmethod
    def of(axis: Axis, length: int) -> "Coordinates":
        size = fixed(axis.size)
        numbers: Any = (axis.scale, *axis.roi)
        scale, *roi = map(Fraction, numbers)
        corner_step = Fraction(length - 1, size - 1) if size > 1 else Fraction(0)
        match axis.coord:
            case Coord.HALF_PIXEL:
                return Coordinates(axis, 1 / scale, _HALF, -_HALF)
            case Coord.HALF_PIXEL_SYMMETRIC:
                return Coordinates(axis, 1 / scale, _HALF, (length - size / scale) / 2 - _HALF)
            case Coord.HALF_PIXEL_UNSHIFTED:
                return Coordinates(axis, 1 / scale, _HALF)
            case Coord.HALF_PIXEL_CORNER_SCALE:
                return Coordinates(axis, corner_step, _HALF, -_HALF)
            case Coord.ASYMMETRIC:
                return Coordinates(axis, 1 / scale)
            case Coord.ALIGN_CORNERS:
                return Coordinates(axis, corner_step)
        begin, end = roi
        first = begin if size > 1 else (begin + end) / 2
        return Coordinates(axis, corner_step * (end - begin), offset=(length - 1) * first)

    @property
    def stretch(self) -> float:
        """How much an antialiasing filter is widened."""
        scale: Any = self.axis.scale
        step = float(self.step if self.axis.coord is Coord.HALF_PIXEL_CORNER_SCALE else 1 / Fraction(scale))
        return max(1.0, float(_f32(step)) if self.axis.arith in (Arith.F32, Arith.F32_FUSED) else step)

    def positions(self) -> Array:
        j = np.arange(fixed(self.axis.size)) + float(self.lead)
        step, offset = float(self.step), float(self.offset)
        match self.axis.arith:
            case Arith.F64 | Arith.F64_NARROWED:
                return step * j + offset
            case Arith.F64_ROUNDED:
                return _f32(step * j + offset)
            case Arith.F64_SUMMED:
                return np.asarray(np.cumsum(np.where(j < 1, step * j, step)) + offset)
            case Arith.F32:
                return _f32(_f32(step) * j) + offset
            case Arith.F32_FUSED:
                return _f32(_f32(step) * j + offset)  # the product is exact in f64
        return self._exact_positions()

    def _exact_positions(self) -> Array:
        """One correctly rounded division of integers, so that a tie stays a tie."""
        size, first = fixed(self.axis.size), self.step * self.lead + self.offset
        denominator = math.lcm(self.step.denominator, first.denominator)
        slope, intercept = int(self.step * denominator), int(first * denominator)
        fits = max(abs(slope) * size + abs(intercept), denominator) < 2**53
        j = np.arange(size, dtype=np.int64 if fits else object)
        return np.asarray((slope * j + intercept) / denominator, np.float64)

    def window(self, x: Array, reach: float) -> tuple[Array, Array]:
        """The first tap within `reach` of `x` and the one after the last, as found in f32 or f64.

        The rounding can leave out an end tap: one on the rim of a box, or of nearly no weight.
        """
        rounded = _f32 if self.axis.arith is Arith.F32 else np.asarray
        centre, radius = x + 0.5, rounded(reach)
        return np.floor(rounded(centre - radius) + 0.5), np.floor(rounded(centre + radius) + 0.5)

    def floor(self, x: Array) -> Array:
        narrows = self.axis.arith in (Arith.F64_NARROWED, Arith.F32_FUSED)
        floored: Array = np.floor(_f32(x) if narrows else x)
        return floored

    def nearest(self, x: Array) -> Array:
        match self.axis.rounding:
            case Rounding.FLOOR:
                return self.floor(x)
            case Rounding.CEIL:
                return -self.floor(-x)
            case Rounding.HALF_UP:
                return self.floor(x + 0.5)
        return -self.floor(0.5 - x)
