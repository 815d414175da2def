"""`functools.cached_property` as it is from Python 3.12 on."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class cached_property(Generic[Result]):  # noqa: N801
    """It has no lock. That of 3.11 stays held for ever in a child that was forked while a thread had it."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        result = vars(instance)[self._compute.__name__] = self._compute(instance)
        return result
