"""Reductions over axes."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from resample_ir.frontend.torch.aten.table import converts
from resample_ir.frontend.torch.aten.views import axes_of, flatten
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.reductions import ArgMax, ArgMin, Extreme, ReduceMax, ReduceMin, Reduction
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

Dims: TypeAlias = int | Sequence[int] | None


def _reduced_axes(x: Value, dims: Dims) -> list[int]:
    """Naming no axis means all of them."""
    return axes_of(x, dims if isinstance(dims, int) or dims else range(x.rank))


def _check_float(dtype: DType) -> None:
    if not dtype.is_float:
        raise ResampleError(f"it does not take {dtype}; cast to a float type")


@converts("sum", "sum.dim_IntList")
def total(
    emit: Emitter, x: Value, dims: Dims = None, keep: bool = False, *, dtype: DType | None = None
) -> Value:
    x = emit.cast(x, dtype or (x.dtype if x.dtype.is_float else DType.I64))
    if x.dtype is DType.BOOL:
        return _extremum(ReduceMax, emit, x, dims, keep)
    return emit.sum(x, _reduced_axes(x, dims), keep)


@converts("mean", "mean.dim")
def mean(
    emit: Emitter, x: Value, dims: Dims = None, keep: bool = False, *, dtype: DType | None = None
) -> Value:
    dtype = dtype or x.dtype
    _check_float(dtype)
    return emit.cast(emit.mean(emit.cast(x, dtype.computed_as), _reduced_axes(x, dims), keep), dtype)


def _extremum(op: type[Reduction], emit: Emitter, x: Value, dims: Dims = None, keep: bool = False) -> Value:
    return emit.reduce(op, x, _reduced_axes(x, dims), keep)


def _position(
    op: type[Reduction], emit: Emitter, x: Value, dim: int | None = None, keep: bool = False
) -> Value:
    if dim is None or x.rank == 0:
        return emit.reshape(emit.add(op(0), flatten(emit, x)), [1] * x.rank if keep else [])
    return emit.reduce(op, x, [dim], keep)


def _extremum_and_position(
    op: type[Extreme], position: type[Reduction], emit: Emitter, x: Value, dim: int, keep: bool = False
) -> list[Value]:
    axes = axes_of(x, dim)
    extremum = emit.add(op(axes[0], first=True), x) if axes else x
    return [extremum if keep else emit.squeeze(extremum, axes), _position(position, emit, x, dim, keep)]


converts("max.dim")(partial(_extremum_and_position, ReduceMax, ArgMax))
converts("min.dim")(partial(_extremum_and_position, ReduceMin, ArgMin))
converts("max", "amax")(partial(_extremum, ReduceMax))
converts("min", "amin")(partial(_extremum, ReduceMin))
converts("argmax")(partial(_position, ArgMax))
converts("argmin")(partial(_position, ArgMin))


def _truth(op: type[Reduction], emit: Emitter, x: Value, dims: Dims = None, keep: bool = False) -> Value:
    found = _extremum(op, emit, emit.cast(x, DType.BOOL), dims, keep)
    return emit.cast(found, DType.U8) if x.dtype is DType.U8 else found


converts("any", "any.dim")(partial(_truth, ReduceMax))
converts("all", "all.dim")(partial(_truth, ReduceMin))


@converts("softmax.int")
def softmax(emit: Emitter, x: Value, dim: int, dtype: DType | None = None) -> Value:
    _check_float(dtype or x.dtype)
    weights = emit.softmax(emit.reshape(emit.cast(x, dtype or x.dtype), x.shape or [1]), dim)
    return emit.add(Contiguous(), emit.reshape(weights, x.shape))


@converts("_softmax")
def softmax_widening(emit: Emitter, x: Value, dim: int, half_to_float: bool) -> Value:
    return softmax(emit, x, dim, DType.F32 if half_to_float else None)
