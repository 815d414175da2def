"""A model file, with the options to compile it with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from resample_ir.api import graphs as api
from resample_ir.ir.graph import Graph
from resample_ir.runtime.module import Module


@dataclass(frozen=True)
class Model:
    path: Path
    graph: Graph
    target: str = "cpu"
    arch: str | None = None
    threads: int | None = None
    strict: bool = False

    def compile(self, part: Graph | None = None) -> Module:
        """The whole model, or a `part` of it with the same options."""
        return api.compile(part or self.graph, self.target, self.arch, self.threads, self.strict)


def output_names(graph: Graph) -> Sequence[str]:
    if len(set(graph.output_names)) == len(graph.outputs):
        return graph.output_names
    return [f"output_{number}" for number in range(len(graph.outputs))]
