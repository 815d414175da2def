"""The gradients of ops that move elements."""

import numpy as np

from resample_ir.ir.expr import Dim
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Equal
from resample_ir.ir.ops.sample import Gather
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.ops.views import Contiguous, Detach, Expand, Reshape, Slice, Transpose, element_count
from resample_ir.ir.types import Tensor
from resample_ir.passes.gradients.spreading import spread
from resample_ir.passes.gradients.tape import Shares, Tape, rule
from resample_ir.support.errors import ResampleError


@rule(Expand, Contiguous)
def _same(t: Tape, op: Expand | Contiguous, node: Node, g: Value) -> Shares:
    yield node.operands[0], g


@rule(Detach)
def _detached(t: Tape, op: Detach, node: Node, g: Value) -> Shares:
    raise ResampleError(op.refusal)  # no cotangent reaches one without a refusal


@rule(Reshape)
def _reshape(t: Tape, op: Reshape, node: Node, g: Value) -> Shares:
    yield node.operands[0], t.reshape(g, node.operands[0].shape)


@rule(Transpose)
def _transpose(t: Tape, op: Transpose, node: Node, g: Value) -> Shares:
    yield node.operands[0], untransposed(t, g, op.perm)


def untransposed(t: Tape, x: Value, perm: tuple[int, ...]) -> Value:
    return t.add(Transpose(tuple(map(perm.index, range(x.rank)))), x)


@rule(Slice)
def _slice(t: Tape, op: Slice, node: Node, g: Value) -> Shares:
    (x,), start = node.operands, op.start
    if op.step not in (1, -1):
        yield x, _unmapped(t, g, x, op.axis, op.remap)
        return
    if op.step == -1:
        g, start = t.add(Slice(op.axis, op.size, op.size - 1, -1), g), start - op.size + 1
    yield x, _padded(t, g, x, op.axis, start)


@rule(Pad)
def _pad(t: Tape, op: Pad, node: Node, g: Value) -> Shares:
    (x,) = node.operands
    if op.border is Border.CONSTANT:
        yield x, _padded(t, g, x, op.axis, -op.before)
    else:
        yield x, _unmapped(t, g, x, op.axis, op.remap(x.shape[op.axis]))


def _padded(t: Tape, g: Value, x: Value, axis: int, before: Dim) -> Value:
    after = x.shape[axis] - before - g.shape[axis]
    return t.expand(g if before == after == 0 else t.add(Pad(axis, before, after), g), x.shape)


def _unmapped(t: Tape, g: Value, x: Value, axis: int, remap: Remap) -> Value:
    """An index map is a blur with one tap."""
    return spread(t, Blur((BlurredAxis(axis, Tensor.of(np.ones(1)), before=(remap,)),)), g, x)


@rule(Concat)
def _concat(t: Tape, op: Concat, node: Node, g: Value) -> Shares:
    start: Dim = 0
    for x in node.operands:
        yield x, t.expand(t.add(Slice(op.axis, x.shape[op.axis], start), g), x.shape)
        start += x.shape[op.axis]


@rule(Scatter)
def _scatter(t: Tape, op: Scatter, node: Node, g: Value) -> Shares:
    values, positions = node.operands
    batch, spare = op.shape[: op.batch_axes], values.rank - op.batch_axes - 1

    def read_back(x: Value) -> Value:
        planes = t.reshape(x, (*batch, *[1] * spare, element_count(op.shape[op.batch_axes :])))
        return t.expand(t.add(Gather((values.rank - 1,)), planes, positions), values.shape)

    if op.accumulate:
        yield values, read_back(g)
        return
    # A value that a later one overwrites has no effect.
    plane = values.shape[op.batch_axes :]
    numbers = t.expand(t.reshape(t.counting(element_count(plane)), plane), values.shape)
    stays = t.add(Equal(), read_back(t.add(op, numbers, positions)), numbers)
    yield values, t.only_where(stays, read_back(g))
