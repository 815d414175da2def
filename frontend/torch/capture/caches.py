"""The slots that a model both reads and writes: caches, but also settings, as in `size = size or 8`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from resample_ir.frontend.torch.capture.example import Example
from resample_ir.frontend.torch.capture.export import one_at_a_time
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.rehearsal import Rehearsal
from resample_ir.frontend.torch.capture.results import difference
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.support.errors import ResampleError


class Caches:
    """Whether the model gives what it gave when it was traced, with what those slots hold now."""

    def __init__(self, function: Callable[..., Any], example: Example, slots: set[Slot]) -> None:
        self._function, self._example = function, example
        self._traced_with = {slot: slot.before for slot in slots}
        self._judged = self._traced_with, True

    def __call__(self) -> bool:
        values, verdict = self._judged
        if all(slot.current is value for slot, value in values.items()):
            return verdict
        with one_at_a_time():
            self._judged = _, verdict = {slot: slot.current for slot in values}, self._gives_the_same()
        return verdict

    def _gives_the_same(self) -> bool:
        modes = Modes.current()
        try:
            with modes.set_aside():
                results = Rehearsal(self._function, modes).results(self._example)
                with holding(self._traced_with):
                    return not difference(results, Rehearsal(self._function, modes).results(self._example))
        except ResampleError:
            return False


@contextlib.contextmanager
def holding(values: Mapping[Slot, Any]) -> Iterator[None]:
    """The slots hold `values` for a while."""
    current = {slot: slot.current for slot in values}
    for slot, value in values.items():
        slot.holder.put(slot.key, value)
    try:
        yield
    finally:
        for slot, value in current.items():
            slot.holder.put(slot.key, value)
