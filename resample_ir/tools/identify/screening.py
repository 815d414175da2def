"""Estimating an attempt's error from its tap tables, on a few patches. Nothing is compiled."""

import math
from typing import Any

import numpy as np

from resample_ir.frontend.presets.resize import Request
from resample_ir.ir.types import Array
from resample_ir.tools.identify.attempts import Attempt
from resample_ir.tools.identify.ideal import Ideal, Patch

_SIDE = 32  # of a patch: a whole number of JPEG's blocks
_MOST_PATCHES = 8
_SOURCE_PIXELS = 600_000  # under all the patches, unless one alone covers more


class Screen:
    """Holds the busiest patches of `after`, one below the other."""

    def __init__(self, before: Array, after: Array) -> None:
        self._before = before
        shrink = math.prod(before.shape[:2]) / math.prod(after.shape[:2])
        count = min(max(int(_SOURCE_PIXELS / (shrink * _SIDE**2)), 1), _MOST_PATCHES)
        self._patches = _busiest_patches(after, count)
        self.expected = np.concatenate([after[patch] for patch in self._patches])
        self._resized: dict[tuple[Request, np.dtype[Any]], Array] = {}

    def error(self, attempt: Attempt) -> float:
        """The mean, over the patches."""
        key = attempt.request, attempt.route.resized_as
        if key not in self._resized:
            self._resized[key] = np.concatenate(list(map(Ideal(self._before, *key).pixels, self._patches)))
        return float(distances(attempt.saved(attempt.from_ideal(self._resized[key])), self.expected).mean())


def distances(a: Array, b: Array) -> Array:
    if a.dtype.kind == "u":
        return np.asarray(np.maximum(a, b) - np.minimum(a, b))
    return np.asarray(np.abs(np.subtract(a, b, dtype=np.float64)))


def _busiest_patches(image: Array, count: int) -> list[Patch]:
    """Filters differ where neighbouring pixels do."""
    height, width = (min(length, _SIDE) for length in image.shape[:2])
    if height < _SIDE:  # such patches, one below the other, would not start at JPEG's blocks
        width, count = min(image.shape[1], _SIDE * count), 1
    rows, columns = image.shape[0] // height, image.shape[1] // width
    grid = image[: rows * height, : columns * width].reshape(rows, height, columns, width, -1)
    detail = sum(np.abs(np.diff(grid.astype(np.float32), axis=k)).sum(axis=(1, 3, 4)) for k in (1, 3))
    busiest = np.argsort(-detail, axis=None, kind="stable")[:count]  # the default sort is the processor's own
    corners = (divmod(int(number), columns) for number in busiest)
    return [(slice(y * height, (y + 1) * height), slice(x * width, (x + 1) * width)) for y, x in corners]
