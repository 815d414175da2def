"""`yuv_to_rgb`, for the frames that video decoders and cameras give."""

from functools import lru_cache
from typing import Any

from resample_ir.api.arrays import check_place_of_out, new_module, outline, threads_for, traced_runner
from resample_ir.api.options import checked_flag, checked_word
from resample_ir.frontend.numpy.traced import tracer_of
from resample_ir.frontend.presets.yuv import as_rgb
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Graph
from resample_ir.ir.types import DType, TensorType, format_shape
from resample_ir.runtime.module import Module
from resample_ir.runtime.tracers import one_step_for_dynamo
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import is_being_traced, is_on_device, is_torch

_MOST_MODULES = 16

_Kinds = tuple[tuple[DType, int], ...]  # each plane's type and rank


@one_step_for_dynamo
def yuv_to_rgb(
    y: Any,
    u: Any,
    v: Any,
    matrix: str = "bt601",
    full_range: bool = False,
    *,
    out: Any = None,
    threads: int | None = None,
) -> Any:
    """The RGB bytes, [..., height, width, 3], of a 4:2:0 frame such as NV12 or I420.

    `u` and `v` have half the height and width of `y`, rounded up, and may be strided views: those of NV12
    are `uv[:, 0::2]` and `uv[:, 1::2]`. `matrix` is bt601 or bt709. Luma runs from 16 to 235, or with
    `full_range` from 0 to 255. The defaults give OpenCV's pixels. `out` and `threads` are those of `resize`.
    """
    planes = y, u, v
    with located("yuv_to_rgb"):
        rule = checked_word("matrix", matrix), bool(checked_flag("full_range", full_range))
        if tracer := tracer_of(*planes, out):
            from resample_ir.api.jit_calls import traced_yuv

            return traced_yuv(tracer, planes, *rule, out, threads)
        is_traced, on_device = any(map(is_torch, planes)) and is_being_traced(), is_on_device(y)
        outlines = [_outline(name, plane, is_traced) for name, plane in zip("yuv", planes, strict=True)]
        kinds = tuple([(DType.of(x.dtype), x.ndim) for x in outlines])
        threads = threads_for(threads, on_device, is_traced)
        check_place_of_out(out, y)
        if is_traced:
            return traced_runner(_graph(kinds, *rule), threads)(*planes, out=out)
        try:
            return _module(kinds, *rule, on_device, threads)(*planes, out=out)
        except ResampleError as error:
            shapes = ", ".join(format_shape(x.shape) for x in outlines)
            raise ResampleError(f"{error} (y, u and v have shapes {shapes})") from None


def _outline(name: str, plane: Any, is_traced: bool) -> Any:
    with located(name):
        return outline(plane, is_traced)


def _graph(kinds: _Kinds, matrix: str, full_range: bool) -> Graph:
    emit = Emitter()
    y, u, v = (
        emit.input(name, TensorType(dtype, tuple(Symbol(f"{name}{axis}") for axis in range(rank))))
        for name, (dtype, rank) in zip("yuv", kinds, strict=True)
    )
    return emit.finish("yuv_to_rgb", [as_rgb(emit, y, u, v, matrix, full_range)])


@lru_cache(maxsize=_MOST_MODULES)
def _module(kinds: _Kinds, matrix: str, full_range: bool, on_device: bool, threads: int | None) -> Module:
    return new_module(_graph(kinds, matrix, full_range), on_device, threads)
