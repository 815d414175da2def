"""Ops that sample an image where another tensor says: GridSample, its AffineGrid, RoiAlign and MaxRoiPool."""

import math

from resample_ir.frontend.common.blending import blending_type, stored
from resample_ir.frontend.common.rois import Rois, roi_align, roi_pool
from resample_ir.frontend.common.sampling import affine_grid, grid_coordinates
from resample_ir.frontend.onnx.node import Converter, OnnxNode, require_shape, spatial_axes
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.sample import MOST_BIN_SAMPLES, Sample, SampledAxis
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_FILTERS = {
    "linear": Filter.LINEAR,
    "bilinear": Filter.LINEAR,
    "nearest": Filter.NEAREST,
    "cubic": Filter.CUBIC,
    "bicubic": Filter.CUBIC,
}
_FILTER_OPSETS = {
    "bilinear": (16, 19),
    "bicubic": (16, 19),
    "linear": (20, math.inf),
    "cubic": (20, math.inf),
}


def _grid_sample(emit: Emitter, node: OnnxNode) -> Value:
    align_corners, filter = node.flag("align_corners"), node.choice("mode", _FILTERS, _FILTER_OPSETS)
    mirror = Border.REFLECT if align_corners else Border.SYMMETRIC
    border = node.choice(
        "padding_mode", {"zeros": Border.CONSTANT, "border": Border.EDGE, "reflection": mirror}
    )
    x, grid = node.operand("X"), node.operand("grid")
    axes = spatial_axes(x)
    ops.check_dtypes(ops.FLOATS, grid.type)
    require_shape(emit, "grid", grid, (x.shape[0], *[None] * len(axes), len(axes)))
    sample = Sample(tuple(SampledAxis(axis, filter, border) for axis in axes))
    if filter is Filter.NEAREST:
        coordinates = grid_coordinates(emit, grid, x.shape[2:], align_corners)
        if border is Border.SYMMETRIC:  # The runtimes round before they reflect, which moves exact ties.
            coordinates = [emit.add(ops.Round(), coordinate) for coordinate in coordinates]
        return emit.add(sample, x, *coordinates)
    wide = DType.F64 if DType.F64 in (blending_type(x.dtype, filter), grid.dtype) else DType.F32
    coordinates = grid_coordinates(emit, emit.cast(grid, wide), x.shape[2:], align_corners)
    return stored(emit, emit.add(sample, emit.cast(x, wide), *coordinates), x.dtype)


def _affine_grid(emit: Emitter, node: OnnxNode) -> Value:
    align_corners = node.flag("align_corners")
    theta, size = node.operand("theta"), node.integers("size")
    if len(size) not in (4, 5):
        raise ResampleError(f"size has {len(size)} elements, but needs N, C, H, W or N, C, D, H, W")
    batch, _, *lengths = size
    ops.check_dtypes(ops.FLOATS, theta.type)
    require_shape(emit, "theta", theta, (batch, len(lengths), len(lengths) + 1))
    return emit.cast(affine_grid(emit, theta, lengths, align_corners), theta.dtype)


def _roi_align(emit: Emitter, node: OnnxNode) -> Value:
    combine = node.choice("mode", {"avg": Combine.SUM, "max": Combine.MAX})
    half_pixel = node.choice(
        "coordinate_transformation_mode", {"output_half_pixel": False, "half_pixel": True}
    )
    height, width = node.positive("output_height"), node.positive("output_width")
    scale, samples = node.attribute("spatial_scale"), node.attribute("sampling_ratio")
    if samples > MOST_BIN_SAMPLES:  # onnxruntime cannot take over: it tabulates every sample, and may abort
        raise ResampleError(f"sampling_ratio must be from 0 to {MOST_BIN_SAMPLES}, not {samples}")
    x, boxes, batch = node.operands()
    require_shape(emit, "X", x, [None] * 4)
    require_shape(emit, "rois", boxes, (None, 4))
    require_shape(emit, "batch_indices", batch, boxes.shape[:1])
    regions = Rois.of(emit, x, batch, boxes, scale)
    return emit.cast(roi_align(emit, regions, (height, width), samples, half_pixel, combine), x.dtype)


def _max_roi_pool(emit: Emitter, node: OnnxNode) -> Value:
    size, scale = node.attribute("pooled_shape"), node.attribute("spatial_scale")
    if len(size) != 2 or min(size) < 1:
        raise ResampleError(f"pooled_shape must be a height and a width of at least 1, not {list(size)}")
    x, boxes = node.operands()
    require_shape(emit, "X", x, [None] * 4)
    require_shape(emit, "rois", boxes, (None, 5))
    regions = Rois.of(emit, x, emit.select(boxes, 1, 0), emit.slice(boxes, 1, 1, 5), scale)
    return emit.cast(roi_pool(emit, regions, (size[0], size[1]), Combine.MAX), x.dtype)


CONVERTERS: dict[str, Converter] = {
    "AffineGrid": _affine_grid,
    "GridSample": _grid_sample,
    "MaxRoiPool": _max_roi_pool,
    "RoiAlign": _roi_align,
}
