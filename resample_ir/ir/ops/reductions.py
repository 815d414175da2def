"""Reductions over one axis, which stays, with length one."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from resample_ir.ir.graph import TensorOp
from resample_ir.ir.ops.pointwise import ANY_TYPE, NUMBERS, check_dtypes, widened
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Reduction(TensorOp):
    axis: int


class ReduceSum(Reduction):
    """Floats accumulate in f64 and are rounded at the end. Integers wrap."""

    name = "reduce_sum"

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(NUMBERS, x)
        return x.resized([(self.axis, 1)])

    def evaluate(self, x: Array) -> Array:
        dtype = DType.of(x.dtype)
        total = widened(x).sum(self.axis, np.float64 if dtype.is_float else x.dtype, keepdims=True)
        return np.asarray(total).astype(dtype.computed_as.numpy).astype(x.dtype)


class Extremum(Reduction):
    """Picks the largest or the smallest element, or its position. NaN wins, and the first of equals."""

    largest: ClassVar[bool]
    position: ClassVar[bool] = False

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(ANY_TYPE, x)
        if x.length(self.axis) == 0:
            raise ResampleError(f"axis {self.axis} of {x} is empty")
        return TensorType(DType.I64 if self.position else x.dtype, x.resized([(self.axis, 1)]).shape)

    def evaluate(self, x: Array) -> Array:
        find: Callable[..., Any] = np.argmax if self.largest else np.argmin
        at: Array = find(widened(x), self.axis, keepdims=True).astype(np.int64)
        return at if self.position else np.take_along_axis(x, at, self.axis)


@record()
class Extreme(Extremum):
    first: bool = False  # whether the first of equal elements gets all the gradient, rather than a share


class ReduceMax(Extreme):
    name, largest = "reduce_max", True


class ReduceMin(Extreme):
    name, largest = "reduce_min", False


class ArgMax(Extremum):
    name, largest, position = "argmax", True, True


class ArgMin(Extremum):
    name, largest, position = "argmin", False, True
