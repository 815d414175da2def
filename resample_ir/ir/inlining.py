"""Copying the nodes of one graph into another."""

from collections.abc import Mapping, Sequence
from typing import Any

from resample_ir.ir.attributes import substituted
from resample_ir.ir.cases import decided
from resample_ir.ir.expr import Expr, Symbol, equal
from resample_ir.ir.graph import Builder, Graph, Value
from resample_ir.ir.ops.sources import Constant, Param, Require
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError


def inline(
    builder: Builder, graph: Graph, operands: Sequence[Value], elements: Mapping[Expr, Any]
) -> list[Value]:
    """The outputs of `graph` for `operands`, whose shapes it takes on. Its params become constants.

    `elements` gives a number or a length for each element of an input that sets shapes.
    """
    bindings = dict(elements)
    for value, operand in zip(graph.inputs, operands, strict=True):
        pairs = list(zip(value.shape, operand.shape, strict=False))
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differs or (value.dtype, value.rank) != (operand.dtype, operand.rank):
            raise ResampleError(f"input {quote(value.name)}: expected {value.type}, got {operand.type}")
        bindings = {dim: length for dim, length in pairs if isinstance(dim, Symbol)} | bindings
    for value, operand in zip(graph.inputs, operands, strict=True):
        for axis, (dim, length) in enumerate(
            zip(substituted(value.type, bindings).shape, operand.shape, strict=True)
        ):
            if (that := equal(dim, length)) is not True:
                builder.add_node(
                    Require(that, f"input {quote(value.name)}: axis {axis} must have length {dim}")
                )
    graph = decided(graph, bindings)
    new: dict[Value, Value] = dict(zip(graph.inputs, operands, strict=True))
    for node in graph.nodes:
        op = (
            Constant(node.op.snapshot().value)
            if isinstance(node.op, Param)
            else substituted(node.op, bindings)
        )
        new.update(
            zip(node.results, builder.add_node(op, *(new[x] for x in node.operands)).results, strict=True)
        )
    return [new[output] for output in graph.outputs]
