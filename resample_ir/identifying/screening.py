"""Estimating an attempt's error from its tap tables, on a few patches. Nothing is compiled."""

import math
from typing import Any

import numpy as np

from resample_ir.frontend.presets import Request
from resample_ir.identifying.attempts import Attempt
from resample_ir.identifying.steps import Steps
from resample_ir.ir.types import Array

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
        route = attempt.route
        key = attempt.request, route.resized_as
        if key not in self._resized:
            self._resized[key] = self._resize(*key)
        pixels = self._resized[key] / route.top if route.normalized else self._resized[key]
        return float(distances(attempt.saved(attempt.finish(pixels)), self.expected).mean())

    def _resize(self, request: Request, dtype: np.dtype[Any]) -> Array:
        steps = Steps(request, dtype, self._before.shape)
        pixels = np.concatenate([_resized_patch(self._before, steps, patch) for patch in self._patches])
        return (pixels.round().clip(0, np.iinfo(dtype).max) if dtype.kind == "u" else pixels).astype(dtype)


def distances(a: Array, b: Array) -> Array:
    if a.dtype.kind == "u":
        return np.asarray(np.maximum(a, b) - np.minimum(a, b))
    return np.asarray(np.abs(np.subtract(a, b, dtype=np.float64)))


def _busiest_patches(image: Array, count: int) -> list[tuple[slice, slice]]:
    """Filters differ where neighbouring pixels do."""
    height, width = (min(length, _SIDE) for length in image.shape[:2])
    if height < _SIDE:  # such patches, one below the other, would not start at JPEG's blocks
        width, count = min(image.shape[1], _SIDE * count), 1
    rows, columns = image.shape[0] // height, image.shape[1] // width
    grid = image[: rows * height, : columns * width].reshape(rows, height, columns, width, -1)
    detail = sum(np.abs(np.diff(grid.astype(np.float32), axis=k)).sum(axis=(1, 3, 4)) for k in (1, 3))
    corners = (divmod(int(number), columns) for number in np.argsort(-detail, axis=None)[:count])
    return [(slice(y * height, (y + 1) * height), slice(x * width, (x + 1) * width)) for y, x in corners]


def _resized_patch(image: Array, steps: Steps, patch: tuple[slice, slice]) -> Array:
    """Each pass is a product with a dense matrix, which is quick however many taps there are."""
    window, parts = list(patch), {}
    for axis, table in steps.tables.items():
        parts[axis] = part = table.rows(np.arange(len(table))[patch[axis]])
        window[axis] = slice(part.first.min(), part.last.max() + 1)
    x = steps.before_passes(image[tuple(window)]).astype(np.float32)
    for axis, part in parts.items():
        matrix = np.zeros((len(part), x.shape[axis]), np.float32)
        slots = np.arange(len(part))[:, None], part.indices - window[axis].start
        np.add.at(matrix, slots, part.weights / 2**part.shift)
        x = steps.after_pass(np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis), part)
    return steps.after_passes(x)
