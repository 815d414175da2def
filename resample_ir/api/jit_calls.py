"""What `resize`, `warp` and `yuv_to_rgb` do inside a function that `jit` is tracing."""

from collections.abc import Sequence
from typing import Any

from resample_ir.api.options import checked_threads
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import as_array, stored_in
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.presets.yuv import as_rgb
from resample_ir.ir.expr import equal
from resample_ir.ir.graph import Value
from resample_ir.support.errors import ResampleError


def traced_yuv(
    tracer: Tracer, planes: Sequence[Any], matrix: str, full_range: bool, out: Any, threads: Any
) -> Any:
    y, u, v = (as_array(tracer, plane).value for plane in planes)
    return _returned(tracer, as_rgb(tracer.emit, y, u, v, matrix, full_range), out, threads)


def _returned(tracer: Tracer, result: Value, out: Any, threads: Any) -> TracedArray:
    if threads is not None:
        tracer.threads.append(checked_threads(threads) or 1)
    if isinstance(out, TracedArray):
        if (out.value.dtype, out.ndim) != (result.dtype, result.rank):
            raise ResampleError(f"out: expected {result.type}, got {out.value.type}")
        for own, wanted in zip(out.value.shape, result.shape, strict=True):
            tracer.emit.require(equal(own, wanted), "out does not have the result's shape")
    return stored_in(out, TracedArray(tracer, result))
