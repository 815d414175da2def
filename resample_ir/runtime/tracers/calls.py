"""Turning a call into the operator, under `jit.trace`, `make_fx`, `torch.export` or any dispatch mode."""

from collections.abc import Mapping, Sequence
from typing import Any

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Element, Expr, Symbol
from resample_ir.ir.graph import Graph, Stage, Value
from resample_ir.ir.inlining import inline
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.specialize import shape_elements
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.arguments import Signature, params_as_inputs, returned
from resample_ir.runtime.torch_types import from_torch_dtype
from resample_ir.runtime.tracers.arguments import Lengths
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import has_tangent, host_view, is_torch


def traced_call(
    graph: Graph,
    inputs: Sequence[Any],
    named: Mapping[str, Any],
    arch: str | None = None,
    threads: int | None = None,
) -> Any:
    """Tensors are the operator's operands, and so are live params. Arrays become constants."""
    from resample_ir.runtime.tracers.operator import run

    if graph.stage is not Stage.IMPORT:
        raise ResampleError(
            f"only a module that was compiled from stage import can be traced, not {graph.stage}"
        )
    signature, graph = Signature(graph), params_as_inputs(graph)
    values = signature.values_with_params(inputs, named)
    if any(map(has_tangent, values)):
        raise ResampleError("a forward-mode tangent cannot be followed under a tracer")
    like = next(x for x in values if is_torch(x))
    emit, tensors, operands, elements = Emitter(), list[Any](), list[Value](), dict[Expr, Any]()

    def new_input(tensor: Any, shape: Sequence[int | None]) -> Value:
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
            elif not is_torch(given):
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
