"""Dead-code elimination."""

from dataclasses import replace

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.sources import Param, Require


def remove_dead(graph: Graph) -> Graph:
    """Drop the nodes that no output needs. Params and requirements stay: they are the interface."""
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if isinstance(node.op, Param | Require) or not needed.isdisjoint(node.results):
            needed.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
