"""Putting nodes in an order in which each follows the nodes that it reads."""

from collections.abc import Sequence

from onnx import NodeProto

from resample_ir.frontend.onnx.subgraphs import captured


def execution_order(nodes: Sequence[NodeProto]) -> list[int]:
    """The nodes' positions, unchanged if they are in order already.

    A cycle is cut somewhere, which leaves one of its nodes ahead of a value that it reads.
    """
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    entered, order = set(), []
    pending = [(index, False) for index in reversed(range(len(nodes)))]
    while pending:
        index, inputs_placed = pending.pop()
        if inputs_placed:
            order.append(index)
        elif index not in entered:
            entered.add(index)
            pending.append((index, True))
            read = [*nodes[index].input, *captured(nodes[index])]
            pending += [(producers[name], False) for name in reversed(read) if name in producers]
    return order
