"""What a page is about: a module's graphs and, where its sizes are known, its plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from resample_ir.ir.cases import decided
from resample_ir.ir.graph import Graph, Input, Node, Origin, Stage
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.passes.fuse.outline import passes_over_memory
from resample_ir.runtime import dumps
from resample_ir.runtime.cpu.profile import bytes_moved
from resample_ir.runtime.module import Module, planner_of, preview_of
from resample_ir.runtime.planning.plan import Plan
from resample_ir.support.caching import cached_property


@dataclass(frozen=True)
class Subject:
    module: Module
    graphs: dict[Stage, Graph]
    plan: Plan | None
    lacking: list[Input]  # those whose sizes or values a plan would need

    @staticmethod
    def of(module: Module, shapes: Mapping[str, Any]) -> "Subject":
        planner = planner_of(module)
        # Whoever gives some sizes wants the whole page, and is told which others it needs.
        if not shapes and (lacking := dumps.lacking(module.graph.inputs, planner.elements)):
            return Subject(module, planner.stages, None, lacking)
        preview = preview_of(module, shapes)
        bindings = planner.bindings(planner.stand_ins(shapes))
        graphs = {stage: decided(graph, bindings) for stage, graph in planner.stages.items()}
        return Subject(module, graphs | {Stage.TILE: preview.graph}, preview.plan, [])

    @property
    def passes(self) -> tuple[Node, ...]:
        """The module's kernels, in the cases that are shown."""
        return passes_over_memory(self.graphs.get(Stage.FUSE, self.graph))

    @property
    def graph(self) -> Graph:
        """At the last stage."""
        return list(self.graphs.values())[-1]

    @cached_property
    def kernels(self) -> dict[Node, int]:
        return numbered_kernels(self.graph)

    @cached_property
    def moved(self) -> dict[Node, int]:
        """The bytes of each kernel that runs."""
        running = dict.fromkeys(piece.node for piece in self.plan.pieces) if self.plan else {}
        return {node: bytes_moved(node) for node in running}

    @cached_property
    def _origins(self) -> dict[Origin, int]:
        return {name: number for number, name in enumerate({x.origin: 0 for x in self.module.graph.walk()})}

    def origin_number(self, node: Node) -> int | None:
        """What the script knows a source node by, in place of its name."""
        return self._origins.get(node.origin) if node.origin else None


def numbered_kernels(graph: Graph) -> dict[Node, int]:
    """From 1. The numbers are the same at `fuse` and at `tile`."""
    return {node: n for n, node in enumerate((x for x in graph.nodes if isinstance(x.op, Kernel)), 1)}


def op_name(node: Node) -> str:
    return node.op.operator.removesuffix(".default") if isinstance(node.op, Extern) else node.op.name
