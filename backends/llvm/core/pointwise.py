"""Pointwise ops, for any lane count and any target. None calls a library."""

from collections.abc import Callable, Sequence

from resample_ir.backends.llvm.core import elementary
from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.core.convert import cast, widened
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.types import DType


def emit_pointwise(op: ops.Pointwise, dtype: DType, operands: Sequence[Val]) -> Val:
    if isinstance(op, ops.Cast):
        return cast(operands[0], dtype)
    if isinstance(op, ops.Where):
        return operands[0].select(*operands[1:])
    if isinstance(op, ops.Choose):
        number, *choices, chosen = operands
        for k, choice in enumerate(choices):
            chosen = number.eq(k).select(choice, chosen)
        return chosen
    return cast(_FUNCTIONS[type(op)](*map(widened, operands)), dtype)


def is_nan(x: Val) -> Val:
    return x.ne(x)


def maximum(a: Val, b: Val) -> Val:
    if not a.dtype.is_float:
        return a.at_least(b)
    # With `b` for a NaN, LLVM would merge the two selects and lose the maximum instruction.
    all_ones = a.builder.constant(DType.I32 if a.dtype.itemsize == 4 else DType.I64, -1, b.lanes)
    return is_nan(b).select(all_ones.bits_as(a.dtype), a.at_least(b))


def _divide(a: Val, b: Val) -> Val:
    if a.dtype.is_float:
        return a / b
    # Dividing by zero traps, and so does the lowest value by -1.
    by_minus_one = b.eq(-1) if a.dtype.is_signed else b.ne(b)
    quotient = a / (b.eq(0) | by_minus_one).select(1, b)
    return b.eq(0).select(0, by_minus_one.select(-a, quotient))


def _absolute(x: Val) -> Val:
    return x.builder.math("fabs", x) if x.dtype.is_float else (x < 0).select(-x, x)


def _intrinsic(name: str) -> Callable[[Val], Val]:
    return lambda x: x.builder.math(name, x)


_FUNCTIONS: dict[type[ops.Pointwise], Callable[..., Val]] = {
    ops.Add: Val.__add__,
    ops.Sub: Val.__sub__,
    ops.Mul: Val.__mul__,
    ops.Div: _divide,
    ops.Max: maximum,
    ops.Pow: elementary.power,
    ops.Log: elementary.log,
    ops.Min: lambda a, b: is_nan(b).select(b, a.at_most(b)),
    ops.And: Val.__and__,
    ops.Or: Val.__or__,
    ops.Xor: Val.__xor__,
    ops.Not: Val.__invert__,
    ops.Equal: Val.eq,
    ops.NotEqual: Val.ne,
    ops.Less: Val.__lt__,
    ops.LessEqual: Val.__le__,
    ops.Neg: Val.__neg__,
    ops.Abs: _absolute,
    ops.Floor: _intrinsic("floor"),
    ops.Ceil: _intrinsic("ceil"),
    ops.Trunc: _intrinsic("trunc"),
    ops.Round: _intrinsic("roundeven"),
    ops.Sqrt: _intrinsic("sqrt"),
    ops.Exp: elementary.exp,
    ops.Sigmoid: elementary.sigmoid,
    ops.Tanh: elementary.tanh,
    ops.Sin: elementary.sin,
    ops.Cos: elementary.cos,
}
