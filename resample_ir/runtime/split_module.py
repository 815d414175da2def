"""A module for a whole network, whose other operators run in the framework that it came from."""

import logging
from typing import Any

import numpy as np

from resample_ir.ir.graph import Graph
from resample_ir.ir.names import quote
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.arguments import note_written, returned
from resample_ir.runtime.module import Module
from resample_ir.runtime.regions import Regions, summary
from resample_ir.runtime.results import check_result, given_results

_log = logging.getLogger("resample_ir")


class SplitModule(Module):
    _RUNS_EXTERNS = True

    def __init__(self, graph: Graph, arch: str | None, threads: int | None) -> None:
        super().__init__(graph, arch, threads)
        self._regions = Regions(self._fused, lambda region: Module(region, arch, threads))
        externs = sum(isinstance(node.op, Extern) for node in self._fused.nodes)
        _log.warning(
            "%s is split: its framework runs %d of its nodes. str(module) lists them; strict refuses them",
            quote(graph.name),
            externs,
        )

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        arrays, torch = self._signature.arrays(inputs, named_inputs, with_params=False)
        params = self._signature.replaced_params(named_inputs)
        if out is None:
            return returned(self._regions.run(arrays, params), torch)
        outs = out if isinstance(out, tuple | list) else [out]
        targets = given_results(outs, len(self._graph.outputs), arrays)
        results = self._regions.run(arrays, params)
        for target, result in zip(targets, results, strict=True):
            check_result(target, TensorType(DType.of(result.dtype), result.shape))
        for target, result in zip(targets, results, strict=True):
            np.copyto(target, result)
        note_written(outs)
        return returned(outs, torch=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitModule, (self._graph, self._arch, self._given_threads)

    def __str__(self) -> str:
        return "\n  ".join(
            [f"{super().__str__()}, split into regions that run in turn:", *summary(self._regions.regions)]
        )
