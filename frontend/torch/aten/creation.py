"""Casts, copies and constant fills: the operators that take PyTorch's tensor options."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from resample_ir.frontend.torch.aten.promotion import DEFAULT_FLOAT, as_stored, number_dtype
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.frontend.torch.aten.views import expand
from resample_ir.frontend.torch.description import DROPOUTS
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Scalar, equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.views import Contiguous, Detach
from resample_ir.ir.types import DType, format_shape
from resample_ir.support.errors import ResampleError

_AXIS_ORDERS = {
    "contiguous_format": None,
    "channels_last": (0, 2, 3, 1),
    "channels_last_3d": (0, 2, 3, 4, 1),
}
# The values that ask for an ordinary CPU tensor. Between two of those, no copy is asynchronous.
_ORDINARY_OPTIONS = {
    "device": (None, "cpu"),
    "layout": (None, "strided"),
    "pin_memory": (None, False),
    "non_blocking": (False, True),
}


def check_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        on_gpu = name == "device" and str(value).startswith("cuda")  # the target decides where a graph runs
        if not on_gpu and value not in _ORDINARY_OPTIONS.get(name, ()):
            raise ResampleError(f"{name}={value} is not supported; use ordinary CPU tensors")


@converts("alias", "lift_fresh", "lift_fresh_copy", "positive")
def alias(emit: Emitter, x: Value) -> Value:
    return x


@converts("detach")
def detach(emit: Emitter, x: Value) -> Value:
    return emit.add(Detach(), x) if x.dtype.is_float and emit.known(x) is None else x


@converts("clone")
def clone(emit: Emitter, x: Value, *, memory_format: str | None = None) -> Value:
    if memory_format is None or memory_format == "preserve_format":
        return x
    return emit.add(Contiguous(_AXIS_ORDERS[memory_format]), x)


converts("contiguous")(partial(clone, memory_format="contiguous_format"))


@converts("_to_copy", "to.dtype_layout")
def to_copy(
    emit: Emitter, x: Value, *, dtype: DType | None = None, memory_format: str | None = None, **options: Any
) -> Value:
    check_options(options)
    return clone(emit, emit.cast(x, dtype or x.dtype), memory_format=memory_format)


@converts("to.dtype")
def to_dtype(
    emit: Emitter,
    x: Value,
    dtype: DType,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: str | None = None,
) -> Value:
    """Values are immutable, so a `copy` cannot be told from the original."""
    return to_copy(emit, x, dtype=dtype, memory_format=memory_format, non_blocking=non_blocking)


@converts("type_as")
def type_as(emit: Emitter, x: Value, other: Value) -> Value:
    return emit.cast(x, other.dtype)


@converts("_assert_tensor_metadata")
def assert_metadata(
    emit: Emitter,
    x: Value,
    size: Sequence[Dim] | None = None,
    stride: Sequence[Dim] | None = None,
    dtype: DType | None = None,
    **options: Any,
) -> None:
    check_options(options)
    if stride is not None:
        raise ResampleError("strides cannot be asserted, since the compiler chooses them")
    emit.require(dtype in (None, x.dtype), f"expected {dtype}, got {x.dtype}")
    if size is not None:
        for expected, length in zip(size, x.shape, strict=True):
            emit.require(equal(expected, length), f"expected shape {format_shape(size)}")


@converts(*DROPOUTS)
def dropout(emit: Emitter, x: Value, probability: float, train: bool) -> Value:
    if train and probability != 0:
        raise ResampleError("dropout is random in training mode; call model.eval() first")
    return x


@converts("native_dropout")
def native_dropout(emit: Emitter, x: Value, probability: float, train: bool | None) -> list[Value]:
    return [dropout(emit, x, probability, train is not False), full_like(emit, x, True, dtype=DType.BOOL)]


@converts("full")
def full(
    emit: Emitter,
    size: Sequence[Dim],
    value: Scalar,
    *,
    dtype: DType | None = None,
    memory_format: str | None = "contiguous_format",
    **options: Any,
) -> Value:
    check_options(options)
    filled = expand(emit, as_stored(emit, value, dtype or number_dtype(value)), size)
    return clone(emit, filled, memory_format=memory_format) if size else filled


@converts("new_full")
def new_full(
    emit: Emitter, x: Value, size: Sequence[Dim], value: Scalar, *, dtype: DType | None = None, **options: Any
) -> Value:
    return full(emit, size, value, dtype=dtype or x.dtype, **options)


@converts("full_like")
def full_like(
    emit: Emitter, x: Value, value: Scalar, *, memory_format: str | None = None, **options: Any
) -> Value:
    return new_full(emit, x, x.shape, value, memory_format=memory_format, **options)


@converts("scalar_tensor")
def scalar_tensor(emit: Emitter, value: Scalar, *, dtype: DType | None = None, **options: Any) -> Value:
    return full(emit, (), value, dtype=dtype or DEFAULT_FLOAT, **options)


# An empty tensor may hold anything, zeros included.
converts("zeros", "empty.memory_format")(partial(full, value=0.0))
converts("new_zeros", "new_empty")(partial(new_full, value=0))
converts("zeros_like", "empty_like")(partial(full_like, value=0))
converts("ones")(partial(full, value=1.0))
converts("new_ones")(partial(new_full, value=1))
converts("ones_like")(partial(full_like, value=1))
