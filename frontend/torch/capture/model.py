"""A live model with its traces. Each call gets one whose assumptions hold, and a new one if none does."""

import contextlib
import copy
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from resample_ir.frontend.torch.capture import guard
from resample_ir.frontend.torch.capture.example import PLAIN_TYPES, Example, copied
from resample_ir.frontend.torch.capture.inputs import Traits
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.rehearsal import EagerError, Rehearsal
from resample_ir.frontend.torch.capture.results import difference, flattened
from resample_ir.frontend.torch.capture.tiny import TinyAxes, dynamic_but_for, tiny_axes, would_take_twos
from resample_ir.frontend.torch.capture.trace import Captured, capture, result_classes
from resample_ir.frontend.torch.export import one_at_a_time
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.graph import Graph
from resample_ir.ir.names import quote
from resample_ir.ir.ops.extern import has_externs

_MOST_TRACES = 16
_CONTIGUOUS = (
    "(x.is_contiguous() if type(x := inputs[#]) is {4} else type(x) is {5} and x.flags.c_contiguous)"
)
_log = logging.getLogger("resample_ir")


class Trace:
    def __init__(self, model: "LiveModel", captured: Captured, example: Example, tiny: TinyAxes) -> None:
        self.model, self.captured, self.example, self.tiny = model, captured, example, tiny
        self.graph = captured.graph
        self.holds = guard.compiled(captured.conditions)  # whatever the inputs
        self.fits = guard.compiled([*self._conditions_on_inputs(), *captured.conditions])

    def changes(self) -> list[str]:
        """What is no longer as it was."""
        return [x.subject for x in self.captured.conditions if not guard.compiled([x])(())]

    def _conditions_on_inputs(self) -> Iterable[guard.Condition]:
        senses, count = self.captured.senses, len(self.graph.inputs)
        traits = senses.traits(self.example.tensors, count)
        test = "{0}(inputs, {1}) == {2}"
        if count and not senses.grad and all(x == Traits(None, False, None) for x in traits):
            usual = _CONTIGUOUS if senses.layout else "type(inputs[#]) in {3}"
            test = " and ".join(usual.replace("#", str(k)) for k in range(count)) + f" or {test}"
        objects = senses.traits, count, traits, PLAIN_TYPES, torch.Tensor, np.ndarray
        yield guard.Condition("the inputs", test, objects)
        test = "{1}(inputs) == {2}" if self.tiny else "not ({0} and {1}(inputs))"
        yield guard.Condition("the lengths", test, (self.model.traced_apart, self.model.apart, self.tiny))


class LiveModel:
    def __init__(self, function: Callable[..., Any], example: Example, dynamic_shapes: Any) -> None:
        self.function, self._example, self._dynamic_shapes = function, example, dynamic_shapes
        self.traced_apart: set[TinyAxes] = set()  # the lengths of 0 and 1 that need traces of their own
        self._traces: tuple[Trace, ...] = ()  # the newest first
        self._first: Graph | None = None
        self._changing: set[str] = set()  # the paths of tensors that changed while they were folded
        self._count = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "LiveModel":
        """The copy is traced when it is first used, since the copy of the model may not be complete yet."""
        twin = memo[id(self)] = LiveModel(self.function, self._example, self._dynamic_shapes)
        twin.function = copy.deepcopy(self.function, memo)
        return twin

    def current_trace(self) -> Trace:
        """The one for the example."""
        return self.trace_for(self._example.tensors)

    def trace_for(self, inputs: Sequence[Any]) -> Trace:
        if found := self._fitting(inputs):
            return found
        with one_at_a_time():
            return self._fitting(inputs) or self._new_trace_for(inputs)

    def trace_apart(self, inputs: Sequence[Any]) -> Trace | None:
        """One for `inputs` that a trace has refused, if that may be for their lengths of 0 and 1."""
        assert self._first is not None
        tiny = tiny_axes(self._first, inputs)
        if not tiny or tiny in self.traced_apart or not would_take_twos(self._first, inputs):
            return None
        with one_at_a_time():
            try:
                trace = self._traced_on(inputs, tiny)
            except ResampleError:
                return None
            self.traced_apart.add(tiny)
            return trace

    def apart(self, inputs: Sequence[Any]) -> TinyAxes:
        tiny = tiny_axes(self._first, inputs) if self._first else ()
        return tiny if tiny in self.traced_apart else ()

    def eager_results(self, inputs: Sequence[Any]) -> list[Any]:
        """From the graph's inputs to its outputs, by the model itself."""
        positional, named = self._example.holding(inputs).arguments
        return [_as_output(x) for x in flattened(self.function(*positional, **named))]

    def _fitting(self, inputs: Sequence[Any]) -> Trace | None:
        return next((trace for trace in self._traces if trace.fits(inputs)), None)

    def _new_trace_for(self, inputs: Sequence[Any]) -> Trace:
        if tiny := self.apart(inputs):
            return self._traced_on(inputs, tiny)
        trace = next((x for x in self._traces if not x.tiny and x.holds(())), None)
        trace = trace or self._traced(self._example, self._dynamic_shapes)
        if trace.fits(inputs):
            return trace
        example = trace.captured.senses.example_like(trace.example, inputs)
        return self._shared(trace, example) or self._traced(example, self._dynamic_shapes)

    def _shared(self, trace: Trace, example: Example) -> Trace | None:
        """`trace` again, if the model makes nothing of the other classes and layouts in `example`."""
        pairs = zip(example.tensors, trace.example.tensors, strict=True)
        if trace.captured.senses.grad and any(a.requires_grad != b.requires_grad for a, b in pairs):
            return None  # results would not show what it does to gradients
        modes = Modes.current()
        rehearsal = Rehearsal(self.function, modes)
        try:
            with modes.set_aside():
                results, expected = (rehearsal.results(x.telling()) for x in (example, trace.example))
        except EagerError:
            return None
        if difference(results, expected):
            return None
        return self._add(replace(trace.captured, result_classes=result_classes(results)), example, ())

    def _traced_on(self, inputs: Sequence[Any], tiny: TinyAxes) -> Trace:
        assert self._first is not None
        devices = (x.device for x in self._example.tensors)
        example = self._example.holding(
            [copied(x, device) for device, x in zip(devices, inputs, strict=False)]
        )
        return self._traced(example, dynamic_but_for(tiny, self._first, example), tiny)

    def _traced(self, example: Example, dynamic_shapes: Any, tiny: TinyAxes = ()) -> Trace:
        if self._first is None:
            captured = capture(self.function, example, dynamic_shapes, ())
            self._first = captured.graph
            return self._add(captured, example, tiny)
        changes = self._traces[0].changes()
        self._changing |= self._traces[0].captured.folded.intersection(changes)
        self._count += 1
        cause = f"{', '.join(dict.fromkeys(changes[:3]))} changed" if changes else "of its inputs"
        place = f"tracing {quote(self._first.name)} again because {cause}"
        _log.log(
            logging.WARNING if self._count == _MOST_TRACES else logging.INFO,
            "%s (time %d)",
            place,
            self._count,
        )
        with located(place):
            return self._add(self._captured_again(example, dynamic_shapes), example, tiny)

    def _captured_again(self, example: Example, dynamic_shapes: Any) -> Captured:
        """A tensor that changes becomes a param, unless its values are needed, as a blur's are."""
        assert self._first is not None
        if self._changing:
            with contextlib.suppress(ResampleError):
                captured = capture(self.function, example, dynamic_shapes, self._changing)
                if has_externs(self._first) or not has_externs(captured.graph):
                    return captured
        return capture(self.function, example, dynamic_shapes, ())

    def _add(self, captured: Captured, example: Example, tiny: TinyAxes) -> Trace:
        trace = Trace(self, captured, example, tiny)
        self._traces = (trace, *self._traces[: _MOST_TRACES - 1])
        return trace


def _as_output(result: Any) -> Any:
    if isinstance(result, torch.Tensor):
        return result
    return torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
