"""The checks on options that several public functions take."""

from numbers import Integral
from typing import Any

import numpy as np

from resample_ir.support.errors import ResampleError


def checked_threads(threads: Any) -> int | None:
    if threads is not None and not (isinstance(threads, Integral) and int(threads) >= 1):
        raise ResampleError(f"threads must be a whole number from 1 up, not {threads!r}")
    return None if threads is None else int(threads)


def checked_word(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ResampleError(f"{name} must be a string, not {value!r}")
    return value


def checked_flag(name: str, value: Any) -> bool | None:
    if value is not None and not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
        raise ResampleError(f"{name} must be True, False or None, not {value!r}")
    return None if value is None else bool(value)
