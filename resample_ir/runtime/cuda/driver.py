"""The one way into the driver, where each status is checked."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from resample_ir.support.errors import ResampleError

# By their own handles, since an environment variable can make stream 0 mean either.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

_AFTER_FORK = "CUDA does not work in a process that was forked after it started; use the spawn start method"
_AFTER_FAULT = "a kernel of this process faulted, and CUDA stays unusable until the process ends"
_ADVICE = {
    "CUDA_ERROR_NO_DEVICE": "no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_STUB_LIBRARY": "the libcuda that was found is the toolkit's stub; install the NVIDIA driver",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "libcuda and the kernel's driver differ in version; reboot",
    "CUDA_ERROR_NOT_INITIALIZED": _AFTER_FORK,
    "CUDA_ERROR_OUT_OF_MEMORY": "there is not enough memory on the GPU",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the NVIDIA driver is too old for this PTX; update it",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND": "the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing",
    "CUDA_ERROR_ILLEGAL_ADDRESS": _AFTER_FAULT,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _AFTER_FAULT,
    "CUDA_ERROR_LAUNCH_FAILED": _AFTER_FAULT,
}


class DriverError(ResampleError):
    """A call that the driver refused."""

    status = ""

    @staticmethod
    def of(function: str, status: Any) -> "DriverError":
        advice = _ADVICE.get(status.name)
        error = DriverError(f"{function} gave {status.name}{f': {advice}' if advice else ''}")
        error.status = status.name
        return error


@cache
def bindings() -> Any:
    """`cuda.bindings.driver`, once the driver has started."""
    try:
        module = import_module("cuda.bindings.driver")
    except ImportError as error:
        raise ResampleError(
            f"running on a GPU needs cuda-bindings ({error}); run: pip install 'resample-ir[cuda]'"
        ) from None
    try:
        (status,) = module.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise ResampleError(
            'the NVIDIA driver library, libcuda, cannot be loaded; install the driver, or use target="cpu"'
        ) from error
    if status:
        raise DriverError.of("cuInit", status)
    return module


def call(function: str, *arguments: Any) -> Any:
    """What the driver's `function` gives beside its status, if anything."""
    returned = getattr(bindings(), function)(*arguments)
    if returned[0]:
        raise DriverError.of(function, returned[0])
    return returned[1] if len(returned) > 1 else None


_inherited = False


def refuse_after_fork() -> None:
    """A forked child has its parent's handles, but none of the driver's state behind them."""
    if _inherited:
        raise ResampleError(_AFTER_FORK)


def _note_fork() -> None:
    global _inherited
    _inherited = bindings.cache_info().currsize > 0


os.register_at_fork(after_in_child=_note_fork)
