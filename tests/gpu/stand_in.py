"""NVIDIA's driver, simulated behind the functions of `cuda.bindings.driver`.

It refuses what the real one does, with the same statuses. Work on a stream is put off until something waits
for it, so that a missing wait gives wrong values, and memory that is freed too soon gives a `Fault`.
"""

import ctypes
import itertools
import re
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

from cuda.bindings import driver

from tests.gpu.ptx import Fault, Kernel, Memory

Status = driver.CUresult
LEGACY, PER_THREAD = driver.CU_STREAM_LEGACY, driver.CU_STREAM_PER_THREAD
MOST_SHARED_BYTES = 48 << 10  # for a kernel that has not asked for more

_FIRST_CONTEXT = 0x1000
_GIVE_A_VALUE = re.compile(r".*(Get|Retain|Create|Alloc|Pop|Load|IsCapturing|Exchange).*")
_REAL = {name: getattr(driver, name) for name in dir(driver) if re.match(r"cu[A-Z][a-z]", name)}


class RefusedError(Exception):
    """It holds the end of a status's name."""


def _require(condition, status="INVALID_VALUE"):
    if not condition:
        raise RefusedError(status)


@cache
def _has_real_driver():
    with suppress(RuntimeError):
        _REAL["cuDriverGetVersion"]()
        return True
    return False


def _check_types(name, arguments):
    """The real function converts its arguments, and only then finds that there is no driver to call."""
    if not _has_real_driver():
        with suppress(RuntimeError):
            _REAL[name](*arguments)


_parsed = lru_cache(maxsize=256)(Kernel)


@dataclass
class Function:
    kernel: Kernel
    ordinal: int
    module: int


class Launched(NamedTuple):
    ordinal: int
    stream: int
    blocks: int
    shared_bytes: int
    parameters: list[int]


class StandIn:
    def __init__(self, capabilities=((9, 0), (7, 5))):
        self.capabilities = list(capabilities)
        self.memory = Memory()
        self.calls = []  # the name of each function that was called
        self.launches = []
        self.allocations = {}  # sizes, by address, of what cuMemAlloc gave and nothing has freed
        self.modules = {}  # the device and the PTX, by handle
        self.capturing = set()  # streams
        self.error_log = b""  # if set, the PTX compiler says this and finds each module too new
        self._failures = defaultdict(deque)
        self._started, self._retained = False, set()
        self._holders, self._functions, self._streams = {}, {}, {}
        self._events, self._capture_mode = {}, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
        self._queues = defaultdict(deque)
        self._handles = itertools.count(0x10000, 16)
        self._thread, self._lock = threading.local(), threading.RLock()

    def install(self, monkeypatch):
        for name in _REAL:
            monkeypatch.setattr(driver, name, partial(self._call, name))

    def fail(self, name, status, after=0):
        """Make one call of a function fail, once `after` more have succeeded."""
        self._failures[name] += [None] * after + [status]

    @property
    def contexts(self):
        """This thread's stack, as ordinals."""
        return vars(self._thread).setdefault("contexts", [])

    def new_stream(self, ordinal=0):
        self._streams[stream := next(self._handles)] = ordinal
        return stream

    def reserve(self, size, ordinal=0):
        """Memory as another library would own it."""
        with self._lock:
            address = self.memory.allocate(size)
            self._holders[address] = ordinal
            return address

    def enqueue(self, ordinal, stream, work):
        self._queues[self._queue_name(ordinal, stream)].append(work)

    def drain(self, ordinal, stream):
        self._run(self._queue_name(ordinal, stream))

    def forget_work(self):
        """As after a wait that failed."""
        self._queues.clear()

    @property
    def pending(self):
        return sum(map(len, self._queues.values()))

    def _queue_name(self, ordinal, stream):
        return ordinal, stream or LEGACY, threading.get_ident() if stream == PER_THREAD else None

    def _run(self, name):
        with self._lock:
            queue = self._queues.pop(name, ())
            for work in queue:
                work()

    def _call(self, name, *arguments):
        with self._lock:
            self.calls.append(name)
            _check_types(name, arguments)
            try:
                if self._failures[name] and (status := self._failures[name].popleft()):
                    raise RefusedError(status)
                _require(self._started or name in ("cuInit", "cuDriverGetVersion"), "NOT_INITIALIZED")
                status, value = Status.CUDA_SUCCESS, _FUNCTIONS[name](self, *arguments)
            except RefusedError as refusal:
                status, value = getattr(Status, f"CUDA_ERROR_{refusal}"), None
            return (status, value) if _GIVE_A_VALUE.match(name) else (status,)

    def _current(self):
        _require(self.contexts, "INVALID_CONTEXT")
        return self.contexts[-1]

    def _ordinal(self, device):
        _require(0 <= int(device) < len(self.capabilities), "INVALID_DEVICE")
        return int(device)

    def _stream(self, stream):
        """The current device, and a stream of it."""
        ordinal, stream = self._current(), int(stream)
        _require(stream in (0, LEGACY, PER_THREAD) or self._streams.get(stream) == ordinal, "INVALID_HANDLE")
        return ordinal, stream

    def _holder(self, address, size):
        try:
            self.memory.view(int(address), size)
        except Fault:
            raise RefusedError("INVALID_VALUE") from None
        return self._holders[self.memory.find(int(address)).base]

    def _outside_capture(self, *streams):
        _require(not self.capturing.intersection(streams or self.capturing), "STREAM_CAPTURE_UNSUPPORTED")

    def init(self, flags):
        _require(flags == 0)
        _require(self.capabilities, "NO_DEVICE")
        self._started = True

    def device_attribute(self, attribute, device):
        major, minor = self.capabilities[self._ordinal(device)]
        names = driver.CUdevice_attribute
        return {
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: major,
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: minor,
        }[attribute]

    def retain(self, device):
        self._retained.add(self._ordinal(device))
        return driver.CUcontext(_FIRST_CONTEXT + int(device))

    def push(self, context):
        _require(int(context) - _FIRST_CONTEXT in self._retained, "INVALID_CONTEXT")
        self.contexts.append(int(context) - _FIRST_CONTEXT)

    def pop(self):
        self._current()
        return driver.CUcontext(_FIRST_CONTEXT + self.contexts.pop())

    def current_context(self):
        return driver.CUcontext(_FIRST_CONTEXT + self.contexts[-1] if self.contexts else 0)

    def synchronize_context(self):
        ordinal = self._current()
        self._outside_capture()
        for name in [name for name in self._queues if name[0] == ordinal]:
            self._run(name)

    def create_stream(self, flags):
        _require(flags in (0, 1))
        return driver.CUstream(self.new_stream(self._current()))

    def synchronize_stream(self, stream):
        is_relaxed = self._capture_mode == driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        self._outside_capture(*[int(stream)] * is_relaxed)
        self.drain(*self._stream(stream))

    def create_event(self, flags):
        self._current()
        return driver.CUevent(next(self._handles))

    def record_event(self, event, stream):
        self._events[int(event)] = self._queue_name(*self._stream(stream))

    def wait_for_event(self, stream, event, flags):
        """It may wait for later work of the event's stream too."""
        _require(int(stream) not in self.capturing, "STREAM_CAPTURE_ISOLATION")
        if int(event) in self._events:
            self.enqueue(*self._stream(stream), partial(self._run, self._events[int(event)]))

    def exchange_capture_mode(self, mode):
        before, self._capture_mode = self._capture_mode, mode
        return before

    def capture_status(self, stream):
        return driver.CUstreamCaptureStatus(int(self._stream(stream)[1] in self.capturing))

    def allocate(self, size):
        ordinal = self._current()
        self._outside_capture()
        _require(size > 0)
        try:
            address = self.reserve(size, ordinal)
        except (MemoryError, OSError):
            raise RefusedError("OUT_OF_MEMORY") from None
        self.allocations[address] = size
        return driver.CUdeviceptr(address)

    def free(self, address):
        """The real one only may wait for kernels, so this one never does."""
        self._current()
        self._outside_capture()
        _require(self.allocations.pop(int(address), None))
        self.memory.free(int(address))

    def pointer_attribute(self, attribute, address):
        self._current()
        assert attribute == driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return self._holder(address, 1)

    def upload(self, destination, source, size, stream):
        """The source is taken to be pageable, which the driver reads before it returns."""
        ordinal, stream = self._stream(stream)
        _require(self._holder(destination, size) == ordinal)
        assert stream not in self.capturing, "a replay would read host memory that is gone"
        if isinstance(source, int):
            source = (ctypes.c_char * size).from_address(source)
        assert memoryview(source).nbytes >= size
        self.enqueue(ordinal, stream, partial(self.memory.write, int(destination), bytes(source)[:size]))

    def download(self, destination, source, size, stream):
        ordinal, stream = self._stream(stream)
        _require(self._holder(source, size) == ordinal)
        self._outside_capture(stream)
        self.enqueue(
            ordinal, stream, lambda: ctypes.memmove(destination, self.memory.read(int(source), size), size)
        )

    def set_bytes(self, destination, value, size, stream):
        ordinal, stream = self._stream(stream)
        _require(self._holder(destination, size) == ordinal)
        self.enqueue(ordinal, stream, partial(self.memory.write, int(destination), bytes([value]) * size))

    def load(self, image, count, options, values):
        ordinal, settings = self._current(), dict(zip(options, values, strict=True))
        self._outside_capture()
        _require(count == len(options))
        assert image.endswith(b"\0"), "PTX must end in a NUL"
        log = settings[driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER]
        assert settings[driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES] <= len(log)
        if self.error_log:
            log[: len(self.error_log)] = self.error_log
            raise RefusedError("UNSUPPORTED_PTX_VERSION")
        text = image[:-1].decode()
        needed = divmod(int(re.search(r"\.target sm_(\d+)", text)[1]), 10)
        _require(needed <= self.capabilities[ordinal], "INVALID_PTX")
        self.modules[handle := next(self._handles)] = ordinal, text
        return driver.CUmodule(handle)

    def _module(self, module):
        ordinal, text = self.modules.get(int(module), (None, None))
        _require(ordinal == self._current(), "INVALID_HANDLE")
        return ordinal, text

    def unload(self, module):
        self._module(module)
        self._outside_capture()
        del self.modules[int(module)]

    def find_function(self, module, name):
        ordinal, text = self._module(module)
        _require(f".entry {name.decode()}(" in text, "NOT_FOUND")
        function = Function(_parsed(text, name.decode()), ordinal, int(module))
        self._functions[handle := next(self._handles)] = function
        return driver.CUfunction(handle)

    def _function(self, handle):
        function = self._functions.get(int(handle))
        _require(function and function.module in self.modules, "INVALID_HANDLE")
        _require(function.ordinal == self._current(), "INVALID_HANDLE")
        return function

    def launch(self, handle, *arguments):
        grid, block, (shared_bytes, stream, pointers, extra) = arguments[:3], arguments[3:6], arguments[6:]
        function, (ordinal, stream) = self._function(handle), self._stream(stream)
        limits = zip((*grid, *block), (2**31 - 1, 65535, 65535, 1024, 1024, 64), strict=True)
        _require(all(1 <= n <= limit for n, limit in limits) and block[0] * block[1] * block[2] <= 1024)
        _require(shared_bytes <= MOST_SHARED_BYTES and extra and not pointers)
        pointer_key, buffer, size_key, size, end = (ctypes.c_int64 * 5).from_address(extra)
        keys = driver.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, driver.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT
        _require((pointer_key, size_key, end) == (*keys, driver.CU_LAUNCH_PARAM_END_AS_INT))
        size = ctypes.c_size_t.from_address(size).value
        _require(size == sum(function.kernel.parameter_sizes))
        parameters = [ctypes.string_at(buffer + offset, 8) for offset in range(0, size, 8)]
        numbers = [int.from_bytes(x, "little", signed=True) for x in parameters]
        self.launches.append(Launched(ordinal, stream, grid[0] * grid[1], shared_bytes, numbers))

        def run():
            if function.module not in self.modules:
                raise Fault("the kernel's module was unloaded before it had run")
            function.kernel.launch(self.memory, grid, block, shared_bytes, parameters)

        self.enqueue(ordinal, stream, run)


# Any other function is a KeyError.
_FUNCTIONS = {
    "cuInit": StandIn.init,
    "cuDriverGetVersion": lambda self: 12040,
    "cuDeviceGetCount": lambda self: len(self.capabilities),
    "cuDeviceGet": lambda self, ordinal: driver.CUdevice(self._ordinal(ordinal)),
    "cuDeviceGetAttribute": StandIn.device_attribute,
    "cuDevicePrimaryCtxRetain": StandIn.retain,
    "cuCtxPushCurrent": StandIn.push,
    "cuCtxPopCurrent": StandIn.pop,
    "cuCtxGetCurrent": StandIn.current_context,
    "cuCtxGetDevice": lambda self: driver.CUdevice(self._current()),
    "cuCtxSynchronize": StandIn.synchronize_context,
    "cuStreamCreate": StandIn.create_stream,
    "cuStreamSynchronize": StandIn.synchronize_stream,
    "cuStreamIsCapturing": StandIn.capture_status,
    "cuStreamWaitEvent": StandIn.wait_for_event,
    "cuEventCreate": StandIn.create_event,
    "cuEventRecord": StandIn.record_event,
    "cuThreadExchangeStreamCaptureMode": StandIn.exchange_capture_mode,
    "cuMemAlloc": StandIn.allocate,
    "cuMemFree": StandIn.free,
    "cuPointerGetAttribute": StandIn.pointer_attribute,
    "cuMemcpyHtoDAsync": StandIn.upload,
    "cuMemcpyDtoHAsync": StandIn.download,
    "cuMemsetD8Async": StandIn.set_bytes,
    "cuModuleLoadDataEx": StandIn.load,
    "cuModuleUnload": StandIn.unload,
    "cuModuleGetFunction": StandIn.find_function,
    "cuLaunchKernel": StandIn.launch,
}
