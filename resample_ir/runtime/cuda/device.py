"""A GPU: its primary context, which torch and CuPy use too, and what plans keep on it."""

import threading
import weakref
from collections import deque
from functools import cache
from typing import Any, NamedTuple

from resample_ir.runtime.cuda.driver import DriverError, bindings, call, refuse_after_fork
from resample_ir.support.errors import ResampleError

# Freeing waits for the whole device, so it is done in batches.
_MOST_RETIRED = 256
_MOST_RETIRED_BYTES = 64 << 20
SLAB_BYTES = 1 << 20  # the tables of a few dozen photos, so that most new sizes allocate nothing
_UPLOAD_ALIGNMENT = 128


class _Retired(NamedTuple):
    release: str  # the driver's function
    handle: Any
    size: int


class Slab:
    """Memory that is handed out from its front. It is freed some time after the last who refers to it."""

    def __init__(self, device: "Device", size: int) -> None:
        self.free = device.allocate(size)
        self.end = self.free + size
        device.retire_with(self, "cuMemFree", self.free, size)


class Resident(NamedTuple):
    """Bytes that lie on a device for as long as this is kept."""

    address: int
    slab: Slab


class Device:
    """Its methods need its context, which `with device:` puts above the caller's own."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, call("cuDeviceGet", ordinal)
        self.capability = (
            self.attribute("COMPUTE_CAPABILITY_MAJOR"),
            self.attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.planning = threading.Lock()  # held while code and tables are put on the device
        self.captured: dict[int, object] = {}  # what CUDA graphs refer to; nothing says when they are gone
        self._retired: deque[_Retired] = deque()
        self._weighed = 0  # how many of them `tidy` has let be
        self._context = call("cuDevicePrimaryCtxRetain", self._handle)
        with self:
            # So that uploading tables does not wait for the caller's kernels.
            flags = int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING)
            self._upload_stream = call("cuStreamCreate", flags)
            self._uploaded = call("cuEventCreate", int(bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        self._slab: Slab | None = None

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

    def upload(self, data: bytes | int, size: int) -> Resident:
        """From pageable memory, under `planning`. A stream may read it after `order_after_uploads`."""
        room, slab = size + -size % _UPLOAD_ALIGNMENT, self._slab
        if room > SLAB_BYTES // 4:
            slab = Slab(self, room)
        elif slab is None or slab.free + room > slab.end:
            slab = self._slab = Slab(self, SLAB_BYTES)
        start, slab.free = slab.free, slab.free + room
        call("cuMemcpyHtoDAsync", start, data, size, self._upload_stream)
        call("cuEventRecord", self._uploaded, self._upload_stream)
        return Resident(start, slab)

    def order_after_uploads(self, stream: int, is_captured: bool) -> None:
        """A graph cannot wait for an event from outside, so then the host does."""
        if not is_captured:
            call("cuStreamWaitEvent", stream, self._uploaded, 0)
            return
        modes = bindings().CUstreamCaptureMode
        before = call("cuThreadExchangeStreamCaptureMode", modes.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            call("cuStreamSynchronize", self._upload_stream)
        finally:
            call("cuThreadExchangeStreamCaptureMode", before)

    def retire_with(self, owner: object, release: str, handle: Any, size: int) -> None:
        """Call the driver's `release` on `handle` some time after `owner` dies.

        Not at once: its kernels may still be running, and it may die in the middle of a graph capture.
        """
        weakref.finalize(owner, self._retired.append, _Retired(release, handle, size))

    def tidy(self) -> None:
        if len(self._retired) == self._weighed:
            return
        retired = self._retired.copy()
        self._weighed = len(retired)
        if len(retired) > _MOST_RETIRED or sum(item.size for item in retired) > _MOST_RETIRED_BYTES:
            self.release_retired()

    def release_retired(self) -> None:
        with _releasing:
            count = len(self._retired)  # what retires during the wait may have been launched during it
            self._weighed = 0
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
