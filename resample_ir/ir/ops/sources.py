"""Ops without operands."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from resample_ir.ir.expr import Condition, Dim, Expr, Scalar
from resample_ir.ir.graph import Op, TensorOp
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, Tensor, TensorType, fixed
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import to_numpy
from resample_ir.support.records import record


@record()
class Constant(TensorOp):
    name = "constant"
    arity = 0

    value: Tensor

    def infer(self) -> TensorType:
        return self.value.type

    def evaluate(self) -> Array:
        return self.value.array


@record()
class Param(TensorOp):
    """A parameter or buffer: an input with a default, which a call may replace by its `key`.

    While the model that owns it is at hand, `live` reads the default from there.
    """

    name = "param"
    arity = 0

    key: str
    value: Tensor
    live: Callable[[], Any] | None = field(default=None, compare=False, repr=False)

    def infer(self) -> TensorType:
        return self.value.type

    def evaluate(self) -> Array:
        return to_numpy(self.live()) if self.live else self.value.array

    def attributes(self) -> dict[str, Any]:
        return {"key": self.key, "value": Tensor.of(self.evaluate()) if self.live else self.value}

    def snapshot(self) -> "Param":
        """With the values that it has now, and no tie to the model."""
        value = self.attributes()["value"]
        if value.type != self.value.type:
            change = f"was {self.value.type} and is now {value.type}"
            raise ResampleError(f"param {quote(self.key)} {change}; import the model again")
        return Param(self.key, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Param, (self.key, self.snapshot().value)


@record()
class Symbolic(TensorOp):
    """A vector of shape expressions, as data. Unlike a constant it is never compiled into code."""

    name = "symbolic"
    arity = 0

    values: tuple[Scalar, ...]
    dtype: DType

    def infer(self) -> TensorType:
        for value in self.values:
            if not isinstance(value, Expr):
                self.dtype.checked(value)
        return TensorType(self.dtype, (len(self.values),))

    def evaluate(self) -> Array:
        values: Any = self.values
        return np.array([self.dtype.scalar(value) for value in values], self.dtype.numpy)


@record()
class Linspace(TensorOp):
    """`size` evenly spaced numbers. Each counts rounded steps from the nearer end, and is rounded once."""

    name = "linspace"
    arity = 0

    start: Scalar
    stop: Scalar
    size: Dim
    dtype: DType

    def infer(self) -> TensorType:
        if self.dtype not in (DType.F32, DType.F64):
            raise ResampleError(f"it gives f32 or f64, not {self.dtype}")
        return TensorType(self.dtype, (self.size,))

    def evaluate(self) -> Array:
        ends: Any = (self.start, self.stop)
        (start, stop), size = map(self.dtype.scalar, ends), fixed(self.size)
        step, j = ((stop - start) / max(size - 1, 1)).astype(np.longdouble), np.arange(size)
        values = np.where(j < max(size // 2, 1), start + step * j, stop - step * (size - 1 - j))
        return np.asarray(values, self.dtype.numpy)


@record()
class Require(Op):
    """Refuses, with `message`, the input sizes for which `that` is false."""

    name = "require"
    arity = 0

    that: Condition
    message: str

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        if not isinstance(self.that, Expr) and not self.that:
            raise ResampleError(self.message)
        return ()

    def results(self, *operands: Array) -> tuple[Array, ...]:
        return ()
