"""The form of a call's arguments, or of its results: all but the lengths and the numbers in them.

arguments   image, (0, 0, 99.5, 80), "cubic"
form        an array of uint8 with 3 axes; a tuple of int, int, float, int; "cubic"
arrays      image, array([0, 0, 99.5, 80])
"""

import enum
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import host_view, lazy_kind

NUMBER_TYPES = {bool: np.dtype(np.bool_), int: np.dtype(np.int64), float: np.dtype(np.float64)}
_COMPARED_BY_VALUE = (type(None), str, bytes, enum.Enum, np.dtype, type, range, type(...))


class ArrayForm(NamedTuple):
    dtype: np.dtype[Any]
    rank: int
    is_scalar: bool = False


class NumbersForm(NamedTuple):
    """One Python number, or a flat sequence of them. Together they are one array."""

    container: type | None
    kinds: tuple[type, ...]


class NestedForm(NamedTuple):
    container: type
    keys: tuple[Hashable, ...] | None  # of a dict
    items: tuple[Any, ...]

    def holding(self, items: list[Any]) -> Any:
        if self.keys is not None:
            return self.container(zip(self.keys, items, strict=True))
        return self.container(*items) if hasattr(self.container, "_fields") else self.container(items)


class Fixed:
    """Anything else, such as the name of a mode. The function gets it as it is, in a trace of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = (type(value), value) if isinstance(value, _COMPARED_BY_VALUE) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def nested(value: Any) -> tuple[NestedForm, list[Any]] | None:
    """A container's form, as yet without its items, and those items."""
    kind = type(value)
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return NestedForm(kind, None, ()), list(value)
    return (NestedForm(kind, tuple(value), ()), list(value.values())) if kind is dict else None


def argument_form(value: Any, arrays: list[Array]) -> Any:
    """It adds to `arrays` what the graph takes for `value`."""
    kind = type(value)
    if kind is np.ndarray:
        arrays.append(value)
        return ArrayForm(value.dtype, value.ndim)
    if kind in NUMBER_TYPES:
        arrays.append(_numbers(value, kind))
        return NumbersForm(None, (kind,))
    if kind in (tuple, list) and value and NUMBER_TYPES.keys() >= set(kinds := tuple(map(type, value))):
        arrays.append(_numbers(value, float if float in kinds else int if int in kinds else bool))
        return NumbersForm(kind, kinds)
    if found := nested(value):
        return found[0]._replace(items=tuple([argument_form(item, arrays) for item in found[1]]))
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str | bytes):
        if isinstance(value, np.ma.MaskedArray | np.matrix):
            raise ResampleError(f"a {kind.__name__} has arithmetic of its own; pass a plain array")
        arrays.append(array := host_view(value))
        return ArrayForm(array.dtype, array.ndim, isinstance(value, np.generic))
    if (
        any(hasattr(kind, name) for name in ("__array__", "__array_interface__", "__dlpack__"))
        and kind is not type
    ):
        given = lazy_kind(value) or f"a {kind.__name__}; pass np.asarray of it"
        raise ResampleError(f"only NumPy's arrays are traced, not {given}")
    return Fixed(value)


def _numbers(value: Any, kind: type) -> Array:
    try:
        return np.array(value, NUMBER_TYPES[kind])
    except OverflowError:
        raise ResampleError(f"{value} does not fit in 64 bits") from None


def fixed_values(form: Any) -> Iterator[Any]:
    if isinstance(form, Fixed):
        yield form.value
    elif isinstance(form, NestedForm):
        for item in form.items:
            yield from fixed_values(item)


def result_of(form: Any, arrays: Iterator[Array]) -> Any:
    """What the function would have returned, from the graph's results."""
    if isinstance(form, Fixed):
        return form.value
    if isinstance(form, NestedForm):
        return form.holding([result_of(item, arrays) for item in form.items])
    array = next(arrays)
    if isinstance(form, NumbersForm):
        return array.item()
    array = array if array.dtype == form.dtype else array.view(form.dtype)
    return array[()] if form.is_scalar else array
