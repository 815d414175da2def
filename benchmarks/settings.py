"""Process-wide settings that a benchmark makes for a while. Child processes inherit them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock


def disk_cache_in(folder: str) -> AbstractContextManager[object]:
    """An empty name turns the cache off."""
    return mock.patch.dict(os.environ, RESAMPLE_IR_CACHE_DIR=folder)


@contextmanager
def on_one_core() -> Iterator[None]:
    """`resize` and `warp` take no thread count, and use every core that the process may."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
            yield
    finally:
        os.sched_setaffinity(0, cores)
