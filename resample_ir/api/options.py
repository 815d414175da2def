"""The checks on options that several public functions take."""

from numbers import Integral
from typing import Any

from resample_ir.support.errors import ResampleError


def checked_threads(threads: Any) -> int | None:
    if threads is not None and not (isinstance(threads, Integral) and int(threads) >= 1):
        raise ResampleError(f"threads must be a whole number from 1 up, not {threads!r}")
    return None if threads is None else int(threads)
