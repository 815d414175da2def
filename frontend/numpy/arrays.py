"""NumPy's arrays and scalars, traced. A view follows its base, and a write to it goes through to the base."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resample_ir.frontend.numpy.numbers import STORED_AS, as_expression, kind_for, number
from resample_ir.frontend.numpy.traced import Traced
from resample_ir.frontend.numpy.tracer import NeedsValues, Tracer
from resample_ir.ir.graph import Value
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

Read: TypeAlias = Callable[[Value], Value]  # from the base to the view
Write: TypeAlias = Callable[[Value, Value], Value]  # from the base and the view's new value to the new base

_UNSURE = (
    "one of two arrays is written and the other is read, and whether they share memory depends on "
    "strides, as after a reshape; copy one of them first"
)


class _Source(NamedTuple):
    base: "TracedArray"
    seen: Value  # the base, when the view was last read from it
    read: Read
    write: Write | None  # None: NumPy may have made a copy


def _method(function: Any) -> Any:
    return partialmethod(lambda self, *arguments, **options: function(self, *arguments, **options))


def _packed_method(function: Any) -> Any:
    """One that takes a tuple, or its items."""

    def method(self: "TracedArray", *items: Any, **options: Any) -> Any:
        return function(self, *(items if len(items) < 2 else [items]), **options)

    return method


class TracedArray(Traced, NDArrayOperatorsMixin):
    """`dtype` is the value's own, except that uint64, which sums of bytes give, is held as i64."""

    def __new__(
        cls, tracer: Tracer, value: Value, dtype: Any = None, is_scalar: bool = False
    ) -> "TracedArray":
        return object.__new__(TracedArray if is_scalar else _Sized)

    def __init__(self, tracer: Tracer, value: Value, dtype: Any = None, is_scalar: bool = False) -> None:
        self.tracer, self.dtype, self.is_scalar = tracer, np.dtype(dtype or value.dtype.numpy), is_scalar
        self.write_refusal = ""
        self._value: Value | None = value
        self._source: _Source | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """It is what `isinstance` asks."""
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def value(self) -> Value:
        if (source := self._source) and (base := source.base.value) is not source.seen:
            self._value, self._source = source.write and source.read(base), source._replace(seen=base)
        if self._value is None:
            raise ResampleError(_UNSURE)
        return self._value

    def holding(self, value: Value) -> "TracedArray":
        """A new array of the same type."""
        return TracedArray(self.tracer, value, self.dtype)

    def viewed(self, read: Read, write: Write | None) -> "TracedArray":
        view = self.holding(read(self.value))
        view._source = None if self.is_scalar else _Source(self, self.value, read, write)
        return view

    def assign(self, value: Value | None) -> None:
        """`value` has this array's type. None stands for values that cannot be known."""
        source = self._source
        if self.write_refusal:
            raise ResampleError(self.write_refusal)
        if source and source.write and value:
            source.base.assign(source.write(source.base.value, value))
            return
        if source:
            source.base.assign(None)
        self._value, self._source = value, None

    def constant(self) -> Any:
        """The real array or scalar, if every call has the same. Otherwise None."""
        if (known := self.tracer.emit.known(self.value)) is None:
            return None
        real: Array = np.array(known, self.dtype)
        real.flags.writeable = False  # since the trace would not see a write
        return real[()] if self.is_scalar else real

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(number(self.tracer, int, length) for length in self.value.shape)

    ndim = property(lambda self: self.value.rank)
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: np.transpose(self))

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    max, mean, min, prod, std, sum, var = map(
        _method, (np.max, np.mean, np.min, np.prod, np.std, np.sum, np.var)
    )
    dot, ravel, repeat, round = map(_method, (np.dot, np.ravel, np.repeat, np.round))
    squeeze, swapaxes, take = map(_method, (np.squeeze, np.swapaxes, np.take))
    reshape, transpose = map(_packed_method, (np.reshape, np.transpose))

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def copy(self, order: str = "C") -> Any:
        return self if self.is_scalar else np.copy(self, order)  # type: ignore[call-overload]

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __copy__ = __deepcopy__

    def flatten(self) -> Any:
        return self.holding(self.ravel().value)

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(self, dtype: Any, order: str = "K", *, casting: Any = "unsafe", copy: bool = True) -> Any:
        from resample_ir.frontend.numpy.operands import cast

        np.empty(0, self.dtype).astype(dtype, casting=casting)  # NumPy refuses what `casting` forbids
        if not copy and order == "K" and np.dtype(dtype) == self.dtype:
            return self
        result = TracedArray(self.tracer, cast(self.tracer, self, np.dtype(dtype)), dtype, self.is_scalar)
        return result if order == "K" else result.copy(order)

    def item(self) -> Any:
        kind, emit = kind_for(self.dtype), self.tracer.emit
        value = emit.cast(emit.reshape(self.value, ()), STORED_AS[kind])
        elements = self.tracer.elements(value)
        return number(self.tracer, kind, value if elements is None else elements.item())

    def tolist(self) -> Any:
        return [self[n].tolist() for n in range(self.shape[0])] if self.ndim else self.item()

    def __getitem__(self, key: Any) -> Any:
        from resample_ir.frontend.numpy.indexing import read

        return read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        from resample_ir.frontend.numpy.indexing import write

        write(self, key, value)

    def __bool__(self) -> bool:
        as_expression(self.tracer, self.tracer.emit.reshape(self.value, ()), "this branch")
        return bool(self.item())

    def __index__(self) -> int:
        if self.ndim:
            raise TypeError("only an array without axes is an index")
        return operator.index(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __hash__(self) -> int:
        return hash(self.item() if self.is_scalar else [])

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else np.round(self, digits)

    def __floor__(self) -> Any:
        return math.floor(self.item())

    def __ceil__(self) -> Any:
        return math.ceil(self.item())

    def __trunc__(self) -> Any:
        return math.trunc(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if (real := self.constant()) is None:
            raise NeedsValues(
                "this needs the array's values, which a trace does not have; look them up with np.take, "
                "write only to arrays that the function makes, "
                "and use the operations that docs/reference/python.md lists"
            )
        return np.array(real, dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        from resample_ir.frontend.numpy.dispatch import called_ufunc

        return called_ufunc(self.tracer, ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from resample_ir.frontend.numpy.dispatch import called_function

        return called_function(self.tracer, function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'numpy.{self.__class__.__name__}' object has no attribute {name!r}")
        if name in ("strides", "flags", "base") or (real := self.constant()) is None:
            raise ResampleError(f"an array's {name} cannot be traced")
        return getattr(real, name)

    def __format__(self, specification: str = "") -> str:
        self.tracer.has_formatted = True
        return f"<traced {self.value.type}>"

    __repr__ = __format__


class _Sized(TracedArray):
    """Any but a scalar, which code may tell by its having no length."""

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.tracer.pin(self.value.shape[0], "a loop over an array, or its length,"))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


def _in_place(self: TracedArray, name: str, other: Any) -> Any:
    """A scalar cannot be changed, so Python is left to make a new one."""
    return NotImplemented if self.is_scalar else getattr(NDArrayOperatorsMixin, name)(self, other)


for _name in vars(NDArrayOperatorsMixin):
    if _name.startswith("__i") and f"__r{_name[3:]}" in vars(NDArrayOperatorsMixin):
        setattr(TracedArray, _name, partialmethod(_in_place, _name))
