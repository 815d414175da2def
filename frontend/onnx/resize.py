"""Resize and Upsample: the specification's coordinates, in exact arithmetic."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any

from resample_ir.frontend.common.blending import blending_type, float_limits, stored
from resample_ir.frontend.common.elements import is_length
from resample_ir.frontend.common.f32_scales import scaled_length, unrounded
from resample_ir.frontend.onnx.node import Converter, NotCompiledError, OnnxNode, check_count
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Scalar, equal, floor, maximum, minimum, ratio, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Axis, Coord, Edge, Filter, Rounding
from resample_ir.support.errors import ResampleError

_FILTERS = {"nearest": Filter.NEAREST, "linear": Filter.LINEAR, "cubic": Filter.CUBIC}
_ROUNDINGS = {
    "round_prefer_floor": Rounding.HALF_DOWN,
    "round_prefer_ceil": Rounding.HALF_UP,
    "floor": Rounding.FLOOR,
    "ceil": Rounding.CEIL,
}
# None is pytorch_half_pixel, which the output length settles.
_COORDS = {
    "asymmetric": Coord.ASYMMETRIC,  # first, as the only one before opset 11
    "half_pixel": Coord.HALF_PIXEL,
    "half_pixel_symmetric": Coord.HALF_PIXEL_SYMMETRIC,
    "pytorch_half_pixel": None,
    "align_corners": Coord.ALIGN_CORNERS,
    "tf_half_pixel_for_nn": Coord.HALF_PIXEL_UNSHIFTED,
    "tf_crop_and_resize": Coord.ROI,
}
# How the axes' scales are combined into one.
_ASPECT_POLICIES = {"stretch": None, "not_larger": minimum, "not_smaller": maximum}


@dataclass(frozen=True)
class _Sampling:
    """The attributes that place each axis's samples."""

    coord: Coord | None
    rounding: Rounding | None  # None: toward the first pixel when growing, the last when shrinking

    def axis(self, axis: int, size: Dim, scale: Scalar, roi: tuple[Scalar, ...]) -> Axis:
        return Axis(
            axis,
            size,
            scale,
            coord=self.coord or select(equal(size, 1), Coord.ASYMMETRIC, Coord.HALF_PIXEL),
            rounding=self.rounding or select(scale < 1, Rounding.CEIL, Rounding.FLOOR),
            roi=roi,
            # Read literally, this mode would also shift the batch and the channels by half a pixel.
            copy=equal(scale, 1) if self.coord is Coord.HALF_PIXEL_UNSHIFTED else False,
        )


def _resize(emit: Emitter, node: OnnxNode) -> Value:
    recipe, sampling = _read_attributes(node)
    common_scale = node.choice("keep_aspect_ratio_policy", _ASPECT_POLICIES)
    scales, sizes = _scales(emit, node), node.integers("sizes")
    x = node.operand(0)
    if bool(scales) == bool(sizes):
        inputs = "X, roi, scales, sizes" if node.opset >= 11 else "X, scales"
        raise ResampleError(f"it needs scales or sizes{', not both' * bool(scales)}; its inputs are {inputs}")
    axes = node.axes(x.rank) or list(range(x.rank))
    lengths = [x.shape[axis] for axis in axes]
    check_count("scales" if scales else "sizes", scales or sizes, len(axes), "one for each axis")
    if scales:  # The aspect policy applies only to sizes.
        sizes = list(map(scaled_length, lengths, scales))
        if recipe.filter is Filter.NEAREST:
            scales = list(map(unrounded, scales))
    else:
        scales = [_scale_between(emit, length, size) for length, size in zip(lengths, sizes, strict=True)]
        if common_scale:
            scales = [reduce(common_scale, scales)] * len(axes)
            sizes = [floor(length * scales[0] + Fraction(1, 2)) for length in lengths]
    rois = _rois(node, sampling, len(axes))
    changed = [
        sampling.axis(axis, size, scale, roi)
        for axis, size, scale, roi in sorted(zip(axes, sizes, scales, rois, strict=True))
        if scale != 1 or size != x.shape[axis] or roi not in ((), (0, 1))
    ]
    return _interpolated(emit, x, replace(recipe, axes=tuple(changed))) if changed else x


def _read_attributes(node: OnnxNode) -> tuple[Interpolate, _Sampling]:
    """The node without its axes, and how to sample them. Attributes of other modes have no effect.

    As in onnxruntime, every opset has every mode.
    """
    filter = node.choice("mode", _FILTERS)
    coord = node.choice("coordinate_transformation_mode", _COORDS)
    rounding = node.choice("nearest_mode", _ROUNDINGS) if node.opset >= 11 else None
    antialias, exclude_outside = node.flag("antialias"), node.flag("exclude_outside")
    cubic_a, fill = node.attribute("cubic_coeff_a", -0.75), node.attribute("extrapolation_value")
    recipe = Interpolate(filter, fill=fill if coord is Coord.ROI else None, axes=())
    if filter is Filter.NEAREST:
        if antialias and node.attribute("mode") == "nearest":
            node.problems.append('antialias needs mode "linear" or "cubic", not "nearest"')
        return recipe, _Sampling(coord, rounding)
    recipe = replace(recipe, antialias=antialias, edge=Edge.RENORMALIZE if exclude_outside else Edge.CLAMP)
    if filter is Filter.CUBIC:
        recipe = replace(recipe, cubic_a=cubic_a)
    return recipe, _Sampling(coord, Rounding.FLOOR)


def _scales(emit: Emitter, node: OnnxNode) -> list[Any]:
    scales = node.numbers("scales")
    upsample = node.op_type == "Upsample"
    for scale in scales:
        valid = (scale >= 1 if upsample else scale > 0) & (scale < math.inf)
        emit.require(valid, f"a scale must be finite and {'at least 1' if upsample else 'positive'}: {scale}")
    return scales


def _scale_between(emit: Emitter, length: Dim, size: Dim) -> Any:
    """`size / length`, or any scale at all where there is nothing to sample."""
    if size == length:
        return 1
    emit.require(is_length(size) or size >= 0, f"a size cannot be negative: {size}")
    return 1 if length == 0 else select(equal(size, 0), 1, ratio(size, length))


def _rois(node: OnnxNode, sampling: _Sampling, count: int) -> list[tuple[Scalar, ...]]:
    if sampling.coord is not Coord.ROI:
        node.has_no_effect("roi")
        return [()] * count
    roi = node.numbers("roi")
    check_count("roi", roi, 2 * count, "tf_crop_and_resize takes each axis's start, then each axis's end")
    return list(zip(roi[:count], roi[count:], strict=True))


def _interpolated(emit: Emitter, x: Value, op: Interpolate) -> Value:
    """Integers are filtered as floats, then rounded once and saturated. Nearest only moves them."""
    if x.dtype.is_float:
        return emit.add(op, x)
    low, high = float_limits(x.dtype)
    if op.fill is not None:
        if math.isnan(op.fill):
            raise NotCompiledError(f"extrapolation_value is NaN, which {x.dtype} cannot hold")
        op = replace(op, fill=float(round(min(max(op.fill, low), high))))
    if op.filter is Filter.NEAREST:
        return emit.add(op, x)
    return stored(emit, emit.add(op, emit.cast(x, blending_type(x.dtype, str(op.filter)))), x.dtype)


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}
