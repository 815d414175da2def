"""Ops whose result is put together from pieces along one axis."""

import numpy as np

from resample_ir.ir.expr import Dim, Expr, Scalar
from resample_ir.ir.graph import TensorOp
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.pointwise import ANY_TYPE, check_dtypes, distinct_lengths
from resample_ir.ir.sums import total
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Pad(TensorOp):
    """Extends one axis. A negative amount crops that end; borders still come from the whole operand."""

    name = "pad"

    axis: int
    before: Dim = 0
    after: Dim = 0
    border: Border = Border.CONSTANT
    fill: Scalar = 0

    def remap(self, length: Dim) -> Remap:
        return Remap(total(length, self.before, self.after), -self.before, border=self.border)

    def infer(self, x: TensorType) -> TensorType:
        if self.border is not Border.CONSTANT and self.fill != 0:
            raise ResampleError(f"a fill needs the constant border, not {self.border}")
        if not isinstance(self.fill, Expr):
            x.dtype.checked(self.fill)
        remap = self.remap(x.length(self.axis))
        remap.check(x.shape[self.axis])
        return x.resized([(self.axis, remap.size)])

    def evaluate(self, x: Array) -> Array:
        assert not isinstance(self.fill, Expr)
        length = x.shape[self.axis]
        # Position -1 is then the fill.
        slab = (*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :])
        extended = np.concatenate([x, np.full(slab, DType.of(x.dtype).scalar(self.fill))], self.axis)
        return extended.take(self.remap(length).positions(length), self.axis)


@record()
class Concat(TensorOp):
    name = "concat"
    arity = None

    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        if not operands:
            raise ResampleError("it needs at least one operand")
        dtype = check_dtypes(ANY_TYPE, *operands)
        mismatch = ResampleError(f"{' and '.join(map(str, operands))} may differ only on axis {self.axis}")
        if len({x.rank for x in operands}) > 1:
            raise mismatch
        joined: Dim = total(*(x.length(self.axis) for x in operands))
        shape = []
        for axis, dims in enumerate(zip(*(x.shape for x in operands), strict=True)):
            known = [] if axis == self.axis else distinct_lengths(dims)
            if len(known) > 1:
                raise mismatch
            shape.append(joined if axis == self.axis else known.pop() if known else dims[0])
        return TensorType(dtype, tuple(shape))

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)
