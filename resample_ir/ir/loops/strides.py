"""Arithmetic on strides, which may be late."""

from collections.abc import Sequence

from resample_ir.ir.late.maths import most, surely
from resample_ir.ir.loops.nest import Strides


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None, itemsize: int = 1) -> Strides:
    """The strides of a tensor without gaps whose axes lie in `order`, outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= most(shape[axis], 1)
    return tuple(strides)


def reshaped_strides(shape: Sequence[int], strides: Strides, new_shape: Sequence[int]) -> Strides | None:
    """The strides of the same memory under `new_shape`, if there are any. NumPy gives the same.

    Axes are matched in groups with equal products. The old ones of a group must be walkable as one.
    """
    if len(shape) == len(new_shape) and all(surely(a == b) for a, b in zip(shape, new_shape, strict=True)):
        return strides
    if any(length == 0 for length in shape):
        return dense_strides(new_shape)
    old = [(length, stride) for length, stride in zip(shape, strides, strict=True) if length != 1]
    result: list[int] = []
    while old:
        (count, stride), group = old.pop(0), [new_shape[len(result)]]
        new_count = group[0]
        while new_count != count:
            if new_count < count:
                group.append(new_shape[len(result) + len(group)])
                new_count *= group[-1]
            else:
                length, inner = old.pop(0)
                if stride != length * inner:
                    return None
                count, stride = count * length, inner
        result += dense_strides(group, None, stride)
    return (*result, *[result[-1] if result else 1] * (len(new_shape) - len(result)))
