"""The planner's machine in this process, and the frames that it works in."""

import ctypes
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.plan.frame import Outcome, Word
from resample_ir.backends.llvm.plan.machine import emit_machine
from resample_ir.ir.late.numbers import NotRecordable
from resample_ir.ir.late.script import HEADER_WORDS, Recording

_WORD = ctypes.c_int64


class FrameOptions(NamedTuple):
    """Where a plan's memory comes from: the first words of its frame."""

    shapes_only: bool = False
    separate_blocks: bool = False
    obtain: int = 0
    release: int = 0


class Machine:
    def __init__(self) -> None:
        code = self.code = loaded(emit_machine, None, find_target(None))
        self.plan = ctypes.CFUNCTYPE(_WORD, _WORD, _WORD)(code.address("plan"))
        # These two are over too soon to be worth giving up the GIL for.
        self.execute = ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD, _WORD, _WORD)(code.address("execute"))
        self.release = ctypes.PYFUNCTYPE(None, _WORD)(code.address("release"))
        # Frames may outlive the interpreter's own clean-up of this module.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


machine = cache(Machine)


class Frame:
    """It owns the plan that is made in it. While a scope is being recorded, it is the example."""

    __slots__ = ("_machine", "_release", "address", "script", "words")
    # Freeing a plan runs no Python, since a Ctrl-C that landed in a finalizer would be printed and ignored.
    __del__ = property(attrgetter("_release"))

    def __init__(self, words: Any, script: Any, machine: Machine) -> None:
        self.words, self.address, self._machine = words, ctypes.addressof(words), machine
        self.script = script  # which owns the code and the constants that the plan points to
        self._release = partial(machine.release, self.address)

    def execute(self, recording: Recording, first: int, stop: int) -> None:
        instructions = recording.address + 8 * (HEADER_WORDS + 2 * (first - recording.base))
        check(self._machine.execute(self.address, instructions, first, stop))

    def read(self, register: int) -> int:
        return _WORD.from_address(self.words[Word.REGISTERS] + 8 * register).value


def check(status: int) -> None:
    if status == Outcome.NO_MEMORY:
        raise MemoryError
    if status == Outcome.NOT_RECORDABLE:
        raise NotRecordable
    assert status == Outcome.PLANNED, Outcome(status)


def words_at(address: int, count: int) -> list[int]:
    return (_WORD * count).from_address(address)[:]
