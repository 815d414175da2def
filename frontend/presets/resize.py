"""Resizing as a named library does it. `rir.resize` and the JSON op PresetResize both come here."""

import math
import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from resample_ir.frontend.common.alpha import ALPHA_CHANNELS, has_alpha, premultiplied, unpremultiplied
from resample_ir.frontend.common.blending import blending_type, check_blendable, stored
from resample_ir.frontend.presets.learning import JAX, TENSORFLOW
from resample_ir.frontend.presets.library import Extent, Library, Sampling, SizeRule
from resample_ir.frontend.presets.pillow import PILLOW
from resample_ir.frontend.presets.rules import MXNET, ONNX, OPENCV
from resample_ir.frontend.presets.scientific import SCIPY, SKIMAGE
from resample_ir.frontend.presets.torch import TORCH
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.expr import Dim, Scalar, apply, equal, floor, maximum, minimum, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.tables.filters import radius
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.text.names import either, quote
from resample_ir.ir.types import DType, Shape
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

LIBRARIES = {
    "torch": TORCH,
    "onnx": ONNX,
    "pillow": PILLOW,
    "opencv": OPENCV,
    "mxnet": MXNET,
    "scipy": SCIPY,
    "skimage": SKIMAGE,
    "jax": JAX,
    "tensorflow": TENSORFLOW,
}
# Other names of modes, with the number of axes that each resizes when nothing else says.
_SPELLINGS = {
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "tricubic": ("cubic", 3),
}


@record()
class Request:
    """The arguments of `rir.resize`. A lone size or scale serves every axis."""

    size: Dim | tuple[Dim, ...] | None
    scale: Scalar | tuple[Scalar, ...] | None
    axes: tuple[int, ...] | None
    mode: str
    like: str
    antialias: bool | None
    align_corners: bool | None
    size_rule: str | None
    alpha: bool | None = None  # None is left to `weighs_alpha`, which needs the lengths
    box: tuple[Scalar, ...] | None = None  # x0, y0, x1, y1


def default_mode(like: str) -> str:
    _check_choice("like", like, LIBRARIES)
    return LIBRARIES[like].default_mode


def weighs_alpha(request: Request, dtype: DType, shape: Shape) -> bool:
    """Whether colour is to be weighed by alpha: as the request says, or else as its library would."""
    if request.alpha is not None:
        return request.alpha
    library = LIBRARIES.get(request.like)
    return bool(
        library and library.weighs_alpha and has_alpha(dtype, shape, resized_axes(request, len(shape)))
    )


def resized(emit: Emitter, x: Value, request: Request, *, round_once: bool = False) -> Value:
    """`round_once` overrules a library that rounds integers wider than a byte after each axis."""
    sampling, library = sampling_of(request), LIBRARIES[request.like]
    extents = _extents(emit, x, request, library)
    channel_axis = _channel_axis(emit, x, request, extents) if request.alpha else None
    node = library.node(sampling, x.dtype, extents)
    if not node.axes:
        return x
    if node.filter is Filter.NEAREST:
        return emit.add(node, x)
    check_blendable(x.dtype, request.mode)
    if library.blended:
        return library.blended(emit, x, partial(_filtered, emit, node))
    if x.dtype.is_float:
        return _filtered(emit, node, x)
    if channel_axis is not None:
        # Pillow copies an image that keeps its size, and so spares the colours under a low alpha.
        unchanged = reduce(operator.and_, (extent.is_unchanged for extent in extents))
        y = emit.add(node, premultiplied(emit, x, channel_axis, unchanged))
        return unpremultiplied(emit, y, channel_axis, unchanged)
    if node.fixed_point:
        return emit.add(node, x)
    if x.dtype is DType.U8 and (result := library.blended_bytes(emit, x, node, extents)):
        return result
    if x.dtype in library.rounded_types and not round_once:
        return _rounded_after_each_pass(emit, x, library, sampling, extents)
    wide = emit.cast(x, blending_type(x.dtype, request.mode))
    return stored(emit, _filtered(emit, node, wide), x.dtype)


def _filtered(emit: Emitter, node: Interpolate, x: Value) -> Value:
    """A kernel filters two axes one after the other, but takes the product of the taps on any more.

    So unless there are only two on each, every further axis gets a pass of its own.
    """
    if len(node.axes) <= 2 or (node.filter is Filter.LINEAR and not node.antialias):
        return emit.add(node, x)
    *outer, rows, columns = sorted(node.axes, key=lambda axis: axis.axis)
    y = emit.cast(x, x.dtype.computed_as)
    for axes in [(rows, columns), *((axis,) for axis in reversed(outer))]:
        y = emit.add(replace(node, axes=axes), y)
    return emit.cast(y, x.dtype)


def _rounded_after_each_pass(
    emit: Emitter, x: Value, library: Library, sampling: Sampling, extents: Sequence[Extent]
) -> Value:
    passes, values = library.passes(extents), emit.cast(x, DType.F64)
    for step, following in pairwise(passes):
        node = library.node(sampling, DType.F64, step)
        blend = stored(emit, emit.add(node, values), library.rounded_types[x.dtype], halves_away=True)
        values = emit.cast(blend, DType.F64)
        for extent in following:
            values = _near_box(emit, values, extent, radius(node))
    blend = emit.add(library.node(sampling, DType.F64, passes[-1]), values)
    return stored(emit, blend, x.dtype, halves_away=True)


def _near_box(emit: Emitter, x: Value, extent: Extent, filter_radius: float) -> Value:
    """Zeros take the place of what a resize of the box will not read, so that it is never computed.

    They keep the rest where it is. Moving the box would round its positions differently.
    """
    if not extent.box:
        return x
    begin, end = extent.box
    reach = filter_radius * maximum(ratio(end - begin, extent.size), 1.0) + 2
    first, stop = maximum(floor(begin - reach), 0), minimum(floor(end + reach), extent.length)
    part = emit.add(Slice(extent.axis, stop - first, first), x)
    return emit.add(Pad(extent.axis, first, extent.length - stop), part)


def _channel_axis(emit: Emitter, x: Value, request: Request, extents: Sequence[Extent]) -> int:
    """The last axis that is not resized, whose last channel is alpha."""
    if not LIBRARIES[request.like].weighs_alpha:
        owners = [word for word, other in LIBRARIES.items() if other.weighs_alpha]
        raise ResampleError(f"{request.like} does not weigh colour by alpha; only {either(owners)} does")
    if x.dtype is not DType.U8:
        raise ResampleError(f"{request.like} weighs colour by alpha only in u8, not in {x.dtype}")
    others = set(range(x.rank)) - {extent.axis for extent in extents}
    if not others:
        raise ResampleError("alpha needs an axis of channels, but every axis is resized")
    axis = max(others)
    fits = reduce(operator.or_, (equal(x.shape[axis], count) for count in ALPHA_CHANNELS))
    emit.require(fits, f"alpha needs 2 channels (LA) or 4 (RGBA) on axis {axis}")
    return axis


def _check_choice(what: str, word: str, legal: Collection[str], owner: str = "there is") -> None:
    if word not in legal:
        raise ResampleError(f"{owner} no {what} {quote(word)}; use {either(legal)}")


def sampling_of(request: Request) -> Sampling:
    _check_choice("like", request.like, LIBRARIES)
    library = LIBRARIES[request.like]
    mode, _ = _SPELLINGS.get(request.mode, (library.spellings.get(request.mode, request.mode), None))
    _check_choice("mode", mode, library.modes, f"{request.like} has")

    def flag(name: str) -> bool:
        given, (default, *others) = getattr(request, name), getattr(library.modes[mode], name)
        if given not in (None, default, *others):
            modes = [word for word, flags in library.modes.items() if given in getattr(flags, name)]
            raise ResampleError(
                f"{request.like} has no {mode} with {name}={given}; "
                f"use {name}={default}{f', or mode {either(modes)}' if modes else ''}"
            )
        return bool(default if given is None else given)

    return Sampling(mode, flag("antialias"), flag("align_corners"))


def axis_count(request: Request, rank: int) -> int:
    if request.axes is not None:
        return len(request.axes)
    takes_all = rank == 1 or (request.like in LIBRARIES and LIBRARIES[request.like].every_axis)
    _, usual = _SPELLINGS.get(request.mode, (None, max(rank, 1) if takes_all else 2))
    return next((len(x) for x in (request.size, request.scale) if isinstance(x, tuple)), usual)


def resized_axes(request: Request, rank: int) -> list[int]:
    axes = request.axes
    if axes is None:
        count = axis_count(request, rank)
        if count > rank:
            raise ResampleError(f"{count} axes cannot be resized in a tensor of rank {rank}")
        axes = tuple(range(-count, 0))
    if not axes:
        raise ResampleError("there is no axis to resize; give at least one")
    normalized = [normalize_axis(axis, rank) for axis in axes]
    if len(set(normalized)) < len(axes):
        raise ResampleError(f"axes {list(axes)} name one axis twice")
    return normalized


def _size_rule(request: Request, library: Library) -> SizeRule | None:
    """How the output lengths follow from the input's. None when they are given."""
    has_size, has_scale, name = request.size is not None, request.scale is not None, request.size_rule
    if name is None:
        if has_size == has_scale:
            raise ResampleError(f"give size or scale{', not both' * has_size}")
        return SizeRule(library.scaled_length, scaled=True) if has_scale else None
    if not library.size_rules:
        owners = [word for word, other in LIBRARIES.items() if other.size_rules]
        raise ResampleError(f"{request.like} has no size_rule; only {either(owners)} has")
    _check_choice("size_rule", name, library.size_rules, f"{request.like} has")
    rule = library.size_rules[name]
    if has_size or has_scale != rule.scaled:
        raise ResampleError(f"size_rule {quote(name)} takes {'a' if rule.scaled else 'no'} scale and no size")
    return rule


def _for_each(name: str, value: Any, axes: Sequence[int]) -> Sequence[Any]:
    if not isinstance(value, tuple):
        return [value] * len(axes)
    if len(value) != len(axes):
        raise ResampleError(f"{name} has {len(value)} elements, but axes has {len(axes)}")
    return value


def _extents(emit: Emitter, x: Value, request: Request, library: Library) -> list[Extent]:
    rule, axes = _size_rule(request, library), resized_axes(request, x.rank)
    if library.images_only and len(axes) > 2:
        others = [word for word, other in LIBRARIES.items() if not other.images_only]
        raise ResampleError(f"{request.like} resizes at most 2 axes, not {len(axes)}; use {either(others)}")
    sizes, factors = _for_each("size", request.size, axes), _for_each("scale", request.scale, axes)
    extents = []
    for axis, size, factor, box in zip(axes, sizes, factors, _boxes(emit, x, request, axes), strict=True):
        length = x.shape[axis]
        if factor is not None:
            emit.require((factor > 0) & (factor < math.inf), f"a scale must be positive and finite: {factor}")
        if rule is None:
            emit.require(size > 0, f"a size must be at least 1: {size}")
        else:
            covered = box[1] - box[0] if box else length
            size = rule.size(covered, factor) if rule.scaled else rule.size(covered)
        emit.require(length > 0, f"axis {axis} is empty, so it cannot be resized")
        emit.require(size > 0, f"axis {axis} would be resized to length 0")
        extents.append(Extent(axis, length, size, factor, box))
    return extents


def _boxes(emit: Emitter, x: Value, request: Request, axes: Sequence[int]) -> Sequence[Any]:
    """For each axis, the ends of the box on it. They are checked as float32, like Pillow's."""
    if request.box is None:
        return [None] * len(axes)
    if not LIBRARIES[request.like].takes_box:
        owners = [word for word, other in LIBRARIES.items() if other.takes_box]
        raise ResampleError(f"{request.like} has no box; only {either(owners)} has. Use that, or slice x")
    if len(axes) != 2:
        raise ResampleError(f"a box needs two axes, the height and the width, not {len(axes)}")
    left, top, right, bottom = (apply("f64", number) for number in request.box)
    boxes = (top, bottom), (left, right)
    for name, axis, box in zip("yx", axes, boxes, strict=True):
        (begin, end), length = (apply("f32", number) for number in box), x.shape[axis]
        inside = (begin >= 0) & (begin < length) & (end <= length)
        emit.require(inside, f"the box must lie within the image, but {name}0 to {name}1 leaves axis {axis}")
        emit.require(begin <= end, f"the box is (x0, y0, x1, y1), but {name}1 is less than {name}0")
    return boxes
