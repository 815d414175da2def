"""Values as text that is the same in every process, and differs wherever an emitter could tell them apart.

Neither `repr` nor `==` will do: one leaves out a tensor's data, and the other takes 1 for 1.0 and for True.
"""

import dataclasses
import struct
from collections.abc import Callable, Iterable
from enum import Enum, Flag
from typing import Any

import numpy as np

from resample_ir.backends.llvm.core.fingerprint import covers
from resample_ir.support.records import is_frozen

_Speller = Callable[[Any], str]


def spell(value: object) -> str:
    return _SPELLERS[type(value)](value)


def full_name(definition: Any) -> str:
    """Of a class or a function, for which the name and the fingerprint must be able to stand."""
    module = getattr(definition, "__module__", "")
    name = f"{module}.{getattr(definition, '__qualname__', '<unnamed>')}"
    assert "<" not in name, f"{definition} is not defined at the top of a module, so its name is ambiguous"
    assert covers(module) or not module.startswith("resample_ir."), f"the fingerprint does not cover {name}"
    return name


def _spell_all(values: Iterable[object]) -> str:
    return f"({','.join([_SPELLERS[type(x)](x) for x in values])})"


class _Spellers(dict[type, _Speller]):
    """By exact type, since a subclass may hold more than its base."""

    def __missing__(self, kind: Any) -> _Speller:
        return self.setdefault(kind, _new_speller(kind))


def _new_speller(kind: Any) -> _Speller:
    name = full_name(kind)
    if issubclass(kind, Flag):
        return lambda flags: f"{name}({flags._value_})"
    if issubclass(kind, Enum):
        return lambda member: f"{name}.{member._name_}"
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda items: name + _spell_all(items)
    if issubclass(kind, np.number | np.bool_):
        return lambda scalar: f"{name}({scalar.tobytes().hex()})"
    assert hasattr(kind, "__dataclass_params__"), f"a {name} cannot be part of a key"
    assert is_frozen(kind), f"a {name} can change, so it cannot be part of a key"
    fields = [field.name for field in dataclasses.fields(kind)]
    return lambda value: name + _spell_all(map(value.__getattribute__, fields))


_SPELLERS = _Spellers(
    {
        type(None): repr,
        bool: repr,
        int: hex,
        str: ascii,
        float: lambda number: f"float({struct.pack('<d', number).hex()})",
        bytes: lambda data: f"bytes({data.hex()})",
        tuple: _spell_all,
    }
)
