"""What a traced function finds under the names of NumPy, `math` and the builtins.

NumPy hands most calls on a traced value over to it. These are the rest: those that make arrays, and those
that insist on a plain number.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from resample_ir.frontend.numpy import assembly, views
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.dispatch import called_function
from resample_ir.frontend.numpy.numbers import TracedNumber, as_quantity, bound, kind_of, number
from resample_ir.frontend.numpy.operands import as_array, cast, integer, new_constant, result
from resample_ir.frontend.numpy.table import CONVERTERS
from resample_ir.frontend.numpy.traced import Traced, traced_in, tracer_of
from resample_ir.frontend.numpy.tracer import Tracer, current_tracer
from resample_ir.frontend.tracing.stand_ins import module_stand_in, type_stand_in
from resample_ir.ir.expr import Expr, apply, maximum, minimum, ratio
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


def _asarray(tracer: Tracer, a: Any, dtype: Any = None) -> TracedArray:
    x = as_array(tracer, a, dtype)
    return x.holding(x.value) if x.is_scalar else x


def _array(
    tracer: Tracer, object: Any, dtype: Any = None, *, copy: bool = True, order: str = "K", ndmin: int = 0
) -> TracedArray:
    x = _asarray(tracer, object, dtype)
    x = views.expand_dims(tracer, x, range(ndmin - x.ndim)) if ndmin > x.ndim else x
    return views.copy(tracer, x, order) if copy or order != "K" else x


def _contiguous(tracer: Tracer, a: Any, dtype: Any = None) -> TracedArray:
    x = as_array(tracer, a, dtype)
    return (x if x.ndim else x[None]).viewed(partial(tracer.emit.add, Contiguous()), None)


def _uniform(fill: int, tracer: Tracer, shape: Any, dtype: Any = None) -> TracedArray:
    return assembly.full(tracer, shape, fill, np.float64 if dtype is None else dtype)


def _arange(tracer: Tracer, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> TracedArray:
    start, stop = (0, start) if stop is None else (start, stop)
    first, end, stride = (integer(x, "each bound of a traced range") for x in (start, stop, step))
    size = maximum(apply("ceil", ratio(end - first, stride)), 0)
    return as_array(tracer, TracedArray(tracer, tracer.emit.arange(first, stride, size, DType.I64)), dtype)


def _linspace(tracer: Tracer, start: Any, stop: Any, num: Any = 50, *, dtype: Any = None) -> Any:
    if None in map(kind_of, (start, stop)) or np.dtype(dtype).kind != "f":
        raise ResampleError("it is traced from one Python number to another, in floats")
    steps = _arange(tracer, num)
    values = steps * ((stop - start) / bound(maximum, num - 1, 1)) + start
    return np.where((steps == num - 1) & (steps > 0), stop * 1.0, values).astype(dtype)


_CREATORS: dict[str, Callable[..., Any] | None] = {
    "array": _array,
    "asarray": _asarray,
    "asanyarray": _asarray,
    "ascontiguousarray": _contiguous,
    "full": assembly.full,
    "zeros": partial(_uniform, 0),
    "empty": partial(_uniform, 0),
    "ones": partial(_uniform, 1),
    "arange": _arange,
    "linspace": _linspace,
    "eye": None,
    "identity": None,
}
_KEPT_AS_BROADCASTS = ("full", "zeros", "empty", "ones")


def _creator(name: str, converter: Callable[..., Any] | None) -> Callable[..., Any]:
    """Even a constant becomes a traced array, since traced values may be written to it."""
    original = getattr(np, name)

    @wraps(original)
    def create(*arguments: Any, **options: Any) -> Any:
        if (tracer := current_tracer.get()) is None:
            return original(*arguments, **options)
        is_plain = not traced_in([arguments, options])
        if converter and (not is_plain or name in _KEPT_AS_BROADCASTS):
            try:
                inspect.signature(converter).bind(tracer, *arguments, **options)
                return converter(tracer, *arguments, **options)
            except (TypeError, ResampleError) as error:
                if not is_plain:
                    raise ResampleError(f"np.{name}: {error}") from None
        real = original(*arguments, **options)
        is_new = real.flags.owndata and not any(real is x for x in arguments)
        return new_constant(tracer, real) if is_new else real

    return create


def _looking_inside(original: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy would not hand over `np.prod(x.shape)`, or `np.take(table, x)`."""

    @wraps(original)
    def call(*arguments: Any, **options: Any) -> Any:
        if tracer := tracer_of(arguments, options):
            return called_function(tracer, original, arguments, options)
        return original(*arguments, **options)

    return call


def _as_scalar_type(kind: type, x: Any) -> Any:
    if (tracer := current_tracer.get()) is None or not (traced_in(x) or isinstance(x, list | tuple)):
        return NotImplemented
    return result(tracer, cast(tracer, as_array(tracer, x, kind), np.dtype(kind)))


def _python_number(x: Any) -> Any:
    return x.item() if isinstance(x, TracedArray) else x


def _as_int(x: Any) -> Any:
    return math.trunc(_python_number(x)) if isinstance(x, Traced) else NotImplemented


def _as_float(x: Any) -> Any:
    if not isinstance(x := _python_number(x), TracedNumber):
        return NotImplemented if kind_of(x) is None else float(x)
    return number(x.tracer, float, apply("f64", as_quantity(x))) if isinstance(x.content, Expr) else x * 1.0


def _length(x: Any) -> Any:
    return x.shape[0] if isinstance(x, TracedArray) and x.ndim else len(x)


def _extreme(
    original: Callable[..., Any], choose: Callable[[Any, Any], Any], *values: Any, **options: Any
) -> Any:
    """The original branches, which is right too, but doubles the ways through the function."""
    items = values if len(values) != 1 or not isinstance(values[0], list | tuple) else values[0]
    if options or len(items) < 2 or not tracer_of(*items):
        return original(*values, **options)
    if len(kinds := set(map(kind_of, items))) == 1 and kinds <= {int, float}:
        return reduce(partial(bound, choose), items)
    return original(items)


def _square_root(x: Any) -> Any:
    return _as_float(x) ** 0.5 if isinstance(x, Traced) else math.sqrt(x)


def _through_numpy(name: str) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        if len(numbers) == 1 and isinstance(numbers[0], Traced):
            return getattr(np, name)(_as_float(numbers[0])).item()
        return getattr(math, name)(*numbers)

    return function


def stand_ins() -> dict[Any, Any]:
    """By the originals."""
    of_numpy = {name: _creator(name, converter) for name, converter in _CREATORS.items()}
    functions = {name: x for name, x in vars(np).items() if callable(x) and x in CONVERTERS}
    of_numpy |= {name: _looking_inside(x) for name, x in functions.items()}
    scalar_types = {x.numpy.type for x in DType if x not in (DType.BOOL, DType.BF16)}
    by_type = {kind: type_stand_in(kind, partial(_as_scalar_type, kind)) for kind in scalar_types}
    of_numpy |= {name: by_type[x] for name, x in vars(np).items() if isinstance(x, type) and x in by_type}
    of_math = {
        name: _through_numpy(name)
        for name in ["sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10", "radians", "degrees"]
    }
    of_math |= {
        "sqrt": _square_root,
        "fabs": lambda x: abs(_as_float(x)) if isinstance(x, Traced) else math.fabs(x),
    }
    return {
        np: module_stand_in(np, of_numpy),
        math: module_stand_in(math, of_math),
        **{
            getattr(module, name): x
            for module, own in ((np, of_numpy), (math, of_math))
            for name, x in own.items()
        },
        int: type_stand_in(int, _as_int),
        float: type_stand_in(float, _as_float),
        type: type_stand_in(type, lambda x: x.__class__ if isinstance(x, Traced) else NotImplemented),
        len: _length,
        min: partial(_extreme, min, minimum),
        max: partial(_extreme, max, maximum),
    }


class Table(np.ndarray[Any, Any]):
    """A view in place of one of the function's real arrays, which traced values can index."""

    def __getitem__(self, key: Any) -> Any:
        tracer = tracer_of(key)
        return as_array(tracer, self.view(np.ndarray))[key] if tracer else super().__getitem__(key)

    def copy(self, order: Any = "C") -> Any:
        real, tracer = self.view(np.ndarray).copy(order), current_tracer.get()
        return new_constant(tracer, real) if tracer else real
