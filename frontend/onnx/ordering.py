"""Putting nodes in an order in which each follows the nodes that it reads."""

from collections.abc import Callable, Sequence

from onnx import NodeProto

from resample_ir.frontend.onnx.subgraphs import captured, nested_nodes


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


def upstream_of(nodes: Sequence[NodeProto], is_wanted: Callable[[NodeProto], bool]) -> set[str]:
    """The names of the values that a wanted node depends on. It may be in a body."""
    names: set[str] = set()
    for node in (nodes[index] for index in reversed(execution_order(nodes))):
        if not names.isdisjoint(node.output) or any(map(is_wanted, nested_nodes([node]))):
            names.update(filter(None, (*node.input, *captured(node))))
    return names
