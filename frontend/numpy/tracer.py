"""One run of a traced function: the nodes that it emits, and the way that it takes at each branch."""

import math
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from resample_ir.frontend.common.elements import Elements
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Bindings, Condition, Expr, equal, substitute, variables
from resample_ir.ir.graph import Input, Node, Op, Origin, Value
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

MOST_PINNED = 16  # a larger length or integer is likely to differ in every call

current_tracer: ContextVar["Tracer | None"] = ContextVar("current_tracer", default=None)


class Pin(BaseException):
    """The function needs these variables as plain numbers, so it is to be traced again with theirs."""

    def __init__(self, pinned: Sequence[Expr]) -> None:
        self.pinned = pinned


class NeedsValues(ResampleError):  # noqa: N818 (it is told from other refusals only by the tracer)
    """Something has asked for a real array or number, as NumPy does to index or write its own arrays."""


class Decision(NamedTuple):
    condition: Expr
    outcome: bool
    place: str


def place_of(frame: FrameType) -> str:
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def _is_small_integer(number: Any) -> bool:
    return isinstance(number, int) and abs(number) <= MOST_PINNED


class _LocatingEmitter(Emitter):
    def __init__(self, place: Callable[[], str]) -> None:
        super().__init__()
        self._place = place

    def add_node(self, op: Op, *operands: Value) -> Node:
        self.origin = Origin(line=self._place())
        return super().add_node(op, *operands)


class Tracer:
    """The first branches go as `forced` says, and the others as they do for `example`."""

    def __init__(
        self,
        example: Bindings,
        pinned: Collection[Expr],
        forced: Sequence[bool],
        is_users: Callable[[str], bool],
        has_real_bools: bool,
    ) -> None:
        self.example, self._forced, self._is_users = example, forced, is_users
        self._pinned = {x: example[x] for x in pinned}
        self.emit = _LocatingEmitter(self.place)
        self.has_real_bools = has_real_bools  # then each comparison of numbers is a branch
        self.decisions: list[Decision] = []
        self.threads: list[int] = []  # what calls within the function have asked for
        self.has_formatted = False  # whether a traced value may have got into a string
        self._elements = Elements(self.emit)

    def place(self) -> str:
        """The user's line that is running."""
        frame: FrameType | None = sys._getframe() if current_tracer.get() is self else None
        while frame and not self._is_users(str(frame.f_globals.get("__name__"))):
            frame = frame.f_back
        return place_of(frame) if frame else ""

    def decide(self, condition: Condition) -> bool:
        if not isinstance(condition := substitute(condition, self._pinned), Expr):
            return bool(condition)
        for decision in self.decisions:
            if decision.condition == condition:
                return decision.outcome
        number = len(self.decisions)
        outcome = self._forced[number] if number < len(self._forced) else self.holds_for_example(condition)
        self.decisions.append(Decision(condition, outcome, self.place()))
        return outcome

    def holds_for_example(self, condition: Condition) -> bool:
        with suppress(ResampleError):  # on a way that the example does not take, it may divide by zero
            return bool(substitute(condition, self.example))
        return False

    def shown(self, number: Expr, specification: str) -> str:
        """A small integer may well make a key, so it is pinned. Any other text is fit only for a message."""
        if all(_is_small_integer(self.example[x]) for x in variables(number)):
            return format(self.pin(number, "a string"), specification)
        self.has_formatted = True
        return f"<{number}>" if self._forced else f"<{number} = {substitute(number, self.example)}>"

    def pin(self, number: Any, purpose: str) -> Any:
        """`number` as a plain one. To fix its variables, the run ends, and the next one has them so."""
        number = substitute(number, self._pinned)
        if not (unknown := variables(number)):
            return number
        if all(_is_small_integer(self.example[x]) for x in unknown):
            raise Pin(unknown)
        if _is_small_integer(value := substitute(number, self.example)):
            self.emit.require(equal(number, value), f"the function was traced for {number} = {value}")
            return value
        values = ", ".join(f"{x} is {self.example[x]}" for x in unknown)
        raise NeedsValues(
            f"{purpose} needs a plain number, but this one differs from call to call ({values}); "
            f"only lengths and integers up to {MOST_PINNED} get traces of their own"
        )

    def elements(self, value: Value) -> Array | None:
        """As numbers and shape expressions, if they follow from lengths, constants and small arguments."""
        if (found := self._elements.of(value)) is not None:
            return found
        sources = list(self._inputs_behind(value))
        if all(x.rank <= 2 and self.example_size(x) <= MOST_PINNED for x in sources):
            self.pin_shapes(*sources)
        return None

    def example_size(self, value: Value) -> int:
        return math.prod(substitute(length, self.example) for length in value.shape)

    def pin_shapes(self, *values: Value) -> None:
        for length in (length for value in values for length in value.shape):
            self.pin(length, "the shape of this array")

    def _inputs_behind(self, value: Value) -> Iterator[Value]:
        seen, pending = set(), [value]
        while pending:
            if (x := pending.pop()) not in seen:
                seen.add(x)
                pending += () if isinstance(x, Input) else self.emit.producers[x].operands
        return (x for x in seen if isinstance(x, Input))
