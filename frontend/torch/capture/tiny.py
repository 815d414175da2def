"""Dynamic lengths of 0 and 1. Export assumes that there are none, so it loses a test such as `if n > 1`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_map

from resample_ir.frontend.torch.capture.example import Example, dressed_as, plain
from resample_ir.ir.attributes import substituted
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import Expr, Symbol, apply
from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.specialize import specialize
from resample_ir.ir.types import fixed

TinyAxes: TypeAlias = tuple[tuple[int, int, int], ...]  # each an input's number, an axis and its length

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


def refusing_lost_branches(graph: Graph, example: Example, differs: Callable[[Example], bool]) -> Graph:
    """`graph`, with a requirement against each set of such lengths at which the model `differs`."""
    lengths: dict[Expr, int] = {
        dim: length
        for value, tensor in zip(graph.inputs, example.tensors, strict=True)
        for dim, length in zip(value.shape, tensor.shape, strict=True)
        if isinstance(dim, Symbol)
    }
    for probe in _probes(list(lengths)):
        try:
            shapes = [x.shape for x in specialize(graph, {**lengths, **probe}).inputs]
        except ResampleError:
            continue
        if differs(example.holding(list(map(_narrowed, example.tensors, shapes)))):
            where = " and ".join(f"{symbol} is {length}" for symbol, length in probe.items())
            that = reduce(or_, (apply("!=", symbol, length) for symbol, length in probe.items()))
            message = f"the model takes another branch where {where}; export it again at this size"
            graph = replace(graph, nodes=(Node(Require(that, message), (), ()), *graph.nodes))
    return graph


def _probes(symbols: Sequence[Expr]) -> Iterator[dict[Expr, int]]:
    yield from ({symbol: 0} for symbol in symbols)
    counts = range(1, len(symbols) + 1) if len(symbols) <= _MOST_COMBINED else (1, len(symbols))
    yield from (dict.fromkeys(chosen, 1) for count in counts for chosen in combinations(symbols, count))


def _narrowed(tensor: torch.Tensor, shape: Sequence[Any]) -> torch.Tensor:
    return dressed_as(plain(tensor).detach()[tuple(slice(fixed(n)) for n in shape)].clone(), tensor)
