"""Walks an exported program's graph, and hands each node to the table of converters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Node

from resample_ir.frontend.emitter import Emitter
from resample_ir.frontend.regions import hosted
from resample_ir.frontend.torch import externs, interface, table
from resample_ir.frontend.torch.dimensions import Dimensions
from resample_ir.frontend.torch.export import Exported
from resample_ir.frontend.torch.promotion import number_dtype
from resample_ir.ir import graph as graphs
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.expr import Expr, Symbol
from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.hosts import to_numpy
from resample_ir.ir.names import quote
from resample_ir.ir.ops.sources import Param, Require
from resample_ir.ir.specialize import specialize
from resample_ir.ir.types import DType, Tensor, TensorType
from resample_ir.ir.verifier import verify

_DTYPES = {getattr(torch, dtype.numpy.name): dtype for dtype in DType}


def import_program(exported: Exported) -> Graph:
    importer = _Importer(exported, glue=set())
    graph = importer.run()
    if glue := hosted(graph, importer.converted):
        graph = _Importer(exported, glue).run()
    graph = _without_unused_nodes(graph)
    verify(graph)
    if all(value.type.is_fixed for value in graph.inputs):
        specialize(graph, {})  # refuses now what every call would refuse
    return graph


class _Importer:
    """After a refusal it goes on, so that one error lists everything that a model needs changed."""

    def __init__(self, exported: Exported, glue: set[Node]) -> None:
        """`glue` is left to PyTorch even where it could be converted."""
        self.exported, self.program, self.glue = exported, exported.program, glue
        self.converted: dict[Node, Sequence[graphs.Node]] = {}
        self.emit = Emitter()
        self.values: dict[Node, Any] = {}  # a node is missing if it was refused and has no stand-in
        self.refusals: list[str] = []
        self.placeholders = {node.name: node for node in self.program.graph.find_nodes(op="placeholder")}
        self.names = interface.input_names(self.program)
        examples = {name: self.placeholders[key].meta.get("val") for key, name in self.names.items()}
        self.dimensions = Dimensions({k: x for k, x in examples.items() if isinstance(x, torch.Tensor)})

    def run(self) -> Graph:
        self._refuse_mutations()
        for spec in self.program.graph_signature.input_specs:
            node = self.placeholders[spec.arg.name]
            with self._refusing(f"input {quote(spec.target or self.names.get(node.name, node.name))}"):
                self.values[node] = self._source(spec, node)
        with self._refusing("dynamic shapes"):
            self.dimensions.require_valid_sizes(self.emit, self.program)
        for node in self.program.graph.nodes:
            if node.op == "call_function":
                self._call(node)
        if self.refusals:
            raise ResampleError("\n".join(self.refusals))
        return self._finish()

    @contextmanager
    def _refusing(self, place: str) -> Iterator[None]:
        try:
            with located(place):
                yield
        except ResampleError as error:
            self.refusals.append(str(error))

    def _refuse_mutations(self) -> None:
        for spec in self.program.graph_signature.output_specs:
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                name = quote(self.names[str(spec.target)])
                self.refusals.append(f"input {name}: the model writes to it in place; clone it first")
            elif spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
                self.refusals.append(
                    f"{'buffer' if spec.kind is OutputKind.BUFFER_MUTATION else 'parameter'} "
                    f"{quote(str(spec.target))}: the model updates it; "
                    "call model.eval(), or move the update out of forward"
                )

    def _source(self, spec: InputSpec, node: Node) -> Any:
        if spec.kind is InputKind.USER_INPUT:
            return self._input(self.names[node.name], node.meta.get("val"))
        if not node.users:
            return None
        key = str(spec.target)
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            live = self.exported.reader(key)
            return self.emit.add(Param(key, Tensor.of(to_numpy(live())), live))
        if spec.kind is InputKind.CONSTANT_TENSOR:
            return self.emit.constant(to_numpy(self.program.constants[key]))
        raise ResampleError("it is not a tensor, so the model has side effects or uses a custom class")

    def _input(self, name: str, example: Any) -> Any:
        if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
            raise ResampleError("a number cannot be dynamic; take it from the shape of a tensor")
        if not isinstance(example, torch.Tensor):
            return example  # export has written it into the graph
        if example.layout is not torch.strided:
            raise ResampleError(f"layout {example.layout} is not supported; use a dense tensor")
        type = TensorType(_dtype(example.dtype), self.dimensions.shapes[name])
        sizes = None if type.is_fixed else interface.example_sizes(example.shape)
        return self.emit.input(name, type, sizes, interface.memory_order(example))

    def _call(self, node: Node) -> None:
        target, self.emit.origin = _target_name(node.target), node.name
        first = len(self.emit.nodes)
        with self._refusing(f"node {quote(node.name)} ({target})"):
            if all(operand in self.values for operand in node.all_input_nodes):
                self.values[node] = self._converted_or_hosted(node, target)
            elif not externs.can_host(target):
                table.check_supported(target)
        self.converted[node] = self.emit.nodes[first:]
        if node not in self.values and (stand_in := _stand_in(node.meta.get("val"))) is not None:
            self.values[node] = stand_in

    def _converted_or_hosted(self, node: Node, target: str) -> Any:
        first, cause, example = len(self.emit.nodes), "", node.meta.get("val")
        arguments, named = self._plain(node.args), {key: self._plain(x) for key, x in node.kwargs.items()}
        types = self._result_types(example) if externs.can_host(target) else None
        try:
            result = table.convert(self.emit, target, arguments, named)
            _check_type(result, example)
            if types is None or node not in self.glue:
                return result
        except ResampleError as error:
            if types is None or named.get("device") not in (None, "cpu"):
                raise
            cause = str(error)
        del self.emit.nodes[first:]
        schema: Any = node.target
        positional = zip((argument.name for argument in schema._schema.arguments), arguments, strict=False)
        results = externs.emit_extern(self.emit, target, dict(positional) | named, types, cause)
        return results[0] if isinstance(example, torch.Tensor) else list(results)

    def _result_types(self, example: Any) -> list[TensorType] | None:
        """Of an operator that gives only tensors, whose shapes follow from those of the model's inputs."""
        tensors = example if isinstance(example, list | tuple) else [example]
        if all(
            isinstance(x, torch.Tensor) and x.dtype in _DTYPES and self.dimensions.knows(x) for x in tensors
        ):
            return [TensorType(_DTYPES[x.dtype], self.dimensions.shape(x)) for x in tensors]
        return None

    def _plain(self, argument: Any) -> Any:
        """An argument as converters take it."""
        match argument:
            case Node():
                return self.values[argument]
            case list() | tuple():
                return [self._plain(item) for item in argument]
            case torch.dtype():
                return _dtype(argument)
            case torch.device() | torch.layout() | torch.memory_format():
                return str(argument).removeprefix("torch.")
            case complex():
                raise ResampleError("complex numbers are not supported")
        return argument

    def _finish(self) -> Graph:
        self.emit.origin = ""
        results = self._plain(self.program.graph.output_node().args[0])
        names = interface.output_names(self.program)
        kept = [position for position, result in enumerate(results) if result is not None]
        outputs = [self._output(results[position]) for position in kept]
        return self.emit.finish(self.exported.name, outputs, [names[k] for k in kept] if names else ())

    def _output(self, result: Any) -> Value:
        if isinstance(result, Value):
            return result
        if not isinstance(result, int | float | Expr):
            raise ResampleError(f"the model returns a {type(result).__name__}; return tensors and numbers")
        dtype = number_dtype(result)
        return self.emit.scalar(result, DType.F64 if dtype.is_float else dtype)


def _target_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    return f"{target.__module__}.{target.__name__}"


def _dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise ResampleError(f"{dtype} is not supported; use {', '.join(d.numpy.name for d in DType)}")
    return _DTYPES[dtype]


def _check_type(result: Any, expected: Any) -> None:
    """Export has typed every node too, so a converter that disagrees with it is never believed."""
    if isinstance(result, Value) and isinstance(expected, torch.Tensor):
        lengths = zip(result.shape, expected.shape, strict=False)
        differs = any(type(ours) is type(theirs) is int and ours != theirs for ours, theirs in lengths)
        if differs or result.rank != expected.ndim or result.dtype is not _dtype(expected.dtype):
            raise ResampleError(
                f"it converts to {result.type} where PyTorch gives {expected.dtype} {list(expected.shape)}; "
                "unless the default dtype was changed from float32, please report this"
            )


def _stand_in(example: Any) -> Any:
    """Something of a refused node's type, with which its users can still be checked."""
    if isinstance(example, torch.SymInt):
        return Symbol(str(example))
    if isinstance(example, torch.Tensor) and example.dtype in _DTYPES:
        shape = tuple(size if isinstance(size, int) else Symbol(str(size)) for size in example.shape)
        return Value(TensorType(_DTYPES[example.dtype], shape))
    return None


def _without_unused_nodes(graph: Graph) -> Graph:
    """Converters make all of an operator's results, and a model often uses only some."""
    used, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if isinstance(node.op, Require) or not used.isdisjoint(node.results):
            used.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
