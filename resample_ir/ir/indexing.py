"""Index maps: how the positions of one tensor select the positions of another."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.types import Array, Shape, fixed


class Subscript(NamedTuple):
    """The position `start + step * i` on one axis, where `i` counts along loop axis `loop`."""

    loop: int | None = None  # None: the position is constant
    start: Dim = 0
    step: Dim = 1

    def through(self, start: Dim, step: Dim = 1) -> Subscript:
        """Where this position of a strided window lies in the whole."""
        return Subscript(self.loop, start + step * self.start, step * self.step)


Index: TypeAlias = tuple[Subscript, ...]


def broadcast_index(index: Index, shape: Shape) -> Index:
    """The element of an operand of `shape` that is broadcast to `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(Subscript() if dim == 1 else at for at, dim in zip(trailing, shape, strict=True))


class Border(StrEnum):
    """What lies beyond the ends of an axis."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    WRAP = "wrap"


@dataclass(frozen=True)
class Remap:
    """`size` positions `start + step * j` of an axis: a crop, a flip or, with a border, a pad."""

    size: Dim
    start: Dim = 0
    step: Dim = 1
    border: Border | None = None

    def check(self, length: Dim) -> None:
        """Refuse a map that leaves an axis of `length` with no border to land on."""
        if any(isinstance(term, Expr) for term in (self.size, self.start, self.step, length)):
            return
        if self.size < 0:
            raise ResampleError(f"the result would have length {self.size}")
        ends = (self.start, self.start + self.step * (self.size - 1))
        if self.size == 0 or self.border is Border.CONSTANT or all(0 <= end < length for end in ends):
            return
        if self.border is None or length == 0:
            raise ResampleError(f"positions {ends[0]} to {ends[1]} do not fit an axis of length {length}")

    def positions(self, length: int) -> Array:
        """The position read for each result position; -1 stands for a constant border."""
        at = fixed(self.start) + fixed(self.step) * np.arange(fixed(self.size))
        match self.border:
            case Border.CONSTANT:
                at = np.where((at >= 0) & (at < length), at, -1)
            case Border.EDGE:
                at = at.clip(0, length - 1)
            case Border.REFLECT:
                period = max(2 * length - 2, 1)
                at = np.minimum(at % period, period - at % period)
            case Border.WRAP:
                at = at % length
        return at
