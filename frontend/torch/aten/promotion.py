"""PyTorch's rules for mixing element types, and for mixing tensors with Python numbers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import TypeAlias

import numpy as np

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Call, Expr, Scalar
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import FLOATS, Pointwise
from resample_ir.ir.ops.views import Expand
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

Operand: TypeAlias = Value | Scalar

DEFAULT_FLOAT = DType.F32


_on_gpu = ContextVar("on_gpu", default=False)


@contextmanager
def kernels_of_device(on_gpu: bool) -> Iterator[None]:
    """Says where eager PyTorch runs the calls that are converted meanwhile."""
    token = _on_gpu.set(on_gpu)
    try:
        yield
    finally:
        _on_gpu.reset(token)


def check_kernel_exists(x: Value, accepted: Sequence[DType]) -> None:
    """Export lets through element types that eager PyTorch refuses. `accepted` are those of the CPU."""
    if _on_gpu.get():  # where every resampling kernel has all four float types
        accepted = list(dict.fromkeys([*accepted, *FLOATS]))
    if x.dtype not in accepted:
        device = "CUDA" if _on_gpu.get() else "CPU"
        raise ResampleError(
            f"PyTorch has no {device} kernel of this kind for {x.dtype}; cast to one of {', '.join(accepted)}"
        )


def number_dtype(number: Scalar) -> DType:
    """The type of the tensor that PyTorch would make of `number`."""
    match number:
        case bool() | Call("and" | "or" | "==" | "!=" | "<" | "<="):
            return DType.BOOL
        case float() | Call("f32" | "f64" | "sqrt" | "/"):
            return DEFAULT_FLOAT
        case Call("floor" | "ceil" | "trunc" | "round"):
            return DType.I64
        case Call(_, arguments):
            return max(map(number_dtype, arguments), key=_category)
    return DType.I64


def _category(dtype: DType) -> int:
    return 2 if dtype.is_float else 0 if dtype is DType.BOOL else 1


def promote_types(a: DType, b: DType) -> DType:
    if _category(a) != _category(b):
        return max(a, b, key=_category)
    if a.is_float and a is not b:
        return DType.F64 if DType.F64 in (a, b) else DType.F32
    return DType.of(np.promote_types(a.numpy, b.numpy))


def result_dtype(*operands: Operand) -> DType:
    """Rank-0 tensors, and after them numbers, count only when they are of a higher category."""
    tensors = [x for x in operands if isinstance(x, Value)]
    tiers = (
        [x.dtype for x in tensors if x.rank > 0],
        [x.dtype for x in tensors if x.rank == 0],
        [number_dtype(x) for x in operands if not isinstance(x, Value)],
    )
    return max((reduce(promote_types, tier) for tier in tiers if tier), key=_category)


def float_dtype(*operands: Operand) -> DType:
    """The result type of an operator, such as true division, that makes floats of integers."""
    dtype = result_dtype(*operands)
    return dtype if dtype.is_float else DEFAULT_FLOAT


def as_tensor(emit: Emitter, x: Operand, dtype: DType) -> Value:
    """An operand of arithmetic or of a comparison. An integer that does not fit wraps around."""
    if isinstance(x, Value):
        return emit.cast(x, dtype)
    if dtype.is_float:
        return emit.cast(emit.scalar(x, dtype.computed_as), dtype)
    wide = DType.F64 if number_dtype(x).is_float else DType.I64
    if isinstance(x, Expr):
        return emit.cast(emit.scalar(x, wide), dtype)
    return emit.constant(wide.scalar(x).astype(dtype.numpy))


def stored_number(number: Scalar, dtype: DType) -> Scalar:
    """A fill value or a bound, which PyTorch truncates but refuses to overflow."""
    if isinstance(number, Expr):
        return number
    if dtype.is_float:
        return int(number) if isinstance(number, bool) else number
    if dtype is DType.BOOL:
        return int(number != 0)
    limits = np.iinfo(dtype.numpy)
    if isinstance(number, int) and not dtype.is_signed and -limits.max <= number < 0:
        return number + limits.max + 1
    if not limits.min <= number <= limits.max:
        raise ResampleError(f"{number} does not fit {dtype}; cast the tensor to a wider type first")
    return math.trunc(number)


def as_stored(emit: Emitter, x: Operand, dtype: DType) -> Value:
    return as_tensor(emit, x if isinstance(x, Value) else stored_number(x, dtype), dtype)


def widened(emit: Emitter, x: Operand, dtype: DType) -> Value:
    """`x` rounded to `dtype`, in the type that `dtype` is computed in: a formula then rounds once."""
    return emit.cast(as_tensor(emit, x, dtype), dtype.computed_as)


def pointwise(emit: Emitter, op: Pointwise, *operands: Value) -> Value:
    """`op`, with one spelling for each symbolic length.

    Export has shown two such lengths to be equal. Left as they are, broadcasting would choose
    between them with an expression that doubles in size at every later op.
    """
    lengths: dict[int, Expr] = {}

    def respelled(x: Value) -> Value:
        shape = tuple(
            lengths.setdefault(axis, dim) if isinstance(dim, Expr) else dim
            for axis, dim in enumerate(x.shape, -x.rank)
        )
        return x if shape == x.shape else emit.add(Expand(shape), x)

    return emit.add(op, *map(respelled, operands))


def promoted(emit: Emitter, op: Pointwise, *operands: Operand) -> Value:
    """`op` of operands that are first brought to their common type."""
    dtype = result_dtype(*operands)
    return pointwise(emit, op, *(as_tensor(emit, x, dtype) for x in operands))
