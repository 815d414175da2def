"""What `resize` and `yuv_to_rgb` do inside a function that `jit` is tracing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from resample_ir.api.options import checked_threads
from resample_ir.api.resizing import checked_request, suited_to
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import as_array, expression, integer, is_sequence, stored_in
from resample_ir.frontend.numpy.traced import traced_in
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.presets.resize import LIBRARIES, resized, resized_axes
from resample_ir.frontend.presets.yuv import as_rgb
from resample_ir.ir.expr import apply, equal
from resample_ir.ir.graph import Value
from resample_ir.support.errors import ResampleError, located


def traced_resize(
    tracer: Tracer, x: Any, size: Any, scale: Any, box: Any, options: Sequence[Any], out: Any
) -> Any:
    """The last of `options` is the threads."""
    image, (*rules, threads) = as_array(tracer, x), map(_plain, options)
    with located("size"):
        size = _each(integer, size)
    request = checked_request(size, _each(_real, scale), _each(_real, box), *rules)
    library, last = LIBRARIES.get(request.like), image.ndim - 1
    if library and library.channels_last and last > 1 and last not in resized_axes(request, image.ndim):
        with suppress(ResampleError):  # these libraries' rules depend on the count of channels
            tracer.pin(image.value.shape[last], "the count of channels")
    request = suited_to(request, image.value.dtype, image.shape, is_tensor=False)
    return returned(tracer, resized(tracer.emit, image.value, request), out, threads)


def _each(read: Callable[[Any, str], Any], given: Any) -> Any:
    """What is not traced is left for the usual checks."""
    if not traced_in(given):
        return given
    return tuple(_each(read, item) for item in given) if is_sequence(given) else read(given, "it")


def _real(number: Any, purpose: str) -> Any:
    return apply("f64", expression(number, purpose))


def _plain(option: Any) -> Any:
    if not traced_in(option):
        return option
    if is_sequence(option):
        return list(map(_plain, option))
    return bool(option) if isinstance(option, bool) else int(option)


def traced_yuv(
    tracer: Tracer, planes: Sequence[Any], matrix: str, full_range: bool, out: Any, threads: Any
) -> Any:
    y, u, v = (as_array(tracer, plane).value for plane in planes)
    return returned(tracer, as_rgb(tracer.emit, y, u, v, matrix, full_range), out, threads)


def returned(tracer: Tracer, result: Value, out: Any, threads: Any) -> TracedArray:
    if threads is not None:
        tracer.threads.append(checked_threads(_plain(threads)) or 1)
    if isinstance(out, TracedArray):
        if (out.value.dtype, out.ndim) != (result.dtype, result.rank):
            raise ResampleError(f"out: expected {result.type}, got {out.value.type}")
        for own, wanted in zip(out.value.shape, result.shape, strict=True):
            tracer.emit.require(equal(own, wanted), "out does not have the result's shape")
    return stored_in(out, TracedArray(tracer, result))
