"""The process's one pool of native threads. They never hold the GIL, and a forked child starts its own."""

import ctypes
import os
import threading
from functools import cache
from typing import Any

from resample_ir.backends.llvm.jit import Code, find_target
from resample_ir.backends.llvm.pool import FINISHED, JOB_FIELDS, STATE_BYTES, TICKETS, emit_pool

_GRAINS_PER_THREAD = 16


def default_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self) -> None:
        target = find_target(None)
        self._code = Code(emit_pool(target), target)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (2 + len(JOB_FIELDS)))(
            self._code.address("run")
        )
        self._libc = ctypes.CDLL(None)
        self._libc.calloc.restype = ctypes.c_void_p
        # Workers outlive the interpreter's own clean-up, so their code and state are never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._code))
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._busy, self._workers = threading.Lock(), 0
        self._state = self._libc.calloc(1, STATE_BYTES)
        for semaphore in (TICKETS, FINISHED):
            if self._libc.sem_init(ctypes.c_void_p(self._state + semaphore), 0, 0):
                raise OSError("this system has no POSIX semaphores; compile with threads=1")

    def run(self, threads: int, *job: int) -> bool:
        if not self._busy.acquire(blocking=False):
            return False
        try:
            while self._workers < threads - 1:
                entry, state = ctypes.c_void_p(self._code.address("worker")), ctypes.c_void_p(self._state)
                if error := self._libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, entry, state):
                    raise OSError(error, f"cannot start a thread: {os.strerror(error)}")
                self._workers += 1
            self._run(self._state, threads - 1, *job)
        finally:
            self._busy.release()
        return True


_pool = cache(_Pool)


def run_tasks(
    kernel: Any, arguments: int, buffers: int, scratch: int, scratch_bytes: int, tasks: int, threads: int
) -> None:
    """Run a kernel's tasks. While another call has the pool, the cores are taken and this one works alone."""
    if threads > 1:
        grain = max(tasks // (threads * _GRAINS_PER_THREAD), 1)
        address = ctypes.cast(kernel, ctypes.c_void_p).value or 0
        if _pool().run(threads, address, arguments, buffers, scratch, scratch_bytes, tasks, grain):
            return
    kernel(arguments, buffers, scratch, 0, tasks)
