"""What `warp` does inside a function that `jit` is tracing. Its checks on numbers become requirements."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from resample_ir.api.fills import checked_fill, colour_axis, numbers_in
from resample_ir.api.jit_calls import returned
from resample_ir.api.warp_arguments import (
    LARGEST_ENTRY,
    added_axes,
    check_field,
    checked_sampling,
    matrix_kind,
    missing_axes,
    unread_reach,
)
from resample_ir.frontend.common.channels_last import axes_needed, looks_channels_last
from resample_ir.frontend.numpy.operands import as_array, expression, integers, is_sequence
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.presets.warp import (
    FARTHEST_IN_F32,
    Transform,
    Warp,
    colour_dtype,
    coordinate_dtype,
    fill_dtype,
    warp_graph,
)
from resample_ir.ir.expr import Dim, Element, Expr, apply, equal, floor, maximum
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.inlining import inline
from resample_ir.ir.late.maths import all_of
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError, located


class _Motion(NamedTuple):
    kind: Transform
    batch: tuple[Any, ...]
    reaches: list[Any]  # the terms of the sums that give a position, as far as they can be known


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
    dtype = image.value.dtype
    axes, filter, border = checked_sampling(axes, mode, padding, dtype, image.ndim)
    source = [image.value.shape[axis] for axis in axes]
    lengths = source if size is None else integers(size, "a size")
    if len(lengths) != len(axes) or transform.dtype.kind not in "iuf":
        raise ResampleError(f"expected a {name} of real numbers, and a size of {len(axes)} lengths")
    with located(name):
        if name == "matrix":
            kind, batch, reaches = _matrix(tracer, transform, lengths, border)
        else:
            size_binds = size is not None or name == "flow"
            kind, batch, reaches = _field(tracer, name, transform, lengths, size_binds, border)
        added = added_axes(image.shape[: min(axes)], batch)
    image = image[(None,) * added]
    near, far = (coordinate_dtype(dtype, filter, [reach]) for reach in (0, math.inf))
    is_near = near is far or tracer.decide(
        all_of(x <= FARTHEST_IN_F32 for x in (*reaches, *source, *lengths))
    )
    precision, paired = near if is_near else far, tuple(axis + added for axis in axes)
    values = emit.cast(transform.value, precision) if kind.is_matrix else transform.value
    recipe = Warp(dtype, image.ndim, paired, kind, values.dtype, precision, len(batch), filter, border, None)
    recipe = recipe._replace(missing_axes=missing_axes(kind, transform.ndim, len(axes)))
    with located("fill"):
        recipe, fills, elements = _fill_inputs(tracer, fill, recipe, image.shape)
    sizes = [emit.add(Symbolic(tuple(lengths), DType.I64))] if kind.is_matrix else []
    elements |= {Element("size", n): length for n, length in enumerate(lengths)}
    (result,) = inline(emit, warp_graph(recipe), [image.value, values, *sizes, *fills], elements)
    return returned(tracer, result, out, threads)


def _matrix(tracer: Tracer, matrix: Any, size: Sequence[Dim], border: Border) -> _Motion:
    for length in matrix.value.shape[-2:]:
        tracer.pin(length, "the side of a matrix")
    kind, entries = matrix_kind(matrix, len(size)), tracer.elements(matrix.value)
    if entries is None:
        return _Motion(kind, matrix.shape[:-2], [unread_reach(matrix, border)])
    rows = [[maximum(x, -x) for x in row] for row in entries.reshape(-1, len(size) + 1).tolist()]
    is_finite = all_of(x <= LARGEST_ENTRY for row in rows for x in row)
    tracer.emit.require(
        is_finite, f"the matrix holds a number that is not finite, or is beyond {LARGEST_ENTRY}"
    )
    terms = [x * length for row in rows for x, length in zip(row, (*size[::-1], 1), strict=True)]
    return _Motion(kind, matrix.shape[:-2], terms)


def _field(
    tracer: Tracer, name: str, field: Any, size: Sequence[Dim], size_binds: bool, border: Border
) -> _Motion:
    count, transform = len(size), Transform(name)
    if not field.ndim or tracer.pin(field.value.shape[-1], "the last length") != count or field.ndim <= count:
        check_field(transform, field, count, tuple(size) if size_binds else None)
    if size_binds:
        pairs = zip(field.value.shape[-1 - count : -1], size, strict=True)
        tracer.emit.require(
            all_of(equal(*pair) for pair in pairs), f"the {name} does not have the result's size"
        )
    return _Motion(transform, field.shape[: -1 - count], [unread_reach(field, border)])


def _fill_inputs(
    tracer: Tracer, given: Any, recipe: Warp, shape: Sequence[int]
) -> tuple[Warp, list[Value], dict[Expr, Any]]:
    """The recipe with its fill, the inputs that the fill takes, and their elements."""
    emit, numbers = tracer.emit, _fill(tracer, given, recipe)
    if len(numbers) == 1 and not isinstance(numbers[0], Expr):
        return recipe._replace(fill=numbers[0]), [], {}
    value = emit.add(Symbolic(numbers, fill_dtype(recipe.dtype)))
    if len(numbers) == 1:
        return recipe, [value], {Element("fill", 0): numbers[0]}
    recipe = recipe._replace(colour_axis=colour_axis(len(numbers), shape, recipe.axes))
    return recipe, [emit.cast(value, colour_dtype(recipe))], {}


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
