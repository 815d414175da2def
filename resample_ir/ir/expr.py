"""Shape expressions: arithmetic on sizes that is evaluated when they are known, and never proved.

Every constructor folds, so on a graph with fixed shapes these are plain Python numbers.
A variable may also be bound to a late number.
Integers divide exactly, into fractions. A float operand makes the result a float64.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import field
from fractions import Fraction
from typing import Any, TypeAlias

from resample_ir.ir.late import maths
from resample_ir.ir.late.numbers import Late, peeked, quotient, to_float
from resample_ir.ir.text.names import format_name, quote
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

Number: TypeAlias = int | Fraction | float


def _operator(function: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    return lambda self, other: apply(function, other, self) if reflected else apply(function, self, other)


_MAY_FAIL = operator.attrgetter("may_fail")


class Expr:
    """A value that depends on the inputs' sizes. `==` compares structure; `equal` builds a test."""

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __lt__, __gt__ = _operator("<"), _operator("<", reflected=True)
    __le__, __ge__ = _operator("<="), _operator("<=", reflected=True)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        raise TypeError(f"{self} has no truth value until the sizes are known")

    def __str__(self) -> str:
        return format_scalar(self)


@record()
class Symbol(Expr):
    """The length of an input's axis."""

    name: str


@record()
class Element(Expr):
    """One element, counted in row-major order, of an input whose values set shapes."""

    input: str
    index: int


@record(eq=False, repr=False)
class Call(Expr):
    """Calls share their arguments, so `x + x` doubles a tree: each keeps what a walk of it would find."""

    function: str
    arguments: tuple[Any, ...]
    terms: int = field(init=False)
    depth: int = field(init=False)
    variables: tuple[Expr, ...] = field(init=False)
    may_fail: bool = field(init=False)  # by dividing by zero, or by the root of a negative number
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        calls = [x for x in self.arguments if type(x) is Call]
        # In a tuple, a NaN equals only the very same object.
        arguments = tuple([math.nan if type(x) is float and x != x else x for x in self.arguments])
        vars(self).update(
            arguments=arguments,
            terms=1 + len(self.arguments) + sum(x.terms - 1 for x in calls),
            depth=1 + max((x.depth for x in calls), default=0),
            variables=tuple(dict.fromkeys(x for argument in self.arguments for x in variables(argument))),
            may_fail=any(map(_MAY_FAIL, calls))
            or self.function == "sqrt"
            or (
                self.function in ("/", "//", "%")
                and (type(arguments[1]) not in _NUMBER_TYPES or arguments[1] == 0)
            ),
            _hash=hash((self.function, arguments)),
        )

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Call)
            and (self._hash, self.function) == (other._hash, other.function)
            and self.arguments == other.arguments
        )

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"<{self}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.function, self.arguments)  # another process hashes strings differently


Dim: TypeAlias = int | Expr
Scalar: TypeAlias = Number | Expr
Condition: TypeAlias = bool | Expr
Bindings: TypeAlias = Mapping[Expr, Number]


# Operators by how tightly they bind.
PRECEDENCE = {
    name: level
    for level, names in enumerate(["or", "and", "== != < <=", "+ -", "* / // %"])
    for name in names.split()
}
# Each function's number of arguments and meaning.
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "or": (2, lambda a, b: maths.truth(a) | maths.truth(b)),
    "and": (2, lambda a, b: maths.truth(a) & maths.truth(b)),
    "==": (2, operator.eq),
    "!=": (2, operator.ne),
    "<": (2, operator.lt),
    "<=": (2, operator.le),
    "+": (2, operator.add),
    "-": (2, operator.sub),
    "*": (2, operator.mul),
    "/": (2, quotient),
    "//": (2, operator.floordiv),
    "%": (2, operator.mod),
    "min": (2, maths.least),
    "max": (2, maths.most),
    "broadcast": (2, lambda a, b: maths.pick(a == 1, b, a)),
    "floor": (1, math.floor),
    "ceil": (1, math.ceil),
    "trunc": (1, math.trunc),
    "round": (1, round),
    "f32": (1, maths.to_f32),
    "f64": (1, to_float),
    "sqrt": (1, maths.square_root),
    "select": (3, maths.pick),
}
_NUMBER_TYPES = frozenset({int, float, bool, Fraction})
_MOST_BITS = 1023  # so that every exact number converts to a float
RESERVED_NAMES = frozenset({"and", "or", "true", "false", "none", "inf", "nan"})


def apply(function: str, *arguments: Any) -> Any:
    """`function` of `arguments`: its value where that is already known, and otherwise a `Call`."""
    if function not in FUNCTIONS:
        names = ", ".join(name for name in FUNCTIONS if name not in PRECEDENCE)
        raise ResampleError(f'there is no function "{function}"; use {names}')
    arity, meaning = FUNCTIONS[function]
    if len(arguments) != arity:
        raise ResampleError(f"{function} takes {arity} arguments, not {len(arguments)}")
    numeric = _NUMBER_TYPES.issuperset(map(type, arguments))
    if not numeric and any(isinstance(argument, Expr) for argument in arguments):
        return _simplified(function, arguments)
    try:
        if not numeric and any(isinstance(argument, str) for argument in arguments) and function != "select":
            raise TypeError("a name is not a number")
        value = meaning(*arguments)
    except (ArithmeticError, TypeError, ValueError) as error:
        cause = "division by zero" if isinstance(error, ZeroDivisionError) else error
        raise ResampleError(
            f"cannot evaluate {Call(function, tuple(map(peeked, arguments)))}: {cause}"
        ) from None
    check_digits(value)
    return int(value) if type(value) is Fraction and value.denominator == 1 else value


def check_digits(value: Any) -> None:
    if type(value) in (int, Fraction) and (abs(value.numerator) | value.denominator) >> _MOST_BITS:
        raise ResampleError(f"an exact number has over {_MOST_BITS} bits; use a smaller one, or a float")


def _simplified(function: str, arguments: tuple[Any, ...]) -> Any:
    for argument in arguments:
        if type(argument) in _NUMBER_TYPES:
            check_digits(argument)
    match function, *arguments:
        case ("+", int(0), x) | ("+" | "-", x, int(0)) | ("*", int(1), x) | ("*" | "/", x, int(1)):
            return x
        case ("and", True, x) | ("and", x, True) | ("or", False, x) | ("or", x, False):
            return x
        case ("and", False, _) | ("and", _, False):
            return False
        case ("or", True, _) | ("or", _, True):
            return True
        case ("select", condition, a, b) if not isinstance(condition, Expr):
            return a if condition else b
        case ("select", _, a, b) | ("min" | "max", a, b) if a == b:
            return a
        case ("==", a, b) if a == b:
            return True
    call = Call(function, arguments)
    limits.EXPRESSION_DEPTH.check(call.depth, "a shape expression is nested too deeply, at {} levels")
    limits.EXPRESSION_TERMS.check(call.terms, "a shape expression has {} terms")
    return call


def ratio(a: Scalar, b: Scalar) -> Any:
    """`a / b`, exact between integers."""
    return apply("/", a, b)


def equal(a: Scalar, b: Scalar) -> Any:
    return apply("==", a, b)


def minimum(a: Scalar, b: Scalar) -> Any:
    return apply("min", a, b)


def maximum(a: Scalar, b: Scalar) -> Any:
    return apply("max", a, b)


def floor(a: Scalar) -> Any:
    return apply("floor", a)


def select(condition: Condition, a: Scalar | str, b: Scalar | str) -> Any:
    """`a` or `b`. These may be enum members, which is how a rule comes to depend on sizes."""
    return apply("select", condition, a, b)


def negation(condition: Condition) -> Any:
    return select(condition, False, True)


def substitute(value: Any, bindings: Bindings) -> Any:
    """`value` with the bound variables replaced, and folded."""
    return _substitute(value, bindings, {})


def _substitute(value: Any, bindings: Bindings, known: dict[int, Any]) -> Any:
    """`known` goes by identity: a tree often holds one length many times."""
    if type(value) is not Call:
        return bindings.get(value, value) if isinstance(value, Expr) else value
    if id(value) not in known:
        first, rest = _substitute(value.arguments[0], bindings, known), value.arguments[1:]
        # The branch not taken may have no value.
        is_decided = value.may_fail if isinstance(first, Late) else not isinstance(first, Expr)
        if value.function == "select" and is_decided:
            known[id(value)] = _substitute(rest[0] if first else rest[1], bindings, known)
        else:
            known[id(value)] = apply(value.function, first, *[_substitute(x, bindings, known) for x in rest])
    return known[id(value)]


def variables(value: Any) -> tuple[Expr, ...]:
    """The symbols and elements in `value`, each once."""
    if isinstance(value, Call):
        return value.variables
    return (value,) if isinstance(value, Expr) else ()


def terms(value: Any) -> int:
    """How many it has, written out."""
    return value.terms if isinstance(value, Call) else 1


def format_scalar(value: Any, binding: int = 0) -> str:
    """`value` as IR text, in parentheses if it binds less tightly than `binding`."""
    match value:
        case Late():
            return format_scalar(peeked(value), binding)
        case bool():
            return "true" if value else "false"
        case str():
            return quote(value)
        case Fraction():
            return format_scalar(Call("/", (value.numerator, value.denominator)), binding)
        case Symbol(name):
            return name
        case Element(name, index):
            return f"{format_name(name)}[{index}]"
        case Call(function, (left, right)) if function in PRECEDENCE:
            level = PRECEDENCE[function]
            text = f"{format_scalar(left, level)} {function} {format_scalar(right, level + 1)}"
            return f"({text})" if level < binding else text
        case Call(function, arguments):
            return f"{function}({', '.join(map(format_scalar, arguments))})"
    return repr(value)
