"""Fixing a graph's sizes. Typing each node again, now with numbers, is what checks a call's shapes.

The numbers may be late, and then so are the checks.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from resample_ir.ir.attributes import expressions, substituted
from resample_ir.ir.cases import decided
from resample_ir.ir.expr import Bindings, Element, Expr, Number, Symbol, substitute, variables
from resample_ir.ir.graph import Builder, Graph, Input, Node, Value, rewrite
from resample_ir.ir.late.maths import most
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located


def shape_elements(graph: Graph) -> list[Element]:
    """The elements of inputs that the graph's shapes and tables depend on."""
    return [x for x in _variables(graph) if isinstance(x, Element)]


def _variables(graph: Graph) -> list[Expr]:
    holders = (*(x.type for x in graph.inputs), *(node.op for node in graph.walk()))
    return list(
        dict.fromkeys(x for holder in holders for expr in expressions(holder) for x in variables(expr))
    )


def bind(inputs: Sequence[Input], elements: Sequence[Element], arrays: Sequence[Array]) -> Bindings:
    """The value of every symbol and of `elements`, once `arrays` are found to fit `inputs`."""
    bindings: dict[Expr, Number] = {}
    tensors = [(value, array) for value, array in zip(inputs, arrays, strict=True) if not value.is_opaque]
    for value, array in tensors:
        for dim, length in zip(value.shape, array.shape, strict=False):
            if isinstance(dim, Symbol):
                bindings.setdefault(dim, length)
    for value, array in tensors:
        with located(f"input {quote(value.name)}"):
            given = TensorType(DType.of(array.dtype), array.shape)
            if (given.dtype, given.shape) != (
                value.dtype,
                tuple(substitute(d, bindings) for d in value.shape),
            ):
                used = dict.fromkeys(x for dim in value.shape for x in variables(dim) if x in bindings)
                where = ", ".join(f"{x} = {bindings[x]}" for x in used if given.rank == value.rank)
                raise ResampleError(f"expected {value.type}{f' with {where}' if where else ''}, got {given}")
    by_name = {value.name: array for value, array in tensors}
    return bindings | {element: by_name[element.input].item(element.index) for element in elements}


def specialize(graph: Graph, bindings: Bindings) -> Graph:
    """`graph` with numbers in place of all its shape expressions, and only the case that holds."""
    graph = decided(graph, bindings)

    def fix(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Kernel):
            inputs = [replace(x, type=y.type) for x, y in zip(node.op.body.inputs, operands, strict=True)]
            kernel = replace(node.op, body=rewrite(node.op.body, fix, inputs))
            return builder.add_node(kernel, *operands).results
        with located(node.place):
            op = substituted(node.op, bindings)
            if isinstance(op, Require) and op.that is False and not node.origin:
                op = replace(op, message=_with_lengths(op.message, bindings))
            results = builder.add_node(op, *operands).results
            for result in results:
                _check_size(result.type)
        return results

    return rewrite(graph, fix, [replace(x, type=substituted(x.type, bindings)) for x in graph.inputs])


def _with_lengths(message: str, bindings: Bindings) -> str:
    """With what each symbol that it mentions is in this call."""
    words = set(re.findall(r"\w+", message))
    known = (f"{x} = {n}" for x, n in bindings.items() if type(n) is int and str(x) in words)
    return f"{message} (this call has {lengths})" if (lengths := ", ".join(known)) else message


def _check_size(type: TensorType) -> None:
    """An empty tensor still has strides, so its other axes count."""
    if not type.is_fixed:  # a length depends on values that the caller has not bound
        return
    if math.prod(most(length, 1) for length in type.sizes) * type.dtype.itemsize > limits.TENSOR_BYTES.value:
        raise limits.TENSOR_BYTES.exceeded(f"its result, {type}, is too large, counted in bytes")
