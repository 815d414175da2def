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
from resample_ir.support.errors import ResampleError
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
        return _CopyingHost(super()._host(dialect, region), region, self._device)

    def run_on_tensors(self, signature: Signature, given: Sequence[Any]) -> list[Any]:
        """`given` has a value for each input and param."""
        inputs, params = given[: signature.required], {}
        for key, value in zip(signature.params, given[signature.required :], strict=True):
            if value is signature.stored.get(key):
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
        outputs = (self._opaque_result(values[x]) if x.is_opaque else values[x] for x in self._graph.outputs)
        for result in outputs:  # a framework's may be a view of anything
            storage = result.untyped_storage().data_ptr()
            results.append(result.clone() if storage in taken or result._is_view() else result)
            taken.add(storage)
        return results

    def _opaque_result(self, value: Any) -> Any:
        if not (is_torch(value) or (isinstance(value, np.ndarray) and not value.dtype.hasobject)):
            raise ResampleError("the model returns a sequence, a map or strings, which only target cpu can")
        return self._tensor(value)

    def _tensor(self, value: Any) -> Any:
        return (value if is_torch(value) else to_torch(np.array(value))).to(self._device)


class _CopyingHost:
    """For a framework that runs only on the CPU. Opaque values stay there, since only it reads them."""

    def __init__(self, host: Host, region: Graph, device: torch.device) -> None:
        self._host, self._device = host, device
        self._stays = [x.is_opaque for x in region.outputs]

    def prepare(self, bindings: Bindings) -> RegionCall:
        run = self._host.prepare(bindings)

        def call(tensors: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
            arrays = [to_numpy(x) if is_torch(x) else x for x in tensors]
            results = zip(
                run(arrays, {key: to_numpy(x) for key, x in params.items()}), self._stays, strict=True
            )
            return [x if stays else as_tensor(x).to(self._device) for x, stays in results]

        return call
