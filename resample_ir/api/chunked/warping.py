"""`warp` of a Dask array by a matrix."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, cast

import numpy as np

from resample_ir.api.chunked.bounds import Bounds, covering, homogeneous, source_bounds
from resample_ir.api.chunked.sizes import Footprint, chunk_shape
from resample_ir.api.chunked.sources import Source, check_chunks
from resample_ir.api.chunked.tasks import ChunkedCall, Placed, outline, refuse_out, stand_in_for
from resample_ir.api.chunked.windows import Run, Sampled, Windows
from resample_ir.api.fills import plain_fill
from resample_ir.api.warp_arguments import checked_axes, checked_border
from resample_ir.api.warping import prepared
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.types import Array
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import is_differentiated

_PROBES = 5  # along each axis of the result, at which the matrix's slopes are taken


def chunked_warp(
    x: Any,
    name: str,
    matrix: Any,
    size: Any,
    axes: Any,
    mode: Any,
    padding: Any,
    fill: Any,
    out: Any,
    threads: Any,
) -> Any:
    refuse_out(out)
    if name != "matrix":
        raise ResampleError(f"{name}: a Dask array is warped only by a matrix; for a {name}, compute x first")
    if is_differentiated(matrix) or is_differentiated(fill):
        raise ResampleError("autograd follows the matrix or the fill, but x is a Dask array; detach them")
    stand_in = stand_in_for(x, blends := mode != "nearest")
    with located("x"):
        check_chunks(x)
        image = outline(x.shape, stand_in.array.dtype)
    with located("fill"):
        fill = stand_in.fill(plain_fill(fill))
    module, added, inputs = prepared(image, name, matrix, size, axes, mode, padding, fill, None, False)
    source = Source(x, added)
    call = ChunkedCall(source, cast(Module, module).graph, inputs, blends, threads)
    if 0 in call.shape:
        return call.empty()
    warped = [axis + added for axis in reversed(checked_axes(axes, x.ndim))]
    geometry = _Geometry(call.windows, warped, inputs[0], checked_border(padding))
    lengths = enumerate(zip(source.shape, source.chunk_shape, call.shape, strict=True))
    largest = [size if axis in warped or length == 1 else chunk for axis, (length, chunk, size) in lengths]
    return call.lazy(chunk_shape(call, geometry.footprint(), largest), geometry.placed)


class _Geometry:
    """`axes` are those of (x, y[, z]). The batch of `matrices` pairs with the first axes of `shape`."""

    def __init__(self, windows: Windows, axes: list[int], matrices: Array, padding: Border) -> None:
        self._shape, self._result_shape = windows.graph.inputs[0].type.sizes, windows.result_shape
        self._axes, self._lengths = axes, np.take(self._shape, axes)
        self._matrices, self._batch = matrices, matrices.shape[:-2]
        # A spline's sample reads the heights that were fitted, which have a border and margins of their own.
        node = next(node for node in windows.graph.nodes if isinstance(node.op, Sample))
        sampled, self._sampled_shape = cast(Sample, node.op).axes[0], node.operands[0].type.sizes
        self._margins = (np.take(self._sampled_shape, axes) - self._lengths) // 2
        self._border, self._reach = sampled.border, max(sampled.tap_count // 2, 1)
        visible = Bounds(np.array(-self._reach), self._lengths + (self._reach - 1))
        self._visible = visible if padding is Border.CONSTANT else None
        self._place, self._covering = cache(windows.place), cache(covering)

    def footprint(self) -> Footprint:
        slopes, reach = np.diag([float(length > 1) for length in self._shape]), np.ones(len(self._shape))
        lines = (np.linspace(0, self._result_shape[axis] - 1, _PROBES) for axis in self._axes)
        positions = self._positions(points := np.array(list(product(*lines))))
        shows_source = ((positions >= 0) & (positions < self._lengths)).all(axis=-1)
        for axis, step in zip(self._axes, np.eye(len(self._axes)), strict=True):
            moves = np.abs(self._positions(points + step) - positions)
            steepest = (
                moves[shows_source].max(axis=0) if shows_source.any() else np.median(moves, axis=(0, 1))
            )
            slopes[self._axes, axis] = steepest
            taps = Run(self._shape[axis] // 2, min(2 * self._reach + 1, -(-self._shape[axis] // 2)))
            reach[axis] = self._place(axis, Run(0, 1), Sampled(taps, 0)).window.size
        for axis in np.flatnonzero(np.array(self._batch) > 1).tolist():
            drift = np.diff(positions.clip(0, self._lengths).reshape(*self._batch, *points.shape), axis=axis)
            slopes[self._axes, axis] = np.abs(drift).reshape(-1, len(self._axes)).mean(axis=0)
        return Footprint(slopes, reach)

    @np.errstate(all="ignore")
    def _positions(self, points: Array) -> Array:
        """[matrix, point, axis], kept finite."""
        mapped = homogeneous(self._matrices.reshape(-1, *self._matrices.shape[-2:]), points)
        return np.asarray(np.nan_to_num(mapped[..., :-1] / mapped[..., -1:]).clip(-(2.0**60), 2.0**60))

    def placed(self, chunks: Sequence[tuple[Run, ...]]) -> list[Placed]:
        by_batch = defaultdict(list)
        for chunk in chunks:
            by_batch[chunk[: len(self._batch)]].append(chunk)
        found: dict[tuple[Run, ...], Placed] = {}
        for batch, group in by_batch.items():
            low, high = self._bounds(batch, np.array(group)[:, self._axes])
            first = np.floor(low + self._margins) + 1 - self._reach
            last = np.floor(high + self._margins) + self._reach
            found.update(zip(group, map(self._placed, group, first.tolist(), last.tolist()), strict=True))
        return [found[chunk] for chunk in chunks]

    def _bounds(self, batch: Sequence[Run], runs: Array) -> Bounds:
        pairs = zip(batch, self._batch, strict=True)
        matrices = self._matrices[tuple(slice(at, at + n) if count > 1 else 0 for (at, n), count in pairs)]
        boxes = Bounds(runs[..., 0], runs.sum(axis=-1) - 1)
        return source_bounds(matrices.reshape(-1, *matrices.shape[-2:]), boxes, self._visible)

    def _placed(self, chunk: Sequence[Run], firsts: Sequence[float], lasts: Sequence[float]) -> Placed:
        reads, farthest = firsts[0] <= lasts[0], 0.25 / float(np.finfo(self._matrices.dtype).eps)
        sampled = {}
        for axis, first, last in zip(self._axes, firsts, lasts, strict=True):
            # Zeros in place of the whole image would do, so any run of them will.
            taps = (first, last) if reads else (0, 2 * self._reach)
            sampled[axis] = self._covering(*taps, self._sampled_shape[axis], self._border, farthest)
        return Placed([self._place(axis, run, sampled.get(axis)) for axis, run in enumerate(chunk)], reads)
