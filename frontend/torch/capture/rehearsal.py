"""Running a model in eager PyTorch before it is traced.

That fills its libraries' caches with real tensors, shows whether one call bears on the next, and gives the
answers that the trace is held to. Afterwards the model's state and the random generators are as they were.
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from resample_ir.frontend.torch.capture.accesses import Accesses
from resample_ir.frontend.torch.capture.example import Example, copied
from resample_ir.frontend.torch.capture.generators import torch_draws_undone
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.reach import ModelReach
from resample_ir.frontend.torch.capture.results import difference, flattened
from resample_ir.frontend.torch.capture.tracing import Watcher
from resample_ir.frontend.tracing.holders import Holder, Namespace, Slot, Tally
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

_ASKING_ABOUT_GRAD = {
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "requires_grad",
    "grad_fn",
    "register_hook",
    "retain_grad",
}
_CALLS_TO_EXPOSE_CHANCE = 32  # for a generator that the model seeds afresh in each call
_MOST_PLACES = 4


class EagerError(ResampleError):
    """The model itself raised an exception."""


class Rehearsal:
    def __init__(self, function: Callable[..., Any], modes: Modes) -> None:
        self._function, self._modes = function, modes
        self.reach, self.accesses = ModelReach(function), Accesses()
        self.written: set[Slot] = set()
        self.scratch: set[Slot] = set()  # those of them on whose old values no result depends
        self.asks_about_grad = False

    def results(self, example: Example) -> list[Any]:
        """Those of the model as it stands, flattened."""
        with self.undone():
            return self._call(example)

    def steady_results(self, example: Example) -> list[Any]:
        """The same, once it is clear that every later call would give them too."""
        reach = self.reach
        with self.undone():
            first = self._call(example)
            self._refuse_writes()
            contents = {holder: holder.contents() for holder in reach.holders}
            fingerprints = {generator: generator.fingerprint() for generator in reach.generators}
            second = self._call(example)
            for generator, fingerprint in fingerprints.items():
                if generator.fingerprint() != fingerprint:
                    raise ResampleError(
                        f"the model draws from {generator.name}, and a trace would repeat one draw; "
                        "draw outside the model, and pass the result in as a tensor"
                    )
            if self.accesses.remembered:
                raise _keeps_state(list(filter(self._holds_results, reach.written())))
            later = (self._call(example) for _ in range(_CALLS_TO_EXPOSE_CHANCE * reach.ran_random))
            if difference(second, first) or any(difference(results, first) for results in later):
                reach.restore_arrays()
                raise _keeps_state(reach.written())
            kept = list(filter(self._holds_results, reach.written()))
            self.scratch.update(kept)
            for holder, was in contents.items():
                self._refuse_drift(holder, was, example)
            self._refuse_onlookers(kept, example, first)
            return first

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.written.update(self.reach.written())
            self.reach.restore()

    def _call(self, example: Example) -> list[Any]:
        """Without autograd, which would keep every activation, unless the model can tell."""
        if not self.asks_about_grad:
            try:
                results = self._call_in(self._modes._replace(grad=False, inference=False), example)
                if self.reach.names.isdisjoint(_ASKING_ABOUT_GRAD):
                    return results
            except EagerError:
                if self.reach.names.isdisjoint(_ASKING_ABOUT_GRAD):
                    raise
            self.asks_about_grad = True
            self._refuse_writes()
            self.reach.restore()
        return self._call_in(self._modes, example)

    def _call_in(self, modes: Modes, example: Example) -> list[Any]:
        example = example.mapped(copied)
        positional, named = example.arguments
        self.accesses.begin_call(example.tensors)
        try:
            with (
                torch_draws_undone(example.tensors),
                warnings.catch_warnings(action="ignore"),
                modes.autograd(),
                modes.autocasting(),
                Watcher(),
                self.accesses,
                self.reach.watching(),
            ):
                results = self._function(*positional, **named)
        except ResampleError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"
            raise EagerError(f"the model fails on the example in eager PyTorch, with {cause}") from error
        # They are copied, since the model may use their memory again.
        return [copied(x) if isinstance(x, torch.Tensor) else x for x in flattened(results)]

    def _refuse_writes(self) -> None:
        if places := dict.fromkeys(map(self._place, self.accesses.written)):
            advice = "the model updates it; call model.eval(), or move the update out of forward"
            raise ResampleError("\n".join(f"{place}: {advice}" for place in places))

    def _place(self, tensor: torch.Tensor) -> str:
        buffers = {id(x) for layer in self.reach.layers_run for x in layer._buffers.values()}
        for path, array in self.reach.arrays.values():
            if isinstance(array, torch.Tensor) and torch._C._is_alias_of(array, tensor):  # type: ignore[attr-defined]
                role = "parameter" if isinstance(array, torch.nn.Parameter) else "tensor"
                return f"{'buffer' if id(array) in buffers else role} {quote(path.removeprefix('self.'))}"
        return "a tensor from outside the call"

    def _holds_results(self, slot: Slot) -> bool:
        leaves = flattened(slot.holder.contents().get(slot.key))
        return any(isinstance(x, torch.Tensor) and self.accesses.depends_on_inputs(x) for x in leaves)

    def _refuse_drift(self, holder: Holder, was: dict[Any, Any], example: Example) -> None:
        """What changes in every call may bear only on a much later one, as the count of a warm-up does."""
        now = holder.contents()
        for slot in self.reach.changes(holder, was):
            if isinstance(now.get(slot.key), torch.Tensor) and id(slot.before) not in self.accesses.read:
                self.scratch.add(slot)
            if self._holds_results(slot):
                if slot.key not in was:
                    raise _collects(holder.path)
            elif slot.key in was and _is_another_number(now.get(slot.key), was[slot.key]):
                self.scratch.add(slot)
                holder.put(slot.key, Tally())
                try:
                    self._call(example)
                except EagerError:
                    raise _keeps_state([slot]) from None

    def _refuse_onlookers(self, kept: Sequence[Slot], example: Example, results: Sequence[Any]) -> None:
        """Tensors that are kept and that no result needs must be meant for the caller."""
        for slot in kept:
            is_attribute = isinstance(slot.holder, Namespace) and slot.key != "cell_contents"
            is_buffer = any(slot.holder.container is layer._buffers for layer in self.reach.layers_run)
            if (is_attribute or is_buffer) and not self.reach.is_ever_loaded(slot.key):
                raise _collects(slot.path)
        tables = [
            x for layer in self.reach.layers_run for x in (layer._forward_hooks, layer._forward_pre_hooks)
        ]
        if not (kept and any(tables)):
            return
        self.written.update(self.reach.written())
        self.reach.restore()
        hooks = {id(table): (table, table.copy()) for table in tables}
        for table in tables:
            table.clear()
        for slot in kept:
            if slot.key in slot.holder.before:
                slot.holder.put(slot.key, None)
        try:
            with contextlib.suppress(EagerError):
                if not difference(self._call(example), results):
                    for slot in itertools.filterfalse(self._holds_results, kept):
                        raise _collects(slot.path)
        finally:
            for table, entries in hooks.values():
                table.update(entries)
            self.reach.restore()


def _is_another_number(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return bool(difference([a], [b]))
    return all(isinstance(x, int | float | np.number) for x in (a, b)) and bool(a != b)


def _collects(place: str) -> ResampleError:
    return ResampleError(
        f"the model collects tensors in {place}, which a compiled call would not do; return them"
    )


def _keeps_state(slots: Sequence[Slot]) -> ResampleError:
    paths = dict.fromkeys(x.path if isinstance(x.holder, Namespace) else x.holder.path for x in slots)
    if not paths:
        return ResampleError(
            "one call of the model differs from the next, so it keeps state or draws random numbers where a "
            "trace cannot follow; pass those in as tensors"
        )
    places = ", ".join(list(paths)[:_MOST_PLACES])
    return ResampleError(f"the model keeps state in {places}; pass that in and return the new value")
