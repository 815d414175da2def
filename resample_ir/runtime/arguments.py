"""What the interpreter and compiled modules share: how a call's arguments and results are passed."""

import sys
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from resample_ir.ir.graph import Builder, Graph, Input, Node, Value, rewrite
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.specialize import bind
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import (
    has_tangent,
    host_view,
    in_forward_mode,
    in_native_order,
    is_differentiated,
    is_plain_tensor,
    is_torch,
    requires_grad,
    to_torch,
    untracked_view,
)


def params_as_inputs(graph: Graph) -> Graph:
    """`graph` with each param turned into an input, after the others."""

    def lift(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        return [builder.input(node.op.key, node.result.type)] if isinstance(node.op, Param) else None

    return rewrite(graph, lift)


class Signature:
    """A graph's inputs, by position or name, followed by its params, by name only."""

    def __init__(self, graph: Graph) -> None:
        self.required = len(graph.inputs)
        self.params = {node.op.key: node.op for node in graph.nodes if isinstance(node.op, Param)}
        self.inputs = (*graph.inputs, *(Input(param.value.type, key) for key, param in self.params.items()))
        self._has_live_params = any(param.live for param in self.params.values())
        self._opaque = {value.name for value in graph.inputs if value.is_opaque}
        self.names = [value.name for value in self.inputs]

    @cached_property
    def stored(self) -> dict[str, Array]:
        """The params that cannot change. Each is the same object in every call."""
        return {key: param.value.array for key, param in self.params.items() if not param.live}

    def arrays(
        self,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        with_params: bool = True,
        may_be_tensors: Container[int] = (),
    ) -> tuple[list[Array], bool]:
        """An array for each of `inputs` but any that `may_be_tensors`, and whether the caller uses torch."""
        if named or len(positional) != self.required:
            positional = self._ordered(positional, named)
        arrays, torch = list(positional), False
        for number, value in enumerate(positional):
            if type(value) is np.ndarray and value.dtype.isnative:
                continue
            torch = torch or is_torch(value)
            if not (number in may_be_tensors and is_plain_tensor(value)):
                arrays[number] = self._array(self.names[number], value)
        for key, param in self.params.items() if with_params else ():
            arrays.append(self._array(key, named[key]) if key in named else param.evaluate())
        return arrays, torch

    def plain_tensors(self, positional: Sequence[Any]) -> list[Array]:
        """A short cut to `arrays`, for CPU tensors that autograd does not follow. Otherwise none."""
        arrays = []
        for x in positional:
            if (array := untracked_view(x)) is None:
                return []
            arrays.append(array)
        return arrays if len(arrays) == len(self.inputs) == self.required else []

    def replaced_params(self, named: Mapping[str, Any]) -> dict[str, Array]:
        arrays = {key: self._array(key, value) for key, value in named.items() if key in self.params}
        for key, array in arrays.items():
            bind([self.inputs[self.names.index(key)]], (), [array])
        return arrays

    def values(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """What the caller gave for each of the graph's inputs, wherever it lies."""
        complete = not named and len(positional) == self.required
        return list(positional) if complete else self._ordered(positional, named)

    def values_with_params(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        defaults = (x.live() if x.live else self.stored[key] for key, x in self.params.items())
        return [*self.values(positional, named), *map(named.get, self.params, defaults)]

    def tracked(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """The value of each of `inputs`, if autograd is following any of them. Otherwise none.

        With no tensor among the caller's arguments, the results are NumPy's and nothing can be followed.
        """
        given = (*positional, *named.values()) if named else positional
        if in_forward_mode() and any(map(has_tangent, values := self.values_with_params(positional, named))):
            return values
        if not (self._has_live_params or any(map(requires_grad, given))):
            return []
        if not (any(map(is_torch, given)) and sys.modules["torch"].is_grad_enabled()):
            return []
        values = self.values_with_params(positional, named)
        return values if any(map(requires_grad, values)) else []

    def refuse_tracked_out(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> None:
        """Autograd cannot follow a write to `out`. PyTorch's own functions refuse it too."""
        outs = as_outs(out)
        for number, value in enumerate((*outs, *self.tracked(positional, named)), -len(outs)):
            if is_differentiated(value):
                raise tracked_out_error("out" if number < 0 else f"input {quote(self.names[number])}")

    def _array(self, name: str, value: Any) -> Any:
        if name in self._opaque and not is_torch(value):
            return value  # its framework checks it
        try:
            return in_native_order(host_view(value))
        except ResampleError as error:
            raise ResampleError(f"input {quote(name)}: {error}") from None

    def _ordered(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        required = self.names[: self.required]
        takes = f"the graph takes {', '.join(map(quote, required)) or 'no inputs'}"
        if len(positional) > self.required:
            raise ResampleError(f"{len(positional)} inputs were given; {takes}")
        for name in named:
            if name not in self.names:
                raise ResampleError(f"there is no input {quote(name)}; {takes}")
            if name in required[: len(positional)]:
                raise ResampleError(f"input {quote(name)} is given twice")
        for name in required[len(positional) :]:
            if name not in named:
                raise ResampleError(f"input {quote(name)} is missing; {takes}")
        return [*positional, *(named[name] for name in required[len(positional) :])]


def as_outs(out: Any) -> Sequence[Any]:
    """The arrays of a call's `out`, of which a single one may come bare."""
    return out if isinstance(out, tuple | list) else [out]


def tracked_out_error(place: str) -> ResampleError:
    return ResampleError(
        f"{place} takes part in autograd, which cannot follow a result that is written to out; "
        "drop out=, or call under torch.no_grad()"
    )


def note_written(outs: Sequence[Any]) -> None:
    """So that autograd notices if it had saved the old values."""
    for tensor in filter(is_torch, outs):
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def returned(results: Sequence[Any], torch: bool) -> Any:
    """Results as the caller's kind of array: one bare, several as a tuple."""
    if len(results) == 1:
        return to_torch(results[0]) if torch else results[0]
    return tuple(map(to_torch, results) if torch else results)


def as_tuple(results: Any) -> tuple[Any, ...]:
    """A call's results, of which a single one comes bare."""
    return results if isinstance(results, tuple) else (results,)


def as_tensors(results: Any) -> tuple[Any, ...]:
    return tuple(x if is_torch(x) else to_torch(x) for x in as_tuple(results))
