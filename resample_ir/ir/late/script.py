"""The recorded form of a planner, as it lies in memory for the machine that replays it."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from enum import IntEnum, auto
from typing import Any, Protocol


class Opcode(IntEnum):
    """Instruction number `n` writes register `n`. Its operands `a`, `b` and `c` are mostly registers."""

    CONSTANT = auto()  # the 64 bits in the place of `b` and `c`
    FRAME = auto()  # the address of the call's inputs and results
    LOAD = auto()  # word number `b` at address `a`
    STORE = auto()  # `c` to that word
    KEEP = auto()  # the address of `a` new bytes, which last as long as the plan
    BORROW = auto()  # the same, until the scope ends
    ARGUMENT = auto()  # `a` becomes argument number `b` of the next call
    CALL = auto()  # the routine at `a`
    GUARD = auto()  # give up this recording unless `a` is the number `b`
    ENTER = auto()  # run the scope at `a`
    SHAPES_KNOWN = auto()  # a caller who wants only the results' shapes stops here
    SELECT = auto()

    # On integers. A result that does not fit 64 bits, or a division by zero, ends the run.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    FLOOR_DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LESS = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    BIT_LENGTH = auto()
    GCD = auto()
    TO_FLOAT = auto()
    TO_SAME_FLOAT = auto()  # it ends the run rather than round

    # On float64.
    FLOAT_ADD = auto()
    FLOAT_SUBTRACT = auto()
    FLOAT_MULTIPLY = auto()
    FLOAT_DIVIDE = auto()
    FLOAT_LESS = auto()
    FLOAT_AT_MOST = auto()
    FLOAT_EQUAL = auto()
    FLOOR = auto()  # these four give integers
    CEIL = auto()
    TRUNC = auto()
    ROUND = auto()
    TO_F32 = auto()
    SQRT = auto()  # a negative number ends the run
    DENOMINATOR = auto()  # the least power of two whose product with `a` is whole


class Linked(Protocol):
    """Something that a script refers to by its address, which C export has to relocate."""

    @property
    def address(self) -> int: ...


NEXT, BASE, LENGTH, HEADER_WORDS = range(4)


class Recording:
    """One path through the code of a scope. `words` has a header, and then two for each instruction.

    Its registers follow those that its parent had written when it entered the scope.
    """

    def __init__(self, parent: Recording | None, base: int) -> None:
        self.parent, self.base, self.end = parent, base, base
        self.words = array("q", (0, base, 0))
        self.links: dict[int, Linked] = {}  # by the word that holds the address
        self.known: dict[tuple[Any, ...], Any] = {}  # the result of each pure instruction
        self.guards: dict[int, tuple[bool, int]] = {}  # by register: its value, and the guard's own register

    @property
    def address(self) -> int:
        return self.words.buffer_info()[0]


class Scope:
    """A part of the planner with recordings of its own, so that a new case records only that part.

    The machine runs the first recording whose guards all hold. Nothing comes out of a scope but launches.
    """

    def __init__(self, code: Callable[[], None], parent: Recording | None = None) -> None:
        self.code, self.parent, self.base = code, parent, parent.end if parent else 0
        self.recordings: list[Recording] = []
        self._first = array("q", (0,))
        self.address = self._first.buffer_info()[0]

    def add(self, recording: Recording) -> None:
        """Other threads may be running the scope, so the recording is linked in last, by one store."""
        recording.words[LENGTH] = recording.end - recording.base
        self.recordings.append(recording)
        link = self._first
        for each in self.recordings:  # all of them, since an interrupt may have left one out
            link[NEXT], link = each.address, each.words
