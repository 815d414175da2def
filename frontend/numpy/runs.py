"""Running a user's function on stand-ins, while watching what else it reads and writes."""

import dis
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

import numpy as np

from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.namespace import Table, stand_ins
from resample_ir.frontend.numpy.reach import FunctionReach
from resample_ir.frontend.numpy.traced import Traced, traced_in
from resample_ir.frontend.numpy.tracer import Tracer, current_tracer
from resample_ir.frontend.tracing.authors import Author, calls_seen_by
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.frontend.tracing.memos import Memos
from resample_ir.frontend.tracing.stand_ins import StandIns
from resample_ir.support.errors import ResampleError

_stand_ins = functools.cache(stand_ins)


class Runner:
    """`fixed` are the arguments that the function gets as they are."""

    def __init__(self, function: Callable[..., Any], fixed: Sequence[Any]) -> None:
        self._function, self.reach = function, FunctionReach(function, fixed)
        self.written: set[Slot] = set()
        self.has_written = self.needs_real_bools = False
        self.failed_at = ""  # the user's file and line, after a run that has raised
        self._tables: set[Slot] = set()  # the arrays that a traced value may index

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
            memos.note_new()
            if not self.is_users(str(frame.f_globals.get("__name__"))):
                return None
            self.needs_real_bools = self.needs_real_bools or _tests_for_true(frame.f_code)
            frame.f_trace_lines = False
            return on_event

        token = current_tracer.set(tracer)
        try:
            with (
                Memos(self.reach.memoized) as memos,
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

    def undo(self) -> None:
        """Put the function's state back, and refuse what a compiled call would fail to repeat."""
        reach, written = self.reach, self.reach.written()
        drawn = {generator: generator.fingerprint() for generator in reach.generators}
        kept = [slot for slot in written if any(_varies(x) for x in traced_in(slot.current))]
        wrote_arrays = reach.has_written_arrays()
        self.written.update(filter(_is_changed_for_good, written))
        self.has_written |= bool(written)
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
                f"it keeps something of each call in {slot.path}, as a compiled call would not; return it"
            )

    def drop_stand_ins(self) -> None:
        """Those that a run has left in the function's state, as in a cache of constants."""
        originals = {id(stand_in): original for original, stand_in in _stand_ins().items()}
        for slot in self.reach.written():
            if traced_in(slot.current):
                slot.holder.restore([slot])
            elif id(slot.current) in originals:
                slot.holder.put(slot.key, originals[id(slot.current)])


def _varies(x: Traced) -> bool:
    return not isinstance(x, TracedArray) or x.constant() is None


def _is_changed_for_good(slot: Slot) -> bool:
    """Not if it is written with what it held, or with a stand-in that is dropped again."""
    was, now = slot.before, slot.current
    is_alike = (
        type(was) is type(now) and isinstance(was, int | float | str | tuple) and repr(was) == repr(now)
    )
    return not (traced_in(now) or is_alike)


def _tests_for_true(code: CodeType) -> bool:
    """As `flip is True` does, which only a real bool can pass."""
    pairs = pairwise(dis.get_instructions(code))
    return any(a.opname == "LOAD_CONST" and type(a.argval) is bool and b.opname == "IS_OP" for a, b in pairs)
