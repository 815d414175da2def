"""What runs a graph's calls on this machine."""

from collections.abc import Sequence
from typing import Any

from resample_ir.ir.types import Array
from resample_ir.runtime.cpu.entries import Entry, batch_entry, new_entry
from resample_ir.runtime.planning.frames import Frame
from resample_ir.runtime.planning.planner import Planner
from resample_ir.runtime.planning.script import Script
from resample_ir.runtime.planning.writer import Backend, refusal
from resample_ir.support.errors import ResampleError
from resample_ir.support.recent import Recent

_MOST_PINNED_PLANS = 16


class Executable:
    """For calls with `out`, or for those without. Any number of threads may run it at once."""

    def __init__(self, planner: Planner, backend: Backend, has_outs: bool) -> None:
        self._planner, self._backend, self._has_outs = planner, backend, has_outs
        self._elements = planner.element_places
        self._pinned: Recent[Frame] = Recent(_MOST_PINNED_PLANS)
        self._use(None)

    def _use(self, script: Script | None) -> None:
        planner = self._planner
        arguments = planner.kinds[: None if self._has_outs else len(planner.signature.inputs)]
        results = () if self._has_outs else planner.result_kinds
        self.entry: Entry = new_entry(script, arguments, planner.element_types, results)
        self._current = self.entry, script

    def run(self, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
        """`arrays` are the arguments, and then those of `out`. Gives the results that it made."""
        entry, script = self._current
        numbers = self._numbers(arrays) if self._elements else ()
        results = entry(arrays, numbers)
        if results is None:
            frame = self._frame(arrays, numbers)
            results, script = self.entry(arrays, (), frame.address), frame.script
        if type(results) is int:
            assert script
            raise ResampleError(refusal(script.recorder.linked[results].node))
        return results  # type: ignore[no-any-return]

    def run_many(self, calls: Sequence[tuple[Array, ...]], threads: int) -> list[tuple[Array, ...] | None]:
        """The threads share out whole calls. One that is refused gives None, and may end the others early."""
        numbers = tuple(map(self._numbers, calls)) if self._elements else ((),) * len(calls)
        results: list[Any] = batch_entry(self.entry)(tuple(calls), numbers, threads)
        unplanned = [n for n, made in enumerate(results) if made is None]
        while unplanned:
            known, first = self._recordings(), unplanned.pop(0)
            try:
                results[first] = self.run(calls[first])
            except ResampleError:
                break
            if self._recordings() != known:  # which may serve the others too
                rest = (tuple([column[n] for n in unplanned]) for column in (calls, numbers))
                for n, made in zip(unplanned, batch_entry(self.entry)(*rest, threads), strict=True):
                    results[n] = made
                unplanned = [n for n in unplanned if results[n] is None]
        return results

    def _recordings(self) -> Any:
        script = self._current[1]
        return script and (script, script.recorder.count)

    def _numbers(self, arrays: Sequence[Array]) -> tuple[Any, ...]:
        try:
            return tuple([arrays[n].item(index) for n, index in self._elements])
        except IndexError:  # the planner says what is wrong with the shape
            return ()

    def _frame(self, arrays: Sequence[Array], numbers: tuple[Any, ...]) -> Frame:
        """For a call that native code could not plan."""
        key = repr(numbers), *((x.dtype, x.shape, x.strides) for x in arrays)
        if frame := self._pinned.get(key):
            return frame
        count = len(self._planner.signature.inputs)
        frame = self._planner.frame(arrays[:count], arrays[count:], self._backend)
        if frame.script.is_pinned:
            self._pinned.add(key, frame)
        elif frame.script is not self._current[1]:
            self._use(frame.script)
        return frame
