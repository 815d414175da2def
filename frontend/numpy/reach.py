"""The Python state that a jitted function can reach."""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from resample_ir.frontend.tracing.authors import Author, author_of, names_in
from resample_ir.frontend.tracing.guard import Condition, on_array, on_state
from resample_ir.frontend.tracing.holders import Namespace, Slot
from resample_ir.frontend.tracing.reach import Reach, namespace_of


class FunctionReach(Reach):
    """The function's own package is the user's, even where it is installed."""

    most_copied_bytes = math.inf

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        inner = function
        while isinstance(inner, functools.partial):
            inner = inner.func
        self._package = str(getattr(inner, "__module__", "")).partition(".")[0]
        super().__init__((function, *arguments))

    def author_of(self, module_name: str) -> Author:
        package, author = module_name.partition(".")[0], author_of(module_name)
        if package == "numpy":
            return Author.MACHINERY
        return Author.USER if author is Author.LIBRARY and package == self._package else author

    def _visit(self, value: Any, path: str, owner: Slot | None) -> None:
        if isinstance(value, FunctionType) and vars(value) and id(value) not in self._seen:
            self._add_namespace(Namespace(value.__name__, vars(value)), owner, is_torchs=False)
        super()._visit(value, path, owner)

    def _visit_object(self, value: Any, path: str, owner: Slot | None) -> None:
        """Another jitted function leads to its own, and a mapping such as a `ChainMap` to its dicts."""
        super()._visit_object(value, path, owner)
        if self.author_of(type(value).__module__) is Author.MACHINERY:
            for name, inner in (namespace_of(value) or {}).items():
                if name == "__wrapped__" or isinstance(value, Mapping):
                    self._visit(inner, path, owner)

    def conditions(self, written: set[Slot]) -> Iterator[Condition]:
        """That all is as it is now, but for what each call writes anew."""
        own = [
            code for code, author in self._ran.items() if author is Author.USER and code.co_name != "<module>"
        ]
        for name in (name for code in own for name in names_in(code, "IMPORT_NAME")):
            self._visit(sys.modules.get(name), name, None)
        if not self.names.isdisjoint({"environ", "getenv"}):
            self._visit(os.environ, "os.environ", None)
        yield from on_state(self, written, {})
        yield from (on_array(path, x) for path, x in self.arrays.values() if isinstance(x, np.ndarray))
        for slot in (x for x in self.slots() if type(x.before) is list and x not in written):
            # 1 and 1.0 are equal, but promote differently.
            if slot.before and all(isinstance(x, int | float) for x in slot.before):
                yield Condition(
                    slot.path, "[*map(type, {0}())] == {1}", (slot.get, [*map(type, slot.before)])
                )
