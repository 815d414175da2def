"""What importers and passes both need to know about constants."""

import numpy as np

from resample_ir.ir.attributes import expressions
from resample_ir.ir.graph import Op
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param, Require
from resample_ir.ir.types import Array


def is_foldable(op: Op) -> bool:
    """Whether its one result is constant when its operands are."""
    return not isinstance(op, Param | Require | Extern) and next(expressions(op), None) is None


def unbroadcast(array: Array) -> Array:
    """`array` with length 1 on each axis along which its bits never change."""
    for axis, length in enumerate(array.shape):
        bits = array.view(f"u{array.itemsize}")
        if length > 1 and (bits == bits.take([0], axis)).all():
            array = np.take(array, [0], axis)
    return array
