"""The convolutions that are tap tables: depthwise ones with one constant, separable filter."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal
from resample_ir.ir.graph import Value
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.pointwise import Add
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.types import Array, DType, Tensor
from resample_ir.support.errors import ResampleError

# How far, in all, the weights may lie from the product of their factors: a few of their own roundings.
_SLACK = {DType.F64: 2.0**-49, DType.F32: 2.0**-20, DType.F16: 2.0**-10, DType.BF16: 2.0**-7}
_NOT_A_BLUR = "only a depthwise convolution with one constant, separable filter is compiled"


def filter_factors(emit: Emitter, weight: Value, groups: Dim) -> list[Array]:
    """The filter along each spatial axis."""
    filters = emit.known(weight) if weight.rank > 2 and weight.shape[:2] == (groups, 1) else None
    if filters is None or not (filters.size and weight.dtype.is_float and (filters == filters[0]).all()):
        raise ResampleError(_NOT_A_BLUR)
    whole = filters[0, 0].astype(np.float64)
    peak = np.unravel_index(np.abs(whole).argmax(), whole.shape)
    if not 0 < abs(whole[peak]) < np.inf:
        raise ResampleError(_NOT_A_BLUR)
    factors = [
        whole[(*peak[:axis], slice(None), *peak[axis + 1 :])] / whole[peak] for axis in range(whole.ndim)
    ]
    longest = int(np.argmax(whole.shape))
    factors[longest] = factors[longest] * whole[peak]
    if np.abs(reduce(np.multiply.outer, factors) - whole).sum() > _SLACK[weight.dtype] * np.abs(whole).sum():
        raise ResampleError(_NOT_A_BLUR)
    return factors


def blur(
    emit: Emitter,
    x: Value,
    factors: Sequence[Array],
    bias: Value | None,
    groups: Dim,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[tuple[Dim, Dim]],
) -> Value:
    """Over the last axes of `x`, which follow its channels."""
    first = x.rank - len(factors)
    if first < 1 or not len(factors) == len(strides) == len(dilations) == len(pads):
        raise ResampleError(f"{x.type}, strides, dilations and padding do not all fit {len(factors)} axes")
    emit.require(equal(x.shape[first - 1], groups), f"it takes {groups} channels")
    axes = []
    for axis, factor, stride, dilation, pad in zip(
        range(first, x.rank), factors, strides, dilations, pads, strict=True
    ):
        padded = Remap(x.shape[axis] + pad[0] + pad[1], -pad[0], border=Border.CONSTANT)
        axes.append(
            BlurredAxis(axis, Tensor.of(factor), stride, dilation, () if pad == (0, 0) else (padded,))
        )
    acting = [axis for axis in axes if axis != BlurredAxis(axis.axis, Tensor.of(np.ones(1)))]
    y = emit.add(Blur(tuple(acting)), x) if acting else x
    return y if bias is None else emit.add(Add(), y, emit.reshape(bias, (groups, *[1] * len(factors))))
