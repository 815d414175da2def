"""The error that a user's model, file or arguments can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class ResampleError(Exception):
    """Bad input. Each line of the message names a place and a cause."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix `place` to the errors raised inside. An indented line continues the one above it."""
    try:
        yield
    except ResampleError as error:
        lines = (line if line.startswith(" ") else f"{place}: {line}" for line in str(error).splitlines())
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
