"""Joining blurs, and joining takes, that work on different axes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take

_TAPS_OF_A_PASS = 8  # storing a result and loading it again costs about as much as so many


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
        if isinstance(op, Blur) and _repeats_work(axes):
            return None
        return [builder.add(replace(op, axes=axes), *producer.operands)]

    return rewrite(graph, merge)


def _repeats_work(axes: Sequence[BlurredAxis]) -> bool:
    """A kernel takes every combination of the taps on the axes outside its row, which is likely the last."""
    taps = [axis.weights.type.sizes[0] for axis in sorted(axes, key=lambda axis: axis.axis)[:-1]]
    return math.prod(taps) > sum(taps) + _TAPS_OF_A_PASS
