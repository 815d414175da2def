"""Late numbers. They follow Python's `int`, `bool`, `float` and `Fraction`, and mix with those.

`bool(x)` and `int(x)` record a guard, so code that is written for plain numbers stays right. Each such
branch divides the calls into more classes, though, and `maths` has the ways to avoid one.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from resample_ir.ir.late.script import Opcode

if TYPE_CHECKING:
    from resample_ir.ir.late.recorder import Recorder

INT64 = range(-(2**63), 2**63)


class NotRecordable(Exception):  # noqa: N818 (not an error)
    """The arithmetic is beyond the machine, so these very sizes must be planned with Python's numbers."""


def _operators(compute: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def direct(self: Any, other: Any) -> Any:
        return compute(self, other) if type(other) in _RANKS else NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        return compute(other, self) if type(other) in _RANKS else NotImplemented

    return direct, reflected


def _rank(a: Any, b: Any) -> int:
    return max(_RANKS[type(a)], _RANKS[type(b)])


def _emit(opcode: Opcode, kind: type, a: Any, b: Any) -> Any:
    recorder = a.recorder if isinstance(a, Late) else b.recorder
    return recorder.compute(opcode, kind, recorder.register(a), recorder.register(b))


def _add(a: Any, b: Any) -> Any:
    if (rank := _rank(a, b)) == _FLOAT:
        return _emit(Opcode.FLOAT_ADD, LateFloat, to_float(a), to_float(b))
    if rank == _RATIO:
        common = gcd(a.denominator, b.denominator)
        a_factor, b_factor = b.denominator // common, a.denominator // common
        return _reduced(a.numerator * a_factor + b.numerator * b_factor, a.denominator * a_factor)
    a, b = _late_first(a, b)
    return _as_integer(a) if type(b) is int and b == 0 else _emit(Opcode.ADD, LateInt, a, b)


def _subtract(a: Any, b: Any) -> Any:
    if (rank := _rank(a, b)) == _FLOAT:
        return _emit(Opcode.FLOAT_SUBTRACT, LateFloat, to_float(a), to_float(b))
    if rank == _RATIO or not isinstance(b, Late):
        return a + -b
    return 0 if a is b else _emit(Opcode.SUBTRACT, LateInt, a, b)


def _multiply(a: Any, b: Any) -> Any:
    if (rank := _rank(a, b)) == _FLOAT:
        return _emit(Opcode.FLOAT_MULTIPLY, LateFloat, to_float(a), to_float(b))
    if rank == _RATIO:
        one, other = gcd(a.numerator, b.denominator), gcd(b.numerator, a.denominator)
        numerator = (a.numerator // one) * (b.numerator // other)
        return _ratio(numerator, (a.denominator // other) * (b.denominator // one))
    a, b = _late_first(a, b)
    if not isinstance(b, Late) and b in (0, 1):
        return _as_integer(a) if b else 0
    return _emit(Opcode.MULTIPLY, LateInt, a, b)


def _true_divide(a: Any, b: Any) -> Any:
    if _rank(a, b) == _RATIO:
        return quotient(a, b)
    return _emit(Opcode.FLOAT_DIVIDE, LateFloat, to_float(a), to_float(b))


def _floor_divide(a: Any, b: Any) -> Any:
    if (rank := _rank(a, b)) == _FLOAT:
        raise NotRecordable
    if rank == _RATIO:
        return math.floor(quotient(a, b))
    return _as_integer(a) if type(b) is int and b == 1 else _emit(Opcode.FLOOR_DIVIDE, LateInt, a, b)


def _modulo(a: Any, b: Any) -> Any:
    return a - a // b * b


def _comparison(plain: Callable[[Any, Any], Any], on_floats: Opcode) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any) -> Any:
        kinds = _RANKS[type(a)], _RANKS[type(b)]
        if all(kind == _FLOAT or not isinstance(x, Late) for kind, x in zip(kinds, (a, b), strict=True)):
            return _emit(on_floats, LateBool, _same_float(a), _same_float(b))
        if a is b:
            return plain(0, 0)
        constant = b if isinstance(a, Late) else a
        if not isinstance(constant, Late):
            if not abs(constant) < 2**63:  # beyond every late integer or ratio, or NaN
                return plain(0, b) if constant is b else plain(a, 0)
            if 0 < abs(constant) < 2**-63:  # between zero and every other
                tiny, late = math.copysign(0.5, constant), a if constant is b else b
                return plain(late.numerator, tiny) if constant is b else plain(tiny, late.numerator)
        if _FLOAT in kinds and _INTEGER in kinds:
            return _emit(on_floats, LateBool, _same_float(a), _same_float(b))
        if max(kinds) != _INTEGER:
            a, b = exact(a), exact(b)
            return plain(a.numerator * b.denominator, b.numerator * a.denominator)
        if plain is operator.eq:
            return _emit(Opcode.EQUAL, LateBool, *_late_first(a, b))
        if plain is operator.lt:
            return _emit(Opcode.LESS, LateBool, a, b)
        if not isinstance(constant, Late) and abs(constant) < 2**62:
            return _less(a, b + 1) if constant is b else _less(a - 1, b)
        return negated(_emit(Opcode.LESS, LateBool, b, a))

    return compare


_less, _at_most = _comparison(operator.lt, Opcode.FLOAT_LESS), _comparison(operator.le, Opcode.FLOAT_AT_MOST)
_equal = _comparison(operator.eq, Opcode.FLOAT_EQUAL)


class Late:
    """Two that are computed alike are one object. `str` shows its value in the example."""

    __slots__ = ("recorder",)
    recorder: Recorder
    __array_ufunc__ = None  # or NumPy would wrap it in an array of objects

    __add__, __radd__ = _operators(_add)
    __sub__, __rsub__ = _operators(_subtract)
    __mul__, __rmul__ = _operators(_multiply)
    __truediv__, __rtruediv__ = _operators(_true_divide)
    __floordiv__, __rfloordiv__ = _operators(_floor_divide)
    __mod__, __rmod__ = _operators(_modulo)
    __lt__, __gt__ = _operators(_less)
    __le__, __ge__ = _operators(_at_most)
    __eq__ = _operators(_equal)[0]
    __ne__ = _operators(lambda a, b: negated(_equal(a, b)))[0]
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return bool(self != 0)

    def peek(self) -> Any:
        """The value, without a guard. Nothing but a message may depend on it."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.peek())

    def __format__(self, specification: str) -> str:
        return format(self.peek(), specification)


class LateInt(Late):
    __slots__ = ("register",)
    denominator = 1

    def __init__(self, recorder: Recorder, register: int) -> None:
        self.recorder, self.register = recorder, register

    @property
    def numerator(self) -> LateInt:
        return self

    def peek(self) -> Any:
        return self.recorder.peek(self.register)

    def __index__(self) -> int:
        return self.recorder.settle(self)

    def __abs__(self) -> Any:
        return _emit(Opcode.MAXIMUM, LateInt, self, -self)

    def __rlshift__(self, other: int) -> Any:
        return _emit(Opcode.SHIFT_LEFT, LateInt, other, self)

    def bit_length(self) -> Any:
        return self.recorder.compute(Opcode.BIT_LENGTH, LateInt, self.register)

    def __floor__(self) -> Any:
        return _as_integer(self)

    __ceil__ = __trunc__ = __round__ = __floor__


class LateAddress(LateInt):
    """Of memory that the plan keeps."""

    __slots__ = ()


class LateBool(LateInt):
    """`&` and `|` combine it with others. `~` would go wrong on a plain bool, so there is `negated`."""

    __slots__ = ("opposite",)

    def __init__(self, recorder: Recorder, register: int) -> None:
        self.recorder, self.register = recorder, register
        self.opposite: LateBool | None = None  # what it is the negation of

    def peek(self) -> bool:
        return bool(self.recorder.peek(self.register))

    def __bool__(self) -> bool:
        return self.recorder.decide(self) if self.opposite is None else not self.opposite

    def __and__(self, other: Any) -> Any:
        if isinstance(other, Late):
            return self if other is self else _emit(Opcode.AND, LateBool, *_late_first(self, other))
        return self if other else False

    def __or__(self, other: Any) -> Any:
        if isinstance(other, Late):
            return self if other is self else _emit(Opcode.OR, LateBool, *_late_first(self, other))
        return True if other else self

    __rand__, __ror__ = __and__, __or__


def _rounding(opcode: Opcode) -> Callable[[LateFloat], Any]:
    return lambda self: self.recorder.compute(opcode, LateInt, self.register)


class LateFloat(Late):
    __slots__ = ("register",)

    def __init__(self, recorder: Recorder, register: int) -> None:
        self.recorder, self.register = recorder, register

    def peek(self) -> float:
        return float(struct.unpack("d", struct.pack("q", self.recorder.peek(self.register)))[0])

    __floor__, __ceil__ = _rounding(Opcode.FLOOR), _rounding(Opcode.CEIL)
    __trunc__, __round__ = _rounding(Opcode.TRUNC), _rounding(Opcode.ROUND)


class LateRatio(Late):
    """Two integers, of which at least one is late. The denominator is positive."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: Any, denominator: Any) -> None:
        self.recorder = (numerator if isinstance(numerator, Late) else denominator).recorder
        self.numerator, self.denominator = numerator, denominator

    def peek(self) -> int | Fraction:
        value = Fraction(peeked(self.numerator), peeked(self.denominator) or 1)
        return int(value) if value.denominator == 1 else value

    def __neg__(self) -> LateRatio:
        return LateRatio(-self.numerator, self.denominator)

    def __floor__(self) -> Any:
        return self.numerator // self.denominator

    def __ceil__(self) -> Any:
        return -(-self.numerator // self.denominator)

    def __trunc__(self) -> Any:
        return math.floor(self) + ((self.numerator < 0) & (self.numerator % self.denominator != 0))

    def __round__(self) -> Any:
        whole, twice_the_rest = math.floor(self), self.numerator % self.denominator * 2
        return whole + (twice_the_rest + whole % 2 > self.denominator)  # a half goes to the even side


_INTEGER, _RATIO, _FLOAT = range(3)
_RANKS: dict[type, int] = {
    **dict.fromkeys((int, bool, LateInt, LateAddress, LateBool), _INTEGER),
    **dict.fromkeys((Fraction, LateRatio), _RATIO),
    **dict.fromkeys((float, LateFloat), _FLOAT),
}


def _late_first(a: Any, b: Any) -> tuple[Any, Any]:
    """One order for the operands of a commutative instruction, so that it is found again."""
    if not isinstance(a, Late) or (isinstance(b, Late) and b.register < a.register):  # type: ignore[attr-defined]
        return b, a
    return a, b


def _as_integer(x: LateInt) -> Any:
    return _emit(Opcode.ADD, LateInt, x, 0) if type(x) is LateBool else x


def _ratio(numerator: Any, denominator: Any) -> Any:
    if not isinstance(denominator, Late):
        if denominator == 1:
            return numerator
        if not isinstance(numerator, Late):
            return Fraction(numerator, denominator)
    return LateRatio(numerator, denominator)


def _reduced(numerator: Any, denominator: Any) -> Any:
    common = gcd(numerator, denominator)
    return _ratio(numerator // common, denominator // common)


def _same_float(x: Any) -> Any:
    if isinstance(x, LateInt):
        return x.recorder.compute(Opcode.TO_SAME_FLOAT, LateFloat, x.register)
    if isinstance(x, LateFloat | float):
        return x
    if float(x) != x:
        raise NotRecordable
    return float(x)


def peeked(x: Any) -> Any:
    return x.peek() if isinstance(x, Late) else x


def is_float(x: Any) -> bool:
    return isinstance(x, float | LateFloat)


def negated(condition: Any) -> Any:
    if not isinstance(condition, LateBool):
        return not condition
    if condition.opposite is not None:
        return condition.opposite
    result = _emit(Opcode.XOR, LateBool, condition, 1)
    result.opposite = condition
    return result


def gcd(a: Any, b: Any) -> Any:
    if not (isinstance(a, Late) or isinstance(b, Late)):
        return math.gcd(a, b)
    a, b = _late_first(a, b)
    return 1 if type(b) is int and abs(b) == 1 else _emit(Opcode.GCD, LateInt, a, b)


def to_float(x: Any) -> Any:
    """`float(x)`, correctly rounded."""
    if isinstance(x, LateInt):
        return x.recorder.compute(Opcode.TO_FLOAT, LateFloat, x.register)
    if isinstance(x, LateRatio):
        return _same_float(x.numerator) / _same_float(x.denominator)
    return x if isinstance(x, LateFloat) else float(x)


def exact(x: Any) -> Any:
    """`Fraction(x)`. A late integer stays one."""
    if isinstance(x, LateFloat):
        denominator = x.recorder.compute(Opcode.DENOMINATOR, LateInt, x.register)
        return LateRatio(math.floor(x * denominator), denominator)
    return x if isinstance(x, Late) else Fraction(x)


def quotient(a: Any, b: Any) -> Any:
    """`a / b`, which is exact unless one of them is a float."""
    if is_float(a) or is_float(b):
        return a / b
    sign = b.numerator // abs(b.numerator)  # this is what refuses a zero
    inverse = _ratio(b.denominator * sign, b.numerator * sign)
    if isinstance(a, int | LateInt) and isinstance(b, int | LateInt):
        return _ratio(a * inverse.numerator, inverse.denominator)  # two lengths are not worth reducing
    return a * inverse
