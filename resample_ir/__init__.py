"""A compiler for resampling. The names below are the public interface; submodules are internal."""

from resample_ir.api.graphs import compile, evaluate, from_onnx, from_torch, load, load_module, parse, vjp
from resample_ir.api.resizing import resize
from resample_ir.api.warping import warp
from resample_ir.ir.graph import Graph
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError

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
