"""Constant folding."""

import math
from collections.abc import Sequence

from resample_ir.ir.attributes import expressions
from resample_ir.ir.errors import located
from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Constant, Param, Require
from resample_ir.ir.ops.views import Contiguous, Expand
from resample_ir.ir.types import Tensor

_MOST_NEW_ELEMENTS = 2**20
# A broadcast is cheaper left as a view, and a constant has no memory order.
_NEVER_FOLDED = (Constant, Param, Require, Extern, Expand, Contiguous)


def fold_constants(graph: Graph) -> Graph:
    """Evaluate the nodes whose operands are constants.

    %0 = constant {value = f32[](2.0)}
    %1 = mul %0, %0                       =>    %1 = constant {value = f32[](4.0)}
    """
    return rewrite(graph, _fold)


def _fold(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
    ops = [builder.producers[x].op for x in operands if x in builder.producers]
    arrays = [op.value.array for op in ops if isinstance(op, Constant)]
    if len(arrays) < len(operands) or isinstance(node.op, _NEVER_FOLDED) or list(expressions(node.op)):
        return None
    if math.prod(node.result.type.sizes) > sum(array.size for array in arrays) + _MOST_NEW_ELEMENTS:
        return None
    with located(node.place):
        return [builder.add(Constant(Tensor.of(result))) for result in run_op(node.op, arrays)]
