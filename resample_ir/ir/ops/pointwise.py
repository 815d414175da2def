"""Ops that compute each element from the same element of their operands, broadcast as in NumPy."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np

from resample_ir.ir.expr import Call, Dim, Expr, apply
from resample_ir.ir.graph import TensorOp
from resample_ir.ir.types import Array, DType, Shape, TensorType, format_shape
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

ANY_TYPE = tuple(DType)
FLOATS = tuple(dtype for dtype in DType if dtype.is_float)
NUMBERS = tuple(dtype for dtype in DType if dtype is not DType.BOOL)
BITS = tuple(dtype for dtype in DType if not dtype.is_float)


def _broadcast_parts(dim: Dim) -> list[Dim]:
    if isinstance(dim, Call) and dim.function == "broadcast":
        return [part for argument in dim.arguments for part in _broadcast_parts(argument)]
    return [dim]


def distinct_lengths(dims: Iterable[Dim]) -> list[Dim]:
    """Those that are known. A set would not do, as two late lengths may be equal."""
    known: list[Dim] = []
    for dim in dims:
        if not (isinstance(dim, Expr) or dim in known):
            known.append(dim)
    return known


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[Dim] = []
    for dims in zip_longest(*map(reversed, shapes), fillvalue=1):
        known = distinct_lengths(dim for dim in dims if type(dim) is not int or dim != 1)
        if len(known) > 1:
            # Each late length is asked, even one that equals another, as `broadcast_index` needs its answer.
            known = distinct_lengths(dim for dim in dims if dim != 1)
        if len(known) > 1:
            raise ResampleError(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        # Each length is named once, or a chain of ops would nest them without end.
        lengths = known or dict.fromkeys(part for dim in dims for part in _broadcast_parts(dim) if part != 1)
        result.append(reduce(partial(apply, "broadcast"), lengths or [1]))
    return tuple(reversed(result))


def check_dtypes(accepted: tuple[DType, ...], *operands: TensorType) -> DType:
    """The one element type of `operands`."""
    dtype = operands[0].dtype
    if any(operand.dtype is not dtype for operand in operands):
        raise ResampleError(f"operands {' and '.join(map(str, operands))} differ in type; cast one")
    if dtype not in accepted:
        raise ResampleError(f"it does not take {dtype}; cast to {', '.join(accepted)}")
    return dtype


def widened(array: Array) -> Array:
    """`array` in the type that it is computed in."""
    return array.astype(DType.of(array.dtype).computed_as.numpy, copy=False)


@record()
class Pointwise(TensorOp):
    accepts: ClassVar[tuple[DType, ...]] = NUMBERS
    function: ClassVar[Callable[..., Any]]

    def result_dtype(self, *operands: TensorType) -> DType:
        return check_dtypes(self.accepts, *operands)

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(self.result_dtype(*operands), broadcast_shapes(*(x.shape for x in operands)))

    def evaluate(self, *operands: Array) -> Array:
        dtype = self.result_dtype(*(TensorType(DType.of(x.dtype), ()) for x in operands))
        return np.asarray(type(self).function(*map(widened, operands))).astype(dtype.numpy, copy=False)


class Binary(Pointwise):
    arity = 2


class Add(Binary):
    name, function = "add", np.add


class Sub(Binary):
    name, function = "sub", np.subtract


class Mul(Binary):
    name, function = "mul", np.multiply


class Div(Binary):
    """Integers divide toward zero, and by zero give zero."""

    name = "div"

    @staticmethod
    def function(a: Array, b: Array) -> Any:
        return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@record()
class Bound(Binary):
    """NaN wins."""

    accepts = ANY_TYPE

    tie: float = 0.5  # the first operand's share of the gradient, where the two are equal


class Max(Bound):
    name, function = "max", np.maximum


class Min(Bound):
    name, function = "min", np.minimum


class Pow(Binary):
    name, function, accepts = "pow", np.power, FLOATS


@record()
class Bounded(Binary):
    """The first operand, an index. Unless it is at least 0 and below the second, the call is refused."""

    name, accepts = "bounded", (DType.I64,)

    message: str = "an index is out of range"

    def evaluate(self, *operands: Array) -> Array:
        index, length = np.broadcast_arrays(*operands)
        if ((index < 0) | (index >= length)).any():
            raise ResampleError(self.message)
        return index


class And(Binary):
    name, function, accepts = "bit_and", np.bitwise_and, BITS


class Or(Binary):
    name, function, accepts = "bit_or", np.bitwise_or, BITS


class Xor(Binary):
    name, function, accepts = "bit_xor", np.bitwise_xor, BITS


class Comparison(Binary):
    def result_dtype(self, *operands: TensorType) -> DType:
        check_dtypes(ANY_TYPE, *operands)
        return DType.BOOL


class Equal(Comparison):
    name, function = "eq", np.equal


class NotEqual(Comparison):
    name, function = "ne", np.not_equal


class Less(Comparison):
    name, function = "lt", np.less


class LessEqual(Comparison):
    name, function = "le", np.less_equal


class Not(Pointwise):
    name, function, accepts = "bit_not", np.invert, BITS


class Neg(Pointwise):
    name, function = "neg", np.negative


class Abs(Pointwise):
    name, function = "abs", np.abs


class FloatFunction(Pointwise):
    accepts = FLOATS


class Floor(FloatFunction):
    name, function = "floor", np.floor


class Ceil(FloatFunction):
    name, function = "ceil", np.ceil


class Trunc(FloatFunction):
    name, function = "trunc", np.trunc


class Round(FloatFunction):
    """Halves go to the even neighbour."""

    name, function = "round", np.rint


class Sqrt(FloatFunction):
    name, function = "sqrt", np.sqrt


class Exp(FloatFunction):
    name, function = "exp", np.exp


class Log(FloatFunction):
    name, function = "log", np.log


class Tanh(FloatFunction):
    name, function = "tanh", np.tanh


LARGEST_ANGLE = 2.0**128  # beyond any f32. An f64 this large has no digit left that a turn could change


def _angle(x: Array) -> Array:
    return np.where(np.abs(x, dtype=np.float64) < LARGEST_ANGLE, x, np.nan)


class Sin(FloatFunction):
    name, function = "sin", lambda x: np.sin(_angle(x))


class Cos(FloatFunction):
    name, function = "cos", lambda x: np.cos(_angle(x))


class Sigmoid(FloatFunction):
    name = "sigmoid"

    @staticmethod
    def function(x: Array) -> Any:
        return 1 / (1 + np.exp(-x))


class Where(Pointwise):
    name, function, arity = "where", np.where, 3

    def result_dtype(self, *operands: TensorType) -> DType:
        condition, *choices = operands
        if condition.dtype is not DType.BOOL:
            raise ResampleError(f"the condition must be bool, not {condition.dtype}")
        return check_dtypes(ANY_TYPE, *choices)


class Choose(Pointwise):
    """Of the operands after the first, the one that it numbers from 0, or else the last."""

    name, arity = "choose", None

    def result_dtype(self, *operands: TensorType) -> DType:
        if len(operands) < 2 or operands[0].dtype is not DType.I32:
            raise ResampleError("it takes an i32 number, and one or more choices")
        return check_dtypes(ANY_TYPE, *operands[1:])

    @staticmethod
    def function(number: Array, *choices: Array) -> Any:
        return np.select([number == k for k in range(len(choices))], choices, choices[-1])


@record()
class Cast(Pointwise):
    """Floats become integers as on x86-64, so that an overshoot wraps as it does in the frameworks.

    They are truncated to i32 (to i64 for that target), where NaN and whatever does not fit give the
    lowest value, and then wrapped. Casts to f16 and bf16 go through f32.
    """

    name = "cast"

    to: DType

    def result_dtype(self, *operands: TensorType) -> DType:
        return self.to

    def evaluate(self, *operands: Array) -> Array:
        x = widened(operands[0])
        if x.dtype.kind == "f" and not self.to.is_float and self.to is not DType.BOOL:
            integer = np.iinfo(np.int64 if self.to is DType.I64 else np.int32)
            x = np.where(np.abs(x) < -float(integer.min), x, float(integer.min)).astype(integer.dtype)
        return x.astype(self.to.computed_as.numpy).astype(self.to.numpy, copy=False)
