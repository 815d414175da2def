"""`resize`, for callers with an array and no graph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from resample_ir.frontend.common.channels_last import axes_needed, looks_channels_last
from resample_ir.frontend.presets.resize import LIBRARIES, Request, resized, resized_axes, weighs_alpha
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Element, Symbol
from resample_ir.ir.graph import Graph
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.cuda.arrays import DeviceArray, described
from resample_ir.runtime.cuda.module import CudaModule
from resample_ir.runtime.module import Module
from resample_ir.runtime.tracers import one_step_for_dynamo
from resample_ir.runtime.tracers.arguments import Lengths, Outline, constant, is_symbolic
from resample_ir.runtime.tracers.calls import traced_call
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import is_being_traced, is_torch

_MOST_MODULES = 64
_LARGEST_NUMBER = 2**63  # beyond any axis, and far from overflowing a float


@one_step_for_dynamo
def resize(
    x: Any,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    axes: int | Sequence[int] | None = None,
    mode: str = "linear",
    like: str = "torch",
    antialias: bool | None = None,
    align_corners: bool | None = None,
    size_rule: str | None = None,
    alpha: bool | None = None,
) -> Any:
    """Resize some axes of a NumPy array or a torch tensor, to the pixels that library `like` gives.

    `size` or `scale` has an entry for each of `axes`, or is one number for all. The default axes are
    the last `len(size)`, or the last two. `like` is torch, onnx, pillow, opencv or mxnet. `mode` is
    nearest, nearest-exact, linear, cubic, lanczos, area, box or hamming, where that library has it.
    `antialias` and `align_corners` default as they do there. `size_rule` is one of MXNet's size modes.

    An array that looks channels-last needs `axes`, such as (0, 1) for HWC. With like="pillow", colour is
    weighed by alpha in uint8 images whose last axis holds 2 or 4 channels, unless `alpha` is False.

    A CUDA tensor or a CuPy array is resized on its GPU.
    """
    with located("resize"):
        is_traced = is_torch(x) and is_being_traced()
        lengths: list[Any] = []
        if is_traced:
            with located("size"):
                size = _traced_size(size, lengths)
            with located("scale"):
                scale = constant(scale)
        array = Outline.of(x) if is_traced else described(x)
        chosen_axes = _numbers("axes", axes, whole=True)
        request = Request(
            _numbers("size", size, whole=True),
            _numbers("scale", scale, whole=False),
            (chosen_axes,) if isinstance(chosen_axes, int) else chosen_axes,
            _word("mode", mode),
            _word("like", like),
            _flag("antialias", antialias),
            _flag("align_corners", align_corners),
            None if size_rule is None else _word("size_rule", size_rule),
            _flag("alpha", alpha),
        )
        dtype = DType.of(array.dtype)
        if axes is None:
            _check_default_axes(request, array.shape, is_torch(x))
        if alpha is None and weighs_alpha(request, dtype, array.shape):
            request = replace(request, alpha=True)
        if is_traced:
            graph = resize_graph(request, dtype, array.ndim, len(lengths))
            return traced_call(graph, [x, Lengths(lengths)] if lengths else [x], {})
        return _module(request, dtype, array.ndim, isinstance(array, DeviceArray))(x)


def resize_graph(request: Request, dtype: DType, rank: int, given_lengths: int = 0) -> Graph:
    """Every length is symbolic, so that a new image size costs only a plan."""
    emit = Emitter()
    x = emit.input("x", TensorType(dtype, tuple(Symbol(f"n{axis}") for axis in range(rank))))
    if given_lengths:
        emit.input("size", TensorType(DType.I64, (given_lengths,)))
    return emit.finish("resize", [resized(emit, x, request)])


@lru_cache(maxsize=_MOST_MODULES)
def _module(request: Request, dtype: DType, rank: int, on_device: bool) -> Module:
    graph = resize_graph(request, dtype, rank)
    return CudaModule(graph, arch=None) if on_device else Module(graph, arch=None, threads=None)


def _traced_size(size: Any, lengths: list[Any]) -> Any:
    """A length that the tracer follows is added to `lengths`, and becomes an element of the input "size"."""
    if isinstance(size, list | tuple):
        return [_traced_size(length, lengths) for length in size]
    if not is_symbolic(size):
        return constant(size)
    lengths.append(size)
    return Element("size", len(lengths) - 1)


def _check_default_axes(request: Request, shape: tuple[int, ...], is_tensor: bool) -> None:
    image_library = request.like in LIBRARIES and LIBRARIES[request.like].channels_last
    if (is_tensor and not image_library) or not looks_channels_last(shape, image_library):
        return
    count = len(resized_axes(request, len(shape)))
    # Three or more numbers, of which the last leaves its axis alone, count the channels in.
    numbers, neutral = (request.scale, 1) if request.size is None else (request.size, shape[-1])
    if count < len(shape) and not (isinstance(numbers, tuple) and count > 2 and numbers[-1] == neutral):
        raise axes_needed(shape, count)


def _numbers(name: str, value: Any, whole: bool) -> Any:
    """None, a Python number, or a tuple of them."""

    def number(item: Any) -> int | float | Element:
        if type(item) is Element:
            return item
        item = item[()] if isinstance(item, np.ndarray) else item  # Dynamo makes arrays of NumPy's numbers
        is_number = type(item) is int or (
            isinstance(item, Integral if whole else Real) and not isinstance(item, bool)
        )
        if not is_number:
            wanted = "a whole number" if whole else "a number"
            raise ResampleError(f"{name} must be {wanted}, or one for each axis, not {value!r}")
        if abs(item) > _LARGEST_NUMBER:
            raise ResampleError(f"{name} {item} is out of range")
        return int(item) if whole else float(item)

    if value is None:
        return None
    plain = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(number, plain)) if isinstance(plain, list | tuple | range) else number(plain)


def _word(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ResampleError(f"{name} must be a string, not {value!r}")
    return value


def _flag(name: str, value: Any) -> bool | None:
    if value is not None and not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
        raise ResampleError(f"{name} must be True, False or None, not {value!r}")
    return None if value is None else bool(value)
