"""Which of a model's nodes stay with its framework, when some of them have to.

Resampling is always ours. *Glue*, which either side could run, is ours only where it fuses into resampling,
or is shape or coordinate arithmetic. So a convolution keeps its activation.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import TypeVar

from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.extern import Extern, has_externs
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Cast
from resample_ir.ir.ops.sample import Gather, Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import Reshape, View

Key = TypeVar("Key", bound=Hashable)


def is_resampling(op: Op) -> bool:
    """Indexing by data is glue. An unpooling is told from other scatters by its operator's name."""
    return isinstance(op, Separable | Sampler) and not isinstance(op, Gather)


class _Part:
    """The IR nodes that one of the model's nodes became."""

    def __init__(self, nodes: Sequence[Node], resamples: bool) -> None:
        self.results = {result for node in nodes for result in node.results}
        self.operands = {operand for node in nodes for operand in node.operands} - self.results
        self.users: set[_Part | None] = set()  # None stands for the caller
        self.foreign = any(isinstance(node.op, Extern) for node in nodes)
        self.resamples = resamples or any(is_resampling(node.op) for node in nodes)
        self.only_moves = all(isinstance(node.op, View | Cast | Pad) for node in nodes)
        self.ends_kernel = any(
            isinstance(node.op, Reshape) and node.op.splits(node.operands[0].type) is None for node in nodes
        )


def hosted(
    graph: Graph, converted: Mapping[Key, Sequence[Node]], resampling: Container[Key] = ()
) -> set[Key]:
    """The model's nodes that its framework should run: none, unless `graph` holds an `extern`.

    `converted` has the nodes of `graph` that each of them became, in execution order. `resampling` are
    ours whatever they became, as a pixel shuffle becomes views.
    """
    if not has_externs(graph):
        return set()
    parts = {key: _Part(nodes, key in resampling) for key, nodes in converted.items() if nodes}
    users: dict[Value, set[_Part | None]] = defaultdict(set, {output: {None} for output in graph.outputs})
    for part in parts.values():
        for operand in part.operands:
            users[operand].add(part)
    for part in parts.values():
        part.users.update(*(users[result] for result in part.results))
    data, coordinates = data_values(graph), _coordinates(graph)
    ours: set[_Part | None] = set()
    open_ended: set[Value] = set()  # what a kernel could go on from
    from_host: set[Value] = set()  # what the framework makes, and the glue after it
    for part in parts.values():
        fuses = any(users[operand] == {part} for operand in part.operands & open_ended)
        if not part.foreign and (part.resamples or fuses):
            ours.add(part)
            open_ended |= part.results if part.resamples or not part.ends_kernel else set()
        elif not part.foreign and data.isdisjoint(part.results):
            ours.add(part)
        elif part.foreign or not from_host.isdisjoint(part.operands):
            from_host |= part.results
    for part in reversed(parts.values()):
        cheap = (
            part.only_moves or from_host.isdisjoint(part.results) or not coordinates.isdisjoint(part.results)
        )
        if not part.foreign and cheap and part.users <= ours:
            ours.add(part)
    return {key for key, part in parts.items() if part not in ours}


def data_values(graph: Graph) -> set[Value]:
    """The values that are neither constant nor made from shapes."""
    data: set[Value] = set(graph.inputs)
    for node in graph.nodes:
        if isinstance(node.op, Param | Extern) or not data.isdisjoint(node.operands):
            data.update(node.results)
    return data


def _coordinates(graph: Graph) -> set[Value]:
    """The values that glue alone turns into the positions of samples."""
    coordinates: set[Value] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, Sampler):
            coordinates.update(node.operands[1:])
        elif not (isinstance(node.op, Extern | Separable) or coordinates.isdisjoint(node.results)):
            coordinates.update(node.operands)
    return coordinates
