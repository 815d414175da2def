"""Remembering work on a kernel's body, since a plan's next step, or the next plan, may ask again."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from resample_ir.ir.graph import Graph, Value

Result = TypeVar("Result")
_known: WeakKeyDictionary[Value, dict[object, tuple[Any, Any]]] = WeakKeyDictionary()


class LastPerBody(Generic[Result]):
    """One result for each body, for as long as that lives. Neither key nor result may refer to the body."""

    def get(self, body: Graph, key: Any, compute: Callable[[], Result]) -> Result:
        entries = _known.setdefault(body.outputs[0], {})
        entry: tuple[Any, Result] | None = entries.get(self)
        if entry is None or entry[0] != key:
            if entry and isinstance(entry[1], Graph):  # an old plan may keep it alive, but will not ask again
                _known.pop(entry[1].outputs[0], None)
            entry = entries[self] = key, compute()
        return entry[1]
