"""The walk over an ONNX graph. It goes on after a refusal, so that one error lists them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from difflib import get_close_matches

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, defs

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.onnx.externs import as_extern, can_host
from resample_ir.frontend.onnx.hosting import Conversion, with_contiguous_borders, with_glue_hosted
from resample_ir.frontend.onnx.inference import ResultTypes, known_numbers
from resample_ir.frontend.onnx.interface import InputTypes
from resample_ir.frontend.onnx.literals import default_type, operand_type
from resample_ir.frontend.onnx.node import BlockedError, Converter, OnnxNode
from resample_ir.frontend.onnx.ordering import execution_order
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.same_padding import padded_beforehand
from resample_ir.frontend.onnx.schemas import DEFAULT_DOMAINS, find_schema, schema_problems
from resample_ir.frontend.onnx.subgraphs import captured, nested_graphs, rename
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.frontend.onnx.tensors import TYPE_CODES, converted, to_array, type_name
from resample_ir.frontend.onnx.tidying import tidied
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import terms
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import View
from resample_ir.ir.text.names import is_identifier, quote
from resample_ir.ir.types import Array, Tensor, TensorType
from resample_ir.ir.verifier import check_node_count, verify
from resample_ir.support.errors import ResampleError, located

_MOST_GLUE_TERMS = 64  # in a length. Glue with a longer one is left to onnxruntime, and gets a symbol


def import_model(model: ModelProto, literals: Mapping[str, Array] | None = None) -> Graph:
    """The graph of `model`. `literals` are further constants, which take the type that each use needs."""
    if not isinstance(model, ModelProto):
        raise ResampleError(f"expected an onnx.ModelProto, not {type(model).__name__}; load takes a path")
    if not model.HasField("graph"):
        raise ResampleError("the model holds no graph")
    check_node_count(sum(len(graph.node) for graph in nested_graphs(model.graph)))
    names = (name for graph in nested_graphs(model.graph) for name in _names(graph))
    if any(isinstance(name, bytes) for name in names):  # how protobuf returns broken text
        raise ResampleError("a name in the graph is not UTF-8, so the model is damaged")
    graph = _Importer(model.graph, _opset(model), literals or {}).run()
    verify(graph)
    return graph


def check_opset(opset: int) -> None:
    latest = defs.onnx_opset_version()
    if not 1 <= opset <= latest:
        raise ResampleError(f"opset {opset} is unknown; the installed onnx package defines 1 to {latest}")


def _opset(model: ModelProto) -> int:
    versions = {entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS}
    if len(versions) != 1:
        raise ResampleError("opset_import must give one version for the default domain")
    (opset,) = versions
    check_opset(opset)
    return int(opset)


def _names(graph: GraphProto) -> Iterator[str | bytes]:
    yield graph.name
    yield from (value.name for value in (*graph.input, *graph.output, *graph.initializer))
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    yield from (dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim)
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)


def _converter(node: NodeProto) -> Converter | None:
    if node.domain not in DEFAULT_DOMAINS:
        raise ResampleError(f"ops of domain {quote(node.domain)} are not supported")
    if node.op_type in CONVERTERS:
        return CONVERTERS[node.op_type]
    if defs.has(node.op_type):
        if can_host(node.op_type):
            return None
        raise ResampleError("this op is not supported; docs/ops.md lists those that are")
    by_lowercase = {name.lower(): name for name in CONVERTERS}
    similar = get_close_matches(node.op_type.lower(), by_lowercase, n=1)
    raise ResampleError(
        f"ONNX has no such op{f'; did you mean {by_lowercase[similar[0]]}?' if similar else ''}"
    )


class _InvalidNodeError(ResampleError):
    """No runtime could run the node."""


class _Emitter(Emitter):
    def add_node(self, op: Op, *operands: Value) -> Node:
        """A view takes any type and size, so what it refuses is invalid. ONNX's inference misses some."""
        try:
            return super().add_node(op, *operands)
        except ResampleError as error:
            if isinstance(op, View):
                raise _InvalidNodeError(str(error)) from None
            raise


class _Importer:
    def __init__(self, graph: GraphProto, opset: int, literals: Mapping[str, Array]) -> None:
        self.graph, self.opset, self.literals = graph, opset, literals
        self.emit = _Emitter()
        self.elements = Elements(self.emit)
        self.values: dict[str, Value | None] = dict.fromkeys(literals)  # None: refused, or yet to be typed
        self.computed = {name for node in graph.node for name in node.output}
        self.problems: list[str] = []
        self.conversions: list[Conversion] = []
        self.is_split = False
        initialized = {tensor.name for tensor in graph.initializer}
        self.inputs = [value for value in graph.input if value.name not in initialized]
        self.input_types = InputTypes(self.inputs)
        declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        self.result_types = ResultTypes(opset, self.elements, declared, self.input_types.symbol)

    def run(self) -> Graph:
        self.add_inputs()
        self.add_graph(self.graph)
        outputs = []
        for output in self.graph.output:
            with self.reporting(f"output {quote(output.name)}"):
                outputs.append(self.output(output))
        if self.problems:
            raise ResampleError("\n".join(self.problems))
        names = [output.name for output in self.graph.output]
        graph = self.emit.finish(self.graph.name or "model", outputs, names)
        if self.is_split:
            graph = with_glue_hosted(graph, self.conversions, self.elements, self.opset)
        return tidied(with_contiguous_borders(graph), self.elements)

    @contextmanager
    def reporting(self, place: str) -> Iterator[None]:
        """Note a refusal, and carry on after the block."""
        try:
            with located(place):
                yield
        except ResampleError as error:
            self.problems.append(str(error))
        except BlockedError:
            assert self.problems

    def declare(self, name: str) -> None:
        if name in self.values:
            raise ResampleError(f"{quote(name)} is defined twice")
        self.values[name] = None

    def check_defined(self, name: str) -> None:
        if name not in self.values:
            cycle = f"{quote(name)} depends on this node's own result; the graph has a cycle"
            raise ResampleError(cycle if name in self.computed else f"{quote(name)} is not defined")

    def add_inputs(self) -> None:
        for value in self.inputs:
            with self.reporting(f"input {quote(value.name)}"):
                self.declare(value.name)
                self.values[value.name] = self.emit.input(value.name, self.input_types.of(value))

    def add_graph(self, graph: GraphProto) -> None:
        self.add_initializers(graph)
        for index in execution_order(graph.node):
            self.add_node(graph.node[index], index)

    def add_initializers(self, graph: GraphProto) -> None:
        replaceable = {value.name for value in graph.input}
        used = {name for node in graph.node for name in (*node.input, *captured(node))}
        used.update(output.name for output in graph.output)
        for tensor in graph.initializer:
            if tensor.name not in used:
                continue
            self.emit.origin = name = tensor.name
            with self.reporting(f"initializer {quote(name)}"):
                self.declare(name)
                array = to_array(tensor)
                if name in replaceable:
                    self.values[name] = self.emit.add(Param(name, Tensor.of(array)))
                else:
                    self.values[name] = self.emit.constant(array)
        for sparse in graph.sparse_initializer:
            with self.reporting(f"initializer {quote(sparse.values.name)}"):
                self.declare(sparse.values.name)
                raise ResampleError("sparse tensors are not supported")

    def add_node(self, node: NodeProto, index: int) -> None:
        self.emit.origin = origin = node.name or next(filter(None, node.output), "")
        op_type = node.op_type if is_identifier(node.op_type) else quote(node.op_type)
        place = f"node {quote(origin) if origin else index} ({op_type})"
        for name in dict.fromkeys(filter(None, (*node.input, *captured(node)))):
            with self.reporting(place):
                self.check_defined(name)
        for name in filter(None, node.output):
            with self.reporting(place):
                self.declare(name)
        with self.reporting(place):
            results = self.convert(node)
            self.values.update(
                (name, value) for name, value in zip(node.output, results, strict=False) if name
            )

    def convert(self, proto: NodeProto) -> Sequence[Value]:
        own = OWN_OPS.get(proto.op_type) if proto.domain in DEFAULT_DOMAINS else None
        converter, schema = own or (_converter(proto), find_schema(proto.op_type, self.opset))
        if problems := list(schema_problems(proto, schema, self.opset)):
            raise ResampleError("\n".join(problems))
        inputs, first = self.operands(proto, schema), len(self.emit.nodes)
        if proto.op_type == "If" and (branch := self.chosen_branch(proto, inputs[0])):
            return self.inlined(proto, branch)
        node = OnnxNode(proto, schema, self.opset, inputs, self.elements)
        results, cause = self.converted(node, converter) if converter else ((), "it has no converter")
        outer = captured(proto)
        operands = tuple(filter(None, (*inputs, *map(self.values.get, outer))))
        if cause and (node.problems or not can_host(proto.op_type)):
            node.problems.append(cause)
        if node.problems:
            raise ResampleError("\n".join(node.problems))
        if len(operands) < len(list(filter(None, proto.input))) + len(outer):
            raise BlockedError
        if cause or self.has_overgrown(Conversion(proto, operands, results, self.emit.nodes[first:])):
            del self.emit.nodes[first:]
            proto, operands = padded_beforehand(self.emit, proto, operands)
            first = len(self.emit.nodes)
            types = self.extern_types(proto, operands, cause if converter else "", () if cause else results)
            results = self.emit.add_node(as_extern(proto, self.opset, types, cause), *operands).results
            self.is_split = True
        self.conversions.append(Conversion(proto, operands, results, self.emit.nodes[first:]))
        return results

    def converted(self, node: OnnxNode, converter: Converter) -> tuple[tuple[Value, ...], str]:
        """The results, or why the converter refuses this form of its op."""
        try:
            results = converter(self.emit, node)
        except _InvalidNodeError:
            raise
        except ResampleError as error:
            return (), str(error)
        except BlockedError:
            if not node.problems:
                raise
            return (), ""
        unread = "\n".join(f"{unread} is not supported" for unread in node.unread())
        return (results,) if isinstance(results, Value) else tuple(results), unread

    def has_overgrown(self, conversion: Conversion) -> bool:
        lengths = (dim for result in conversion.results for dim in result.shape)
        return self.is_split and any(terms(dim) > _MOST_GLUE_TERMS for dim in lengths) and conversion.is_glue

    def extern_types(
        self, proto: NodeProto, operands: Sequence[Value], refusal: str, converted: Sequence[Value]
    ) -> list[TensorType]:
        if converted:
            return [self.result_types.shortened(result.type) for result in converted]
        try:
            return self.result_types.of(proto, operands)
        except ResampleError as error:
            if refusal:
                raise ResampleError(f"{refusal}; nor can onnxruntime run it: {error}") from None
            raise

    def chosen_branch(self, node: NodeProto, condition: Value | None) -> GraphProto | None:
        """That of an If whose condition is the same in every call, as an exporter's test of a rank is."""
        known = known_numbers(self.elements, condition) if condition else None
        if known is None or known.size != 1:
            return None
        name = "then_branch" if known.item() else "else_branch"
        branch: GraphProto = next(attribute.g for attribute in node.attribute if attribute.name == name)
        return branch

    def inlined(self, node: NodeProto, branch: GraphProto) -> list[Value]:
        if branch.input or len(branch.output) != len(node.output):
            raise ResampleError(f"each branch must have no inputs, and {len(node.output)} outputs")
        branch, outer, prefix = deepcopy(branch), set(captured(node)), "".join(node.output)
        rename(branch, lambda name: name if name in outer else f"{prefix}/{name}")
        self.add_graph(branch)
        for output in branch.output:
            self.check_defined(output.name)
        results = list(filter(None, (self.values[output.name] for output in branch.output)))
        if len(results) < len(branch.output):
            raise BlockedError
        return results

    def operands(self, node: NodeProto, schema: defs.OpSchema) -> list[Value | None]:
        operands = [self.values.get(name) for name in node.input]
        typed = {position: value for position, value in enumerate(operands) if value}
        for position, name in enumerate(node.input):
            if (literal := self.literals.get(name)) is not None:
                dtype = operand_type(schema, position, literal, typed)
                with located(f"constant {quote(name)}"):
                    operands[position] = self.emit.constant(converted(literal, dtype))
        return operands

    def output(self, declared: ValueInfoProto) -> Value:
        self.emit.origin = declared.name
        self.check_defined(declared.name)
        value = self.values[declared.name]
        if (literal := self.literals.get(declared.name)) is not None:
            value = self.emit.constant(converted(literal, default_type(literal)))
        if value is None:
            raise BlockedError
        # The declared shape is only a hint: shape inference rounds some lengths unlike the runtimes.
        code, actual = declared.type.tensor_type.elem_type, TYPE_CODES[value.dtype]
        if code and code != actual:
            raise ResampleError(
                f"it is declared {type_name(code)}, but the graph computes {type_name(actual)}"
            )
        return value
