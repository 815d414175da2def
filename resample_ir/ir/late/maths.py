"""Arithmetic on plain and late numbers alike, without branches, so that one recording serves many calls."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from resample_ir.ir.late.numbers import Late, LateBool, LateFloat, LateInt, LateRatio, to_float
from resample_ir.ir.late.script import Opcode

# Planning code is typed as if its numbers were plain, since late ones act like those.
Int: TypeAlias = int
Flag: TypeAlias = bool
Number = TypeVar("Number", bound=float)
Choice = TypeVar("Choice")


def surely(condition: Any) -> bool:
    """`condition`, where false is always a safe answer. It allows a short cut, or a narrower type.

    A recording that must serve every size gets false, unless it has already branched on the condition.
    """
    if not isinstance(condition, LateBool):
        return condition is True or condition is np.True_
    return bool(condition) if condition.recorder.has_example else condition.recorder.has_decided(condition)


def is_same(a: Any, b: Any) -> bool:
    """Whether two numbers are equal in every call. It records nothing."""
    return a is b or (not (isinstance(a, Late) or isinstance(b, Late)) and a == b)


def pick(condition: Any, if_true: Choice, if_false: Choice) -> Choice:
    """A choice between numbers of one kind is an instruction. Any other is a branch."""
    kinds = {_kind(if_true), _kind(if_false)} if isinstance(condition, Late) else {None}
    if kinds in ({LateInt, LateRatio}, {LateRatio}):
        options: Any = if_true, if_false
        parts = zip(*((x.numerator, x.denominator) for x in options), strict=True)
        return cast(Choice, LateRatio(*(_selected(LateInt, condition, *pair) for pair in parts)))
    if len(kinds) > 1 or None in kinds:
        return if_true if condition else if_false
    return if_true if if_true is if_false else _selected(kinds.pop(), condition, if_true, if_false)


def _kind(x: Any) -> Any:
    if isinstance(x, Late):
        return type(x)
    kinds = {bool: LateBool, int: LateInt, float: LateFloat}
    return kinds.get(type(x), LateRatio if hasattr(x, "denominator") else None)


def _selected(kind: Any, condition: Any, if_true: Choice, if_false: Choice) -> Choice:
    recorder = condition.recorder
    chosen: Choice = recorder.compute(
        Opcode.SELECT, kind, *map(recorder.register, (truth(condition), if_true, if_false))
    )
    return chosen


def least(a: Number, b: Number) -> Number:
    return _bound(Opcode.MINIMUM, a, b) if _are_late_integers(a, b) else pick(b < a, b, a)


def most(a: Number, b: Number) -> Number:
    return _bound(Opcode.MAXIMUM, a, b) if _are_late_integers(a, b) else pick(b > a, b, a)


def _are_late_integers(a: Any, b: Any) -> bool:
    return (type(a), type(b)) in ((LateInt, int), (int, LateInt), (LateInt, LateInt))


def _bound(opcode: Opcode, a: Number, b: Number) -> Number:
    recorder = cast(Any, a if isinstance(a, Late) else b).recorder
    return a if a is b else recorder.compute(opcode, LateInt, *sorted(map(recorder.register, (a, b))))


def largest(values: Iterable[Int], at_least: Int = 0) -> Int:
    return reduce(most, values, at_least)


def clamped(x: Int, low: Int, high: Int) -> Int:
    return least(most(x, low), high)


def all_of(conditions: Iterable[Any]) -> Any:
    return reduce(and_, conditions, True)


def any_of(conditions: Iterable[Any]) -> Any:
    return reduce(or_, conditions, False)


def truth(x: Any) -> Any:
    """`bool(x)`."""
    return x if isinstance(x, LateBool) else x != 0 if isinstance(x, Late) else bool(x)


def divided_up(a: Int, b: Int) -> Int:
    """For a positive `b`."""
    return a if type(b) is int and b == 1 else (a + (b - 1)) // b


def rounded_up(a: Int, unit: Int) -> Int:
    return divided_up(a, unit) * unit


def to_f32(x: Any) -> Any:
    """The float64 that is `x` rounded to float32."""
    if isinstance(x := to_float(x), LateFloat):
        return x.recorder.compute(Opcode.TO_F32, LateFloat, x.register)
    with np.errstate(over="ignore"):
        return float(np.float32(x))


def square_root(x: Any) -> Any:
    x = to_float(x)
    return (
        x.recorder.compute(Opcode.SQRT, LateFloat, x.register) if isinstance(x, LateFloat) else math.sqrt(x)
    )


def whole(x: Any) -> Any:
    """`x` as an integer if it has no fraction, and otherwise None."""
    floor = math.floor(x)
    return floor if floor == x else None


def cheapest(costs: Sequence[Any], allowed: Sequence[Any]) -> Any:
    """The number of the first of the least costs among those that are allowed."""
    best, lowest = -1, math.inf
    for number, (cost, legal) in enumerate(zip(map(to_float, costs), allowed, strict=True)):
        better = legal & (cost < lowest)
        best, lowest = pick(better, number, best), pick(better, cost, lowest)
    return best
