"""The constant data of an object file, and the code that it points to."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER
from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.cpu.kernel import emit_kernel
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.backends.llvm.kernel.variant import CpuVariant
from resample_ir.backends.llvm.plan.routines import ROUTINE_NAME, LinkedArray, LinkedRoutine, emit_routine
from resample_ir.ir.late.script import NEXT, Linked, Scope
from resample_ir.ir.loops.target import CACHE_LINE, Target


class EmittedKernel:
    """A kernel that is not loaded. A script can link it, and plan, but this process cannot run the plan."""

    def __init__(self, variant: CpuVariant, target: Target) -> None:
        self.module, self.keys = emit_kernel(variant, target)
        self.function, self.address = self.module.globals[KERNEL_NAME], id(self)


class Data:
    """Adds to the module of the entry points. `codes` are what that must be linked with."""

    def __init__(self, prefix: str, target: Target) -> None:
        self.prefix, self.target, self.module = prefix, target, ir.Module(prefix)
        self.codes: list[Code] = []
        self._globals: dict[Any, Any] = {}

    def record(self, fields: Sequence[Any]) -> Any:
        """8 bytes for each field: an integer, or the address of an array, a function or another record."""
        parts: list[Any] = []
        fields = [self._global([x.tobytes()]) if isinstance(x, np.ndarray) else x for x in fields]
        for are_addresses, run in groupby(fields, lambda x: isinstance(x, ir.GlobalValue)):
            words = list(run)
            parts += words if are_addresses else [np.array(words, "<i8").tobytes()]
        return self._global(parts)

    def kernel(self, kernel: EmittedKernel) -> Any:
        if kernel not in self._globals:
            self._globals[kernel] = self._declared(kernel.function, "kernel")
        return self._globals[kernel]

    def scope(self, scope: Scope) -> Any:
        """With every address of this process replaced by one in the object."""
        following: Any = 0
        for recording in reversed(scope.recordings):
            words: list[Any] = recording.words.tolist()
            words[NEXT] = following
            for number, link in recording.links.items():
                words[number] = self._relocated(link)
            following = self.record(words)
        return self.record([following])

    def _relocated(self, link: Linked) -> Any:
        match link:
            case Scope():
                return self.scope(link)
            case EmittedKernel():
                return self.kernel(link)
            case LinkedArray():
                return link.array
            case LinkedRoutine():
                if link.subject not in self._globals:
                    module, _ = emit_routine(link.subject, self.target)
                    self._globals[link.subject] = self._declared(module.globals[ROUTINE_NAME], "routine")
                return self._globals[link.subject]
        return 1  # a launch's origin, which an object only tells from zero

    def _declared(self, function: Any, kind: str) -> Any:
        function.name = f"{self.prefix}.{kind}{len(self.codes)}"  # as a profiler shows it
        self.codes.append(Code(function.module, self.target, to_link=True))
        return ir.Function(self.module, function.ftype, function.name)

    def _global(self, parts: Sequence[Any]) -> Any:
        """Each part is bytes, or a global whose address is taken. Equal data is stored once."""
        key = tuple(x if isinstance(x, bytes) else x.name for x in parts)
        if key not in self._globals:
            value = ir.Constant.literal_struct(list(map(_constant, parts)))
            variable = ir.GlobalVariable(self.module, value.type, f"data{len(self._globals)}")
            variable.initializer, variable.global_constant = value, True
            variable.linkage, variable.align = "internal", CACHE_LINE
            self._globals[key] = variable
        return self._globals[key]


def _constant(part: Any) -> Any:
    if isinstance(part, bytes):
        return ir.ArrayType(ir.IntType(8), len(part))(bytearray(part))
    # Under its own type, an address would spell out all that it leads to.
    return ir.FormattedConstant(POINTER, part.get_reference())
