"""Describing an `ExportedProgram` that is at hand."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Node, map_arg
from torch.utils import _pytree as pytree

from resample_ir.frontend.torch import interface
from resample_ir.frontend.torch.capture.export import Exported
from resample_ir.frontend.torch.capture.roundings import Rounded, spelled_out
from resample_ir.frontend.torch.description import (
    Call,
    Example,
    Option,
    Program,
    Range,
    Ref,
    Role,
    Size,
    Source,
)
from resample_ir.frontend.torch.source_lines import line_in
from resample_ir.ir.text.names import is_identifier
from resample_ir.support.hosts import to_numpy

_ROLES = {
    InputKind.USER_INPUT: Role.INPUT,
    InputKind.PARAMETER: Role.PARAMETER,
    InputKind.BUFFER: Role.BUFFER,
    InputKind.CONSTANT_TENSOR: Role.CONSTANT,
}
_TORCH = Path(torch.__file__).parent
# Where torch works out the strides of results, and where it retraces a finished graph.
_STRIDE_INFERENCE = ("_prims_common", "nn/modules/module.py")
# Where it works out their shapes.
_SHAPE_INFERENCE = ("_decomp", "_meta_registrations.py", "_ops.py", "_prims", "_refs", "_subclasses")


_text: Callable[[Any], str] = lru_cache(maxsize=1024)(sympy.srepr)


def describe(exported: Exported) -> Program:
    program, signature = exported.program, exported.program.graph_signature
    examples = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    names = _input_names(exported)
    sources = [_source(exported, spec, names, examples[spec.arg.name]) for spec in signature.input_specs]
    by_name = {source.name: source for source in sources}
    by_target = {spec.target: source for spec, source in zip(signature.input_specs, sources, strict=True)}
    outputs, written = [], []
    for spec, result in zip(signature.output_specs, program.graph.output_node().args[0], strict=True):
        if spec.kind is OutputKind.USER_INPUT_MUTATION:
            written.append(by_name[str(spec.target)])
        elif spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            written.append(by_target[spec.target])
        else:
            outputs.append(_argument(result))
    tensors = (examples[name] for name in names if isinstance(examples[name], torch.Tensor))
    lengths = [size.node for x in tensors for size in x.shape if isinstance(size, torch.SymInt)]
    calls = (node for node in program.graph.nodes if node.op == "call_function")
    return Program(
        exported.name,
        sources,
        [replace(_call(node), line=line_in(node.stack_trace or "")) for node in calls],
        outputs,
        interface.output_names(_places(program.call_spec.out_spec)),
        written,
        [
            Range(_text(x), _bound(r.lower), _bound(r.upper))
            for x, r in program.range_constraints.items()
            if not x.has(Rounded)
        ],
        _guards(program, lengths) if lengths else [],
        _symbol_names(lengths[0].shape_env) if lengths else {},
        exported.gradient_refusal,
        branches=_branches(exported, lengths) if lengths else {},
    )


def _in_input_symbols(expression: Any, environment: Any) -> Any:
    """A symbol that export has solved for is replaced, and its guard is in the input shapes by now."""
    return environment.replace(spelled_out(expression))


def _size_text(node: Any) -> str:
    return _text(_in_input_symbols(node.expr, node.shape_env) if node.expr.has(Rounded) else node.expr)


def _places(spec: Any) -> list[interface.Place]:
    def step(key: Any) -> int | str:
        return key.idx if isinstance(key, pytree.SequenceKey) else str(getattr(key, fields(key)[0].name))

    structure = pytree.tree_unflatten(range(spec.num_leaves), spec)
    return [tuple(map(step, path)) for path, _ in pytree.tree_leaves_with_path(structure)]


def _input_names(exported: Exported) -> dict[str, str]:
    program = exported.program
    specs, signature = program.graph_signature.input_specs, program.module_call_graph[0].signature
    return interface.input_names(
        [spec.arg.name for spec in specs if spec.kind is InputKind.USER_INPUT],
        _places(program.call_spec.in_spec),
        signature.forward_arg_names if signature else None,
        [x.key for x in exported.live.values() if x.is_own],
    )


def _source(exported: Exported, spec: InputSpec, names: dict[str, str], value: Any) -> Source:
    name, role = spec.arg.name, _ROLES.get(spec.kind, Role.OBJECT)
    key = spec.target or names.get(name, name)
    if live := exported.live.get(spec.target or ""):
        key, read = live.key, live.read
        while key in names.values():
            key += "_"
        role = Role.PARAMETER if role is Role.CONSTANT else role
        return Source(name, role, key, _example(value), lambda: to_numpy(read()), read)
    if role is Role.CONSTANT:
        return Source(name, role, key, _example(value), lambda: to_numpy(exported.program.constants[key]))
    return Source(name, role, key, _example(value))


def _call(node: Node) -> Call:
    operator: Any = node.target
    example, named = _example(node.meta.get("val")), {key: _argument(x) for key, x in node.kwargs.items()}
    if isinstance(operator, torch._ops.OpOverload):
        keys = [argument.name for argument in operator._schema.arguments]
        return Call(node.name, str(operator), _argument(node.args), named, example, keys, operator)
    if isinstance(operator, torch._ops.HigherOrderOperator):
        return _higher_order_call(node, example)
    return Call(node.name, f"{operator.__module__}.{operator.__name__}", _argument(node.args), named, example)


def _higher_order_call(node: Node, example: Any) -> Call:
    """Such as `torch.cond`. Only its operands are arguments: the function keeps the rest, bodies included."""
    operator: Any = node.target
    operands = [x for x in node.all_input_nodes if x.op != "get_attr"]
    bodies = {
        x: attrgetter(str(x.target))(node.graph.owning_module)
        for x in node.all_input_nodes
        if x not in operands
    }

    def run(*values: Any) -> Any:
        known = bodies | dict(zip(operands, values, strict=True))
        positional, named = map_arg((node.args, node.kwargs), known.__getitem__)
        return operator(*positional, **named)

    return Call(node.name, f"higher_order.{operator.__name__}", _argument(operands), {}, example, live=run)


def _name(option: Any) -> str:
    return str(option).removeprefix("torch.")


def _argument(argument: Any) -> Any:
    match argument:
        case Node():
            return Ref(argument.name)
        case list() | tuple():
            return [_argument(item) for item in argument]
        case torch.dtype() | torch.device() | torch.layout() | torch.memory_format():
            return Option(type(argument).__name__, _name(argument))
    return argument


def _example(value: Any) -> Any:
    match value:
        case torch.Tensor():
            strides = tuple(map(_example, value.stride())) if value.layout is torch.strided else ()
            shape = tuple(map(_example, value.shape))
            return Example(_name(value.dtype), shape, strides, _name(value.layout), value.is_cuda)
        case torch.SymInt():
            return Size(_size_text(value.node), None if value.node.hint is None else int(value.node.hint))
        case torch.SymFloat() | torch.SymBool():
            return Size(_size_text(value.node), kind=value.node.pytype)
        case list() | tuple():
            return [_example(item) for item in value]
    return value


def _bound(number: Any) -> int | None:
    return int(number) if number.is_Integer else None


def _symbol_names(environment: Any) -> dict[str, str]:
    """The names of the user's `Dim`s."""
    names: dict[str, str] = {}
    for symbol, sources in environment.var_to_sources.items():
        for source in sources:
            if not isinstance(symbol, Rounded) and is_identifier(
                name := environment.source_name_to_debug_name.get(source.name, "")
            ):
                names.setdefault(symbol.name, name)
    return names


def _guards(program: ExportedProgram, lengths: Sequence[Any]) -> list[str]:
    """The outcome of `if h > w`, or the value of `int(h * 1.5)`. `lengths` are those of the dynamic axes."""
    environment = lengths[0].shape_env
    sources = (source for sources in environment.var_to_sources.values() for source in sources)
    if not any(source.name.startswith("L[") for source in sources):
        # Loaded from a file, which keeps the guards as text and forgets where each arose.
        return list(program._guards_code)
    known = {symbol for length in lengths for symbol in length.expr.free_symbols}
    guards = (_in_input_symbols(x.expr, environment) for x in environment.guards if _shapes_the_graph(x))
    return [sympy.srepr(guard) for guard in guards if guard.free_symbols <= known]


def _branches(exported: Exported, lengths: Sequence[Any]) -> dict[str, str]:
    known = {symbol for length in lengths for symbol in length.expr.free_symbols}
    branches: dict[str, str] = {}
    for that, place in exported.decisions.made:
        if (that := _in_input_symbols(that, lengths[0].shape_env)).free_symbols <= known:
            branches.setdefault(sympy.srepr(that), place)
    return branches


def _shapes_the_graph(guard: Any) -> bool:
    """False for what leaves no mark on a graph: that one stride exceeds another, or a length is not 1."""
    file = Path(getattr(guard.sloc.framework_loc, "filename", ""))

    def arose_in(places: tuple[str, ...]) -> bool:
        return any(file.is_relative_to(_TORCH / place) for place in places)

    if isinstance(guard.expr, sympy.Eq) and guard.expr.rhs.is_number:
        return True  # the number may have been written into the graph
    comparison = getattr(guard.expr, "rel_op", None), getattr(guard.expr, "rhs", None)
    not_tiny = comparison in (("!=", 0), ("!=", 1), (">", 0), (">", 1), (">=", 1), (">=", 2))
    return not (arose_in(_STRIDE_INFERENCE) or (not_tiny and arose_in(_SHAPE_INFERENCE)))
