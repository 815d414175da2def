"""Tap tables: which inputs each output of one axis combines, and with what weights.

These are the interpreter's, in NumPy. Compiled modules build theirs in native code, to the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from resample_ir.ir.indexing import Border
from resample_ir.ir.late.maths import most
from resample_ir.ir.tables.cells import Cells, most_overlaps
from resample_ir.ir.tables.coordinates import Coordinates, nearest_pixel, to_f32, window_bounds
from resample_ir.ir.tables.filters import (
    Maths,
    is_normalized,
    most_fraction_bits,
    radius,
    weight_limit,
    weights_at,
)
from resample_ir.ir.tables.recipes import Axis, Edge, Filter, FixedPoint, Narrowing, Recipe
from resample_ir.ir.types import Array, fixed
from resample_ir.support import limits
from resample_ir.support.caching import cached_property
from resample_ir.support.records import record


@record(eq=False)
class TapTable:
    """Output `j` is the sum of `weights[j, k] * source[indices[j, k]]` over `k < counts[j]`.

    No counted tap has weight zero, so a NaN reaches only the outputs that weigh it. The entries
    after them repeat the last index, with weight zero.
    """

    indices: Array
    weights: Array  # f64, or integers with `shift` fraction bits
    counts: Array
    outside: Array  # the outputs that take the fill value instead, or zero
    shift: int = 0
    narrowing: Narrowing = Narrowing.ROUND

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def taps(self) -> int:
        return int(self.counts.max(initial=1))

    @cached_property
    def selects(self) -> bool:
        """Whether each output is just one of the inputs."""
        plain = self.taps == 1 and self.narrowing is Narrowing.ROUND
        return plain and bool((self.weights[:, 0] == 1 << self.shift).all())

    @property
    def rounds(self) -> bool:
        """Whether this is a pass in fixed point."""
        return bool(self.shift) and not self.selects

    def rows(self, outputs: Array) -> TapTable:
        indices, weights, counts, outside = (
            x[outputs] for x in (self.indices, self.weights, self.counts, self.outside)
        )
        return TapTable(indices, weights, counts, outside, self.shift, self.narrowing)


# NumPy's own exponential differs from libm's in the last bit, on some processors.
_exp = np.vectorize(math.exp, [np.float64])
_MATHS = Maths(np.where, np.equal, np.abs, np.floor, to_f32, np.sin, np.cos, _exp)


def check_taps(size: int, taps: int) -> None:
    limits.TABLE_TAPS.check(most(size, 1) * taps, "its table would be too large, at {} taps")


def _filtered(recipe: Recipe, coordinates: Coordinates, x: Array, length: int) -> tuple[Array, Array]:
    stretch = coordinates.stretch if recipe.antialias else 1.0
    support = math.ceil(radius(recipe) * stretch)
    check_taps(len(x), 2 * support)
    x = x.clip(-support - 1, length + support)  # farther out, every tap is beyond the edge all the same
    centre = coordinates.floor(x)
    x = np.maximum(x, centre)  # a narrowed floor can lie just above x
    indices = centre.astype(np.int64)[:, None] + np.arange(1 - support, support + 1)
    weights = weights_at(indices - x[:, None], stretch, recipe, _MATHS)
    arith: Any = coordinates.axis.arith
    if recipe.antialias and arith.rounds_windows:
        begin, end = window_bounds(arith, x[:, None], radius(recipe) * stretch, to_f32, np.floor)
        weights[(indices < begin) | (indices >= end)] = 0
    if recipe.edge is Edge.RENORMALIZE:
        weights[(indices < 0) | (indices >= length)] = 0
    if is_normalized(recipe):
        total = weights.cumsum(axis=1)[:, -1:]  # in tap order, as the frameworks add them
        weights /= np.where(total == 0, 1, total)
    return indices, weights


def _clamped(indices: Array, weights: Array, length: int) -> tuple[Array, Array]:
    """Move the weight of the taps beyond each end onto the edge pixel."""
    indices = indices.clip(0, length - 1)
    count, taps = indices.shape
    slots = indices - indices[:, :1] + taps * np.arange(count)[:, None]
    merged = np.bincount(slots.ravel(), weights.ravel(), count * taps).reshape(count, taps)
    return np.minimum(indices[:, :1] + np.arange(taps), length - 1), merged


def adaptive_windows(size: int, length: int) -> tuple[Array, Array]:
    """Indices from floor(j n / m) up to ceil((j + 1) n / m), and which of each row's are in the window."""
    check_taps(size, -(-length // max(size, 1)))
    j = np.arange(size)[:, None]
    begin, end = j * length // size, -(-(j + 1) * length // size)
    indices = begin + np.arange((end - begin).max(initial=1))
    return np.minimum(indices, length - 1), indices < end


def _overlaps(recipe: Recipe, arith: Any, size: int, scale: float, length: int) -> tuple[Array, Array]:
    check_taps(size, taps := most_overlaps(arith, 1 / scale, length))
    cells = Cells.of(np.arange(size)[:, None], 1 / scale, length, arith, recipe.edge, _MATHS)
    indices = cells.begin.astype(np.int64) + np.arange(taps)
    return np.minimum(indices, length - 1), cells.weights_at(indices)


def _overlap_pairs(size: int, scale: float, length: int) -> tuple[Array, Array]:
    j = np.arange(size)[:, None]
    first = np.floor(j * (1 / scale))
    rest = np.maximum(j + 1 - (first + 1) * scale, 0).astype(np.float32).astype(np.float64) % 1
    return first.clip(max=length).astype(np.int64) + np.arange(2), np.hstack([1 - rest, rest])


def _quantized(weights: Array, fixed_point: FixedPoint) -> tuple[Array, int]:
    largest, limit, finest = weights.max(), weight_limit(fixed_point), most_fraction_bits(fixed_point)
    shift = next((p for p in range(finest, 1, -1) if int(largest * 2**p + 0.5) < limit), 1)
    if fixed_point is FixedPoint.Q11:
        return np.rint(to_f32(weights) * 2**shift).astype(np.int64), shift
    return np.trunc(weights * 2**shift + np.copysign(0.5, weights)).astype(np.int64), shift


def compacted(indices: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Drop the taps of weight zero, keeping one for an output that has no other."""
    used = weights != 0
    counts = np.asfortranarray(used).sum(axis=1)
    used[:, 0] |= counts == 0
    kept, counts = np.flatnonzero(used), np.maximum(counts, 1)
    k, last = np.arange(counts.max(initial=1)), counts[:, None] - 1
    taps = kept[(counts.cumsum() - counts)[:, None] + np.minimum(k, last)]
    return indices.take(taps), weights.take(taps) * (k <= last), counts


def _resampled(recipe: Recipe, axis: Axis, narrowing: Narrowing, length: int) -> TapTable:
    size = fixed(axis.size)
    check_taps(size, 1)
    weights, outside, shift = np.ones((size, 1)), np.zeros(size, bool), 0
    if size == 0 or (axis.copy and narrowing is Narrowing.ROUND):
        return TapTable(np.arange(size)[:, None], weights, np.ones(size, np.int64), outside)
    if axis.copy:
        indices = np.arange(size)[:, None]
    elif recipe.filter is Filter.AREA:
        indices, inside = adaptive_windows(size, length)
        weights = inside / inside.sum(axis=1, keepdims=True)
    elif recipe.filter in (Filter.OVERLAP, Filter.OVERLAP_PAIR):
        scale: Any = axis.scale
        taps = partial(_overlaps, recipe, axis.arith) if recipe.filter is Filter.OVERLAP else _overlap_pairs
        indices, weights = taps(size, float(scale), length)
    else:
        coordinates = Coordinates.of(axis, length)
        x = coordinates.positions()
        if recipe.fill is not None:
            outside = (x < 0) | (x > length - 1)
        if recipe.filter is Filter.NEAREST:
            indices = (
                nearest_pixel(axis.rounding, x, coordinates.floor)
                .clip(0, length - 1)
                .astype(np.int64)[:, None]
            )
        else:
            indices, weights = _filtered(recipe, coordinates, x, length)
    if narrowing is Narrowing.TRUNCATE:  # two products on the edge pixel lose more than one would
        indices = indices.clip(0, length - 1)
    elif recipe.edge is Edge.MIRROR:
        indices = Border.REFLECT.mapped(indices, length)
    elif recipe.filter not in (Filter.NEAREST, Filter.AREA, Filter.OVERLAP):
        indices, weights = _clamped(indices, weights, length)
    if recipe.fixed_point:
        weights, shift = _quantized(weights, recipe.fixed_point)
    indices, weights, counts = compacted(indices, weights)
    if recipe.fill is None:
        outside = weights[:, 0] == 0  # so an output that weighs nothing is zero, even beside a NaN
    return TapTable(indices, weights, counts, outside, shift, narrowing)


@lru_cache(maxsize=32)
def tap_table(recipe: Recipe, axis: Axis, length: int, narrowing: Narrowing = Narrowing.ROUND) -> TapTable:
    """The table of `axis` for a source of `length`, with the index maps on both sides folded in."""
    return with_index_maps(partial(_resampled, recipe, axis, narrowing), axis, length)


def with_index_maps(resampled: Callable[[int], TapTable], axis: Axis, length: int) -> TapTable:
    """`resampled` gives the table between the maps, for the length that it reads."""
    lengths = [length, *(fixed(remap.size) for remap in axis.before)]
    table = resampled(lengths.pop())
    for remap in reversed(axis.before):
        table = replace(table, indices=remap.positions(lengths.pop())[table.indices])
    for remap in axis.after:
        table = table.rows(remap.positions(len(table)))
    return table
