"""The table of converters, keyed by NumPy's own functions.

A converter takes a `Tracer` and then those of the function's arguments that it supports, by NumPy's names.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Converter = TypeVar("Converter", bound=Callable[..., Any])

CONVERTERS: dict[Any, Callable[..., Any]] = {}


def converts(*functions: Any) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(functions, converter))
        return converter

    return register
