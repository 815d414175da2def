"""The cubic spline through an image's pixels, which is scipy's order 3.

It is a sum of B-splines, whose heights scipy finds with a recursive prefilter. That filter's response falls
by a factor of 3.7 with each pixel, so to the precision of any type it is a finite table.
"""

import math
from collections.abc import Sequence

import numpy as np

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.tables.filters import SPLINE_POLE
from resample_ir.ir.types import DType, Tensor


def spline_lobes(dtype: DType) -> int:
    """How many pixels on each side count, for an image of `dtype`.

    Those beyond 12 weigh 2e-7 in all, beyond 16 1e-9, and beyond 24 3e-14.
    """
    if dtype.is_float and dtype is not DType.F64:
        return 12
    return 16 if dtype.itemsize <= 2 else 24


def spline_coefficients(
    emit: Emitter, x: Value, axes: Sequence[int], lobes: int, border: Border, margin: int = 0
) -> Value:
    """The heights of the B-splines on `x` and `margin` copies of its end pixels, with `border` beyond."""
    response = math.sqrt(3) * SPLINE_POLE ** np.abs(np.arange(-lobes, lobes + 1))
    weights = Tensor.of(response / response.sum())
    for axis in sorted(axes, reverse=True):
        length = x.shape[axis] + 2 * margin
        widened = [Remap(length, -margin, border=Border.EDGE)] if margin else []
        continued = Remap(length + 2 * lobes, -lobes, border=border)
        x = emit.add(Blur((BlurredAxis(axis, weights, before=(*widened, continued)),)), x)
    return x
