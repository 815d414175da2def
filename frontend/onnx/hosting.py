"""Giving glue back to onnxruntime, in a model of which it has to run a part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx import NodeProto

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.common.pruning import without_dead_nodes
from resample_ir.frontend.common.regions import data_values, hosted
from resample_ir.frontend.onnx.externs import RESAMPLING, as_extern, can_host, given
from resample_ir.frontend.onnx.inference import known_elements
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import Extern, found_lengths, needed_symbols
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.types import DType

# For the other types, onnxruntime lacks many of the ops that we have.
_USUAL_TYPES = {DType.F32, DType.F16, DType.I64, DType.I32, DType.BOOL}


@dataclass(frozen=True, eq=False)
class Conversion:
    """One of the model's nodes, and the `nodes` that it became."""

    proto: NodeProto
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    nodes: Sequence[Node]

    @property
    def is_glue(self) -> bool:
        """Whether either side could run it."""
        made = {x for node in self.nodes if not isinstance(node.op, Extern) for x in node.results}
        return (
            can_host(self.proto.op_type)
            and made.issuperset(self.results)
            and len(set(self.results)) == len(given(self.proto.output))
            and _USUAL_TYPES.issuperset(x.dtype for x in (*self.operands, *self.results))
        )

    def as_extern(self, opset: int) -> Node:
        op = as_extern(self.proto, opset, [result.type for result in self.results])
        return Node(op, self.operands, self.results, self.nodes[0].origin)


def with_glue_hosted(
    graph: Graph, conversions: Sequence[Conversion], elements: Elements, opset: int
) -> Graph:
    """`graph`, with an extern in place of each conversion that onnxruntime should run after all."""
    resampling = {x for x in conversions if x.proto.op_type in RESAMPLING}
    needed = without_dead_nodes(graph)
    live = set(needed.nodes)
    converted = {x: [node for node in x.nodes if node in live] for x in conversions}
    glue = {x for x in hosted(needed, converted, resampling) if x.is_glue}
    data, late = data_values(graph), _late(graph)
    read = {x for node in live if isinstance(node.op, Extern) for x in node.operands}
    replacements: dict[Node, list[Node]] = {}
    for conversion in reversed(conversions):
        # What onnxruntime reads of sizes and constants it also computes, unless we can hand it the numbers.
        wanted = (x for x in conversion.results if x in read and x not in data)
        if conversion in glue or (
            conversion.is_glue and any(x in late or known_elements(elements, x) is None for x in wanted)
        ):
            read.update(conversion.operands)
            replacements |= {
                node: [] for node in conversion.nodes if node in late or not isinstance(node.op, Require)
            }
            replacements[conversion.nodes[-1]] = [conversion.as_extern(opset)]
    nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]
    return replace(graph, nodes=tuple(nodes))


def with_contiguous_borders(graph: Graph) -> Graph:
    """`graph`, with kernels that write in C order what the caller or onnxruntime reads."""
    externs = [node for node in graph.nodes if isinstance(node.op, Extern)]
    handed_over = {x for node in externs for x in node.operands} & data_values(graph)
    ordered = {x: x for node in externs for x in node.results}
    nodes: list[Node] = []

    def contiguous(value: Value, origin: str) -> Value:
        nodes.append(Node(Contiguous(), (value,), (Value(value.type),), origin))
        return nodes[-1].result

    for node in graph.nodes:
        # Our own nodes read the ordered value too, so that it is stored only once.
        nodes.append(replace(node, operands=tuple(ordered.get(x, x) for x in node.operands)))
        for result in node.results if node.operands else ():
            if result in handed_over and result not in ordered:
                ordered[result] = contiguous(result, node.origin)
    named = zip(graph.outputs, graph.output_names, strict=True)
    outputs = tuple(ordered.get(x) or contiguous(x, name) for x, name in named)
    return replace(graph, nodes=tuple(nodes), outputs=outputs)


def _late(graph: Graph) -> set[Node | Value]:
    """The nodes, and their results, that depend on a length which is found only as an extern runs."""
    found, late = found_lengths(graph).keys(), set[Node | Value]()
    for node in graph.nodes if found else ():
        if not (late.isdisjoint(node.operands) and found.isdisjoint(needed_symbols(node))):
            late.update([node, *node.results])
    return late
