"""Python objects that hold a model's state, each with a record of what it held before the model ran."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ABSENT: Any = object()


@dataclass(eq=False)
class Holder:
    """A dict, list, deque or set. `used` has the keys that the model may have read or written."""

    path: str  # as a user would write it, for messages and for the names of params
    container: Any
    before: dict[Any, Any] = field(init=False)
    used: dict[Any, None] = field(default_factory=dict)
    owners: list["Slot | None"] = field(default_factory=list)  # what leads to it. None is the model itself

    def __post_init__(self) -> None:
        self.before = self.contents()

    def contents(self) -> dict[Any, Any]:
        if isinstance(self.container, list | deque):
            return dict(enumerate(self.container))
        return dict.fromkeys(self.container) if isinstance(self.container, set) else dict(self.container)

    def get(self, key: Any) -> Any:
        if isinstance(self.container, dict) and key not in self.container:
            raise KeyError(key)  # where a defaultdict would gain one
        return self.container[key]

    def put(self, key: Any, value: Any) -> None:
        """Only a mapping can be given `ABSENT`."""
        if value is ABSENT:
            self.container.pop(key, None)
        else:
            self.container[key] = value

    def changes(self, since: dict[Any, Any]) -> list["Slot"]:
        now = self.contents()
        return [Slot(self, key) for key in since | now if since.get(key, ABSENT) is not now.get(key, ABSENT)]

    def restore(self, slots: Sequence["Slot"]) -> None:
        """A sequence or a set is restored whole, and so is a dict that has lost a key, for its order."""
        if isinstance(self.container, dict) and all(slot.current is not ABSENT for slot in slots):
            for slot in slots:
                self.put(slot.key, slot.before)
        elif isinstance(self.container, list | deque):
            self.container.clear()
            self.container.extend(self.before.values())
        else:
            self.container.clear()
            self.container.update(self.before)


@dataclass(eq=False)
class Namespace(Holder):
    """The `__dict__` of an object or of a Python module. Other threads may own the unused names."""

    def changes(self, since: dict[Any, Any]) -> list["Slot"]:
        return [slot for slot in super().changes(since) if slot.key in self.used]

    def restore(self, slots: Sequence["Slot"]) -> None:
        for slot in slots:
            self.put(slot.key, slot.before)


@dataclass(eq=False)
class ModuleNamespace(Namespace):
    """That of an `nn.Module`, all of which is the model's."""

    changes = Holder.changes


@dataclass(eq=False)
class Attributes(Namespace):
    """What has no `__dict__` to write to: a class, a closure's cell, or an object with `__slots__`."""

    keys: tuple[str, ...] = ()  # but for a class

    def contents(self) -> dict[Any, Any]:
        if isinstance(self.container, type):
            return dict(vars(self.container))
        return {key: value for key in self.keys if (value := self._attribute(key)) is not ABSENT}

    def _attribute(self, key: str) -> Any:
        try:
            return self.get(key)
        except (AttributeError, ValueError):  # the second, from an empty cell
            return ABSENT

    def get(self, key: Any) -> Any:
        return vars(self.container)[key] if isinstance(self.container, type) else getattr(self.container, key)

    def put(self, key: Any, value: Any) -> None:
        if value is not ABSENT:
            setattr(self.container, key, value)
        elif key in self.contents():
            delattr(self.container, key)


class Slot(NamedTuple):
    holder: Holder
    key: Any

    @property
    def before(self) -> Any:
        return self.holder.before.get(self.key, ABSENT)

    @property
    def current(self) -> Any:
        try:
            return self.get()
        except (AttributeError, LookupError, TypeError, ValueError):
            return ABSENT

    @property
    def path(self) -> str:
        if self.key in ("cell_contents", "_modules", "_parameters", "_buffers"):
            return self.holder.path
        key = self.key if isinstance(self.key, str | int) else "..."
        return f"{self.holder.path}.{key}" if self.holder.path else str(key)

    def get(self) -> Any:
        return self.holder.get(self.key)


class Tally:
    """A number that can be counted up or down, and fails when it is put to any other use."""

    def __add__(self, other: Any) -> "Tally":
        return self

    def __bool__(self, *others: Any) -> bool:
        raise TypeError("the count was read")

    __radd__ = __sub__ = __add__
    __eq__ = __ne__ = __bool__
