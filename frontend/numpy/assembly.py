"""The functions that put an array together from parts, or choose between values."""

import math
import operator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from resample_ir.frontend.common import gathers
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.numbers import bound, kind_of
from resample_ir.frontend.numpy.operands import (
    as_array,
    cast,
    expression,
    integer,
    integers,
    is_sequence,
    promoted_type,
    result,
    stored_in,
)
from resample_ir.frontend.numpy.table import converts
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.numpy.views import atleast_3d, axis_of, expand_dims
from resample_ir.ir.expr import Dim, maximum, minimum
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Where
from resample_ir.ir.ops.repeat import Repeat
from resample_ir.ir.ops.sample import Gather
from resample_ir.support.errors import ResampleError


@converts(np.where)
def where(tracer: Tracer, condition: Any, x: Any, y: Any, /) -> TracedArray:
    dtype = promoted_type(tracer, x, y)
    operands = cast(tracer, condition, np.dtype(bool)), cast(tracer, x, dtype), cast(tracer, y, dtype)
    return TracedArray(tracer, tracer.emit.add(Where(), *operands), dtype)


@converts(np.clip)
def clip(
    tracer: Tracer,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> TracedArray:
    x, low, high = as_array(tracer, a), min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # an integer beyond the type's range bounds nothing
        limits = np.iinfo(x.dtype)
        low = bound(maximum, low, limits.min) if kind_of(low) is int else low
        high = bound(minimum, high, limits.max >> (x.dtype == np.uint64)) if kind_of(high) is int else high
    dtype = promoted_type(tracer, x, *(end for end in (low, high) if end is not None))
    if out is not None and not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {dtype} to {out.dtype}")
    ends = (None if end is None else cast(tracer, end, dtype) for end in (low, high))
    return stored_in(out, result(tracer, tracer.emit.clamp(cast(tracer, x, dtype), *ends), dtype))


@converts(np.round, np.around)
def rounded(tracer: Tracer, a: Any, decimals: Any = 0) -> Any:
    x, decimals = as_array(tracer, a), operator.index(decimals)
    if x.dtype.kind in "iu" and decimals >= 0:
        return result(tracer, x.value, x.dtype)
    if decimals == 0:
        return np.rint(x)
    power = 10.0 ** abs(decimals)
    return (np.rint(x * power) / power if decimals > 0 else np.rint(x / power) * power).astype(x.dtype)


@converts(np.nan_to_num)
def without_nan(tracer: Tracer, x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    y = as_array(tracer, x)
    if y.dtype.kind != "f":
        return y.copy("K")
    largest = float(np.finfo(y.dtype).max)
    ends = (
        (math.inf, largest if posinf is None else posinf),
        (-math.inf, -largest if neginf is None else neginf),
    )
    chosen = where(tracer, np.isnan(y), as_array(tracer, nan, y.dtype), y)
    for end, replacement in ends:
        chosen = where(tracer, y == end, as_array(tracer, replacement, y.dtype), chosen)
    return chosen


@converts(np.concatenate)
def concatenate(tracer: Tracer, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> TracedArray:
    parts = [as_array(tracer, x) if axis is not None else as_array(tracer, x).ravel() for x in arrays]
    common = np.concatenate([np.empty(0, x.dtype) for x in parts], dtype=dtype).dtype
    values = [cast(tracer, x, common) for x in parts]
    return TracedArray(
        tracer, tracer.emit.concat(values, 0 if axis is None else axis_of(parts[0], axis)), common
    )


@converts(np.stack)
def stack(tracer: Tracer, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> TracedArray:
    return concatenate(tracer, [expand_dims(tracer, x, axis) for x in arrays], axis, dtype=dtype)


def _with_rank(tracer: Tracer, a: Any, rank: int) -> TracedArray:
    x = as_array(tracer, a)
    return expand_dims(tracer, x, range(rank - x.ndim))


@converts(np.hstack)
def hstack(tracer: Tracer, tup: Any) -> TracedArray:
    parts = [_with_rank(tracer, x, 1) for x in tup]
    return concatenate(tracer, parts, int(parts[0].ndim > 1))


converts(np.vstack)(lambda tracer, tup: concatenate(tracer, [_with_rank(tracer, x, 2) for x in tup], 0))
converts(np.dstack)(lambda tracer, tup: concatenate(tracer, [atleast_3d(tracer, x) for x in tup], 2))


@converts(np.split)
def split(tracer: Tracer, ary: TracedArray, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    axis, cuts = axis_of(ary, axis), indices_or_sections
    if not is_sequence(cuts):
        length, count = ary.shape[axis], operator.index(cuts)
        if length % count:
            raise ValueError("array split does not result in an equal division")
        cuts = [length // count * n for n in range(1, count)]
    return [ary[(*[slice(None)] * axis, slice(*ends))] for ends in pairwise([None, *cuts, None])]


def _pairs(given: Any, count: int) -> list[tuple[Any, Any]]:
    """For before and after each of `count` axes, from anything that broadcasts to that."""
    rows = list(given) if is_sequence(given) else [given]
    rows = [list(row) for row in rows] if is_sequence(rows[0]) else [rows]
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"expected a pair for each of {count} axes")
    return [(row[0], row[-1]) for row in rows] * (count // len(rows))


@converts(np.pad)
def pad(
    tracer: Tracer, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> TracedArray:
    if mode not in list(Border):
        raise ResampleError(f"mode {mode!r} is not traced; use {', '.join(Border)}")
    x, emit = as_array(tracer, array), tracer.emit
    value, sides = x.value, zip(_pairs(pad_width, x.ndim), _pairs(constant_values, x.ndim), strict=True)
    for axis, (widths, (first, last)) in enumerate(sides):
        before, after = integers(widths, "a pad's width")
        emit.require((before >= 0) & (after >= 0), "a pad's width cannot be negative")
        if mode != Border.CONSTANT:
            value = (
                emit.add(Pad(axis, before, after, Border(mode)), value)
                if (before, after) != (0, 0)
                else value
            )
        elif first is last:
            value = _filled(tracer, value, axis, before, after, first)
        else:
            value = _filled(tracer, _filled(tracer, value, axis, before, 0, first), axis, 0, after, last)
    return x.holding(value)


def _filled(tracer: Tracer, x: Value, axis: int, before: Dim, after: Dim, fill: Any) -> Value:
    if (before, after) == (0, 0):
        return x
    emit, number = tracer.emit, as_array(tracer, fill).astype(x.dtype.numpy)
    with suppress(ResampleError):  # it may come from pixels
        return emit.add(Pad(axis, before, after, fill=expression(number, "the fill")), x)
    low, high = (emit.expand(number.value, x.type.resized([(axis, n)]).shape) for n in (before, after))
    return emit.concat([low, x, high], axis)


@converts(np.repeat)
def repeat(tracer: Tracer, a: Any, repeats: Any, axis: Any = None) -> TracedArray:
    if is_sequence(repeats):
        raise ResampleError("it is traced with one count for all elements")
    x = as_array(tracer, a) if axis is not None else as_array(tracer, a).ravel()
    along, count = 0 if axis is None else axis_of(x, axis), integer(repeats, "a count")
    if count == 2 and not x.value.dtype.is_float:
        return x.holding(tracer.emit.add(Repeat((along,), (x.value.shape[along] * 2,)), x.value))
    return x.holding(tracer.emit.repeated(x.value, along, count, of_each=True))


@converts(np.tile)
def tile(tracer: Tracer, A: Any, reps: Any) -> TracedArray:  # noqa: N803 (NumPy's name)
    counts = integers(reps, "a count")
    value = (x := _with_rank(tracer, A, len(counts))).value
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        value = tracer.emit.repeated(value, axis, count)
    return x.holding(value)


@converts(np.roll)
def roll(tracer: Tracer, a: Any, shift: Any, axis: Any = None) -> TracedArray:
    x, emit = as_array(tracer, a), tracer.emit
    if axis is None:
        return x.holding(emit.reshape(roll(tracer, x.ravel(), shift, 0).value, x.value.shape))
    value, shifts = x.value, integers(shift, "a shift")
    axes = [axis_of(x, n) for n in (axis if is_sequence(axis) else [axis])]
    count = max(len(axes), len(shifts))
    for along, by in zip(axes * (count // len(axes)), shifts * (count // len(shifts)), strict=True):
        cut = -by % maximum(value.shape[along], 1)
        parts = emit.slice(value, along, cut, None), emit.slice(value, along, None, cut)
        value = emit.expand(emit.concat(parts, along), x.value.shape)
    return x.holding(value)


@converts(np.take)
def take(tracer: Tracer, a: Any, indices: Any, axis: Any = None) -> Any:
    x = as_array(tracer, a) if axis is not None else as_array(tracer, a).ravel()
    before = [slice(None)] * (0 if axis is None else axis_of(x, axis))
    return x[(*before, as_array(tracer, indices, np.intp))].copy("K")


@converts(np.take_along_axis)
def take_along_axis(tracer: Tracer, arr: Any, indices: Any, axis: Any = -1) -> TracedArray:
    x, at = as_array(tracer, arr), as_array(tracer, indices).value
    along, emit = axis_of(x, axis), tracer.emit
    index = gathers.checked_index(emit, at, x.value.shape[along])
    return x.holding(emit.add(Gather((along,)), x.value, index))


def full(tracer: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> TracedArray:
    fill = as_array(tracer, fill_value, dtype)
    return fill.holding(tracer.emit.expand(fill.value, integers(shape, "a length")))


@converts(np.full_like)
def full_like(
    tracer: Tracer, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> TracedArray:
    x = as_array(tracer, a)
    return full(tracer, x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype)


def _uniform_like(fill: int, tracer: Tracer, a: Any, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    return full_like(tracer, a, fill, dtype, shape=shape)


converts(np.zeros_like, np.empty_like)(partial(_uniform_like, 0))
converts(np.ones_like)(partial(_uniform_like, 1))


@converts(np.meshgrid)
def meshgrid(tracer: Tracer, *xi: Any, indexing: str = "xy") -> tuple[TracedArray, ...]:
    lines, emit = [as_array(tracer, x).ravel() for x in xi], tracer.emit
    axes = {"ij": [0, 1], "xy": [1, 0]}[indexing][: len(xi)] + list(range(2, len(xi))) if len(xi) > 1 else [0]
    shape = [lines[axis].value.shape[0] for axis in axes]
    others = ([n for n in range(len(xi)) if n != axis] for axis in axes)
    return tuple(
        x.holding(emit.expand(emit.unsqueeze(x.value, added), shape))
        for x, added in zip(lines, others, strict=True)
    )
