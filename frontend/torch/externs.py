"""Holding one of PyTorch's operators as data, for PyTorch to run.

Operand `n` is spelled "%n" among the arguments. What the IR has no type for travels in a tensor:

    "item(%n)"       a number that depends on a tensor's values, at rank 0
    "complex(%n)"    a complex tensor, with the two parts along one more axis
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from resample_ir.frontend.torch.description import DTYPES, GETITEM, Call, Example, Size
from resample_ir.frontend.torch.dimensions import Dimensions
from resample_ir.frontend.torch.operators import NOT_KNOWN_TO_BE_PURE, is_pure
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.types import DType, TensorType
from resample_ir.support.errors import ResampleError

_RESAMPLING = re.compile(r"upsample|interpolate|grid_sampl|affine_grid|pool|pixel_(un)?shuffle|roi_align")
_BY_STRIDES = re.compile(r"as_strided|_reshape_alias")
_AS_RESHAPE = {"aten.view.default", "aten._unsafe_view.default"}
COMPLEX_PARTS = {"complex64": DType.F32, "complex128": DType.F64}


@dataclass(frozen=True)
class Foreign:
    """An argument or a result that only PyTorch can use."""

    what: str
    spelling: str  # with braces in place of `value`
    value: Value | None = None

    @staticmethod
    def number(value: Value) -> "Foreign":
        return Foreign("a number that is computed from a tensor's values", "item({})", value)

    @staticmethod
    def complex(value: Value) -> "Foreign":
        return Foreign("a complex tensor", "complex({})", value)

    @property
    def is_number(self) -> bool:
        return self.spelling.startswith("item")


def is_resampling(target: str) -> bool:
    return _RESAMPLING.search(target) is not None


def obstacle(call: Call) -> str:
    """Why PyTorch cannot be handed `call`, if it cannot."""
    if call.target.startswith("resample_ir.") or call.target == GETITEM:
        return "it has no meaning outside the trace"
    if _BY_STRIDES.search(call.target):
        return "what it gives depends on strides, which a kernel is free to choose"
    if not (call.live or is_pure(call.target)):
        return NOT_KNOWN_TO_BE_PURE
    for result in _listed(call.example):
        if isinstance(result, Example) and result.layout != "strided":
            return f"its result has layout torch.{result.layout}, which is not supported"
        if isinstance(result, Example) and result.dtype not in DTYPES | COMPLEX_PARTS:
            return f"its result is torch.{result.dtype}, which is not supported"
        if not isinstance(result, Example | Size | int | float | None):
            return "its result is neither a tensor nor a number"
    return ""


def emit_extern(
    emit: Emitter, dimensions: Dimensions, call: Call, arguments: Mapping[str, Any], cause: str
) -> Any:
    """`arguments` go by the schema's names. They, and what it returns, are as converters have them."""
    target = call.target
    if target in _AS_RESHAPE:
        target, arguments = "aten.reshape.default", {"self": arguments["self"], "shape": arguments["size"]}
    elif target == "aten.view_as.default":
        target = "aten.reshape_as.default"
    elif target == "aten.clone.default" and arguments.get("memory_format") not in (None, "preserve_format"):
        target = "aten.contiguous.default"  # no one sees a write in place, so a needless copy can go
    if (device := arguments.get("device")) is not None:
        if not str(device).startswith(("cpu", "cuda")):
            raise ResampleError(f"device={device} is not supported; use ordinary CPU tensors")
        arguments = {**arguments, "device": "cpu"}  # the target decides where a graph runs
    examples = _listed(call.example)
    types = [_type(dimensions, x) for x in examples if x is not None]
    values = iter(_add(emit, target, arguments, types, cause, None if is_pure(target) else call.live))
    results = [None if x is None else _as_result(next(values), x) for x in examples]
    return results if isinstance(call.example, list) else results[0]


def as_length(emit: Emitter, number: Foreign, length: Dim) -> None:
    """Let the new symbol `length` be `number`. Kernels learn a size only from the shape of a tensor."""
    arguments = {"size": [0, number], "dtype": DType.BOOL}
    _add(emit, "aten.empty.memory_format", arguments, [TensorType(DType.BOOL, (0, length))], "", None)


def _add(
    emit: Emitter,
    target: str,
    arguments: Mapping[str, Any],
    types: Sequence[TensorType],
    cause: str,
    live: Any,
) -> tuple[Value, ...]:
    operands: list[Value] = []

    def spelled(value: Any) -> Any:
        match value:
            case Value():
                operands.append(value)
                return f"%{len(operands) - 1}"
            case Foreign():
                return value.spelling.format(spelled(value.value))
            case list() | tuple():
                return tuple(map(spelled, value))
        return str(value) if isinstance(value, DType) else value

    entries = tuple(Argument(key, spelled(value)) for key, value in arguments.items())
    op = Extern("aten", target.removeprefix("aten."), tuple(types), entries, cause, live=live)
    return emit.add_node(op, *operands).results


def _listed(example: Any) -> list[Any]:
    return example if isinstance(example, list) else [example]


def _type(dimensions: Dimensions, example: Any) -> TensorType:
    if isinstance(example, Example):
        shape = tuple(map(dimensions.found, example.shape))
        if example.dtype in COMPLEX_PARTS:
            return TensorType(COMPLEX_PARTS[example.dtype], (*shape, 2))
        return TensorType(DTYPES[example.dtype], shape)
    kind = example.kind if isinstance(example, Size) else type(example)
    return TensorType({bool: DType.BOOL, int: DType.I64, float: DType.F64}[kind], ())


def _as_result(value: Value, example: Any) -> Value | Foreign:
    if not isinstance(example, Example):
        return Foreign.number(value)
    return Foreign.complex(value) if example.dtype in COMPLEX_PARTS else value
