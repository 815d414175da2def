"""The gradients of pointwise ops and reductions."""

from collections.abc import Callable

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.reductions import ArgMax, ArgMin, Extreme, ReduceMax, ReduceSum
from resample_ir.passes.gradients.tape import Shares, Tape, rule

# From a function's operand and its result, to its derivative.
_SLOPES: dict[type[ops.Pointwise], Callable[[Tape, Value, Value], Value]] = {
    ops.Sqrt: lambda t, x, y: t.of(ops.Div(), 0.5, y),
    ops.Exp: lambda t, x, y: y,
    ops.Log: lambda t, x, y: t.of(ops.Div(), 1, x),
    ops.Sigmoid: lambda t, x, y: t.times(y, t.of(ops.Sub(), 1, y)),
    ops.Tanh: lambda t, x, y: t.of(ops.Sub(), 1, t.times(y, y)),
    ops.Sin: lambda t, x, y: t.of(ops.Cos(), x),
    ops.Cos: lambda t, x, y: t.of(ops.Neg(), t.of(ops.Sin(), x)),
}


@rule(*_SLOPES)
def _function(t: Tape, op: ops.Pointwise, node: Node, g: Value) -> Shares:
    (x,) = node.operands
    yield x, t.times(g, _SLOPES[type(op)](t, x, node.result))


@rule(ops.Floor, ops.Ceil, ops.Trunc, ops.Round)
def _steps(t: Tape, op: ops.Pointwise, node: Node, g: Value) -> Shares:
    yield from ()


@rule(ops.Add, ops.Cast)
def _sum(t: Tape, op: ops.Pointwise, node: Node, g: Value) -> Shares:
    yield from ((x, g) for x in node.operands)


@rule(ops.Sub, ops.Neg)
def _difference(t: Tape, op: ops.Pointwise, node: Node, g: Value) -> Shares:
    yield from ((x, g) for x in node.operands[:-1])
    yield node.operands[-1], t.of(ops.Neg(), g)


@rule(ops.Mul)
def _product(t: Tape, op: ops.Mul, node: Node, g: Value) -> Shares:
    a, b = node.operands
    yield a, t.times(g, b)
    yield b, t.times(g, a)


@rule(ops.Div)
def _quotient(t: Tape, op: ops.Div, node: Node, g: Value) -> Shares:
    if softmax := _softmax(t, node):
        scores, axis = softmax
        mean = t.add(ReduceSum(axis), t.times(g, node.result))
        yield scores, t.times(t.of(ops.Sub(), g, mean), node.result)
        return
    a, b = node.operands
    yield a, (share := t.of(ops.Div(), g, b))
    yield b, t.of(ops.Neg(), t.times(share, node.result))


def _softmax(t: Tape, quotient: Node) -> tuple[Value, int] | None:
    """The scores and the axis, if this ends a softmax. Its maximum cancels, and is costly to follow."""
    weights, total = (t.producers.get(x) for x in quotient.operands)
    if not (weights and total and isinstance(weights.op, ops.Exp) and isinstance(total.op, ReduceSum)):
        return None
    shifted, axis = t.producers.get(weights.operands[0]), total.op.axis
    if not (shifted and isinstance(shifted.op, ops.Sub) and total.operands == weights.results):
        return None
    scores, peak = shifted.operands[0], t.producers.get(shifted.operands[1])
    return (scores, axis) if peak and (peak.op, peak.operands) == (ReduceMax(axis), (scores,)) else None


@rule(ops.Abs)
def _absolute(t: Tape, op: ops.Abs, node: Node, g: Value) -> Shares:
    (x,) = node.operands
    falling = t.only_where(t.of(ops.Less(), x, 0), t.of(ops.Neg(), g))
    yield x, t.add(ops.Where(), t.of(ops.Less(), 0, x), g, falling)


@rule(ops.Pow)
def _power(t: Tape, op: ops.Pow, node: Node, g: Value) -> Shares:
    x, p = node.operands
    yield x, t.except_where(t.of(ops.Equal(), p, 0), t.times(g, p, t.of(op, x, t.of(ops.Sub(), p, 1))))
    flat = t.add(ops.And(), t.of(ops.Equal(), x, 0), t.of(ops.LessEqual(), 0, p))
    yield p, t.except_where(flat, t.times(g, node.result, t.of(ops.Log(), x)))


@rule(ops.Bound)
def _bound(t: Tape, op: ops.Bound, node: Node, g: Value) -> Shares:
    a, b = node.operands
    for x, other, tie in ((a, b, op.tie), (b, a, 1 - op.tie)):
        loses = t.of(
            ops.Less() if tie else ops.LessEqual(), *((x, other) if isinstance(op, ops.Max) else (other, x))
        )
        share = g if tie in (0, 1) else t.add(ops.Where(), t.of(ops.Equal(), a, b), t.times(g, tie), g)
        yield x, t.except_where(loses, share)


@rule(ops.Where)
def _where(t: Tape, op: ops.Where, node: Node, g: Value) -> Shares:
    condition, a, b = node.operands
    yield a, t.only_where(condition, g)
    yield b, t.except_where(condition, g)


@rule(ReduceSum)
def _total(t: Tape, op: ReduceSum, node: Node, g: Value) -> Shares:
    yield node.operands[0], t.expand(g, node.operands[0].shape)


@rule(Extreme)
def _extreme(t: Tape, op: Extreme, node: Node, g: Value) -> Shares:
    (x,), axes = node.operands, [op.axis]
    if op.first:
        position = t.add((ArgMax if op.largest else ArgMin)(op.axis), x)
        yield (
            x,
            t.only_where(t.add(ops.Equal(), position, t.counting(x.shape[op.axis], x.rank - op.axis - 1)), g),
        )
        return
    # A reduction over several axes is a chain, and all its equal elements share alike.
    while (
        (inner := t.producers.get(x))
        and isinstance(inner.op, Extreme)
        and inner.op == type(op)(inner.op.axis)
    ):
        (x,), axes = inner.operands, [*axes, inner.op.axis]
    wins = t.add(ops.Or(), t.of(ops.Equal(), x, node.result), t.of(ops.NotEqual(), x, x))
    count = t.cast(wins, g.dtype)
    for axis in reversed(axes):
        count = t.add(ReduceSum(axis), count)
    yield x, t.only_where(wins, t.of(ops.Div(), g, count))
