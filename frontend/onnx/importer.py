"""The walk over an ONNX graph. It goes on after a refusal, so that one error lists them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy

from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto, defs

from resample_ir.frontend.common.requirements import without_idle_requirements
from resample_ir.frontend.onnx.functions import without_functions
from resample_ir.frontend.onnx.hosting import with_contiguous_borders, with_inline_externs
from resample_ir.frontend.onnx.inference import known_numbers
from resample_ir.frontend.onnx.interface import InputTypes
from resample_ir.frontend.onnx.literals import default_type, operand_type
from resample_ir.frontend.onnx.node import BlockedError
from resample_ir.frontend.onnx.operators import Opsets, check_opset, full_name, read_opsets, standard_name
from resample_ir.frontend.onnx.ordering import execution_order
from resample_ir.frontend.onnx.schemas import OLDEST_OPSET
from resample_ir.frontend.onnx.subgraphs import captured, nested_graphs, rename
from resample_ir.frontend.onnx.tensors import TYPE_CODES, converted, to_array, type_name
from resample_ir.frontend.onnx.tidying import tidied
from resample_ir.frontend.onnx.translation import Translator
from resample_ir.ir.graph import Graph, Origin, Value
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.text.names import is_identifier, quote
from resample_ir.ir.types import Array, Tensor
from resample_ir.ir.verifier import check_node_count, verify
from resample_ir.support.errors import ResampleError, located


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
    graph = without_idle_requirements(_Importer(inlined, opsets, literals or {}, names_bind).run())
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


def _without_hints(node: NodeProto) -> NodeProto:
    """ONNX lets a tool leave its notes on any node, in attributes whose names start with two underscores."""
    hints = [index for index, attribute in enumerate(node.attribute) if attribute.name.startswith("__")]
    node = deepcopy(node) if hints else node
    for index in reversed(hints):
        del node.attribute[index]
    return node


class _Importer:
    def __init__(
        self, graph: GraphProto, opsets: Opsets, literals: Mapping[str, Array], names_bind: bool
    ) -> None:
        self.graph, self.literals = graph, literals
        self.values: dict[str, Value | None] = dict.fromkeys(literals)  # None: refused, or yet to be typed
        self.computed = {name for node in graph.node for name in node.output}
        self.problems: list[str] = []
        self.dequantizers: dict[str, tuple[NodeProto, Origin]] = {}  # with its origin, by its result
        initialized = {x.name for x in (*graph.initializer, *(x.values for x in graph.sparse_initializer))}
        self.inputs = [value for value in graph.input if value.name not in initialized]
        self.input_types = InputTypes(self.inputs, names_bind)
        self.translator = Translator(graph, opsets, self.input_types.symbol)
        self.emit, self.elements = self.translator.emit, self.translator.elements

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
        graph = self.translator.with_glue_hosted(self.emit.finish(self.graph.name or "model", outputs, names))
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
            self.emit.origin = Origin(name)
            with self.reporting(f"initializer {quote(name)}"):
                self.declare(name)
                if isinstance(tensor, SparseTensorProto) or tensor.data_type not in TYPE_CODES.values():
                    self.values[name] = self.translator.foreign_constant(tensor)
                elif name in replaceable:
                    self.values[name] = self.emit.add(Param(name, Tensor.of(to_array(tensor))))
                else:
                    self.values[name] = self.emit.constant(to_array(tensor))

    def add_node(self, node: NodeProto, index: int) -> None:
        node = _without_hints(node)
        self.emit.origin = origin = Origin(node.name or next(filter(None, node.output), ""))
        op_type = node.op_type if is_identifier(node.op_type) else quote(node.op_type)
        place = f"node {quote(origin.name) if origin else index} ({op_type})"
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

    def convert(self, node: NodeProto) -> Sequence[Value]:
        definition = self.translator.definition(node)
        inputs = self.operands(node, definition.schema)
        if full_name(node) == "If" and (branch := self.chosen_branch(node, inputs[0])):
            return self.inlined(node, branch)
        return self.translator.results(node, definition, inputs, list(map(self.values.get, captured(node))))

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
        self.emit.origin = Origin(declared.name)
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
