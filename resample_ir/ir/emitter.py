"""What importers and gradient rules share: familiar tensor operations, spelled in the IR's few ops."""

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from resample_ir.ir.expr import Condition, Dim, Element, Expr, Scalar, maximum, minimum, select
from resample_ir.ir.folding import is_foldable
from resample_ir.ir.graph import Builder, Value
from resample_ir.ir.inequalities import is_at_most
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops.piecewise import Concat
from resample_ir.ir.ops.pointwise import Add, Cast, Div, Exp, Max, Min, Mul, Sqrt, Sub
from resample_ir.ir.ops.reductions import ReduceMax, ReduceSum, Reduction
from resample_ir.ir.ops.sources import Constant, Linspace, Require, Symbolic
from resample_ir.ir.ops.views import Expand, Reshape, Slice, Transpose, element_count
from resample_ir.ir.sums import factors, total
from resample_ir.ir.types import Array, DType, Shape, Tensor
from resample_ir.support.errors import ResampleError

_MOST_KNOWN_BYTES = 2**30


def normalize_axis(axis: int, rank: int) -> int:
    """`axis`, which may count from the end, as a count from the start."""
    if not -rank <= axis < rank:
        raise ResampleError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def completed_shape(shape: Sequence[Dim], whole: Shape) -> Shape:
    """`shape` with its -1 replaced by the length that gives it as many elements as `whole`."""
    if -1 not in shape:
        return tuple(shape)
    # Cancelling common lengths keeps a fixed length fixed among symbolic ones.
    (ours, left), (theirs, given) = _factors(whole), _factors(x for x in shape if x != -1)
    if theirs == 0:
        raise ResampleError("beside a length of 0, -1 could stand for any length")
    divisors = []
    for dim in given:
        if dim in left:
            left.remove(dim)
        else:
            divisors.append(dim)
    common = math.gcd(ours, theirs)
    count, divisor = element_count((ours // common, *left)), element_count((theirs // common, *divisors))
    missing = count if divisor == 1 else count // divisor
    return tuple(missing if dim == -1 else dim for dim in shape)


def _factors(dims: Iterable[Dim]) -> tuple[int, list[Dim]]:
    each = list(map(factors, dims))
    return math.prod(number for number, _ in each), [x for _, others in each for x in others]


def _is_modest(value: Value) -> bool:
    return value.type.is_fixed and value.type.nbytes <= _MOST_KNOWN_BYTES


class Emitter(Builder):
    """Axes given to these methods may count from the end."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Value, Array | None] = {}

    def known(self, value: Value) -> Array | None:
        """The elements of `value`, if they follow from constants alone."""
        pending = [value]
        while pending:
            node = self.producers.get(pending[-1])
            if node is None or not (is_foldable(node.op) and _is_modest(node.result)):
                self._known[pending.pop()] = None
                continue
            operands = [self._known[x] for x in node.operands if x in self._known]
            arrays = [array for array in operands if array is not None]
            if len(arrays) < len(operands):
                self._known[pending.pop()] = None
            elif len(arrays) < len(node.operands):
                pending.append(next(x for x in node.operands if x not in self._known))
            elif (ready := pending.pop()) not in self._known:
                self._known[ready] = run_op(node.op, arrays)[0]
        return self._known[value]

    def constant(self, array: Array) -> Value:
        return self.add(Constant(Tensor.of(np.asarray(array))))

    def scalar(self, value: Scalar, dtype: DType) -> Value:
        """A rank-0 tensor."""
        if isinstance(value, Expr):
            return self.reshape(self.add(Symbolic((value,), dtype)), ())
        return self.constant(dtype.scalar(value))

    def arange(self, start: Scalar, step: Scalar, size: Dim, dtype: DType) -> Value:
        """`start + step * j`, worked out in 64 bits."""
        x = self.add(Linspace(0, size - 1, size, DType.F64))
        x = x if dtype.is_float else self.cast(x, DType.I64)
        x = x if step == 1 else self.add(Mul(), x, self.scalar(step, x.dtype))
        return self.cast(x if start == 0 else self.add(Add(), x, self.scalar(start, x.dtype)), dtype)

    def counting(self, size: Dim, trailing_axes: int = 0) -> Value:
        """The i64 numbers below `size`."""
        return self.reshape(self.arange(0, 1, size, DType.I64), (size, *[1] * trailing_axes))

    def require(self, that: Condition, message: str) -> None:
        """Refuse now, or when the sizes are known, unless `that` holds."""
        if that is not True:
            self.add_node(Require(that, message))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.add(Cast(dtype), x)

    def clamp(self, x: Value, low: Value | None, high: Value | None, *, tie: float = Max.tie) -> Value:
        x = x if low is None else self.add(Max(tie), x, low)
        return x if high is None else self.add(Min(tie), x, high)

    def power(self, base: Value, exponent: float) -> Value:
        """By multiplying, for a multiple of a half. Each product rounds, so keep a float's exponent small."""
        factors, whole = [self.add(Sqrt(), base)] if exponent % 1 else [], int(abs(exponent))
        for bit in range(whole.bit_length()):
            factors += [base] if whole >> bit & 1 else []
            base = self.add(Mul(), base, base)
        product = reduce(partial(self.add, Mul()), factors) if factors else self.scalar(1, base.dtype)
        return self.add(Div(), self.scalar(1, base.dtype), product) if exponent < 0 else product

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        shape = tuple(shape)
        return x if shape == x.shape else self.add(Reshape(shape), x)

    def squeeze(self, x: Value, axes: Iterable[int]) -> Value:
        dropped = {normalize_axis(axis, x.rank) for axis in axes}
        return self.reshape(x, (dim for axis, dim in enumerate(x.shape) if axis not in dropped))

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        """`axes` are positions in the result."""
        rank = x.rank + len(axes)
        added, dims = {normalize_axis(axis, rank) for axis in axes}, iter(x.shape)
        if len(added) != len(axes):
            raise ResampleError(f"axes {list(axes)} name one axis twice")
        return self.reshape(x, (1 if axis in added else next(dims) for axis in range(rank)))

    def slice(self, x: Value, axis: int, start: Dim | None, stop: Dim | None, step: Dim = 1) -> Value:
        """`x[start:stop:step]` on one axis, by Python's rules."""
        axis = normalize_axis(axis, x.rank)
        length, backward = x.shape[axis], step < 0
        if step == 0:
            raise ResampleError("the step of a slice cannot be zero")

        # Bounds are clamped only where it matters: mentions of `length` multiply along a chain of slices.
        def position(bound: Dim, low: Dim | None, high: Dim | None) -> Any:
            if is_at_most(0, bound):
                return bound if high is None or is_at_most(bound, high) else minimum(bound, high)
            # A recorded plan works out both sides of a select, and an input may hold the largest integer.
            back = minimum(bound, 0) if isinstance(bound, Element) else bound
            from_end = back + length if low is None else maximum(back + length, low)
            return select(bound < 0, from_end, bound if high is None else minimum(bound, high))

        first = 0 if start is None else position(start, 0, None)
        end = length if stop is None else position(stop, None, length)
        if backward is not False:
            first = select(
                backward, length - 1 if start is None else position(start, None, length - 1), first
            )
            end = select(backward, -1 if stop is None else position(stop, -1, None), end)
        span = total(end, -first)
        steps = span if step == 1 else (span + step + select(backward, 1, -1)) // step
        size = length if steps == length else maximum(steps, 0)
        # `x[:h]` keeps its node, so that it pairs up with a real crop on the other side of a branch on sizes.
        is_idle = (first, size, step) == (0, length, 1) and not isinstance(stop, Expr)
        return x if is_idle else self.add(Slice(axis, size, first, step), x)

    def select(self, x: Value, axis: int, index: Dim) -> Value:
        """`x[index]` on one axis, which is dropped."""
        axis = normalize_axis(axis, x.rank)
        position = select(index < 0, index + x.shape[axis], index)
        return self.squeeze(self.add(Slice(axis, 1, position), x), [axis])

    def flip(self, x: Value, axis: int) -> Value:
        axis = normalize_axis(axis, x.rank)
        return self.add(Slice(axis, x.shape[axis], x.shape[axis] - 1, -1), x)

    def transpose(self, x: Value, perm: Iterable[int]) -> Value:
        perm = tuple(perm)
        return x if perm == tuple(range(x.rank)) else self.add(Transpose(perm), x)

    def expand(self, x: Value, shape: Iterable[Dim]) -> Value:
        shape = tuple(shape)
        return x if shape == x.shape else self.add(Expand(shape), x)

    def repeated(self, x: Value, axis: int, count: Dim, of_each: bool = False) -> Value:
        """`count` copies of the whole of `axis`, or of each element along it."""
        if count == 1:
            return x
        self.require(count >= 0, f"a count of copies cannot be negative: {count}")
        if x.shape[axis] == 1:
            return self.expand(x, x.type.resized([(axis, count)]).shape)
        apart = self.unsqueeze(x, [axis + of_each])
        copies = self.expand(apart, apart.type.resized([(axis + of_each, count)]).shape)
        return self.reshape(copies, x.type.resized([(axis, x.shape[axis] * count)]).shape)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.add(Concat(normalize_axis(axis, parts[0].rank)), *parts)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([self.unsqueeze(part, [axis]) for part in parts], axis)

    def reduce(self, op: type[Reduction], x: Value, axes: Iterable[int], keep_axes: bool) -> Value:
        axes = sorted({normalize_axis(axis, x.rank) for axis in axes}, reverse=True)
        for axis in axes:
            x = self.add(op(axis), x)
        return x if keep_axes else self.squeeze(x, axes)

    def sum(self, x: Value, axes: Iterable[int], keep_axes: bool) -> Value:
        return self.cast(self.reduce(ReduceSum, self.cast(x, x.dtype.computed_as), axes, keep_axes), x.dtype)

    def mean(self, x: Value, axes: Iterable[int], keep_axes: bool) -> Value:
        axes = sorted({normalize_axis(axis, x.rank) for axis in axes})
        summed = self.sum(self.cast(x, x.dtype.computed_as), axes, keep_axes)
        count = self.scalar(element_count(tuple(x.shape[axis] for axis in axes)), summed.dtype)
        return self.cast(self.add(Div(), summed, count), x.dtype)

    def softmax(self, x: Value, axis: int) -> Value:
        axis, wide = normalize_axis(axis, x.rank), self.cast(x, x.dtype.computed_as)
        weights = self.add(Exp(), self.add(Sub(), wide, self.add(ReduceMax(axis), wide)))
        return self.cast(self.add(Div(), weights, self.add(ReduceSum(axis), weights)), x.dtype)
