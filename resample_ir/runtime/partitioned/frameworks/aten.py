"""Running externs in PyTorch, one operator after another, on its own threads."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import ATEN_BEYOND_TENSORS, Extern
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType
from resample_ir.runtime.partitioned.frameworks import RegionCall
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import as_tensor, host_view

try:
    import torch
except ImportError:
    raise ResampleError("part of this model runs in PyTorch; install the torch extra") from None

_CPU = torch.device("cpu")
_OPTIONS: dict[str, dict[str, Any]] = {
    "ScalarType": {str(dtype): getattr(torch, dtype.long_name) for dtype in DType},
    "Device": {"cpu": _CPU},
    "Layout": {"strided": torch.strided},
    "MemoryFormat": {
        name: getattr(torch, name)
        for name in ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
    },
}


class _Step(NamedTuple):
    node: Node
    operator: Callable[..., Any]
    fixed: dict[str, Any]
    tensors: list[tuple[str, Any]]  # by argument: a value, or a list with values in it
    dying: list[Value]


class AtenHost:
    def __init__(self, region: Graph, device: torch.device = _CPU) -> None:
        self._region, self._device = region, device
        self._params = {node.result: node.op for node in region.nodes if isinstance(node.op, Param)}
        self._stored: dict[Value, Any] = {}  # the tensors that no size changes
        # A view is of its first operand. These are the params and constants that the outputs may be views of.
        bases = {x.result: x.result for x in region.nodes if not isinstance(x.op, Extern)}
        for node in region.nodes:
            if node.operands and node.operands[0] in bases:
                bases.update(dict.fromkeys(node.results, bases[node.operands[0]]))
        self._bases = {output: bases[output] for output in region.outputs if output in bases}

    def _steps(self, bindings: Bindings) -> tuple[dict[Value, Any], list[_Step]]:
        """And the tensors that they start from, but for inputs and live params."""
        region, sources, steps = self._region, {}, []
        last_use = {x: node for node in region.nodes for x in node.operands if x not in region.outputs}
        for node in region.nodes:
            with located(node.place):
                if isinstance(node.op, Extern):
                    dying = [x for x in dict.fromkeys(node.operands) if last_use.get(x) is node]
                    steps.append(_step(node, substituted(node.op, bindings), dying, self._device))
                elif not (isinstance(node.op, Param) and node.op.live):
                    sources[node.result] = self._source(node, bindings)
        return sources, steps

    def prepare(self, bindings: Bindings) -> RegionCall:
        region, (sources, steps) = self._region, self._steps(bindings)

        def call(arrays: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
            values = sources | dict(zip(region.inputs, map(as_tensor, arrays), strict=True))
            for value, param in self._params.items():
                if param.key in params:
                    values[value] = as_tensor(params[param.key])
                elif param.live:
                    values[value] = param.live()
            kept = {output: values[base].untyped_storage().data_ptr() for output, base in self._bases.items()}
            with torch.no_grad(), _without_autocast(self._device):
                for step in steps:
                    _run(step, values)
                for output, address in kept.items():
                    if values[output].untyped_storage().data_ptr() == address:
                        values[output] = values[output].clone()
            return [host_view(values[output]) for output in region.outputs]

        return call

    def _source(self, node: Node, bindings: Bindings) -> Any:
        op = node.op if isinstance(node.op, Param) else substituted(node.op, bindings)
        if op != node.op:
            return as_tensor(op.results()[0]).to(self._device)
        if node.result not in self._stored:
            self._stored[node.result] = as_tensor(op.results()[0]).to(self._device)
        return self._stored[node.result]


class TensorAtenHost(AtenHost):
    """Its calls go from tensors on its device, and all params, to tensors, under autograd."""

    def prepare(self, bindings: Bindings) -> RegionCall:
        region, (sources, steps) = self._region, self._steps(bindings)

        def call(tensors: Sequence[Any], params: Mapping[str, Any]) -> Sequence[Any]:
            values = sources | dict(zip(region.inputs, tensors, strict=True))
            values |= {value: params[param.key] for value, param in self._params.items()}
            with _without_autocast(self._device):
                for step in steps:
                    _run(step, values)
            return [values[output] for output in region.outputs]

        return call


def _without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """The graph holds its own casts, and the regions around these operators expect its types."""
    kind = device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def _operator(op: Extern) -> Any:
    found = re.fullmatch(r"(\w+)\.(\w+)", op.operator)
    operator = found and getattr(getattr(torch.ops.aten, found[1], None), found[2], None)
    if not (found and isinstance(operator, torch._ops.OpOverload)):
        raise ResampleError(f"PyTorch {torch.__version__} has no operator {op}")
    if operator._schema.is_mutable or found[1] in ATEN_BEYOND_TENSORS:
        raise ResampleError(f"{op} has side effects, which a graph may not have")
    return operator


def _step(node: Node, op: Extern, dying: list[Value], device: torch.device) -> _Step:
    operator, operands = _operator(op), {f"%{number}": x for number, x in enumerate(node.operands)}
    types = {argument.name: str(argument.real_type) for argument in operator._schema.arguments}
    step = _Step(node, operator, {}, [], dying)
    for argument in op.arguments:
        if argument.key not in types:
            raise ResampleError(f"{op} has no argument {quote(argument.key)}")
        kind = re.sub(r"(Optional|List)\[|\]", "", types[argument.key])
        with located(argument.key):
            value = _decoded(argument.value, operands if kind == "Tensor" else _OPTIONS.get(kind))
        if kind == "Tensor" and isinstance(value, Value | list):
            step.tensors.append((argument.key, value))
        else:
            step.fixed[argument.key] = value
    if "Device" in types.get("device", ""):  # all of a graph's tensors lie where it runs
        step.fixed["device"] = device
    return step


def _decoded(value: Any, meanings: Mapping[str, Any] | None) -> Any:
    if isinstance(value, tuple):
        return [_decoded(item, meanings) for item in value]
    if meanings is None or not isinstance(value, str):
        return value
    if value not in meanings:
        raise ResampleError(f"{quote(value)} is not one of {', '.join(meanings)}")
    return meanings[value]


def _run(step: _Step, values: dict[Value, Any]) -> None:
    arguments = step.fixed.copy()
    for key, value in step.tensors:
        arguments[key] = [values.get(x, x) for x in value] if type(value) is list else values[value]
    try:
        result = step.operator(**arguments)
        results = result if isinstance(result, list | tuple) else (result,)
        values.update(zip(step.node.results, results, strict=True))
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise ResampleError(f"{step.node.place}: {step.node.op} failed in PyTorch: {error}") from error
    for value in step.dying:
        del values[value]
