"""Pooling: sums and maxima over windows."""

from enum import StrEnum

import numpy as np

from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.graph import Op
from resample_ir.ir.indexing import check_countable
from resample_ir.ir.ops.pointwise import FLOATS, check_dtypes
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable, adaptive_windows, check_taps, compacted
from resample_ir.ir.types import Array, DType, TensorType, fixed
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record


class Divisor(StrEnum):
    """Which taps an average counts."""

    INSIDE = "inside"  # those in the source
    PADDED = "padded"  # those in the source or its padding, but not those that hang over the padding's end


@record()
class Window:
    """Output `j` of `size` reads the `taps` positions `j * stride - before + k * dilation`.

    Without `taps` the windows adapt to the lengths: [floor(j n / m), ceil((j + 1) n / m)).
    """

    axis: int
    size: Dim
    taps: Dim | None = None
    stride: Dim = 1
    dilation: Dim = 1
    before: Dim = 0
    after: Dim = 0

    def check(self) -> None:
        if self.taps is None and self != Window(self.axis, self.size):
            raise ResampleError("an adaptive window has no stride, dilation or padding")
        for name in ("taps", "stride", "dilation"):
            if not isinstance(value := getattr(self, name), Expr | None) and value < 1:
                raise ResampleError(f"{name} must be at least 1, not {value}")
        check_countable(stride=self.stride, dilation=self.dilation, padding=self.before)
        if not isinstance(self.taps, Expr | None):
            last = (self.size - 1) * self.stride + (self.taps - 1) * self.dilation - self.before
            check_countable(last_position=last, size_in_bytes=8 * self.size * self.taps)

    def table(self, length: int, divisor: Divisor | None) -> TapTable:
        size = fixed(self.size)
        if self.taps is None:
            indices, inside = adaptive_windows(size, length)
            counted = inside
        else:
            check_taps(size, fixed(self.taps))
            starts = np.arange(size)[:, None] * fixed(self.stride) - fixed(self.before)
            indices = starts + np.arange(fixed(self.taps)) * fixed(self.dilation)
            inside = (indices >= 0) & (indices < length)
            counted = indices < length + fixed(self.after) if divisor is Divisor.PADDED else inside
        weights = inside / (np.maximum(counted.sum(axis=1, keepdims=True), 1) if divisor else 1)
        return TapTable(
            *compacted(indices.clip(0, length - 1), weights), outside=np.asarray(~inside.any(axis=1))
        )


@record()
class Pool(Separable):
    """Combines the part of each window that lies in the source. With a `divisor`, a sum is an average.

    NaN wins a maximum. `argmax` counts in row-major order over the pooled axes, and gives the first of
    equal maxima but the last NaN. A window that misses the source gives 0, or for `max` the lowest value.
    """

    name = "pool"

    combine: Combine
    axes: tuple[Window, ...]
    divisor: Divisor | None = None

    def infer(self, x: TensorType) -> TensorType:
        if self.combine is Combine.SUM:
            check_dtypes(FLOATS, x)
        elif self.divisor:
            raise ResampleError(f"divisor has no meaning for {self.combine}")
        if not self.axes:
            raise ResampleError("it needs at least one axis")
        for window in self.axes:
            with located(f"axis {window.axis}"):
                window.check()
                # The gradient of a length of 1 that was broadcast to 0 is such a sum.
                sums_all = self.combine is Combine.SUM and not self.divisor and window.taps is None
                may_miss = sums_all or isinstance(window.size, Expr)
                if (x.length(window.axis) == 0) & (not may_miss and window.size > 0):
                    raise ResampleError("an empty axis cannot be pooled")
        shape = x.resized((window.axis, window.size) for window in self.axes).shape
        return TensorType(DType.I64 if self.combine is Combine.ARGMAX else x.dtype, shape)

    def is_placed_by(self, other: Op) -> bool:
        """Whether this is a maximum, and `other` finds its positions if it is given the same operand."""
        return self.combine is Combine.MAX and other == Pool(Combine.ARGMAX, self.axes)

    def tables(self, shape: tuple[int, ...]) -> dict[int, TapTable]:
        windows = sorted(self.axes, key=lambda window: window.axis)
        return {window.axis: window.table(shape[window.axis], self.divisor) for window in windows}

    def outside_value(self, dtype: DType) -> Array:
        return dtype.scalar(dtype.limits[0] if self.combine is Combine.MAX else 0)
