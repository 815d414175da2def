"""What the stages from `tile` on need in order to be shown: stand-in inputs, and listings of code."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.stride_tricks import as_strided

from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.cpu import kernel as cpu_kernel
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Bindings, Element, Expr, Symbol, equal, format_scalar, variables
from resample_ir.ir.graph import Graph, Input, Node
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, TensorType
from resample_ir.runtime.planning.plan import Plan
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import is_on_device, is_torch, to_numpy


def lacking(inputs: Sequence[Input], elements: Sequence[Element]) -> list[Input]:
    """The inputs for which there is no stand-in unless a shape, or values, are given."""
    setting = {element.input for element in elements}
    unknown, symbols = [], set[Expr]()
    for x in inputs:
        needed = {symbol for length in x.usual or x.shape for symbol in variables(length)}
        if x.name in setting or x.is_opaque or (x.example is None and not needed <= symbols):
            unknown.append(x)
        symbols.update(*map(variables, x.shape))
    return unknown


def check_names(inputs: Sequence[Input], shapes: Mapping[str, Any]) -> None:
    names = [value.name for value in inputs]
    for name in shapes:
        if name not in names:
            raise ResampleError(
                f"there is no input {quote(str(name))}; the graph takes {', '.join(map(quote, names))}"
            )


def stand_ins(inputs: Sequence[Input], elements: Sequence[Element], shapes: Mapping[str, Any]) -> list[Array]:
    """An array of the right shape and strides for each input. Only those that set shapes can be read."""
    check_names(inputs, shapes)
    arrays: list[Array] = []
    lengths: dict[Expr, int] = {}
    for value in inputs:
        declared = value.shape
        if value.example is None:  # its shape may follow from those before it, as a cotangent's does
            type = TensorType(value.dtype, value.usual) if value.usual else value.type
            value = replace(value, type=substituted(type, lengths))
        with located(f"input {quote(value.name)}"):
            sets_shapes = value.is_opaque or any(element.input == value.name for element in elements)
            arrays.append(_stand_in(value, shapes.get(value.name), sets_shapes))
        lengths |= {x: n for x, n in zip(declared, arrays[-1].shape, strict=False) if isinstance(x, Symbol)}
    return arrays


def _stand_in(value: Input, given: Any, sets_shapes: bool) -> Array:
    if is_on_device(given) and not sets_shapes:
        from resample_ir.runtime.cuda.arrays import described

        array = described(given)
        return as_strided(np.empty(1, array.dtype), array.shape, array.strides, writeable=False)
    if isinstance(given, np.ndarray) or is_torch(given):
        return to_numpy(given)
    if sets_shapes:
        raise ResampleError("its values set the shapes of this stage; give them")
    if given is None:
        given = value.shape if value.type.is_fixed else value.example
    if given is None:
        raise ResampleError(f"this stage needs fixed sizes; give a shape for {value.type}")
    try:
        shape = tuple(map(operator.index, given))
        strides = dense_strides(
            shape, value.order if len(shape) == value.rank else None, value.dtype.itemsize
        )
        return as_strided(np.empty(1, value.dtype.numpy), shape, strides, writeable=False)
    except (TypeError, ValueError, OverflowError):
        raise ResampleError(f"{given!r} is not a shape that an array can have") from None


def pinned(graph: Graph, bindings: Bindings) -> Graph:
    """A specialized graph that refuses other values of the inputs that set its shapes."""
    pins = [
        Require(equal(x, value), f"this graph was tiled for {x} = {format_scalar(value)}")
        for x, value in bindings.items()
        if isinstance(x, Element)
    ]
    kept = (node for node in graph.nodes if not isinstance(node.op, Require))
    return replace(graph, nodes=(*(Node(pin, (), ()) for pin in pins), *kept))


def with_nests(graph: Graph, plan: Plan) -> str:
    """The text of a graph, with a comment before each of the plan's schedules that shows its nest."""
    from resample_ir.ir.text.printer import format_graph

    return format_graph(graph, plan.nests())


def listing(plan: Plan, stage: str) -> str:
    """The `llvm`, `asm` or `ptx` text of one module, with a function for each variant that the plan runs."""
    target, users = plan.target, variants(plan)
    names = [KERNEL_NAME, *(f"{KERNEL_NAME}_{number}" for number in range(2, len(users) + 1))]
    # Each is optimized alone, as it is for a call.
    codes = (_compiled(variant, target) for variant in users)
    whole = next(codes, None) or Code(ir.Module(), target)
    for name, other in zip(names[1:], codes, strict=True):
        whole.adopt(other, KERNEL_NAME, name)
    comment = ";" if stage == "llvm" else "#" if target.is_x86 else "//"
    contents = "".join(
        f"{comment} {name} runs {place}\n"
        for name, nodes in zip(names, users.values(), strict=False)
        for place in dict.fromkeys(node.place for node in nodes)
    )
    # ptxas takes only ASCII, even in a comment.
    return contents.encode("ascii", "backslashreplace").decode() + _text(whole, stage)


def variants(plan: Plan) -> dict[Any, list[Node]]:
    """Each with the kernels that run it. On a GPU it is a tuple of those that share a launch."""
    users: dict[Any, list[Node]] = {}
    for node, pieces in groupby(plan.pieces, lambda piece: piece.node):
        launched: list[Any] = [piece.launch.variant for piece in pieces]
        if plan.target.is_gpu:
            from resample_ir.backends.ptx.kernel import launch_groups, nest_code

            groups = launch_groups(tuple(nest_code(x, plan.target) for x in launched))
            launched = [tuple(launched[n] for n in group) for group in groups]
        for variant in launched:
            users.setdefault(variant, []).append(node)
    return users


def code(variant: Any, target: Target, stage: str) -> str:
    """The module of that variant alone."""
    return _text(_compiled(variant, target), stage)


def _compiled(variant: Any, target: Target) -> Code:
    if not target.is_gpu:
        return Code(cpu_kernel.emit_kernel(variant, target)[0], target)
    from resample_ir.backends.ptx.kernel import compile_kernel, nest_code

    return compile_kernel([nest_code(x, target) for x in variant])


def _text(compiled: Code, stage: str) -> str:
    return compiled.llvm() if stage == "llvm" else compiled.assembly()
