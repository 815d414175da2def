"""The process's one pool of native threads. They never hold the GIL, and a forked child starts its own."""

import ctypes
import os
import threading
from functools import cache

from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.cpu.entry import emit_entry
from resample_ir.backends.llvm.cpu.pool import FINISHED, STATE_BYTES, TICKETS
from resample_ir.support.forks import kept_across_forks


class ThreadPool:
    """`shared` is what native code reads: the address of its state, and how many helpers it has."""

    def __init__(self) -> None:
        self.code, self.shared = loaded(emit_entry, None, find_target(None)), (ctypes.c_int64 * 2)()
        self._libc = ctypes.CDLL(None)
        self._libc.calloc.restype = ctypes.c_void_p
        # Workers outlive the interpreter's own clean-up, so their code and state are never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._growing = threading.Lock()
        self.shared[:] = [self._libc.calloc(1, STATE_BYTES), 0]

    @property
    def state(self) -> int:
        return int(self.shared[0])

    @property
    def helpers(self) -> int:
        return int(self.shared[1])

    def grow(self, helpers: int) -> None:
        with self._growing:
            for semaphore in () if self.helpers else (TICKETS, FINISHED):
                if self._libc.sem_init(ctypes.c_void_p(self.state + semaphore), 0, 0):
                    raise OSError("this system has no POSIX semaphores; compile with threads=1")
            while self.helpers < helpers:
                entry, state = ctypes.c_void_p(self.code.address("worker")), ctypes.c_void_p(self.state)
                if error := self._libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, entry, state):
                    raise OSError(error, f"cannot start a thread: {os.strerror(error)}")
                self.shared[1] += 1


_pool, _starting = cache(ThreadPool), kept_across_forks(threading.Lock())


def shared_pool() -> ThreadPool:
    with _starting:  # `cache` alone would give each of several first callers a pool
        return _pool()
