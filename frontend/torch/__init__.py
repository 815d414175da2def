"""The PyTorch frontend.

`export`, `tracing`, `shape_rules`, `program`, `interface` and `dimensions` talk to torch. The rest see only
operator names, Python values and IR values, so they work where torch is not installed.
"""

from typing import Any

# Importing a module of converters is what enters them in the table.
from resample_ir.frontend.torch import (  # noqa: F401
    aten_arithmetic,
    aten_assembly,
    aten_creation,
    aten_logic,
    aten_pooling,
    aten_ranges,
    aten_reductions,
    aten_resize,
    aten_sampling,
    aten_sizes,
    aten_views,
)
from resample_ir.ir.graph import Graph


def import_model(model: Any, example_inputs: Any = None, dynamic_shapes: Any = None) -> Graph:
    """Import an `nn.Module`, a function, an `fx.GraphModule` or an `ExportedProgram`."""
    from resample_ir.frontend.torch.export import export_model
    from resample_ir.frontend.torch.program import import_program

    return import_program(export_model(model, example_inputs, dynamic_shapes))
