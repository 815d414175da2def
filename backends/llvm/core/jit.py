"""From an LLVM module to assembly, or to code in this process."""

import os
import weakref
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from resample_ir.ir.loops.target import Isa, Target
from resample_ir.support.errors import ResampleError
from resample_ir.support.forks import kept_across_forks

_CEILING_VARIABLE = "RESAMPLE_IR_MAX_ARCH"
_LARGEST_FLAG_WINS = 7
_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# From the least capable to the most, each with the features that a host needs to run it.
_ARCHITECTURES: dict[str, tuple[Target, set[str]]] = {
    "x86-64-v2": (Target(_X86, "x86-64-v2", "", Isa.PORTABLE), _V2),
    "x86-64-v3": (Target(_X86, "x86-64-v3", "", Isa.AVX2), _V3),
    "x86-64-v4": (Target(_X86, "x86-64-v4", "", Isa.AVX512), _V4),
    "aarch64": (Target(_ARM, "generic", "+neon", Isa.NEON), set()),
}


kept_across_forks(llvm.ffi.lib._lock)  # llvmlite holds it during every call into LLVM


@cache
def _ceiling() -> str | None:
    """The architecture that the environment holds this processor to."""
    name = os.environ.get(_CEILING_VARIABLE) or None
    if name is not None and name not in _ARCHITECTURES:
        raise ResampleError(f"{_CEILING_VARIABLE} is {name!a}; set it to one of {', '.join(_ARCHITECTURES)}")
    return name


@cache
def runnable_architectures() -> tuple[str, ...]:
    machine = llvm.get_process_triple().split("-")[0]
    features = {name for name, present in llvm.get_host_cpu_features().items() if present}
    names = [
        name
        for name, (target, needed) in _ARCHITECTURES.items()
        if target.triple.startswith(machine) and needed <= features
    ]
    ceiling = _ceiling()
    return tuple(names[: names.index(ceiling) + 1] if ceiling in names else names)


@cache
def find_target(arch: str | None) -> Target:
    """The named architecture, or this very processor for None."""
    if arch in _ARCHITECTURES:
        return _ARCHITECTURES[arch][0]
    if arch is not None:
        raise ResampleError(f'"{arch}" is not a CPU architecture; use {", ".join(_ARCHITECTURES)}')
    if not runnable_architectures():
        raise ResampleError(f"this processor is none of {', '.join(_ARCHITECTURES)}")
    best = runnable_architectures()[-1]
    if best == _ceiling():
        return find_target(best)
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, find_target(best).isa)


def features_of(target: Target) -> set[str]:
    """Those that its code may use."""
    _, of_its_level = _ARCHITECTURES.get(target.cpu, (target, set[str]()))
    return of_its_level | {flag[1:] for flag in target.features.split(",") if flag.startswith("+")}


def is_foreign(arch: str | None) -> bool:
    """Whether this processor cannot run the architecture. A name that is none is refused."""
    if arch is None or arch in runnable_architectures():
        return False
    find_target(arch)
    return True


@cache
def _back_end(triple: str) -> Any:
    if triple.split("-")[0] == llvm.get_process_triple().split("-")[0]:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)


@cache
def _machine(target: Target) -> Any:
    """It builds its tables on first use. Threads can share it, as llvmlite lets one call in at a time."""
    linking = {} if target.is_gpu else {"reloc": "pic", "codemodel": "small"}
    return _back_end(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, **linking
    )


def _optimize(module: Any, machine: Any) -> None:
    # The vectors are explicit already, and these passes would only scramble them.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    try:
        passes.run(module, builder)
    finally:
        # `close` frees nothing, as the class inherits an empty `_dispose` ahead of this one.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def _call_through_got(module: Any) -> None:
    """The JIT reserves memory for the addresses that code loads itself, but not for those in a PLT."""
    if "llvm.module.flags" not in module.namedmetadata:
        behaviour, on = ir.IntType(32)(_LARGEST_FLAG_WINS), ir.IntType(32)(1)
        module.add_named_metadata("llvm.module.flags", [behaviour, "RtLibUseGOT", on])
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            function.attributes.add("nonlazybind")


class MappedObject:
    """An object file, linked into this process for as long as this lives."""

    def __init__(self, object_file: bytes) -> None:
        # An engine cannot be made without a module and a machine of its own, but here it only links. So the
        # machine is the plainest, and the module is taken back before the engine can generate code for it.
        machine = _back_end(llvm.get_process_triple()).create_target_machine()
        with llvm.parse_assembly("") as empty:
            # LLVM's own memory manager may map code and constants too far apart for 32-bit offsets.
            self._engine = llvm.create_mcjit_compiler(empty, machine, use_lmm=True)
            self._engine.remove_module(empty)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        address = int(self._engine.get_function_address(function))
        assert address, f"the code has no function {function}"
        return address


class Part(NamedTuple):
    """The text of a module, and the one function that it is there for."""

    text: str
    function: str


class Code:
    """One module, optimized for a target. Its `parts` define functions that it calls, by their names here."""

    def __init__(
        self, module: Any, target: Target, to_link: bool = False, parts: Iterable[tuple[str, Part]] = ()
    ) -> None:
        self._machine = _machine(target)
        # A module must go before its context. The collector of cycles would free them in any order, so
        # they are kept from it.
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close).atexit = False
        module.triple, module.data_layout = target.triple, str(self._machine.target_data)
        if target.is_x86 and not to_link:
            _call_through_got(module)
        self._context = self._owned.enter_context(llvm.create_context())
        self._module = self._owned.enter_context(llvm.parse_assembly(str(module), self._context))
        for name, part in parts:
            self._link_in(part, name)
            self._module.get_function(name).linkage = "internal"
        self._module.verify()
        _optimize(self._module, self._machine)

    def adopt(self, other: "Code", function: str, name: str) -> None:
        """Add all of `other`, as it was optimized. Its `function` goes by `name` here."""
        self._link_in(Part(other.llvm(), function), name)

    def _link_in(self, part: Part, name: str) -> None:
        copy = llvm.parse_assembly(part.text, self._context)
        copy.triple, copy.data_layout = self._module.triple, self._module.data_layout
        copy.get_function(part.function).name = name
        self._module.link_in(copy)

    def llvm(self) -> str:
        return str(self._module)

    def assembly(self) -> str:
        with self._module.clone() as copy:  # code generation rewrites the module that it is given
            return str(self._machine.emit_assembly(copy))

    def object_file(self, others: Iterable["Code"], exported: Collection[str]) -> bytes:
        """This module and `others`, each as it was optimized, with no global symbol but `exported`."""
        with self._module.clone() as whole:
            for other in others:
                whole.link_in(llvm.parse_assembly(other.llvm(), self._context))
            for symbol in (*whole.functions, *whole.global_variables):
                if not symbol.is_declaration and symbol.name not in exported:
                    symbol.linkage = "internal"
            return bytes(self._machine.emit_object(whole))

    def loadable_object(self) -> bytes:
        """For `MappedObject`. Making it rewrites the module, so it is the last thing to ask for."""
        return bytes(self._machine.emit_object(self._module))
