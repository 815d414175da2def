"""Resizing as a named library does it. `rir.resize` and the JSON op PresetResize both come here."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from resample_ir.frontend.blending import blending_type, stored
from resample_ir.frontend.preset_library import Extent, Library, Sampling, SizeRule
from resample_ir.frontend.preset_rules import MXNET, ONNX, OPENCV, PILLOW
from resample_ir.frontend.preset_torch import TORCH
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import Dim, Scalar
from resample_ir.ir.graph import Value
from resample_ir.ir.names import either, quote
from resample_ir.ir.recipes import Filter

LIBRARIES = {"torch": TORCH, "onnx": ONNX, "pillow": PILLOW, "opencv": OPENCV, "mxnet": MXNET}
# Other names of modes, with the number of axes that each resizes when nothing else says.
_SPELLINGS = {
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "tricubic": ("cubic", 3),
}


@dataclass(frozen=True)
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


def resized(emit: Emitter, x: Value, request: Request) -> Value:
    _check_choice("like", request.like, LIBRARIES)
    library = LIBRARIES[request.like]
    sampling = _sampling(request, library)
    node = library.node(sampling, x.dtype, _extents(emit, x, request, library))
    if not node.axes:
        return x
    if x.dtype.is_float or node.fixed_point or node.filter is Filter.NEAREST:
        return emit.add(node, x)
    return stored(emit, emit.add(node, emit.cast(x, blending_type(x.dtype, request.mode))), x.dtype)


def _check_choice(what: str, word: str, legal: Collection[str], owner: str = "there is") -> None:
    if word not in legal:
        raise ResampleError(f"{owner} no {what} {quote(word)}; use {either(legal)}")


def _sampling(request: Request, library: Library) -> Sampling:
    mode, _ = _SPELLINGS.get(request.mode, (request.mode, None))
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


def _axes(request: Request, rank: int) -> list[int]:
    axes = request.axes
    if axes is None:
        _, usual = _SPELLINGS.get(request.mode, (None, 1 if rank == 1 else 2))
        count = next((len(x) for x in (request.size, request.scale) if isinstance(x, tuple)), usual)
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
    rule, axes = _size_rule(request, library), _axes(request, x.rank)
    if library.images_only and len(axes) > 2:
        others = [word for word, other in LIBRARIES.items() if not other.images_only]
        raise ResampleError(f"{request.like} resizes at most 2 axes, not {len(axes)}; use {either(others)}")
    sizes, factors = _for_each("size", request.size, axes), _for_each("scale", request.scale, axes)
    extents = []
    for axis, size, factor in zip(axes, sizes, factors, strict=True):
        length = x.shape[axis]
        if factor is not None:
            emit.require((factor > 0) & (factor < math.inf), f"a scale must be positive and finite: {factor}")
        if rule is None:
            emit.require(size > 0, f"a size must be at least 1: {size}")
        else:
            size = rule.size(length, factor) if rule.scaled else rule.size(length)
        emit.require(length > 0, f"axis {axis} is empty, so it cannot be resized")
        emit.require(size > 0, f"axis {axis} would be resized to length 0")
        extents.append(Extent(axis, length, size, factor))
    return extents
