"""Ops that only rearrange elements, in a way that strides can express."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.graph import Node, TensorOp, Value
from resample_ir.ir.indexing import Index, Remap, Subscript, broadcast_index, replaced
from resample_ir.ir.late.maths import surely
from resample_ir.ir.types import Array, Shape, TensorType, fixed, format_shape
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


def check_permutation(order: tuple[int, ...], rank: int) -> None:
    if sorted(order) != list(range(rank)):
        raise ResampleError(f"{format_shape(order)} does not name each of the {rank} axes once")


def element_count(shape: Shape) -> Dim:
    dims: Any = shape
    count: Dim = math.prod(dims)
    return count


class View(TensorOp):
    @abstractmethod
    def operand_index(self, index: Index, operand: TensorType) -> Index:
        """Where the result's element at `index` lies in the operand."""


@record()
class Transpose(View):
    """Result axis `i` is operand axis `perm[i]`."""

    name = "transpose"

    perm: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        check_permutation(self.perm, x.rank)
        return TensorType(x.dtype, tuple(x.shape[axis] for axis in self.perm))

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        return tuple(index[self.perm.index(axis)] for axis in range(operand.rank))


@record()
class Slice(View):
    """`size` elements of one axis, from `start`. A negative step flips."""

    name = "slice"

    axis: int
    size: Dim
    start: Dim = 0
    step: Dim = 1

    @property
    def remap(self) -> Remap:
        return Remap(self.size, self.start, self.step)

    def infer(self, x: TensorType) -> TensorType:
        self.remap.check(x.length(self.axis))
        return x.resized([(self.axis, self.size)])

    def evaluate(self, x: Array) -> Array:
        return x.take(self.remap.positions(x.shape[self.axis]), self.axis)

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        return replaced(index, self.axis, index[self.axis].through(self.start, self.step))


@record()
class Expand(View):
    """Broadcasts to `shape`."""

    name = "expand"

    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        pairs = zip(reversed(x.shape), reversed(self.shape), strict=False)
        known = ((a, b) for a, b in pairs if not (isinstance(a, Expr) or isinstance(b, Expr)))
        if x.rank > len(self.shape) or any(a not in (b, 1) for a, b in known):
            raise ResampleError(f"{x} does not broadcast to {format_shape(self.shape)}")
        return TensorType(x.dtype, self.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, tuple(map(fixed, self.shape)))

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        return broadcast_index(index, operand.shape)


@record()
class Reshape(View):
    """The same elements in row-major order. It acts as a view only if it merges no axes."""

    name = "reshape"

    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        counts = element_count(x.shape), element_count(self.shape)
        if not any(isinstance(count, Expr) for count in counts) and counts[0] != counts[1]:
            raise ResampleError(f"{x} cannot be reshaped to {format_shape(self.shape)}")
        return TensorType(x.dtype, self.shape)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(tuple(map(fixed, self.shape)))

    def splits(self, operand: TensorType, holds: Callable[[Any], bool] = surely) -> list[list[int]] | None:
        """The result's axes that each of the operand's is split into, or None if any are merged."""
        remaining = [axis for axis, dim in enumerate(self.shape) if not holds(dim == 1)]
        groups: list[list[int]] = [[] for _ in operand.shape]
        for group, length in zip(groups, operand.shape, strict=True):
            while not holds(element_count(tuple(self.shape[axis] for axis in group)) == length):
                if not remaining:
                    return None
                group.append(remaining.pop(0))
        return None if remaining else groups

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        # Late lengths may be equal without being known to be, and then it takes a branch to find out.
        for holds in (surely, bool):
            is_empty = any(holds(length == 0) for length in operand.shape)
            groups = [[] for _ in operand.shape] if is_empty else self.splits(operand, holds)
            if groups is not None:
                break
        else:
            raise ResampleError("a reshape that merges axes must be the last node of its kernel")
        subscripts = []
        for group in groups:
            at = Subscript()
            for axis in group:
                at = at.through(0, self.shape[axis]).plus(index[axis])
            subscripts.append(at)
        return tuple(subscripts)


@record()
class Contiguous(View):
    """The same values, stored densely with the axes in `order`, outermost first. The default is C order."""

    name = "contiguous"

    order: tuple[int, ...] | None = None

    def infer(self, x: TensorType) -> TensorType:
        if self.order is not None:
            check_permutation(self.order, x.rank)
        return x

    def evaluate(self, x: Array) -> Array:
        return x

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        return index


@record()
class Detach(View):
    """The same values, through which no gradient flows. With a `refusal`, asking for one is an error."""

    name = "detach"

    refusal: str = ""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x

    def operand_index(self, index: Index, operand: TensorType) -> Index:
        return index


def behind_views(value: Value, producers: Mapping[Value, Node]) -> Value:
    """The value whose elements `value` rearranges, or `value` itself if no view made it."""
    while (node := producers.get(value)) and isinstance(node.op, View):
        value = node.operands[0]
    return value
