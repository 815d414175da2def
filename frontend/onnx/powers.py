"""Pow: by multiplication where that is short or must be exact."""

from functools import partial

import numpy as np

from resample_ir.frontend.onnx.node import Converter, OnnxNode
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.types import DType

_LARGEST_EXPONENT = 16  # each product rounds, so a long chain of them drifts from pow
_EXPONENT_BITS = 6  # beyond them, only the powers of -1, 0 and 1 fit an integer
_POW_ERROR = 2.0**-44  # relative, in f64


def _is_product(exponent: float, dtype: DType) -> bool:
    """Whether this power is a few multiplications, and for floats perhaps a root and a division."""
    lowest, step = (-_LARGEST_EXPONENT, 0.5) if dtype.is_float else (0, 1)
    return lowest <= exponent <= _LARGEST_EXPONENT and not exponent % step


def power(emit: Emitter, base: Value, exponent: float) -> Value:
    if _is_product(exponent, base.dtype):
        return emit.power(base, exponent)
    return emit.add(ops.Pow(), base, emit.scalar(exponent, base.dtype))


def _integer_power(emit: Emitter, base: Value, exponent: Value) -> Value:
    """By squaring, in i64. A negative power is truncated toward zero."""
    number = partial(emit.scalar, dtype=DType.I64)
    one = result = number(1)
    negative = emit.add(ops.Less(), exponent, number(0))
    base = emit.add(ops.Where(), negative, emit.add(ops.Div(), one, base), base)
    exponent = emit.add(ops.Abs(), exponent)
    largest_of_its_parity = emit.add(
        ops.Or(), emit.add(ops.And(), exponent, one), number(2**_EXPONENT_BITS - 2)
    )
    exponent = emit.add(ops.Min(), exponent, largest_of_its_parity)
    for bit in range(_EXPONENT_BITS):
        is_set = emit.cast(emit.add(ops.And(), exponent, number(1 << bit)), DType.BOOL)
        result = emit.add(ops.Mul(), result, emit.add(ops.Where(), is_set, base, one))
        base = emit.add(ops.Mul(), base, base)
    return result


def _snapped(emit: Emitter, x: Value) -> Value:
    """The whole number that `x` is within rounding of, if any, so that truncating it loses no unit."""
    whole = emit.add(ops.Round(), x)
    error = emit.add(ops.Abs(), emit.add(ops.Sub(), emit.add(ops.Div(), whole, x), emit.scalar(1, x.dtype)))
    return emit.add(ops.Where(), emit.add(ops.Less(), error, emit.scalar(_POW_ERROR, x.dtype)), whole, x)


def _pow(emit: Emitter, node: OnnxNode) -> Value:
    (x, y), literal = node.operands(), node.literal("Y")
    for operand in (x, y):
        ops.check_dtypes(ops.NUMBERS, operand.type)
    exponents = [] if literal is None else np.unique(literal.astype(np.float64)).tolist()
    if len(exponents) == 1 and _is_product(exponents[0], x.dtype):
        result = power(emit, emit.cast(x, x.dtype.computed_as), exponents[0])
        result = emit.expand(result, ops.broadcast_shapes(x.shape, y.shape))
    elif x.dtype.is_float or y.dtype.is_float:
        wide = DType.F32 if x.dtype.computed_as is y.dtype.computed_as is DType.F32 else DType.F64
        result = emit.add(ops.Pow(), emit.cast(x, wide), emit.cast(y, wide))
        result = result if x.dtype.is_float else _snapped(emit, result)
    else:
        result = _integer_power(emit, emit.cast(x, DType.I64), emit.cast(y, DType.I64))
    return emit.cast(result, x.dtype)


CONVERTERS: dict[str, Converter] = {"Pow": _pow}
