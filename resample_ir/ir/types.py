"""Element types, tensor types and constant tensors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from resample_ir.ir.expr import Dim, Expr, Number, format_scalar
from resample_ir.ir.late.maths import whole
from resample_ir.ir.late.numbers import Late, LateInt, to_float
from resample_ir.ir.text.names import quote
from resample_ir.support import limits
from resample_ir.support.bfloat16 import bfloat16, is_bfloat16
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[Dim, ...]


class DType(StrEnum):
    F32 = "f32"
    F64 = "f64"
    F16 = "f16"
    BF16 = "bf16"
    U8 = "u8"
    I8 = "i8"
    I16 = "i16"
    U16 = "u16"
    I32 = "i32"
    I64 = "i64"
    BOOL = "bool"

    @staticmethod
    def of(dtype: DTypeLike) -> DType:
        numpy = np.dtype(dtype)
        if not numpy.isnative:
            raise ResampleError(f"type {numpy} is not in this machine's byte order; convert it with astype")
        if numpy in _FROM_NUMPY:
            return _FROM_NUMPY[numpy]
        if is_bfloat16(numpy):
            return DType.BF16
        raise ResampleError(f"type {numpy} is not supported; use {', '.join(x.long_name for x in DType)}")

    @property
    def numpy(self) -> np.dtype[Any]:
        return bfloat16() if self is DType.BF16 else _TO_NUMPY[self]

    @property
    def long_name(self) -> str:
        """Its name in NumPy and in torch."""
        return "bfloat16" if self is DType.BF16 else _TO_NUMPY[self].name

    @cached_property
    def itemsize(self) -> int:
        return 2 if self is DType.BF16 else _TO_NUMPY[self].itemsize

    @cached_property
    def is_float(self) -> bool:
        return self in (DType.F32, DType.F64, DType.F16, DType.BF16)

    @property
    def is_signed(self) -> bool:
        return self not in (DType.U8, DType.U16, DType.BOOL)

    @property
    def computed_as(self) -> DType:
        """f16 and bf16 are storage types: each op on them computes in f32 and rounds its result."""
        return DType.F32 if self in (DType.F16, DType.BF16) else self

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        if self.is_float:
            return -math.inf, math.inf
        return (0, 1) if self is DType.BOOL else (np.iinfo(self.numpy).min, np.iinfo(self.numpy).max)

    def checked(self, value: Any) -> Any:
        """`value`, which may be late, as a float for a float type, or else as an integer that fits."""
        if not isinstance(value, Late):
            return self.scalar(value).item()
        if self.is_float:
            return to_float(value)
        (low, high), integer = self.limits, whole(value)
        if integer is None or not (low <= integer) & (integer <= high):
            raise ResampleError(f"{format_scalar(value)} is not a value of type {self}")
        return integer

    def scalar(self, value: Number) -> Array:
        """`value` as a rank-0 array. A float type rounds it; an integer type must hold it."""
        if self.is_float and (isinstance(value, float) or -(2**1023) < value < 2**1023):
            with np.errstate(over="ignore"):
                return np.array(float(value)).astype(self.numpy)
        low, high = self.limits
        if self.is_float or not low <= value <= high or value != int(value):
            raise ResampleError(f"{format_scalar(value)} is not a value of type {self}")
        return np.array(int(value), self.numpy)


_TO_NUMPY: dict[DType, np.dtype[Any]] = {
    DType.F32: np.dtype(np.float32),
    DType.F64: np.dtype(np.float64),
    DType.F16: np.dtype(np.float16),
    DType.U8: np.dtype(np.uint8),
    DType.I8: np.dtype(np.int8),
    DType.I16: np.dtype(np.int16),
    DType.U16: np.dtype(np.uint16),
    DType.I32: np.dtype(np.int32),
    DType.I64: np.dtype(np.int64),
    DType.BOOL: np.dtype(np.bool_),
}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}


def format_shape(shape: Iterable[Dim]) -> str:
    return f"[{', '.join(map(format_scalar, shape))}]"


def fixed(dim: Any) -> int:
    """A dimension of a graph that has been specialized to its input sizes."""
    assert isinstance(dim, int | LateInt), dim
    return dim  # type: ignore[return-value]


@record()
class TensorType:
    dtype: DType
    shape: Shape

    def __post_init__(self) -> None:
        limits.RANK.check(len(self.shape), "a tensor has {} axes")
        for dim in self.shape:
            if not (dim >= 0 if type(dim) in (int, LateInt) else isinstance(dim, Expr)):
                raise ResampleError(
                    f"shape {format_shape(self.shape)} must hold whole numbers, none negative"
                )

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_fixed(self) -> bool:
        return not any(isinstance(dim, Expr) for dim in self.shape)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The shape, once it is fixed."""
        return tuple(map(fixed, self.shape))

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize

    def resized(self, lengths: Iterable[tuple[int, Dim]]) -> TensorType:
        """This type with new lengths on some axes, each of which must exist and be named once."""
        shape, seen = list(self.shape), set()
        for axis, length in lengths:
            self.length(axis)
            if axis in seen:
                raise ResampleError(f"axis {axis} is named twice")
            seen.add(axis)
            shape[axis] = length
        return TensorType(self.dtype, tuple(shape))

    def length(self, axis: int) -> Dim:
        if not 0 <= axis < self.rank:
            raise ResampleError(f"{self} has no axis {axis}")
        return self.shape[axis]


@record()
class Opaque(TensorType):
    """What only a framework can hold, such as a sequence or a tensor of unknown rank, in its own `spelling`.

    Only externs read one. To everything else it looks like an empty tensor, which costs nothing to carry.
    """

    dtype: DType = DType.BOOL
    shape: Shape = (0,)
    spelling: str = ""

    def __str__(self) -> str:
        return f"opaque[{quote(self.spelling)}]"


@record()
class Tensor:
    """An immutable tensor value. Two are equal when their bits are."""

    type: TensorType
    data: bytes = field(repr=False)

    @staticmethod
    def of(array: Array) -> Tensor:
        return Tensor(TensorType(DType.of(array.dtype), array.shape), array.tobytes())

    @staticmethod
    def read(type: TensorType, data: bytes) -> Tensor:
        """From a file's bytes, of which there are as many as `type` takes."""
        if type.dtype is DType.BOOL and data.translate(None, b"\0\1"):
            raise ResampleError("a bool tensor holds only the bytes 0 and 1")
        try:
            np.frombuffer(data, type.dtype.numpy).reshape(type.sizes)
        except (ValueError, OverflowError) as error:  # NumPy refuses some shapes, even empty ones
            raise ResampleError(f"no array can have type {type}: {error}") from None
        return Tensor(type, data)

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, self.type.dtype.numpy).reshape(self.type.sizes)
