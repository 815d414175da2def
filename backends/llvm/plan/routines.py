"""Routines: the loops of planning, which a script calls. Each fills or reads memory that it is given."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Annotated, Any, TypeAlias

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.plan.rows import TableAt, TableRows
from resample_ir.ir.late.numbers import to_float
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import Array, DType
from resample_ir.support.records import record

ROUTINE_NAME = "routine"
RealVal: TypeAlias = Annotated[Val, DType.F64]


@record()
class Routine(ABC):
    """Its fields are compiled in. The annotations of `emit` say what it takes at run time."""

    @abstractmethod
    def emit(self, b: Builder, *arguments: Any, **_: Any) -> Val | None:
        """Each parameter is a `Val` that holds an integer, a `RealVal`, a `Pointer` or `TableRows`."""

    def call(self, recorder: Recorder, *arguments: Any) -> Any:
        return recorder.call(self._linked(arguments), *self._words(arguments))

    def measure(self, recorder: Recorder, *arguments: Any) -> Any:
        """`call`, if it writes nothing."""
        return recorder.measure(self._linked(arguments), *self._words(arguments))

    def _linked(self, arguments: tuple[Any, ...]) -> "LinkedRoutine":
        return _linked((self, tuple(x.is_listed for x in arguments if isinstance(x, TableAt))))

    def _words(self, arguments: tuple[Any, ...]) -> Iterator[Any]:
        for kind, argument in zip(_parameters(type(self)), arguments, strict=True):
            yield from (
                argument.words if kind is TableRows else [to_float(argument) if kind is RealVal else argument]
            )


@cache
def _parameters(routine: type[Routine]) -> list[Any]:
    return [x.annotation for x in inspect.signature(routine.emit).parameters.values()][2:]


class LinkedRoutine:
    """A routine as this processor runs it, for tables that are listed or not."""

    def __init__(self, subject: tuple[Routine, tuple[bool, ...]]) -> None:
        self.subject = subject
        self._code = loaded(emit_routine, self.subject, find_target(None))
        self.address = self._code.address(ROUTINE_NAME)


_linked = lru_cache(maxsize=256)(LinkedRoutine)


def emit_routine(subject: tuple[Routine, tuple[bool, ...]], target: Target) -> tuple[Any, None]:
    routine, listed = subject[0], iter(subject[1])
    module = ir.Module(type(routine).__name__)
    b = Builder(module, ROUTINE_NAME, {"arguments": None}, target, DType.I64)
    words = (b.parameters[0].word(number) for number in range(2**8))

    def argument(kind: Any) -> Any:
        if kind is TableRows:
            return TableRows(words, next(listed))
        word = next(words)
        return word.as_pointer() if kind is Pointer else word.bits_as(DType.F64) if kind is RealVal else word

    result = routine.emit(b, *map(argument, _parameters(type(routine))))
    b.finish(b.integer(0) if result is None else result)
    return module, None


class LinkedArray:
    """Constant data, which must be dense."""

    def __init__(self, array: Array) -> None:
        self.array, self.address = array, array.ctypes.data
