"""Turning groups of nodes into `kernel` nodes."""

from dataclasses import replace

from resample_ir.ir.graph import NO_ORIGIN, Builder, Graph, Node, Value
from resample_ir.ir.ops.adjoints import Splat
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel, body_of
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import View, element_count
from resample_ir.ir.types import Shape

_MOST_SMALL = 16  # elements in a 4x4 matrix


def is_small(shape: Shape) -> bool:
    """Whether it is no larger than a batch of matrices."""
    count = element_count(shape[1:] if len(shape) > 1 else shape)
    return isinstance(count, int) and count <= _MOST_SMALL


def is_prelude(node: Node) -> bool:
    """Whether a kernel only does maths on small tensors."""
    computing = (inner for inner in body_of(node).nodes if not isinstance(inner.op, View))
    values = [*node.results, *(value for inner in computing for value in inner.operands)]
    resamples = any(isinstance(inner.op, Separable | Sampler | Splat) for inner in body_of(node).nodes)
    return all(is_small(value.shape) for value in values) and not resamples


def passes_over_memory(graph: Graph) -> tuple[Node, ...]:
    """The kernels of a graph without cases, but for preludes."""
    kernels = (node for node in graph.nodes if isinstance(node.op, Kernel))
    return tuple(node for node in kernels if {*node.results} & {*graph.outputs} or not is_prelude(node))


def outline(graph: Graph, roots: dict[Node, tuple[list[Node], int | None]]) -> Graph:
    """`roots` gives each kernel's nodes, in order, and the loop axis that it reduces along."""
    builder = Builder()
    builder.inputs = list(graph.inputs)
    new: dict[Value, Value] = {value: value for value in graph.inputs}
    inlined = {node for nodes, _ in roots.values() for node in nodes}
    literals = {
        node.result: node
        for node in graph.nodes
        if isinstance(node.op, Constant) and node.op.value.array.size == 1
    }

    def add_kernel(nodes: list[Node], reduces: int | None, result: Value) -> Value:
        body, operands = _body(nodes, result, literals)
        named = [node for node in nodes if isinstance(node.op, Separable | Sampler)] or nodes[-1:]
        builder.origin = named[0].origin if named else NO_ORIGIN
        return builder.add(Kernel(body, reduces), *(new[operand] for operand in operands))

    for node in graph.nodes:
        if node in roots:
            new[node.result] = add_kernel(*roots[node], node.result)
        elif node not in inlined:
            builder.origin = node.origin
            results = builder.add_node(node.op, *(new[operand] for operand in node.operands)).results
            new.update(zip(node.results, results, strict=True))

    # Each output is written by a kernel or an extern of its own, so that it shares memory with nothing.
    unclaimed, outputs = {node.result for node in roots}, []
    unclaimed.update(x for node in graph.nodes if isinstance(node.op, Extern) for x in node.results)
    for output in graph.outputs:
        outputs.append(new[output] if output in unclaimed else add_kernel([], None, output))
        unclaimed.discard(output)
    return replace(graph, nodes=tuple(builder.nodes), outputs=tuple(outputs))


def _body(nodes: list[Node], result: Value, literals: dict[Value, Node]) -> tuple[Graph, list[Value]]:
    """A graph of `nodes`, and the outer values that are its inputs. Scalar constants are copied in."""
    builder = Builder()
    inner: dict[Value, Value] = {}
    operands: list[Value] = []

    def use(value: Value) -> Value:
        if value not in inner and value in literals:
            builder.origin = literals[value].origin
            inner[value] = builder.add(literals[value].op)
        elif value not in inner:
            inner[value] = builder.input(str(len(operands)), value.type)
            operands.append(value)
        return inner[value]

    for node in nodes:
        arguments = [use(operand) for operand in node.operands]
        builder.origin = node.origin
        inner[node.result] = builder.add(node.op, *arguments)
    output = use(result)
    return builder.finish("body", [output]), operands
