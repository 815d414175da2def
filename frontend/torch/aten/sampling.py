"""`F.affine_grid` and `F.grid_sample`."""

import math
from collections.abc import Sequence

from resample_ir.frontend.common import sampling
from resample_ir.frontend.torch.aten.promotion import check_kernel_exists
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.pointwise import FLOATS, Abs, Add, Equal, Less, Mul, Sub, Where
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

# By aten's numbers for `mode` and `padding_mode`.
_FILTERS = {0: Filter.LINEAR, 1: Filter.NEAREST, 2: Filter.CUBIC}
_BORDERS = {0: Border.CONSTANT, 1: Border.EDGE, 2: Border.REFLECT}

_OUTSIDE = -2  # a coordinate whose linear taps both miss the image


@converts("affine_grid_generator")
def affine_grid(emit: Emitter, theta: Value, size: Sequence[Dim], align_corners: bool) -> Value:
    check_kernel_exists(theta, FLOATS)
    count = len(size) - 2
    if count not in (2, 3) or theta.rank != 3:
        raise ResampleError(
            f"it takes a batch of matrices and 4 or 5 lengths, not {theta.type} and {len(size)}"
        )
    for length, expected in zip(theta.shape, (size[0], count, count + 1), strict=True):
        emit.require(equal(length, expected), f"theta must hold a {count}x{count + 1} matrix for each image")
    for length in size[2:]:
        emit.require(length > 0, "the grid's lengths must be at least 1")
    return emit.cast(sampling.affine_grid(emit, theta, size[2:], align_corners), theta.dtype)


@converts("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(emit: Emitter, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    _check_operands(emit, x, grid)
    if mode not in _FILTERS or padding not in _BORDERS:
        raise ResampleError(f"there is no mode {mode} with padding mode {padding}; each is 0, 1 or 2")
    filter, border, lengths = _FILTERS[mode], _BORDERS[padding], x.shape[2:]
    if border is Border.REFLECT and not align_corners:
        border = Border.SYMMETRIC
    if filter is Filter.CUBIC and x.rank == 5:
        raise ResampleError("PyTorch has no bicubic sampling of a volume; use resample_ir.warp")

    if x.rank == 4 and filter is Filter.NEAREST and not align_corners:
        coordinates = _fused_coordinates(emit, grid, lengths)
    else:
        coordinates = sampling.grid_coordinates(emit, grid, lengths, align_corners)
    if x.rank == 5:
        coordinates = [_as_in_volumes(emit, *pair, border) for pair in zip(coordinates, lengths, strict=True)]
    image = x if filter is Filter.NEAREST else emit.cast(x, x.dtype.computed_as)
    sample = Sample(tuple(SampledAxis(axis, filter, border) for axis in range(2, x.rank)))
    return emit.cast(emit.add(sample, image, *coordinates), x.dtype)


def _check_operands(emit: Emitter, x: Value, grid: Value) -> None:
    check_kernel_exists(x, FLOATS)
    if grid.dtype is not x.dtype:
        raise ResampleError(f"the image is {x.dtype} and the grid is {grid.dtype}; cast one")
    if x.rank not in (4, 5) or grid.rank != x.rank:
        raise ResampleError(
            f"the image and the grid must both have rank 4 or 5, not {x.rank} and {grid.rank}"
        )
    emit.require(equal(grid.shape[0], x.shape[0]), "the image and the grid differ in batch size")
    emit.require(equal(grid.shape[-1], x.rank - 2), f"the grid's last axis must have length {x.rank - 2}")
    for axis in range(2, x.rank):
        emit.require(x.shape[axis] > 0, f"axis {axis} is empty, so it cannot be sampled")


def _fused_coordinates(emit: Emitter, grid: Value, lengths: Sequence[Dim]) -> list[Value]:
    """PyTorch's 4-D kernel rounds `(g + 1) n/2 - 1/2` once, which decides near ties. So does f64 for f32."""
    dtype = grid.dtype.computed_as
    shifted = emit.add(Add(), emit.unsqueeze(emit.cast(grid, dtype), [1]), emit.scalar(1, dtype))
    coordinates = []
    for component, length in zip((1, 0), lengths, strict=True):
        x = emit.cast(emit.select(shifted, -1, component), DType.F64)
        x = emit.add(Mul(), x, emit.scalar(ratio(length, 2), DType.F64))
        coordinates.append(emit.cast(emit.add(Sub(), x, emit.scalar(0.5, DType.F64)), dtype))
    return coordinates


def _as_in_volumes(emit: Emitter, x: Value, length: Dim, border: Border) -> Value:
    """PyTorch's 5-D kernel puts a coordinate that is not finite outside, or else on the last pixel."""
    if border is Border.EDGE:
        usable = emit.add(Equal(), x, x)  # an infinity is clamped like any other number
    else:
        usable = emit.add(Less(), emit.add(Abs(), x), emit.scalar(math.inf, x.dtype))
    instead = _OUTSIDE if border is Border.CONSTANT else length - 1
    return emit.add(Where(), usable, x, emit.scalar(instead, x.dtype))
