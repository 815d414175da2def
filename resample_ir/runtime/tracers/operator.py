"""`torch.ops.resample_ir.run`, which holds a graph as text. So a trace with it can be saved."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from resample_ir.ir.expr import FUNCTIONS, Call, Expr, Symbol
from resample_ir.ir.text.parser import parse
from resample_ir.runtime.arguments import as_tensors
from resample_ir.runtime.autograd import Gradients
from resample_ir.runtime.cuda.module import cuda_module
from resample_ir.runtime.module import Module, cpu_module
from resample_ir.runtime.torch_types import to_torch_dtype
from resample_ir.runtime.tracers.arguments import fixed_number
from resample_ir.support.errors import ResampleError

_MOST_GRAPHS = 64
_PLAIN_OR_SYMBOLIC = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
# What keeps PyTorch's sizes symbolic. Any other function fixes its operands, which PyTorch then guards.
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    **{name: FUNCTIONS[name][1] for name in ("+", "-", "*", "//", "%", "==", "!=", "<", "<=", "round")},
    **{name: FUNCTIONS[name][1] for name in ("and", "or", "select", "broadcast")},
    "min": torch.sym_min,
    "max": torch.sym_max,
    "f64": torch.sym_float,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}

_graph = lru_cache(maxsize=_MOST_GRAPHS)(parse)


@lru_cache(maxsize=_MOST_GRAPHS)
def _module(text: str, on_device: bool, arch: str, threads: int) -> Module:
    graph = _graph(text)
    if on_device:
        return cuda_module(graph, arch if arch.startswith("sm_") else None)
    return cpu_module(graph, arch or None, threads or None)


@lru_cache(maxsize=_MOST_GRAPHS)
def _gradients(text: str, arch: str, threads: int) -> Gradients:
    return Gradients(_graph(text), lambda graph: partial(_run_with, str(graph), arch, threads))


def _run_with(text: str, arch: str, threads: int, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(run(text, list(inputs), arch, threads))


@torch.library.custom_op("resample_ir::run", mutates_args=())
def run(text: str, inputs: list[Tensor], arch: str, threads: int) -> list[Tensor]:
    """An empty `arch` and 0 `threads` are the defaults. Results are contiguous, as the tracer expects."""
    module = _module(text, any(x.is_cuda for x in inputs) or arch.startswith("sm_"), arch, threads)
    return [x.contiguous() for x in as_tensors(module._call([x.detach() for x in inputs], {}, None))]


@run.register_fake
def _results_without_values(text: str, inputs: list[Tensor], arch: str, threads: int) -> list[Tensor]:
    graph = _graph(text)
    axes = (zip(value.shape, x.shape, strict=True) for value, x in zip(graph.inputs, inputs, strict=True))
    lengths: dict[Expr, Any] = {dim: n for pairs in axes for dim, n in pairs if isinstance(dim, Symbol)}
    like = next((x for x in inputs if x.is_cuda), inputs[0])
    return [
        like.new_empty([_length(dim, lengths) for dim in x.shape], dtype=to_torch_dtype(x.dtype))
        for x in graph.outputs
    ]


def _length(dim: Any, lengths: Mapping[Expr, Any]) -> Any:
    if isinstance(dim, Call):
        operands = [_length(x, lengths) for x in dim.arguments]
        if dim.function in _ON_SYMBOLS and all(isinstance(x, _PLAIN_OR_SYMBOLIC) for x in operands):
            return _ON_SYMBOLS[dim.function](*operands)
        return FUNCTIONS[dim.function][1](*map(fixed_number, operands))
    if isinstance(dim, Expr) and dim not in lengths:
        raise ResampleError(f"the shape of a result depends on {dim}, which a tracer cannot know beforehand")
    return lengths[dim] if isinstance(dim, Expr) else dim


def _remember(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    text, tensors, arch, threads = inputs
    _gradients(text, arch, threads).remember(ctx, tensors, output, tuple(x.requires_grad for x in tensors))


def _backward(ctx: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
    return None, ctx.gradients.pulled_back(ctx, cotangents), None, None


run.register_autograd(_backward, setup_context=_remember)
