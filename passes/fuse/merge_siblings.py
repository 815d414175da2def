"""Merging kernels that would each make the same pass over a source into one with several results."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from resample_ir.ir.graph import Builder, Graph, Node, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel, body_of
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.pool import Pool
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import View
from resample_ir.ir.tables.recipes import Combine
from resample_ir.passes.fuse.grouping import MOST_NODES
from resample_ir.passes.simplify.merge_duplicates import merge_duplicates


def merge_siblings(graph: Graph) -> Graph:
    """A max pool's values come with its positions, so one kernel stores both.

    %0 = kernel %x { pool max }
    %1 = kernel %x { pool argmax, add }    =>    %0, %1 = kernel %x { pool max, pool argmax, add }
    """
    nodes, siblings = list(graph.nodes), defaultdict[Hashable, list[Node]](list)
    numbers: dict[Hashable, int] = {}
    for node in graph.nodes:
        if (key := _pass_of(node, numbers)) is not None:
            siblings[key].append(node)
    for kernels in siblings.values():
        fits = sum(bool(x.operands) for kernel in kernels for x in body_of(kernel).nodes) <= MOST_NODES
        if fits and sorted(x.combine for x in _pools(kernels)) == [Combine.ARGMAX, Combine.MAX]:
            first, last = sorted(map(nodes.index, kernels))
            nodes[first : last + 1] = _with_ends_merged(nodes[first : last + 1])
    return replace(graph, nodes=tuple(nodes))


def _pools(kernels: Sequence[Node]) -> list[Pool]:
    return [node.op for kernel in kernels for node in body_of(kernel).nodes if isinstance(node.op, Pool)]


def _pass_of(kernel: Node, numbers: dict[Hashable, int]) -> Hashable | None:
    """What two kernels have in common if they read the same windows of one source at each position.

    That is the source, the windows, and the views and broadcasts from there to the result. `numbers` gives
    one number to all the values that are computed alike, in whichever kernel.
    """
    if not isinstance(kernel.op, Kernel) or len(_pools([kernel])) != 1:
        return None
    body = body_of(kernel)
    names: dict[Value, Hashable] = dict(zip(body.inputs, kernel.operands, strict=True))
    routes: dict[Value, tuple[Hashable, ...]] = {}
    for node in body.nodes:
        op, result = node.op, node.result
        if not isinstance(op, Pool | Pointwise | View | Constant):
            return None
        # The repr tells apart attributes that compare equal, such as 0.0 and -0.0.
        names[result] = numbers.setdefault((op, repr(op), *map(names.get, node.operands)), len(numbers))
        if isinstance(op, Pool):
            routes[result] = names[node.operands[0]], op.axes
        elif (x := next((x for x in node.operands if x in routes), None)) is not None:
            moves = isinstance(op, View) or x.shape != result.shape
            step = (op if isinstance(op, View) else None, result.shape)
            routes[result] = (*routes[x], step) if moves else routes[x]
    return routes.get(body.outputs[0])


def _with_ends_merged(nodes: list[Node]) -> list[Node]:
    """The merged kernel takes the place of the last, and what reads the first moves behind it.

    Nothing changes if the last needs the first, or if that would hold a value back past an extern.
    """
    first, *between, last = nodes
    waiting, before, after = set(first.results), list[Node](), list[Node]()
    for node in between:
        if waiting.isdisjoint(node.operands):
            before.append(node)
        else:
            after.append(node)
            waiting.update(node.results)
    if not waiting.isdisjoint(last.operands) or any(isinstance(node.op, Extern) for node in between):
        return nodes
    return [*before, _merged([first, last]), *after]


def _merged(kernels: Sequence[Node]) -> Node:
    builder, outputs = Builder(), list[Value]()
    operands = tuple(dict.fromkeys(x for kernel in kernels for x in kernel.operands))
    inputs = {x: builder.input(str(number), x.type) for number, x in enumerate(operands)}
    for kernel in kernels:
        body = body_of(kernel)
        new: dict[Value, Value] = {x: inputs[y] for x, y in zip(body.inputs, kernel.operands, strict=True)}
        for node in body.nodes:
            builder.origin = node.origin
            new[node.result] = builder.add(node.op, *(new[x] for x in node.operands))
        outputs += (new[x] for x in body.outputs)
    results = tuple(x for kernel in kernels for x in kernel.results)
    return Node(
        Kernel(merge_duplicates(builder.finish("body", outputs))), operands, results, kernels[0].origin
    )
