"""The operator that a trace holds where a model calls `resize`, `warp` or a compiled module."""

from collections.abc import Sequence

from resample_ir.frontend.torch.aten.table import registers
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Stage, Value
from resample_ir.ir.inlining import inline
from resample_ir.ir.specialize import shape_elements
from resample_ir.ir.text.parser import parse
from resample_ir.support.errors import ResampleError


@registers("resample_ir.run.default")
def run(emit: Emitter, text: str, inputs: Sequence[Value], arch: str, threads: int) -> list[Value]:
    """`arch` and `threads` give way to those of the module that the whole model becomes."""
    graph = parse(text)
    if graph.stage is not Stage.IMPORT:
        raise ResampleError(f"its graph is at stage {graph.stage}; only stage import can be part of another")
    if shape_elements(graph):
        raise ResampleError("its sizes depend on the values in a tensor")
    return inline(emit, graph, inputs, {})
