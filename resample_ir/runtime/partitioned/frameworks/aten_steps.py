"""One extern as a call into PyTorch. `frontend/torch/externs.py` spells the arguments that are read here."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from resample_ir.frontend.torch.externs import COMPLEX_PARTS
from resample_ir.frontend.torch.lookup import pure_operator
from resample_ir.frontend.torch.operators import is_on_numbers
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError, located

_OPTIONS: dict[str, dict[str, Any]] = {
    "ScalarType": {
        **{str(dtype): getattr(torch, dtype.long_name) for dtype in DType},
        **{name: getattr(torch, name) for name in COMPLEX_PARTS},
    },
    "Layout": {"strided": torch.strided},
    "MemoryFormat": {
        name: getattr(torch, name)
        for name in ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
    },
}
_UNPACKINGS = {"item": torch.Tensor.item, "complex": torch.view_as_complex}


class _Packed(NamedTuple):
    """An operand that stands for a number, for a complex tensor, or for a copy of itself."""

    value: Value
    unpack: Callable[[Any], Any]


class Step:
    """`arguments` are the extern's, with numbers in place of any shape expressions."""

    def __init__(self, node: Node, arguments: tuple[Argument, ...], device: torch.device) -> None:
        assert isinstance(node.op, Extern)
        self._node, self._device, operator = node, device, _operator(node.op)
        self._fixed: dict[str, Any] = {}
        self._varying: list[tuple[str, Any]] = []
        kinds = _kinds(operator)
        self._call: Callable[..., Any]
        self._call_in_place: Callable[..., Any]
        if kinds is None:
            self._call = self._call_in_place = lambda **arguments: operator(*arguments.values())
        else:
            self._call = self._call_in_place = operator._op
        updated = _updated_statistics(node.op)
        for argument in arguments:
            if kinds is not None and argument.key not in kinds:
                raise ResampleError(f"{node.op} has no argument {quote(argument.key)}")
            with located(argument.key):
                value = self._decoded(argument.value, kinds[argument.key] if kinds else "Tensor")
            if argument.key in updated and isinstance(value, Value):
                value = _Packed(value, torch.clone)
            self._fixed[argument.key] = value
            if _varies(value):
                self._varying.append((argument.key, value))

    def allow_overwriting(self, operator: str) -> None:
        """Where no gradient needs its first operand, let it run as the in-place `operator`."""
        self._call_in_place = pure_operator(f"aten.{operator}")._op

    def run(self, values: dict[Value, Any], may_overwrite: bool) -> None:
        arguments, node = self._fixed.copy(), self._node
        try:
            for key, value in self._varying:
                arguments[key] = values[value] if type(value) is Value else _filled(value, values)
            result = (self._call_in_place if may_overwrite else self._call)(**arguments)
            if type(result) is torch.Tensor and not result.is_complex():
                (only,) = node.results
                values[only] = result
                return
            results = [
                x for x in (result if isinstance(result, list | tuple) else (result,)) if x is not None
            ]
            for value, x in zip(node.results, results, strict=True):
                values[value] = self._packed(x, value.dtype)
        except (ArithmeticError, RuntimeError, IndexError, TypeError, ValueError) as error:
            raise ResampleError(f"{node.place}: {node.op} failed in PyTorch: {error}") from error

    def _packed(self, result: Any, dtype: DType) -> Any:
        if not isinstance(result, torch.Tensor):
            return torch.tensor(result, dtype=getattr(torch, dtype.long_name), device=self._device)
        return torch.view_as_real(result.resolve_conj()) if result.is_complex() else result

    def _decoded(self, value: Any, kind: str) -> Any:
        if isinstance(value, tuple):
            return [self._decoded(item, kind) for item in value]
        if not isinstance(value, str) or kind == "str":
            return value
        if found := re.fullmatch(r"(item|complex)\((%\d+)\)", value):
            return _Packed(self._decoded(found[2], "Tensor"), _UNPACKINGS[found[1]])
        if value.endswith("j"):
            with suppress(ValueError):
                return complex(value)
        operands = {f"%{number}": x for number, x in enumerate(self._node.operands)}
        meanings = (_OPTIONS | {"Device": {"cpu": self._device}}).get(kind, operands)
        if value not in meanings:
            raise ResampleError(f"{quote(value)} is not one of {', '.join(meanings)}")
        return meanings[value]


def _operator(op: Extern) -> Any:
    if op.live:
        return op.live
    is_qualified = op.operator.count(".") > 1 or is_on_numbers(op.operator)
    operator = pure_operator(op.operator if is_qualified else f"aten.{op.operator}")
    if isinstance(operator, torch._ops.OpOverload) and operator._schema.is_mutable:
        raise ResampleError(f"{op} has side effects, which a graph may not have")
    return operator


def _updated_statistics(op: Extern) -> tuple[str, ...]:
    """The arguments that a norm writes to, although its schema may not say so."""
    trains = any(x.key in ("training", "use_input_stats") and x.value for x in op.arguments)
    updates = op.operator.startswith("batch_norm_") and "_stats" in op.operator
    return ("running_mean", "running_var") if (trains or updates) and not op.live else ()


def _kinds(operator: Any) -> dict[str, str] | None:
    """What each argument is made of. None for a Python function, which takes them in order."""
    if not isinstance(operator, torch._ops.OpOverload):
        return None
    return {x.name: re.sub(r"(Optional|List)\[|\]", "", str(x.real_type)) for x in operator._schema.arguments}


def _varies(argument: Any) -> bool:
    return any(map(_varies, argument)) if type(argument) is list else isinstance(argument, Value | _Packed)


def _filled(argument: Any, values: Mapping[Value, Any]) -> Any:
    if type(argument) is list:
        return [_filled(item, values) for item in argument]
    if type(argument) is _Packed:
        return argument.unpack(values[argument.value])
    return values[argument] if isinstance(argument, Value) else argument
