"""Writing to positions that are data."""

import math

import numpy as np

from resample_ir.ir.graph import TensorOp
from resample_ir.ir.late.maths import all_of, any_of
from resample_ir.ir.ops.adjoints import Spread
from resample_ir.ir.ops.pointwise import broadcast_shapes, check_dtypes
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import Array, DType, Shape, TensorType, fixed, format_shape
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


@record()
class Scatter(TensorOp):
    """Zeros of `shape`, with each value of the first operand at the position that the second gives.

    The first `batch_axes` axes are shared, and positions count in row-major order over the others.
    Of two values for one position the later stays, unless they `accumulate`. A position out of range is
    moved to the nearer end; put it through `bounded` to refuse it.

    A max pool's gradient states that pool's `windows`, one for each other axis. Each value that is not zero
    then has its position in its own window, and so a GPU can gather the values instead.
    """

    name = "scatter"
    arity = 2

    shape: Shape
    batch_axes: int = 0
    accumulate: bool = False
    windows: tuple[Window, ...] = ()

    @property
    def as_spread(self) -> Spread:
        """Its tables say which values may land on each position."""
        return Spread(Pool(Combine.SUM, self.windows), self.shape, unweighted=True)

    def infer(self, values: TensorType, positions: TensorType) -> TensorType:
        check_dtypes((DType.I64,), positions)
        if self.accumulate:
            check_dtypes((DType.F32, DType.F64), values)
        batch, result = self.batch_axes, TensorType(values.dtype, self.shape)
        if not 0 <= batch < min(values.rank, result.rank) or positions.rank != values.rank:
            raise ResampleError(f"{values}, {positions} and {result} cannot share {batch} batch axes")
        if self.windows:
            if not self.accumulate or [x.axis for x in self.windows] != list(range(batch, result.rank)):
                raise ResampleError(
                    "with windows it must accumulate, and have one for each axis after the batch"
                )
            self.as_spread.infer(values)
        broadcast_shapes(values.shape, positions.shape)
        if all(x.is_fixed for x in (values, positions, result)):
            if positions.shape != values.shape or values.shape[:batch] != self.shape[:batch]:
                raise ResampleError(f"{values} at {positions} do not fit {format_shape(self.shape)}")
            if any_of(n == 0 for n in self.shape) & all_of(n != 0 for n in values.shape):
                raise ResampleError(f"{result} has no room for {values}")
        return result

    def _check_windows(self, values: Array, positions: Array, shape: tuple[int, ...]) -> None:
        """A GPU would lose a value that lies outside its window, and a CPU would not."""
        plane, outputs = shape[self.batch_axes :], np.nonzero(values)
        at = np.unravel_index(positions[outputs].clip(0, math.prod(plane) - 1), plane)
        for axis, table in self.as_spread.of.tables(shape).items():
            own = outputs[axis]
            is_tap = table.indices[own] == at[axis - self.batch_axes][:, None]
            if (table.outside[own] | ~is_tap.any(axis=1)).any():
                raise ResampleError(f"a value that is not zero lies outside its window on axis {axis}")

    def evaluate(self, values: Array, positions: Array) -> Array:
        result = np.zeros(tuple(map(fixed, self.shape)), values.dtype)
        if values.size:
            planes = result.reshape(math.prod(values.shape[: self.batch_axes]), -1)
            at = positions.reshape(len(planes), -1).clip(0, planes.shape[1] - 1)
            if self.windows:
                self._check_windows(values, positions, result.shape)
            if self.accumulate:
                np.add.at(planes, (np.arange(len(planes))[:, None], at), values.reshape(at.shape))
            else:
                np.put_along_axis(planes, at, values.reshape(at.shape), axis=1)
        return result
