"""The table of converters, keyed by operator name.

A converter takes an `Emitter` and then the arguments of the operator's schema, in their order and
with their defaults. Tensors arrive as `Value`s, symbolic numbers as `Expr`s and dtypes as `DType`s.
Devices, layouts and memory formats arrive as their names, such as "cpu" and "channels_last".
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.ops.extern import NOT_SUPPORTED
from resample_ir.support.errors import ResampleError

Converter = TypeVar("Converter", bound=Callable[..., Any])

_CONVERTERS: dict[str, Callable[..., Any]] = {}


class InvalidCallError(ResampleError):
    """PyTorch could not run the call either, so it is not left to PyTorch."""


def registers(*targets: str) -> Callable[[Converter], Converter]:
    """Enter a converter under full names, such as "aten.add.Tensor" and "_operator.add"."""

    def register(converter: Converter) -> Converter:
        for target in targets:
            assert target not in _CONVERTERS, target
            _CONVERTERS[target] = converter
        return converter

    return register


def converts(*names: str) -> Callable[[Converter], Converter]:
    """Enter a converter for aten operators. A name without an overload means the default one."""
    return registers(*(f"aten.{name}" if "." in name else f"aten.{name}.default" for name in names))


def is_supported(target: str) -> bool:
    return target in _CONVERTERS


def convert(emit: Emitter, target: str, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """Emit one operator. An argument that its converter does not name is refused, never dropped."""
    if not is_supported(target):
        raise ResampleError(NOT_SUPPORTED)
    converter = _CONVERTERS[target]
    try:
        inspect.signature(converter).bind(emit, *arguments, **named)
    except TypeError as error:
        raise ResampleError(f"this form of the operator is not supported ({error})") from None
    return converter(emit, *arguments, **named)
