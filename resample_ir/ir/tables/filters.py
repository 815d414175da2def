"""What a filter is: its weight at a distance. Each formula serves NumPy arrays and LLVM values alike."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from resample_ir.ir.tables.recipes import Q11_BITS, Edge, Filter, FixedPoint, Recipe

SLIVER = 1e-3  # an overlap up to this counts for nothing
_HAMMING_TERMS = float(np.float32(0.54)), float(np.float32(0.46))  # the f32 shows in 22-bit weights


class Maths(NamedTuple):
    """What the formulas need besides operators."""

    where: Callable[[Any, Any, Any], Any]
    equal: Callable[[Any, Any], Any]
    sin: Callable[[Any], Any]
    cos: Callable[[Any], Any]


def _linear(distance: Any, recipe: Recipe, maths: Maths) -> Any:
    return 1 - distance


def _cubic(d: Any, recipe: Recipe, maths: Maths) -> Any:
    a = recipe.cubic_a
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return maths.where(d < 1, near, maths.where(maths.equal(d, 1), 0, far))


def _sinc(x: Any, maths: Maths) -> Any:
    angle = math.pi * maths.where(maths.equal(x, 0), 1e-20, x)
    return maths.sin(angle) / angle


def _lanczos(distance: Any, recipe: Recipe, maths: Maths) -> Any:
    return _sinc(distance, maths) * _sinc(distance / recipe.lobes, maths)


def _box(distance: Any, recipe: Recipe, maths: Maths) -> Any:
    return distance * 0 + 1


def _hamming(distance: Any, recipe: Recipe, maths: Maths) -> Any:
    level, swing = _HAMMING_TERMS
    window = swing * maths.cos(math.pi * distance) + level
    return maths.where(maths.equal(distance, 0), 1, _sinc(distance, maths) * window)


# Each with the distance from which it is zero. That of Lanczos is its count of lobes.
_FILTERS: dict[Any, tuple[Callable[[Any, Recipe, Maths], Any], float | None]] = {
    Filter.LINEAR: (_linear, 1),
    Filter.CUBIC: (_cubic, 2),
    Filter.LANCZOS: (_lanczos, None),
    Filter.BOX: (_box, 0.5),
    Filter.HAMMING: (_hamming, 1),
}


def radius(recipe: Recipe) -> float:
    return _FILTERS[recipe.filter][1] or recipe.lobes


def weights_at(offset: Any, distance: Any, recipe: Recipe, maths: Maths) -> Any:
    """Of taps that lie `offset` past their output, in units of the filter. `distance` is its magnitude."""
    inside = distance < radius(recipe)
    if recipe.filter is Filter.BOX:
        inside |= maths.equal(offset, radius(recipe))  # a pixel on the rim of two boxes belongs to the first
    return maths.where(inside, _FILTERS[recipe.filter][0](distance, recipe, maths), 0)


def is_normalized(recipe: Recipe) -> bool:
    """Whether the weights are divided by their sum."""
    return (
        recipe.edge is Edge.RENORMALIZE
        or recipe.antialias
        or recipe.filter in (Filter.LANCZOS, Filter.HAMMING)
    )


def weight_limit(fixed_point: FixedPoint) -> int:
    return 2**15 if fixed_point is FixedPoint.INT16 else 2**31


def most_fraction_bits(fixed_point: FixedPoint) -> int:
    return Q11_BITS if fixed_point is FixedPoint.Q11 else 22
