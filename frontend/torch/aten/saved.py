"""Views and casts that only a saved program holds. Removing a model's writes also spells these out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from resample_ir.frontend.torch.aten.creation import alias, check_options, to_dtype
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.frontend.torch.aten.views import chunk, expand, flatten, reverse_axes, transpose
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal, minimum
from resample_ir.ir.graph import Value
from resample_ir.ir.types import DType

# No tensor here is complex.
converts("conj", "conj_physical", "real", "resolve_conj", "resolve_neg")(alias)
converts("matrix_H")(reverse_axes)
converts("ravel")(flatten)
converts("unsafe_chunk")(chunk)


@converts("mT", "mH", "adjoint")
def transpose_matrices(emit: Emitter, x: Value) -> Value:
    return transpose(emit, x, -2, -1)


@converts("view_as", "reshape_as")
def reshape_as(emit: Emitter, x: Value, other: Value) -> Value:
    return emit.reshape(x, other.shape)


@converts("expand_as")
def expand_as(emit: Emitter, x: Value, other: Value) -> Value:
    return expand(emit, x, other.shape)


@converts("to.device")
def to_device(emit: Emitter, x: Value, device: str, dtype: DType, *rest: Any, **options: Any) -> Value:
    check_options({"device": device})
    return to_dtype(emit, x, dtype, *rest, **options)


@converts("to.other")
def to_other(emit: Emitter, x: Value, other: Value, *rest: Any, **options: Any) -> Value:
    return to_dtype(emit, x, other.dtype, *rest, **options)


def _at_least(rank: int, emit: Emitter, x: Value) -> Value:
    """Axes are added in front, except that the third goes last."""
    x = emit.unsqueeze(x, range(min(rank, 2) - x.rank))
    return emit.unsqueeze(x, [2]) if x.rank < rank else x


for _rank in (1, 2, 3):
    converts(f"atleast_{_rank}d")(partial(_at_least, _rank))


class _Sections:
    """The results of a split at given positions, or into a number of parts whose first are the longer."""

    def __init__(self, emit: Emitter, x: Value, cuts: Dim | Sequence[Dim], dim: int = 0) -> None:
        self.emit, self.x, self.cuts, self.dim = emit, x, cuts, dim

    def __getitem__(self, index: int) -> Value:
        if isinstance(self.cuts, Sequence):
            start = self.cuts[index - 1] if index else None
            stop = self.cuts[index] if index < len(self.cuts) else None
        else:
            size, longer = self.x.shape[self.dim] // self.cuts, self.x.shape[self.dim] % self.cuts
            start, stop = (k * size + minimum(k, longer) for k in (index, index + 1))
        return self.emit.slice(self.x, self.dim, start, stop)


converts("tensor_split.sections", "tensor_split.indices")(_Sections)


def _split_along(axis: int, emit: Emitter, x: Value, cuts: Dim | Sequence[Dim]) -> _Sections:
    axis = min(axis, x.rank - 1)  # hsplit takes a vector too
    if not isinstance(cuts, Sequence):
        emit.require(
            equal(x.shape[axis] % cuts, 0), f"the length of axis {axis} must be a multiple of {cuts}"
        )
    return _Sections(emit, x, cuts, axis)


for _axis, _name in enumerate(["vsplit", "hsplit", "dsplit"]):
    converts(f"{_name}.int", f"{_name}.array")(partial(_split_along, _axis))
