"""Which of a saved program's calls give a view of an operand, and how a write to the view reaches that."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from resample_ir.frontend.torch.description import (
    DROPOUTS,
    GETITEM,
    Call,
    Example,
    Option,
    Ref,
    Size,
    references,
)
from resample_ir.frontend.torch.interface import example_sizes
from resample_ir.ir.loops.strides import reshaped_strides

# These give their operand itself, unless they have to change its type or its layout.
_CONVERSIONS = {"contiguous", "dequantize", "to", "to_dense", "type_as"}
_FLATTENED_LISTS = {"flatten_dense_tensors", "unflatten_dense_tensors"}
_INTERNAL_VIEWS = {
    *("_autocast_to_full_precision", "_autocast_to_reduced_precision"),
    *("_conj", "_neg_view", "_reshape_alias"),
}
# The operators whose results may share memory with an operand. The schemas of the first kind do not say so.
_COVERT_VIEWS = DROPOUTS | {
    *("_unsafe_view", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "cartesian_prod"),
    *("conj_physical", "data", "einsum", "meshgrid", "sum_to_size", "type_as", "unsafe_chunk"),
    *("unsafe_split", "unsafe_split_with_sizes", "dequantize", "lift", "to_dense", *_FLATTENED_LISTS),
}
VIEWS = _COVERT_VIEWS | {
    *_INTERNAL_VIEWS,
    *("adjoint", "alias", "as_strided", "broadcast_to", "chunk", "conj", "contiguous", "detach", "diagonal"),
    *("dsplit", "expand", "expand_as", "flatten", "hsplit", "imag", "lift_fresh", "linalg_diagonal", "mH"),
    *("mT", "matrix_H", "moveaxis", "movedim", "narrow", "numpy_T", "permute", "pin_memory", "positive"),
    *("ravel", "real", "reshape", "reshape_as", "resolve_conj", "resolve_neg", "select", "slice"),
    *("slice_inverse", "split", "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t", "tensor_split"),
    *("to", "transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view", "view_as", "view_as_complex"),
    *("view_as_real", "vsplit"),
}
# Of these, the file does not say which elements they share, or whether they share any.
_OBSCURE = {
    *_INTERNAL_VIEWS,
    *("as_strided", "cartesian_prod", "conj", "conj_physical", "einsum", "imag", "pin_memory", "real"),
    *("slice_inverse", "sum_to_size", "view_as_complex", "view_as_real", *_FLATTENED_LISTS),
}
_MAY_COPY = {"flatten", "ravel", "reshape", "reshape_as"}
_IN_ORDER = {  # these keep every element, in row-major order
    *(_MAY_COPY | _CONVERSIONS | DROPOUTS),
    *("_unsafe_view", "alias", "atleast_1d", "atleast_2d", "atleast_3d", "lift", "lift_fresh", "positive"),
    *("resolve_conj", "resolve_neg", "squeeze", "unflatten", "unsqueeze", "view", "view_as"),
}
_OWN_INVERSE = {
    "adjoint",
    "data",
    "detach",
    "mH",
    "mT",
    "matrix_H",
    "numpy_T",
    "swapaxes",
    "swapdims",
    "t",
    "transpose",
}

Add = Callable[[Call], Ref]  # appends a call to the program, under a name of its own


def aten_name(call: Call) -> str:
    return call.target.split(".")[1] if call.target.startswith("aten.") else ""


def aten_call(operator: str, example: Any, **arguments: Any) -> Call:
    return Call("", f"aten.{operator}", list(arguments.values()), {}, example, list(arguments))


@dataclass(frozen=True)
class Alias:
    """`call`, or its result number `piece`, is a view of the value named `base`."""

    base: str
    base_example: Example
    call: Call
    piece: int | None = None

    @staticmethod
    def of(call: Call, calls: Mapping[str, Call], examples: Mapping[str, Any]) -> "Alias | None":
        piece, result = None, call.example
        if call.target == GETITEM:
            call, piece = calls[call.positional[0].name], call.positional[1]
        name = aten_name(call)
        if name not in VIEWS or not isinstance(result, Example):
            return None
        if piece is not None and isinstance(call.positional[0], list):  # such as meshgrid: a view of each
            base = next(references(call.positional[0][piece]))
        else:
            base = call.operands[0]
        return None if _copies(call, examples[base], result) else Alias(base, examples[base], call, piece)

    @property
    def example(self) -> Example:
        example: Example = self.call.example if self.piece is None else self.call.example[self.piece]
        return example

    @property
    def is_obscure(self) -> bool:
        name, base = aten_name(self.call), self.base_example
        may_copy = name in _MAY_COPY and None in map(
            example_sizes, (base.shape, base.strides, self.example.shape)
        )
        return name in _OBSCURE or may_copy or base.dtype != self.example.dtype

    def taken(self, add: Add, base: Ref, dtype: str) -> Ref:
        """The same view of another tensor, which has the shape of the base."""

        def swapped(argument: Any) -> Any:
            if isinstance(argument, list):
                return list(map(swapped, argument))
            return base if argument == Ref(self.base) else argument

        example = replace(self.example, dtype=dtype)
        call = replace(self.call, positional=swapped(list(self.call.positional)))
        if self.piece is None:
            return add(replace(call, example=example))
        pieces = add(replace(call, example=[replace(x, dtype=dtype) for x in call.example]))
        return add(Call("", GETITEM, [pieces, self.piece], {}, example))

    def written(self, add: Add, base: Ref, view: Ref) -> Ref:
        """What `base` becomes when this view of it is given the values of `view`."""
        name, whole, arguments = aten_name(self.call), self.base_example, self.call.by_key
        if name in _IN_ORDER:
            return add(aten_call("reshape_as.default", whole, self=view, other=base))
        if name in _OWN_INVERSE:
            return add(replace(self.call, positional=[view, *self.call.positional[1:]], example=whole))
        if name == "permute":
            order = [axis % len(whole.shape) for axis in arguments["dims"]]
            return add(
                aten_call("permute.default", whole, self=view, dims=list(map(order.index, sorted(order))))
            )
        if name in ("select", "slice"):
            place = {key: x for key, x in arguments.items() if key != "self"}
            return add(aten_call(f"{name}_scatter.default", whole, self=base, src=view, **place))
        return self._scattered(add, base, view)

    def _scattered(self, add: Add, base: Ref, view: Ref) -> Ref:
        """The same view of the numbers of the base's elements says where each value goes."""
        whole = self.base_example
        count = _count(whole.shape)
        flat = replace(whole, shape=(count,), strides=(1,))
        end = add(aten_call("sym_numel.default", count, self=base))
        arange = aten_call("arange.default", replace(flat, dtype="int64"), end=end)
        numbers = add(
            replace(arange, named={"dtype": Option("dtype", "int64"), "device": Option("device", "cpu")})
        )
        numbers = add(
            aten_call("reshape_as.default", replace(whole, dtype="int64"), self=numbers, other=base)
        )
        places = self.taken(add, numbers, "int64")
        before = add(aten_call("reshape.default", flat, self=base, shape=[end]))
        after = add(aten_call("index_put.default", flat, self=before, indices=[places], values=view))
        return add(aten_call("reshape_as.default", whole, self=after, other=base))


def _copies(call: Call, base: Example, result: Example) -> bool:
    """Whether an operator that may give a view has not, to judge by the strides that export recorded."""
    name = aten_name(call)
    if name in _CONVERSIONS:
        return bool(call.by_key.get("copy")) or (base.dtype, base.strides) != (result.dtype, result.strides)
    if name in _MAY_COPY:
        shape, strides, wanted = map(example_sizes, (base.shape, base.strides, result.shape))
        if shape is not None and strides is not None and wanted is not None:
            return reshaped_strides(shape, strides, wanted) is None
    return (name == "einsum" and len(call.operands) > 1) or (name in DROPOUTS and all(call.positional[1:3]))


def _count(shape: Sequence[int | Size]) -> int | Size:
    fixed = math.prod(x for x in shape if isinstance(x, int))
    varying = [f"({x.text})" for x in shape if isinstance(x, Size)]
    return Size("*".join([str(fixed), *varying])) if varying else fixed
