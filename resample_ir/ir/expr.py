"""Shape expressions: arithmetic on sizes that is evaluated when they are known.

Every constructor folds, so on a graph with fixed shapes these are plain Python numbers. What is left of
integer arithmetic is put in the normal form of `sums`, so that equal lengths are mostly equal expressions,
and `inequalities` settles the comparisons that go one way at every size.
A variable may also be bound to a late number.
Integers divide exactly, into fractions. A float operand makes the result a float64.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import field
from fractions import Fraction
from hashlib import blake2b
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
    kind: type | None = field(init=False)  # see `kind_of`
    parts: int = field(init=False)  # the operands of the sums and products at its top
    may_fail: bool = field(init=False)  # by dividing by zero, or by the root of a negative number
    fails_itself: bool = field(init=False)  # in those ways or by rounding a NaN, though its operands do not
    is_total: bool = field(init=False)  # whether no part of it does, so that it always has a value
    digest: str = field(init=False)  # of its structure, in which 2, 2.0 and true all differ

    def __post_init__(self) -> None:
        function, arguments = self.function, self.arguments
        calls = [x for x in arguments if type(x) is Call]
        kinds = [kind_of(x) for x in arguments]
        is_partial = function == "sqrt" or (
            function in DIVISIONS and (type(arguments[1]) not in _NUMBER_TYPES or arguments[1] == 0)
        )
        fails_itself = is_partial or (function in ROUNDINGS and kinds[0] not in _EXACT)
        vars(self).update(
            terms=1 + len(arguments) + sum(x.terms - 1 for x in calls),
            depth=1 + max((x.depth for x in calls), default=0),
            variables=tuple(dict.fromkeys(x for argument in arguments for x in variables(argument))),
            kind=_result_kind(function, kinds),
            parts=len(arguments) + sum(x.parts - 1 for x in calls) if function in ("+", "-", "*") else 1,
            may_fail=is_partial or any(x.may_fail for x in calls),
            fails_itself=fails_itself,
            is_total=not fails_itself and all(x.is_total for x in calls),
            digest=blake2b(
                ascii([function, *map(_identity, arguments)]).encode(), digest_size=16
            ).hexdigest(),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self if self.terms <= _MOST_TERMS_IN_A_REPR else self.digest}>"


def _identity(x: Any) -> Any:
    if isinstance(x, Call):
        return [x.digest]
    return [id(x)] if isinstance(x, Late) else str(x) if isinstance(x, str) else x


def kind_of(x: Any) -> type | None:
    """bool, int, float, or Fraction for any exact number. None if that takes a call to tell."""
    if isinstance(x, Call):
        return x.kind
    return int if isinstance(x, Symbol) else type(x) if type(x) in _NUMBER_TYPES else None


def is_total(x: Any) -> bool:
    """Whether it has a value at every size."""
    return not isinstance(x, Call) or x.is_total


def _result_kind(function: str, kinds: list[type | None]) -> type | None:
    if function in COMPARISONS or function in ("and", "or"):
        return bool
    if function in ROUNDINGS:
        return int
    if function in ("f32", "f64", "sqrt") or (function in PRECEDENCE and float in kinds):
        return float
    choices = set(kinds[-2:])
    if choices <= _EXACT:
        return int if function == "//" or (choices == {int} and function != "/") else Fraction
    return choices.pop() if len(choices) == 1 and function not in PRECEDENCE else None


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
COMPARISONS = ("==", "!=", "<", "<=")
DIVISIONS = ("/", "//", "%")
ROUNDINGS = ("floor", "ceil", "trunc", "round")
_CHOOSING = frozenset({*COMPARISONS, "min", "max", "select"})
_NUMBER_TYPES = frozenset({int, float, bool, Fraction})
_EXACT = frozenset({int, Fraction})
_MOST_TERMS_IN_A_REPR = 1000  # passes compare ops by their reprs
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
    from resample_ir.ir.inequalities import settled
    from resample_ir.ir.sums import normalized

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
        case ("select", _, a, b) | ("min" | "max" | "broadcast", a, b) if is_same(a, b):
            return a
        case ("==", a, b) if is_same(a, b) and kind_of(a) not in (float, None):  # those may be NaN
            return True
        case ("f64", x) if kind_of(x) is float:
            return x
    normal = (settled if function in _CHOOSING else normalized)(function, arguments)
    return call_as_given(function, *arguments) if normal is None else normal


def is_same(a: Any, b: Any) -> bool:
    """Whether the two are spelled alike. Unlike `==`, it tells 1 from 1.0."""
    return a == b if isinstance(a, Expr) else ascii(_identity(a)) == ascii(_identity(b))


def call_as_given(function: str, *arguments: Any) -> Call:
    """Held to the limits, but not simplified."""
    for argument in arguments:
        check_digits(argument)
    call = Call(function, arguments)
    limits.EXPRESSION_DEPTH.check(call.depth, "a shape expression is nested too deeply, at {} levels")
    limits.EXPRESSION_TERMS.check(call.terms, "a shape expression has {} terms")
    return call


def ratio(a: Scalar, b: Scalar) -> Any:
    """`a / b`, exact between integers."""
    return apply("/", a, b)


def equal(a: Scalar, b: Scalar) -> Any:
    """For lengths and scales, which equal themselves. A model's own `==` may be a test for NaN."""
    return True if isinstance(a, Expr) and a == b else apply("==", a, b)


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


def format_scalar(value: Any, binding: int = 0, names: Mapping[Call, str] | None = None) -> str:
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
        case Call() if names and value in names:
            return names[value]
        case Call(function, (a, b)) if function in PRECEDENCE:
            level = PRECEDENCE[function]
            text = f"{format_scalar(a, level, names)} {function} {format_scalar(b, level + 1, names)}"
            return f"({text})" if level < binding else text
        case Call(function, arguments):
            return f"{function}({', '.join(format_scalar(x, 0, names) for x in arguments)})"
    return repr(value)
