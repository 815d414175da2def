"""Following single components back through the stacks and in-place writes that assembled them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from resample_ir.ir.expr import Expr
from resample_ir.ir.graph import Builder, Graph, Node, Op, Value
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import Contiguous, Expand, Reshape, Slice, Transpose, View
from resample_ir.ir.types import Shape, Tensor, fixed
from resample_ir.passes.fuse.outline import is_small

_LONGEST_AXIS = 16  # that holds components, and not pixels
_MOST_COMPONENTS = 32  # of one value

# A position on each of some axes, which keep length 1. No position at all stands for the whole value.
Component: TypeAlias = frozenset[tuple[int, int]]
_WHOLE: Component = frozenset()


class _Recipe(NamedTuple):
    """How a component is made: by `ops` in turn, from components of other values."""

    parts: Sequence[tuple[Value, Component]]
    ops: Sequence[Op]


def split_components(graph: Graph) -> Graph:
    """Compute only the components that are read, so that what was stacked is never stored.

    %0 = concat %x, %y {axis = 1}
    %1 = neg %0
    %2 = slice %1 {axis = 1, size = 1, start = 1}    =>    %2 = neg %y
    """
    return _split(graph, _assembled(graph))


def split_all_components(graph: Graph) -> Graph:
    """Also those of a grid that nothing stacked, so that its gradient is never put together either."""
    return _split(
        graph, {node.result for node in graph.nodes if isinstance(node.op, View | Pointwise | Concat | Pad)}
    )


def _split(graph: Graph, assembled: set[Value]) -> Graph:
    if not assembled:
        return graph
    wanted: dict[Value, dict[Component, None]] = defaultdict(dict, {x: {_WHOLE: None} for x in graph.outputs})
    recipes: dict[Node, dict[Component, _Recipe]] = {}
    for node in reversed(graph.nodes):
        splits = len(node.results) == 1 and node.result in assembled
        recipes[node] = _recipes(node, list(wanted[node.result])) if splits else {_WHOLE: _as_it_is(node)}
        for value, component in (part for recipe in recipes[node].values() for part in recipe.parts):
            wanted[value][component] = None

    builder = Builder()
    new: dict[tuple[Value, Component], Value] = {(x, _WHOLE): x for x in graph.inputs}

    def part(value: Value, component: Component) -> Value:
        if (value, component) not in new:
            x = new[value, _WHOLE]
            for axis, position in sorted(component):
                x = builder.add(Slice(axis, 1, position), x)
            new[value, component] = x
        return new[value, component]

    for node in graph.nodes:
        builder.origin = node.origin
        for component, recipe in recipes[node].items():
            values = tuple(part(*source) for source in recipe.parts)
            for op in recipe.ops:
                values = builder.add_node(op, *values).results
            new.update({(old, component): x for old, x in zip(node.results, values, strict=True)})
    return replace(graph, nodes=tuple(builder.nodes), outputs=tuple(new[x, _WHOLE] for x in graph.outputs))


def _assembled(graph: Graph) -> set[Value]:
    """Short concats and pads, arithmetic on small tensors, and what is then made of those in place."""
    found: set[Value] = set()
    for node in graph.nodes:
        op = node.op
        if isinstance(op, View | Pointwise | Concat | Pad):
            stacks = isinstance(op, Concat | Pad) and _is_short(node.result.shape[op.axis])
            small = isinstance(op, Pointwise) and node.result.rank > 1 and is_small(node.result.shape)
            if stacks or small or not found.isdisjoint(node.operands):
                found.add(node.result)
    return found


def _is_short(length: object) -> bool:
    return isinstance(length, int) and length <= _LONGEST_AXIS


def _as_it_is(node: Node) -> _Recipe:
    return _Recipe([(operand, _WHOLE) for operand in node.operands], [node.op])


def _recipes(node: Node, components: list[Component]) -> dict[Component, _Recipe]:
    """A component that gets none is sliced from the whole."""
    recipes = {x: recipe for x in components if (recipe := _recipe(node, dict(x)))}
    overlap = len({frozenset(axis for axis, _ in x) for x in components}) > 1
    repeats_work = overlap and isinstance(node.op, Pointwise) and not is_small(node.result.shape)
    if repeats_work or len(components) > _MOST_COMPONENTS or len(recipes) < len(components):
        return {_WHOLE: _as_it_is(node)}
    return recipes


def _recipe(node: Node, at: dict[int, int]) -> _Recipe | None:
    op, shape = node.op, _narrowed(node.result.shape, at)
    match op:
        case Slice(axis, size, int(start), int(step)) if axis in at or (
            size == 1 and _is_short(node.operands[0].shape[axis])
        ):
            return _Recipe([_part(node.operands[0], at | {axis: start + step * at.get(axis, 0)})], [])
        case Slice() | Pad() | Concat() if op.axis not in at:
            return _Recipe([_part(x, at) for x in node.operands], [op])
        case Contiguous():
            return _Recipe([_part(node.operands[0], at)], [op])
        case Transpose(perm):
            return _Recipe([_part(node.operands[0], {perm[axis]: k for axis, k in at.items()})], [op])
        case Reshape():
            return _reshaped(op, node.operands[0], at) if at else _as_it_is(node)
        case Expand() | Pointwise():
            moved = [
                {n: k for axis, k in at.items() if (n := axis + x.rank - len(shape)) >= 0}
                for x in node.operands
            ]
            pairs = list(zip(node.operands, moved, strict=True))
            if any(isinstance(x.shape[axis], Expr) for x, own in pairs for axis in own):
                return None
            return _Recipe(
                [_part(*pair) for pair in pairs], [Expand(shape) if isinstance(op, Expand) else op]
            )
        case Concat(axis) if not any(isinstance(x.shape[axis], Expr) for x in node.operands):
            position = at[axis]
            for x in node.operands:
                if position < fixed(x.shape[axis]):
                    return _Recipe([_part(x, at | {axis: position})], [Expand(shape)])
                position -= fixed(x.shape[axis])
        case Pad(axis, int(), int(), _, int() | float() as fill) if _is_short(node.result.shape[axis]):
            (x,) = node.operands
            position = int(op.remap(x.shape[axis]).positions(fixed(x.shape[axis]))[at[axis]])
            if position < 0 and op.border is Border.CONSTANT:
                return _Recipe([], [Constant(Tensor.of(x.dtype.scalar(fill))), Expand(shape)])
            return _Recipe([_part(x, at | {axis: position})], [])
    return None


def _reshaped(op: Reshape, x: Value, at: dict[int, int]) -> _Recipe | None:
    """An axis that is split has a position only if all its parts have one."""
    groups, own = op.splits(x.type), {}
    if groups is None:
        return None
    for axis, group in enumerate(groups):
        if not at.keys().isdisjoint(group):
            if not at.keys() >= set(group):
                return None
            own[axis] = 0
            for part in group:
                own[axis] = own[axis] * fixed(op.shape[part]) + at[part]
    return _Recipe([_part(x, own)], [Reshape(_narrowed(op.shape, at))])


def _part(value: Value, at: dict[int, int]) -> tuple[Value, Component]:
    return value, frozenset((axis, k) for axis, k in at.items() if value.shape[axis] != 1)


def _narrowed(shape: Shape, at: dict[int, int]) -> Shape:
    return tuple(1 if axis in at else length for axis, length in enumerate(shape))
