"""Dynamic lengths of 0 and 1. Export assumes that there are none, so it loses a test such as `if n > 1`."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.utils._pytree import tree_map

from resample_ir.frontend.torch.capture.example import Example
from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Dim, Expr, Symbol, apply, equal, substitute
from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.specialize import specialize
from resample_ir.support.errors import ResampleError

TinyAxes: TypeAlias = tuple[tuple[int, int, int], ...]  # each an input's number, an axis and its length
Lengths: TypeAlias = Mapping[Expr, int]

_MOST_COMBINED = 4  # symbols that are tried in every combination


def tiny_axes(graph: Graph, inputs: Sequence[Any]) -> TinyAxes:
    return tuple(
        (number, axis, length)
        for number, (value, given) in enumerate(zip(graph.inputs, inputs, strict=False))
        for axis, (dim, length) in enumerate(zip(value.shape, getattr(given, "shape", ()), strict=False))
        if length < 2 and isinstance(dim, Expr)
    )


def would_take_twos(graph: Graph, inputs: Sequence[Any]) -> bool:
    """Whether `graph` takes the types and shapes of `inputs`, once each such length is raised to 2."""
    shapes = [list(getattr(x, "shape", ())) for x in inputs[: len(graph.inputs)]]
    lengths: dict[Expr, int] = {}
    for value, given, shape in zip(graph.inputs, inputs, shapes, strict=False):
        if (
            str(getattr(given, "dtype", "")).removeprefix("torch.") != value.dtype.numpy.name
            or len(shape) != value.rank
        ):
            return False
        lengths |= {dim: n for dim, n in zip(value.shape, shape, strict=True) if isinstance(dim, Symbol)}
    try:
        specialize(graph, {symbol: max(length, 2) for symbol, length in lengths.items()})
    except ResampleError:
        return False
    return [list(substituted(x.type, lengths).shape) for x in graph.inputs] == shapes


def dynamic_but_for(tiny: TinyAxes, graph: Graph, example: Example) -> Any:
    """The `dynamic_shapes` that `graph` has, with those axes fixed."""
    still = {(number, axis) for number, axis, _ in tiny}
    axes = {
        id(tensor): {
            axis: torch.export.Dim.AUTO
            for axis, dim in enumerate(value.shape)
            if isinstance(dim, Expr) and (number, axis) not in still
        }
        for number, (value, tensor) in enumerate(zip(graph.inputs, example.tensors, strict=True))
    }
    positional, named = tree_map(lambda leaf: axes.get(id(leaf)), example.arguments)
    return (*positional, *named.values())


class Probing(NamedTuple):
    """It holds a trace to its model at such lengths."""

    example: Example
    differs: Callable[[Example], bool]  # whether the two give different results
    # The model's graph for an example and its dynamic shapes, if that gives what the trace gives.
    same_branch: Callable[[Example, Any], Graph | None]
    tested: Container[tuple[int, int]]  # the inputs' axes that the model compares with 1

    def refusing_lost_branches(
        self, graph: Graph, completed: Callable[[Lengths], Lengths | None] = lambda probe: probe
    ) -> Graph:
        """`graph`, with requirements against the sizes at which it is not the model.

        `completed` may choose the other lengths of each probe, which are otherwise the example's.
        """
        axes: dict[Expr, tuple[int, int]] = {
            dim: place for place, dim in reversed(_lengths(graph).items()) if isinstance(dim, Symbol)
        }
        lengths, nodes = lengths_in(graph, self.example), []
        for probe in _probes(list(lengths)):
            if (chosen := completed(probe)) is None:
                continue
            try:
                inputs = specialize(graph, {**lengths, **chosen}).inputs
            except ResampleError:
                continue
            example = self.example.resized([x.type.sizes for x in inputs])
            is_tested = all(length == 1 and axes[symbol] in self.tested for symbol, length in probe.items())
            agrees = not self.differs(example) and (not is_tested or self._where_it_holds(graph, example))
            if agrees is not True:
                where = " and ".join(f"{symbol} is {length}" for symbol, length in probe.items())
                that = reduce(or_, (apply("!=", symbol, length) for symbol, length in probe.items())) | agrees
                message = f"the model takes another branch where {where}; export it again at this size"
                nodes.append(Node(Require(that, message), (), ()))
        return replace(graph, nodes=(*nodes, *graph.nodes))

    def _where_it_holds(self, graph: Graph, example: Example) -> Any:
        """The sizes at which the model acts as on `example`: not all, after `n == 1 and w > 512`."""
        tiny = tiny_axes(graph, example.tensors)
        try:
            other = self.same_branch(example, dynamic_but_for(tiny, graph, example))
        except ResampleError:
            return False
        if other is None:
            return False
        ours, theirs = _lengths(graph), _lengths(other)
        renamed: dict[Expr, Any] = {
            dim: ours[place] for place, dim in theirs.items() if isinstance(dim, Symbol)
        }
        conditions = [equal(ours[place], substitute(dim, renamed)) for place, dim in theirs.items()]
        conditions += (substitute(x.op.that, renamed) for x in other.nodes if isinstance(x.op, Require))
        known = {x.op.that for x in graph.nodes if isinstance(x.op, Require)}
        known |= {equal(ours[number, axis], n) for number, axis, n in tiny}
        return reduce(and_, (x for x in dict.fromkeys(conditions) if x not in known), True)


def lengths_in(graph: Graph, example: Example) -> Lengths:
    """What each of the graph's symbols is in `example`."""
    shapes, places = [x.shape for x in example.tensors], reversed(_lengths(graph).items())
    return {dim: shapes[number][axis] for (number, axis), dim in places if isinstance(dim, Symbol)}


def _lengths(graph: Graph) -> dict[tuple[int, int], Dim]:
    return {(number, axis): dim for number, x in enumerate(graph.inputs) for axis, dim in enumerate(x.shape)}


def _probes(symbols: Sequence[Expr]) -> Iterator[dict[Expr, int]]:
    yield from ({symbol: 0} for symbol in symbols)
    counts = range(1, len(symbols) + 1) if len(symbols) <= _MOST_COMBINED else (1, len(symbols))
    yield from (dict.fromkeys(chosen, 1) for count in counts for chosen in combinations(symbols, count))
