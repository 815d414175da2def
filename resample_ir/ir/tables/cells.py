"""The overlap filter: each output has a cell of the source, and weighs pixels by how much they lie in it.

The formulas serve NumPy arrays and LLVM values alike.
"""

import math
from typing import Any, NamedTuple

from resample_ir.ir.late.maths import least
from resample_ir.ir.tables.filters import Maths
from resample_ir.ir.tables.recipes import Arith, Edge

_SLIVER = 1e-3  # with exact cells, an overlap up to this counts for nothing


def most_overlaps(arith: Any, step: Any, length: Any) -> Any:
    """Rounding its ends to f32 can make a cell touch one more pixel."""
    return least(math.ceil(step) + 1 + (arith is Arith.F32), length)


class Cells(NamedTuple):
    begin: Any
    end: Any
    divisor: Any
    last_pixel: Any
    sliver: float
    maths: Maths

    @staticmethod
    def of(j: Any, step: Any, length: Any, arith: Any, edge: Edge, maths: Maths) -> "Cells":
        """Those of outputs `j`. One that lies past the end reads the last pixel."""
        where = maths.where
        rounded, sliver = (maths.to_f32, 0) if arith is Arith.F32 else (lambda x: x, _SLIVER)
        start = rounded(j * (step := rounded(step)))
        begin = where(start < length - sliver, start, length - 1)
        if arith is Arith.F32 and edge is Edge.CLAMP:
            # TensorFlow divides by the step and not by the rounded cell, unless that is within one pixel.
            end, pixel = rounded((j + 1) * step), maths.floor(begin)
            is_within = (pixel < begin) & (end < pixel + 1)
            return Cells(
                begin, end, where(is_within & (begin < end), end - begin, step), length - 1, sliver, maths
            )
        end = where(rounded(begin + step) < length, rounded(begin + step), length)
        return Cells(begin, end, where(end > begin, end - begin, 1), length - 1, sliver, maths)

    def weights_at(self, pixel: Any) -> Any:
        """The last pixel reaches to the end of any cell."""
        where = self.maths.where
        stop = where((pixel + 1 < self.end) & (pixel < self.last_pixel), pixel + 1, self.end)
        overlap = stop - where(pixel > self.begin, pixel, self.begin)
        return where((overlap > self.sliver) & (pixel <= self.last_pixel), overlap, 0) / self.divisor
