"""Which of a model's nodes stay with its framework, when some of them have to.

Resampling is ours where it pays for its borders. *Glue*, which either side could run, is ours only where it
fuses into resampling, or is shape or coordinate arithmetic. So a convolution keeps its activation.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from resample_ir.frontend.common.payoff import Payoff, Rates, is_resampling
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import NO_GAIN, Extern, has_externs
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Cast
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import Reshape, View

Key = TypeVar("Key", bound=Hashable)


class _Part:
    """The IR nodes that one of the model's nodes became."""

    def __init__(self, nodes: Sequence[Node], resamples: bool) -> None:
        self.nodes = nodes
        self.results = {result for node in nodes for result in node.results}
        self.operands = {operand for node in nodes for operand in node.operands} - self.results
        self.users: set[_Part | None] = set()  # None stands for the caller
        self.foreign = any(isinstance(node.op, Extern) for node in nodes)
        self.resamples = resamples or any(is_resampling(node.op) for node in nodes)
        self.only_moves = all(isinstance(node.op, View | Cast | Pad) for node in nodes)
        self.scatters = any(isinstance(node.op, Scatter) for node in nodes)  # one element at a time
        self.ends_kernel = any(
            isinstance(node.op, Reshape) and node.op.splits(node.operands[0].type) is None for node in nodes
        )


def hosted(
    graph: Graph,
    converted: Mapping[Key, Sequence[Node]],
    rates: Rates,
    resampling: Container[Key],
    pinned: Container[Key],
) -> dict[Key, str]:
    """The model's nodes that its framework should run, each with any cause: none, unless it must run some.

    `converted` has the nodes of `graph` that each of them became, in execution order. `resampling` count as
    that whatever they became, as a pixel shuffle becomes views. The `pinned` among them are ours regardless.
    """
    if not has_externs(graph):
        return {}
    parts = {key: _Part(nodes, key in resampling) for key, nodes in converted.items() if nodes}
    users: dict[Value, set[_Part | None]] = defaultdict(set, {output: {None} for output in graph.outputs})
    for part in parts.values():
        for operand in part.operands:
            users[operand].add(part)
    for part in parts.values():
        part.users.update(*(users[result] for result in part.results))
    data, coordinates, payoff = data_values(graph), _coordinates(graph), Payoff(graph, rates)
    staying = {part for key, part in parts.items() if part.resamples and key in pinned}
    losing: set[_Part] = set()
    for island in _islands(parts.values(), _ours(parts.values(), users, data, coordinates), data):
        crossing = _crossing(island)
        if staying.isdisjoint(island) and not payoff.pays([(x.nodes, x.resamples) for x in island], crossing):
            losing.update(part for part in island if part.resamples and not part.foreign)
    for part in losing:
        part.foreign = True
    ours = _ours(parts.values(), users, data, coordinates)
    return {key: NO_GAIN if part in losing else "" for key, part in parts.items() if part not in ours}


def _ours(
    parts: Collection[_Part],
    users: Mapping[Value, set[_Part | None]],
    data: set[Value],
    coordinates: set[Value],
) -> set[_Part | None]:
    """The resampling that is not foreign, and the glue that goes with it."""
    ours: set[_Part | None] = set()
    open_ended: set[Value] = set()  # what a kernel could go on from
    from_host: set[Value] = set()  # what the framework makes, and the glue after it
    for part in parts:
        fuses = not part.scatters and any(users[operand] == {part} for operand in part.operands & open_ended)
        if not part.foreign and (part.resamples or fuses):
            ours.add(part)
            open_ended |= part.results if part.resamples or not part.ends_kernel else set()
        elif not part.foreign and data.isdisjoint(part.results):
            ours.add(part)
        elif part.foreign or not from_host.isdisjoint(part.operands):
            from_host |= part.results
    for part in reversed(list(parts)):
        cheap = (
            part.only_moves or from_host.isdisjoint(part.results) or not coordinates.isdisjoint(part.results)
        )
        if not part.foreign and cheap and part.users <= ours:
            ours.add(part)
    return ours


def _islands(parts: Collection[_Part], ours: set[_Part | None], data: set[Value]) -> Iterator[set[_Part]]:
    """Our parts, in the groups that pass data to one another."""
    neighbours: dict[_Part, set[_Part]] = {x: set() for x in parts if x in ours and x.results & data}
    for part in neighbours:
        for user in part.users:
            if user is not None and user in neighbours:
                neighbours[part].add(user)
                neighbours[user].add(part)
    while neighbours:
        island, pending = set(), [next(iter(neighbours))]
        while pending:
            island.add(part := pending.pop())
            pending += neighbours.pop(part, ())
        yield island


def _crossing(island: set[_Part]) -> set[Value]:
    """What `island` reads from outside, and what the framework reads of it."""
    made = {x for part in island for x in part.results}
    read = {x for part in island for x in part.operands}
    readers = {user for part in island for user in part.users if user and user not in island}
    return (read - made) | {x for user in readers for x in user.operands & made}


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
