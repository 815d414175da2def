"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class. For the compiler's classes, that was a fifth
of a process that resizes one image. These share theirs, and work with `fields`, `replace` and `match`.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(*, eq: bool = True, repr: bool = True, kw_only: bool = False) -> Callable[[Class], Class]:
    """A record's bases and subclasses that have fields must be records too."""

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out from the signature
        dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
        cls.__init__, cls.__setattr__, cls.__delattr__ = _initializer(cls), _refuse_change, _refuse_change
        if eq:
            key = attrgetter("__class__", *(x.name for x in fields(cls) if x.compare))
            cls.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
            cls.__hash__ = lambda self: hash(key(self))
        if repr:
            cls.__repr__ = _shown
        return cls

    return define


def is_frozen(cls: Any) -> bool:
    """Of a record, or any other dataclass."""
    return bool(cls.__dataclass_params__.frozen or cls.__setattr__ is _refuse_change)


def _initializer(cls: Any) -> Callable[..., None]:
    taken = [x for x in fields(cls) if x.init]
    assert all(x.default_factory is MISSING for x in taken), "a record's defaults are immutable"
    defaults, positional = {x.name: x.default for x in taken}, [x.name for x in taken if not x.kw_only]
    known, required = set(defaults), {x.name for x in taken if x.default is MISSING}
    finishes = hasattr(cls, "__post_init__")

    def initialize(self: Any, /, *values: Any, **named: Any) -> None:
        given, state = dict(zip(positional, values, strict=False), **named), self.__dict__
        if len(given) != len(values) + len(named) or not required <= {*given} <= known:
            raise TypeError(f"{cls.__name__} takes {', '.join(defaults) or 'no arguments'}, each once")
        state |= defaults | given
        if finishes:
            self.__post_init__()

    return initialize


def _refuse_change(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")


def _shown(self: Any) -> str:
    parts = (f"{x.name}={getattr(self, x.name)!r}" for x in fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"
