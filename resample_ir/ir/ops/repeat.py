"""Planes of half the resolution, such as the chroma of a video frame, read at the full one."""

import numpy as np

from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.graph import TensorOp
from resample_ir.ir.ops.pointwise import BITS, check_dtypes
from resample_ir.ir.types import Array, TensorType, fixed
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Repeat(TensorOp):
    """Position `j` of each of `axes` reads position `j // 2`. Unlike a resize, it can run inside one."""

    name = "repeat"

    axes: tuple[int, ...]
    sizes: tuple[Dim, ...]

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(BITS, x)
        if len(self.axes) != len(self.sizes):
            raise ResampleError(f"it has {len(self.axes)} axes, but {len(self.sizes)} sizes")
        for axis, size in zip(self.axes, self.sizes, strict=True):
            half, length = (size + 1) // 2, x.length(axis)
            if not (isinstance(half, Expr) or isinstance(length, Expr)) and half != length:
                raise ResampleError(f"size {size} needs length {half} on axis {axis} of {x}")
        return x.resized(zip(self.axes, self.sizes, strict=True))

    def evaluate(self, x: Array) -> Array:
        for axis, size in zip(self.axes, self.sizes, strict=True):
            x = x.take(np.arange(fixed(size)) // 2, axis)
        return x
