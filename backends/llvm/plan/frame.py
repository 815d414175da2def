"""A frame: the 64-bit words in which a plan is made, and through which it is then run.

The caller owns it and clears it. After the header come the inputs' lengths, strides and shape values, and
then the results' lengths and strides.
"""

from enum import IntEnum, auto
from typing import Any, NamedTuple


class Outcome(IntEnum):
    PLANNED = 0
    SHAPED = auto()  # as far as the caller asked
    GUARD_FAILED = auto()  # which only the scope around the recording sees
    MISSED = auto()  # no recording of the scope in `MISSED_SCOPE` serves this call
    NOT_RECORDABLE = auto()  # a number did not fit, or was divided by zero
    NO_MEMORY = auto()


class Word(IntEnum):
    # The caller may set these.
    SHAPES_ONLY = 0
    SEPARATE_BLOCKS = auto()  # give each allocation a block of its own, cleared
    OBTAIN = auto()  # `block(size)`, on a cache line, in place of libc's
    RELEASE = auto()  # `(block)`

    # The plan.
    FIRST_STEP = auto()
    LAST_STEP = auto()
    WORKSPACE = auto()  # its number among the buffers. The arguments and results precede it
    WORKSPACE_BYTES = auto()
    SCRATCH_BYTES = auto()  # for each thread
    THREADS = auto()  # the most that any step can use
    CONSTANTS = auto()  # the addresses of the buffers that follow the workspace, and then their sizes
    CONSTANT_COUNT = auto()
    RESULTS = auto()  # the number of the first word of the results' lengths and strides

    # The machine's own.
    MISSED_SCOPE = auto()
    REGISTERS = auto()
    REGISTER_COUNT = auto()
    KEPT = 16  # two arenas
    BORROWED = 20
    ARGUMENTS = 24  # of a routine
    HEADER_END = 40


class Arena(NamedTuple):
    """Memory that is handed out from the front of the newest block."""

    cursor: Any
    end: Any
    blocks: Any  # the newest


class ArenaBlock(NamedTuple):
    older: Any
    start: Any
    size: Any


class Launch(NamedTuple):
    """One step of a plan. The kernel's arguments follow it."""

    next: Any
    origin: Any  # an address that says where it came from
    kernel: Any
    tasks: Any
    scratch_bytes: Any  # for each thread
    threads: Any  # the most that may share its tasks


def field_numbers(record: Any) -> Any:
    """An instance of a record of words that holds each field's own number."""
    return record(*range(len(record._fields)))


ARENA, BLOCK, LAUNCH = map(field_numbers, (Arena, ArenaBlock, Launch))
