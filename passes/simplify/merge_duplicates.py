"""Common-subexpression elimination."""

from collections.abc import Hashable, Sequence

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.extern import Extern


def merge_duplicates(graph: Graph) -> Graph:
    """Compute each value once.

    %0 = neg %x
    %1 = neg %x
    %2 = add %0, %1    =>    %2 = add %0, %0
    """
    known: dict[Hashable, Sequence[Value]] = {}

    def merge(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        if isinstance(node.op, Extern):  # it may be random
            return None
        # The repr tells apart attributes that compare equal, such as 0.0 and -0.0.
        key = (node.op, repr(node.op), *operands)
        if key not in known:
            known[key] = builder.add_node(node.op, *operands).results
        return known[key]

    return rewrite(graph, merge)
