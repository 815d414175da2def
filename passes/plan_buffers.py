"""Buffer planning: intermediate results share memory once they are dead."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.kernel import Kernel


def plan_buffers(graph: Graph) -> Graph:
    """Give each stored intermediate the lowest free `slot`, and check the slots that are given.

    %0 = kernel %x {slot = 0}
    %1 = kernel %0 {slot = 1}
    %2 = kernel %1 {slot = 0}
    """
    outputs, last_reader = set(graph.handed_over()), _last_readers(graph)
    holders: dict[int, Value] = {}

    def place(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        op = node.op
        if not isinstance(op, Kernel):
            return None
        if node.result in outputs or op.layout is None:
            if op.slot is not None:
                raise ResampleError(f"{node.place}: only a stored intermediate has a slot")
        else:
            slot = next(n for n in count() if n not in holders) if op.slot is None else op.slot
            if slot in holders:
                raise ResampleError(f"{node.place}: slot {slot} still holds a value that is needed")
            holders[slot] = node.result
            op = replace(op, slot=slot)
        for slot in [slot for slot, value in holders.items() if last_reader[value] is node]:
            del holders[slot]
        return [builder.add(op, *operands)]

    return rewrite(graph, place)


def _last_readers(graph: Graph) -> dict[Value, Node]:
    """The last node that touches each value's memory, also through kernels that are only views."""
    owners: dict[Value, Value] = {}
    readers: dict[Value, Node] = {}
    for node in graph.nodes:
        memory = [owners.get(operand, operand) for operand in node.operands]
        readers.update(dict.fromkeys([*memory, *node.results], node))
        if isinstance(node.op, Kernel) and node.op.layout is None:
            owners[node.result] = memory[0]
    return readers
