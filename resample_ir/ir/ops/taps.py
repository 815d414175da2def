"""Tap tables that a model spells out in constants: fixed filters, and gathers."""

import numpy as np

from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.indexing import Remap, check_countable
from resample_ir.ir.late.numbers import peeked
from resample_ir.ir.ops.pointwise import FLOATS, check_dtypes
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable, check_taps, compacted
from resample_ir.ir.types import Array, DType, Tensor, TensorType, fixed
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record


@record()
class BlurredAxis:
    """Output `j` weighs the positions `j * stride + k * dilation`, after the index maps in `before`."""

    axis: int
    weights: Tensor
    stride: int = 1
    dilation: int = 1
    before: tuple[Remap, ...] = ()  # a constant border holds zeros

    def size(self, length: Dim) -> Dim:
        weights = self.weights.type
        if (weights.dtype, weights.rank) != (DType.F64, 1) or weights.shape == (0,):
            raise ResampleError(f"the weights must be a vector of one or more f64, not {weights}")
        if not np.isfinite(self.weights.array).all() or min(self.stride, self.dilation) < 1:
            raise ResampleError("the weights must be finite, and stride and dilation at least 1")
        check_countable(stride=self.stride, dilation=self.dilation)
        is_empty = length == 0
        for remap in self.before:
            remap.check(length)
            length = remap.size
        size: Dim = length - self.dilation * (weights.sizes[0] - 1)
        # The gradient of a strided slice maps an empty axis to nothing.
        if not isinstance(size, Expr) and is_empty & (size != 0):
            raise ResampleError("an empty axis cannot be blurred")
        if not isinstance(size, Expr) and size < min(weights.sizes[0] - 1, 1):  # one tap may map to nothing
            raise ResampleError(f"the filter does not fit an axis of length {length}")
        return size if self.stride == 1 else (size + (self.stride - 1)) // self.stride

    def table(self, length: int) -> TapTable:
        source, size = np.arange(length), fixed(self.size(length))
        for remap in self.before:
            source = np.append(source, -1)[remap.positions(len(source))]
        weights = self.weights.array
        check_taps(size, len(weights))
        indices = source[np.arange(size)[:, None] * self.stride + np.arange(len(weights)) * self.dilation]
        indices, weights, counts = compacted(indices.clip(0), weights * (indices >= 0))
        return TapTable(indices, weights, counts, outside=weights[:, 0] == 0)


@record()
class Blur(Separable):
    """A separable filter that is the same at every position: a depthwise convolution of rank one."""

    name = "blur"
    combine = Combine.SUM

    axes: tuple[BlurredAxis, ...]

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(FLOATS, x)
        return _resized(x, self.axes)

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        return {axis.axis: axis.table(shape[axis.axis]) for axis in self.axes}


@record()
class TakenAxis:
    axis: int
    positions: Tensor  # a negative one counts from the end

    def size(self, length: Dim) -> Dim:
        if (self.positions.type.dtype, self.positions.type.rank) != (DType.I64, 1):
            raise ResampleError(f"the positions must be a vector of i64, not {self.positions.type}")
        positions = self.positions.array
        needed = max(int(positions.max(initial=-1)) + 1, -int(positions.min(initial=0)))
        if not isinstance(length, Expr) and length < needed:
            stray = positions[(positions < -peeked(length)) | (positions >= peeked(length))]
            raise ResampleError(f"index {stray[0]} is out of range for length {length}")
        return len(positions)

    def table(self, length: int) -> TapTable:
        positions: Array = self.positions.array
        ones = np.ones(len(positions), np.int64)
        return TapTable(positions[:, None] % max(length, 1), ones[:, None] * 1.0, ones, outside=ones == 0)


@record()
class Take(Separable):
    """The elements at constant positions along each of some axes."""

    name = "take"
    combine = Combine.SUM

    axes: tuple[TakenAxis, ...]

    def infer(self, x: TensorType) -> TensorType:
        return _resized(x, self.axes)

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        return {axis.axis: axis.table(shape[axis.axis]) for axis in self.axes}


def _resized(x: TensorType, axes: tuple[BlurredAxis, ...] | tuple[TakenAxis, ...]) -> TensorType:
    if not axes:
        raise ResampleError("it needs at least one axis")
    sizes = []
    for axis in axes:
        with located(f"axis {axis.axis}"):
            sizes.append((axis.axis, axis.size(x.length(axis.axis))))
    return x.resized(sizes)
