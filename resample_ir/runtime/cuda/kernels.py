"""Variants as PTX, and as functions that the driver has compiled for a device."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.backends.ptx.kernel import NestCode
from resample_ir.ir.loops.target import Target
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.driver import DriverError, bindings, call
from resample_ir.support.errors import ResampleError

_MOST_VARIANTS = 256
_LOG_BYTES = 4096

_Compile: TypeAlias = Callable[[Sequence[NestCode]], Code]


@lru_cache(maxsize=_MOST_VARIANTS)
def _ptx(compile: _Compile, nests: tuple[NestCode, ...]) -> bytes:
    return compile(nests).assembly().encode() + b"\0"


class LoadedKernel:
    """It stays on the device as long as this object lives."""

    def __init__(self, compile: _Compile, nests: tuple[NestCode, ...], device: Device) -> None:
        ptx = _ptx(compile, nests)
        module = _load(ptx, nests[0].target)
        device.retire_with(self, "cuModuleUnload", module, len(ptx))
        self.function = call("cuModuleGetFunction", module, KERNEL_NAME.encode())


loaded_kernel = lru_cache(maxsize=_MOST_VARIANTS)(LoadedKernel)


def _load(ptx: bytes, target: Target) -> object:
    option, log = bindings().CUjit_option, bytearray(_LOG_BYTES)
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        return call("cuModuleLoadDataEx", ptx, len(options), options, [log, len(log)])
    except DriverError as error:
        lines = log.partition(b"\0")[0].decode(errors="replace").splitlines()
        major, minor = divmod(call("cuDriverGetVersion") // 10, 100)
        cause = f"the driver, for CUDA {major}.{minor}, cannot load code for {target.cpu}: {error}"
        raise ResampleError("\n  ".join([cause, *lines])) from None
