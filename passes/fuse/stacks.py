"""Stacks whose planes are computed in one pass, and stored together."""

from collections.abc import Iterator, Mapping

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.loops.nest import MOST_UNROLLED_CHANNELS
from resample_ir.ir.ops.piecewise import Concat
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import behind_views


def is_one_pass(node: Node, producers: Mapping[Value, Node]) -> bool:
    """Whether `node` stacks a few planes that are interleaved or have an operand in common, like colours."""
    op, planes = node.op, node.operands
    if not isinstance(op, Concat) or not 1 < len(planes) <= MOST_UNROLLED_CHANNELS:
        return False
    if any(type(plane.shape[op.axis]) is not int or plane.shape[op.axis] != 1 for plane in planes):
        return False
    sources = [set(_computed_from(plane, producers)) for plane in planes]
    return op.axis == node.result.rank - 1 or len(set[Value]().union(*sources)) < sum(map(len, sources))


def _computed_from(plane: Value, producers: Mapping[Value, Node]) -> Iterator[Value]:
    """The values that pointwise ops lead back to, from behind the views that made `plane` one."""
    seen, pending = set(), [behind_views(plane, producers)]
    while pending:
        if (x := pending.pop()) not in seen and not (
            (node := producers.get(x)) and isinstance(node.op, Constant)
        ):
            seen.add(x)
            pending += node.operands if node and isinstance(node.op, Pointwise) else ()
    return iter(seen)
