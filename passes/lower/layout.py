"""The memory order of each result of a kernel: the one that eager PyTorch would give it."""

from collections.abc import Sequence
from typing import TypeAlias

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Border, Subscript
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.strides import dense_strides, reshaped_strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Cast, Pointwise
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.views import Contiguous, Expand, Reshape, View
from resample_ir.ir.types import fixed
from resample_ir.passes.lower.nests import loop_roots

Order: TypeAlias = tuple[int, ...]  # of axes, outermost first
Sizes: TypeAlias = tuple[int, ...]


def result_layouts(kernel: Kernel, operand_strides: Sequence[Strides]) -> list[Order]:
    """Follow the strides, in elements, that each node's result would have if it were stored."""
    body = kernel.body
    strides: dict[Value, Strides] = {
        value: tuple(abs(stride) // value.dtype.itemsize for stride in given)
        for value, given in zip(body.inputs, operand_strides, strict=True)
    }
    for node in body.nodes:
        strides[node.result] = _result_strides(node, [strides[operand] for operand in node.operands])
    return [_layout(x, strides[x], root) for x, root in zip(body.outputs, loop_roots(kernel), strict=True)]


def _layout(result: Value, strides: Strides, root: Value) -> Order:
    shape = result.type.sizes
    order = _stride_order(shape, [strides])
    # A kernel that ends in a reshape stores through the shape of the reshape's operand.
    if root is not result and reshaped_strides(shape, dense_strides(shape, order), root.type.sizes) is None:
        return tuple(range(len(shape)))
    return order


def _result_strides(node: Node, operands: list[Strides]) -> Strides:
    op, shape = node.op, node.result.type.sizes
    shapes = [operand.type.sizes for operand in node.operands]
    order: Order | None = None
    match op:
        case Contiguous():
            order = op.order
        case Reshape():
            return _reshaped(shapes[0], operands[0], shape)
        case Expand() if shape == shapes[0]:
            return operands[0]
        case View():
            index = op.operand_index(tuple(map(Subscript, range(len(shape)))), node.operands[0].type)
            steps = {at.loop: abs(fixed(at.step)) * s for at, s in zip(index, operands[0], strict=True)}
            return tuple(steps.get(axis, 0) for axis in range(len(shape)))
        case Pointwise():
            broadcast = [_broadcast(*operand, shape) for operand in zip(shapes, operands, strict=True)]
            if isinstance(op, Cast) or not all(_is_c_order(shape, strides) for strides in broadcast):
                order = _stride_order(shape, broadcast)
        case Pad(border=Border.WRAP):
            pass
        case Separable() | Pad() | Concat() | Scatter(batch_axes=2):
            deciding = operands if isinstance(op, Concat) else operands[:1]
            if len(shape) == len(shapes[0]) and all(map(_is_channels_last, shapes, deciding)):
                order = (0, *range(2, len(shape)), 1)
    return dense_strides(shape, order)


def _reshaped(shape: Sizes, strides: Strides, new_shape: Sizes) -> Strides:
    result = list(reshaped_strides(shape, strides, new_shape) or dense_strides(new_shape))
    for axis in reversed(range(len(new_shape))):
        if new_shape[axis] == 1:
            result[axis] = result[axis + 1] * new_shape[axis + 1] if axis + 1 < len(new_shape) else 1
    return tuple(result)


def _broadcast(shape: Sizes, strides: Strides, result: Sizes) -> Strides:
    added = len(result) - len(shape)
    kept = (s if n == m else 0 for s, n, m in zip(strides, shape, result[added:], strict=True))
    return (*[0] * added, *kept)


def _is_c_order(shape: Sizes, strides: Strides) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, dense_strides(shape), strict=True))


def _is_channels_last(shape: Sizes, strides: Strides) -> bool:
    if len(shape) not in (4, 5) or strides[1] == 0:
        return False
    reach = 0
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if strides[axis] < reach:
            return False
        reach = strides[axis] * shape[axis]
    return True


def _stride_order(shape: Sizes, operands: list[Strides]) -> Order:
    """Axes by falling stride. The first operand that has a stride on both of two axes orders them."""

    def lies_outside(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] and strides[b] and (strides[a] != strides[b] or shape[a] > shape[b]):
                return strides[a] >= strides[b]
        return None

    # An insertion sort, because this order is partial.
    inward = list(reversed(range(len(shape))))
    for end in range(1, len(inward)):
        moving = end
        for other in reversed(range(end)):
            verdict = lies_outside(inward[other], inward[moving])
            if verdict is False:
                break
            if verdict:
                inward[other], inward[moving], moving = inward[moving], inward[other], other
    return tuple(reversed(inward))
