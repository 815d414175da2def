"""A live model with its traces. Each call gets one whose assumptions hold, and a new one if none does."""

import contextlib
import copy
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from resample_ir.frontend.torch.capture.caches import holding
from resample_ir.frontend.torch.capture.example import PLAIN_TYPES, Example, copied
from resample_ir.frontend.torch.capture.export import one_at_a_time
from resample_ir.frontend.torch.capture.inputs import Traits
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.reach import model_behind
from resample_ir.frontend.torch.capture.rehearsal import EagerError, Rehearsal
from resample_ir.frontend.torch.capture.results import difference, flattened
from resample_ir.frontend.torch.capture.tiny import TinyAxes, dynamic_but_for, tiny_axes, would_take_twos
from resample_ir.frontend.torch.capture.trace import Captured, capture
from resample_ir.frontend.tracing.guard import Condition, compiled
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import has_externs
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError, located

_MOST_TRACES = 16
_MOST_IDLE_CHANGES = 3
_CONTIGUOUS = (
    "(x.is_contiguous() if type(x := inputs[#]) is {4} else type(x) is {5} and x.flags.c_contiguous)"
)
_log = logging.getLogger("resample_ir")


class Trace:
    def __init__(self, model: "LiveModel", captured: Captured, example: Example, tiny: TinyAxes) -> None:
        self.model, self.captured, self.example, self.tiny = model, captured, example, tiny
        self.graph = captured.graph
        self.compile_guards()

    def compile_guards(self) -> None:
        self._conditions = [x for x in self.captured.conditions if x.subject not in self.model.unheeded]
        self.holds = compiled(self._conditions)  # whatever the inputs
        self.fits = compiled([*self._conditions_on_inputs(), *self._conditions])

    def changes(self) -> list[Condition]:
        """The conditions that no longer hold."""
        return [x for x in self._conditions if not compiled([x])(())]

    def _conditions_on_inputs(self) -> Iterable[Condition]:
        senses, count = self.captured.senses, len(self.graph.inputs)
        traits = senses.traits(self.example.tensors, count)
        test = "{0}(inputs, {1}) == {2}"
        if count and not senses.grad and all(x == Traits(None, "", False, None) for x in traits):
            usual = _CONTIGUOUS if senses.layout else "type(inputs[#]) in {3}"
            test = " and ".join(usual.replace("#", str(k)) for k in range(count)) + f" or {test}"
        objects = senses.traits, count, traits, PLAIN_TYPES, torch.Tensor, np.ndarray
        yield Condition("the inputs", test, objects)
        test = "{1}(inputs) == {2}" if self.tiny else "not ({0} and {1}(inputs))"
        yield Condition("the lengths", test, (self.model.traced_apart, self.model.apart, self.tiny))


class LiveModel:
    def __init__(self, function: Callable[..., Any], example: Example, dynamic_shapes: Any) -> None:
        self.function, self._example, self._dynamic_shapes = function, example, dynamic_shapes
        self.traced_apart: set[TinyAxes] = set()  # the lengths of 0 and 1 that need traces of their own
        self.unheeded: set[str] = set()  # the subjects of conditions that have proved not to matter
        self._installed: dict[Slot, Any] = {}  # where the compiled module has taken the place of these
        self._traces: tuple[Trace, ...] = ()  # the newest first
        self._first: Graph | None = None
        self._changing: set[str] = set()  # the paths of tensors that changed while they were folded
        self._idle_changes: Counter[str] = Counter()  # those in a row that made no difference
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
            self._note_installation()
            if found := self._fitting(inputs):
                return found
            with holding(self._installed):
                return self._new_trace_for(inputs)

    def trace_apart(self, inputs: Sequence[Any]) -> Trace | None:
        """One for `inputs` that a trace has refused, if that may be for their lengths of 0 and 1."""
        assert self._first is not None
        tiny = tiny_axes(self._first, inputs)
        if not tiny or tiny in self.traced_apart or not would_take_twos(self._first, inputs):
            return None
        with one_at_a_time(), holding(self._installed):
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
        if not torch.compiler.is_dynamo_compiling():
            self._note_installation()
        with holding(self._installed) if self._installed else contextlib.nullcontext():
            return [_as_output(x) for x in flattened(self.function(*positional, **named))]

    def _note_installation(self) -> None:
        """After `net.forward = module`, the model to follow is the one that the module has replaced."""
        for trace in self._traces[:1]:
            slots = (x for holder in trace.captured.reach.holders for x in holder.changes(holder.before))
            if new := {
                x: x.before for x in slots if model_behind(x.current) is self and x not in self._installed
            }:
                self._installed = self._installed | new
                self._stop_heeding(
                    x for slot in new for x in (slot.path, f"the attributes of {slot.holder.path}")
                )

    def _stop_heeding(self, subjects: Iterable[str]) -> None:
        self.unheeded.update(subjects)
        for trace in self._traces:
            trace.compile_guards()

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
        """`trace` again, if the model makes nothing of the other layouts in `example`."""
        senses, count = trace.captured.senses._replace(layout=False), len(example.tensors)
        if senses.traits(example.tensors, count) != senses.traits(trace.example.tensors, count):
            return None  # results would not show what it does to gradients, or to a mask of another size
        modes = Modes.current()
        rehearsal = Rehearsal(self.function, modes)
        try:
            with modes.set_aside():
                results, expected = (rehearsal.results(x.telling()) for x in (example, trace.example))
        except EagerError:
            return None
        if difference(results, expected):
            return None
        return self._add(trace.captured, example, ())

    def _example_of(self, inputs: Sequence[Any]) -> Example:
        pairs = zip(inputs, self._example.tensors, strict=False)
        return self._example.holding([copied(given, like.device) for given, like in pairs])

    def _traced_on(self, inputs: Sequence[Any], tiny: TinyAxes) -> Trace:
        assert self._first is not None
        example = self._example_of(inputs)
        return self._traced(example, dynamic_but_for(tiny, self._first, example), tiny)

    def _traced(self, example: Example, dynamic_shapes: Any, tiny: TinyAxes = ()) -> Trace:
        if self._first is None:
            captured = capture(self.function, example, dynamic_shapes, ())
            self._first = captured.graph
            return self._add(captured, example, tiny)
        latest = self._traces[0]
        changes = latest.changes()
        subjects = [x.subject for x in changes]
        self._changing |= latest.captured.folded.intersection(subjects)
        self._count += 1
        cause = f"{', '.join(dict.fromkeys(subjects[:3]))} changed" if changes else "of its inputs"
        place = f"tracing {quote(self._first.name)} again because {cause}"
        level = logging.WARNING if self._count == _MOST_TRACES else logging.INFO
        _log.log(level, "%s (time %d)", place, self._count)
        with located(place):
            captured = self._captured_again(example, dynamic_shapes)
        if changes:
            self._learn_from(changes, made_a_difference=captured.graph != latest.graph)
        return self._add(captured, example, tiny)

    def _learn_from(self, changes: Sequence[Condition], made_a_difference: bool) -> None:
        """A loop may keep its step beside the model's settings, and must not pay for a trace each time."""
        if made_a_difference:
            self.unheeded -= self._idle_changes.keys()
            self._idle_changes.clear()
        else:
            self._idle_changes.update({x.subject for x in changes if x.is_guess} - self._changing)
        self._stop_heeding(x for x, count in self._idle_changes.items() if count >= _MOST_IDLE_CHANGES)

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
