"""A model file, with the options to compile it with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from resample_ir.api import graphs as api
from resample_ir.ir.graph import Graph
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError


@dataclass(frozen=True)
class Model:
    path: Path
    graph: Graph
    target: str = "cpu"
    arch: str | None = None
    threads: int | None = None
    strict: bool = False

    @property
    def has_options(self) -> bool:
        """Only compiling checks them, so a tool that could do without must then compile all the same."""
        return (self.target, self.arch, self.threads, self.strict) != ("cpu", None, None, False)

    def compile(self, part: Graph | None = None) -> Module:
        """The whole model, or a `part` of it with the same options."""
        return api.compile(part or self.graph, self.target, self.arch, self.threads, self.strict)


def is_tensor(value: object) -> bool:
    """Whether it is an array of one of our element types, which an opaque value need not be."""
    return isinstance(value, np.ndarray) and any(value.dtype.name == dtype.long_name for dtype in DType)


def checked_tensors(graph: Graph, results: Sequence[Any]) -> Sequence[Array]:
    """`results`, which a tool is to compare or to write."""
    for name, result in zip(output_names(graph), results, strict=True):
        if not is_tensor(result):
            kind = f"an array of {result.dtype}" if isinstance(result, np.ndarray) else "not an array"
            raise ResampleError(f"output {quote(name)} is {kind}; call the model from Python")
    return results


def output_names(graph: Graph) -> Sequence[str]:
    if len(set(graph.output_names)) == len(graph.outputs):
        return graph.output_names
    return [f"output_{number}" for number in range(len(graph.outputs))]
