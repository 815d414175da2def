"""What plans for each kind of target."""

from dataclasses import replace
from functools import lru_cache

from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.cpu.kernel import emit_kernel
from resample_ir.backends.llvm.cpu.launch import describe_launch
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.backends.llvm.kernel.variant import CpuVariant
from resample_ir.ir.loops.target import Target
from resample_ir.passes.schedule import cpu
from resample_ir.runtime.planning.writer import Backend


class _LoadedKernel:
    def __init__(self, variant: CpuVariant, target: Target) -> None:
        self._code = loaded(emit_kernel, variant, target)
        self.address, self.keys = self._code.address(KERNEL_NAME), self._code.facts


@lru_cache(maxsize=64)
def running_backend(target: Target, threads: int) -> Backend:
    """For plans that this processor runs, or launches on a GPU."""
    if target.is_gpu:
        from resample_ir.backends.ptx.kernel import nest_code

        return replace(reading_backend(target, threads), code_of=lambda x: nest_code(x, target))
    return Backend(
        target, threads, cpu.choose, cpu.check_schedule, describe_launch, lambda x: _LoadedKernel(x, target)
    )


@lru_cache(maxsize=64)
def reading_backend(target: Target, threads: int) -> Backend:
    """For plans that are read out, on any target."""
    if not target.is_gpu:
        return Backend(target, threads, cpu.choose, cpu.check_schedule, describe_launch)
    from resample_ir.backends.ptx import launch
    from resample_ir.passes.schedule import gpu

    return Backend(target, threads, gpu.choose, gpu.check_schedule, launch.describe_launch)
