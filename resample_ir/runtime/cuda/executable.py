"""A plan with its code and its tables on one device."""

import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import numpy as np

from resample_ir.backends.ptx.threads import BLOCK_THREADS
from resample_ir.ir.types import Array
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.driver import call
from resample_ir.runtime.cuda.kernels import LoadedKernel, loaded_kernel
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.memory import address
from resample_ir.runtime.planning.plan import Piece, Plan
from resample_ir.runtime.planning.writer import refusal
from resample_ir.support.errors import ResampleError


class _Launch:
    """Its parameters are filled in once, but for the addresses that each call brings."""

    def __init__(
        self, piece: Piece, kernel: LoadedKernel, fixed: Mapping[int, Array], resident: Callable[[Array], int]
    ) -> None:
        arguments, count = piece.launch.arguments, len(kernel.keys)
        self._kernel, self._lock = kernel, threading.Lock()
        self._geometry = piece.launch.tasks, 1, 1, BLOCK_THREADS, 1, 1, piece.launch.scratch_bytes
        self._values = (ctypes.c_int64 * count)()
        first = ctypes.addressof(self._values)
        self._pointers = (ctypes.c_void_p * count)(*range(first, first + 8 * count, 8))
        self.pointing: list[tuple[int, int, int]] = []  # a parameter, a buffer's number, an offset into it
        for index, key in enumerate(kernel.keys):
            value = arguments[key]
            if isinstance(value, np.ndarray):
                self._values[index] = resident(value)
            elif key[-1] != "buffer":
                self._values[index] = int(value)
            else:
                offset = int(arguments[*key[:-1], "offset"])
                if value in fixed:
                    self._values[index] = resident(fixed[value]) + offset
                else:
                    self.pointing.append((index, value, offset))

    def run(self, buffers: Sequence[int], stream: int) -> None:
        values, pointers = self._values, ctypes.addressof(self._pointers)
        with self._lock:  # the driver has copied the parameters when it returns
            for index, buffer, offset in self.pointing:
                values[index] = buffers[buffer] + offset
            call("cuLaunchKernel", self._kernel.function, *self._geometry, stream, pointers, 0)


class CudaExecutable:
    """Any number of threads may run it at once. `fixed` has the arguments that every call shares."""

    def __init__(self, plan: Plan, device: Device, fixed: Mapping[int, Array]) -> None:
        self._device, self.results = device, plan.results
        self.result_bytes = [result.type.nbytes for result in plan.results]
        fixed = {**fixed, **dict(enumerate(plan.constants, plan.workspace + 1))}
        pieces = [piece for piece in plan.pieces if piece.launch.tasks] if any(self.result_bytes) else []
        self._kernels: list[tuple[list[_Launch], str | None]] = []  # each with the refusal that it may give
        uploaded: dict[int, int] = {}  # by the identity of the array, which `plan` keeps alive

        def resident(array: Array) -> int:
            if id(array) not in uploaded:
                uploaded[id(array)] = self._upload(np.ascontiguousarray(array))
            return uploaded[id(array)]

        for node, group in groupby(pieces, lambda piece: piece.node):
            launches = []
            for piece in group:
                kernel = loaded_kernel(piece.launch.variant, plan.target, device)
                launches.append(_Launch(piece, kernel, fixed, resident))
            self._kernels.append((launches, refusal(node)))
        call("cuStreamSynchronize", device.upload_stream)
        self.used = {x[1] for launches, _ in self._kernels for launch in launches for x in launch.pointing}
        self.refusal = next((message for _, message in self._kernels if message), None)
        self._workspace_bytes = plan.workspace_bytes if self.refusal or plan.has_intermediates else 0

    def _upload(self, array: Array) -> int:
        if not array.nbytes:
            return 0
        start = self._device.allocate(array.nbytes)
        self._device.retire_with(self, "cuMemFree", start, array.nbytes)
        call("cuMemcpyHtoDAsync", start, address(array), array.nbytes, self._device.upload_stream)
        return start

    def run(self, buffers: Sequence[int], queue: Queue) -> None:
        """`buffers` has the aligned address of each argument that is `used`, and of each result."""
        if not self._kernels:
            return
        workspace = queue.allocate(self._workspace_bytes)
        buffers = [*buffers, workspace]
        if self.refusal:
            call("cuMemsetD8Async", workspace, 0, 1, queue.stream)
        for launches, message in self._kernels:
            for launch in launches:
                launch.run(buffers, queue.stream)
            if message and queue.read(range(workspace, workspace + 1))[0]:
                raise ResampleError(message)
