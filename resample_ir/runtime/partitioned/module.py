"""A module for a whole network, whose other operators run in the framework that it came from."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import Extern, found_lengths
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import as_outs, note_written, returned
from resample_ir.runtime.batches import Item
from resample_ir.runtime.module import Module
from resample_ir.runtime.partitioned.regions import Regions, summary, trains_by_regions
from resample_ir.runtime.results import check_copies, given_results
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError

if TYPE_CHECKING:
    from resample_ir.runtime.partitioned.tensors import TensorRegions

_log = logging.getLogger("resample_ir")


def _has_numbers(result: Any) -> bool:
    """An opaque result may be a list, or hold strings."""
    return isinstance(result, np.ndarray) and not result.dtype.hasobject


class SplitModule(Module):
    def _prepare(self, graph: Graph, arch: str | None, threads: int | None, strict: bool) -> None:
        super()._prepare(graph, arch, threads, strict)
        self._regions = Regions(self._planner.fused, self._compile_region, self._planner.threads)
        externs = sum(isinstance(node.op, Extern) for node in self._planner.fused.nodes)
        _log.warning(
            "%s is split: its framework runs %d of its nodes. str(module) lists them; strict refuses them",
            quote(graph.name),
            externs,
        )

    def _compile_region(self, region: Graph) -> Module:
        return Module(region, self._arch, self._given_threads)

    def _call(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        as_given = self._regions.read_only_by_pytorch if out is None else ()
        arrays, torch = self._signature.arrays(
            inputs, named_inputs, with_params=False, may_be_tensors=as_given
        )
        params = self._signature.replaced_params(named_inputs)
        if out is None:
            if values := self._signature.tracked(inputs, named_inputs):
                return returned(self._tracked(values), torch=False)
            results = self._regions.run(arrays, params)
            return returned(results, torch and all(map(_has_numbers, results)))
        self._signature.refuse_tracked_out(inputs, named_inputs, out)
        outs = as_outs(out)
        targets = given_results(outs, len(self._graph.outputs), arrays)
        results = self._regions.run(arrays, params)
        if not all(map(_has_numbers, results)):
            raise ResampleError("out takes only results that are arrays of numbers")
        check_copies(targets, results)
        for target, result in zip(targets, results, strict=True):
            np.copyto(target, result)
        note_written(outs)
        return returned(outs, torch=False)

    def _own_item(self, params: Mapping[str, Any], inputs: Sequence[Any]) -> Item:
        """A framework takes one item at a time."""
        return Item(self._result_ranks)

    def _tracked(self, values: Sequence[Any]) -> Sequence[Any]:
        """PyTorch differentiates its own regions. onnxruntime cannot, so backward refuses those by name."""
        regions = self._training_regions
        return regions.run_on_tensors(self._signature, values) if regions else super()._tracked(values)

    @cached_property
    def _training_regions(self) -> "TensorRegions | None":
        """Cut from the graph as it was imported, which is the stage that can be differentiated."""
        from resample_ir.runtime.partitioned.tensors import TensorRegions

        graph = self._planner.graph
        return TensorRegions(graph, self._compile_region) if trains_by_regions(graph) else None

    def _preview_bindings(self, stand_ins: Sequence[Array]) -> Bindings:
        """Lengths that only a run finds come from one on zeros."""
        if not found_lengths(self._planner.fused):
            return super()._preview_bindings(stand_ins)
        inputs = enumerate(stand_ins[: self._signature.required])
        return self._regions.bindings(
            [x if n in self._shape_inputs else np.zeros(x.shape, x.dtype) for n, x in inputs]
        )

    def __str__(self) -> str:
        return "\n  ".join(
            [f"{super().__str__()}, split into regions that run in turn:", *summary(self._regions.regions)]
        )
