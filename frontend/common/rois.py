"""Pooling regions of interest, which torchvision and ONNX define alike.

A region is a row of `boxes`: its left, top, right and bottom, which `scale` takes to the image's pixels.
`batch` says which image each one lies in.
"""

import math
from typing import NamedTuple

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim
from resample_ir.ir.graph import Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.sample import MOST_BIN_SAMPLES, SampleBins
from resample_ir.ir.ops.sources import Linspace
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


class Rois(NamedTuple):
    """The operands of either pool, in the type that it computes in."""

    image: Value
    batch: Value
    corners: Value  # in pixels

    @staticmethod
    def of(emit: Emitter, x: Value, batch: Value, boxes: Value, scale: float) -> "Rois":
        wide = ops.check_dtypes(ops.FLOATS, x.type, boxes.type).computed_as
        batch = emit.add(ops.Bounded(), emit.cast(batch, DType.I64), emit.scalar(x.shape[0], DType.I64))
        corners = emit.add(ops.Mul(), emit.cast(boxes, wide), emit.scalar(scale, wide))
        return Rois(emit.cast(x, wide), emit.unsqueeze(emit.cast(batch, wide), [1, 2, 3]), corners)


class _Bins(NamedTuple):
    """Where the samples of each region's bins lie on one axis, as `SampleBins` takes it."""

    start: Value
    step: Value
    number: Value


def roi_align(
    emit: Emitter, rois: Rois, size: tuple[Dim, Dim], samples: int, half_pixel: bool, combine: Combine
) -> Value:
    """Each bin has `samples` on each axis, or if that is 0, one for each pixel."""
    if not 0 <= samples <= MOST_BIN_SAMPLES:
        raise ResampleError(f"sampling_ratio must be from 0 to {MOST_BIN_SAMPLES}, not {samples}")
    wide = rois.image.dtype
    corners = emit.add(ops.Sub(), rois.corners, emit.scalar(0.5, wide)) if half_pixel else rois.corners
    left, top, right, bottom = _sides(emit, corners)
    least_extent = None if half_pixel else emit.scalar(1, wide)

    def bins(low: Value, high: Value, shape: tuple[Dim, ...]) -> _Bins:
        extent = emit.clamp(emit.add(ops.Sub(), high, low), least_extent, None)
        pitch = emit.add(ops.Div(), extent, emit.scalar(shape[0], wide))
        number = emit.reshape(emit.scalar(samples, wide), [1] * 4) if samples else _one_per_pixel(emit, pitch)
        start = emit.add(ops.Add(), low, _borders(emit, pitch, shape, first=0))
        return _Bins(start, emit.add(ops.Div(), pitch, number), number)

    rows, columns = bins(top, bottom, (size[0], 1)), bins(left, right, (size[1],))
    y = emit.add(SampleBins(combine), rois.image, rois.batch, *rows, *columns)
    if combine is Combine.SUM:
        count = emit.add(ops.Mul(), rows.number, columns.number)
        y = emit.add(ops.Div(), y, emit.clamp(count, emit.scalar(1, wide), None))
    return y


def roi_pool(emit: Emitter, rois: Rois, size: tuple[Dim, Dim], combine: Combine) -> Value:
    """The largest pixel of each bin, or its position. A region includes its right and bottom."""
    wide = rois.image.dtype
    zero, one = emit.scalar(0, wide), emit.scalar(1, wide)
    # This rounds halves away from zero.
    doubled = emit.add(ops.Trunc(), emit.add(ops.Add(), rois.corners, rois.corners))
    left, top, right, bottom = _sides(emit, emit.add(ops.Sub(), doubled, emit.add(ops.Trunc(), rois.corners)))

    def bins(low: Value, high: Value, shape: tuple[Dim, ...], length: Dim) -> _Bins:
        extent = emit.clamp(emit.add(ops.Add(), emit.add(ops.Sub(), high, low), one), one, None)
        pitch = emit.add(ops.Div(), extent, emit.scalar(shape[0], wide))
        first = emit.add(ops.Floor(), _borders(emit, pitch, shape, first=0))
        end = emit.add(ops.Ceil(), _borders(emit, pitch, shape, first=1))
        first, end = (
            emit.clamp(emit.add(ops.Add(), x, low), zero, emit.scalar(length, wide)) for x in (first, end)
        )
        return _Bins(first, emit.reshape(one, [1] * 4), emit.add(ops.Sub(), end, first))

    height, width = rois.image.shape[2:]
    rows, columns = bins(top, bottom, (size[0], 1), height), bins(left, right, (size[1],), width)
    return emit.add(SampleBins(combine, Filter.NEAREST), rois.image, rois.batch, *rows, *columns)


def _sides(emit: Emitter, corners: Value) -> list[Value]:
    return [emit.select(emit.unsqueeze(corners, [1, 2, 3]), -1, k) for k in range(4)]


def _borders(emit: Emitter, pitch: Value, shape: tuple[Dim, ...], first: int) -> Value:
    """How far each bin's near border, or with `first` at 1 its far one, lies from the region's."""
    count = shape[0]
    positions = emit.reshape(emit.add(Linspace(first, first + count - 1, count, pitch.dtype)), shape)
    return emit.add(ops.Mul(), positions, pitch)


def _one_per_pixel(emit: Emitter, pitch: Value) -> Value:
    """How many samples a bin takes. One that is not finite has none in the image, and is not searched."""
    finite = emit.add(ops.Less(), pitch, emit.scalar(math.inf, pitch.dtype))
    return emit.add(ops.Where(), finite, emit.add(ops.Ceil(), pitch), emit.scalar(0, pitch.dtype))
