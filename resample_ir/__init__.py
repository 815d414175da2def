"""A compiler for resampling. The names below are the public interface; submodules are internal."""

from resample_ir.api import evaluate, from_onnx, from_torch, load, parse
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Graph

__all__ = ["Graph", "ResampleError", "evaluate", "from_onnx", "from_torch", "load", "parse"]
