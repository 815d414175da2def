"""Joining blurs, and joining takes, that work on different axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.taps import Blur, Take


def merge_tables(graph: Graph) -> Graph:
    """One kernel holds only one separable op, but that may have a table on every axis.

    %0 = blur %x {axes = [{axis = 3, ...}]}
    %1 = blur %0 {axes = [{axis = 2, ...}]}    =>    %1 = blur %x {axes = [{axis = 3, ...}, {axis = 2, ...}]}
    """
    uses = graph.use_counts()

    def merge(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        op = node.op
        if not isinstance(op, Blur | Take):
            return None
        # A half type would be rounded between two blurs. Taking twice costs nothing, so it may be repeated.
        exact = node.result.dtype is node.result.dtype.computed_as
        if isinstance(op, Blur) and not (exact and uses[node.operands[0]] == 1):
            return None
        producer = builder.producers.get(operands[0])
        if not (producer and isinstance(producer.op, Blur | Take) and type(producer.op) is type(op)):
            return None
        axes: Any = (*producer.op.axes, *op.axes)
        if len({axis.axis for axis in axes}) < len(axes):
            return None
        return [builder.add(replace(op, axes=axes), *producer.operands)]

    return rewrite(graph, merge)
