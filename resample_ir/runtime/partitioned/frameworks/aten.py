"""Running externs in PyTorch, one operator after another, on its own threads."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from resample_ir.ir.attributes import expressions, substituted
from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.types import Array
from resample_ir.runtime.partitioned.frameworks import RegionCall
from resample_ir.runtime.partitioned.frameworks.aten_reuse import overwriting_operators, possibly_viewed
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import as_tensor, host_view, in_forward_mode

try:
    import torch

    from resample_ir.runtime.partitioned.frameworks.aten_steps import Step
except ImportError:
    raise ResampleError("part of this model runs in PyTorch; install the torch extra") from None

_CPU = torch.device("cpu")
_Steps: TypeAlias = list[tuple[Step, list[Value]]]  # each with the values that are not read after it


class AtenHost:
    def __init__(self, region: Graph, device: torch.device = _CPU) -> None:
        self._region, self._device = region, device
        self._params = {node.result: node.op for node in region.nodes if isinstance(node.op, Param)}
        self._externs = [node for node in region.nodes if isinstance(node.op, Extern)]
        last_use = {x: node for node in self._externs for x in (*node.results, *node.operands)}
        self._dying: dict[Node, list[Value]] = {node: [] for node in self._externs}
        for value in last_use.keys() - region.outputs:
            self._dying[last_use[value]].append(value)
        self._overwriting = overwriting_operators(region)
        made = [node for node in region.nodes if not (isinstance(node.op, Param) and node.op.live)]
        self._sized = {node for node in made if _depends_on_sizes(node)}
        self._unsized = {node: self._prepared(node, {}) for node in made if node not in self._sized}
        self._viewed = possibly_viewed(region)

    def _prepared(self, node: Node, bindings: Bindings) -> Any:
        """The step of an extern, or the tensor of a source."""
        with located(node.place):
            if isinstance(node.op, Extern):
                step = Step(node, substituted(node.op.arguments, bindings), self._device)
                if node in self._overwriting:
                    step.allow_overwriting(self._overwriting[node])
                return step
            op = substituted(node.op, bindings) if node in self._sized else node.op
            return as_tensor(op.results()[0]).to(self._device)

    def _steps(self, bindings: Bindings) -> tuple[dict[Value, Any], _Steps]:
        """And the tensors that they start from, but for inputs and live params."""
        prepared = self._unsized | {node: self._prepared(node, bindings) for node in self._sized}
        steps = [(prepared.pop(node), self._dying[node]) for node in self._externs]
        return {node.result: tensor for node, tensor in prepared.items()}, steps

    def prepare(self, bindings: Bindings) -> RegionCall:
        region, (sources, steps) = self._region, self._steps(bindings)

        def call(arrays: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
            tensors = (x if isinstance(x, torch.Tensor) else as_tensor(x) for x in arrays)
            values = sources | dict(zip(region.inputs, tensors, strict=True))
            for value, param in self._params.items():
                if param.key in params:
                    values[value] = as_tensor(params[param.key])
                elif param.live:
                    values[value] = param.live()
            # `Regions` finds the results that share memory with an array, but not with a tensor.
            given = dict[Value, Any](zip(region.inputs, arrays, strict=True))
            unseen = (x for x in self._viewed if not isinstance(given.get(x), np.ndarray))
            kept = {values[x].untyped_storage().data_ptr() for x in unseen}
            with torch.no_grad(), _without_autocast(self._device):
                _run(steps, values)
                results = [values[output] for output in region.outputs]
                return [
                    host_view(x.clone() if x.untyped_storage().data_ptr() in kept else x) for x in results
                ]

        return call


class TensorAtenHost(AtenHost):
    """Its calls go from tensors on its device, and all params, to tensors, under autograd."""

    def prepare(self, bindings: Bindings) -> RegionCall:
        region, (sources, steps) = self._region, self._steps(bindings)

        def call(tensors: Sequence[Any], params: Mapping[str, Any]) -> Sequence[Any]:
            values = sources | dict(zip(region.inputs, tensors, strict=True))
            values |= {value: params[param.key] for value, param in self._params.items()}
            with _without_autocast(self._device):
                _run(steps, values)
            return [values[output] for output in region.outputs]

        return call


def _without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """The graph holds its own casts, and the regions around these operators expect its types."""
    kind = device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def _depends_on_sizes(node: Node) -> bool:
    return bool(list(expressions(node.op.arguments if isinstance(node.op, Extern) else node.op)))


def _run(steps: _Steps, values: dict[Value, Any]) -> None:
    may_overwrite = not (torch.is_grad_enabled() or in_forward_mode())
    for step, dying in steps:
        step.run(values, may_overwrite)
        for value in dying:
            del values[value]
