"""NumPy's universal functions. NumPy itself says which types each computes in."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from resample_ir.frontend.common import matrices
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.numbers import kind_of
from resample_ir.frontend.numpy.operands import as_array, cast, result, stored_in
from resample_ir.frontend.numpy.tracer import MOST_PINNED, Tracer
from resample_ir.frontend.torch.aten import arithmetic
from resample_ir.frontend.torch.aten.table import convert
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

Rule = Callable[..., Value]  # of an emitter and operands in the types of NumPy's loop


def applied(
    tracer: Tracer,
    ufunc: np.ufunc,
    *operands: Any,
    out: Any = (None,),
    dtype: Any = None,
    casting: Any = "same_kind",
) -> TracedArray:
    (out,), kinds = out, [kind_of(x) for x in operands]
    operands = tuple(x if kind else as_array(tracer, x) for x, kind in zip(operands, kinds, strict=True))
    given = [x.dtype if kind is None else kind for x, kind in zip(operands, kinds, strict=True)]
    given = [np.dtype(x) if x is bool or None not in kinds else x for x in given]
    signature: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, np.dtype(dtype))}
    *loop, resulting = ufunc.resolve_dtypes(
        (*given, getattr(out, "dtype", None)), casting=casting, **signature
    )
    if ufunc in _COMPARISONS and all(x.kind in "iu" for x in loop) and not _all_fit(operands, loop):
        loop = [np.dtype(np.int64)] * 2  # NumPy compares an integer by its value, whatever the array's type
    if resulting == np.uint64 and ufunc in (np.subtract, np.negative, np.invert, np.left_shift, np.power):
        raise ResampleError("in uint64, as for a sum of bytes, it may wrap around; cast to int64 first")
    values = [cast(tracer, x, type) for x, type in zip(operands, loop, strict=True)]
    if ufunc is np.matmul:
        tracer.pin_shapes(*(x for x in values if tracer.example_size(x) <= MOST_PINNED and x.rank <= 2))
    return stored_in(out, result(tracer, UFUNCS[ufunc](tracer.emit, *values), resulting))


def _all_fit(operands: Sequence[Any], loop: Sequence[np.dtype[Any]]) -> bool:
    numbers = ((x, np.iinfo(type)) for x, type in zip(operands, loop, strict=True) if kind_of(x))
    return np.uint64 not in loop and all(type(x) is int and y.min <= x <= y.max for x, y in numbers)


def _op(op: ops.Pointwise, on_bools: ops.Pointwise | None = None) -> Rule:
    return lambda emit, *x: emit.add(on_bools if on_bools and x[0].dtype is DType.BOOL else op, *x)


def _swapped(op: ops.Pointwise) -> Rule:
    return lambda emit, a, b: emit.add(op, b, a)


def _logical(op: ops.Pointwise) -> Rule:
    return lambda emit, *operands: emit.add(op, *(emit.cast(x, DType.BOOL) for x in operands))


def _on_floats(op: ops.Pointwise) -> Rule:
    return lambda emit, x: emit.add(op, x) if x.dtype.is_float else x


def _like_torch(name: str, **options: Any) -> Rule:
    """Between operands of one type and one shape, the two libraries agree."""

    def rule(emit: Emitter, *operands: Value) -> Value:
        shape = ops.broadcast_shapes(*(x.shape for x in operands))
        converted: Value = convert(emit, f"aten.{name}", [emit.expand(x, shape) for x in operands], options)
        return converted

    return rule


def _is_nan(emit: Emitter, x: Value) -> Value:
    return emit.add(ops.NotEqual(), x, x)


def _against_infinity(op: ops.Comparison, emit: Emitter, x: Value) -> Value:
    x = x if x.dtype.is_float else emit.cast(x, DType.F32)
    return emit.add(op, emit.add(ops.Abs(), x), emit.scalar(math.inf, x.dtype))


def _passing_over_nan(op: ops.Bound, emit: Emitter, a: Value, b: Value) -> Value:
    either = emit.add(ops.Where(), _is_nan(emit, b), a, emit.add(op, a, b))
    return emit.add(ops.Where(), _is_nan(emit, a), b, either)


def _divides_exactly(emit: Emitter, b: Value) -> bool:
    """Whether it is a power of two in f64, which is the one kind of divisor that has a remainder there."""
    known = emit.known(b) if b.dtype is DType.F64 else None
    return known is not None and bool(((np.frexp(known)[0] == 0.5) & (known >= 1)).all())


def _remainder(name: str, emit: Emitter, a: Value, b: Value) -> Value:
    """An integer leaves nothing when it is divided by zero."""
    if name == "remainder.Tensor" and _divides_exactly(emit, b):
        return emit.add(ops.Sub(), a, emit.add(ops.Mul(), _floor_divide(emit, a, b), b))
    rest, zero = _like_torch(name)(emit, a, b), emit.scalar(0, a.dtype)
    return rest if a.dtype.is_float else emit.add(ops.Where(), emit.add(ops.Equal(), b, zero), zero, rest)


def _floor_divide(emit: Emitter, a: Value, b: Value) -> Value:
    """A division by zero gives what `/` does, and any other of an infinity gives NaN."""
    nan_or_zero = emit.add(ops.Sub(), a, a)
    if _divides_exactly(emit, b):
        return emit.add(ops.Sub(), emit.add(ops.Floor(), emit.add(ops.Div(), a, b)), nan_or_zero)
    quotient = emit.add(ops.Sub(), _like_torch("floor_divide.default")(emit, a, b), nan_or_zero)
    by_zero = emit.add(ops.Equal(), b, emit.scalar(0, b.dtype))
    return emit.add(ops.Where(), by_zero, emit.add(ops.Div(), a, b), quotient)


def _power(emit: Emitter, x: Value, exponent: Value) -> Value:
    known = emit.known(exponent) if exponent.rank == 0 else None
    if known is not None and (not x.dtype.is_float or known in (-1, 0, 0.5, 1, 2)):
        return arithmetic.power(emit, x, known.item())
    return _like_torch("pow.Tensor_Tensor")(emit, x, exponent)


def _shift(rule: Rule, emit: Emitter, x: Value, count: Value) -> Value:
    known = emit.known(count)
    if known is None or not (known.min() >= 0 and known.max() < 8 * x.dtype.itemsize - x.dtype.is_signed):
        raise ResampleError("only a shift by a constant that is less than the type's width is traced")
    return rule(emit, x, emit.constant(np.ones_like(known) << known))


def _scaled(factor: float) -> Rule:
    return lambda emit, x: arithmetic.mul(emit, x, factor)


_COMPARISONS: dict[Any, Rule] = {
    np.equal: _op(ops.Equal()),
    np.not_equal: _op(ops.NotEqual()),
    np.less: _op(ops.Less()),
    np.less_equal: _op(ops.LessEqual()),
    np.greater: _swapped(ops.Less()),
    np.greater_equal: _swapped(ops.LessEqual()),
}
UFUNCS: dict[Any, Rule] = {
    **_COMPARISONS,
    np.add: _op(ops.Add(), on_bools=ops.Or()),
    np.subtract: _op(ops.Sub()),
    np.multiply: _op(ops.Mul(), on_bools=ops.And()),
    np.true_divide: _op(ops.Div()),
    np.floor_divide: _floor_divide,
    np.remainder: partial(_remainder, "remainder.Tensor"),
    np.fmod: partial(_remainder, "fmod.Tensor"),
    np.power: _power,
    np.square: lambda emit, x: emit.add(ops.Mul(), x, x),
    np.matmul: matrices.matmul,
    np.negative: _op(ops.Neg()),
    np.positive: lambda emit, x: x,
    np.absolute: lambda emit, x: emit.add(ops.Abs(), x) if x.dtype.is_signed else x,
    np.fabs: _op(ops.Abs()),
    np.sign: lambda emit, x: emit.add(ops.Where(), _is_nan(emit, x), x, arithmetic.sign(emit, x)),
    np.maximum: _op(ops.Max()),
    np.minimum: _op(ops.Min()),
    np.fmax: partial(_passing_over_nan, ops.Max()),
    np.fmin: partial(_passing_over_nan, ops.Min()),
    np.floor: _on_floats(ops.Floor()),
    np.ceil: _on_floats(ops.Ceil()),
    np.trunc: _on_floats(ops.Trunc()),
    np.rint: _op(ops.Round()),
    np.sqrt: _op(ops.Sqrt()),
    np.exp: _op(ops.Exp()),
    np.exp2: _like_torch("exp2.default"),
    np.log: _op(ops.Log()),
    np.log2: _like_torch("log2.default"),
    np.log10: _like_torch("log10.default"),
    np.sin: _op(ops.Sin()),
    np.cos: _op(ops.Cos()),
    np.tan: arithmetic.tan,
    np.tanh: _op(ops.Tanh()),
    np.deg2rad: _scaled(math.pi / 180),
    np.radians: _scaled(math.pi / 180),
    np.rad2deg: _scaled(180 / math.pi),
    np.degrees: _scaled(180 / math.pi),
    np.isnan: _is_nan,
    np.isinf: partial(_against_infinity, ops.Equal()),
    np.isfinite: partial(_against_infinity, ops.Less()),
    np.bitwise_and: _op(ops.And()),
    np.bitwise_or: _op(ops.Or()),
    np.bitwise_xor: _op(ops.Xor()),
    np.invert: _op(ops.Not()),
    np.left_shift: partial(_shift, _op(ops.Mul())),
    np.right_shift: partial(_shift, _like_torch("floor_divide.default")),
    np.logical_and: _logical(ops.And()),
    np.logical_or: _logical(ops.Or()),
    np.logical_xor: _logical(ops.Xor()),
    np.logical_not: _logical(ops.Not()),
}
