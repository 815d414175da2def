"""Where each output pixel lies in the source, in the arithmetic of the framework that asked."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from resample_ir.ir.late import maths
from resample_ir.ir.late.numbers import exact, gcd, is_float, quotient, to_float
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Rounding
from resample_ir.ir.types import Array, fixed
from resample_ir.support.records import record

_HALF = Fraction(1, 2)
_STEPPER = 1.5 * 2**42  # an f64 of this size has ten fraction bits
_Rounder = Callable[[Any], Any]


def to_f32(x: Any) -> Array:
    return np.asarray(x, np.float32).astype(np.float64)


@record()
class Coordinates:
    """Every mode is the line `x = step * (j + lead) + start + offset`. Only a span has a start.

    Its numbers are exact, and may be late. One that is only ever used as a float may be one already.
    """

    axis: Axis
    step: Any
    lead: Fraction = Fraction(0)
    offset: Any = Fraction(0)
    start: Any = 0.0

    @staticmethod
    def of(axis: Axis, length: int) -> "Coordinates":
        size, scale = fixed(axis.size), axis.scale

        def step() -> Any:
            return quotient(1, scale if is_float(scale) and axis.arith is not Arith.EXACT else exact(scale))

        def corner_step() -> Any:
            return quotient(maths.pick(size > 1, length - 1, 0), maths.most(size - 1, 1))

        if axis.span:
            start, covered = map(to_float, axis.span)
            offset = -_HALF if axis.coord is Coord.HALF_PIXEL else Fraction(0)
            return Coordinates(axis, covered / maths.most(size, 1), _HALF, offset, start)
        match axis.coord:
            case Coord.HALF_PIXEL:
                return Coordinates(axis, step(), _HALF, -_HALF)
            case Coord.HALF_PIXEL_SYMMETRIC:
                return Coordinates(axis, step(), _HALF, (length - 1 - quotient(size, exact(scale))) * _HALF)
            case Coord.HALF_PIXEL_UNSHIFTED:
                return Coordinates(axis, step(), _HALF)
            case Coord.HALF_PIXEL_CORNER_SCALE:
                return Coordinates(axis, corner_step(), _HALF, -_HALF)
            case Coord.ASYMMETRIC:
                return Coordinates(axis, step())
            case Coord.ALIGN_CORNERS:
                return Coordinates(axis, corner_step())
        begin, end = map(exact, axis.roi)
        first = maths.pick(size > 1, begin, (begin + end) * _HALF)
        return Coordinates(axis, corner_step() * (end - begin), offset=(length - 1) * first)

    @property
    def stretch(self) -> Any:
        """How much an antialiasing filter is widened."""
        by_step = self.axis.span or self.axis.coord is Coord.HALF_PIXEL_CORNER_SCALE
        step = to_float(self.step if by_step else quotient(1, self.axis.scale))
        arith: Any = self.axis.arith
        return maths.most(1.0, maths.to_f32(step) if arith.rounds_step else step)

    def in_integers(self) -> tuple[Any, Any, Any]:
        """The slope, intercept and denominator of the line in `j`."""
        step, first = self.step, self.step * self.lead + self.offset
        common = gcd(step.denominator, first.denominator)
        step_factor, first_factor = first.denominator // common, step.denominator // common
        return step.numerator * step_factor, first.numerator * first_factor, step.denominator * step_factor

    def positions(self) -> Array:
        arith: Any = self.axis.arith
        if arith is Arith.EXACT:
            return self._exact_positions()
        j, step, offset = (
            np.arange(fixed(self.axis.size)) + float(self.lead),
            float(self.step),
            float(self.offset),
        )
        if arith is Arith.F64_SUMMED:
            return np.asarray(np.cumsum(np.where(j < 1, step * j + self.start, step)) + offset)
        return np.asarray(rounded_line(arith, step, j, self.start, offset, to_f32))

    def _exact_positions(self) -> Array:
        """One correctly rounded division of integers, so that a tie stays a tie."""
        size, (slope, intercept, denominator) = fixed(self.axis.size), self.in_integers()
        fits = max(abs(slope) * size + abs(intercept), denominator) < 2**53
        j = np.arange(size, dtype=np.int64 if fits else object)
        return np.asarray((slope * j + intercept) / denominator, np.float64)

    def floor(self, x: Array) -> Array:
        arith: Any = self.axis.arith
        floored: Array = np.floor(to_f32(x) if arith.narrows_before_floor else x)
        return floored


# These serve NumPy arrays and LLVM values alike.


def rounded_line(arith: Arith, step: Any, j: Any, start: Any, offset: Any, to_f32: _Rounder) -> Any:
    match arith:
        case Arith.F64_ROUNDED:
            return to_f32(step * j + offset)
        case Arith.F32 | Arith.F32_CLOSED:
            return to_f32(to_f32(step) * j) + offset
        case Arith.F32_STEPPED:
            return to_f32(to_f32(step) * j) + offset + _STEPPER - _STEPPER
        case Arith.F32_FUSED:
            return to_f32(to_f32(step) * j + offset)  # the product is exact in f64
    return step * j + start + offset


def window_bounds(arith: Arith, x: Any, reach: Any, to_f32: _Rounder, floor: _Rounder) -> tuple[Any, Any]:
    """The first tap within `reach` of `x` and the one after the last, as found in f32 or f64.

    The rounding can leave out an end tap: one on the rim of a box, or of nearly no weight.
    """
    rounded = to_f32 if arith.rounds_step else lambda x: x
    centre, radius = x + 0.5, rounded(reach)
    low = rounded(centre - radius)
    first = -floor(0.5 - low) if arith is Arith.F32_CLOSED else floor(low + 0.5)
    return first, floor(rounded(centre + radius) + 0.5)


def nearest_pixel(rounding: Any, x: Any, floor: _Rounder) -> Any:
    match rounding:
        case Rounding.FLOOR:
            return floor(x)
        case Rounding.CEIL:
            return -floor(-x)
        case Rounding.HALF_UP:
            return floor(x + 0.5)
    return -floor(0.5 - x)
