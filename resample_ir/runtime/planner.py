"""From a graph to the plan for each set of sizes. That needs no device, and no data but what sets shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array
from resample_ir.ir.verifier import verify
from resample_ir.passes import pipeline
from resample_ir.runtime import dumps
from resample_ir.runtime.arguments import Signature
from resample_ir.runtime.plan import Plan
from resample_ir.runtime.results import check_result, memory_order
from resample_ir.support.errors import ResampleError, within_memory


@dataclass(frozen=True)
class Preview:
    """What a call would run. `graph` is at stage `tile`."""

    graph: Graph
    strides: dict[str, Strides]
    target: Target

    def plan(self) -> Plan:
        return Plan(self.graph, self.strides, self.target)


class Planner:
    """Its methods take an array for each input and then for each param."""

    def __init__(self, graph: Graph, threads: int) -> None:
        verify(graph)
        self.graph, self.threads, self.stages = graph, threads, pipeline.stages(graph)
        *_, self.fused = self.stages.values()
        self.signature, self.elements = Signature(graph), shape_elements(self.fused)
        self.shape_inputs = sorted({self.signature.names.index(x.input) for x in self.elements})

    def stand_ins(self, shapes: Mapping[str, Any]) -> list[Array]:
        """`shapes` is that of `Module.dump`."""
        if not isinstance(shapes, Mapping):
            raise ResampleError(f"shapes must be a dict by input name, not a {type(shapes).__name__}")
        params = (param.evaluate() for param in self.signature.params.values())
        return [*dumps.stand_ins(self.graph.inputs, self.elements, shapes), *params]

    def bindings(self, arrays: Sequence[Array]) -> Bindings:
        return bind(self.signature.inputs, self.elements, arrays)

    @within_memory("for the tap tables at these sizes")
    def plan(
        self, arrays: Sequence[Array], outs: Sequence[Array], target: Target, offsets: Sequence[int] = ()
    ) -> Plan:
        graph, strides = specialize(self.fused, self.bindings(arrays)), self._strides(arrays)
        graph = _laid_out_as(graph, outs) if outs else graph
        return Plan(pipeline.tiled(graph, strides, target, self.threads), strides, target, offsets)

    @within_memory("for the tap tables at these sizes")
    def preview(self, arrays: Sequence[Array], bindings: Bindings, target: Target) -> Preview:
        graph, strides = specialize(self.fused, bindings), self._strides(arrays)
        tiled = pipeline.tiled(graph, strides, target, self.threads)
        return Preview(dumps.pinned(tiled, bindings), strides, target)

    def _strides(self, arrays: Sequence[Array]) -> dict[str, Strides]:
        return {name: array.strides for name, array in zip(self.signature.names, arrays, strict=True)}


def _laid_out_as(graph: Graph, outs: Sequence[Array]) -> Graph:
    for array, output in zip(outs, graph.outputs, strict=True):
        check_result(array, output.type)
    layouts = dict(zip(graph.outputs, map(memory_order, outs), strict=True))
    nodes = (
        replace(node, op=replace(node.op, layout=layouts[node.result]))
        if isinstance(node.op, Kernel) and node.result in layouts
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))
