"""What the header and the object file must agree on: names, statuses, and the arrays of a call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.types import TensorType

_LONGEST_NAME = 48


class Status(IntEnum):
    """Headers from different releases share one enum, so these keep their numbers."""

    OK = 0
    BAD_ARGUMENT = 1
    REFUSED = 2
    NO_MEMORY = 3
    NO_THREADS = 4
    BAD_PROCESSOR = 5


@dataclass(frozen=True)
class Parameter:
    """An array that the caller passes. `name` is the model's own, and may be any text."""

    name: str
    identifier: str
    buffer: int
    type: TensorType
    strides: Strides

    @property
    def span(self) -> int:
        """The bytes from the start of its first element to the end of its last."""
        if not self.type.nbytes:
            return 0
        steps = zip(self.type.sizes, self.strides, strict=True)
        return sum((size - 1) * stride for size, stride in steps) + self.type.dtype.itemsize


def symbol_prefix(stem: str) -> str:
    """Without `rir_`, timer.o would define libc's `timer_create`."""
    spelled = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in stem)
    return f"rir_{_words(spelled) or 'model'}"


def identifiers(role: str, names: Sequence[str]) -> list[str]:
    """One for each name, distinct in any case. `role` keeps them clear of keywords and macros."""
    found: dict[str, None] = {}
    for number, name in enumerate(names):
        identifier = f"{role}_{_words(name[:_LONGEST_NAME]).lower() or number}"
        while identifier in found:
            identifier += f"_{number}"
        found[identifier] = None
    return list(found)


def _words(text: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", text))
