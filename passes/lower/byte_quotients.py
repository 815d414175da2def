"""Dividing bytes by a constant without the divider, which is the slowest unit that a pipeline needs.

    x / 255   =>   x * high + x * low

`high` is the reciprocal's first 16 bits, so its product with a byte is exact and only the sum rounds.
"""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.ops.pointwise import Cast
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import behind_views
from resample_ir.ir.types import Array, DType


def reciprocal_parts(division: Node, producers: Mapping[Value, Node]) -> Array | None:
    """The two factors, if they give the very quotient for all 256 bytes."""
    dividend, divisor = (producers.get(behind_views(x, producers)) for x in division.operands)
    if not (dividend and divisor and isinstance(dividend.op, Cast) and isinstance(divisor.op, Constant)):
        return None
    is_bytes = (dividend.operands[0].dtype, dividend.op.to) == (DType.U8, DType.F32)
    return (
        _checked_parts(divisor.op.value.array.item())
        if is_bytes and divisor.op.value.array.size == 1
        else None
    )


@lru_cache
def _checked_parts(divisor: float) -> Array | None:
    if not 2**-60 < divisor < 2**60:
        return None
    fraction, exponent = math.frexp(1 / divisor)
    high = math.ldexp(math.floor(fraction * 2**16), exponent - 16)
    parts, x = np.array([high, 1 / divisor - high], np.float32), np.arange(256, dtype=np.float32)
    return parts if parts[1] and (x * parts[0] + x * parts[1] == x / np.float32(divisor)).all() else None
