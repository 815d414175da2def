"""Holding an aten operator as data, for PyTorch to run."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.types import DType, TensorType

_RESAMPLING = re.compile(r"upsample|interpolate|grid_sampl|affine_grid|pool|pixel_(un)?shuffle")
# What these give depends on strides, which a neighbouring kernel is free to choose.
_BY_STRIDES = re.compile(r"as_strided|_reshape_alias")
_AS_RESHAPE = {"aten.view.default", "aten._unsafe_view.default"}


def is_resampling(target: str) -> bool:
    return _RESAMPLING.search(target) is not None


def can_host(target: str) -> bool:
    """Resampling is never left to PyTorch: it is compiled, or refused."""
    return target.startswith("aten.") and not (is_resampling(target) or _BY_STRIDES.search(target))


def emit_extern(
    emit: Emitter, target: str, arguments: Mapping[str, Any], types: Sequence[TensorType], cause: str
) -> tuple[Value, ...]:
    """`arguments` go by the schema's names, and are as converters take them. Operand `n` is spelled "%n"."""
    if target in _AS_RESHAPE:
        target, arguments = "aten.reshape.default", {"self": arguments["self"], "shape": arguments["size"]}
    elif target == "aten.view_as.default":
        target = "aten.reshape_as.default"
    elif target == "aten.clone.default" and arguments.get("memory_format") not in (None, "preserve_format"):
        target = "aten.contiguous.default"  # nothing is written in place, so a needless copy can go
    operands: list[Value] = []

    def spelled(value: Any) -> Any:
        if isinstance(value, Value):
            operands.append(value)
            return f"%{len(operands) - 1}"
        if isinstance(value, list | tuple):
            return tuple(map(spelled, value))
        return str(value) if isinstance(value, DType) else value

    if arguments.get("device") is not None:  # the target decides where a graph runs
        arguments = {**arguments, "device": "cpu"}
    entries = tuple(Argument(key, spelled(value)) for key, value in arguments.items())
    op = Extern("aten", target.removeprefix("aten."), tuple(types), entries, cause)
    return emit.add_node(op, *operands).results
