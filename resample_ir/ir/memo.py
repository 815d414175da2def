"""Remembering work on a kernel's body, since a plan's next step, or the next plan, may ask again."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from resample_ir.ir.graph import Graph, Value

Result = TypeVar("Result")


class LastPerBody(Generic[Result]):
    """One result for each body, for as long as that lives. Neither key nor result may refer to the body."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Value, tuple[Any, Result]] = WeakKeyDictionary()

    def get(self, body: Graph, key: Any, compute: Callable[[], Result]) -> Result:
        known = self._known.get(body.outputs[0])
        if known is None or known[0] != key:
            known = self._known[body.outputs[0]] = key, compute()
        return known[1]
