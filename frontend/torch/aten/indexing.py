"""Reading and writing through tensors of indices."""

from collections.abc import Sequence

from resample_ir.frontend.common import gathers, scatters
from resample_ir.frontend.torch.aten.promotion import Operand, as_stored, pointwise
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Add, Where
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


def _by_axis(indices: Sequence[Value | None]) -> tuple[dict[int, Value], int]:
    """And where their shape stands in the result: in their place, or first if a slice lies between them."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (DType.BOOL, DType.U8) for index in given.values()):
        raise ResampleError("the number of elements that a mask picks depends on its values; use torch.where")
    return given, min(given) if max(given) - min(given) < len(given) else 0


@converts("index.Tensor", "_unsafe_index.Tensor")
def index(emit: Emitter, x: Value, indices: Sequence[Value | None]) -> Value:
    return gathers.index(emit, x, *_by_axis(indices))


@converts("index_select")
def index_select(emit: Emitter, x: Value, dim: int, index: Value) -> Value:
    axis, index = normalize_axis(dim, x.rank), emit.reshape(index, index.shape or [1])
    return gathers.index(emit, x, {axis: index}, axis, wraps=False)


@converts("gather")
def gather(emit: Emitter, x: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Value:
    if sparse_grad:
        raise ResampleError("gradients are always dense; leave out sparse_grad")
    return gathers.gather_elements(emit, x, normalize_axis(dim, x.rank), index, wraps=False)


@converts("scatter.src", "scatter.value")
def scatter(emit: Emitter, x: Value, dim: int, index: Value, source: Operand) -> Value:
    values = (
        source if isinstance(source, Value) else emit.expand(as_stored(emit, source, x.dtype), index.shape)
    )
    return scatters.scatter_elements(emit, x, normalize_axis(dim, x.rank), index, values, wraps=False)


@converts("index_put")
def index_put(
    emit: Emitter, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    mask, *others = (index for index in indices if index is not None)
    values = emit.cast(values, x.dtype)
    if mask.dtype is DType.BOOL:
        if others or any(dim != 1 for dim in values.shape):
            raise ResampleError("only one number can be assigned, through one bool mask; use torch.where")
        trailing = x.rank - indices.index(mask) - mask.rank
        mask, value = emit.reshape(mask, (*mask.shape, *[1] * trailing)), emit.reshape(values, ())
        return pointwise(emit, Where(), mask, emit.add(Add(), x, value) if accumulate else value, x)
    if accumulate:
        raise ResampleError("accumulating through indices is not supported")
    return scatters.put(emit, x, *_by_axis(indices), values)
