"""The work of one call, in order on one stream, and the memory that it needs meanwhile."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from resample_ir.ir.types import Array, DType
from resample_ir.runtime.cuda.arrays import ALIGNMENT, DeviceArray, span
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.driver import LEGACY_STREAM, PER_THREAD_STREAM, call
from resample_ir.runtime.cuda.libraries import Library
from resample_ir.runtime.memory import address
from resample_ir.support.errors import ResampleError


class Queue:
    """Use it inside the device's context, and `finish` it whatever happens."""

    def __init__(self, device: Device, library: Library | None) -> None:
        self._device, self._library = device, library
        self.stream = library.stream(device.ordinal) if library else PER_THREAD_STREAM
        self.capturing = self.stream != LEGACY_STREAM and bool(call("cuStreamIsCapturing", self.stream))
        self._waits = library is None  # whether the work must be done when the call returns
        self._borrowed: list[Any] = []
        self._allocated: list[int] = []

    def refuse_capture(self, cause: str, advice: str) -> None:
        if self.capturing:
            raise ResampleError(f"{cause}, which a CUDA graph cannot capture; {advice}")

    def follow(self, arrays: Sequence[DeviceArray]) -> None:
        """Another library orders its work and its memory on a stream of its own, unaware of ours."""
        for array in arrays:
            if array.library and array.library is self._library:
                continue
            stream = array.library.stream(self._device.ordinal) if array.library else array.stream
            if stream != self.stream:
                self.refuse_capture("arrays of two libraries need a wait", "pass arrays of one")
                self._waits = True
                if stream is not None:
                    call("cuStreamSynchronize", stream)

    def allocate(self, size: int) -> int:
        if not size:
            return 0
        if self._library is None:
            self._allocated.append(self._device.allocate(size))
            return self._allocated[-1]
        array, start = self._library.empty(self._device.ordinal, DType.U8, (size,), (1,), size)
        self._borrowed.append(array)
        if self.capturing and not self._library.reserves_for_graphs:
            self._device.captured[id(array)] = array
        return start

    def upload(self, array: Array) -> int:
        """The address of a copy that has the same strides, and lies the same way among aligned addresses."""
        if not (source := span(array)):
            return 0
        margin = source.start % ALIGNMENT
        destination = self.allocate(margin + len(source)) + margin
        data: Any = source.start
        if not self._waits:
            # The driver would read pinned memory after we return. Pageable memory it reads at once.
            data = bytes((ctypes.c_char * len(source)).from_address(source.start))
        call("cuMemcpyHtoDAsync", destination, data, len(source), self.stream)
        return destination + address(array) - source.start

    def download(self, source: int, array: Array) -> None:
        """Fill a dense `array` by the time that the call returns."""
        if array.nbytes:
            self._waits = True
            call("cuMemcpyDtoHAsync", address(array), source, array.nbytes, self.stream)

    def read(self, source: range) -> Array:
        """The bytes at those addresses, once the work so far is done."""
        data = np.empty(len(source), np.uint8)
        if source:
            call("cuMemcpyDtoHAsync", address(data), source.start, len(source), self.stream)
            call("cuStreamSynchronize", self.stream)
        return data

    def read_array(self, array: DeviceArray) -> Array:
        source = span(array)
        offset = array.address - source.start
        return np.ndarray(array.shape, array.dtype, self.read(source), offset, array.strides)

    def finish(self) -> None:
        if self._waits:
            with ExitStack() as afterwards:
                for start in self._allocated:
                    afterwards.callback(call, "cuMemFree", start)
                call("cuStreamSynchronize", self.stream)
