"""The PyTorch frontend.

A model, through `capture`, and a `.pt2` file, through `pt2`, both become a `description`, which `program`
walks. From there on, files see only operator names, Python values and IR values, so they work where torch is
not installed.
"""

from pathlib import Path
from typing import Any

from resample_ir.frontend.traced import TracedGraph
from resample_ir.ir.graph import Graph
from resample_ir.support.errors import ResampleError


def import_model(model: Any, example_inputs: Any = None, dynamic_shapes: Any = None) -> Graph:
    """Import an `nn.Module`, a function, an `fx.GraphModule` or an `ExportedProgram`."""
    from torch.export import ExportedProgram

    from resample_ir.frontend.torch.capture.example import Example
    from resample_ir.frontend.torch.capture.export import export_program
    from resample_ir.frontend.torch.capture.live import describe
    from resample_ir.frontend.torch.capture.model import LiveModel
    from resample_ir.frontend.torch.program import import_program

    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise ResampleError("an exported program has its shapes; give dynamic_shapes to torch.export")
        return import_program(describe(export_program(model)))
    if not callable(model):
        raise ResampleError(
            f"expected an nn.Module, a function or an ExportedProgram, not {type(model).__name__}"
        )
    return TracedGraph.of(LiveModel(model, Example.of(example_inputs, model), dynamic_shapes).current_trace())


def import_archive(data: bytes, path: Path) -> Graph:
    """Import the contents of the `.pt2` file at `path`, without torch."""
    from resample_ir.frontend.torch.description import refusing_malformed
    from resample_ir.frontend.torch.program import import_program
    from resample_ir.frontend.torch.pt2.archive import Archive
    from resample_ir.frontend.torch.pt2.program import describe
    from resample_ir.frontend.torch.pt2.writes import functional

    with refusing_malformed("its program"):
        return import_program(functional(describe(Archive(data), path.stem), path))
