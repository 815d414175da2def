"""Finding the steps by which floats become pixels, which most processors take in two or three instructions.

%1 = round %0
%2 = max %1, 0
%3 = min %2, 255
%4 = cast %3 {to = u8}    =>    quantize %0 {rounds, clips}
"""

from collections.abc import Mapping

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.loops.nest import Quantize
from resample_ir.ir.ops.pointwise import Max, Min, Round
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.types import DType

_PIXEL_TYPES = (DType.U8, DType.I8, DType.U16, DType.I16)


def quantizing(cast: Node, producers: Mapping[Value, Node]) -> tuple[Quantize, Value] | None:
    """What `cast` and the nodes before it do, and the floats that they do it to."""
    (x,), dtype = cast.operands, cast.result.dtype
    if x.dtype is not DType.F32 or dtype not in _PIXEL_TYPES:
        return None

    def is_bound(node: Node, limit: float) -> bool:
        bound = producers.get(node.operands[1])
        return bool(bound and isinstance(bound.op, Constant) and (bound.op.value.array == limit).all())

    # Rounding and clamping to whole numbers may come in any order.
    left, found = dict(zip((Max, Min, Round), (*dtype.limits, None), strict=True)), None
    while (node := producers.get(x)) and type(node.op) in left:
        if (limit := left.pop(type(node.op))) is not None and not is_bound(node, limit):
            break
        x = node.operands[0]
        if (Max in left) == (Min in left):
            found = Quantize(rounds=Round not in left, clips=Max not in left), x
    return found
