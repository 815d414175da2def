"""Python objects that hold a model's state, each with a record of what it held before the model ran."""

from collections import deque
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

    def __post_init__(self) -> None:
        self.before = self.contents()

    def contents(self) -> dict[Any, Any]:
        if isinstance(self.container, list | deque):
            return dict(enumerate(self.container))
        return dict.fromkeys(self.container) if isinstance(self.container, set) else dict(self.container)

    def get(self, key: Any) -> Any:
        return self.container[key]

    def put(self, key: Any, value: Any) -> None:
        self.container[key] = value

    def changes(self, since: dict[Any, Any]) -> list["Slot"]:
        now = self.contents()
        return [Slot(self, key) for key in since | now if since.get(key, ABSENT) is not now.get(key, ABSENT)]

    def restore(self) -> None:
        if self.changes(self.before):
            self.container.clear()
            if isinstance(self.container, list | deque):
                self.container.extend(self.before.values())
            else:
                self.container.update(self.before)


@dataclass(eq=False)
class Namespace(Holder):
    """The `__dict__` of an object or of a Python module. Other threads may own the unused names."""

    def changes(self, since: dict[Any, Any]) -> list["Slot"]:
        return [slot for slot in super().changes(since) if slot.key in self.used]

    def put(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del self.container[key]
        else:
            self.container[key] = value

    def restore(self) -> None:
        for slot in self.changes(self.before):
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
        if value is ABSENT:
            delattr(self.container, key)
        else:
            setattr(self.container, key, value)


class Slot(NamedTuple):
    holder: Holder
    key: Any

    @property
    def before(self) -> Any:
        return self.holder.before.get(self.key, ABSENT)

    @property
    def path(self) -> str:
        if self.key in ("cell_contents", "_modules", "_parameters", "_buffers"):
            return self.holder.path
        key = self.key if isinstance(self.key, str | int) else "..."
        return f"{self.holder.path}.{key}" if self.holder.path else str(key)

    def get(self) -> Any:
        return self.holder.get(self.key)
