"""What the header and the object file must agree on: names, statuses, and the arrays of a call."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from resample_ir.backends.llvm.plan.packing import Description
from resample_ir.ir.late.script import Scope
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.records import record

_LONGEST_NAME = 48


class Status(IntEnum):
    """Headers from different releases share one enum, so these keep their numbers."""

    OK = 0
    BAD_ARGUMENT = 1
    REFUSED = 2
    NO_MEMORY = 3
    NO_THREADS = 4
    BAD_PROCESSOR = 5
    BAD_SHAPE = 6


@record()
class Parameter:
    """An array that the caller passes. `name` is the model's own, and may be any text."""

    name: str
    identifier: str
    buffer: int
    type: TensorType
    strides: Strides | None  # None: a call sets its shape, and it is dense and row-major

    @property
    def shape_identifier(self) -> str:
        return f"{self.identifier}_shape"

    @property
    def span(self) -> int:
        """The bytes from the start of its first element to the end of its last, if its shape is fixed."""
        assert self.strides is not None
        if not self.type.nbytes:
            return 0
        steps = zip(self.type.sizes, self.strides, strict=True)
        return sum((size - 1) * stride for size, stride in steps) + self.type.dtype.itemsize


class FixedPlan(NamedTuple):
    """The one plan of a model at fixed shapes."""

    launches: Sequence[tuple[Description, int]]  # each with the most threads that may share it
    workspace_bytes: int

    @property
    def scratch_bytes(self) -> int:
        return max((launch.scratch_bytes for launch, _ in self.launches), default=0)


class Scripts(NamedTuple):
    """The planner of a model at any size.

    The inputs of its frame are the lengths of each input whose shape is not fixed, and then `elements`.
    """

    tuned: Scope  # for the common sizes
    general: Scope  # for all
    elements: Sequence[tuple[Parameter, int]]  # the values that set shapes, by their row-major index
    most_constants: int  # of the buffers that follow the workspace


@record()
class Export:
    """All that an object file and its header are made from."""

    name: str
    arch: str | None
    target: Target
    threads: int | None  # what `create` takes 0 to mean
    most_threads: int
    inputs: Sequence[Parameter]
    outputs: Sequence[Parameter]
    built_in: dict[int, Array]  # dense, by buffer number
    sizing: dict[str, Array]  # the inputs that set shapes and are among `built_in`
    refusals: Sequence[str]  # what `Status.REFUSED` can mean
    planning: FixedPlan | Scripts

    @property
    def workspace(self) -> int:
        """Its number among the buffers."""
        return self.outputs[-1].buffer + 1


def symbol_prefix(stem: str) -> str:
    """Without `rir_`, timer.o would define libc's `timer_create`."""
    spelled = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in stem)
    return f"rir_{_words(spelled) or 'model'}"


def identifiers(role: str, names: Sequence[str], with_shapes: bool = False) -> list[str]:
    """One for each name, distinct in any case. `role` keeps them clear of keywords and macros.

    `with_shapes` also keeps each clear of the others' `shape_identifier`.
    """
    found: dict[str, None] = {}
    for number, name in enumerate(names):
        identifier = f"{role}_{_words(name[:_LONGEST_NAME]).lower() or number}"
        while identifier in found or (with_shapes and identifier.endswith("_shape")):
            identifier += f"_{number}"
        found[identifier] = None
    return list(found)


def _words(text: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", text))
