"""What a filter is: its weight at a distance. Each formula serves NumPy arrays and LLVM values alike."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from resample_ir.ir.tables.recipes import Q11_BITS, Edge, Filter, FixedPoint, Recipe

SPLINE_POLE = math.sqrt(3) - 2  # a pixel's pull on a cubic spline changes by this factor with each step away
MOST_SPLINE_LOBES = 32  # by then it is below the precision of f64
_HAMMING_TERMS = float(np.float32(0.54)), float(np.float32(0.46))  # the f32 shows in 22-bit weights


class Maths(NamedTuple):
    """What the formulas need besides operators."""

    where: Callable[[Any, Any, Any], Any]
    equal: Callable[[Any, Any], Any]
    abs: Callable[[Any], Any]
    floor: Callable[[Any], Any]
    to_f32: Callable[[Any], Any]
    sin: Callable[[Any], Any]
    cos: Callable[[Any], Any]
    exp: Callable[[Any], Any]


class _Place(NamedTuple):
    """How far a tap lies from its output."""

    pixels: Any
    stretch: Any  # what the filter is widened by
    distance: Any  # in units of the widened filter


def _linear(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    return 1 - place.distance


def _cubic(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    a, d = recipe.cubic_a, place.distance
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return maths.where(d < 1, near, maths.where(maths.equal(d, 1), 0, far))


def _bc_cubic(b: float, c: float, place: _Place, recipe: Recipe, maths: Maths) -> Any:
    """Mitchell and Netravali's family."""
    d, rest = place.distance, 2 - place.distance
    near = ((2 - 1.5 * b - c) * d + (2 * b + c - 3)) * d * d + (1 - b / 3)
    return maths.where(d < 1, near, ((b / 6 + c) * rest - c) * rest * rest)


def _sinc(x: Any, maths: Maths) -> Any:
    angle = math.pi * maths.where(maths.equal(x, 0), 1e-20, x)
    return maths.sin(angle) / angle


def _lanczos(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    return _sinc(place.distance, maths) * _sinc(place.distance / recipe.lobes, maths)


def _box(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    return place.distance * 0 + 1


def _hamming(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    (level, swing), d = _HAMMING_TERMS, place.distance
    return maths.where(maths.equal(d, 0), 1, _sinc(d, maths) * (swing * maths.cos(math.pi * d) + level))


def _gaussian(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    """It drops from 0.011 to nothing at its rim, so the rim is found in f32, as TensorFlow finds it."""
    f32 = maths.to_f32
    d = f32(f32(place.pixels) * f32(1 / place.stretch))
    return maths.where(d < 1.5, maths.exp(-2 * d * d), 0)


def _spline(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    """The prefilter and the B-spline in one. After the first lobe, each is the last times the pole."""
    z, t, height = SPLINE_POLE, place.distance, place.distance * 0 + 3
    for lobes in (16, 8, 4, 2, 1):
        beyond = t >= lobes
        t, height = maths.where(beyond, t - lobes, t), maths.where(beyond, height * z**lobes, height)
    first = ((3 * z + 2) * t - (3 * z + 3)) * t * t + 1
    return maths.where(place.distance < 1, first, height * t * (1 - t) * (1 - (z + 1) * t))


def _blurred_linear(place: _Place, recipe: Recipe, maths: Maths) -> Any:
    """A blur of the pixels themselves, which ends at the one nearest to four sigmas, read between two."""
    sigma, pixels = (place.stretch - 1) / 2, place.pixels
    last, whole = maths.floor(sigma * 4 + 0.5), maths.floor(pixels)
    falloff = -0.5 / maths.where(last > 0, sigma * sigma, 1)
    near, far = (maths.where(k <= last, maths.exp(k * k * falloff), 0) for k in (whole, whole + 1))
    return near * (whole + 1 - pixels) + far * (pixels - whole)


# Each with a distance from which it is zero. None stands for the recipe's count of lobes.
_FILTERS: dict[Any, tuple[Callable[[_Place, Recipe, Maths], Any], float | None]] = {
    Filter.LINEAR: (_linear, 1),
    Filter.CUBIC: (_cubic, 2),
    Filter.LANCZOS: (_lanczos, None),
    Filter.BOX: (_box, 0.5),
    Filter.HAMMING: (_hamming, 1),
    Filter.MITCHELL: (partial(_bc_cubic, 1 / 3, 1 / 3), 2),
    Filter.GAUSSIAN: (_gaussian, 1.5),
    Filter.B_SPLINE: (partial(_bc_cubic, 1, 0), 2),
    Filter.SPLINE: (_spline, None),
    Filter.BLURRED_LINEAR: (_blurred_linear, 2),
}
WEIGHTED_FILTERS = frozenset(_FILTERS)
_SUM_TO_ONE = (Filter.LINEAR, Filter.CUBIC, Filter.BOX, Filter.MITCHELL, Filter.B_SPLINE)


def radius(recipe: Recipe) -> float:
    return _FILTERS[recipe.filter][1] or recipe.lobes


def weights_at(pixels: Any, stretch: Any, recipe: Recipe, maths: Maths) -> Any:
    """Of taps that lie so many `pixels` past their output."""
    offset = pixels * (1 / stretch)
    place = _Place(maths.abs(pixels), stretch, maths.abs(offset))
    weights, inside = _FILTERS[recipe.filter][0](place, recipe, maths), place.distance < radius(recipe)
    if recipe.filter is Filter.BOX:
        inside |= maths.equal(offset, radius(recipe))  # a pixel on the rim of two boxes belongs to the first
    return weights if recipe.filter is Filter.GAUSSIAN else maths.where(inside, weights, 0)


def is_normalized(recipe: Recipe) -> bool:
    """Whether the weights are divided by their sum."""
    return recipe.edge is Edge.RENORMALIZE or recipe.antialias or recipe.filter not in _SUM_TO_ONE


def weight_limit(fixed_point: FixedPoint) -> int:
    return 2**15 if fixed_point is FixedPoint.INT16 else 2**31


def most_fraction_bits(fixed_point: FixedPoint) -> int:
    return Q11_BITS if fixed_point is FixedPoint.Q11 else 22
