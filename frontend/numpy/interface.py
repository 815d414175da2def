"""From a call's arguments to a graph's inputs, and from the function's results to its outputs."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from resample_ir.frontend.common.elements import MOST_ELEMENTS
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.forms import ArrayForm, Fixed, NestedForm, NumbersForm, nested
from resample_ir.frontend.numpy.numbers import kind_of, number
from resample_ir.frontend.numpy.operands import as_array
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.frontend.tracing.guard import Condition
from resample_ir.ir.expr import Element, Expr, Number, Symbol, apply
from resample_ir.ir.graph import Value
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError, located

_WRITES_ARGUMENT = "it writes to an argument, which a compiled call leaves as it is; write to a copy"


class Inputs:
    """`form` is that of a pair: the positional arguments, and a dict of the rest. `arrays` are an example."""

    def __init__(self, function: Callable[..., Any], form: NestedForm, arrays: Sequence[Array]) -> None:
        positional, named = self.form = form.items
        labels = [*parameter_names(function, len(positional.items)), *named.keys]
        pairs = zip(labels, (*positional.items, *named.items), strict=True)
        self.names, self.arrays = _distinct([x for pair in pairs for x in _names(*pair)]), arrays
        self.example: dict[Expr, Number] = {}
        self._tests: dict[Expr, str] = {}  # how a guard reads each variable
        for n, (name, array) in enumerate(zip(self.names, arrays, strict=True)):
            for axis, length in enumerate(array.shape):
                self._note(_length(name, axis), length, f"inputs[{n}].shape[{axis}]")
            for index in range(array.size if array.size <= MOST_ELEMENTS else 0):
                self._note(Element(name, index), array.item(index), f"inputs[{n}].item({index})")

    def _note(self, variable: Expr, value: Number, test: str) -> None:
        self.example[variable], self._tests[variable] = value, test

    def conditions(self, pinned: Collection[Expr]) -> list[Condition]:
        ordered = sorted(pinned, key=lambda x: isinstance(x, Element))  # an element needs its array's shape
        return [Condition(str(x), f"{self._tests[x]} == {{0}}", (self.example[x],)) for x in ordered]

    def traced(self, tracer: Tracer, pinned: Collection[Expr]) -> list[Any]:
        """The pair, with stand-ins. A variable that is `pinned` is the example's own number."""
        leaves = zip(self.names, self.arrays, strict=True)

        def settled(variable: Expr) -> Any:
            return self.example[variable] if variable in pinned else variable

        def argument(form: Any) -> Any:
            if isinstance(form, Fixed):
                return form.value
            if isinstance(form, NestedForm):
                return form.holding(list(map(argument, form.items)))
            name, array = next(leaves)
            with located(name):
                dtype = DType.of(array.dtype)
            if isinstance(form, ArrayForm):
                shape = tuple(settled(_length(name, axis)) for axis in range(array.ndim))
                x = TracedArray(
                    tracer,
                    tracer.emit.input(name, TensorType(dtype, shape), array.shape),
                    None,
                    form.is_scalar,
                )
                x.write_refusal = _WRITES_ARGUMENT
                return x
            tracer.emit.input(name, TensorType(dtype, array.shape))
            numbers = [_number(tracer, kind, Element(name, n), dtype) for n, kind in enumerate(form.kinds)]
            return form.container(numbers) if form.container else numbers[0]

        arguments = list(map(argument, self.form))
        for variable in pinned:
            tracer.emit.require(
                isinstance(variable, Symbol) or apply("==", variable, self.example[variable]),
                f"the function was traced for {variable} = {self.example[variable]}",
            )
        return arguments


def _length(name: str, axis: int) -> Symbol:
    return Symbol(f"{name}_{axis}")


def _number(tracer: Tracer, kind: type, element: Element, dtype: DType) -> Any:
    """A sequence of mixed kinds is held in the widest."""
    if kind is bool and dtype is not DType.BOOL:
        return number(tracer, kind, apply("!=", element, 0))
    if kind is int and dtype.is_float:
        whole = apply("floor", element)
        tracer.emit.require(
            apply("==", whole, element), f"{element} was traced as an integer, so it must be whole"
        )
        return number(tracer, kind, whole)
    return number(tracer, kind, element)


def parameter_names(function: Callable[..., Any], count: int | None = None) -> list[str]:
    """All of them, or those of `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a builtin has no signature
        parameters = []
    if count is None:
        return [x.name for x in parameters]
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [names[n] if n < len(names) else f"x{n}" for n in range(count)]


def _names(label: Any, form: Any) -> Iterator[str]:
    if isinstance(form, NestedForm):
        for key, item in zip(form.keys or range(len(form.items)), form.items, strict=True):
            yield from _names(f"{label}_{key}", item)
    elif not isinstance(form, Fixed):
        yield re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", str(label))


def _distinct(names: Sequence[str]) -> list[str]:
    """Also from `out`, which a module takes for itself."""
    found = ["out"]
    for name in names:
        while name in found:
            name += "_"
        found.append(name)
    return found[1:]


def result_form(tracer: Tracer, value: Any, outputs: list[Value]) -> Any:
    """It adds to `outputs`. Even a constant number is one, since another way may give another."""
    if found := nested(value):
        return found[0]._replace(items=tuple(result_form(tracer, item, outputs) for item in found[1]))
    if value is None or (isinstance(value, str | np.dtype) and not tracer.has_formatted):
        return Fixed(value)
    if not (kind_of(value) or isinstance(value, np.ndarray | np.generic)) or isinstance(value, str):
        raise ResampleError(
            f"it returns a {value.__class__.__name__}, which a compiled call cannot make; "
            "return arrays and numbers, in tuples, lists and dicts"
        )
    outputs.append((x := as_array(tracer, value)).value)
    return NumbersForm(None, (kind,)) if (kind := kind_of(value)) else ArrayForm(x.dtype, x.ndim, x.is_scalar)
