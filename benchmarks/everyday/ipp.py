"""Intel's IPP, for resizes without antialiasing, on one thread. OpenCV's warps are as fast as its own."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import torch

from benchmarks.everyday.jobs import Job
from benchmarks.runners import Way
from resample_ir.ir.types import Array

_TYPES = {"uint8": "8u", "uint16": "16u", "float32": "32f"}
_FILTERS = {"nearest": ("Nearest", 1), "linear": ("Linear", 2), "cubic": ("Cubic", 6), "area": ("Super", 8)}
_REPLICATED_BORDER, _SLACK = 1, 64


class _Pair(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


@cache
def _library() -> ctypes.CDLL:
    """Its dispatcher looks for names that the wheel lacks, so the processor's own code is loaded."""
    files = {file.name.split(".")[0]: str(file.locate()) for file in metadata.files("ipp") or ()}
    level = "k0" if torch.backends.cpu.get_cpu_capability() == "AVX512" else "l9"
    return [
        ctypes.CDLL(files[f"libipp{name}"], ctypes.RTLD_GLOBAL) for name in ("core", f"s{level}", f"i{level}")
    ][-1]


def _call(name: str, *arguments: Any) -> None:
    if (status := getattr(_library(), f"ippiResize{name}")(*arguments)) < 0:
        raise RuntimeError(f"ippiResize{name} gives {status}")


def _pointer(array: Array) -> Any:
    """It keeps the array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def _buffer(length: ctypes.c_int) -> Any:
    return _pointer(np.zeros(length.value + _SLACK, np.uint8))


def ipp(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    if job.op != "resize" or job.antialias:
        return
    (x,), kind, (filter, code) = inputs, _TYPES[job.dtype], _FILTERS[job.filter]
    source, size, lengths = (
        _Pair(*job.source[::-1]),
        _Pair(*job.size[::-1]),
        [ctypes.c_int() for _ in range(3)],
    )
    _call(f"GetSize_{kind}", source, size, code, 0, *map(ctypes.byref, lengths[:2]))
    plan = _buffer(lengths[0])
    cubic = ctypes.c_float(0), ctypes.c_float(0.75), plan, _buffer(lengths[1])
    _call(f"{filter}Init_{kind}", source, size, *(cubic if filter == "Cubic" else [plan]))
    _call(f"GetBufferSize_{kind}", plan, size, job.channels, ctypes.byref(lengths[2]))
    border = (_REPLICATED_BORDER, None) if filter in ("Linear", "Cubic") else ()
    name, pixels = f"{filter}_{kind}_C{job.channels}R", _pointer(x)
    rest = _Pair(0, 0), size, *border, plan, _buffer(lengths[2])

    def resize() -> Array:
        result = np.empty((*job.size, job.channels), x.dtype)
        _call(name, pixels, x.strides[0], ctypes.c_void_p(result.ctypes.data), result.strides[0], *rest)
        return result

    yield Way(resize)
