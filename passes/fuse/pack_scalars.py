"""Gathering the arithmetic on a batch of matrices into one prelude kernel."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from resample_ir.ir.expr import Dim
from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.piecewise import Concat
from resample_ir.ir.ops.pointwise import Choose, Pointwise
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import Reshape, Slice, View, element_count
from resample_ir.ir.types import DType, Tensor

_SHALLOW = 4  # ops in a row. A value that takes no more is left to fusion
_MOST_PACKED = 16


def pack_scalars(graph: Graph) -> Graph:
    """The scalars that larger tensors read become the columns of one value, and so of one kernel.

    %a = ... : f32[n]                %0 = choose %numbers, %a, %b : f32[n, 2]
    %b = ... : f32[n]          =>    %1 = slice %0 {axis = 1, size = 1}
    %2 = mul %a, %x                  %2 = mul %1, %x ...
    """
    roots = _deep_scalars(graph)
    read = {roots[x] for node in graph.nodes if _spreads(node) for x in node.operands if x in roots}
    if len(read) < 2:
        return graph
    waiting: dict[tuple[DType, Dim], dict[Value, Value]] = defaultdict(dict)  # old values, and the new
    columns: dict[Value, Value] = {}

    def pack(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        if node.results and (old := node.results[0]) in read:
            waiting[_kind(old)][old] = builder.add(node.op, *operands)
            return [waiting[_kind(old)][old]]
        for number, operand in enumerate(node.operands if _spreads(node) else ()):
            if operand in roots:
                if roots[operand] not in columns:
                    columns.update(_packed(builder, waiting.pop(_kind(operand))))
                operands[number] = builder.add(Reshape(operand.shape), columns[roots[operand]])
        return builder.add_node(node.op, *operands).results

    return rewrite(graph, pack)


def _is_scalar(value: Value) -> bool:
    """One number for each of a batch."""
    return all(length == 1 for length in value.shape[1:])


def _kind(scalar: Value) -> tuple[DType, Dim]:
    return scalar.dtype, element_count(scalar.shape)


def _spreads(node: Node) -> bool:
    return isinstance(node.op, Pointwise | View | Concat) and not _is_scalar(node.result)


def _deep_scalars(graph: Graph) -> dict[Value, Value]:
    """The scalars at the end of much arithmetic, and their views, each with the one that is computed."""
    depths: dict[Value, int] = defaultdict(int)
    roots: dict[Value, Value] = {}
    for node in graph.nodes:
        if isinstance(node.op, Pointwise | View) and _is_scalar(node.result):
            x, computes = node.operands[0], isinstance(node.op, Pointwise)
            depths[node.result] = max(depths[operand] for operand in node.operands) + computes
            if computes and depths[node.result] > _SHALLOW:
                roots[node.result] = node.result
            elif isinstance(node.op, Reshape) and x in roots:
                roots[node.result] = roots[x]
    return roots


def _packed(builder: Builder, scalars: dict[Value, Value]) -> dict[Value, Value]:
    if len(scalars) == 1:
        return scalars
    columns, values = [], [builder.add(Reshape((element_count(x.shape), 1)), x) for x in scalars.values()]
    for first in range(0, len(values), _MOST_PACKED):
        choices = values[first : first + _MOST_PACKED]
        numbers = builder.add(Constant(Tensor.of(np.arange(len(choices), dtype=np.int32))))
        table = builder.add(Choose(), numbers, *choices)
        columns += [builder.add(Slice(1, 1, k), table) for k in range(len(choices))]
    return dict(zip(scalars, columns, strict=True))
