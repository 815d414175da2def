"""Proving that one integer shape expression never exceeds another, given that no length is negative.

    max((h + 1) // 2, 0)  =>  (h + 1) // 2
    min(h // 2, h)        =>  h // 2
    0 <= min(h, w)        =>  true

To show that a sum is never negative, its outermost term is replaced with a bound on it, until a number is
left. A proof speaks only of the sizes at which its expressions have values. Where none is found, nothing
follows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from resample_ir.ir.expr import (
    COMPARISONS,
    DIVISIONS,
    ROUNDINGS,
    Call,
    Expr,
    Symbol,
    apply,
    call_as_given,
    is_total,
    kind_of,
)
from resample_ir.ir.sums import Sum, factors, order

_MOST_STEPS = 64  # each choice between two lengths doubles the search
_MOST_FACTS = 4  # about one term, of which the latest are tried
_MOST_MULTIPLE = 2**40  # a few roundings of a float take less than 1 from it
OPPOSITES = {"==": "!=", "!=": "==", "<": "<=", "<=": "<"}  # with the operands swapped


def is_at_most(a: Any, b: Any) -> bool:
    """Whether `a <= b` is known to hold wherever both have values."""
    return _are_integers(a, b) and _NO_FACTS.compare("<=", _excess(b, a))


def settled(function: str, arguments: tuple[Any, ...]) -> Any:
    """The result of a comparison or a choice that goes one way at every size, or else None.

    An operand that may have no value is never dropped, so the call is still refused. A `min` or `max` of
    integers that stays has its operands in one order, so that it is equal however it was written.
    """
    match function, *arguments:
        case ("min" | "max", a, b):
            for kept, dropped in ((a, b), (b, a)):
                pair = (kept, dropped) if function == "min" else (dropped, kept)
                if is_total(dropped) and is_at_most(*pair):
                    return kept
            if _are_integers(a, b):
                return call_as_given(function, *sorted((a, b), key=lambda x: (type(x) is int, order(x))))
        case ("select", Call("<" | "<=", (low, high)), a, b) if _are_integers(low, high, a, b):
            if {a, b} == {low, high}:
                return apply("min" if a == low else "max", a, b)
        case (_, a, b) if function in COMPARISONS and _are_integers(a, b) and is_total(a) and is_total(b):
            return _compared(function, _excess(b, a))
    return None


def _compared(function: str, excess: Sum) -> bool | None:
    """`excess` is what the right side has over the left."""
    if _NO_FACTS.compare(function, excess):
        return True
    return False if _NO_FACTS.compare(OPPOSITES[function], excess.times(-1)) else None


class Facts:
    """Conditions that are known to hold."""

    def __init__(self) -> None:
        self._conditions: set[Any] = {True}
        # Sums that are not negative, by each of their terms and whether they grow with it.
        self._sums: dict[tuple[Any, bool], list[Sum]] = {}

    def add(self, condition: Any) -> None:
        self._conditions.add(condition)
        match condition:
            case Call("and", (a, b)):
                self.add(a)
                self.add(b)
            case Call("<" | "<=" | "==" as test, (a, b)) if _are_integers(a, b):
                for x in _not_negative_if(test, _excess(b, a)):
                    for term, k in x.without_zeros().terms.items():
                        self._sums.setdefault((term, k > 0), []).append(x)

    def imply(self, condition: Any) -> bool:
        """Whether it is known to hold wherever it has a value."""
        if condition in self._conditions:
            return True
        match condition:
            case Call("and" | "or" as connective, operands):
                return (all if connective == "and" else any)(map(self.imply, operands))
            case Call("select", (_, a, b)):
                return self.imply(a) and self.imply(b)
            case Call(test, (a, b)) if test in COMPARISONS and _are_integers(a, b):
                return self.compare(test, _excess(b, a))
        return False

    def compare(self, test: str, excess: Sum) -> bool:
        """Whether `0 test excess` is known to hold."""
        if test == "!=":
            return self.compare("<", excess) or self.compare("<", excess.times(-1))
        return all(_Proof(self._sums).of(x) for x in _not_negative_if(test, excess))


_NO_FACTS = Facts()


def _are_integers(*operands: Any) -> bool:
    return all(kind_of(x) is int for x in operands)


def _excess(a: Any, b: Any) -> Sum:
    return Sum.of(a).plus(Sum.of(b), -1)


def _not_negative_if(test: str, excess: Sum) -> list[Sum]:
    return [excess, excess.times(-1)] if test == "==" else [excess.shifted(-1) if test == "<" else excess]


class _Proof:
    """One search, of limited length."""

    def __init__(self, facts: Mapping[tuple[Any, bool], Sequence[Sum]]) -> None:
        self._facts, self._steps = facts, 0
        self._in_use: list[Sum] = []

    def of(self, x: Sum) -> bool:
        """Whether `x` was shown never to be negative."""
        self._steps += 1
        x = x.without_zeros()
        if x.constant >= 0 and all(type(term) is Symbol and k > 0 for term, k in x.terms.items()):
            return True
        if not x.terms or self._steps > _MOST_STEPS:
            return False
        calls = [term for term in x.terms if isinstance(term, Call)]
        if not calls:
            falling = [term for term, k in x.terms.items() if k < 0]
            return any(self._by_facts(x, term) for term in falling[:1] or x.terms)
        outermost = max(calls, key=order)
        return any(rule(x, outermost) for rule in (self._by_pairing, self._by_meaning, self._by_facts))

    def _by_pairing(self, x: Sum, term: Call) -> bool:
        """`a // c - b // c` is at least `(a - b) // c`. A centre crop of a scaled side gives such a pair."""
        for other, k in x.terms.items():
            match (term, other) if k < 0 else (other, term):
                case (Call("//", (a, c)) as added, Call("//", (b, d)) as taken) if c == d:
                    count = min(x.terms[added], -x.terms[taken])
                    if count > 0 and isinstance(c, Expr) and _are_integers(a, b, c):
                        pair = Sum({added: -1, taken: 1}).plus(Sum.of(call_as_given("//", a - b, c)))
                        return self.of(x.plus(pair, count))
        return False

    def _by_facts(self, x: Sum, term: Any) -> bool:
        """A multiple of a fact is taken from a multiple of `x`, so that the term cancels."""
        k = x.terms[term]
        for fact in self._facts.get((term, k > 0), ())[-_MOST_FACTS:]:
            if fact not in self._in_use:
                self._in_use.append(fact)
                is_shown = self.of(x.times(abs(fact.terms[term])).plus(fact, -abs(k)))
                self._in_use.pop()
                if is_shown:
                    return True
        return False

    def _by_meaning(self, x: Sum, term: Call) -> bool:
        k = x.terms[term]
        rest = x.plus(Sum({term: k}), -1)
        match term:
            case Call("//", (dividend, int(divisor))) if divisor > 0 and _are_integers(dividend):
                # All is multiplied by the divisor. `x` is whole, so it is enough that it exceeds -1.
                scaled = Sum.of(dividend).shifted(1 - divisor if k > 0 else 0)
                return self.of(rest.times(divisor).plus(scaled, k).shifted(divisor - 1))
            case Call("min" | "max" | "broadcast" | "select" as function, (*_, a, b)):
                either = any if function == ("max" if k > 0 else "min") else all
                return either(self.of(rest.plus(Sum.of(choice), k)) for choice in (a, b))
        bound = self._least(term) if k > 0 else self._most(term)
        return bound is not None and self.of(rest.plus(Sum.of(bound), k))

    def _least(self, term: Call) -> int | None:
        if not self._keeps_its_sign(term):
            return None
        # After a resize of the shorter side, `256 * h // min(h, w)` is at least 256.
        match term:
            case Call("//", (a, b)):
                slack = 0
            case Call(function, (Call("/", (Call("f64", (a,)), b)),)) if function in ROUNDINGS:
                slack = 1  # lengths beyond 2**53 are rounded on their way into floats
            case _:
                return 0
        if _are_integers(a, b) and 1 <= (multiple := factors(a)[0]) <= _MOST_MULTIPLE:
            return multiple - slack if self.of(Sum.of(a).plus(Sum.of(b), -multiple)) else 0
        return 0

    def _most(self, term: Call) -> Any:
        match term:
            case Call("%", (_, b)) if self._is_not_negative(b):
                return b - 1
            case Call("//", (a, b)) if _are_integers(a, b) and self._keeps_its_sign(term):
                return a
            # This is how torchvision centres a crop.
            case Call(function, (Call("/", (Call("f64", (a,)), float(b))),)) if function in ROUNDINGS:
                return a if b >= 2 and _are_integers(a) and self._is_not_negative(a) else None
        return None

    def _keeps_its_sign(self, x: Call) -> bool:
        """Whether it is not negative, because its operands are not. A remainder has its divisor's sign."""
        self._steps += 1
        return (
            x.function in ("+", "*", *DIVISIONS, "f32", "f64", "sqrt", *ROUNDINGS)
            and self._steps <= _MOST_STEPS
            and all(map(self._is_not_negative, x.arguments[1:] if x.function == "%" else x.arguments))
        )

    def _is_not_negative(self, x: Any) -> bool:
        if not isinstance(x, Expr):
            return kind_of(x) is not None and bool(x >= 0)
        if _are_integers(x):
            return self.of(Sum.of(x))
        return isinstance(x, Call) and self._keeps_its_sign(x)
