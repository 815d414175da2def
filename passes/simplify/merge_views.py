"""Removal of the views and casts that cancel or do nothing."""

from collections.abc import Sequence

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.pointwise import Cast
from resample_ir.ir.ops.views import Contiguous, Detach, Expand, Reshape, Slice, Transpose


def merge_views(graph: Graph) -> Graph:
    """Merge each run of transposes, and of reshapes, and drop what then changes nothing.

    %0 = transpose %x {perm = [0, 3, 1, 2]}
    %1 = transpose %0 {perm = [0, 2, 3, 1]}
    %2 = neg %1                                =>    %2 = neg %x
    """
    return rewrite(graph, _merge)


def _merge(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
    op = node.op
    if (
        op == Contiguous()
        and (reshape := builder.producers.get(operands[0]))
        and isinstance(reshape.op, Reshape)
    ):
        # A reshape keeps C order, and may have to end its kernel: after it, this would be a copy.
        return [builder.add(reshape.op, builder.add(op, *reshape.operands))]
    if not isinstance(op, Transpose | Reshape | Expand | Slice | Cast | Detach):
        return None
    (x,) = operands
    if producer := builder.producers.get(x):
        match producer.op, op:
            case Transpose(first), Transpose(second):
                op, x = Transpose(tuple(first[axis] for axis in second)), producer.operands[0]
            case Reshape(), Reshape():
                x = producer.operands[0]
    match op:
        case Transpose(perm):
            changes = perm != tuple(range(x.rank))
        case Slice(axis, size, start, step):
            changes = (size, start, step) != (x.shape[axis], 0, 1)
        case _:
            changes = node.result.type != x.type
    return [builder.add(op, x) if changes else x]
