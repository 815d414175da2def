"""Constant folding."""

import math
from collections.abc import Sequence

from resample_ir.ir.folding import is_foldable
from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops.pointwise import Pointwise, Where
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import Contiguous, Expand, behind_views
from resample_ir.ir.types import Array, Tensor
from resample_ir.support.errors import located

_MOST_NEW_ELEMENTS = 2**20
# A broadcast is cheaper left as a view, and a constant has no memory order.
_NEVER_FOLDED = (Constant, Expand, Contiguous)


def fold_constants(graph: Graph) -> Graph:
    """Evaluate the nodes whose operands are constants.

    %0 = constant {value = f32[](2.0)}
    %1 = mul %0, %0                       =>    %1 = constant {value = f32[](4.0)}
    """
    return rewrite(graph, _fold)


def _fold(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
    if isinstance(node.op, Where) and (condition := _uniform(builder, operands[0])) is not None:
        return [builder.add(Expand(node.result.shape), operands[1 if condition else 2])]
    if isinstance(node.op, Pointwise) and node.result.rank:
        scalars = [scalar for x in operands if (scalar := _uniform(builder, x)) is not None]
        if len(scalars) == len(operands) and 0 not in node.result.shape:
            with located(node.place):
                result = Constant(Tensor.of(run_op(node.op, scalars)[0]))
            return [builder.add(Expand(node.result.shape), builder.add(result))]
    ops = [builder.producers[x].op for x in operands if x in builder.producers]
    arrays = [op.value.array for op in ops if isinstance(op, Constant)]
    if len(arrays) < len(operands) or isinstance(node.op, _NEVER_FOLDED) or not is_foldable(node.op):
        return None
    if math.prod(node.result.type.sizes) > sum(array.size for array in arrays) + _MOST_NEW_ELEMENTS:
        return None
    with located(node.place):
        return [builder.add(Constant(Tensor.of(result))) for result in run_op(node.op, arrays)]


def _uniform(builder: Builder, value: Value) -> Array | None:
    """The one constant that all of `value` is a view of."""
    node = builder.producers.get(behind_views(value, builder.producers))
    if node and isinstance(node.op, Constant) and node.op.value.array.size == 1:
        return node.op.value.array.reshape(())
    return None
