"""Index maps: how the positions of one tensor select the positions of another."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.late.maths import all_of, surely
from resample_ir.ir.types import Array, Shape, fixed
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


class Subscript(NamedTuple):
    """The position `start + step * i` on one axis, where `i` counts along loop axis `loop`.

    An axis that a reshape has split is walked by several loops; `more` has the others and their steps.
    """

    loop: int | None = None  # None: the position is constant
    start: Dim = 0
    step: Dim = 1
    more: tuple[tuple[int, Dim], ...] = ()

    @property
    def terms(self) -> tuple[tuple[int, Dim], ...]:
        return () if self.loop is None else ((self.loop, self.step), *self.more)

    def through(self, start: Dim, step: Dim = 1) -> Subscript:
        """Where this position of a strided window lies in the whole."""
        return _subscript(start + step * self.start, [(loop, step * own) for loop, own in self.terms])

    def plus(self, other: Subscript) -> Subscript:
        return _subscript(self.start + other.start, [*self.terms, *other.terms])


def _subscript(start: Dim, terms: list[tuple[int, Dim]]) -> Subscript:
    return Subscript(terms[0][0], start, terms[0][1], tuple(terms[1:])) if terms else Subscript(start=start)


Index: TypeAlias = tuple[Subscript, ...]


def loops_in(index: Iterable[Subscript]) -> frozenset[int]:
    return frozenset(loop for at in index for loop, _ in at.terms)


def replaced(index: Index, axis: int, at: Subscript) -> Index:
    return (*index[:axis], at, *index[axis + 1 :])


def broadcast_index(index: Index, shape: Shape) -> Index:
    """The element of an operand of `shape` that is broadcast to `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(Subscript() if surely(dim == 1) else at for at, dim in zip(trailing, shape, strict=True))


class Border(StrEnum):
    """What lies beyond the ends of an axis."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"  # about the centres of the end pixels
    SYMMETRIC = "symmetric"  # about their outer edges
    WRAP = "wrap"

    def mapped(self, at: Array, length: int) -> Array:
        """The position that each of `at` reads; -1 stands for the constant."""
        match self:
            case Border.CONSTANT:
                return np.where((at >= 0) & (at < length), at, -1)
            case Border.EDGE:
                return np.asarray(at.clip(0, length - 1))
            case Border.REFLECT:
                period = max(2 * length - 2, 1)
                return np.asarray(np.minimum(at % period, period - at % period))
            case Border.SYMMETRIC:
                return np.asarray(np.minimum(at % (2 * length), (-1 - at) % (2 * length)))
        return at % length


def check_countable(**numbers: Dim) -> None:
    """Tables are worked out in 64 bits, where a larger number would wrap.

    A late one is checked by being worked out: the plan's arithmetic stops if it overflows.
    """
    for name, number in numbers.items():
        if isinstance(number, int) and not -(2**63) <= number < 2**63:
            raise ResampleError(
                f"the {name.replace('_', ' ')}, {number}, does not fit in 64 bits; use smaller numbers"
            )


@record()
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
        check_countable(start=self.start, step=self.step, last_position=ends[1], size_in_bytes=8 * self.size)
        if self.border is Border.CONSTANT:
            return
        lands = length != 0 if self.border else all_of((end >= 0) & (end < length) for end in ends)
        if not (self.size == 0) | lands:
            raise ResampleError(f"positions {ends[0]} to {ends[1]} do not fit an axis of length {length}")

    def positions(self, length: int) -> Array:
        """The position read for each result position; -1 stands for a constant border."""
        at = fixed(self.start) + fixed(self.step) * np.arange(fixed(self.size))
        return self.border.mapped(at, length) if self.border else at
