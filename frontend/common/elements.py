"""The elements of small tensors, as shape expressions.

ONNX and NumPy compute sizes with the ops that they use for pixels: Shape, Slice, Mul, Concat. The
converters emit those like any others. When a resize then needs its sizes, this module evaluates the
nodes that they came from, over expressions.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from resample_ir.ir.expr import (
    Call,
    Element,
    Expr,
    Symbol,
    apply,
    maximum,
    minimum,
    negation,
    ratio,
    select,
    terms,
)
from resample_ir.ir.folding import is_foldable
from resample_ir.ir.graph import Builder, Input, Node, Op, Value
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.ops.piecewise import Concat
from resample_ir.ir.ops.sources import Constant, Param, Symbolic
from resample_ir.ir.ops.views import View
from resample_ir.ir.types import Array, DType

MOST_ELEMENTS = 64  # a larger tensor holds pixels, not sizes
_MOST_TERMS = 200  # expressions are trees, so `x = x + x` doubles one each time


class Elements:
    """Evaluates, on demand, the values that `builder` has made."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: dict[Value, Array | None] = {}
        self.params_read: set[Value] = set()

    def of(self, value: Value) -> Array | None:
        """An array of numbers and expressions, or None if `value` is not known until the graph runs."""
        pending = [value]
        while pending:
            node = self._builder.producers.get(pending[-1])
            operands = node.operands if node and _is_small(pending[-1]) else ()
            if missing := [operand for operand in operands if operand not in self._known]:
                pending += missing
            elif (ready := pending.pop()) not in self._known:
                self._known[ready] = self._evaluate(ready, node)
        return self._known[value]

    def literal(self, value: Value) -> Array | None:
        """The array of a `constant` node."""
        node = self._builder.producers.get(value)
        return node.op.value.array if node and isinstance(node.op, Constant) else None

    def _evaluate(self, value: Value, node: Node | None) -> Array | None:
        if node and isinstance(node.op, Constant | Param):
            if isinstance(node.op, Param):
                self.params_read.add(value)
            return node.op.value.array
        if not _is_small(value):
            return None
        if isinstance(value, Input):
            count = math.prod(value.type.sizes)
            return np.array([Element(value.name, i) for i in range(count)], object).reshape(value.type.sizes)
        assert node
        if isinstance(node.op, Symbolic):
            values = [apply("f32", x) if value.dtype is DType.F32 else x for x in node.op.values]
            is_storage_type = value.dtype.computed_as is not value.dtype
            return None if is_storage_type else _settled(np.array(values, object), value.dtype)
        operands = [known for operand in node.operands if (known := self._known[operand]) is not None]
        if len(operands) < len(node.operands) or not is_foldable(node.op):
            return None
        if not any(map(is_symbolic, operands)):
            return run_op(node.op, operands)[0]
        result = _symbolic_result(node, [operand.astype(object) for operand in operands])
        return None if result is None else _settled(result, value.dtype)


def is_symbolic(elements: Array) -> bool:
    return elements.dtype == object


def is_length(value: Any) -> bool:
    """Whether `value` is plainly a whole number that cannot be negative."""
    if isinstance(value, Call):
        return value.function in ("+", "*", "//", "min", "max") and all(map(is_length, value.arguments))
    return isinstance(value, Symbol) or (isinstance(value, int) and value >= 0)


def _is_small(value: Value) -> bool:
    return value.type.is_fixed and math.prod(value.type.sizes) <= MOST_ELEMENTS


def _settled(elements: Array, dtype: DType) -> Array | None:
    """`elements` in their own type once no expression is left among them."""
    if any(terms(element) > _MOST_TERMS for element in elements.flat):
        return None
    return elements if any(isinstance(x, Expr) for x in elements.flat) else elements.astype(dtype.numpy)


def _symbolic_result(node: Node, operands: list[Array]) -> Array | None:
    if isinstance(node.op, View | Concat):
        return np.asarray(node.op.evaluate(*operands), object)
    rule = _pointwise_rule(_REDUCTIONS.get(type(node.op), node.op), node.operands[-1].dtype)
    if rule is None or node.result.dtype.computed_as is not node.result.dtype:
        return None
    if isinstance(node.op, reductions.Reduction):
        if isinstance(node.op, reductions.ReduceSum) and node.result.dtype is DType.F32:
            return None  # it is rounded once, and not after each term
        return np.asarray(np.frompyfunc(rule, 2, 1).reduce(operands[0], node.op.axis, keepdims=True), object)
    return np.asarray(np.frompyfunc(rule, len(operands), 1)(*operands), object)


Rule = Callable[..., Any]


def _pointwise_rule(op: Op, dtype: DType) -> Rule | None:
    """What `op` does to one element of each operand, which have type `dtype`."""
    if isinstance(op, pointwise.Cast):
        return partial(_cast, dtype, op.to)
    if type(op) in _ARITHMETIC:
        exact = ratio if isinstance(op, pointwise.Div) and dtype.is_float else _ARITHMETIC[type(op)]
        return lambda *operands: _stored(exact(*operands), dtype)
    return _EXACT.get(type(op)) or (_LOGIC.get(type(op)) if dtype is DType.BOOL else None)


def _stored(value: Any, dtype: DType) -> Any:
    """An exact result, rounded or wrapped to `dtype`."""
    if dtype.is_float:
        return apply(str(dtype), value)
    if dtype is DType.I64 or (dtype is DType.I32 and is_length(value)):
        return value
    limits = np.iinfo(dtype.numpy)
    return (value - limits.min) % 2**limits.bits + limits.min


def _cast(source: DType, target: DType, value: Any) -> Any:
    if target is DType.BOOL:
        return apply("!=", value, 0)
    if source is DType.BOOL:
        value = select(value, 1, 0)
    elif source.is_float and not target.is_float:
        value = apply("trunc", value)
    return _stored(value, target)


def _quotient(a: Any, b: Any) -> Any:
    return a // b if is_length(a) and is_length(b) and b != 0 else apply("trunc", ratio(a, b))


def _equal(a: Any, b: Any) -> Any:
    # Exporters test each length of an Expand's shape against -1.
    return False if is_length(a) and b == -1 else apply("==", a, b)


_ARITHMETIC: dict[type[Op], Rule] = {
    pointwise.Add: partial(apply, "+"),
    pointwise.Sub: partial(apply, "-"),
    pointwise.Mul: partial(apply, "*"),
    pointwise.Div: _quotient,
    pointwise.Neg: partial(apply, "-", 0),
    pointwise.Abs: lambda a: maximum(a, -a),
    pointwise.Sqrt: partial(apply, "sqrt"),
}
_EXACT: dict[type[Op], Rule] = {
    pointwise.Min: minimum,
    pointwise.Max: maximum,
    pointwise.Floor: partial(apply, "floor"),
    pointwise.Ceil: partial(apply, "ceil"),
    pointwise.Round: partial(apply, "round"),
    pointwise.Trunc: partial(apply, "trunc"),
    pointwise.Equal: _equal,
    pointwise.NotEqual: partial(apply, "!="),
    pointwise.Less: partial(apply, "<"),
    pointwise.LessEqual: partial(apply, "<="),
    pointwise.Where: select,
}
_REDUCTIONS: dict[type[Op], Op] = {
    reductions.ReduceMax: pointwise.Max(),
    reductions.ReduceMin: pointwise.Min(),
    reductions.ReduceSum: pointwise.Add(),
}
_LOGIC: dict[type[Op], Rule] = {
    pointwise.And: partial(apply, "and"),
    pointwise.Or: partial(apply, "or"),
    pointwise.Xor: partial(apply, "!="),
    pointwise.Not: negation,
}
