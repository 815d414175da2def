"""A graph that knows the live model that it was traced from."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.ops.sources import Param
from resample_ir.support.records import record

if TYPE_CHECKING:
    from resample_ir.frontend.torch.capture.model import LiveModel, Trace


@record(eq=False, repr=False)
class TracedGraph(Graph):
    """Its nodes are those of one trace. Whatever runs it asks `model` for the trace that suits the call."""

    model: "LiveModel" = field(kw_only=True)
    trace: "Trace | None" = field(kw_only=True)  # None in a copy, whose model has yet to be traced
    derivations: tuple[Callable[[Graph], Graph], ...] = ()  # what made it of the trace, such as `vjp`

    @staticmethod
    def of(trace: "Trace", derivations: tuple[Callable[[Graph], Graph], ...] = ()) -> "TracedGraph":
        graph = trace.graph
        for derive in derivations:
            graph = derive(graph)
        return TracedGraph(**_parts(graph), model=trace.model, trace=trace, derivations=derivations)

    def retraced(self, trace: "Trace") -> "TracedGraph":
        is_same = self.trace is not None and trace.graph is self.trace.graph
        return self if is_same else TracedGraph.of(trace, self.derivations)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, tuple(_parts(as_it_stands(self)).values())

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        copied = set(memo)
        try:
            model = copy.deepcopy(self.model, memo)
        except Exception:  # nothing else can hold a copy of the model then, so a snapshot is as good
            for half_made in memo.keys() - copied:
                del memo[half_made]
            return rewrite(as_it_stands(self), _untied)
        return replace(self, **_parts(rewrite(self, _untied)), model=model, trace=None)


def _untied(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
    return [builder.add(node.op.snapshot())] if isinstance(node.op, Param) else None


def untraced(graph: Graph) -> Graph:
    """The same nodes. Only its params still follow the model."""
    return Graph(**_parts(graph)) if isinstance(graph, TracedGraph) else graph


def as_it_stands(graph: Graph) -> Graph:
    """The same, for the model as it is now."""
    return untraced(graph.retraced(graph.model.current_trace()) if isinstance(graph, TracedGraph) else graph)


def _parts(graph: Graph) -> dict[str, Any]:
    return {part.name: getattr(graph, part.name) for part in fields(Graph)}
