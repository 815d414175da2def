"""Attributes by reflection. An op's field annotations are all that parsing and substitution need."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from resample_ir.ir.expr import Bindings, Expr, Symbol, check_digits, format_scalar, substitute
from resample_ir.ir.graph import Graph, Op, Value
from resample_ir.ir.late.maths import whole
from resample_ir.ir.late.numbers import Late, LateBool, LateInt, to_float
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Opaque, Shape, Tensor, TensorType
from resample_ir.support.errors import ResampleError, located

Record = TypeVar("Record")

_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Fraction: "a number",
    str: "a string",
    NoneType: "none",
    Expr: "a shape expression",
    Tensor: "a tensor",
    TensorType: "a tensor type",
    Graph: "a body",
}
_GIVEN: dict[type, str] = {
    **dict.fromkeys((tuple, list), "a list"),
    **dict.fromkeys((Tensor, Value), "a tensor"),
    dict: "{...}",
    NoneType: "none",
    TensorType: "a type",
}


def _annotations(record: Any) -> dict[str, Any]:
    """The attributes of an op, or of a record inside one, and their types."""
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in fields(record) if field.compare}


def _defaults(record: Any) -> dict[str, Any]:
    return {field.name: field.default for field in fields(record) if field.default is not MISSING}


annotations: Callable[[Any], dict[str, Any]] = cache(_annotations)
defaults: Callable[[Any], dict[str, Any]] = cache(_defaults)


_ATOMS = frozenset({int, float, bool, str, NoneType, Fraction})


@cache
def _is_record_type(kind: type) -> bool:
    return is_dataclass(kind) and not issubclass(kind, Expr | Tensor | Graph | TensorType)


def is_record(value: Any) -> bool:
    """Whether `value` is made of attributes, and not an atom of the text form."""
    kind: type = type(value)
    return _is_record_type(kind)


def build(record: type[Record], entries: Mapping[str, Any]) -> Record:
    """A `record` from parsed attributes."""
    known = annotations(record)
    for name in entries:
        if name not in known:
            raise ResampleError(f'unknown attribute "{name}"; it takes {", ".join(known) or "none"}')
    for name in known:
        if name not in entries and name not in defaults(record):
            raise ResampleError(f'attribute "{name}" is missing')
    values = {}
    for name, value in entries.items():
        with located(name):
            values[name] = _coerced(value, known[name])
    return record(**values)


def check_types(record: Any) -> None:
    """Refuse attributes that would not parse back as they are. A record does not check its own."""
    for name, annotation in annotations(type(record)).items():
        with located(name):
            _check_type(getattr(record, name), annotation)


def _check_type(value: Any, annotation: Any) -> None:
    options = _options(annotation)
    if isinstance(value, tuple) and (lists := [x for x in options if get_origin(x) is tuple]):
        for item in value:
            _check_type(item, _item_type(lists[0]))
    elif is_record(value) and any(isinstance(x, type) and isinstance(value, x) for x in options):
        check_types(value)
    elif type(_coerced(value, annotation)) is int and isinstance(value, float):
        raise ResampleError(f"expected a whole number, not {value}")


def _coerced(value: Any, annotation: Any) -> Any:
    options = _options(annotation)
    word = value.name if isinstance(value, Symbol) else value
    if isinstance(value, float) and value.is_integer() and int in options and float not in options:
        check_digits(integer := int(value))
        return integer
    for option in options:
        if get_origin(option) is tuple:
            if isinstance(value, tuple):
                return tuple(_coerced(item, get_args(option)[0]) for item in value)
        elif issubclass(option, StrEnum):
            if isinstance(word, str):
                if word not in list(option):
                    raise ResampleError(f"{quote(word)} is not one of {', '.join(option)}")
                return option(word)
        elif option is object:
            return _untyped(value)
        elif isinstance(value, dict):
            if issubclass(option, Op):
                return _nested_op(option, dict(value))
            if option not in _DESCRIPTIONS:
                return build(option, value)
        elif isinstance(value, option) and not (option is int and isinstance(value, bool)):
            return value
    if float in options and type(value) in (int, Fraction):
        return float(value)
    if float in options and isinstance(value, bool):
        return value
    expected = " or ".join(dict.fromkeys(map(_describe, options)))
    raise ResampleError(f"expected {expected}, not {_GIVEN.get(type(value)) or format_scalar(value)}")


def _nested_op(kind: type[Op], entries: dict[str, Any]) -> Op:
    """`{op = name, ...}`"""
    choices = {name: op for name, op in Op.registry.items() if issubclass(op, kind)}
    name = entries.pop("op", None)
    if not (isinstance(name, Symbol) and name.name in choices):
        raise ResampleError(f"op must be one of {', '.join(choices)}")
    return build(choices[name.name], entries)


def _untyped(value: Any) -> Any:
    if isinstance(value, dict):
        raise ResampleError("expected a number, a string, a tensor or a list, not {...}")
    return tuple(map(_untyped, value)) if isinstance(value, tuple) else value


def _describe(option: Any) -> str:
    if get_origin(option) is tuple:
        return "a list"
    if issubclass(option, Op):
        return "{op = ..., ...}"
    if issubclass(option, StrEnum):
        return f"one of {', '.join(option)}"
    return _DESCRIPTIONS.get(option) or f"{{{', '.join(annotations(option))}}}"


def atoms(value: Any) -> Iterator[Any]:
    """The numbers and such in an attribute, or in all the attributes of an op, outside its body."""
    if isinstance(value, TensorType):
        yield from value.shape
    elif isinstance(value, tuple):
        for item in value:
            yield from atoms(item)
    elif is_record(value):
        for name in annotations(type(value)):
            yield from atoms(getattr(value, name))
    else:
        yield value


def expressions(value: Any) -> Iterator[Expr]:
    return (x for x in atoms(value) if isinstance(x, Expr))


def substituted(value: Any, bindings: Bindings, annotation: Any = object) -> Any:
    """An attribute, or a whole op, with its shape expressions evaluated."""
    if type(value) in _ATOMS:
        return value
    if isinstance(value, Expr):
        number = substitute(value, bindings)
        if isinstance(number, Late):
            return _late_coerced(number, annotation)
        return number if type(number) in _options(annotation) else _coerced(number, annotation)
    if isinstance(value, TensorType):
        if isinstance(value, Opaque):
            return value
        return TensorType(value.dtype, substituted(value.shape, bindings, Shape))
    if isinstance(value, tuple):
        item_type = _item_type(annotation)
        return tuple([substituted(item, bindings, item_type) for item in value])
    if is_record(value):
        known = annotations(type(value))
        return type(value)(**{k: substituted(v, bindings, known.get(k)) for k, v in vars(value).items()})
    return value


def _late_coerced(number: Late, annotation: Any) -> Any:
    """As `_coerced`, which is left to word a refusal."""
    options = _options(annotation)
    if isinstance(number, LateBool):
        if bool in options or float in options or object in options:
            return number
    elif object in options or (isinstance(number, LateInt) and int in options) or Fraction in options:
        return number
    elif float in options:
        return to_float(number)
    elif int in options and (integer := whole(number)) is not None:
        return integer
    _coerced(number.peek(), annotation)
    raise ResampleError(f"expected {' or '.join(dict.fromkeys(map(_describe, options)))}")


@cache
def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)


@cache
def _item_type(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is tuple else object
