"""Grids and samplers, as the importers and `warp` spell them."""

from collections.abc import Sequence
from functools import partial, reduce

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Scalar, equal, ratio, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Add, Div, Mul, Sub
from resample_ir.ir.ops.sources import Linspace
from resample_ir.ir.types import DType


def affine_grid(emit: Emitter, theta: Value, sizes: Sequence[Dim], align_corners: bool) -> Value:
    """The [N, *sizes, rank] grid of an [N, rank, rank + 1] `theta`, in the type that it is computed in."""
    rank, theta = len(sizes), emit.cast(theta, theta.dtype.computed_as)
    theta = emit.unsqueeze(theta, range(1, rank + 1))
    terms = []
    for column, axis in enumerate(reversed(range(rank))):  # x comes first, and runs along the last axis
        base = _base_coordinates(emit, sizes[axis], theta.dtype, align_corners)
        base = emit.reshape(base, (sizes[axis], *[1] * (rank - axis)))
        terms.append(emit.add(Mul(), base, emit.select(theta, -1, column)))
    return reduce(partial(emit.add, Add()), [*terms, emit.select(theta, -1, rank)])


def _base_coordinates(emit: Emitter, size: Dim, dtype: DType, align_corners: bool) -> Value:
    """Rounded step by step as PyTorch does, since a closed form moves nearest samples."""
    end = select(equal(size, 1), 0, 1)
    base = emit.add(Linspace(-end, end, size, dtype))
    if align_corners:
        return base
    return emit.add(Div(), emit.add(Mul(), base, emit.scalar(size - 1, dtype)), emit.scalar(size, dtype))


def grid_coordinates(emit: Emitter, grid: Value, lengths: Sequence[Dim], align_corners: bool) -> list[Value]:
    """From an [N, ..., rank] grid over [-1, 1], the [N, 1, ...] pixel coordinates on each axis, in order."""
    grid = emit.unsqueeze(emit.cast(grid, grid.dtype.computed_as), [1])

    def number(value: Scalar) -> Value:
        return emit.scalar(value, grid.dtype)

    coordinates = []
    for component, length in enumerate(reversed(lengths)):
        x = emit.add(Add(), emit.select(grid, -1, component), number(1))
        x = emit.add(Mul(), x, number(ratio(length - 1 if align_corners else length, 2)))
        coordinates.append(x if align_corners else emit.add(Sub(), x, number(0.5)))
    return coordinates[::-1]
