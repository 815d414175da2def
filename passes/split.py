"""Cutting a graph that holds externs into regions, which are ours and the framework's by turns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import Element, variables
from resample_ir.ir.graph import Builder, Graph, Input, Node, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Require


@dataclass(frozen=True)
class Region:
    """`graph` takes `operands` and gives `results`, which are values of the whole."""

    graph: Graph
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    dialect: str | None  # of its externs, if it is the framework's


def split(graph: Graph) -> list[Region]:
    """As few regions as the dependencies allow, in the order in which to run them.

    Nodes without operands, such as constants and params, are copied into each region that reads them.
    """
    sources = {x: node for node in graph.nodes if _is_source(node) for x in node.results}
    turns: list[tuple[str | None, list[Node]]] = []
    ready: dict[Value, int] = {}
    for node in graph.nodes:
        if _is_source(node) and set(node.results).isdisjoint(graph.outputs):
            continue
        dialect = node.op.dialect if isinstance(node.op, Extern) else None
        earliest = max((ready.get(operand, 0) for operand in node.operands), default=0)
        turn = next((n for n in range(earliest, len(turns)) if turns[n][0] == dialect), len(turns))
        if turn == len(turns):
            turns.append((dialect, []))
        turns[turn][1].append(node)
        ready.update(dict.fromkeys(node.results, turn))
    wanted = {
        x
        for turn, (_, nodes) in enumerate(turns)
        for node in nodes
        for x in node.operands
        if ready.get(x) != turn
    }
    return [_region(graph, nodes, dialect, sources, wanted | set(graph.outputs)) for dialect, nodes in turns]


def checks(graph: Graph) -> Graph:
    """Only the conditions on a graph's sizes, which no region holds."""
    return replace(
        graph, nodes=tuple(node for node in graph.nodes if isinstance(node.op, Require)), outputs=()
    )


def _is_source(node: Node) -> bool:
    return not node.operands and not isinstance(node.op, Extern) and not hasattr(node.op, "body")


def _region(
    graph: Graph, nodes: list[Node], dialect: str | None, sources: dict[Value, Node], wanted: set[Value]
) -> Region:
    builder, new, operands = Builder(), dict[Value, Value](), list[Value]()
    taken = {value.name for value in graph.inputs} | {
        getattr(node.op, "key", "") for node in sources.values()
    }

    def add(node: Node) -> None:
        arguments = [use(operand) for operand in node.operands]
        builder.origin = node.origin
        new.update(zip(node.results, builder.add_node(node.op, *arguments).results, strict=True))

    def use(value: Value) -> Value:
        if value not in new and value in sources:
            add(sources[value])
        elif value not in new:
            name = value.name if isinstance(value, Input) else f"operand{len(operands)}"
            while name in taken and not isinstance(value, Input):
                name += "_"
            new[value] = builder.input(name, value.type)
            operands.append(value)
        return new[value]

    for value in _sizing_inputs(graph) if dialect is None else ():
        use(value)
    for node in nodes:
        if not (node.results and node.results[0] in new):
            add(node)
    results = tuple(result for node in nodes for result in node.results if result in wanted)
    region = replace(builder.finish(graph.name, [new[result] for result in results]), stage=graph.stage)
    return Region(region, tuple(operands), results, dialect)


def _sizing_inputs(graph: Graph) -> Iterable[Input]:
    """Those whose lengths or values the shape expressions mention."""
    found = (x for node in graph.walk() for expr in expressions(node.op) for x in variables(expr))
    read = {x.input for x in found if isinstance(x, Element)}
    return (value for value in graph.inputs if value.name in read or not value.type.is_fixed)
