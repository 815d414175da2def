"""The entry points, and the kernels, plans and weights that they use, as one object file."""

from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.export.any_shapes import AnyShapes
from resample_ir.backends.llvm.export.data import Data
from resample_ir.backends.llvm.export.fixed_shapes import FixedShapes
from resample_ir.backends.llvm.export.interface import Export, FixedPlan
from resample_ir.backends.llvm.export.processor import instruction_modules, keep_to_baseline


def object_code(export: Export, prefix: str) -> bytes:
    """No name from the model reaches LLVM."""
    target, planning, data = export.target, export.planning, Data(prefix, export.target)
    if isinstance(planning, FixedPlan):
        exported = FixedShapes(data, export, planning).emit()
    else:
        exported = AnyShapes(data, export, planning).emit()
    keep_to_baseline(data.module, target)
    instructions = (Code(x, target, to_link=True) for x in instruction_modules(prefix, target))
    return Code(data.module, target, to_link=True).object_file([*data.codes, *instructions], exported)
