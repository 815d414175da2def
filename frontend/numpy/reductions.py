"""Reductions over axes, and small matrices."""

import math
from functools import partial
from typing import Any

import numpy as np

from resample_ir.frontend.common import matrices
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import as_array, cast, result
from resample_ir.frontend.numpy.table import converts
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.numpy.views import axes_of, axis_of
from resample_ir.ir.ops.reductions import ArgMax, ArgMin, ReduceMax, ReduceMin, Reduction
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_BOOL, _F64 = np.dtype(np.bool_), np.dtype(np.float64)


@converts(np.sum)
def total(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> TracedArray:
    x = as_array(tracer, a)
    wanted = np.empty(0, x.dtype).sum(dtype=dtype).dtype
    return result(tracer, tracer.emit.sum(cast(tracer, x, wanted), axes_of(x, axis), keepdims), wanted)


@converts(np.prod)
def product(tracer: Tracer, a: Any) -> Any:
    """Of a few numbers, such as a shape."""
    x = as_array(tracer, a)
    return math.prod(x.ravel(), start=np.empty(0, x.dtype).prod())


def _in_floats(tracer: Tracer, a: Any, dtype: Any) -> TracedArray:
    x = as_array(tracer, a)
    x = as_array(tracer, x, dtype or (x.dtype if x.dtype.kind not in "biu" else _F64))
    if not x.value.dtype.is_float:
        raise ResampleError(f"it is traced in floats, not in {x.dtype}")
    return x


@converts(np.mean)
def mean(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> TracedArray:
    x = _in_floats(tracer, a, dtype)
    return result(tracer, tracer.emit.mean(x.value, axes_of(x, axis), keepdims))


@converts(np.var)
def variance(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    x = _in_floats(tracer, a, dtype)
    count = math.prod(x.shape[n] for n in axes_of(x, axis))
    squares = np.square(x - mean(tracer, x, axis, keepdims=True))
    return total(tracer, squares, axis, keepdims=keepdims) / np.maximum(count - ddof, 0).item()


@converts(np.std)
def deviation(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(variance(tracer, a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extremum(
    op: type[Reduction], tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    x = as_array(tracer, a)
    return result(tracer, tracer.emit.reduce(op, x.value, axes_of(x, axis), keepdims), x.dtype)


converts(np.max, np.amax)(partial(_extremum, ReduceMax))
converts(np.min, np.amin)(partial(_extremum, ReduceMin))


@converts(np.ptp)
def spread(tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@converts(np.count_nonzero)
def count_nonzero(tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> TracedArray:
    return total(tracer, as_array(tracer, a, _BOOL), axis, keepdims=keepdims)


def _truth(wants_all: bool, tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """By a count, since an axis may be empty."""
    x = as_array(tracer, a, _BOOL)
    return (
        total(tracer, ~x, axis, keepdims=keepdims) == 0
        if wants_all
        else total(tracer, x, axis, keepdims=keepdims) > 0
    )


converts(np.all)(partial(_truth, True))
converts(np.any)(partial(_truth, False))


def _position(
    op: type[Reduction], tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    x, emit = as_array(tracer, a), tracer.emit
    if axis is None:
        return result(tracer, emit.reshape(emit.add(op(0), x.ravel().value), [1] * x.ndim * keepdims))
    return result(tracer, emit.reduce(op, x.value, [axis_of(x, axis)], keepdims))


converts(np.argmax)(partial(_position, ArgMax))
converts(np.argmin)(partial(_position, ArgMin))


@converts(np.dot)
def dot(tracer: Tracer, a: Any, b: Any) -> Any:
    x, y = as_array(tracer, a), as_array(tracer, b)
    if y.ndim > 2:
        raise ResampleError("it is traced with a vector or a matrix on the right")
    return x @ y if x.ndim and y.ndim else x * y


@converts(np.linalg.inv)
def inverse(tracer: Tracer, a: TracedArray) -> TracedArray:
    for length in a.value.shape[-2:]:
        tracer.pin(length, "the side of a matrix")
    matrix = a.value if a.value.dtype.is_float else tracer.emit.cast(a.value, DType.F64)
    return TracedArray(tracer, matrices.inverse(tracer.emit, matrix))
