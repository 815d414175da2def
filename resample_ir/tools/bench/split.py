"""The kernels of a split model, each with the operands that it gets in a call."""

from collections.abc import Callable, Sequence
from typing import Any

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.types import Array
from resample_ir.passes import pipeline
from resample_ir.runtime.cpu.profile import KernelRun, kernel_runs
from resample_ir.runtime.partitioned.frameworks import FRAMEWORKS
from resample_ir.runtime.partitioned.regions import Regions
from resample_ir.tools.models import Model


def frameworks_of(graph: Graph) -> list[str]:
    """Those that run a part of it."""
    dialects = dict.fromkeys(node.op.dialect for node in graph.nodes if isinstance(node.op, Extern))
    return [FRAMEWORKS.get(dialect, dialect) for dialect in dialects]


def split_kernel_runs(model: Model, arrays: Sequence[Array]) -> list[KernelRun]:
    runs: list[KernelRun] = []

    def recording(region: Graph) -> Callable[..., Any]:
        module = model.compile(region)

        def call(*operands: Array) -> Any:
            runs.extend(kernel_runs(module, operands))
            return module(*operands)

        return call

    *_, fused = pipeline.stages(model.graph).values()
    Regions(fused, recording).run(arrays, {})
    return runs
