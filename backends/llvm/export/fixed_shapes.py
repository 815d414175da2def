"""The entry points of an object for fixed shapes. Its plan is constant, and a context holds the workspace."""

from functools import cache
from typing import Any

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.cpu.pool import run_launches
from resample_ir.backends.llvm.export.contexts import (
    PAYLOAD,
    EntryPoints,
    address,
    allocate,
    fail_if,
    finish,
    free,
    holding,
)
from resample_ir.backends.llvm.export.data import Data, EmittedKernel
from resample_ir.backends.llvm.export.interface import Export, FixedPlan, Status
from resample_ir.backends.llvm.plan.frame import Launch
from resample_ir.ir.types import DType


class FixedShapes(EntryPoints):
    def __init__(self, data: Data, export: Export, plan: FixedPlan) -> None:
        super().__init__(data, export)
        self._plan = plan

    def payload_bytes(self, threads: Val) -> Val:
        return threads * self._plan.scratch_bytes + self._plan.workspace_bytes

    def release_payload(self, payload: Pointer) -> None:
        """The workspace is part of the context's own block."""

    def calls(self) -> list[Builder]:
        export, parameters = self.export, [*self.export.inputs, *self.export.outputs]
        b = self.function("run", dict.fromkeys(["context", *(f"b{x.buffer}" for x in parameters)]), DType.I32)
        context, *arrays = b.parameters
        buffers = self.new_buffers(b, max([export.workspace, *export.built_in]) + 1)
        for parameter, array in zip(parameters, arrays, strict=True):
            buffers.set_word(parameter.buffer, array)
        spans = self.data.record([x.span for x in (*export.outputs, *export.inputs)])
        self.check_arrays(buffers, address(b, spans))
        self.check_processor(b)
        with holding(context) as (holds, threads):
            buffers.set_word(export.workspace, context + PAYLOAD)
            with b.when(~holds):
                buffers.set_word(export.workspace, allocate(self.payload_bytes(threads)))
            workspace, first = buffers.word(export.workspace).as_pointer(), address(b, self._steps()).word(0)
            scratch = workspace + self._plan.workspace_bytes
            refused = run_launches(context, first, buffers, workspace, scratch, threads)
            with b.when(~holds):
                free(workspace)
        fail_if(refused.ne(0), Status.REFUSED)
        finish(b, Status.OK)
        return [b]

    def _steps(self) -> Any:
        """A word with the address of the first launch, or zero."""
        data, emitted = self.data, cache(EmittedKernel)
        following: Any = 0
        for launch, threads in reversed(self._plan.launches):
            kernel = emitted(launch.variant, data.target)
            header = Launch(following, 1, data.kernel(kernel), launch.tasks, launch.scratch_bytes, threads)
            following = data.record([*header, *(launch.arguments[key] for key in kernel.keys)])
        return data.record([following])
