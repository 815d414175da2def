"""The normal form of integer arithmetic in shape expressions: a sum of multiples, in a fixed order.

    h + 2 + 2            =>  h + 4
    (h - 1) // 2 + 1     =>  (h + 1) // 2
    (w * 2) * (h // 1)   =>  2 * (h * w)

Each rule holds for all integers. Floats, fractions and the elements of inputs are left as they are written.
A term that may have no value never cancels: it stays as `0 * (h // w)`, so that it still refuses.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

from resample_ir.ir.expr import ROUNDINGS, Call, Dim, Expr, call_as_given, is_total, kind_of

_MOST_PARTS = 32  # each step builds its sum anew, so a longer one is left as it is written


class Sum(NamedTuple):
    """`constant`, plus each of `terms` times its coefficient."""

    terms: dict[Any, Any]
    constant: Any = 0

    @staticmethod
    def of(x: Any) -> Sum:
        if not isinstance(x, Expr):
            return Sum({}, x)
        if isinstance(x, Call) and x.kind is int and x.parts <= _MOST_PARTS:
            match x.function, *x.arguments:
                case ("+" | "-" as sign, a, b):
                    return Sum.of(a).plus(Sum.of(b), 1 if sign == "+" else -1)
                case ("*", int(factor), a):
                    return Sum.of(a).times(factor)
        return Sum({x: 1})

    def plus(self, other: Sum, factor: Any = 1) -> Sum:
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + factor * coefficient
        return Sum(terms, self.constant + factor * other.constant)

    def times(self, factor: Any) -> Sum:
        return Sum({}).plus(self, factor)

    def shifted(self, amount: Any) -> Sum:
        return Sum(self.terms, self.constant + amount)

    def without_zeros(self) -> Sum:
        return Sum({term: k for term, k in self.terms.items() if k}, self.constant)

    def expression(self) -> Any:
        kept = [(x, k) for x, k in self.terms.items() if k or not is_total(x)]
        kept.sort(key=lambda pair: (pair[1] < 0, order(pair[0])))
        parts = [(x if abs(k) == 1 else call_as_given("*", abs(k), x), k < 0) for x, k in kept]
        if not parts or parts[0][1]:
            result = self.constant
        else:
            result = parts.pop(0)[0]
            parts += [(abs(self.constant), self.constant < 0)] if self.constant else []
        for part, is_negative in parts:
            result = call_as_given("-" if is_negative else "+", result, part)
        return result


def order(x: Any) -> tuple[Any, ...]:
    """A key that is the same in every process, and puts an expression after all that it is made of."""
    return (
        (x.depth, [str(name) for name in x.variables[:2]], x.digest) if isinstance(x, Call) else (0, str(x))
    )


def normalized(function: str, arguments: tuple[Any, ...]) -> Any:
    """`function` of `arguments` in normal form, or None if no rule speaks of it."""
    if function in ROUNDINGS:
        return _rounded(function, *arguments)
    return _of_integers(function, arguments) if _are_short_integers(*arguments) else None


@lru_cache(maxsize=512)  # each pass types every node again, with the same arithmetic
def _of_integers(function: str, arguments: tuple[Any, ...]) -> Any:
    match function, *arguments:
        case ("+" | "-", a, b):
            return Sum.of(a).plus(Sum.of(b), 1 if function == "+" else -1).expression()
        case ("*", int(factor), x) | ("*", x, int(factor)):
            return Sum.of(x).times(factor).expression()
        case ("*", _, _):
            (m, ours), (n, theirs) = map(factors, arguments)
            product = reduce(partial(call_as_given, "*"), sorted([*ours, *theirs], key=order))
            return Sum({product: m * n}).expression()
        case ("//", x, int(divisor)) if divisor > 0:
            return _quotient(Sum.of(x), divisor).expression()
        case ("%", x, int(divisor)) if divisor > 0:
            whole, rest = _divided(Sum.of(x), divisor)
            remainder = call_as_given("%", rest.expression(), divisor) if rest.terms else rest.constant
            return whole.times(0).plus(Sum.of(remainder)).expression()
    return None


def total(*lengths: Any) -> Any:
    """The sum of lengths that a call evaluates anyway, so that even a term which may fail can cancel."""
    result = sum(lengths[1:], lengths[0])
    return Sum.of(result).without_zeros().expression() if isinstance(result, Call) else result


def factors(x: Dim) -> tuple[Any, list[Any]]:
    """A number, and the expressions whose product with it is `x`."""
    whole = Sum.of(x)
    if not whole.terms:
        return x, []
    if len(whole.terms) == 1 and not whole.constant:
        ((term, coefficient),) = whole.terms.items()
        return coefficient, _multiplied(term)
    common = math.gcd(whole.constant, *whole.terms.values()) or 1
    rest = Sum({term: k // common for term, k in whole.terms.items()}, whole.constant // common)
    return common, [x if common == 1 else rest.expression()]


def _multiplied(term: Any) -> list[Any]:
    if isinstance(term, Call) and term.function == "*" and term.parts <= _MOST_PARTS:
        return [factor for x in term.arguments for factor in _multiplied(x)]
    return [term]


def _are_short_integers(*arguments: Any) -> bool:
    parts = sum(x.parts if isinstance(x, Call) else 1 for x in arguments)
    return parts <= _MOST_PARTS and all(kind_of(x) is int for x in arguments)


def _rounded(function: str, x: Any) -> Any:
    match x:
        case _ if kind_of(x) is int:
            return x
        case Call("/", (a, b)) if kind_of(a) is kind_of(b) is int:
            pass
        case Call("*", (a, Fraction() as by) | (Fraction() as by, a)) if kind_of(a) is int:
            a, b = a * by.numerator, by.denominator
        case _:
            return None
    if function == "ceil" and isinstance(b, int) and b > 0:
        return (a + (b - 1)) // b
    return a // b if function == "floor" else None


def _divided(x: Sum, divisor: int) -> tuple[Sum, Sum]:
    """`whole` and `rest`, where `x` is `divisor * whole + rest`."""
    whole = {term: k // divisor for term, k in x.terms.items() if k % divisor == 0}
    rest = {term: k for term, k in x.terms.items() if term not in whole}
    return Sum(whole, x.constant // divisor), Sum(rest, x.constant % divisor)


def _quotient(x: Sum, divisor: int) -> Sum:
    whole, rest = _divided(x, divisor)
    if not rest.terms:
        return whole
    if rest.terms[min(rest.terms, key=order)] < 0:
        return whole.plus(_quotient(rest.times(-1).shifted(divisor - 1), divisor), -1)
    if (common := math.gcd(divisor, *rest.terms.values())) > 1:
        reduced = Sum({term: k // common for term, k in rest.terms.items()}, rest.constant // common)
        return whole.plus(_quotient(reduced, divisor // common))
    match list(rest.terms.items()):
        case [(Call("//", (inner, int(first))), 1)] if first > 0 and _are_short_integers(inner, first):
            return whole.plus(_quotient(Sum.of(inner).shifted(first * rest.constant), first * divisor))
    return whole.plus(Sum({call_as_given("//", rest.expression(), divisor): 1}))
