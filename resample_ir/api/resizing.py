"""`resize`, for callers with an array and no graph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from resample_ir.api.arrays import (
    Runner,
    check_place_of_out,
    new_module,
    outline,
    plain_array,
    threads_for,
    traced_runner,
)
from resample_ir.api.familiar_resizes import FamiliarCudaResize, FamiliarResize, form_of
from resample_ir.api.options import checked_flag, checked_word
from resample_ir.api.spelling import are_plain
from resample_ir.api.stand_ins import Retyped, StandIn, has_foreign_type, is_pil_image
from resample_ir.frontend.common.channels_last import axes_needed, looks_channels_last
from resample_ir.frontend.numpy.traced import tracer_of
from resample_ir.frontend.presets.resize import (
    LIBRARIES,
    Request,
    axis_count,
    default_mode,
    resized,
    resized_axes,
    sampling_of,
    weighs_alpha,
)
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Element, Expr, Symbol
from resample_ir.ir.graph import Graph
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.runtime.module import Module
from resample_ir.runtime.tracers import one_step_for_dynamo
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import (
    host_view,
    is_being_traced,
    is_dask_array,
    is_on_device,
    is_torch,
    to_torch,
)
from resample_ir.support.recent import Recent

_MOST_MODULES = 64
_LARGEST_NUMBER = 2**63  # beyond any axis, and far from overflowing a float
_ORDINARY = 2**-62, 2**62  # the sizes and scales that no rule refuses before it knows the lengths
_NUMBER_TYPES = {"size": DType.I64, "scale": DType.F64, "box": DType.F64}  # of the graph's inputs after x
_familiar: Recent[FamiliarResize] = Recent(_MOST_MODULES)


@one_step_for_dynamo
def resize(
    x: Any,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    box: Sequence[float] | None = None,
    axes: int | Sequence[int] | None = None,
    mode: str | None = None,
    like: str | None = None,
    antialias: bool | None = None,
    align_corners: bool | None = None,
    size_rule: str | None = None,
    alpha: bool | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Any:
    """Resize some axes of an array, a tensor or a PIL image, to the pixels that library `like` gives.

    `size` or `scale` has an entry for each of `axes`, or is one number for all. The default axes are
    the last `len(size)`, or the last two; for scipy and skimage, one number is for every axis.

    `like` is torch, onnx, pillow, opencv, mxnet, scipy, skimage, jax or tensorflow. `mode` is one that the
    library has, such as nearest, linear, cubic, lanczos, area or spline. `antialias` and `align_corners`
    default as they do there. `size_rule` is one of MXNet's size modes. The defaults are torch and linear,
    but spline for scipy, and for a PIL image pillow and cubic. Its height comes first too.
    Like their own, the blending modes of jax and tensorflow return float32.

    An array that looks channels-last needs `axes`, such as (0, 1) for HWC. With like="pillow", colour is
    weighed by alpha in uint8 images whose last axis holds 2 or 4 channels, unless `alpha` is False. Pillow
    also has `box`: the part (x0, y0, x1, y1) of the source to resize, whose ends may lie within pixels.

    `out` takes a dense array to write the result to, and is returned. `threads` defaults to the cores that
    the process may use. A CUDA tensor or a CuPy array is resized on its GPU. A Dask array gives a lazy one,
    whose tasks default to one thread.
    """
    options, form = (axes, mode, like, antialias, align_corners, size_rule, alpha, threads), None
    if out is None and (array := x if type(x) is np.ndarray else plain_array(x)) is not None:
        form, given = form_of(array, options, size, scale, box), size if scale is None else scale
        if (familiar := _familiar.get(form)) and (result := familiar.run(array, given, box)) is not None:
            return result if array is x else to_torch(result)
    with located("resize"):
        if tracer := tracer_of(x, size, scale, box, options, out):
            from resample_ir.api.jit_calls import traced_resize

            return traced_resize(tracer, x, size, scale, box, options, out)
        if is_dask_array(x):
            from resample_ir.api.chunked.resizing import chunked_resize

            return chunked_resize(x, checked_request(size, scale, box, *options[:-1]), out, threads)
        if not (is_pil_image(x) or has_foreign_type(x)):
            module, numbers = _prepared(x, size, scale, box, *options)
            check_place_of_out(out, x)
            if form and len(numbers) == 1 + (box is not None) and are_plain(options):
                kind = FamiliarCudaResize if is_on_device(x) else FamiliarResize
                _familiar.add(form, kind(cast(Module, module), numbers))
            return module(x, *numbers, out=out)
        if is_pil_image(x) and like in (None, "pillow"):
            like, mode = "pillow", "cubic" if mode is None else mode
        request = checked_request(
            size, scale, box, axes, mode, like, antialias, align_corners, size_rule, alpha
        )
        stand_in, request = _stand_in(x, request, out)
    result = resize(stand_in.array, **vars(request), threads=threads)
    with located("resize"):
        return stand_in.restored(result)


def _stand_in(x: Any, request: Request, out: Any) -> tuple[StandIn, Request]:
    """With the request for its array."""
    if is_pil_image(x):
        from resample_ir.api.pil_images import Pixels

        return (pixels := Pixels(x, out)), pixels.request(request)
    if request.axes is None:  # the stand-in of a tensor is no tensor, and has another rule for them
        _check_default_axes(request, shape := host_view(x).shape, is_torch(x))
        request = replace(request, axes=tuple(resized_axes(request, len(shape))))
    return Retyped(x, sampling_of(request).blends, out), request


def checked_request(
    size: Any = None,
    scale: Any = None,
    box: Any = None,
    axes: Any = None,
    mode: Any = None,
    like: Any = None,
    antialias: Any = None,
    align_corners: Any = None,
    size_rule: Any = None,
    alpha: Any = None,
) -> Request:
    """The arguments of `resize` that need no array to check. A size, scale or box may hold expressions."""
    chosen_axes = _numbers("axes", axes, whole=True)
    like = "torch" if like is None else checked_word("like", like)
    return Request(
        _numbers("size", size, whole=True),
        _numbers("scale", scale, whole=False),
        (chosen_axes,) if isinstance(chosen_axes, int) else chosen_axes,
        default_mode(like) if mode is None else checked_word("mode", mode),
        like,
        checked_flag("antialias", antialias),
        checked_flag("align_corners", align_corners),
        None if size_rule is None else checked_word("size_rule", size_rule),
        checked_flag("alpha", alpha),
        None if box is None else _box(box),
    )


def suited_to(request: Request, dtype: DType, shape: tuple[int, ...], is_tensor: bool) -> Request:
    """With what depends on the array: its default axes are checked, and its alpha is decided."""
    if request.axes is None:
        _check_default_axes(request, shape, is_tensor)
    finds_alpha = request.alpha is None and weighs_alpha(request, dtype, shape)
    return replace(request, alpha=True) if finds_alpha else request


def _prepared(x: Any, size: Any, scale: Any, box: Any, *options: Any) -> tuple[Runner, Sequence[Any]]:
    """What does this resize, and its inputs after `x`. The last of `options` is the threads."""
    is_traced, on_device = is_torch(x) and is_being_traced(), is_on_device(x)
    if is_traced:
        size, scale, box, lengths = _traced_numbers(size, scale, box)
    array = outline(x, is_traced)
    request = checked_request(size, scale, box, *options[:-1])
    dtype, threads = DType.of(array.dtype), threads_for(options[-1], on_device, is_traced)
    request = suited_to(request, dtype, array.shape, is_torch(x))
    if is_traced:
        return traced_runner(resize_graph(request, dtype, array.ndim), threads), lengths
    request, numbers = numbers_as_inputs(request, array.ndim)
    return _module(request, dtype, array.ndim, on_device, threads), numbers


def resize_graph(request: Request, dtype: DType, rank: int) -> Graph:
    """Every length is symbolic. The request's `Element`s come from an input after `x`."""
    emit = Emitter()
    x = emit.input("x", TensorType(dtype, tuple(Symbol(f"n{axis}") for axis in range(rank))))
    for name, number_type in _NUMBER_TYPES.items():
        given = getattr(request, name)
        if count := sum(isinstance(n, Element) for n in (given if isinstance(given, tuple) else [given])):
            emit.input(name, TensorType(number_type, (count,)))
    return emit.finish("resize", [resized(emit, x, request)])


@lru_cache(maxsize=_MOST_MODULES)
def _module(request: Request, dtype: DType, rank: int, on_device: bool, threads: int | None) -> Module:
    return new_module(resize_graph(request, dtype, rank), on_device, threads)


def numbers_as_inputs(request: Request, rank: int) -> tuple[Request, list[Array]]:
    """The request with elements of an input for its numbers, so that new ones cost only a plan.

    Sizes and scales that will be refused stay in the request, so that the error shows them.
    """
    (least, most), inputs = _ORDINARY, []
    for name, number_type in _NUMBER_TYPES.items():
        if (given := getattr(request, name)) is None:
            continue
        numbers = given if isinstance(given, tuple) else (given,) * axis_count(request, rank)
        if name == "box" or (numbers and all(least <= number <= most for number in numbers)):
            elements: dict[str, Any] = {name: tuple(Element(name, index) for index in range(len(numbers)))}
            request = replace(request, **elements)
            inputs.append(np.array(numbers, number_type.numpy))
    return request, inputs


def _traced_numbers(size: Any, scale: Any, box: Any) -> tuple[Any, Any, Any, list[Any]]:
    """The size, scale and box, and the inputs after `x`, which are the lengths that the tracer follows."""
    from resample_ir.runtime.tracers.arguments import Lengths, constant, is_symbolic

    lengths: list[Any] = []

    def traced(size: Any) -> Any:
        if isinstance(size, list | tuple):
            return [traced(length) for length in size]
        if not is_symbolic(size):
            return constant(size)
        lengths.append(size)
        return Element("size", len(lengths) - 1)

    with located("size"):
        size = traced(size)
    with located("scale"):
        scale = constant(scale)
    with located("box"):
        return size, scale, constant(box), [Lengths(lengths)] if lengths else []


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

    def number(item: Any) -> int | float | Expr:
        if isinstance(item, Expr):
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


def _box(given: Any) -> tuple[Any, ...]:
    try:
        box = _numbers("box", given, whole=False)
    except ResampleError:
        box = None
    if not (isinstance(box, tuple) and len(box) == 4):
        raise ResampleError(f"box must be four numbers, (x0, y0, x1, y1), not {given!r}")
    return box
