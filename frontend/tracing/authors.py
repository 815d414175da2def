"""Watching which Python code runs, and telling whose it is."""

import contextlib
import dis
import enum
import functools
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Author(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()  # its globals are its own business
    LAYERS = enum.auto()  # torch's modules and functions, whose names are those of its own objects
    MACHINERY = enum.auto()  # the rest of torch, the standard library, and this package


@functools.cache
def author_of(module_name: str) -> Author:
    package, file = (
        module_name.partition(".")[0],
        getattr(sys.modules.get(module_name), "__file__", None) or "",
    )
    if package == "torch":
        return Author.LAYERS if module_name.startswith(("torch.nn.", "torch.ao.")) else Author.MACHINERY
    if package == "resample_ir":
        return Author.MACHINERY
    if {"site-packages", "dist-packages"} & set(Path(file).parts):
        return Author.LIBRARY
    is_standard = package in sys.builtin_module_names or file.startswith(_STANDARD_LIBRARY)
    return Author.MACHINERY if is_standard else Author.USER


def names_in(code: CodeType, kind: str) -> list[Any]:
    """The arguments of the instructions that have `kind` in their names."""
    return [x.argval for x in dis.get_instructions(code) if kind in x.opname]


@contextlib.contextmanager
def calls_seen_by(observer: Callable[..., None] | None) -> Iterator[None]:
    """In this thread. A debugger or a measure of coverage has to wait meanwhile."""
    previous = sys.gettrace()
    sys.settrace(observer)
    try:
        yield
    finally:
        sys.settrace(previous)
