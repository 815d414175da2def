"""NumPy's rules for making arrays of whatever it is given, and for mixing their types."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.numbers import STORED_AS, TracedNumber, as_quantity, content_of, kind_of
from resample_ir.frontend.numpy.traced import Traced, traced_in
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.ir.expr import Dim, Expr, apply
from resample_ir.ir.graph import Value
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import host_view


def as_array(tracer: Tracer, x: Any, dtype: Any = None) -> TracedArray:
    """`np.asarray`."""
    if isinstance(x, Traced) and x.tracer is not tracer:
        raise ResampleError("this value was kept from an earlier trace; pass it as an argument")
    if isinstance(x, TracedArray):
        return x if dtype is None or np.dtype(dtype) == x.dtype else x.astype(dtype)
    if isinstance(x, TracedNumber):
        return TracedArray(tracer, cast(tracer, x, np.dtype(dtype or x.kind)), dtype)
    if not traced_in(x):
        real = np.asarray(host_view(x) if isinstance(x, np.ndarray) else x, dtype)
        constant = TracedArray(tracer, tracer.emit.constant(real), is_scalar=isinstance(x, np.generic))
        if real is x or real.base is not None:
            constant.write_refusal = "the array comes from outside the function, so it cannot be written"
        return constant
    parts = [as_array(tracer, item, dtype) for item in x]
    common = np.result_type(*(part.dtype for part in parts))
    return TracedArray(tracer, tracer.emit.stack([cast(tracer, part, common) for part in parts], 0), common)


def new_constant(tracer: Tracer, real: Array) -> Any:
    """For an array that nothing else refers to. One of a type that graphs lack stays real."""
    try:
        return TracedArray(tracer, tracer.emit.constant(real))
    except ResampleError:
        return real


def cast(tracer: Tracer, x: Any, dtype: np.dtype[Any]) -> Value:
    """A Python integer must fit the type, and anything else is converted as by `astype`."""
    emit, kind = tracer.emit, kind_of(x)
    if dtype == np.uint64 and (kind in (int, bool) or (not kind and as_array(tracer, x).dtype.kind in "bu")):
        emit.require(not kind or expression(x, "this number") >= 0, "a negative number does not fit uint64")
        dtype = np.dtype(np.int64)
    wanted = DType.of(dtype)
    if kind is None:
        return emit.cast(as_array(tracer, x).value, wanted)
    if isinstance(content_of(x), Value):
        return emit.cast(content_of(x), wanted)
    content = as_quantity(x)
    if wanted is DType.BOOL:
        content = apply("select", apply("!=", content, 0), 1, 0)
    elif kind is float and not wanted.is_float:
        content = apply("trunc", content)
    if isinstance(content, Expr) and wanted.itemsize < 4:  # the planner stores only the wider types
        low, high = wanted.limits
        emit.require(
            wanted.is_float or (content >= low) & (content <= high), f"a number does not fit {dtype}"
        )
        return emit.cast(emit.scalar(content, STORED_AS[float if wanted.is_float else int]), wanted)
    return emit.scalar(content, wanted)


def promoted_type(tracer: Tracer, *operands: Any) -> np.dtype[Any]:
    """A Python number counts only by its kind."""
    return np.result_type(*(kind() if (kind := kind_of(x)) else as_array(tracer, x).dtype for x in operands))


def result(tracer: Tracer, value: Value, dtype: Any = None) -> TracedArray:
    """Of arithmetic or a reduction, which NumPy gives as a scalar if it has no axes."""
    return TracedArray(tracer, value, dtype, is_scalar=value.rank == 0)


def expression(x: Any, purpose: str) -> Any:
    """A number that sets a shape or a table: plain, or a shape expression."""
    x = x.item() if isinstance(x, np.ndarray | np.generic) else x
    if kind_of(x) is None:
        raise TypeError(f"{purpose} must be a number, not {x.__class__.__name__}")
    return as_quantity(_settled(x, purpose))


def _settled(x: Any, purpose: str) -> Any:
    return TracedNumber(x.tracer, x.kind, x.expression(purpose)) if isinstance(x, TracedNumber) else x


def integer(x: Any, purpose: str) -> Dim:
    if not isinstance(x, Traced):
        return operator.index(x)
    if (isinstance(x, TracedArray) and x.ndim) or not isinstance(x.item() if kind_of(x) is None else x, int):  # type: ignore[attr-defined]
        raise TypeError(f"{purpose} must be an integer")
    length: Dim = expression(x, purpose)
    return length


def integers(x: Any, purpose: str) -> list[Dim]:
    """From one of them, or a sequence."""
    return [integer(item, purpose) for item in (x if is_sequence(x) else [x])]


def is_sequence(x: Any) -> bool:
    return isinstance(x, Sequence) or (isinstance(x, np.ndarray) and x.ndim > 0)


def stored_in(out: Any, x: TracedArray) -> TracedArray:
    """What a call with `out` returns."""
    if out is None:
        return x
    if not isinstance(out, TracedArray):
        raise ResampleError("the array comes from outside the function, so it cannot be written")
    out.assign(x.tracer.emit.expand(cast(x.tracer, x, out.dtype), out.value.shape))
    return out
