"""The checks that hold for every graph, after every pass."""

import math
from collections import Counter

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import RESERVED_NAMES, Element, Expr, Symbol, check_digits, variables
from resample_ir.ir.graph import Graph, Node, Stage, Value, result_types
from resample_ir.ir.ops.cases import Cases
from resample_ir.ir.ops.extern import Extern, found_lengths, has_externs
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import check_permutation
from resample_ir.ir.text.names import is_word, quote
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located


def verify(graph: Graph) -> None:
    if graph.stage is Stage.IMPORT:  # passes may add nodes
        check_node_count(len(graph.nodes))
        _verify_lengths(graph)
    _verify_interface(graph)
    _verify_nodes(graph)
    symbols = {dim for value in graph.inputs for dim in value.shape if isinstance(dim, Symbol)}
    counts = {value.name: math.prod(value.type.sizes) for value in graph.inputs if value.type.is_fixed}

    def verify_variables(expr: Expr, may_read_inputs: bool) -> None:
        for x in variables(expr):
            if isinstance(x, Element):
                if not (may_read_inputs and 0 <= x.index < counts.get(x.input, 0)):
                    raise ResampleError(f"{x} is not an element of an input with a fixed shape")
            elif x not in symbols:
                raise ResampleError(f'"{x}" is not the length of any input axis')

    for value in graph.inputs:
        with located(f"input {quote(value.name)}"):
            for expr in expressions(value.type):
                verify_variables(expr, may_read_inputs=False)
    symbols.update(found_lengths(graph))
    for node in graph.walk():
        with located(node.place):
            _verify_stage(node, graph.stage)
            if isinstance(node.op, Cases):
                _verify_cases(node, graph)
            for expr in expressions(node.op):
                verify_variables(expr, may_read_inputs=True)


def check_node_count(count: int) -> None:
    """A reader asks as soon as it can count, since building the nodes takes far longer."""
    limits.NODES.check(count, "the graph has {} nodes")


def verify_grouping(graph: Graph) -> None:
    """What holds once stage fuse is complete, and so for its text, but not yet between its passes."""
    if graph.stage not in (Stage.FUSE, Stage.TILE):
        return
    for node in graph.nodes:
        with located(node.place):
            if isinstance(node.op, Kernel):
                limits.EXPRESSION_DEPTH.check(_depth(node.op.body), "its body is a chain of {} nodes")
            elif node.operands and not isinstance(node.op, Extern | Cases):
                raise ResampleError(
                    f"at stage {graph.stage} it must be in a kernel; put it in one, or edit an earlier stage"
                )


def _depth(body: Graph) -> int:
    depths: dict[Value, int] = dict.fromkeys(body.inputs, 0)
    for node in body.nodes:
        depths.update(dict.fromkeys(node.results, 1 + max((depths[x] for x in node.operands), default=0)))
    return max(depths[output] for output in body.outputs)


def _verify_lengths(graph: Graph) -> None:
    """Each must be a number that the text form can hold."""
    shapes = [(f"input {quote(x.name)}", (*x.shape, *(x.example or ()))) for x in graph.inputs]
    shapes += [(node.place, x.shape) for node in graph.nodes for x in node.results]
    for place, shape in shapes:
        with located(place):
            for length in shape:
                check_digits(length)


def _verify_interface(graph: Graph) -> None:
    names = [value.name for value in graph.inputs]
    names += [node.op.key for node in graph.nodes if isinstance(node.op, Param)]
    if len(set(names)) != len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise ResampleError(f"two inputs or params are named {quote(repeated)}")
    if not graph.outputs:
        raise ResampleError("the graph returns nothing")
    if len(graph.output_names) not in (0, len(graph.outputs)):
        raise ResampleError("name every output or none")
    for value in graph.inputs:
        with located(f"input {quote(value.name)}"):
            for dim in value.shape:
                if isinstance(dim, Symbol) and (dim.name in RESERVED_NAMES or not is_word(dim.name)):
                    raise ResampleError(f"{quote(dim.name)} cannot name a dimension")
            if value.order is not None:
                check_permutation(value.order, value.rank)
            if value.example is not None and (
                len(value.example) != value.rank or min(value.example, default=0) < 0
            ):
                raise ResampleError(f"the example must be a shape of rank {value.rank}")
            if value.usual is not None and len(value.usual) != value.rank:
                raise ResampleError(f"the usual shape must have rank {value.rank}")


def _verify_nodes(graph: Graph) -> None:
    defined: set[Value] = set(graph.inputs)
    for node in graph.nodes:
        with located(node.place):
            if not defined.issuperset(node.operands):
                raise ResampleError("an operand is used before it is defined")
            if not isinstance(node.op, Extern) and any(x.is_opaque for x in node.operands):
                raise ResampleError("only an extern can read an opaque value")
            if not defined.isdisjoint(node.results):
                raise ResampleError("a result is defined twice")
            if result_types(node.op, node.operands) != tuple(result.type for result in node.results):
                raise ResampleError("a result does not have the type that the op gives")
            if isinstance(node.op, Kernel):
                _verify_nodes(node.op.body)
        defined.update(node.results)
    if not defined.issuperset(graph.outputs):
        raise ResampleError("an output is never defined")


def _verify_cases(node: Node, graph: Graph) -> None:
    if node is not graph.nodes[-1] or node.results != graph.outputs:
        raise ResampleError("it must be the last node, and the graph must return just its results")
    if has_externs(graph):
        raise ResampleError("a graph with cases cannot have an extern")


def _verify_stage(node: Node, stage: Stage) -> None:
    op = node.op
    if not isinstance(op, Kernel):
        return
    if stage in (Stage.IMPORT, Stage.SIMPLIFY):
        raise ResampleError(f"there are no kernels at stage {stage}")
    if stage is Stage.FUSE and (op.schedules or op.layout is not None or op.slot is not None):
        raise ResampleError("layout, slot and schedules belong to stage tile")
