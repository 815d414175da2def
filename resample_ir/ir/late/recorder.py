"""Recording a planner's run as instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

from resample_ir.ir.late.numbers import INT64, Late, LateAddress, LateBool, LateInt, NotRecordable
from resample_ir.ir.late.script import Linked, Opcode, Recording, Scope
from resample_ir.support.errors import ResampleError

_FLOAT_BITS, _INTEGER_BITS = struct.Struct("d"), struct.Struct("q")
_MOST_PATHS = 64  # through one scope, without an example
_MOST_ATTEMPTS = 4096  # at a path, in all of a script's scopes


class ExampleCall(Protocol):
    """The call that is being recorded. Values come from the machine, which also replays them later."""

    def execute(self, recording: Recording, first: int, stop: int) -> None:
        """Run the instructions that write those registers."""

    def read(self, register: int) -> int: ...


class TooManyPaths(Exception):  # noqa: N818 (not an error)
    """The code branches on its sizes too often for every path to be recorded."""


class Recorder:
    """Records the scopes of one script, one at a time.

    With an `example`, a branch goes the way that it does for that call. Without one, every way is recorded.
    """

    def __init__(self) -> None:
        self.is_portable = False  # whether another machine will replay it, whose libm may round differently
        self.linked: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by address
        self.count = 0  # of recordings
        self._example: ExampleCall | None = None
        self._recording = Recording(None, 0)
        self._executed = 0  # the registers that the example has values for
        self._answers: Iterator[bool] = iter(())
        self._path: list[bool] = []
        self._attempts = 0

    @property
    def has_example(self) -> bool:
        return self._example is not None

    def record(self, scope: Scope, example: ExampleCall | None) -> None:
        """Add the path that `example` takes, which must have run up to the scope, or else every path."""
        if example and self._attempts:
            raise NotRecordable  # every path that can be recorded has been
        self._example = example
        try:
            self._record(scope)
        finally:
            self._example = None

    def scope(self, code: Callable[[], None]) -> None:
        """Run `code` as a scope. It may run again in any later call, and must leave no late number behind."""
        self._catch_up()
        scope = Scope(code, self._recording)
        self._record(scope)
        register = self.link(scope).register
        self._catch_up()
        self._executed = self._append(Opcode.ENTER, register) + 1

    def _record(self, scope: Scope) -> None:
        if self._example:
            with self._recording_of(scope):
                scope.code()
            return
        untried: list[list[bool]] = [[]]
        while untried:
            answers, outer = untried.pop(), (self._answers, self._path)
            self._answers, self._path, self._attempts = iter(answers), [], self._attempts + 1
            try:
                with self._recording_of(scope):
                    scope.code()
            except (ResampleError, NotRecordable):
                pass  # sizes that take this path find no recording, and are refused
            untried += [[*self._path[:n], False] for n in range(len(answers), len(self._path))]
            self._answers, self._path = outer
            if len(scope.recordings) > _MOST_PATHS or self._attempts > _MOST_ATTEMPTS:
                raise TooManyPaths

    @contextmanager
    def _recording_of(self, scope: Scope) -> Iterator[None]:
        outer = self._recording, self._executed
        self._recording, self._executed = Recording(scope.parent, scope.base), scope.base
        try:
            yield
            self._catch_up()
            scope.add(self._recording)
            self.count += 1
        finally:
            self._recording, self._executed = outer

    def _append(self, opcode: Opcode, a: int = 0, rest: int = 0) -> int:
        recording = self._recording
        recording.words.extend((opcode | a << 32, rest))
        recording.end += 1
        return recording.end - 1

    def compute(self, opcode: Opcode, kind: type, a: int = 0, b: int = 0, c: int = 0) -> Any:
        """The result of a pure instruction, as a late number of that `kind`."""
        key = opcode, kind, a, b, c
        found = self._found(key, max(a, b, c))
        if found is None:
            found = self._recording.known[key] = kind(self, self._append(opcode, a, b | c << 32))
        return found

    def _found(self, key: tuple[Any, ...], newest: int) -> Any:
        """What this recording computed, or an outer one before it was entered.

        What an outer one computes later lies in the registers that this one is using.
        """
        recording, visible = self._recording, self._recording.end
        while (found := recording.known.get(key)) is None:
            if newest >= recording.base or recording.parent is None:
                return None
            recording, visible = recording.parent, recording.base
        return found if found.register < visible else None

    def register(self, value: Any) -> int:
        """That of a late integer or float, or one that holds a plain number."""
        if isinstance(value, Late):
            return value.register  # type: ignore[attr-defined, no-any-return]
        bits = _INTEGER_BITS.unpack(_FLOAT_BITS.pack(value))[0] if isinstance(value, float) else int(value)
        found = self._found(key := (Opcode.CONSTANT, bits), -1)
        if found is None:
            if bits not in INT64:
                raise NotRecordable
            found = self._recording.known[key] = LateInt(self, self._append(Opcode.CONSTANT, 0, bits))
        return found.register  # type: ignore[no-any-return]

    def link(self, target: Linked) -> Any:
        """Its address. It lives as long as the recording."""
        self._recording.links[len(self._recording.words) + 1] = self.linked[target.address] = target
        return LateInt(self, self._append(Opcode.CONSTANT, 0, target.address))

    def frame(self) -> Any:
        return self.compute(Opcode.FRAME, LateInt)

    def load(self, address: LateInt, word: int, kind: type = LateInt) -> Any:
        return kind(self, self._append(Opcode.LOAD, address.register, word))

    def store(self, address: Any, word: int, value: Any) -> None:
        self._append(Opcode.STORE, address.register, word | self.register(value) << 32)

    def keep(self, size: Any) -> Any:
        """The address of `size` bytes on a cache line, which last as long as the plan."""
        return LateAddress(self, self._append(Opcode.KEEP, self.register(size)))

    def borrow(self, size: Any) -> Any:
        """The same, until the scope ends."""
        return LateInt(self, self._append(Opcode.BORROW, self.register(size)))

    def call(self, routine: Linked, *arguments: Any) -> Any:
        """The routine's result. Arguments are integers or floats."""
        for number, argument in enumerate(arguments):
            self._append(Opcode.ARGUMENT, self.register(argument), number)
        return LateInt(self, self._append(Opcode.CALL, self.link(routine).register))

    def measure(self, routine: Linked, *arguments: Any) -> Any:
        """`call`, for a routine that only reads what will not change."""
        registers = tuple(map(self.register, arguments))
        found = self._found(key := (routine.address, None, *registers), max(registers))
        if found is None:
            found = self._recording.known[key] = self.call(routine, *arguments)
        return found

    def shapes_known(self) -> None:
        self._append(Opcode.SHAPES_KNOWN)

    def _catch_up(self) -> None:
        if self._example and self._executed < self._recording.end:
            first, self._executed = self._executed, self._recording.end
            self._example.execute(self._recording, first, self._executed)

    def peek(self, register: int) -> int:
        if self._example is None:
            return 0
        if register >= self._executed:
            self._catch_up()
        return self._example.read(register)

    def _guarded(self, register: int) -> bool | None:
        """The value that an earlier guard has made sure of."""
        recording: Recording | None = self._recording
        visible = self._recording.end
        while recording:
            if (guard := recording.guards.get(register)) and guard[1] < visible:
                return guard[0]
            visible = recording.base
            recording = recording.parent if register < visible else None
        return None

    def has_decided(self, condition: LateBool) -> bool:
        """Whether it is known to hold."""
        if condition.opposite is not None:
            return self._guarded(condition.opposite.register) is False
        return self._guarded(condition.register) is True

    def decide(self, condition: LateBool) -> bool:
        if (value := self._guarded(condition.register)) is None:
            if self._example:
                value = condition.peek()
            else:
                self._path.append(value := next(self._answers, True))
            guard = self._append(Opcode.GUARD, condition.register, value)
            self._recording.guards[condition.register] = value, guard
        return value

    def settle(self, number: LateInt) -> int:
        """Its value in this call, for the calls that share it."""
        if self._example is None:
            raise NotRecordable
        value = int(number.peek())
        self.decide(number == value)
        return value
