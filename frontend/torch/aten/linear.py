"""Linear algebra on small matrices, and the convolutions that are blurs."""

from collections.abc import Sequence

from resample_ir.frontend.common import blurs, matrices
from resample_ir.frontend.torch.aten.pooling import Lengths, per_axis
from resample_ir.frontend.torch.aten.reductions import Dims, total
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.expr import Dim, Scalar
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Abs, Mul, Sqrt, Sub
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


@converts("matmul", "mm", "bmm", "mv", "dot")
def matmul(emit: Emitter, a: Value, b: Value) -> Value:
    return emit.add(Contiguous(), matrices.matmul(emit, a, b))


converts("inverse", "linalg_inv")(matrices.inverse)
converts("det", "linalg_det")(matrices.determinant)


@converts("linalg_cross")
def cross(emit: Emitter, a: Value, b: Value, *, dim: int = -1) -> Value:
    axis = normalize_axis(dim, a.rank)

    def term(i: int, j: int) -> Value:
        return emit.add(Mul(), emit.select(a, axis, i), emit.select(b, axis, j))

    return emit.stack([emit.add(Sub(), term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@converts("linalg_vector_norm")
def vector_norm(
    emit: Emitter,
    x: Value,
    order: Scalar = 2,
    dims: Dims = None,
    keep: bool = False,
    *,
    dtype: DType | None = None,
) -> Value:
    dtype = dtype or x.dtype
    if order not in (1, 2) or not dtype.is_float:
        raise ResampleError("only the 1-norm and the 2-norm of floats are compiled")
    x = emit.cast(x, dtype.computed_as)
    if order == 1:
        return emit.cast(total(emit, emit.add(Abs(), x), dims, keep), dtype)
    return emit.cast(emit.add(Sqrt(), total(emit, emit.add(Mul(), x, x), dims, keep)), dtype)


def _numbers(name: str, given: Lengths, count: int) -> list[int]:
    numbers = [number for number in per_axis(name, given, count) if isinstance(number, int)]
    if len(numbers) < count:
        raise ResampleError(f"{name} cannot depend on a size")
    return numbers


def _convolve(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Lengths = 1,
    padding: Lengths | str = 0,
    dilation: Lengths = 1,
    groups: Dim = 1,
) -> Value:
    factors, count = blurs.filter_factors(emit, weight, groups), weight.rank - 2
    dilations = _numbers("dilation", dilation, count)
    pads: list[tuple[Dim, Dim]]
    if isinstance(padding, str):
        spans = [
            gap * (taps - 1) * (padding == "same")
            for gap, taps in zip(dilations, weight.shape[2:], strict=True)
        ]
        pads = [(span // 2, span - span // 2) for span in spans]
    else:
        pads = [(pad, pad) for pad in per_axis("padding", padding, count)]
    return blurs.blur(emit, x, factors, bias, groups, _numbers("stride", stride, count), dilations, pads)


converts(*(f"conv{n}d.{overload}" for n in (1, 2, 3) for overload in ("default", "padding")))(_convolve)


@converts("convolution")
def convolution(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Lengths,
    padding: Lengths,
    dilation: Lengths,
    transposed: bool,
    output_padding: Sequence[Dim],
    groups: Dim,
) -> Value:
    """`output_padding` belongs to the transposed form alone."""
    if transposed:
        raise ResampleError("a transposed convolution is not compiled")
    return _convolve(emit, x, weight, bias, stride, padding, dilation, groups)
