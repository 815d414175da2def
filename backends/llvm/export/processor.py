"""An exported object's check that the processor has every instruction that its kernels may use."""

from dataclasses import replace
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Val, llvm_type
from resample_ir.backends.llvm.core.jit import features_of, find_target
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType

_EAX, _EBX, _ECX = 0, 4, 8  # where `cpuid` stores them
_EXTENDED = 0x80000001
_BASELINE = {"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"}
# By CPUID's leaf and register: the bit of each feature that exported code may use, under LLVM's name.
_FEATURE_BITS = {
    (1, _ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "crc32": 20}
    | {"movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29},
    (7, _EBX): {"bmi": 3, "avx2": 5, "bmi2": 8}
    | {"avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    (7, _ECX): {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11},
    (_EXTENDED, _ECX): {"sahf": 0, "lzcnt": 5},
}
_HAS_XGETBV = 27  # in ECX of leaf 1
_SAVED_REGISTERS = {"avx": 0x06, "avx512f": 0xE6}  # the bits of XCR0 that the operating system must set
_UNKNOWN, _SUITS, _LACKS = range(3)
# LLVM has no intrinsic for CPUID, and llvmlite parses inline assembly only for the host's own architecture.
_MACHINE_CODE = {
    # cpuid(leaf, registers) stores EAX, EBX and ECX of subleaf 0.
    "cpuid": {
        "push rbx": "53",
        "mov eax, edi": "89 f8",
        "xor ecx, ecx": "31 c9",
        "cpuid": "0f a2",
        "mov [rsi], eax": "89 06",
        "mov [rsi + 4], ebx": "89 5e 04",
        "mov [rsi + 8], ecx": "89 4e 08",
        "pop rbx": "5b",
        "ret": "c3",
    },
    # xcr0(registers) stores its lower half.
    "xcr0": {"xor ecx, ecx": "31 c9", "xgetbv": "0f 01 d0", "mov [rdi], eax": "89 07", "ret": "c3"},
}
_PARAMETERS = {"cpuid": [llvm_type(DType.I32), POINTER], "xcr0": [POINTER]}


def exported_target(arch: str | None) -> Target:
    """For None, this processor without the features that the object could not check."""
    target = find_target(arch)
    if not target.is_x86:
        return find_target("aarch64")
    known = _BASELINE.union(*_FEATURE_BITS.values())
    flags = (x if x[1:] in known else f"-{x[1:]}" for x in target.features.split(",") if x)
    return replace(target, features=",".join(flags))


def keep_to_baseline(module: Any, target: Target) -> None:
    """Let any processor of the family run the functions of `module`, whatever they are linked with."""
    for function in module.functions:
        if target.is_x86 and not function.is_declaration:
            _add_attribute(function, '"target-cpu"="x86-64" "target-features"="+sse2"')


def instruction_modules(prefix: str, target: Target) -> list[Any]:
    """The definitions that `processor_suits` calls. They must be optimized apart from their callers."""
    module = ir.Module(f"{prefix}.processor")
    for name, instructions in _MACHINE_CODE.items():
        code = bytearray.fromhex(" ".join(instructions.values()))
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), _PARAMETERS[name]), f"{prefix}.{name}")
        # A prologue comes first in its function, and this one returns.
        prologue = ir.ArrayType(ir.IntType(8), len(code))(code)
        _add_attribute(function, f"naked noinline nounwind optnone prologue {prologue}")
        ir.IRBuilder(function.append_basic_block()).ret_void()
    return [module] if target.is_x86 else []


def processor_suits(b: Builder, prefix: str) -> Val:
    """Asked once in a process, since CPUID traps in a virtual machine. Threads that race find the same."""
    if not b.target.is_x86:  # the target is the baseline
        return b.constant(DType.BOOL, True)
    module, word = b.function.module, llvm_type(DType.I32)
    if (answer := module.globals.get(f"{prefix}.processor")) is None:
        answer = ir.GlobalVariable(module, word, f"{prefix}.processor")
        answer.initializer, answer.linkage = word(_UNKNOWN), "internal"

    def known() -> Val:
        return Val(b, b.ir.load_atomic(answer, "monotonic", 4), DType.I32)

    with b.when(known().eq(_UNKNOWN)):
        found = _has_features(b, prefix).select(b.constant(DType.I32, _SUITS), _LACKS)
        b.ir.store_atomic(found.raw, answer, "monotonic", 4)
    return known().eq(_SUITS)


def _has_features(b: Builder, prefix: str) -> Val:
    needed = features_of(b.target)
    registers = b.stack_words(2)

    def cpuid(leaf: int, register: int) -> Val:
        b.call(f"{prefix}.cpuid", ir.VoidType(), b.constant(DType.I32, leaf).raw, registers.raw)
        return (registers + register).load(DType.I32)

    def has_all(word: Val, bits: set[int]) -> Val:
        return (~word & sum(1 << bit for bit in bits)).eq(0)

    found = b.constant(DType.BOOL, True)
    for (leaf, register), features in _FEATURE_BITS.items():
        if bits := {bit for name, bit in features.items() if name in needed}:
            found &= has_all(cpuid(leaf, register), bits)
            if leaf != _EXTENDED:  # which every x86-64 has; a leaf past the last repeats another
                found &= cpuid(0, _EAX) >= leaf
    if saved := max((mask for name, mask in _SAVED_REGISTERS.items() if name in needed), default=0):
        has_xgetbv = has_all(cpuid(1, _ECX), {_HAS_XGETBV})
        with b.when(has_xgetbv):
            b.call(f"{prefix}.xcr0", ir.VoidType(), registers.raw)
        found &= has_xgetbv & (registers.load(DType.I32) & saved).eq(saved)
    return found


def _add_attribute(function: Any, text: str) -> None:
    """llvmlite's own `add` takes only the few that it knows."""
    set.add(function.attributes, text)
