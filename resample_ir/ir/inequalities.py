"""Proving that one integer shape expression never exceeds another, given that no length is negative.

    max((h + 1) // 2, 0)  =>  (h + 1) // 2
    min(h // 2, h)        =>  h // 2
    0 <= min(h, w)        =>  true

To show that a sum is never negative, its outermost term is replaced with a bound on it, until a number is
left. A proof speaks only of the sizes at which its expressions have values. Where none is found, nothing
follows.
"""

from collections.abc import Iterator
from typing import Any

from resample_ir.ir.expr import COMPARISONS, ROUNDINGS, Call, Expr, Symbol, apply, is_total, kind_of
from resample_ir.ir.sums import Sum, factors, order

_MOST_STEPS = 48  # each choice between two lengths doubles the search


def is_at_most(a: Any, b: Any) -> bool:
    """Whether `a <= b` is known to hold wherever both have values."""
    return kind_of(a) is kind_of(b) is int and _Proof().of(Sum.of(b).plus(Sum.of(a), -1))


def settled(function: str, arguments: tuple[Any, ...]) -> Any:
    """The result of a comparison or a choice that goes one way at every size, or else None.

    An operand that may have no value is never dropped, so the call is still refused.
    """
    match function, *arguments:
        case ("min" | "max", a, b):
            for kept, dropped in ((a, b), (b, a)):
                pair = (kept, dropped) if function == "min" else (dropped, kept)
                if is_total(dropped) and is_at_most(*pair):
                    return kept
        case ("select", Call("<" | "<=", (low, high)), a, b) if all(
            kind_of(x) is int for x in (low, high, a, b)
        ):
            if {a, b} == {low, high}:
                return apply("min" if a == low else "max", a, b)
        case (_, a, b) if function in COMPARISONS and all(kind_of(x) is int and is_total(x) for x in (a, b)):
            return _compared(function, Sum.of(b).plus(Sum.of(a), -1))
    return None


def _compared(function: str, excess: Sum) -> bool | None:
    """`excess` is what the right side has over the left."""
    shortfall = excess.times(-1)
    if function in ("<", "<="):
        least = int(function == "<")
        if _Proof().of(excess.shifted(-least)):
            return True
        return False if _Proof().of(shortfall.shifted(least - 1)) else None
    if not excess.without_zeros().terms:
        return bool(excess.constant) == (function == "!=")
    return function == "!=" if any(_Proof().of(x.shifted(-1)) for x in (excess, shortfall)) else None


class _Proof:
    def __init__(self) -> None:
        self._steps = 0

    def of(self, x: Sum) -> bool:
        """Whether `x` was shown never to be negative."""
        self._steps += 1
        terms = {term: k for term, k in x.terms.items() if k}
        if all(type(term) is Symbol for term in terms):
            return x.constant >= 0 and all(k > 0 for k in terms.values())
        if self._steps > _MOST_STEPS:
            return False
        term = max(terms, key=order)
        k, rest = terms.pop(term), Sum(terms, x.constant)
        match term:
            case Call("//", (dividend, int(divisor))) if divisor > 0 and kind_of(dividend) is int:
                # All is multiplied by the divisor. `x` is whole, so it is enough that it exceeds -1.
                bound = Sum.of(dividend).shifted(1 - divisor if k > 0 else 0)
                return self.of(rest.times(divisor).plus(bound, k).shifted(divisor - 1))
            case Call("min" | "max" | "broadcast" | "select" as function, (*_, a, b)):
                either = any if function == ("max" if k > 0 else "min") else all
                return either(self.of(rest.plus(Sum.of(choice), k)) for choice in (a, b))
        bounds = self._lower_bounds(term) if k > 0 else self._upper_bounds(term)
        return any(self.of(rest.plus(bound, k)) for bound in bounds)

    def _lower_bounds(self, term: Call) -> Iterator[Sum]:
        if self._has_no_negative_operand(term):
            yield Sum({})
            match term:
                case Call("//", (a, b)) if kind_of(a) is kind_of(b) is int:
                    # After a resize of the shorter side, `256 * h // min(h, w)` is at least 256.
                    multiple, _ = factors(a)
                    if self.of(Sum.of(a).plus(Sum.of(b), -multiple)):
                        yield Sum({}, multiple)

    def _upper_bounds(self, term: Call) -> Iterator[Sum]:
        match term:
            case Call("%", (_, b)) if self._is_not_negative(b):
                yield Sum.of(b).shifted(-1)
            case Call("//", (a, b)) if kind_of(a) is kind_of(b) is int and self._has_no_negative_operand(term):
                yield Sum.of(a)

    def _has_no_negative_operand(self, x: Call) -> bool:
        """Of a function whose result then is not negative either. A remainder has its divisor's sign."""
        self._steps += 1
        return (
            x.function in ("+", "*", "/", "//", "%", "f32", "f64", "sqrt", *ROUNDINGS)
            and self._steps <= _MOST_STEPS
            and all(map(self._is_not_negative, x.arguments[x.function == "%" :]))
        )

    def _is_not_negative(self, x: Any) -> bool:
        if not isinstance(x, Expr):
            return kind_of(x) is not None and bool(x >= 0)
        if kind_of(x) is int:
            return self.of(Sum.of(x))
        return isinstance(x, Call) and self._has_no_negative_operand(x)
