"""A compiler for resampling. The names below are the public interface; submodules are internal.

Each is imported when it is first used, so that a process pays only for the parts that it calls.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING


def _unmet_need() -> str:
    """Generated code reads CPython's objects as little-endian 64-bit words, and calls Linux's C library."""
    if sys.implementation.name != "cpython":
        return f"CPython, and this Python is {sys.implementation.name}"
    if sys.version_info < (3, 11):  # noqa: UP036 (a checkout can be imported without pip's check)
        return f"Python 3.11 or later, and this is {sys.version_info[0]}.{sys.version_info[1]}"
    if sys.platform != "linux":
        return f"Linux, and this system is {sys.platform}; use a Linux container, a virtual machine or WSL"
    if sys.maxsize < 2**32:
        return "a 64-bit Python, and this one is 32-bit"
    if sys.byteorder != "little":
        return "a little-endian processor, and this one is big-endian"
    if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
        return f"an x86-64 or AArch64 processor, and this one is {machine}"
    return ""


if _unmet_need():
    raise ImportError(f"resample_ir needs {_unmet_need()}", name=__name__)

_HOMES = {
    "Graph": "ir.graph",
    "Module": "runtime.module",
    "ResampleError": "support.errors",
    "compile": "api.graphs",
    "evaluate": "api.graphs",
    "from_onnx": "api.graphs",
    "from_torch": "api.graphs",
    "jit": "api.jitting",
    "load": "api.graphs",
    "load_module": "api.graphs",
    "parse": "api.graphs",
    "resize": "api.resizing",
    "vjp": "api.graphs",
    "warp": "api.warping",
    "yuv_to_rgb": "api.video",
}
__all__ = [
    "Graph",
    "Module",
    "ResampleError",
    "compile",
    "evaluate",
    "from_onnx",
    "from_torch",
    "jit",
    "load",
    "load_module",
    "parse",
    "resize",
    "vjp",
    "warp",
    "yuv_to_rgb",
]

if TYPE_CHECKING:
    from resample_ir.api.graphs import compile, evaluate, from_onnx, from_torch, load, load_module, parse, vjp
    from resample_ir.api.jitting import jit
    from resample_ir.api.resizing import resize
    from resample_ir.api.video import yuv_to_rgb
    from resample_ir.api.warping import warp
    from resample_ir.ir.graph import Graph
    from resample_ir.runtime.module import Module
    from resample_ir.support.errors import ResampleError
else:  # a type checker that saw `__getattr__` would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
