"""The ranges that models build sampling grids from."""

from collections.abc import Sequence
from typing import Any

from resample_ir.frontend.torch.aten.creation import check_options
from resample_ir.frontend.torch.aten.promotion import DEFAULT_FLOAT, number_dtype
from resample_ir.frontend.torch.aten.table import converts, registers
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Scalar, apply, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Equal
from resample_ir.ir.ops.sources import Linspace
from resample_ir.ir.ops.views import Expand, element_count
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


@converts("arange.start", "arange.start_step")
def arange(
    emit: Emitter, start: Scalar, end: Scalar, step: Scalar = 1, *, dtype: DType | None = None, **options: Any
) -> Value:
    check_options(options)
    whole = not any(number_dtype(number).is_float for number in (start, end, step))
    dtype = dtype or (DType.I64 if whole else DEFAULT_FLOAT)
    if not (whole or dtype.is_float):
        raise ResampleError(f"a range of {dtype} needs whole numbers; make it as floats and cast it")
    return emit.arange(start, step, apply("ceil", ratio(end - start, step)), dtype)


@converts("arange")
def arange_from_zero(emit: Emitter, end: Scalar, **options: Any) -> Value:
    return arange(emit, 0, end, **options)


@converts("linspace")
def linspace(
    emit: Emitter, start: Scalar, end: Scalar, steps: Dim, *, dtype: DType | None = None, **options: Any
) -> Value:
    check_options(options)
    dtype = dtype or DEFAULT_FLOAT
    wide = dtype.computed_as if dtype.is_float else DType.F64
    return emit.cast(emit.add(Linspace(start, end, steps, wide)), dtype)


@registers("resample_ir.linspace_like.default")
def linspace_like(emit: Emitter, like: Value, start: Scalar, end: Scalar) -> Value:
    return linspace(emit, start, end, like.shape[0], dtype=like.dtype)


@converts("eye", "eye.m")
def eye(emit: Emitter, n: Dim, m: Dim | None = None, *, dtype: DType | None = None, **options: Any) -> Value:
    check_options(options)
    rows, columns = (emit.arange(0, 1, size, DType.F64) for size in (n, n if m is None else m))
    return emit.cast(emit.add(Equal(), emit.unsqueeze(rows, [1]), columns), dtype or DEFAULT_FLOAT)


@converts("meshgrid", "meshgrid.indexing")
def meshgrid(emit: Emitter, tensors: Sequence[Value], *, indexing: str = "ij") -> list[Value]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = tuple(element_count(tensors[number].shape) for number in axes)
    lines = (
        emit.reshape(x, (shape[axis], *[1] * (len(axes) - 1 - axis)))
        for x, axis in zip(tensors, axes, strict=True)
    )
    return [emit.add(Expand(shape), line) for line in lines]
