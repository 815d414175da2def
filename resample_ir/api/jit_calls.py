"""What `resize`, `warp` and `yuv_to_rgb` do inside a function that `jit` is tracing."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from resample_ir.api.fills import checked_fill, colour_axis, numbers_in
from resample_ir.api.options import checked_threads
from resample_ir.api.resizing import checked_request, suited_to
from resample_ir.api.warp_arguments import (
    LARGEST_ENTRY,
    added_axes,
    check_field,
    checked_axes,
    checked_border,
    checked_filter,
    matrix_kind,
    unread_reach,
)
from resample_ir.frontend.common.channels_last import axes_needed, looks_channels_last
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import (
    as_array,
    expression,
    integer,
    integers,
    is_sequence,
    stored_in,
)
from resample_ir.frontend.numpy.traced import traced_in
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.presets.resize import LIBRARIES, resized, resized_axes
from resample_ir.frontend.presets.warp import (
    FARTHEST_IN_F32,
    Transform,
    Warp,
    colour_dtype,
    coordinate_dtype,
    fill_dtype,
    warp_graph,
)
from resample_ir.frontend.presets.yuv import as_rgb
from resample_ir.ir.expr import Condition, Dim, Element, Expr, apply, equal, floor, maximum
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.inlining import inline
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType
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
    return _returned(tracer, resized(tracer.emit, image.value, request), out, threads)


def traced_warp(
    tracer: Tracer,
    x: Any,
    name: str,
    given: Any,
    size: Any,
    axes: Any,
    mode: Any,
    padding: Any,
    fill: Any,
    out: Any,
    threads: Any,
) -> Any:
    image, transform, emit = as_array(tracer, x), as_array(tracer, given), tracer.emit
    if axes is None and looks_channels_last(image.shape):
        raise axes_needed(image.shape, 2)
    axes, dtype = checked_axes(axes, image.ndim), image.value.dtype
    filter, border = checked_filter(mode, dtype, len(axes)), checked_border(padding)
    source = [image.value.shape[axis] for axis in axes]
    lengths = source if size is None else integers(size, "a size")
    if len(lengths) != len(axes) or transform.dtype.kind not in "iuf":
        raise ResampleError(f"expected a {name} of real numbers, and a size of {len(axes)} lengths")
    with located(name):
        if name == "matrix":
            kind, batch, reaches = _matrix(tracer, transform, lengths, border)
        else:
            kind, batch, reaches = (
                Transform(name),
                transform.shape[: -1 - len(axes)],
                [unread_reach(transform, border)],
            )  # type: ignore[arg-type]
            _require_field(
                tracer, transform, len(axes), lengths if size is not None or name == "flow" else None
            )
        added = added_axes(image.shape[: min(axes)], batch)
    near, far = (coordinate_dtype(dtype, filter, [reach]) for reach in (0, math.inf))
    is_near = near is far or tracer.decide(_all(x <= FARTHEST_IN_F32 for x in (*reaches, *source, *lengths)))
    precision = near if is_near else far
    values = emit.cast(transform.value, precision) if kind.is_matrix else transform.value
    paired = tuple(axis + added for axis in axes)
    recipe = Warp(
        dtype, image.ndim + added, paired, kind, values.dtype, precision, len(batch), filter, border, None
    )
    operands = [emit.unsqueeze(image.value, range(added)), values]
    operands += [emit.add(Symbolic(tuple(lengths), DType.I64))] if kind.is_matrix else []
    elements: dict[Expr, Any] = {Element("size", n): length for n, length in enumerate(lengths)}
    with located("fill"):
        numbers = _fill(tracer, fill, recipe)
        if len(numbers) > 1:
            channels = colour_axis(len(numbers), image.shape, axes)
            recipe = recipe._replace(colour_axis=channels + added)
            operands.append(emit.cast(emit.add(Symbolic(numbers, fill_dtype(dtype))), colour_dtype(recipe)))
        elif isinstance(numbers[0], Expr):
            elements[Element("fill", 0)] = numbers[0]
            operands.append(emit.add(Symbolic(numbers, fill_dtype(dtype))))
        else:
            recipe = recipe._replace(fill=numbers[0])
    return _returned(tracer, *inline(emit, warp_graph(recipe), operands, elements), out, threads)


def _matrix(
    tracer: Tracer, matrix: TracedArray, size: Sequence[Dim], border: Border
) -> tuple[Transform, Any, list[Any]]:
    """Its kind, its batch, and the terms of the sums that give a position, as far as they can be known."""
    for length in matrix.value.shape[-2:]:
        tracer.pin(length, "the side of a matrix")
    kind, entries = matrix_kind(matrix, len(size)), tracer.elements(matrix.value)  # type: ignore[arg-type]
    if entries is None:
        return kind, matrix.shape[:-2], [unread_reach(matrix, border)]  # type: ignore[arg-type]
    rows = [[maximum(x, -x) for x in row] for row in entries.reshape(-1, len(size) + 1).tolist()]
    is_finite = _all(x <= LARGEST_ENTRY for row in rows for x in row)
    tracer.emit.require(
        is_finite, f"the matrix holds a number that is not finite, or is beyond {LARGEST_ENTRY}"
    )
    terms = [x * length for row in rows for x, length in zip(row, (*size[::-1], 1), strict=True)]
    return kind, matrix.shape[:-2], terms


def _require_field(tracer: Tracer, field: TracedArray, count: int, size: Sequence[Dim] | None) -> None:
    if field.ndim <= count or tracer.pin(field.value.shape[-1], "the last length") != count:
        check_field(field, count, None)  # type: ignore[arg-type]
    pairs = zip(field.value.shape[-1 - count : -1], size or (), strict=False)
    tracer.emit.require(_all(equal(*pair) for pair in pairs), "the field does not have the result's size")


def _fill(tracer: Tracer, given: Any, recipe: Warp) -> tuple[Any, ...]:
    """Its numbers. Traced ones are held to the rules of plain ones when the graph runs."""
    numbers = tuple(expression(x, "the fill") for x in (given if is_sequence(given) else [given]))
    plain = checked_fill([0 if isinstance(x, Expr) else x for x in numbers], recipe.dtype, recipe.border)
    low, high = recipe.dtype.limits
    for number in (x for x in numbers if isinstance(x, Expr)):
        if recipe.border is not Border.CONSTANT:
            tracer.emit.require(equal(number, 0), "only constant padding has a fill")
        elif not recipe.dtype.is_float:
            fits = (number >= low) & (number <= high) & equal(floor(number), number)
            tracer.emit.require(fits, f"the fill is not a value of type {recipe.dtype}")
        elif recipe.filter is Filter.CUBIC and len(numbers) == 1:
            is_finite = apply("!=", apply("f32", maximum(number, -number)), math.inf)
            tracer.emit.require(is_finite, "under cubic, an infinite fill must be a constant")
    return numbers if recipe.border is Border.CONSTANT else numbers_in(plain)


def _all(conditions: Iterable[Condition]) -> Any:
    return reduce(operator.and_, conditions, True)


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
    return (
        list(map(_plain, option))
        if is_sequence(option)
        else bool(option)
        if isinstance(option, bool)
        else int(option)
    )


def traced_yuv(
    tracer: Tracer, planes: Sequence[Any], matrix: str, full_range: bool, out: Any, threads: Any
) -> Any:
    y, u, v = (as_array(tracer, plane).value for plane in planes)
    return _returned(tracer, as_rgb(tracer.emit, y, u, v, matrix, full_range), out, threads)


def _returned(tracer: Tracer, result: Value, out: Any, threads: Any) -> TracedArray:
    if threads is not None:
        tracer.threads.append(checked_threads(_plain(threads)) or 1)
    if isinstance(out, TracedArray):
        if (out.value.dtype, out.ndim) != (result.dtype, result.rank):
            raise ResampleError(f"out: expected {result.type}, got {out.value.type}")
        for own, wanted in zip(out.value.shape, result.shape, strict=True):
            tracer.emit.require(equal(own, wanted), "out does not have the result's shape")
    return stored_in(out, TracedArray(tracer, result))
