"""The graph of a backward pass, as it grows, and the table of rules that grow it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Expr, Scalar, Symbol
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.pointwise import Add, Mul, Where
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.reductions import ReduceSum
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import Detach
from resample_ir.ir.tables.recipes import Combine
from resample_ir.support.errors import ResampleError

# From an op, its node and its result's cotangent, to values and what their cotangents gain.
Shares: TypeAlias = Iterator[tuple[Value, Value]]
Rule = TypeVar("Rule", bound=Callable[["Tape", Any, Node, Value], Shares])

_RULES: dict[type, Callable[["Tape", Any, Node, Value], Shares]] = {}


def rule(*ops: type) -> Callable[[Rule], Rule]:
    """Enter a rule for some ops and their subclasses. What it gives for a constant is dropped."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def varying_values(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The floats that a gradient can flow back from. A refusal counts, since it may hide any flow."""
    varying = set(sources)
    for node in graph.nodes:
        if node.op.refusal if isinstance(node.op, Detach) else not varying.isdisjoint(node.operands):
            varying.update(result for result in node.results if result.dtype.is_float)
    return varying


def contributing_values(graph: Graph, outputs: Iterable[Value]) -> set[Value]:
    """The floats that a gradient can flow back to. A refusal may hide a flow to any input."""
    reached = {output for output in outputs if output.dtype.is_float}
    for node in reversed(graph.nodes):
        if not reached.isdisjoint(node.results):
            sources = (
                (graph.inputs if node.op.refusal else ()) if isinstance(node.op, Detach) else node.operands
            )
            reached.update(x for x in sources if x.dtype.is_float)
    return reached


class Tape(Emitter):
    """It starts with the nodes of the forward pass. Cotangents of f16 and bf16 values are f32."""

    def __init__(self, graph: Graph, sources: Iterable[Value]) -> None:
        super().__init__()
        self.inputs, self.nodes = list(graph.inputs), list(graph.nodes)
        self.producers = {result: node for node in graph.nodes for result in node.results}
        self.varying = varying_values(graph, sources)
        self._cotangents: dict[Value, Value] = {}
        self._names = {x.name for x in graph.inputs} | {
            x.op.key for x in graph.nodes if isinstance(x.op, Param)
        }
        self._names |= {length.name for x in graph.inputs for length in x.shape if isinstance(length, Symbol)}

    def unused_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def pull_back(self, node: Node) -> None:
        if self._cotangents.keys().isdisjoint(node.results):
            return
        op, self.origin = node.op, node.origin
        pull = next((_RULES[kind] for kind in type(op).__mro__ if kind in _RULES), None)
        if pull is None:
            raise ResampleError(
                f"{op} is not compiled, and has no gradient"
                if isinstance(op, Extern)
                else "it has no gradient"
            )
        for value, share in pull(self, op, node, self._cotangents.pop(node.result)):
            self.accumulate(value, share)

    def accumulate(self, value: Value, share: Value) -> None:
        """`share` may have the shape that `value` was broadcast to."""
        if value in self.varying:
            share = self.unbroadcast(self.cast(share, value.dtype.computed_as), value.shape)
            known = self._cotangents.get(value)
            self._cotangents[value] = self.add(Add(), known, share) if known else share

    def gradient(self, source: Value) -> Value:
        total = self._cotangents.get(source) or self.expand(self.scalar(0, source.dtype), source.shape)
        return self.cast(total, source.dtype)

    def unbroadcast(self, x: Value, shape: Sequence[Dim]) -> Value:
        padded = (*[1] * (x.rank - len(shape)), *shape)
        for axis in reversed(range(x.rank)):
            if padded[axis] == 1 != x.shape[axis]:
                x = self.add(ReduceSum(axis), x)
        # A length that is spelled differently is equal, or else 1. An adaptive window serves both.
        unsure = tuple(
            Window(axis, n) for axis, n in enumerate(padded) if isinstance(n, Expr) and n != x.shape[axis]
        )
        x = self.add(Pool(Combine.SUM, unsure), x) if unsure else x
        return self.reshape(self.expand(x, padded), shape)

    def of(self, op: Op, *operands: Value | Scalar) -> Value:
        """A pointwise op in the type that its operands are computed in."""
        dtype = next(x.dtype.computed_as for x in operands if isinstance(x, Value))
        return self.add(
            op, *(self.cast(x, dtype) if isinstance(x, Value) else self.scalar(x, dtype) for x in operands)
        )

    def times(self, x: Value, *factors: Value | Scalar) -> Value:
        for factor in factors:
            x = self.of(Mul(), x, factor)
        return x

    def only_where(self, condition: Value, x: Value) -> Value:
        return self.add(Where(), condition, x, self.scalar(0, x.dtype))

    def except_where(self, condition: Value, x: Value) -> Value:
        return self.add(Where(), condition, self.scalar(0, x.dtype), x)
