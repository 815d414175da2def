"""Taking a graph with `cases` apart and putting it together again, so that no pass has to know of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from resample_ir.ir.expr import Bindings, Condition, Expr, substitute
from resample_ir.ir.graph import NO_ORIGIN, Builder, Graph, Input, Node, Value
from resample_ir.ir.ops.cases import Cases
from resample_ir.ir.ops.sources import Param, Require
from resample_ir.ir.types import TensorType
from resample_ir.support.errors import ResampleError


def cases_of(graph: Graph) -> Cases | None:
    op = graph.nodes[-1].op if graph.nodes else None
    return op if isinstance(op, Cases) else None


def case_graph(graph: Graph, number: int) -> Graph:
    """The nodes of one case. Params and requirements stay: they are the interface."""
    *nodes, last = graph.nodes
    assert isinstance(last.op, Cases)
    outputs = last.op.by_case(last.operands)[number]
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if isinstance(node.op, Param | Require) or not needed.isdisjoint(node.results):
            needed.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)), outputs=tuple(outputs))


def each_case(graph: Graph) -> list[Graph]:
    """A graph without cases is its own only one."""
    cases = cases_of(graph)
    return [case_graph(graph, n) for n in range(len(cases.when) + 1)] if cases else [graph]


def decided(graph: Graph, bindings: Bindings) -> Graph:
    """The case that holds, if `bindings` are enough to tell. A late condition is a branch."""
    if (cases := cases_of(graph)) is None:
        return graph
    for number, condition in enumerate(cases.when):
        if isinstance(holds := substitute(condition, bindings), Expr):
            return graph
        if holds:
            return case_graph(graph, number)
    return case_graph(graph, len(cases.when))


def case_by_case(graph: Graph, transform: Callable[[Graph], Graph]) -> Graph:
    if (cases := cases_of(graph)) is None:
        return transform(graph)
    return joined(cases.when, list(map(transform, each_case(graph))))


def joined(when: Sequence[Condition], graphs: Sequence[Graph]) -> Graph:
    """One graph with a case for each of `graphs`. They share their inputs and params, and nothing else."""
    if not when:
        return graphs[0]
    cases, builder = Cases(tuple(when)), Builder()
    builder.inputs = shared_inputs(cases, graphs)
    builder.nodes = requirements(cases, graphs)
    params: dict[str, Sequence[Value]] = {}
    outputs: list[Value] = []
    for graph in graphs:
        new: dict[Value, Value] = dict(zip(graph.inputs, builder.inputs, strict=True))
        for node in (node for node in graph.nodes if not isinstance(node.op, Require)):
            if isinstance(node.op, Param) and node.op.key in params:
                results = params[node.op.key]
            else:
                builder.origin = node.origin
                results = builder.add_node(node.op, *(new[x] for x in node.operands)).results
                params |= {node.op.key: results} if isinstance(node.op, Param) else {}
            new.update(zip(node.results, results, strict=True))
        outputs += (new[x] for x in graph.outputs)
    builder.origin = NO_ORIGIN
    results = builder.add_node(cases, *outputs).results
    return replace(graphs[0], inputs=tuple(builder.inputs), nodes=tuple(builder.nodes), outputs=results)


def shared_inputs(cases: Cases, graphs: Sequence[Graph]) -> list[Input]:
    """A length that the cases work out differently, as a cotangent's may be, is selected by the case."""

    def interface(graph: Graph) -> Any:
        return [(x.name, x.dtype, x.rank) for x in graph.inputs], len(graph.outputs), graph.output_names

    if any(interface(graph) != interface(graphs[0]) for graph in graphs):
        raise ResampleError("its cases differ in their inputs, or in the number or names of their results")
    shared = []
    for values in zip(*(graph.inputs for graph in graphs), strict=True):
        shape = tuple(map(cases.selected, zip(*(x.shape for x in values), strict=True)))
        shared.append(replace(values[0], type=TensorType(values[0].dtype, shape)))
    return shared


def requirements(cases: Cases, graphs: Sequence[Graph]) -> list[Node]:
    """Those of all `graphs`. Each is asked only in the cases that have it."""
    owned = [{x.op: x for x in graph.nodes if isinstance(x.op, Require)} for graph in graphs]
    return [
        replace(node, op=replace(op, that=cases.selected([op.that if op in own else True for own in owned])))
        for op, node in {op: node for own in owned for op, node in own.items()}.items()
    ]
