"""The types of a model's inputs, and the names of their symbolic dimensions."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count

from onnx import TensorShapeProto, ValueInfoProto

from resample_ir.frontend.onnx.opaque import as_opaque, is_plain, onnx_type
from resample_ir.frontend.onnx.tensors import element_type
from resample_ir.ir.expr import RESERVED_NAMES, Dim, Symbol
from resample_ir.ir.text.names import is_identifier
from resample_ir.ir.types import Shape, TensorType
from resample_ir.support.errors import ResampleError


class InputTypes:
    """Each axis that is not fixed gets a symbol of its own, unless `names_bind` those with one name together.

    onnxruntime gives the names no meaning, and exporters do use one name for several lengths.
    """

    def __init__(self, inputs: Sequence[ValueInfoProto], names_bind: bool) -> None:
        names = {dim.dim_param for value in inputs for dim in value.type.tensor_type.shape.dim}
        usable = {name for name in names if is_identifier(name)} - RESERVED_NAMES
        self._symbols: dict[Hashable, Symbol] = {name: Symbol(name) for name in usable}
        self._taken = usable | RESERVED_NAMES
        self._untried: dict[str, Iterator[str]] = {}
        self._names_bind, self._met = names_bind, set[Dim]()

    def of(self, value: ValueInfoProto) -> tuple[TensorType, Shape | None]:
        """Its type, and the shape that its names suggest, if that says more."""
        if not is_plain(value.type):
            if not (opaque := as_opaque(value.type)).spelling:
                raise ResampleError("its type is not declared, or is a sparse tensor")
            onnx_type(opaque)  # which refuses an element type that ONNX lacks
            return opaque, None
        tensor = value.type.tensor_type
        usual = tuple(self._named(value.name, axis, dim) for axis, dim in enumerate(tensor.shape.dim))
        shape = usual if self._names_bind else tuple(map(self._unshared, usual))
        return TensorType(element_type(tensor.elem_type), shape), None if shape == usual else usual

    def _named(self, input: str, axis: int, dim: TensorShapeProto.Dimension) -> Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        if dim.dim_param in ("", "?"):
            return self.symbol((input, axis), f"{input}_{axis}")
        return self.symbol(dim.dim_param, dim.dim_param)

    def _unshared(self, dim: Dim) -> Dim:
        if isinstance(dim, Symbol) and dim in self._met:
            return self.symbol(object(), dim.name)
        self._met.add(dim)
        return dim

    def symbol(self, key: Hashable, wanted: str) -> Symbol:
        """The same symbol for the same `key`."""
        if key not in self._symbols:
            stem = re.sub(r"^(?=\d)|\W", "_", wanted, flags=re.ASCII)
            candidates = self._untried.setdefault(stem, chain([stem], (f"{stem}_{n}" for n in count(2))))
            name = next(name for name in candidates if name not in self._taken)
            self._taken.add(name)
            self._symbols[key] = Symbol(name)
        return self._symbols[key]
