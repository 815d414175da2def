"""A module for a whole network on a GPU. PyTorch owns the tensors between its regions, and the stream."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from resample_ir.ir.graph import Graph
from resample_ir.ir.text.names import quote
from resample_ir.runtime.arguments import note_written, returned
from resample_ir.runtime.cuda.arguments import Arguments, listed_outs
from resample_ir.runtime.cuda.arrays import DeviceArray, described
from resample_ir.runtime.cuda.libraries import TORCH
from resample_ir.runtime.cuda.module import CudaModule
from resample_ir.runtime.module import Module
from resample_ir.runtime.partitioned.module import SplitModule
from resample_ir.runtime.partitioned.regions import trains_by_regions
from resample_ir.runtime.results import check_copies
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch, to_numpy, to_torch

if TYPE_CHECKING:
    from resample_ir.runtime.partitioned.tensors import TensorRegions


class SplitCudaModule(SplitModule, CudaModule):
    def __init__(self, graph: Graph, arch: str | None) -> None:
        super().__init__(graph, arch)
        self._on_cards: dict[int, TensorRegions] = {}

    def _compile_region(self, region: Graph) -> Module:
        """For the run that finds the lengths of a dump, which needs no card."""
        return Module(region, None, None)

    def _call(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        signature, outs = self._signature, listed_outs(out, len(self._graph.outputs))
        if outs:
            signature.refuse_tracked_out(inputs, named_inputs, out)
        is_tracked = bool(signature.tracked(inputs, named_inputs))
        values = signature.values_with_params(inputs, named_inputs)
        if is_tracked and not trains_by_regions(self._planner.graph):
            return returned(Module._tracked(self, values), torch=False)
        arguments = Arguments(signature, inputs, named_inputs, outs)
        for number, array in enumerate((*arguments.arrays, *arguments.outs)):
            if isinstance(array, DeviceArray) and array.library is not TORCH:
                raise ResampleError(
                    f"{arguments.place(number)}: {quote(self._graph.name)} is split, and so takes only torch "
                    "tensors and arrays on the host; wrap it with torch.as_tensor"
                )
        regions = self._regions_on(arguments.device.ordinal)
        import torch

        with torch.set_grad_enabled(is_tracked):
            results = regions.run_on_tensors(signature, values)
            if outs:
                _copy_into(outs, results)
                return returned(outs, torch=False)
        if arguments.result_library:
            return returned(results, torch=False)
        in_torch = any(map(is_torch, (*inputs, *named_inputs.values())))
        return returned([x.cpu() if in_torch else to_numpy(x) for x in results], torch=False)

    def _regions_on(self, ordinal: int) -> "TensorRegions":
        """Cut from the graph as it was imported, which is the stage that can be differentiated."""
        if ordinal not in self._on_cards:
            try:
                import torch
            except ImportError:
                raise ResampleError(
                    "a split model runs on a GPU through PyTorch; install the torch extra"
                ) from None
            from resample_ir.runtime.partitioned.tensors import TensorRegions

            native, device = partial(CudaModule, arch=self._arch), torch.device("cuda", ordinal)
            self._on_cards[ordinal] = TensorRegions(
                self._planner.graph, native, self._planner.threads, device
            )
        return self._on_cards[ordinal]


def _copy_into(outs: Sequence[Any], results: Sequence[Any]) -> None:
    check_copies(map(described, outs), map(described, results))
    for target, result in zip(outs, results, strict=True):
        (target if is_torch(target) else to_torch(target)).copy_(result)
    note_written(outs)
