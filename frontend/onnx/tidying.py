"""Removing the scaffolding of an import: the nodes that only served to compute attributes."""

from collections.abc import Sequence

from resample_ir.frontend.common.elements import Elements, is_symbolic
from resample_ir.frontend.common.pruning import without_dead_nodes
from resample_ir.frontend.onnx.inference import known_elements
from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Constant, Param, Symbolic
from resample_ir.ir.ops.views import Contiguous, Reshape
from resample_ir.ir.types import Array, Tensor


def tidied(graph: Graph, elements: Elements) -> Graph:
    """`graph` without dead nodes, and with one `symbolic` node for each run of arithmetic on sizes."""
    graph = without_dead_nodes(graph)
    sizes = _sizes_used_as_data(graph, elements)

    def materialize(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        if isinstance(node.op, Param) and node.result in elements.params_read:
            # Its default is part of some shape by now, so a call must not replace it.
            return [builder.add(Constant(node.op.value))]
        if node not in sizes:
            return None
        if not is_symbolic(sizes[node]):
            return [builder.add(Constant(Tensor.of(sizes[node])))]
        scalars = tuple(int(x) if isinstance(x, bool) else x for x in sizes[node].flat)
        vector = builder.add(Symbolic(scalars, node.result.dtype))
        return [vector if node.result.rank == 1 else builder.add(Reshape(node.result.shape), vector)]

    return without_dead_nodes(rewrite(graph, materialize))


def _sizes_used_as_data(graph: Graph, elements: Elements) -> dict[Node, Array]:
    """The nodes that compute from sizes and constants alone, with their elements.

    Constants alone are left for folding, unless an extern reads them.
    """
    constants: set[Value] = set()
    derived: set[Value] = set()
    found = {}
    handed_over = {x for node in graph.nodes if isinstance(node.op, Extern) for x in node.operands}
    for node in graph.nodes:
        if not node.results or isinstance(node.op, Param | Contiguous | Extern):
            continue
        if not isinstance(node.op, Symbolic) and constants.issuperset(node.operands):
            constants.add(node.result)
            if not node.operands or node.result not in handed_over:
                continue
        from_sizes = all(operand in derived or operand in constants for operand in node.operands)
        if from_sizes and (known := known_elements(elements, node.result)) is not None:
            derived.add(node.result)
            found[node] = known
    return found
