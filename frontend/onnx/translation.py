"""What one ONNX node becomes: the nodes that its converter emits, or else an extern for onnxruntime."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto, defs, helper

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.onnx.contrib import ADOPTED
from resample_ir.frontend.onnx.externs import as_extern, as_node
from resample_ir.frontend.onnx.hosting import Conversion, with_glue_hosted
from resample_ir.frontend.onnx.inference import ResultTypes
from resample_ir.frontend.onnx.legacy import upgraded
from resample_ir.frontend.onnx.node import BlockedError, Converter, NotCompiledError, OnnxNode
from resample_ir.frontend.onnx.opaque import as_opaque, description
from resample_ir.frontend.onnx.operators import (
    RESAMPLING,
    Opsets,
    domain_of,
    full_name,
    schema_of,
    standard_name,
    version_of,
)
from resample_ir.frontend.onnx.ordering import upstream_of
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.same_padding import padded_beforehand
from resample_ir.frontend.onnx.schemas import OLDEST_OPSET, find_schema, schema_problems
from resample_ir.frontend.onnx.settling import Settler
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Symbol, terms
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.extern import NO_CONVERTER, symbols
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.views import View
from resample_ir.ir.types import Opaque, TensorType
from resample_ir.support.errors import ResampleError

_MOST_GLUE_TERMS = 64  # in a length. Glue with a longer one is left to onnxruntime, and gets a symbol
_MOST_TERMS = 400  # the same for any node, even at the price of splitting the model
_NEED_AN_ELEMENT = ("ReduceMax", "ReduceMean", "ReduceMin", "Softmax")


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


class Definition(NamedTuple):
    """What an op has, and the opset to read that in."""

    converter: Converter | None
    schema: defs.OpSchema | None
    opset: int


class Translator:
    """`symbol` gives the symbol for a key, with a name like the one asked for."""

    def __init__(self, graph: GraphProto, opsets: Opsets, symbol: Callable[[Hashable, str], Symbol]) -> None:
        self.emit = _Emitter()
        self.elements = Elements(self.emit)
        self.stated_opsets, self.opsets = opsets, {**opsets, "": max(opsets[""], OLDEST_OPSET)}
        self.conversions: list[Conversion] = []
        self.is_split = False
        self.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        self.before_resampling = upstream_of(graph.node, lambda node: standard_name(node) in RESAMPLING)
        # onnxruntime does not hold a model to its declarations, so they are relied on only where it pays.
        trusted = {name: type for name, type in self.declared.items() if name in self.before_resampling}
        self.result_types = ResultTypes(self.opsets, self.elements, trusted, symbol)
        self.settler = Settler(self.emit, self.elements, self.add_helper, self.result_types.new_length)

    def definition(self, node: NodeProto) -> Definition:
        """That of the op of `node`, which is refused unless it fits."""
        name, opset = full_name(node), version_of(domain_of(node), self.stated_opsets)
        if name in OWN_OPS:
            found = Definition(*OWN_OPS[name], opset)
        elif name in ADOPTED:
            found = Definition(
                CONVERTERS[node.op_type], find_schema(node.op_type, ADOPTED[name]), ADOPTED[name]
            )
        else:
            found = Definition(CONVERTERS.get(name), schema_of(node, self.stated_opsets), opset)
        if found.schema:
            _check_node(node, found.schema, found.opset)
        return found

    def results(
        self,
        proto: NodeProto,
        definition: Definition,
        inputs: Sequence[Value | None],
        outer: Sequence[Value | None],
    ) -> Sequence[Value]:
        """`outer` are the values that its bodies capture. None was omitted, or has been refused."""
        converter, schema, opset = definition
        if schema and not schema.domain and opset < OLDEST_OPSET and proto.op_type not in OWN_OPS:
            proto, inputs = upgraded(self.emit, proto, schema, inputs)
            schema, opset = find_schema(proto.op_type, OLDEST_OPSET), OLDEST_OPSET
            _check_node(proto, schema, opset)
        inputs = self.settler.operands(proto, inputs) if schema else inputs
        first, results, cause = len(self.emit.nodes), tuple[Value, ...](), NO_CONVERTER
        if converter and schema:
            node = OnnxNode(proto, schema, opset, inputs, self.elements)
            results, cause = self.converted(node, converter, inputs)
        operands = tuple(filter(None, (*inputs, *outer)))
        if len(operands) < len(list(filter(None, proto.input))) + len(outer):
            raise BlockedError
        conversion = Conversion(proto, operands, results, self.emit.nodes[first:])
        cause = cause or self.open_rank(conversion) or self.empty_reduction(conversion)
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

    def foreign_constant(self, tensor: TensorProto | SparseTensorProto) -> Value:
        """One that only onnxruntime can read."""
        if isinstance(tensor, TensorProto):
            node = helper.make_node("Constant", [], ["y"], value=tensor)
            type = as_opaque(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            return self.add_helper(node, [], type, f"it has {description(type)}")
        node = helper.make_node("Constant", [], ["y"], sparse_value=tensor)
        _check_node(node, find_schema("Constant", self.opsets[""]), self.opsets[""])
        return self.add_helper(node, [], self.result_types.of(node, [])[0], "it is a sparse tensor")

    def with_glue_hosted(self, graph: Graph) -> Graph:
        """`graph` is made of all that has been translated."""
        return (
            with_glue_hosted(graph, self.conversions, self.elements, self.opsets) if self.is_split else graph
        )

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

    def empty_reduction(self, conversion: Conversion) -> str:
        """A detector may find no box. A kernel needs an element to reduce, and onnxruntime does not."""
        if conversion.proto.op_type not in _NEED_AN_ELEMENT or not conversion.can_be_hosted:
            return ""
        reduced = (x.operands[0].shape[x.op.axis] for x in conversion.nodes if isinstance(x.op, Reduction))
        found = symbols(tuple(reduced)) - symbols(tuple(x.type for x in self.emit.inputs))
        return "it reduces an axis whose length is data, and may be 0" if found else ""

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
