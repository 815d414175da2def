"""Where NumPy's calls on traced values arrive. What has no converter can still run on constants."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

# Importing a module of converters is what enters them in the table.
from resample_ir.frontend.numpy import assembly, reductions, views  # noqa: F401
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.operands import new_constant
from resample_ir.frontend.numpy.table import CONVERTERS
from resample_ir.frontend.numpy.traced import traced_in
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.numpy.ufuncs import UFUNCS, applied
from resample_ir.support.errors import ResampleError


def called_ufunc(
    tracer: Tracer, ufunc: Any, method: str, operands: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    converter = partial(applied, tracer, ufunc) if ufunc in UFUNCS and method == "__call__" else None
    return _called(tracer, name, getattr(ufunc, method), converter, operands, options)


def called_function(
    tracer: Tracer, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    converter = partial(CONVERTERS[function], tracer) if function in CONVERTERS else None
    return _called(tracer, function.__name__, function, converter, arguments, options)


def _called(
    tracer: Tracer,
    name: str,
    original: Callable[..., Any],
    converter: Callable[..., Any] | None,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    try:
        if converter is None:
            raise ResampleError("it cannot be traced; docs/reference/python.md lists what can")
        try:
            inspect.signature(converter).bind(*arguments, **options)
        except TypeError as error:
            raise ResampleError(f"this form of it cannot be traced ({error})") from None
        return converter(*arguments, **options)
    except ResampleError as error:
        operands = traced_in([arguments, options])
        if not all(isinstance(x, TracedArray) and x.constant() is not None for x in operands):
            raise type(error)(f"np.{name}: {error}") from None
    return _traced(tracer, original(*_real(list(arguments)), **_real(options)))


def _real(value: Any) -> Any:
    if isinstance(value, TracedArray):
        return value.constant()
    if isinstance(value, dict):
        return {key: _real(item) for key, item in value.items()}
    return type(value)(map(_real, value)) if type(value) in (list, tuple) else value


def _traced(tracer: Tracer, value: Any) -> Any:
    """So that it can be indexed and written like any other array of the function's."""
    return new_constant(tracer, value) if isinstance(value, np.ndarray) and value.flags.writeable else value
