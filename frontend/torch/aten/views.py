"""Operators that only rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate

from resample_ir.frontend.common.pooling import shuffled
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter, completed_shape, normalize_axis
from resample_ir.ir.expr import Dim, Expr, apply, equal, minimum, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.views import Contiguous, Slice, element_count
from resample_ir.ir.types import Shape
from resample_ir.support.errors import ResampleError

_OPEN_END = 2**63 - 1  # how aten spells the missing bound of `x[start:]`
_MOST_UNBOUND = 2**16  # each result is a node


def axes_of(x: Value, dims: int | Sequence[int]) -> list[int]:
    """`dims` counted from the start. PyTorch lets 0 and -1 name an axis of a rank-0 tensor, to no effect."""
    axes = [normalize_axis(dim, max(x.rank, 1)) for dim in ([dims] if isinstance(dims, int) else dims)]
    return axes if x.rank else []


@converts("permute")
def permute(emit: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return emit.transpose(x, axes_of(x, dims))


@converts("transpose.int", "swapaxes", "swapdims")
def transpose(emit: Emitter, x: Value, a: int, b: int) -> Value:
    swapped = dict(zip(axes_of(x, [a, b]), axes_of(x, [b, a]), strict=True))
    return permute(emit, x, [swapped.get(axis, axis) for axis in range(x.rank)])


@converts("t", "numpy_T")
def reverse_axes(emit: Emitter, x: Value) -> Value:
    return permute(emit, x, range(x.rank)[::-1])


@converts("movedim.int", "movedim.intlist", "moveaxis.int", "moveaxis.intlist")
def movedim(emit: Emitter, x: Value, source: int | Sequence[int], target: int | Sequence[int]) -> Value:
    moved = dict(zip(axes_of(x, target), axes_of(x, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return permute(emit, x, [moved[axis] if axis in moved else next(others) for axis in range(x.rank)])


@converts("view", "_unsafe_view", "reshape")
def view(emit: Emitter, x: Value, shape: Sequence[Dim]) -> Value:
    return emit.reshape(x, completed_shape(shape, x.shape))


@converts("flatten.using_ints")
def flatten(emit: Emitter, x: Value, first: int = 0, last: int = -1) -> Value:
    begin, end = axes_of(x, [first, last]) or (0, 0)
    return emit.reshape(x, (*x.shape[:begin], element_count(x.shape[begin : end + 1]), *x.shape[end + 1 :]))


@converts("unflatten.int")
def unflatten(emit: Emitter, x: Value, dim: int, sizes: Sequence[Dim]) -> Value:
    axis = normalize_axis(dim, x.rank)
    return emit.reshape(x, (*x.shape[:axis], *completed_shape(sizes, (x.shape[axis],)), *x.shape[axis + 1 :]))


@converts("unsqueeze")
def unsqueeze(emit: Emitter, x: Value, dim: int) -> Value:
    return emit.unsqueeze(x, [dim])


@converts("squeeze", "squeeze.dim", "squeeze.dims")
def squeeze(emit: Emitter, x: Value, dims: int | Sequence[int] | None = None) -> Value:
    axes = axes_of(x, range(x.rank) if dims is None else dims)
    for axis in axes:
        if isinstance(x.shape[axis], Expr):
            message = f"squeeze would drop axis {axis} at this size, which it did not when exported"
            emit.require(apply("!=", x.shape[axis], 1), message)
    return emit.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


@converts("expand", "broadcast_to")
def expand(emit: Emitter, x: Value, sizes: Sequence[Dim], *, implicit: bool = False) -> Value:
    """`implicit` only tells PyTorch's tracer who asked for the broadcast."""
    shape = tuple(x.shape[axis] if size == -1 else size for axis, size in enumerate(sizes, -len(sizes)))
    return emit.expand(x, shape)


@converts("repeat")
def repeat(emit: Emitter, x: Value, repeats: Sequence[Dim]) -> Value:
    x = emit.unsqueeze(x, range(len(repeats) - x.rank))
    for axis, count in enumerate(repeats):
        x = emit.repeated(x, axis, count)
    return emit.add(Contiguous(), x)


@converts("repeat_interleave.self_int")
def repeat_interleave(
    emit: Emitter, x: Value, count: Dim, dim: int | None = None, *, output_size: Dim | None = None
) -> Value:
    x, axis = (flatten(emit, x), 0) if dim is None else (x, normalize_axis(dim, x.rank))
    if output_size is not None:
        fits = equal(output_size, x.shape[axis] * count)
        emit.require(fits, "output_size must be the length of the result")
    return emit.add(Contiguous(), emit.repeated(x, axis, count, of_each=True))


@converts("slice.Tensor")
def slice_axis(
    emit: Emitter, x: Value, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: Dim = 1
) -> Value:
    return emit.slice(x, dim, start, None if end == _OPEN_END else end, step)


def window(emit: Emitter, x: Value, dim: int, start: Dim, size: int) -> Value:
    """`x[start : start + size]` where that is known to fit, without Python's clamping of the bounds."""
    axis = normalize_axis(dim, x.rank)
    fits = (start >= 0) & (start + size <= x.shape[axis])
    emit.require(fits, f"the model was traced for sizes at which a crop of {size} fits axis {axis}")
    return emit.add(Slice(axis, size, start), x)


@converts("narrow")
def narrow(emit: Emitter, x: Value, dim: int, start: Dim, length: Dim) -> Value:
    axis = normalize_axis(dim, x.rank)
    return emit.add(Slice(axis, length, select(start < 0, start + x.shape[axis], start)), x)


@converts("select.int")
def select_index(emit: Emitter, x: Value, dim: int, index: Dim) -> Value:
    return emit.select(x, dim, index)


@converts("rot90")
def rot90(emit: Emitter, x: Value, k: int = 1, dims: Sequence[int] = (0, 1)) -> Value:
    first, second = (normalize_axis(dim, x.rank) for dim in dims)
    for axis in {0: [], 1: [second], 2: [first, second], 3: [first]}[k % 4]:
        x = emit.flip(x, axis)
    swap = {first: second, second: first} if k % 2 else {}
    return emit.transpose(x, (swap.get(axis, axis) for axis in range(x.rank)))


@converts("flip")
def flip(emit: Emitter, x: Value, dims: Sequence[int]) -> Value:
    for axis in axes_of(x, dims):
        x = emit.flip(x, axis)
    return x


def _check_shuffle(x: Value, factor: int) -> None:
    if x.rank < 3 or factor < 1:
        raise ResampleError(f"it takes a rank of at least 3 and a positive factor, not {x.rank} and {factor}")


def _shuffle(emit: Emitter, x: Value, split: Shape, perm: Sequence[int], merged: Shape) -> Value:
    """`shuffled`, on the last three axes."""
    batch = x.shape[:-3]
    perm = [*range(len(batch)), *(len(batch) + axis for axis in perm)]
    return shuffled(emit, x, (*batch, *split), perm, (*batch, *merged))


@converts("pixel_shuffle")
def pixel_shuffle(emit: Emitter, x: Value, r: int) -> Value:
    _check_shuffle(x, r)
    depth, h, w = x.shape[-3:]
    emit.require(equal(depth % (r * r), 0), f"the number of channels must be a multiple of {r * r}")
    c = depth // (r * r)
    return _shuffle(emit, x, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


@converts("pixel_unshuffle")
def pixel_unshuffle(emit: Emitter, x: Value, r: int) -> Value:
    _check_shuffle(x, r)
    c, height, width = x.shape[-3:]
    emit.require(equal(height % r, 0) & equal(width % r, 0), f"height and width must be multiples of {r}")
    h, w = height // r, width // r
    return _shuffle(emit, x, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r * r, h, w))


class Pieces:
    """The results of a split. They are made on demand, since their number may be symbolic."""

    def __init__(self, emit: Emitter, x: Value, dim: int, size: Dim) -> None:
        self.emit, self.x, self.axis, self.size = emit, x, normalize_axis(dim, x.rank), size

    def __getitem__(self, index: int) -> Value:
        start = index * self.size
        size = minimum(self.size, self.x.shape[self.axis] - start)
        if index > 0:
            self.emit.require(size > 0, f"the split has no piece {index} at this size")
        return self.emit.add(Slice(self.axis, size, start), self.x)


@converts("split.Tensor", "unsafe_split.Tensor")
def split(emit: Emitter, x: Value, size: Dim, dim: int = 0) -> Pieces:
    return Pieces(emit, x, dim, size)


@converts("chunk")
def chunk(emit: Emitter, x: Value, count: int, dim: int = 0) -> Pieces:
    return Pieces(emit, x, dim, (x.shape[dim] + count - 1) // count)


@converts("split_with_sizes", "split.sizes")
def split_with_sizes(emit: Emitter, x: Value, sizes: Sequence[Dim], dim: int = 0) -> list[Value]:
    axis = normalize_axis(dim, x.rank)
    *starts, total = accumulate(sizes, initial=0)
    emit.require(equal(total, x.shape[axis]), f"the pieces do not add up to the length of axis {axis}")
    return [emit.add(Slice(axis, size, start), x) for start, size in zip(starts, sizes, strict=True)]


@converts("unbind.int")
def unbind(emit: Emitter, x: Value, dim: int = 0) -> list[Value]:
    length = x.shape[dim]
    if isinstance(length, Expr):
        raise ResampleError(f"the number of results would depend on {length}; make axis {dim} static")
    if length > _MOST_UNBOUND:
        raise ResampleError(
            f"it would have {length} results, more than {_MOST_UNBOUND}; index the ones you need"
        )
    return [emit.select(x, dim, index) for index in range(length)]
