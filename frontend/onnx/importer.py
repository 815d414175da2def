"""The walk over an ONNX graph. It goes on after a refusal, so that one error lists them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy

from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    defs,
    helper,
)

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.onnx.contrib import ADOPTED
from resample_ir.frontend.onnx.externs import as_extern, as_node
from resample_ir.frontend.onnx.functions import without_functions
from resample_ir.frontend.onnx.hosting import (
    Conversion,
    with_contiguous_borders,
    with_glue_hosted,
    with_inline_externs,
)
from resample_ir.frontend.onnx.inference import ResultTypes, known_numbers
from resample_ir.frontend.onnx.interface import InputTypes
from resample_ir.frontend.onnx.legacy import upgraded
from resample_ir.frontend.onnx.literals import default_type, operand_type
from resample_ir.frontend.onnx.node import BlockedError, Converter, NotCompiledError, OnnxNode
from resample_ir.frontend.onnx.opaque import as_opaque, description
from resample_ir.frontend.onnx.operators import (
    RESAMPLING,
    Opsets,
    check_opset,
    full_name,
    read_opsets,
    schema_of,
    standard_name,
    version_of,
)
from resample_ir.frontend.onnx.ordering import execution_order, upstream_of
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.same_padding import padded_beforehand
from resample_ir.frontend.onnx.schemas import OLDEST_OPSET, find_schema, schema_problems
from resample_ir.frontend.onnx.settling import Settler
from resample_ir.frontend.onnx.subgraphs import captured, nested_graphs, rename
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.frontend.onnx.tensors import TYPE_CODES, converted, to_array, type_name
from resample_ir.frontend.onnx.tidying import tidied
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import terms
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.extern import NO_CONVERTER
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import View
from resample_ir.ir.text.names import is_identifier, quote
from resample_ir.ir.types import Array, Opaque, Tensor, TensorType
from resample_ir.ir.verifier import check_node_count, verify
from resample_ir.support.errors import ResampleError, located

_MOST_GLUE_TERMS = 64  # in a length. Glue with a longer one is left to onnxruntime, and gets a symbol
_MOST_TERMS = 400  # the same for any node, even at the price of splitting the model


def import_model(
    model: ModelProto, literals: Mapping[str, Array] | None = None, *, names_bind: bool = False
) -> Graph:
    """The graph of `model`. `literals` are further constants, which take the type that each use needs.

    With `names_bind`, the axes that share a name must have one length.
    """
    if not isinstance(model, ModelProto):
        raise ResampleError(f"expected an onnx.ModelProto, not {type(model).__name__}; load takes a path")
    if not model.HasField("graph"):
        raise ResampleError("the model holds no graph")
    check_node_count(sum(len(graph.node) for graph in nested_graphs(model.graph)))
    roots = [model.graph, *(GraphProto(name=x.name, node=x.node) for x in model.functions)]
    names = (name for root in roots for graph in nested_graphs(root) for name in _names(graph))
    if any(isinstance(name, bytes) for name in names):  # how protobuf returns broken text
        raise ResampleError("a name in the graph is not UTF-8, so the model is damaged")
    if not (opsets := read_opsets(model.opset_import)):
        raise ResampleError("opset_import is empty; it must give the version of the model's ops")
    inlined = without_functions(model, opsets)
    check_opset(opsets.setdefault("", OLDEST_OPSET))
    graph = _Importer(inlined, opsets, literals or {}, names_bind).run()
    verify(graph)
    return graph


def _names(graph: GraphProto) -> Iterator[str | bytes]:
    yield graph.name
    yield from (value.name for value in (*graph.input, *graph.output, *graph.initializer))
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    yield from (dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim)
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)


def _check_node(node: NodeProto, schema: defs.OpSchema, opset: int) -> None:
    if problems := list(schema_problems(node, schema, opset)):
        raise ResampleError("\n".join(problems))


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
    def __init__(
        self, graph: GraphProto, opsets: Opsets, literals: Mapping[str, Array], names_bind: bool
    ) -> None:
        self.graph, self.literals, self.stated_opset = graph, literals, opsets[""]
        self.opsets = {**opsets, "": max(self.stated_opset, OLDEST_OPSET)}
        self.emit = _Emitter()
        self.elements = Elements(self.emit)
        self.values: dict[str, Value | None] = dict.fromkeys(literals)  # None: refused, or yet to be typed
        self.computed = {name for node in graph.node for name in node.output}
        self.problems: list[str] = []
        self.conversions: list[Conversion] = []
        self.dequantizers: dict[str, tuple[NodeProto, str]] = {}  # with its origin, by its result
        self.is_split = False
        initialized = {x.name for x in (*graph.initializer, *(x.values for x in graph.sparse_initializer))}
        self.inputs = [value for value in graph.input if value.name not in initialized]
        self.input_types = InputTypes(self.inputs, names_bind)
        self.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        self.before_resampling = upstream_of(graph.node, lambda node: standard_name(node) in RESAMPLING)
        # onnxruntime does not hold a model to its declarations, so they are relied on only where it pays.
        trusted = {name: type for name, type in self.declared.items() if name in self.before_resampling}
        self.result_types = ResultTypes(self.opsets, self.elements, trusted, self.input_types.symbol)
        self.settler = Settler(self.emit, self.elements, self.add_helper, self.result_types.new_length)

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
            graph = with_glue_hosted(graph, self.conversions, self.elements, self.opsets)
        return with_inline_externs(tidied(with_contiguous_borders(graph), self.elements))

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
                type, usual = self.input_types.of(value)
                self.values[value.name] = self.emit.input(value.name, type, usual=usual)

    def add_graph(self, graph: GraphProto) -> None:
        self.add_initializers(graph)
        for index in execution_order(graph.node):
            self.add_node(graph.node[index], index)

    def add_initializers(self, graph: GraphProto) -> None:
        replaceable = {value.name for value in graph.input}
        used = {name for node in graph.node for name in (*node.input, *captured(node))}
        used.update(output.name for output in graph.output)
        for tensor in (*graph.initializer, *graph.sparse_initializer):
            name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
            if name not in used:
                continue
            self.emit.origin = name
            with self.reporting(f"initializer {quote(name)}"):
                self.declare(name)
                if isinstance(tensor, SparseTensorProto) or tensor.data_type not in TYPE_CODES.values():
                    self.values[name] = self.foreign_constant(tensor)
                elif name in replaceable:
                    self.values[name] = self.emit.add(Param(name, Tensor.of(to_array(tensor))))
                else:
                    self.values[name] = self.emit.constant(to_array(tensor))

    def foreign_constant(self, tensor: TensorProto | SparseTensorProto) -> Value:
        """One that only onnxruntime can read."""
        if isinstance(tensor, TensorProto):
            node = helper.make_node("Constant", [], ["y"], value=tensor)
            type = as_opaque(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            return self.add_helper(node, [], type, f"it has {description(type)}")
        node = helper.make_node("Constant", [], ["y"], sparse_value=tensor)
        _check_node(node, find_schema("Constant", self.opsets[""]), self.opsets[""])
        return self.add_helper(node, [], self.result_types.of(node, [])[0], "it is a sparse tensor")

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
            self.dequantize_for(node)
            self.emit.origin = origin
            results = self.convert(node)
            if standard_name(node) == "DequantizeLinear" and node.output[0]:
                self.dequantizers[node.output[0]] = node, origin
            self.values.update(
                (name, value) for name, value in zip(node.output, results, strict=False) if name
            )

    def dequantize_for(self, reader: NodeProto) -> None:
        """Give `reader` a DequantizeLinear of its own, which can go to whichever side it goes to."""
        for name in dict.fromkeys(filter(self.dequantizers.__contains__, reader.input)):
            node, self.emit.origin = self.dequantizers[name]
            (self.values[name],) = self.convert(node)

    def convert(self, proto: NodeProto) -> Sequence[Value]:
        converter, schema, opset = self.definition(proto)
        if schema:
            _check_node(proto, schema, opset)
        inputs = self.operands(proto, schema)
        if schema and not schema.domain and opset < OLDEST_OPSET and proto.op_type not in OWN_OPS:
            proto, inputs = upgraded(self.emit, proto, schema, inputs)
            schema, opset = find_schema(proto.op_type, OLDEST_OPSET), OLDEST_OPSET
            _check_node(proto, schema, opset)
        if full_name(proto) == "If" and (branch := self.chosen_branch(proto, inputs[0])):
            return self.inlined(proto, branch)
        inputs = self.settler.operands(proto, inputs) if schema else inputs
        first, outer = len(self.emit.nodes), captured(proto)
        results, cause = tuple[Value, ...](), NO_CONVERTER
        if converter and schema:
            results, cause = self.converted(
                OnnxNode(proto, schema, opset, inputs, self.elements), converter, inputs
            )
        operands = tuple(filter(None, (*inputs, *map(self.values.get, outer))))
        if len(operands) < len(list(filter(None, proto.input))) + len(outer):
            raise BlockedError
        conversion = Conversion(proto, operands, results, self.emit.nodes[first:])
        cause = cause or self.open_rank(conversion)
        if not (cause or self.has_overgrown(conversion)):
            self.conversions.append(conversion)
            return results
        del self.emit.nodes[first:]
        proto, operands = padded_beforehand(self.emit, proto, operands)
        if cause:
            return self.add_extern(proto, operands, self.extern_types(proto, operands, cause), cause)
        types = [self.result_types.shortened(result.type) for result in results]
        is_glue = self.is_split and not conversion.resamples
        return self.add_extern(proto, operands, types, "" if is_glue else "its lengths have too many terms")

    def definition(self, node: NodeProto) -> tuple[Converter | None, defs.OpSchema | None, int]:
        """The converter and the schema that the op has, and the opset to read them in."""
        name = full_name(node)
        if name in OWN_OPS:
            return *OWN_OPS[name], self.stated_opset
        if name in ADOPTED:
            return CONVERTERS.get(node.op_type), find_schema(node.op_type, ADOPTED[name]), ADOPTED[name]
        opsets = {**self.opsets, "": self.stated_opset}
        schema = schema_of(node, opsets)
        return CONVERTERS.get(name), schema, version_of(schema.domain if schema else "", opsets)

    def converted(
        self, node: OnnxNode, converter: Converter, inputs: Sequence[Value | None]
    ) -> tuple[tuple[Value, ...], str]:
        """The results, or why onnxruntime must run this form of the op. An invalid node is refused."""
        results: Value | Sequence[Value] = ()
        cause = ""
        try:
            if opaque := [x.type for x in inputs if x and isinstance(x.type, Opaque)]:
                raise NotCompiledError(f"it has an operand of {description(opaque[0])}")
            results = converter(self.emit, node)
            if unread := node.unread():
                raise NotCompiledError("\n".join(f"{name} is not supported" for name in unread))
        except _InvalidNodeError:
            raise
        except ResampleError as error:
            # The converters of resampling take all valid forms but a few, so they word what is invalid best.
            is_invalid = node.op_type in RESAMPLING and not isinstance(error, NotCompiledError)
            if is_invalid or node.problems or node.op_type in OWN_OPS:
                node.problems.append(str(error))
            results, cause = (), str(error)
        except BlockedError:
            if not node.problems:
                raise
        if node.problems:
            raise ResampleError("\n".join(node.problems))
        return (results,) if isinstance(results, Value) else tuple(results), cause

    def open_rank(self, conversion: Conversion) -> str:
        """Why a Squeeze without axes cannot count on the lengths that vary never being 1, if it cannot."""
        proto = conversion.proto
        if proto.op_type != "Squeeze" or proto.attribute or len(conversion.operands) > 1:
            return ""
        (result,), name = conversion.results, proto.output[0]
        declared = self.declared[name].tensor_type.shape.dim if name in self.declared else ()
        is_settled = name in self.before_resampling or (not self.is_split and len(declared) == result.rank)
        return "" if is_settled or result.type.is_fixed else "its rank depends on the sizes; give axes"

    def has_overgrown(self, conversion: Conversion) -> bool:
        most = _MOST_GLUE_TERMS if self.is_split and not conversion.resamples else _MOST_TERMS
        inherited = {dim for operand in conversion.operands for dim in operand.shape}
        lengths = {dim for result in conversion.results for dim in result.shape} - inherited
        return any(terms(dim) > most for dim in lengths) and conversion.can_be_hosted

    def extern_types(self, proto: NodeProto, operands: Sequence[Value], cause: str) -> list[TensorType]:
        try:
            return self.result_types.of(proto, operands)
        except ResampleError as error:
            if cause == NO_CONVERTER:
                raise
            raise ResampleError(f"{cause}; nor can onnxruntime run it: {error}") from None

    def add_extern(
        self, proto: NodeProto, operands: Sequence[Value], types: Sequence[TensorType], cause: str
    ) -> tuple[Value, ...]:
        node = self.emit.add_node(as_extern(proto, self.opsets, types, cause), *operands)
        self.conversions.append(Conversion(proto, node.operands, node.results, [node]))
        self.is_split = True
        return node.results

    def add_helper(self, proto: NodeProto, operands: Sequence[Value], type: TensorType, cause: str) -> Value:
        """An extern for a node that the model does not have."""
        as_node(as_extern(proto, self.opsets, ()), proto.input, proto.output)  # which checks it
        return self.add_extern(proto, operands, [type], cause)[0]

    def chosen_branch(self, node: NodeProto, condition: Value | None) -> GraphProto | None:
        """That of an If whose condition is the same in every call, as an exporter's test of a rank is."""
        known = known_numbers(self.elements, condition) if condition and not condition.is_opaque else None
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

    def operands(self, node: NodeProto, schema: defs.OpSchema | None) -> list[Value | None]:
        operands = [self.values.get(name) for name in node.input]
        typed = {position: value for position, value in enumerate(operands) if value and not value.is_opaque}
        for position, name in enumerate(node.input):
            if (literal := self.literals.get(name)) is not None:
                dtype = operand_type(schema, position, literal, typed) if schema else default_type(literal)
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
        if code and code != actual and not value.is_opaque:
            raise ResampleError(
                f"it is declared {type_name(code)}, but the graph computes {type_name(actual)}"
            )
        return value
