"""The error that a user's model, file or arguments can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class ResampleError(Exception):
    """Bad input. Each line of the message names a place and a cause."""


class located:  # noqa: N801 (it is used like a function, and a class is quicker to enter than a generator)
    """Prefix `place` to the errors raised inside. An indented line continues the one above it."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ResampleError):
            lines = (x if x.startswith(" ") else f"{self._place}: {x}" for x in str(error).splitlines())
            raise ResampleError("\n".join(lines)) from error.__cause__


def as_path(path: Any) -> Path:
    try:
        file = Path(path)
    except TypeError:
        raise ResampleError(f"expected a path as a str or a Path, not {type(path).__name__}") from None
    if "\0" in str(file):
        raise ResampleError("a path cannot hold a null character")
    return file


@contextmanager
def within_memory(purpose: str) -> Iterator[None]:
    """A model inside every limit may still ask for more than this machine has."""
    try:
        yield
    except MemoryError:
        raise ResampleError(f"there is not enough memory {purpose}") from None
