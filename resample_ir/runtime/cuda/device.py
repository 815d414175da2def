"""A GPU: its primary context, which torch and CuPy use too, and what plans keep on it."""

import threading
import weakref
from collections import deque
from collections.abc import Hashable
from functools import cache
from typing import Any, NamedTuple

from resample_ir.runtime.cuda.driver import DriverError, bindings, call, refuse_after_fork
from resample_ir.support.errors import ResampleError

# Freeing waits for the whole device, so it is done in batches.
_MOST_RETIRED = 256
_MOST_RETIRED_BYTES = 64 << 20


class _Retired(NamedTuple):
    release: str  # the driver's function
    handle: Any
    size: int


class Device:
    """Its methods need its context, which `with device:` puts above the caller's own."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, call("cuDeviceGet", ordinal)
        self.capability = (
            self.attribute("COMPUTE_CAPABILITY_MAJOR"),
            self.attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.planning = threading.Lock()  # held while code and tables are put on the device
        self.captured: set[Hashable] = set()  # what CUDA graphs refer to; nothing says when they are gone
        self._retired: deque[_Retired] = deque()
        self._context = call("cuDevicePrimaryCtxRetain", self._handle)
        with self:
            # So that uploading tables does not wait for the caller's kernels.
            flags = int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.upload_stream = call("cuStreamCreate", flags)

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self._context)

    def __exit__(self, *exception: object) -> None:
        call("cuCtxPopCurrent")

    def __str__(self) -> str:
        return f"cuda:{self.ordinal}"

    def attribute(self, name: str) -> int:
        attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, self._handle))

    def allocate(self, size: int) -> int:
        try:
            return int(call("cuMemAlloc", size))
        except DriverError as error:
            if error.status != "CUDA_ERROR_OUT_OF_MEMORY":
                raise
        if not self._retired:
            raise ResampleError(f"there is not enough memory on {self} for a buffer of {size:,} bytes")
        self.release_retired()
        return self.allocate(size)

    def retire_with(self, owner: object, release: str, handle: Any, size: int) -> None:
        """Call the driver's `release` on `handle` some time after `owner` dies.

        Not at once: its kernels may still be running, and it may die in the middle of a graph capture.
        """
        weakref.finalize(owner, self._retired.append, _Retired(release, handle, size))

    def tidy(self) -> None:
        retired = self._retired.copy()
        if len(retired) > _MOST_RETIRED or sum(item.size for item in retired) > _MOST_RETIRED_BYTES:
            self.release_retired()

    def release_retired(self) -> None:
        with _releasing:
            count = len(self._retired)  # what retires during the wait may have been launched during it
            call("cuCtxSynchronize")
            for _ in range(count):
                item = self._retired.popleft()
                call(item.release, item.handle)


_opening, _releasing = threading.Lock(), threading.Lock()
opened_device = cache(Device)


def find_device(ordinal: int | None) -> Device:
    """For None, the device of this thread's current context, or else the first."""
    refuse_after_fork()
    with _opening:
        return opened_device(_current_ordinal() if ordinal is None else ordinal)


def _current_ordinal() -> int:
    if not int(call("cuCtxGetCurrent")):
        return 0
    current = int(call("cuCtxGetDevice"))
    return next(n for n in range(call("cuDeviceGetCount")) if int(call("cuDeviceGet", n)) == current)


def ordinal_holding(address: int) -> int:
    with find_device(None):
        attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(call("cuPointerGetAttribute", attribute, address))
