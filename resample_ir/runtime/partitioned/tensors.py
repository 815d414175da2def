"""Running the regions of a graph on torch tensors: under autograd, on a GPU, or both."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import Signature, as_tensors
from resample_ir.runtime.cuda.arrays import described
from resample_ir.runtime.partitioned.frameworks import Host, RegionCall
from resample_ir.runtime.partitioned.frameworks.aten import TensorAtenHost
from resample_ir.runtime.partitioned.regions import Native, Regions
from resample_ir.support.hosts import as_tensor, is_torch, to_numpy, to_torch

_CPU = torch.device("cpu")


class TensorRegions(Regions):
    """Every tensor between two of them lies on `device`."""

    def __init__(self, graph: Graph, native: Native, threads: int = 1, device: torch.device = _CPU) -> None:
        super().__init__(graph, lambda region: partial(self._run_native, native(region)), threads)
        self._device = device
        self._stored: dict[str, Any] = {}  # the params that cannot change

    def _run_native(self, function: Callable[..., Any], /, *operands: Any, **params: Any) -> tuple[Any, ...]:
        """A region that reads only constants and sizes answers in NumPy."""
        return tuple(x.to(self._device) for x in as_tensors(function(*operands, **params)))

    def _host(self, dialect: str, region: Graph) -> Host:
        if dialect == "aten":
            return TensorAtenHost(region, self._device)
        return _CopyingHost(super()._host(dialect, region), self._device)

    def run_on_tensors(self, signature: Signature, given: Sequence[Any]) -> list[Any]:
        """`given` has a value for each input and param."""
        inputs, params = given[: signature.required], {}
        for (key, param), value in zip(signature.params.items(), given[signature.required :], strict=True):
            if not param.live and value is param.value.array:
                if key not in self._stored:
                    self._stored[key] = self._tensor(value)
                value = self._stored[key]
            params[key] = self._tensor(value)
        tensors = list(map(self._tensor, inputs))
        outlines: Any = [
            to_numpy(x) if n in self._shape_inputs else described(x) for n, x in enumerate(inputs)
        ]
        values, _ = self._run(tensors, outlines, params)
        taken, results = {x.untyped_storage().data_ptr() for x in (*tensors, *params.values())}, []
        for result in (values[x] for x in self._graph.outputs):  # a framework's may be a view of anything
            storage = result.untyped_storage().data_ptr()
            results.append(result.clone() if storage in taken or result._is_view() else result)
            taken.add(storage)
        return results

    def _tensor(self, value: Any) -> Any:
        return (value if is_torch(value) else to_torch(np.array(value))).to(self._device)


class _CopyingHost:
    """For a framework that runs only on the CPU."""

    def __init__(self, host: Host, device: torch.device) -> None:
        self._host, self._device = host, device

    def prepare(self, bindings: Bindings) -> RegionCall:
        run = self._host.prepare(bindings)

        def call(tensors: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
            results = run(list(map(to_numpy, tensors)), {key: to_numpy(x) for key, x in params.items()})
            return [as_tensor(x).to(self._device) for x in results]

        return call
