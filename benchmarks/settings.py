"""Process-wide settings that a benchmark makes for a while. Child processes inherit them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's


def disk_cache_in(folder: str) -> AbstractContextManager[object]:
    """An empty name turns the cache off."""
    return mock.patch.dict(os.environ, RESAMPLE_IR_CACHE_DIR=folder)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """For the libraries that take no count of threads, and use every core that the process may."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-count:])
    try:
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(count), RAYON_NUM_THREADS=str(count)):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def keep_freed_memory() -> None:
    """For the rest of the process, so that no runner pays for page faults. Ours would not anyway."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
