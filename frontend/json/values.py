"""The types, tensors and attributes of a hand-written JSON graph."""

import math
from typing import Any

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

from resample_ir.frontend.json.text import as_integer, as_list, as_object, as_text, is_integer, unexpected
from resample_ir.frontend.onnx.literals import default_type
from resample_ir.frontend.onnx.tensors import TYPE_CODES, converted, element_type, type_name
from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.support.errors import ResampleError, located

VALUE_KEYS = {
    "name": (),
    "dtype": ("type", "elem_type", "data_type"),
    "shape": ("dims",),
    "doc": ("doc_string",),
}
_TENSOR_KEYS = {**VALUE_KEYS, "data": ("value", "values")}
_DTYPE_NAMES = {
    name: dtype
    for dtype, code in TYPE_CODES.items()
    for name in (str(dtype), dtype.long_name, type_name(code), f"tensor({type_name(code)})")
}


def as_dtype(value: Any) -> DType:
    """A type by its name in the IR, NumPy or ONNX, or by ONNX's number for it."""
    if is_integer(value) and not isinstance(value, bool):
        return element_type(int(value))
    if not isinstance(value, str) or value.lower() not in _DTYPE_NAMES:
        raise unexpected(value, f"one of the types {', '.join(dtype.long_name for dtype in DType)}")
    return _DTYPE_NAMES[value.lower()]


def as_shape(value: Any) -> list[int | str | None]:
    """Lengths, names of lengths that vary, and None for those that vary and have no name."""
    if not isinstance(value, list):
        raise unexpected(value, "a list")
    return list(map(_as_dimension, value))


def _as_dimension(value: Any) -> int | str | None:
    if isinstance(value, str):
        if not value.removeprefix("-").replace(".", "", 1).isdecimal():
            return as_text(value)
        value = float(value)
    if value is None or value == -1:
        return None
    if not is_integer(value) or value < 0:
        raise unexpected(value, "a length, a name or null")
    return int(value)


def as_tensor(value: Any) -> tuple[Array, bool]:
    """A constant, and whether it states its type."""
    if not isinstance(value, dict):
        return _as_array(value), False
    entries = as_object(value, _TENSOR_KEYS, required=["data"])
    with located("data"):
        array = _as_array(entries["data"])
    if "shape" in entries:
        with located("shape"):
            shape = list(map(as_integer, as_list(entries["shape"])))
            try:
                array = array.reshape(shape)
            except ValueError:
                raise ResampleError(f"{format_shape(shape)} does not fit {array.size} numbers") from None
    if "dtype" not in entries:
        return array, False
    with located("dtype"):
        return converted(array, as_dtype(entries["dtype"])), True


def _as_array(value: Any) -> Array:
    """Nested lists of numbers, as bool, int64 or float64: the first that loses nothing."""
    nested = np.array(value, object)
    items = nested.ravel().tolist()
    for item in items:
        if not isinstance(item, int | float):
            raise unexpected(item, "numbers, in lists of equal length")
    if items and all(isinstance(item, bool) for item in items):
        return nested.astype(np.bool_)
    if all(is_integer(item) and (item != 0 or math.copysign(1, item) > 0) for item in items):
        return nested.astype(np.int64)
    return np.array(list(map(_as_float, items))).reshape(nested.shape)


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        raise unexpected(number, "a number that fits float64") from None


def as_attribute(name: str, value: Any, wanted: int | None) -> AttributeProto:
    """An attribute of the `wanted` type if `value` can be one. The importer reports a mismatch."""
    if wanted == AttributeProto.TENSOR:
        array, typed = as_tensor(value)
        tensor = numpy_helper.from_array(array if typed else converted(array, default_type(array)))
        return helper.make_attribute(name, tensor)
    if isinstance(value, str):
        return helper.make_attribute(name, as_text(value))
    items = as_list(value)
    for item in items:
        if not isinstance(item, int | float):
            raise unexpected(item, "a string, a number or a list of numbers")
    whole = wanted not in (AttributeProto.FLOAT, AttributeProto.FLOATS) and all(map(is_integer, items))
    numbers = [int(item) if whole else _as_float(item) for item in items]
    if isinstance(value, list) or wanted in (AttributeProto.INTS, AttributeProto.FLOATS):
        return helper.make_attribute(
            name, numbers, attr_type=AttributeProto.INTS if whole else AttributeProto.FLOATS
        )
    return helper.make_attribute(name, numbers[0])
