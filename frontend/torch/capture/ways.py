"""Tracing each way through a model's branches on sizes, and joining the traces into one graph.

A trace comes with the conditions that it assumes. The next one is made at sizes that no trace so far takes.
Whichever conditions the choice between them leaves open stay as requirements, so a way that is missed is
refused, and never served by another's trace.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from resample_ir.frontend.common.requirements import without_idle_requirements
from resample_ir.frontend.torch.capture.rehearsal import EagerError
from resample_ir.frontend.torch.capture.samples import Mask, Samples
from resample_ir.frontend.torch.capture.tiny import Lengths
from resample_ir.frontend.tracing.branches import Case, branched, one_graph
from resample_ir.ir.attributes import substituted
from resample_ir.ir.cases import shared_inputs
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Call, Condition, Expr, Symbol, equal, negation, substitute
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.inequalities import OPPOSITES
from resample_ir.ir.ops.cases import Cases
from resample_ir.ir.ops.extern import has_externs
from resample_ir.ir.ops.sources import Require
from resample_ir.support.errors import ResampleError

MOST_WAYS = 64
_TRIES_IN_EAGER = 4  # a model that fails at some sizes may take the same branch at others


class Way(NamedTuple):
    graph: Graph
    # The graph, with requirements against the lengths of 0 and 1 at which it is not the model. It is given
    # the lengths at which to try each of those.
    probed: Callable[[Graph, Callable[[Lengths], Lengths | None]], Graph]


def on_inputs_of(interface: Graph, graph: Graph) -> Graph:
    """`graph` in the symbols of `interface`. What it assumes of their lengths becomes its requirements."""
    pairs = list(zip(interface.inputs, graph.inputs, strict=True))
    lengths = [pair for ours, theirs in pairs for pair in zip(ours.shape, theirs.shape, strict=True)]
    renamed: dict[Expr, Any] = {theirs: ours for ours, theirs in lengths[::-1] if isinstance(theirs, Symbol)}
    emit, new = Emitter(), dict[Value, Value]()
    emit.inputs = list(interface.inputs)
    emit.nodes = [replace(x, op=substituted(x.op, renamed)) for x in graph.nodes if _is_assumption(x)]
    for ours, theirs in lengths:
        length = substitute(theirs, renamed)
        emit.require(equal(ours, length), f"the model was traced for sizes with {ours} == {length}")
    for value, given in pairs:
        new[given] = emit.reshape(value, substituted(given.type, renamed).shape)
    for node in (node for node in graph.nodes if not _is_assumption(node)):
        emit.origin = node.origin
        results = emit.add_node(substituted(node.op, renamed), *(new[x] for x in node.operands)).results
        new.update(zip(node.results, results, strict=True))
    outputs = tuple(new[x] for x in graph.outputs)
    return replace(graph, inputs=interface.inputs, nodes=tuple(emit.nodes), outputs=outputs)


def _is_assumption(node: Node) -> bool:
    """The requirement of an operator has an origin, and says where the model itself fails."""
    return isinstance(node.op, Require) and not node.origin


def _assumed(graph: Graph) -> list[Any]:
    return [x.op.that for x in graph.nodes if isinstance(x.op, Require) and _is_assumption(x)]


def _opposite(condition: Expr) -> Any:
    match condition:
        case Call("==" | "!=" as test, operands):
            return Call(OPPOSITES[test], operands)
        case Call("<" | "<=" as test, operands):
            return Call(OPPOSITES[test], operands[::-1])
    return negation(condition)


class Ways:
    """`interface` has the inputs and their ranges. `trace` gives the way that some lengths take."""

    def __init__(self, interface: Graph, example: Lengths, first: Way, trace: Callable[[Lengths], Way]):
        self._interface, self._example, self._trace = interface, example, trace
        self._ways = [first]
        self._failures: dict[tuple[Any, ...], str] = {}  # by the conditions that lead to each
        self._tries: Counter[tuple[Any, ...]] = Counter()
        self._tried: list[Lengths] = []
        self._samples = self._sampled()

    def graph(self) -> Graph:
        while len(remaining := np.flatnonzero(self._unexplored())):
            self._explore(remaining)
        graphs = [way.probed(self._explained(way.graph), self._lengths_for(way.graph)) for way in self._ways]
        graph = one_graph(self._cases(graphs, self._allowed(), frozenset()))
        ranges = (x for x in self._interface.nodes if isinstance(x.op, Require))
        return without_idle_requirements(replace(graph, nodes=(*ranges, *graph.nodes)))

    def _sampled(self) -> Samples:
        conditions = [
            x for graph in (*(way.graph for way in self._ways), self._interface) for x in _assumed(graph)
        ]
        return Samples(self._example, [x.shape for x in self._interface.inputs], conditions)

    def _allowed(self) -> Mask:
        return self._samples.where(_assumed(self._interface))

    def _unexplored(self) -> Mask:
        known = [*(_assumed(way.graph) for way in self._ways), *self._failures]
        known += ([equal(*pair) for pair in lengths.items()] for lengths in self._tried)
        return self._allowed() & ~reduce(np.logical_or, map(self._samples.where, known))

    def _explore(self, remaining: Any) -> None:
        turn = self._turn_to(remaining[0])
        alike = remaining[self._samples.where(turn)[remaining]]
        lengths = self._samples.lengths(alike[len(alike) * self._tries[turn] // (4 * _TRIES_IN_EAGER)])
        self._tried.append(lengths)
        try:
            if len(self._ways) >= MOST_WAYS:
                raise ResampleError(f"the model has over {MOST_WAYS} ways through its branches on sizes")
            self._ways.append(self._joinable(self._trace(lengths)))
            self._samples = self._sampled()
        except ResampleError as error:
            self._tries[turn] += 1
            if not isinstance(error, EagerError) or self._tries[turn] == _TRIES_IN_EAGER or len(alike) == 1:
                self._failures[turn] = str(error).partition("\n")[0]

    def _turn_to(self, sample: int) -> tuple[Any, ...]:
        """The conditions of the way that `sample` follows furthest, up to the opposite of one of them."""
        turns = []
        for assumed in (_assumed(way.graph) for way in self._ways):
            count = next(n for n, that in enumerate(assumed) if not self._samples.where([that])[sample])
            turns.append((*assumed[:count], negation(assumed[count])))
        return max(turns, key=len)

    def _joinable(self, way: Way) -> Way:
        graphs, cases = [self._ways[0].graph, way.graph], Cases((True,))
        if has_externs(way.graph):
            raise ResampleError("it needs operators that run in PyTorch")
        shared_inputs(cases, graphs)
        cases.result_types(*(x.type for graph in graphs for x in graph.outputs))
        return way

    def _lengths_for(self, graph: Graph) -> Callable[[Lengths], Lengths | None]:
        """The smallest, since a resize of the shorter side would make a huge image of the example's."""
        assumed = [*_assumed(self._interface), *_assumed(graph)]

        def lengths(probe: Lengths) -> Lengths | None:
            try:
                return self._samples.smallest([substitute(that, probe) for that in assumed], probe)
            except ResampleError:  # as by dividing by zero, so that the graph refuses such a call too
                return None

        return lengths

    def _explained(self, graph: Graph) -> Graph:
        """Each requirement whose other side has failed says why."""
        nodes, held = [], list[Any]()
        for node in graph.nodes:
            if isinstance(op := node.op, Require) and _is_assumption(node):
                if cause := self._failures.get((*held, negation(op.that))):
                    node = replace(node, op=replace(op, message=f"{op.message}; on its other side, {cause}"))
                held.append(op.that)
            nodes.append(node)
        return replace(graph, nodes=tuple(nodes))

    def _cases(self, graphs: Sequence[Graph], within: Mask, given: frozenset[Condition]) -> list[Case]:
        """For the samples `within`, at which the `given` conditions hold."""
        masks = [self._samples.where(_assumed(graph)) & within for graph in graphs]
        graphs = [graph for graph, mask in zip(graphs, masks, strict=True) if mask.any()] or graphs
        served, first = reduce(np.logical_or, masks), graphs[0]
        for that in _assumed(first):
            if (served & ~(holds := self._samples.where([that]))).any():
                if_true = self._cases(graphs, within & holds, given | {that})
                return branched(
                    that, if_true, self._cases(graphs, within & ~holds, given | {_opposite(that)})
                )
        nodes = (x for x in first.nodes if not (isinstance(x.op, Require) and x.op.that in given))
        return [Case(True, replace(first, nodes=tuple(nodes)))]
