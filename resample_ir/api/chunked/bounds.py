"""Where matrices send boxes of a warp's result, and the runs of the source that cover that.

Positions are in a matrix's own order, (x, y[, z]). The bounds allow for the rounding of the kernel's sums.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from resample_ir.api.chunked.windows import Run, Sampled
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.types import Array

_ROUNDINGS = 8  # more than one position goes through
_CELLS = 4096  # that a box with a horizon is cut into, to find the parts of it that show the source


class Bounds(NamedTuple):
    """[..., axis]. Where nothing is read, `low` is above `high`."""

    low: Array
    high: Array

    def hull(self, axes: tuple[int, ...]) -> "Bounds":
        return Bounds(self.low.min(axes), self.high.max(axes))


def homogeneous(matrices: Array, points: Array) -> Array:
    """[matrix, ..., row], for `points` of [..., axis]. An affine matrix gets its last row."""
    count, wide = points.shape[-1], matrices.astype(np.float64)
    if wide.shape[1] == count:
        wide = np.concatenate(
            [wide, np.broadcast_to(np.eye(count + 1)[-1], (len(wide), 1, count + 1))], axis=1
        )
    points = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
    return np.moveaxis(np.tensordot(wide, points, (2, -1)), 1, -1)


def source_bounds(matrices: Array, boxes: Bounds, visible: Bounds | None) -> Bounds:
    """For each box, over all `matrices`. Positions beyond `visible`, if that is given, read nothing."""
    bounds = _bounds(matrices, boxes, visible).hull((0,))
    if visible:
        count = boxes.low.shape[-1]
        side = round(_CELLS ** (1 / count))
        steps = np.array(list(product(range(side), repeat=count)))
        for box in np.flatnonzero(np.isneginf(bounds.low).any(axis=-1)):
            start, step = boxes.low[box], (boxes.high[box] - boxes.low[box]) / side
            cells = Bounds(start + steps * step, start + (steps + 1) * step)
            lows, highs = zip(*(_bounds(x[None], cells, visible).hull((0, 1)) for x in matrices), strict=True)
            bounds.low[box], bounds.high[box] = np.min(lows, axis=0), np.max(highs, axis=0)
        return Bounds(np.maximum(bounds.low, visible.low), np.minimum(bounds.high, visible.high))
    return bounds


@np.errstate(all="ignore")
def _bounds(matrices: Array, boxes: Bounds, visible: Bounds | None) -> Bounds:
    """[matrix, box, axis]. Unless the horizon crosses it, a box goes to the hull of its corners."""
    ends = np.array(list(product((False, True), repeat=boxes.low.shape[-1])))
    corners = homogeneous(matrices, np.where(ends[:, None], boxes.high, boxes.low))
    precision = np.finfo(matrices.dtype)
    error = _ROUNDINGS * (precision.eps * homogeneous(np.abs(matrices), boxes.high) + precision.tiny)
    least = np.maximum(corners.min(axis=1), -corners.max(axis=1)) - error  # in magnitude, where positive
    positions = corners[..., :-1] / corners[..., -1:]
    slack = (error[..., :-1] + np.abs(positions).max(axis=1) * error[..., -1:]) / least[..., -1:]
    is_bounded = (least[..., -1:] > 0) & np.isfinite(slack)
    low = np.where(is_bounded, positions.min(axis=1) - slack, -np.inf)
    high = np.where(is_bounded, positions.max(axis=1) + slack, np.inf)
    if visible is None:
        return Bounds(low, high)
    # Near the horizon, a position's sign is unknown, but it is far away.
    nearest = least[..., :-1] / (np.abs(corners[..., -1:]).max(axis=1) + error[..., -1:])
    misses = ((high < visible.low) | (low > visible.high) | (nearest > visible.high)).any(
        axis=-1, keepdims=True
    )
    return Bounds(np.where(misses, np.inf, low), np.where(misses, -np.inf, high))


def covering(first: float, last: float, length: int, border: Border, farthest: float) -> Sampled:
    """A run and an origin, under which `border` gives the taps from `first` to `last` their own pixels.

    Wherever those taps cross an end of the axis, the run has that end, and so the border does the same there.
    Beyond `farthest`, a coordinate is too coarse to be moved.
    """
    if border in (Border.CONSTANT, Border.EDGE):
        start, end = (int(min(max(tap, 0), length - 1)) for tap in (first, last))
        return Sampled(Run(start, end + 1 - start), start)
    if not (-farthest < first and last < farthest and last - first < length - 1):
        return Sampled(Run(0, length), 0)
    first, size = int(first), int(last - first) + 1
    if border is Border.WRAP:
        return Sampled(Run(first % length, size), first)
    pixels = Remap(size, first, border=border).positions(length)
    start, steps = int(pixels.min()), np.diff(pixels, append=pixels[-1] + 1)
    run, tap = Run(start, int(pixels.max()) + 1 - start), int(np.flatnonzero(steps)[0])
    if steps[tap] > 0:
        return Sampled(run, first + tap - (int(pixels[tap]) - start))
    # In a mirror image the coordinates become negative, and the border turns them round.
    return Sampled(run, first + tap + int(pixels[tap]) - start + (border is Border.SYMMETRIC))
