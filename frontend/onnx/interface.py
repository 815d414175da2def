"""The types of a model's inputs, and the names of their symbolic dimensions."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count

from onnx import ValueInfoProto

from resample_ir.frontend.onnx.tensors import element_type
from resample_ir.ir.expr import RESERVED_NAMES, Dim, Symbol
from resample_ir.ir.text.names import is_identifier
from resample_ir.ir.types import TensorType
from resample_ir.support.errors import ResampleError


class InputTypes:
    """Dimensions with one name share a symbol. All others get symbols of their own."""

    def __init__(self, inputs: Sequence[ValueInfoProto]) -> None:
        names = {dim.dim_param for value in inputs for dim in value.type.tensor_type.shape.dim}
        usable = {name for name in names if is_identifier(name)} - RESERVED_NAMES
        self._symbols: dict[Hashable, Symbol] = {name: Symbol(name) for name in usable}
        self._taken = usable | RESERVED_NAMES
        self._untried: dict[str, Iterator[str]] = {}

    def of(self, value: ValueInfoProto) -> TensorType:
        if not value.type.HasField("tensor_type"):
            raise ResampleError("it must be declared as a tensor")
        tensor = value.type.tensor_type
        dtype = element_type(tensor.elem_type)
        if not tensor.HasField("shape"):
            raise ResampleError("its rank is unknown; declare a shape, with names for the lengths that vary")
        shape: list[Dim] = []
        for axis, dim in enumerate(tensor.shape.dim):
            if dim.HasField("dim_value") and dim.dim_value >= 0:
                shape.append(dim.dim_value)
            elif dim.dim_param in ("", "?"):
                shape.append(self.symbol((value.name, axis), f"{value.name}_{axis}"))
            else:
                shape.append(self.symbol(dim.dim_param, dim.dim_param))
        return TensorType(dtype, tuple(shape))

    def symbol(self, key: Hashable, wanted: str) -> Symbol:
        """The same symbol for the same `key`."""
        if key not in self._symbols:
            stem = re.sub(r"^(?=\d)|\W", "_", wanted, flags=re.ASCII)
            candidates = self._untried.setdefault(stem, chain([stem], (f"{stem}_{n}" for n in count(2))))
            name = next(name for name in candidates if name not in self._taken)
            self._taken.add(name)
            self._symbols[key] = Symbol(name)
        return self._symbols[key]
