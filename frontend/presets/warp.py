"""The graph behind `warp`. Lengths are symbolic and the transform is data, so one graph serves many calls."""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import partial, reduce
from typing import NamedTuple

from resample_ir.frontend.common.blending import blending_type, stored
from resample_ir.frontend.common.splines import spline_coefficients, spline_lobes
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Element, Expr, Symbol
from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.pointwise import Abs, Add, Div, Equal, Floor, Less, Min, Mul, NotEqual, Or, Sub, Where
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.ops.sources import Linspace
from resample_ir.ir.ops.views import Transpose
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType, TensorType

_SPLINE_MARGIN = 12  # scipy repeats the edge pixels so many times before it fits a spline to them
_FAR = 2.0**60  # beyond every image, yet finite
FARTHEST_IN_F32 = 2**14  # up to here, f32 holds a position to a thousandth of a pixel


class Transform(StrEnum):
    """What says where each output pixel comes from."""

    AFFINE = "affine"
    PERSPECTIVE = "perspective"
    FLOW = "flow"
    GRID = "grid"

    @property
    def is_matrix(self) -> bool:
        return self in (Transform.AFFINE, Transform.PERSPECTIVE)


class Warp(NamedTuple):
    """All that a warp's graph depends on."""

    dtype: DType
    rank: int
    axes: tuple[int, ...]  # ([z,] y, x), counted from the start
    transform: Transform
    transform_dtype: DType
    coordinate_dtype: DType
    batch_axes: int  # the transform's, which pair with the image's first axes
    filter: Filter
    border: Border
    fill: float | None  # None: it is the last input
    colour_axis: int | None = None  # if given, that input has a number for each position on this axis
    missing_axes: int = 0  # so many of the first `axes` are in neither the grid nor the result


def coordinate_dtype(image: DType, filter: Filter, reaches: Iterable[float]) -> DType:
    """For positions up to `reaches`. It is also the type that pixels are weighed in, so it must hold them.

    Under nearest, the least error in a position that lies at a tie would pick another pixel. A spline is
    scipy's, which works in f64.
    """
    if filter in (Filter.NEAREST, Filter.SPLINE) or any(reach > FARTHEST_IN_F32 for reach in reaches):
        return DType.F64
    return blending_type(image, filter)


def fill_dtype(image: DType) -> DType:
    return DType.F64 if image.is_float else DType.I64


def colour_dtype(warp: Warp) -> DType:
    return warp.dtype if warp.filter is Filter.NEAREST else warp.coordinate_dtype


def has_infinite_fill(filter: Filter, coordinates: DType, fill: float) -> bool:
    """Such a warp has a graph of its own, in which the fill is a constant."""
    return filter is Filter.CUBIC and math.isinf(coordinates.scalar(fill))


def warp_graph(warp: Warp) -> Graph:
    """Its inputs are the image, the transform and, after a matrix, the output's lengths; then any fill."""
    emit, dtype = Emitter(), warp.coordinate_dtype
    image = emit.input("x", TensorType(warp.dtype, _symbols("n", warp.rank)))
    coordinates = (_from_matrix if warp.transform.is_matrix else _from_field)(emit, warp, dtype)
    if warp.transform is not Transform.AFFINE:
        coordinates = [_finite(emit, x) for x in coordinates]
    by_axis = dict(sorted(zip(reversed(warp.axes), coordinates, strict=True)))
    result = (_on_spline if warp.filter is Filter.SPLINE else _sampled)(emit, warp, image, by_axis)
    return emit.finish("warp", [emit.squeeze(result, warp.axes[: warp.missing_axes])])


def _fill(emit: Emitter, warp: Warp, image: Value) -> Value | float | Expr:
    """A colour, lying along its axis, or else one number."""
    if warp.colour_axis is not None:
        fill = emit.input("fill", TensorType(colour_dtype(warp), (image.shape[warp.colour_axis],)))
        return emit.unsqueeze(fill, [axis for axis in range(warp.rank) if axis != warp.colour_axis])
    if warp.fill is not None:
        return warp.fill
    emit.input("fill", TensorType(fill_dtype(warp.dtype), (1,)))
    return Element("fill", 0)


def _sampled(emit: Emitter, warp: Warp, image: Value, by_axis: Mapping[int, Value]) -> Value:
    axes = tuple(SampledAxis(axis, warp.filter, warp.border) for axis in by_axis)
    coordinates, dtype, fill = list(by_axis.values()), warp.coordinate_dtype, _fill(emit, warp, image)
    if warp.filter is Filter.NEAREST:
        coordinates = [_rounded_half_up(emit, x) for x in coordinates]
    if isinstance(fill, Value):
        return _over_colour(emit, axes, image, coordinates, fill)
    sample = Sample(axes, fill)
    if warp.filter is Filter.NEAREST:
        return emit.add(sample, image, *coordinates)
    if warp.fill is not None and has_infinite_fill(warp.filter, dtype, warp.fill):
        # Some of cubic's weights are negative, and would give the other infinity.
        blend = stored(emit, emit.add(Sample(axes), emit.cast(image, dtype), *coordinates), warp.dtype)
        edges = (_weighs_the_fill(emit, x, image.shape[axis]) for axis, x in by_axis.items())
        outside = reduce(partial(emit.add, Or()), edges)
        return emit.add(Where(), outside, emit.scalar(warp.fill, warp.dtype), blend)
    return stored(emit, emit.add(sample, emit.cast(image, dtype), *coordinates), warp.dtype)


def _on_spline(emit: Emitter, warp: Warp, image: Value, by_axis: Mapping[int, Value]) -> Value:
    """As in scipy, a constant border is not blended in. It begins at the centres of the end pixels."""
    dtype, fill = warp.coordinate_dtype, _fill(emit, warp, image)
    margin = _SPLINE_MARGIN if warp.border is Border.EDGE else 0
    border = {Border.CONSTANT: Border.REFLECT, Border.EDGE: Border.SYMMETRIC}.get(warp.border, warp.border)
    lobes = spline_lobes(warp.dtype)
    heights = spline_coefficients(emit, emit.cast(image, dtype), warp.axes, lobes, border, margin)
    axes = tuple(SampledAxis(axis, Filter.B_SPLINE, Border.EDGE if margin else border) for axis in by_axis)
    shifted = (emit.add(Add(), x, emit.scalar(margin, dtype)) if margin else x for x in by_axis.values())
    blend = emit.add(Sample(axes), heights, *shifted)
    if warp.border is Border.CONSTANT:
        edges = (_is_beyond(emit, x, x, image.shape[axis]) for axis, x in by_axis.items())
        padding = fill if isinstance(fill, Value) else emit.scalar(fill, dtype)
        blend = emit.add(Where(), reduce(partial(emit.add, Or()), edges), padding, blend)
    return stored(emit, blend, warp.dtype, halves_away=True)


def _over_colour(
    emit: Emitter, axes: tuple[SampledAxis, ...], image: Value, coordinates: Sequence[Value], colour: Value
) -> Value:
    """A sample's fill is one number. So a second sample, of zeros amid ones, finds the colour's share.

    The zeros have all the image's channels. With just one, the share would be stored by a kernel of its own.
    """
    zero, filter = emit.scalar(0, coordinates[0].dtype), axes[0].filter
    share = emit.add(Sample(axes, 1), emit.expand(zero, image.shape), *coordinates)
    has_share = emit.add(NotEqual(), share, zero)
    blend = emit.add(Sample(axes), emit.cast(image, colour.dtype), *coordinates)
    if filter is Filter.NEAREST:
        return emit.add(Where(), has_share, colour, blend)
    part = emit.add(Mul(), share, colour)
    if image.dtype.is_float:
        # An infinity must keep its sign under a negative weight, and neither it nor NaN may spread.
        is_infinite = emit.add(Equal(), emit.add(Abs(), colour), emit.scalar(math.inf, colour.dtype))
        part = emit.add(Where(), has_share, emit.add(Where(), is_infinite, colour, part), zero)
    return stored(emit, emit.add(Add(), blend, part), image.dtype)


def _symbols(prefix: str, count: int) -> tuple[Dim, ...]:
    return tuple(Symbol(f"{prefix}{number}") for number in range(count))


def _from_matrix(emit: Emitter, warp: Warp, dtype: DType) -> list[Value]:
    """The source coordinates (x, y[, z]), each with the image's rank."""
    count = len(warp.axes)
    rows = count + (warp.transform is Transform.PERSPECTIVE)
    shape = (*_symbols("b", warp.batch_axes), rows, count + 1)
    matrix = emit.cast(emit.input("matrix", TensorType(warp.transform_dtype, shape)), dtype)
    matrix = emit.unsqueeze(matrix, range(warp.batch_axes, warp.rank))
    emit.input("size", TensorType(DType.I64, (count,)))
    positions = _positions(emit, warp, [Element("size", number) for number in range(count)], dtype)

    def times_position(row: Value) -> Value:
        # x goes last, so that the rest of the sum is the same along a row of pixels.
        total = emit.select(row, -1, count)
        for column in reversed(range(count)):
            total = emit.add(Add(), total, emit.add(Mul(), emit.select(row, -1, column), positions[column]))
        return total

    products = [times_position(emit.select(matrix, -2, row)) for row in range(rows)]
    return products if rows == count else [emit.add(Div(), x, products[-1]) for x in products[:-1]]


def _from_field(emit: Emitter, warp: Warp, dtype: DType) -> list[Value]:
    """The same, from a grid or a flow."""
    count, batch = len(warp.axes), warp.batch_axes
    size = _symbols("m", count)
    shape = (*_symbols("b", batch), *size[warp.missing_axes :], count)
    field: Value = emit.input(str(warp.transform), TensorType(warp.transform_dtype, shape))
    field = emit.unsqueeze(field, range(warp.missing_axes))
    in_image_order = (batch + warp.axes.index(axis) for axis in sorted(warp.axes))
    field = emit.add(Transpose((*range(batch), *in_image_order, batch + count)), field)
    field = emit.unsqueeze(field, [axis for axis in range(batch, warp.rank) if axis not in warp.axes])
    components = [emit.cast(emit.select(field, -1, component), dtype) for component in range(count)]
    if warp.transform is Transform.GRID:
        return components
    positions = _positions(emit, warp, size, dtype)
    return [emit.add(Add(), *terms) for terms in zip(positions, components, strict=True)]


def _positions(emit: Emitter, warp: Warp, size: Sequence[Dim], dtype: DType) -> list[Value]:
    """The output pixels' own (x, y[, z]), each lying along its axis."""
    return [
        emit.reshape(emit.add(Linspace(0, n - 1, n, dtype)), (n, *[1] * (warp.rank - 1 - axis)))
        for axis, n in zip(reversed(warp.axes), reversed(size), strict=True)
    ]


def _finite(emit: Emitter, x: Value) -> Value:
    """So that a horizon, or a hole in a flow, reads the padding. NaN goes far before the first pixel."""
    low = emit.scalar(-_FAR, x.dtype)
    return emit.add(Min(), emit.add(Where(), emit.add(Less(), low, x), x, low), emit.scalar(_FAR, x.dtype))


def _weighs_the_fill(emit: Emitter, x: Value, length: Dim) -> Value:
    """Whether a cubic tap beyond the image has any weight. On a pixel's centre, only that pixel has."""
    between = emit.cast(emit.add(NotEqual(), emit.add(Floor(), x), x), x.dtype)
    return _is_beyond(emit, emit.add(Sub(), x, between), emit.add(Add(), x, between), length)


def _is_beyond(emit: Emitter, low: Value, high: Value, length: Dim) -> Value:
    """Whether a span reaches past the centre of an end pixel."""
    first, last = emit.scalar(0, low.dtype), emit.scalar(length - 1, low.dtype)
    return emit.add(Or(), emit.add(Less(), low, first), emit.add(Less(), last, high))


def _rounded_half_up(emit: Emitter, x: Value) -> Value:
    """`sample` rounds halves to even, under which a shift by half a pixel would drop every other one."""
    return emit.add(Floor(), emit.add(Add(), x, emit.scalar(0.5, x.dtype)))
