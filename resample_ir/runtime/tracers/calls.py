"""Turning a call into the operator, under `jit.trace`, `make_fx`, `torch.export` or any dispatch mode."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.expr import Element, Expr, Symbol
from resample_ir.ir.graph import Graph, Stage, Value
from resample_ir.ir.hosts import has_tangent, host_view
from resample_ir.ir.inlining import inline
from resample_ir.ir.names import quote
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.specialize import shape_elements
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.arguments import Signature, params_as_inputs, returned
from resample_ir.runtime.cuda.libraries import from_torch_dtype
from resample_ir.runtime.tracers.operator import fixed_number, run


class Lengths(NamedTuple):
    """For an input whose values set shapes: whole numbers, or the tracer's own stand-ins for them."""

    values: Sequence[Any]


class Outline(NamedTuple):
    """It describes a traced tensor in NumPy's terms. There may be no values to look at."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Outline":
        return Outline(from_torch_dtype(tensor.dtype), tuple(map(for_checking, tensor.shape)))

    @property
    def ndim(self) -> int:
        return len(self.shape)


def is_symbolic(length: Any) -> bool:
    """`jit.trace` gives lengths as tensors."""
    if isinstance(length, torch.Tensor):
        return length.ndim == 0 and length.dtype is torch.int64 and torch._C._is_tracing()
    return isinstance(length, torch.SymInt)


def for_checking(length: Any) -> Any:
    """Something that compares like the length. The operator checks again what its graph needs."""
    if not (isinstance(length, torch.Tensor) and is_symbolic(length)):
        return length
    with warnings.catch_warnings(action="ignore"):
        return int(length)


def constant(value: Any) -> Any:
    """An argument that is compiled in, with the tracer's numbers fixed. PyTorch then guards them."""
    if isinstance(value, list | tuple):
        return [constant(item) for item in value]
    if isinstance(value, torch.Tensor):
        raise ResampleError("a tracer cannot follow the values of this tensor; give Python numbers")
    return fixed_number(value)


def traced_call(
    graph: Graph,
    inputs: Sequence[Any],
    named: Mapping[str, Any],
    arch: str | None = None,
    threads: int | None = None,
) -> Any:
    """Tensors are the operator's operands, and so are live params. Arrays become constants."""
    if graph.stage is not Stage.IMPORT:
        raise ResampleError(
            f"only a module that was compiled from stage import can be traced, not {graph.stage}"
        )
    signature, graph = Signature(graph), params_as_inputs(graph)
    values = signature.values_with_params(inputs, named)
    if any(map(has_tangent, values)):
        raise ResampleError("a forward-mode tangent cannot be followed under a tracer")
    like = next(x for x in values if isinstance(x, torch.Tensor))
    emit, tensors, operands, elements = Emitter(), list[torch.Tensor](), list[Value](), dict[Expr, Any]()

    def new_input(tensor: torch.Tensor, shape: Sequence[int | None]) -> Value:
        name = f"x{len(tensors)}"
        tensors.append(tensor)
        dims = tuple(Symbol(f"{name}_{axis}") if n is None else n for axis, n in enumerate(shape))
        return emit.input(name, TensorType(DType.of(from_torch_dtype(tensor.dtype)), dims))

    sizing = {element.input for element in shape_elements(graph)}
    for value, given in zip(graph.inputs, values, strict=True):
        with located(f"input {quote(value.name)}"):
            numbers: Sequence[Any] = ()
            if isinstance(given, Lengths):  # every tracer can follow the shape of an empty tensor
                numbers = new_input(
                    like.new_empty((0, *given.values)), [0, *[None] * len(given.values)]
                ).shape[1:]
                operands.append(emit.add(Symbolic(tuple(numbers), value.dtype)))
            elif not isinstance(given, torch.Tensor):
                operands.append(emit.constant(array := host_view(given)))
                numbers = array.ravel().tolist() if value.name in sizing else ()
            elif value.name in sizing:
                raise ResampleError("its values set shapes, which a tracer cannot follow; give a NumPy array")
            else:
                declared = value.shape if value.rank == given.ndim else [None] * given.ndim
                operands.append(new_input(given, [n if isinstance(n, int) else None for n in declared]))
            elements |= {Element(value.name, index): number for index, number in enumerate(numbers)}
    text = str(emit.finish(graph.name, inline(emit, graph, operands, elements)))
    return returned(run(text, tensors, arch or "", threads or 0), torch=False)
