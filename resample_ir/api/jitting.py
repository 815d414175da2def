"""`jit`: a function of NumPy arrays as compiled modules, one for each form of call."""

import functools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import MethodType
from typing import Any, overload

from resample_ir.api.options import checked_threads
from resample_ir.frontend.numpy.capture import NotTraced, Trace, capture
from resample_ir.frontend.numpy.forms import ArrayForm, NestedForm, argument_form, result_of
from resample_ir.frontend.numpy.interface import parameter_names
from resample_ir.frontend.numpy.tracer import current_tracer
from resample_ir.ir.graph import Graph
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array, format_shape
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.batches import Item, mapped
from resample_ir.runtime.module import Module, batch_runner_of
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.forks import kept_across_forks
from resample_ir.support.recent import Recent

_MOST_FORMS, _MOST_TRACES = 64, 16  # of one function, and of one form
_tracing = kept_across_forks(threading.RLock())


@overload
def jit(function: Callable[..., Any], threads: int | None = None) -> "Jitted": ...
@overload
def jit(*, threads: int | None = None) -> Callable[[Callable[..., Any]], "Jitted"]: ...
def jit(function: Callable[..., Any] | None = None, threads: int | None = None) -> Any:
    """Compile a function of NumPy arrays that uses `resize`, `warp`, `yuv_to_rgb` and NumPy itself.

    It is traced once for each type and rank of its arguments. Their lengths, and any numbers among them,
    may differ in every call. What cannot be traced is refused with its line.
    """
    if function is None:
        return functools.partial(jit, threads=threads)
    if not callable(function):
        raise ResampleError(f"jit: expected a function, not {type(function).__name__}")
    return Jitted(function, checked_threads(threads))


class _Compiled:
    def __init__(self, trace: Trace, threads: int | None) -> None:
        self.trace, self.fits, self._threads = trace, trace.fits, threads or trace.threads
        self.ranks = tuple(output.rank for output in trace.graph.outputs)
        form = trace.results
        is_bare = (
            isinstance(form, ArrayForm)
            and not form.is_scalar
            and form.dtype == trace.graph.outputs[0].dtype.numpy
        )
        self.finish = None if is_bare else lambda results: result_of(form, iter(as_tuple(results)))

    @cached_property
    def module(self) -> Module:
        return Module(self.trace.graph, None, self._threads)

    def run(self, arrays: Sequence[Array], out: Any) -> Any:
        results = self.module(*arrays, out=out)
        return self.finish(results) if self.finish and out is None else results

    def checked_graph(self, arrays: Sequence[Array], out: None) -> Graph:
        graph = self.trace.graph
        specialize(graph, bind(graph.inputs, shape_elements(graph), arrays))
        return graph


class Jitted:
    """Call it as the function itself. Unless that has an `out` of its own, `out=` takes the results."""

    def __init__(self, function: Callable[..., Any], threads: int | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._threads = function, threads
        self._name = getattr(function, "__name__", type(function).__name__)
        self._takes_out = "out" in parameter_names(function)
        self._positional_names = functools.cache(functools.partial(parameter_names, function))
        self._compiled: Recent[list[_Compiled]] = Recent(_MOST_FORMS)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if current_tracer.get():
            return self._function(*arguments, **named)
        out = None if self._takes_out else named.pop("out", None)
        return self._first_to_take(_Compiled.run, arguments, named, out)

    def graph(self, /, *arguments: Any, **named: Any) -> Graph:
        """The graph for calls like this one. Each number, or flat sequence of numbers, is an input."""
        graph: Graph = self._first_to_take(_Compiled.checked_graph, arguments, named, None)
        return graph

    def map(self, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
        """Call it on each item of a batch, as `Module.map` does. Each argument has an entry per item."""
        count, keys = len(arguments), list(named)
        columns = dict(zip(self._positional_names(count), arguments, strict=True)) | named

        def item_of(row: Sequence[Any]) -> Item:
            call = row[:count], dict(zip(keys, row[count:], strict=True)) if keys else {}
            form, arrays = self._form(*call)
            compiled = next((x for x in self._compiled.get(form) or () if x.fits(arrays)), None)
            compiled = compiled or self._traced(form, arrays, *call)
            return Item(
                compiled.ranks, batch_runner_of(compiled.module), tuple(arrays), False, compiled.finish
            )

        def call(*row: Any, out: Any) -> Any:
            return self._first_to_take(
                _Compiled.run, row[:count], dict(zip(keys, row[count:], strict=True)), out
            )

        return mapped(columns, out, item_of, call)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each instance has its own traces, which follow its attributes."""
        return self if instance is None else _Bound(self, instance)

    def __reduce__(self) -> Any:
        """By name where it has taken the function's, since the function could not be found then."""
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (jit, (self._function, self._threads))

    def _form(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, list[Array]]:
        arrays: list[Array] = []
        try:
            positional = tuple([argument_form(x, arrays) for x in arguments])
            return (positional, argument_form(named, arrays) if named else None), arrays
        except ResampleError as error:
            raise ResampleError(f"{self._name}: {error}") from None

    def _first_to_take(
        self, use: Callable[..., Any], arguments: Sequence[Any], named: Mapping[str, Any], out: Any
    ) -> Any:
        """A trace refuses a call whose way it lacks. Tracing that call gives the way, or the true error."""
        form, arrays = self._form(arguments, named)
        for compiled in self._compiled.get(form) or ():
            if compiled.fits(arrays):
                with suppress(ResampleError):
                    return use(compiled, arrays, out)
        compiled = self._traced(form, arrays, arguments, named)
        with self._located(arrays):
            return use(compiled, arrays, out)

    def _located(self, arrays: Sequence[Array]) -> located:
        shapes = ", ".join(format_shape(x.shape) for x in arrays if x.ndim > 1)
        return located(f"{self._name}, on {shapes}" if shapes else self._name)

    def _traced(
        self, form: Any, arrays: Sequence[Array], arguments: Sequence[Any], named: Mapping[str, Any]
    ) -> _Compiled:
        pair = NestedForm(tuple, None, form[0]), form[1] or NestedForm(dict, (), ())
        with _tracing:
            try:
                with self._located(arrays):
                    trace = capture(self._function, NestedForm(tuple, None, pair), arrays)
            except NotTraced as error:
                failure = error
            else:
                known = self._compiled.add(form, [])
                same = (x for x in known if (x.trace.graph, x.trace.results) == (trace.graph, trace.results))
                compiled = _Compiled(trace, self._threads)
                if twin := next(same, None):
                    compiled.module = twin.module
                rest = [x for x in known if x is not twin or not x.fits(arrays)]
                known[:] = [compiled, *rest][:_MOST_TRACES]
                return compiled
        if not isinstance(failure.__cause__, ResampleError):
            self._function(*arguments, **named)  # if the mistake is the caller's, this raises it
        with self._located(arrays):
            raise ResampleError(str(failure)) from failure.__cause__


class _Bound:
    def __init__(self, jitted: Jitted, instance: Any) -> None:
        self._jitted, self._instance = jitted, instance
        self.graph, self.__wrapped__ = (
            MethodType(jitted.graph, instance),
            MethodType(jitted._function, instance),
        )

    def __reduce__(self) -> Any:
        return _Bound, (self._jitted, self._instance)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._jitted(self._instance, *arguments, **named)

    def map(self, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
        columns = [x if hasattr(x, "__len__") else list(x) for x in arguments]
        count = len([*columns, *named.values(), ()][0])
        return self._jitted.map([self._instance] * count, *columns, out=out, **named)
