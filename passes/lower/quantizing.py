"""Finding the steps by which floats become pixels, which most processors take in two or three instructions.

%1 = round %0
%2 = max %1, 0
%3 = min %2, 255
%4 = cast %3 {to = u8}    =>    quantize %0 {rounds, clips}
"""

from collections.abc import Mapping

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.loops.program import Quantize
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
    limits: dict[type, float] = dict(zip((Max, Min), dtype.limits, strict=True))
    passed, found = set[type](), None
    while (node := producers.get(x)) and (kind := type(node.op)) in {Max, Min, Round} - passed:
        if kind in limits and not is_bound(node, limits[kind]):
            break
        x = node.operands[0]
        passed.add(kind)
        if (Max in passed) == (Min in passed):  # it has both bounds, or neither
            found = Quantize(rounds=Round in passed, clips=Max in passed), x
    return found
