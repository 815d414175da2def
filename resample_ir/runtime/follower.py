"""Keeping up with a live model: each call goes to the trace whose assumptions hold for it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

from resample_ir.frontend.traced import TracedGraph, untraced
from resample_ir.ir.graph import Graph
from resample_ir.runtime.arguments import Signature, as_tuple, returned
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch

if TYPE_CHECKING:
    from resample_ir.frontend.torch.capture.model import Trace

# From a call's positional inputs, its named ones and its `out`, to its results.
Runner: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any], Any], Any]


class Follower:
    """`first` runs the nodes of `graph`, and `new_runner` makes the same for those of another trace."""

    def __init__(self, graph: TracedGraph, first: Runner, new_runner: Callable[[Graph], Runner]) -> None:
        self.graph, self._signature, self._new_runner = graph, Signature(graph), new_runner
        self._runners: WeakKeyDictionary[Trace, Runner] = WeakKeyDictionary()
        # One tuple, so that another thread never finds the check of one trace beside the runner of another.
        self._latest: tuple[Callable[[Sequence[Any]], bool], Runner] = (lambda inputs: False), first
        if graph.trace:
            self._runners[graph.trace] = first
            self._switch_to(graph.trace)

    def run(self, inputs: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        runner = self.runner_for(inputs, named)
        try:
            return runner(inputs, named, out)
        except ResampleError:
            if (trace := self.graph.model.trace_apart(self._signature.values(inputs, named))) is None:
                raise
        return self._switch_to(trace)(inputs, named, out)

    def runner_for(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Runner:
        fits, runner = self._latest
        if fits(self._signature.values(inputs, named) if named else inputs):
            return runner
        return self._switch_to(self.graph.model.trace_for(self._signature.values(inputs, named)))

    def _switch_to(self, trace: "Trace") -> Runner:
        shared = (runner for known, runner in list(self._runners.items()) if known.graph is trace.graph)
        runner = next(shared, None) or self._new_runner(untraced(self.graph.retraced(trace)))
        self._runners[trace] = runner
        if any(classes := trace.captured.result_classes) and not self.graph.derivations:
            runner = partial(_with_classes, runner, classes)
        self._latest = trace.fits, runner
        return runner


def _with_classes(
    runner: Runner, classes: Sequence[type | None], inputs: Sequence[Any], named: Mapping[str, Any], out: Any
) -> Any:
    """A mask stays a mask, since the next transform would blend a plain tensor."""
    pairs = zip(as_tuple(runner(inputs, named, out)), classes, strict=True)
    results = [x.as_subclass(kind) if kind and out is None and is_torch(x) else x for x, kind in pairs]
    return returned(results, torch=False)
