"""One graph from the traces of each side of a branch on sizes.

Sides that differ only in size arithmetic are merged, and the others become `cases`:

    if h < w:  interpolate {size = 256}            interpolate {size = select(h < w, 256, 256 * h // w)}
    else:      interpolate {size = 256 * h // w}
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, get_args, get_origin

from resample_ir.ir.attributes import annotations, is_record
from resample_ir.ir.cases import joined, requirements, shared_inputs
from resample_ir.ir.expr import Call, Condition, Expr, apply, select, terms
from resample_ir.ir.graph import Builder, Graph, Node, Value
from resample_ir.ir.ops.cases import Cases
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param, Require
from resample_ir.support.errors import ResampleError


class Case(NamedTuple):
    """In a list of these exactly one holds. A trace without branches is `[Case(True, graph)]`."""

    when: Condition
    graph: Graph


def branched(condition: Expr, if_true: Sequence[Case], if_false: Sequence[Case]) -> list[Case]:
    cases, unpaired = [], list(if_false)
    for ours in if_true:
        merges = ((x, graph) for x in unpaired if (graph := merged(condition, ours.graph, x.graph)))
        if found := next(merges, None):
            unpaired = [x for x in unpaired if x is not found[0]]
            cases.append(Case(select(condition, ours.when, found[0].when), found[1]))
        else:
            cases.append(Case(condition & ours.when, ours.graph))
    return [*cases, *(Case(select(condition, False, x.when), x.graph) for x in unpaired)]


def requiring(that: Condition, message: str, cases: Sequence[Case]) -> list[Case]:
    """For a branch whose other side is refused."""
    node = Node(Require(that, message), (), ())
    return [Case(when, replace(graph, nodes=(node, *graph.nodes))) for when, graph in cases]


def one_graph(cases: Sequence[Case]) -> Graph:
    return joined([case.when for case in cases[:-1]], [case.graph for case in cases])


class _Unlike(Exception):  # noqa: N818 (not an error)
    """Two graphs differ in more than size arithmetic."""


def merged(condition: Expr, a: Graph, b: Graph) -> Graph | None:
    """A graph that is `a` where `condition` holds and otherwise `b`, if their nodes pair up."""
    try:
        return _Merger(condition).graph(a, b)
    except (_Unlike, ResampleError):
        return None


class _Merger:
    def __init__(self, condition: Expr) -> None:
        self._condition = condition
        # A length is always spelled as the node that gave it spells it, so that it is seen to be the same.
        self._known: dict[tuple[Any, ...], Any] = {}

    def graph(self, a: Graph, b: Graph) -> Graph:
        sides, builder = Cases((self._condition,)), Builder()
        builder.inputs, builder.nodes = shared_inputs(sides, [a, b]), requirements(sides, [a, b])
        new: dict[tuple[Value, Value], Value] = dict(
            zip(zip(a.inputs, b.inputs, strict=True), builder.inputs, strict=True)
        )

        def paired(ours: Sequence[Value], theirs: Sequence[Value]) -> list[Value]:
            if len(ours) != len(theirs) or not new.keys() >= set(zip(ours, theirs, strict=True)):
                raise _Unlike
            return [new[pair] for pair in zip(ours, theirs, strict=True)]

        nodes = [[node for node in graph.nodes if not isinstance(node.op, Require)] for graph in (a, b)]
        if [type(node.op) for node in nodes[0]] != [type(node.op) for node in nodes[1]]:
            raise _Unlike
        for ours, theirs in zip(*nodes, strict=True):
            builder.origin, operands = ours.origin, paired(ours.operands, theirs.operands)
            results = builder.add_node(self._op(ours.op, theirs.op), *operands).results
            for x, y, result in zip(ours.results, theirs.results, results, strict=True):
                new[x, y] = result
                for *pair, length in zip(x.shape, y.shape, result.shape, strict=False):
                    self._known.setdefault(_key(*pair), length)
        outputs = tuple(paired(a.outputs, b.outputs))
        return replace(a, inputs=tuple(builder.inputs), nodes=tuple(builder.nodes), outputs=outputs)

    def _op(self, a: Any, b: Any) -> Any:
        if isinstance(a, Extern) and (a.arguments, a.types) != (b.arguments, b.types):
            raise _Unlike
        return a if isinstance(a, Param) and a.key == b.key else self._attribute(a, b, type(a))

    def _attribute(self, a: Any, b: Any, annotation: Any) -> Any:
        if is_record(a) and type(a) is type(b):
            known = annotations(type(a)).items()
            return replace(a, **{k: self._attribute(getattr(a, k), getattr(b, k), kind) for k, kind in known})
        if type(a) is type(b) is tuple and len(a) == len(b) and get_origin(annotation) is tuple:
            return tuple(self._attribute(x, y, get_args(annotation)[0]) for x, y in zip(a, b, strict=True))
        if Expr in get_args(annotation) and all(isinstance(x, int | float | Fraction | Expr) for x in (a, b)):
            return self._number(a, b)
        if a != b:
            raise _Unlike
        return a

    def _number(self, a: Any, b: Any) -> Any:
        """The choice is made as far inside two like expressions as keeps the result short."""
        if a == b and type(a) is type(b):
            return a
        if (key := _key(a, b)) not in self._known:
            spellings = [select(self._condition, a, b)]
            if isinstance(a, Call) and isinstance(b, Call) and a.function == b.function:
                spellings.append(apply(a.function, *map(self._number, a.arguments, b.arguments)))
            self._known[key] = min(spellings, key=terms)
        return self._known[key]


def _key(a: Any, b: Any) -> tuple[Any, ...]:
    """It tells 1 from 1.0 and from True."""
    return a, type(a), b, type(b)
