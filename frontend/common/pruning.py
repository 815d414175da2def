"""Dropping what an importer made and nothing reads, such as an operator's unused results."""

from dataclasses import replace

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import found_lengths, symbols


def without_dead_nodes(graph: Graph) -> Graph:
    """Unlike the pass it drops params too, since the interface is not settled yet."""
    live, kept = set(graph.outputs), []
    found = found_lengths(graph)
    for node in reversed(graph.nodes):
        if not node.results or not live.isdisjoint(node.results):
            live.update(node.operands)
            live.update(found[x] for x in (symbols(node.op) if found else ()) if x in found)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
