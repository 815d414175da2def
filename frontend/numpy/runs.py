"""Running a user's function on stand-ins, while watching what else it reads and writes."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.namespace import Table, stand_ins
from resample_ir.frontend.numpy.traced import Traced, traced_in
from resample_ir.frontend.numpy.tracer import Tracer, current_tracer
from resample_ir.frontend.tracing.authors import Author, author_of, calls_seen_by
from resample_ir.frontend.tracing.guard import Condition, on_array, on_state
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.frontend.tracing.reach import Reach
from resample_ir.frontend.tracing.stand_ins import StandIns
from resample_ir.support.errors import ResampleError

_stand_ins = functools.cache(stand_ins)


class _FunctionReach(Reach):
    """The function's own package is the user's, even where it is installed."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        inner = function
        while isinstance(inner, functools.partial):
            inner = inner.func
        self._package = str(getattr(inner, "__module__", "")).partition(".")[0]
        super().__init__((function, *arguments))

    def author_of(self, module_name: str) -> Author:
        package, author = module_name.partition(".")[0], author_of(module_name)
        if package == "numpy":
            return Author.MACHINERY
        return Author.USER if author is Author.LIBRARY and package == self._package else author


class Runner:
    """`fixed` are the arguments that the function gets as they are."""

    def __init__(self, function: Callable[..., Any], fixed: Sequence[Any]) -> None:
        self._function, self.reach = function, _FunctionReach(function, fixed)
        self.written: set[Slot] = set()
        self.failed_at = ""  # the user's file and line, after a run that has raised
        self._tables: set[Slot] = set()  # the arrays that a traced value may index
        self._memos: dict[Any, int] = {}  # each memoized function, with its misses before the run

    def is_users(self, module_name: str) -> bool:
        return self.reach.author_of(module_name) is Author.USER

    def run(self, tracer: Tracer, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """A refusal counts even if the function catches it, since no real call would raise it."""
        raised: dict[BaseException, str] = {}

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "exception":
                raised.setdefault(argument[1], f"{frame.f_code.co_filename}:{frame.f_lineno}")
            return on_event

        def on_call(frame: FrameType, *event: Any) -> Any:
            self.reach.enter(frame)
            names.enter(frame)
            for memo in self.reach.memoized[len(self._memos) :]:
                self._memos.setdefault(memo, memo.cache_info().misses)
            frame.f_trace_lines = False
            return on_event if self.is_users(str(frame.f_globals.get("__name__"))) else None

        token = current_tracer.set(tracer)
        try:
            with (
                StandIns(_stand_ins(), self.is_users) as names,
                self._tables_in_place(),
                calls_seen_by(on_call),
            ):
                results = self._function(*positional, **named)
            for refusal in (error for error in raised if isinstance(error, ResampleError)):
                raise refusal
            return results
        except Exception as error:
            first = next((x for x in raised if isinstance(x, ResampleError)), error)
            self.failed_at = raised.get(first, "")
            raise first from None
        finally:
            current_tracer.reset(token)
            self._forget_memos()

    def find_more_tables(self) -> bool:
        """NumPy cannot index an array of its own by a traced one, so later runs get views that can."""
        known, self._tables = self._tables, {x for x in self.reach.slots() if type(x.before) is np.ndarray}
        return self._tables != known

    @contextmanager
    def _tables_in_place(self) -> Iterator[None]:
        tables = {slot: slot.before.view(Table) for slot in self._tables if slot.current is slot.before}
        for slot, table in tables.items():
            slot.holder.put(slot.key, table)
        try:
            yield
        finally:
            for slot, table in tables.items():
                if slot.current is table:
                    slot.holder.put(slot.key, slot.before)

    def _forget_memos(self) -> None:
        """What a run adds to an `lru_cache` may be a stand-in."""
        for memo, misses in self._memos.items():
            if memo.cache_info().misses != misses:
                memo.cache_clear()
        self._memos = {}

    def undo(self) -> None:
        """Put the function's state back, and refuse what a compiled call would fail to repeat."""
        reach, written = self.reach, self.reach.written()
        drawn = {generator: generator.fingerprint() for generator in reach.generators}
        kept = [slot for slot in written if any(_holds_pixels(x) for x in traced_in(slot.current))]
        wrote_arrays = reach.has_written_arrays()
        self.written.update(written)
        reach.restore()
        if wrote_arrays:
            reach.restore_arrays()
            raise ResampleError("it writes to an array from outside itself; return the new values")
        for generator in (x for x, fingerprint in drawn.items() if x.fingerprint() != fingerprint):
            raise ResampleError(
                f"it draws from {generator.name}, and a trace would repeat one draw; "
                "draw outside the function, and pass the numbers as arguments"
            )
        for slot in kept:
            raise ResampleError(
                f"it keeps an array in {slot.path}, which a compiled call would not do; return it"
            )

    def drop_stand_ins(self) -> None:
        """Those that a run has left in the function's state, as in a cache of constants."""
        for slot in self.reach.written():
            if any(isinstance(x, TracedArray) for x in traced_in(slot.current)):
                slot.holder.restore([slot])

    def conditions(self) -> list[Condition]:
        arrays = [on_array(path, x) for path, x in self.reach.arrays.values() if isinstance(x, np.ndarray)]
        return [*on_state(self.reach, self.written, {}), *arrays]


def _holds_pixels(x: Traced) -> bool:
    return isinstance(x, TracedArray) and x.constant() is None
