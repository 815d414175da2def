"""Keeping stand-ins out of the `lru_cache`s that a traced model calls."""

from collections.abc import Sequence
from typing import Any


class Memos:
    """A block after which each of `functions` that has had a miss is emptied. The list may grow meanwhile."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._functions = functions
        self._misses: list[int] = []

    def __enter__(self) -> "Memos":
        self.note_new()
        return self

    def note_new(self) -> None:
        """It must come before the first call of a function that has joined the list."""
        self._misses += [x.cache_info().misses for x in self._functions[len(self._misses) :]]

    def __exit__(self, *_: object) -> None:
        for function, misses in zip(self._functions, self._misses, strict=False):
            if function.cache_info().misses != misses:
                function.cache_clear()
