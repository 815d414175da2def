"""A plan's kernels, tables and weights, and the entry points, as one object file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER
from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.cpu.kernel import emit_kernel
from resample_ir.backends.llvm.export.entry_points import Tables, emit_entry_points
from resample_ir.backends.llvm.export.processor import instruction_modules, keep_to_baseline
from resample_ir.backends.llvm.kernel.arguments import Key
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.backends.llvm.plan.frame import Launch
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import Array
from resample_ir.runtime.c_export.pinning import Pinned

_WORD = ir.IntType(64)


def object_code(pinned: Pinned, prefix: str) -> bytes:
    """No name from the model reaches LLVM."""
    plan, data = pinned.plan, _Data(ir.Module(prefix))
    kernels: dict[Any, tuple[Any, tuple[Key, ...]]] = {}
    codes: list[Code] = []
    first_step: Any = 0
    for piece in reversed(plan.pieces):
        launch = piece.launch
        if launch.variant not in kernels:
            module, keys = emit_kernel(launch.variant, plan.target)
            function = module.globals[KERNEL_NAME]
            function.name = f"{prefix}.kernel{len(kernels)}"  # as a profiler shows it
            kernels[launch.variant] = ir.Function(data.module, function.ftype, function.name), keys
            codes.append(Code(module, plan.target, to_link=True))
        kernel, keys = kernels[launch.variant]
        most = launch.tasks if piece.schedule.parallel else 1
        header = Launch(first_step, 1, kernel, launch.tasks, launch.scratch_bytes, most)
        first_step = data.record([*header, *(launch.arguments[key] for key in keys)])
    buffers = range(plan.workspace + 1 + len(plan.constants))
    tables = Tables(
        first_step=data.record([first_step]),
        buffers=data.record([pinned.built_in[n].ravel("K") if n in pinned.built_in else 0 for n in buffers]),
        parameters=data.record([x for p in (*pinned.outputs, *pinned.inputs) for x in (p.buffer, p.span)]),
    )
    exported = emit_entry_points(data.module, pinned, prefix, tables)
    keep_to_baseline(data.module, plan.target)
    codes += [Code(x, plan.target, to_link=True) for x in instruction_modules(prefix, plan.target)]
    return Code(data.module, plan.target, to_link=True).object_file(codes, exported)


class _Data:
    """The read-only data of a module."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self._arrays: dict[bytes, Any] = {}

    def record(self, fields: Sequence[Any]) -> Any:
        """8 bytes for each field: an integer, or the address of an array, a function or another record."""
        return self._global(ir.Constant.literal_struct([self._field(field) for field in fields]))

    def _field(self, field: Any) -> Any:
        if isinstance(field, np.ndarray):
            field = self._array(field)
        return field.bitcast(POINTER) if isinstance(field, ir.GlobalValue) else _WORD(int(field))

    def _array(self, array: Array) -> Any:
        data = array.tobytes()
        if data not in self._arrays:
            self._arrays[data] = self._global(ir.ArrayType(ir.IntType(8), len(data))(bytearray(data)))
        return self._arrays[data]

    def _global(self, value: Any) -> Any:
        variable = ir.GlobalVariable(self.module, value.type, self.module.get_unique_name("data"))
        variable.initializer, variable.global_constant = value, True
        variable.linkage, variable.align = "internal", CACHE_LINE
        return variable
