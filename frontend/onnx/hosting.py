"""Giving glue back to onnxruntime, in a model of which it has to run a part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx import NodeProto

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.common.payoff import ONNXRUNTIME
from resample_ir.frontend.common.pruning import without_dead_nodes
from resample_ir.frontend.common.regions import data_values, hosted
from resample_ir.frontend.onnx import quantization
from resample_ir.frontend.onnx.externs import as_extern, given
from resample_ir.frontend.onnx.inference import known_elements
from resample_ir.frontend.onnx.operators import RESAMPLING, Opsets, standard_name
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.ir.graph import Graph, Node, Origin, Value
from resample_ir.ir.ops.extern import Extern, found_lengths, needed_symbols
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.sources import Constant, Param, Require
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.tables.recipes import Edge
from resample_ir.ir.types import DType

# For the other types, onnxruntime lacks many of the ops that we have.
_USUAL_TYPES = {DType.F32, DType.F16, DType.I64, DType.I32, DType.BOOL}
_BYTES = {DType.U8, DType.I8}
_MOVES = "Cast Concat Expand Flatten Gather MaxPool Reshape Slice Split Squeeze Transpose Unsqueeze"
_MORE_TYPES = {
    **dict.fromkeys(_MOVES.split(), _BYTES),
    **dict.fromkeys(quantization.CONVERTERS, _BYTES | {DType.U16, DType.I16}),
}
# What prepares weights. None of these is random.
_FOLDED = CONVERTERS.keys()


@dataclass(frozen=True, eq=False)
class Conversion:
    """One of the model's nodes, and the `nodes` that it became."""

    proto: NodeProto
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    nodes: Sequence[Node]

    @property
    def resamples(self) -> bool:
        return standard_name(self.proto) in RESAMPLING

    @property
    def can_be_hosted(self) -> bool:
        """Whether it is ours so far, and onnxruntime could run it as well."""
        made = {x for node in self.nodes if not isinstance(node.op, Extern) for x in node.results}
        return (
            self.proto.op_type not in ("Constant", *OWN_OPS)
            and made.issuperset(self.results)
            and len(set(self.results)) == len(given(self.proto.output))
            and (_USUAL_TYPES | _MORE_TYPES.get(standard_name(self.proto), set())).issuperset(
                x.dtype for x in (*self.operands, *self.results)
            )
        )

    @property
    def is_common(self) -> bool:
        """Whether it resamples in a form that onnxruntime is known to run, and by the specification."""
        return (
            self.can_be_hosted
            and self.operands[0].dtype is DType.F32
            and self.operands[0].rank == 4
            and all(map(_is_plain, self.nodes))
        )

    @property
    def is_extern(self) -> bool:
        return any(isinstance(node.op, Extern) for node in self.nodes)

    @property
    def is_glue(self) -> bool:
        return self.can_be_hosted and not self.resamples

    def as_extern(self, opsets: Opsets, cause: str) -> Node:
        op = as_extern(self.proto, opsets, [result.type for result in self.results], cause)
        return Node(op, self.operands, self.results, self.nodes[0].origin)


def with_glue_hosted(
    graph: Graph, conversions: Sequence[Conversion], elements: Elements, opsets: Opsets
) -> Graph:
    """`graph`, with an extern in place of each conversion that onnxruntime should run after all."""
    resampling = {x for x in conversions if x.resamples}
    needed = without_dead_nodes(graph)
    live = set(needed.nodes)
    units = _units(conversions)
    converted = {
        x: [node for part in unit for node in part.nodes if node in live] for x, unit in units.items()
    }
    causes = hosted(needed, converted, ONNXRUNTIME, resampling, {x for x in resampling if not x.is_common})
    heads = (x for x in causes if x.can_be_hosted or x.is_extern)
    glue = {part for x in heads for part in units[x] if part.can_be_hosted}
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
            replacements[conversion.nodes[-1]] = [conversion.as_extern(opsets, causes.get(conversion, ""))]
    nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]
    return replace(graph, nodes=tuple(nodes))


def _is_plain(node: Node) -> bool:
    match op := node.op:
        case Interpolate():
            # onnxruntime copies an image whose size stays, whatever the scale.
            grows_or_shrinks = node.result.shape != node.operands[0].shape
            is_spatial = all(x.axis > 1 and not x.roi for x in op.axes)
            return grows_or_shrinks and is_spatial and not op.antialias and op.edge is Edge.CLAMP
        case Pool():
            return all(map(_is_plain_window, op.axes))
    return True


def _is_plain_window(window: Window) -> bool:
    """onnxruntime pads a dilated one otherwise, and refuses a pad that is negative or as long as it."""
    if (taps := window.taps) is None:
        return True
    # A pad that varies is SAME padding, which is negative only if the windows leave gaps.
    pads = (window.before, window.after)
    return window.dilation == 1 and all(
        0 <= x < taps if isinstance(x, int) else window.stride <= taps for x in pads
    )


def _units(conversions: Sequence[Conversion]) -> dict[Conversion, list[Conversion]]:
    """Each conversion, amid those that dequantize its operands and quantize its results.

    They go to one side together: onnxruntime makes one int8 kernel of them, and so do we. Each
    DequantizeLinear has been converted for a single reader.
    """
    units: dict[Conversion, list[Conversion]] = {}
    makers: dict[Value, Conversion] = {}

    def is_ours(conversion: Conversion, name: str) -> bool:
        return standard_name(conversion.proto) == name and not conversion.is_extern

    for conversion in conversions:
        sources = [makers[x] for x in dict.fromkeys(conversion.operands) if x in makers]
        before = [x for x in sources if is_ours(x, "DequantizeLinear") and x in units]
        maker = makers.get(conversion.operands[0]) if is_ours(conversion, "QuantizeLinear") else None
        if maker in units and maker.operands and not before:
            units[maker].append(conversion)
        else:
            units[conversion] = [*(part for x in before for part in units.pop(x)), conversion]
        makers.update(dict.fromkeys(conversion.results, conversion))
    return units


def with_contiguous_borders(graph: Graph) -> Graph:
    """`graph`, with kernels that write in C order what the caller or onnxruntime reads."""
    externs = [node for node in graph.nodes if isinstance(node.op, Extern)]
    handed_over = {x for node in externs for x in node.operands} & data_values(graph)
    ordered = {x: x for node in externs for x in node.results} | {x: x for x in graph.inputs if x.is_opaque}
    nodes: list[Node] = []

    def contiguous(value: Value, origin: Origin) -> Value:
        nodes.append(Node(Contiguous(), (value,), (Value(value.type),), origin))
        return nodes[-1].result

    for node in graph.nodes:
        # Our own nodes read the ordered value too, so that it is stored only once.
        nodes.append(replace(node, operands=tuple(ordered.get(x, x) for x in node.operands)))
        for result in node.results if node.operands else ():
            if result in handed_over and result not in ordered:
                ordered[result] = contiguous(result, node.origin)
    named = zip(graph.outputs, graph.output_names, strict=True)
    outputs = tuple(ordered.get(x) or contiguous(x, Origin(name)) for x, name in named)
    return replace(graph, nodes=tuple(nodes), outputs=outputs)


def with_inline_externs(graph: Graph) -> Graph:
    """`graph`, such that no border comes between a node and what prepares its weights or dequantizes for it.

    onnxruntime would otherwise get them as inputs, which it can neither prepack nor fuse into int8 kernels.
    """
    constant, nodes = set[Value](), []
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Constant | Param):
            constant.add(node.result)
        elif isinstance(op, Extern):
            is_constant = op.operator in _FOLDED and constant.issuperset(node.operands)
            constant.update(node.results if is_constant else ())
            if is_constant or op.operator.endswith("DequantizeLinear"):
                node = replace(node, op=replace(op, inline=True))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _late(graph: Graph) -> set[Node | Value]:
    """The nodes, and their results, that depend on a length which is found only as an extern runs."""
    found, late = found_lengths(graph).keys(), set[Node | Value]()
    for node in graph.nodes if found else ():
        if not (late.isdisjoint(node.operands) and found.isdisjoint(needed_symbols(node))):
            late.update([node, *node.results])
    return late
