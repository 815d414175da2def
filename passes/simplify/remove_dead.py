"""Dead-code elimination."""

from dataclasses import replace

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import found_lengths
from resample_ir.ir.ops.sources import Param, Require


def remove_dead(graph: Graph) -> Graph:
    """Drop the nodes that no output needs. Params stay, as the interface, and so do checks that can fail."""
    needed, kept = {*graph.outputs, *found_lengths(graph).values()}, []  # a length may be all that is read
    for node in reversed(graph.nodes):
        if isinstance(node.op, Require) and node.op.that is True:
            continue
        if isinstance(node.op, Param) or not node.results or not needed.isdisjoint(node.results):
            needed.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
