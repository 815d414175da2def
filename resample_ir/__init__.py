"""A compiler for resampling. The names below are the public interface; submodules are internal."""

from resample_ir.api import compile, evaluate, from_onnx, from_torch, load, load_module, parse, vjp
from resample_ir.ir.graph import Graph
from resample_ir.resizing import resize
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError
from resample_ir.warping import warp

__all__ = [
    "Graph",
    "Module",
    "ResampleError",
    "compile",
    "evaluate",
    "from_onnx",
    "from_torch",
    "load",
    "load_module",
    "parse",
    "resize",
    "vjp",
    "warp",
]
