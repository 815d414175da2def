"""Cutting a graph that holds externs into regions, which are ours and the framework's by turns."""

from dataclasses import replace

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import Element, Symbol, variables
from resample_ir.ir.graph import Builder, Graph, Input, Node, Value
from resample_ir.ir.ops.extern import Extern, axis_symbols, found_lengths, needed_symbols, symbols
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.types import DType, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Region:
    """`graph` takes `operands` and gives `results`, which are values of the whole.

    After those it takes an empty array of shape `(0, n)` for each of `lengths`, which no operand tells it.
    """

    graph: Graph
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    dialect: str | None  # of its externs, if it is the framework's
    lengths: tuple[Symbol, ...]


def split(graph: Graph) -> list[Region]:
    """As few regions as the dependencies allow, in the order in which to run them.

    Nodes without operands, such as constants and params, are copied into each region that reads them.
    So are inline externs, into the regions of their framework.
    """
    sources = {x: node for node in graph.nodes if _is_source(node) for x in node.results}
    outputs, found = set(graph.outputs), found_lengths(graph)
    ours = (node for node in graph.nodes if not isinstance(node.op, Extern))
    exported = {*outputs, *found.values(), *(x for node in ours for x in node.operands)}
    turns: list[tuple[str | None, list[Node]]] = []
    ready: dict[Value, int] = {}
    copyable: dict[Value, int] = {}  # the first turn that could compute an inline extern's result
    awaited = {x for node in checks(graph).nodes for x in needed_symbols(node) if x in found}
    for node in graph.nodes:
        if _is_source(node) and outputs.isdisjoint(node.results):
            continue
        dialect = node.op.dialect if isinstance(node.op, Extern) else None
        copied = (node, *(sources[x] for x in node.operands if x in sources)) if found else ()
        lengths = {x for part in copied for x in needed_symbols(part) if x in found}
        if early := [x for x in lengths if found[x] not in ready]:
            raise ResampleError(
                f'{node.place}: it uses "{early[0]}" before the extern that finds that length'
            )
        awaited |= lengths
        made = (copyable[x] if dialect and x in copyable else ready.get(x, 0) for x in node.operands)
        earliest = max([0, *made, *(ready[found[x]] + 1 for x in lengths)])
        if _is_inline(node):
            copyable.update(dict.fromkeys(node.results, earliest))
            if exported.isdisjoint(node.results):
                continue
        turn = next((n for n in range(earliest, len(turns)) if turns[n][0] == dialect), len(turns))
        if turn == len(turns):
            turns.append((dialect, []))
        turns[turn][1].append(node)
        ready.update(dict.fromkeys(node.results, turn))
    turns = [(dialect, _with_copies(graph, nodes) if dialect else nodes) for dialect, nodes in turns]
    wanted = outputs.union(*(_read_from_outside(nodes) for _, nodes in turns))
    # A length is read off a result that leaves its region anyway, if there is one.
    told = {(symbol, ready.get(x)) for x in wanted for symbol in axis_symbols(x)}
    wanted |= {found[x] for x in awaited if (x, ready[found[x]]) not in told}
    taken = {x.name for x in graph.inputs} | {getattr(node.op, "key", "") for node in sources.values()}
    return [
        _region(graph, nodes, dialect, sources, {x for x in wanted if ready.get(x) == turn}, taken)
        for turn, (dialect, nodes) in enumerate(turns)
    ]


def checks(graph: Graph) -> Graph:
    """Only the conditions on a graph's sizes, which no region holds."""
    return replace(
        graph, nodes=tuple(node for node in graph.nodes if isinstance(node.op, Require)), outputs=()
    )


def _is_source(node: Node) -> bool:
    return not node.operands and not isinstance(node.op, Extern) and not hasattr(node.op, "body")


def _is_inline(node: Node) -> bool:
    return isinstance(node.op, Extern) and node.op.inline


def _with_copies(graph: Graph, nodes: list[Node]) -> list[Node]:
    """`nodes`, and the inline externs that they read."""
    own, read, kept = set(nodes), set[Value](), []
    for node in reversed(graph.nodes):
        if node in own or (_is_inline(node) and not read.isdisjoint(node.results)):
            read.update(node.operands)
            kept.append(node)
    return kept[::-1]


def _read_from_outside(nodes: list[Node]) -> set[Value]:
    return {x for node in nodes for x in node.operands} - {x for node in nodes for x in node.results}


def _region(
    graph: Graph,
    nodes: list[Node],
    dialect: str | None,
    sources: dict[Value, Node],
    wanted: set[Value],
    taken: set[str],
) -> Region:
    builder, new, operands = Builder(), dict[Value, Value](), list[Value]()

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    def add(node: Node) -> None:
        arguments = [use(operand) for operand in node.operands]
        builder.origin = node.origin
        new.update(zip(node.results, builder.add_node(node.op, *arguments).results, strict=True))

    def use(value: Value) -> Value:
        if value not in new and value in sources:
            add(sources[value])
        elif value not in new:
            name = value.name if isinstance(value, Input) else unused(f"operand{len(operands)}")
            new[value] = builder.input(name, value.type)
            operands.append(value)
        return new[value]

    for node in nodes:
        if not (node.results and node.results[0] in new):
            add(node)
    lengths: list[Symbol] = []
    if dialect is None:
        walked = builder.finish(graph.name, ()).walk()
        attributes = (*(node.op for node in walked), *(value.type for value in builder.inputs))
        read = {
            x.input for expr in expressions(attributes) for x in variables(expr) if isinstance(x, Element)
        }
        for value in graph.inputs:
            if value.name in read:
                use(value)
        lengths = sorted(symbols(attributes).difference(*map(axis_symbols, operands)), key=str)
        for symbol in lengths:
            builder.input(unused(f"length of {symbol}"), TensorType(DType.BOOL, (0, symbol)))
    results = tuple(result for node in nodes for result in node.results if result in wanted)
    region = replace(builder.finish(graph.name, [new[result] for result in results]), stage=graph.stage)
    return Region(region, tuple(operands), results, dialect, tuple(lengths))
