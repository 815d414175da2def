"""Locks that a forked child can still take."""

import os
from functools import partial
from typing import Any


def kept_across_forks(lock: Any) -> Any:
    """A fork waits for `lock`, since the child would lack the thread that holds it. The newest goes first."""
    release = partial(lock.__exit__, None, None, None)
    os.register_at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)
    return lock
