"""Buffer planning: intermediate results share memory once they are dead."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.support.errors import ResampleError


def plan_buffers(graph: Graph) -> Graph:
    """Give each stored intermediate the lowest free `slot`, and check the slots that are given.

    %0 = kernel %x {slot = 0}
    %1 = kernel %0 {slot = 1}
    %2 = kernel %1 {slot = 0}
    """
    outputs, slots = set(graph.handed_over()), _Slots()
    last_reader, freed_after = _last_readers(graph), defaultdict[Node, list[int]](list)

    def place(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        op = node.op
        if not isinstance(op, Kernel):
            return None
        stored = [x for x in node.results if x not in outputs and op.layout is not None]
        chosen = dict(zip(node.results, op.slots, strict=True))
        if any(slot is not None and x not in stored for x, slot in chosen.items()):
            raise ResampleError(f"{node.place}: only a stored intermediate has a slot")
        # The slots that are given come first, so that no other result takes one of them.
        for result in sorted(stored, key=lambda x: chosen[x] is None):
            if (slot := chosen[result]) in slots.held:
                raise ResampleError(f"{node.place}: slot {slot} still holds a value that is needed")
            chosen[result] = slot = slots.lowest_free() if slot is None else slot
            slots.held.add(slot)
            freed_after[last_reader[result]].append(slot)
        for slot in freed_after.pop(node, ()):
            slots.free(slot)
        return builder.add_node(op.with_slots(list(chosen.values())), *operands).results

    return rewrite(graph, place)


class _Slots:
    def __init__(self) -> None:
        self.held: set[int] = set()
        self._freed: list[int] = []  # a heap, of those below `_untried`
        self._untried = 0

    def lowest_free(self) -> int:
        while self._freed:
            if (slot := heappop(self._freed)) not in self.held:
                return slot
        slot = next(n for n in count(self._untried) if n not in self.held)
        self._untried = slot + 1
        return slot

    def free(self, slot: int) -> None:
        self.held.remove(slot)
        if 0 <= slot < self._untried:
            heappush(self._freed, slot)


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
