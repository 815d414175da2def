"""Python's numbers, traced. A length or an argument is a shape expression, and so may set other shapes."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from resample_ir.frontend.numpy.traced import Traced
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.ir.expr import Expr, apply, floor, maximum, minimum, ratio, select
from resample_ir.ir.graph import Value
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

STORED_AS = {bool: DType.BOOL, int: DType.I64, float: DType.F64}
_MOST_MULTIPLIED = 4  # the highest power that is spelled as a product


def number(tracer: Tracer, kind: type, content: Any) -> Any:
    if not isinstance(content, Expr | Value):
        return kind(content)
    traced = TracedNumber(tracer, kind, content)
    return bool(traced) if kind is bool and tracer.has_real_bools else traced


def kind_of(x: Any) -> type | None:
    """bool, int or float for a Python number, traced or not. NumPy's own promote differently."""
    if isinstance(x, np.generic):
        return None
    return next((kind for kind in STORED_AS if isinstance(x, kind)), None)


def kind_for(dtype: np.dtype[Any]) -> type:
    return bool if dtype.kind == "b" else int if dtype.kind in "iu" else float


def content_of(x: Any) -> Any:
    """A plain number, an expression, or a value without axes. `x` is a Python number."""
    return x.content if isinstance(x, TracedNumber) else (kind_of(x) or float)(x)


def as_quantity(x: Any) -> Any:
    """The same, with 0 and 1 for a truth value."""
    return select(content_of(x), 1, 0) if kind_of(x) is bool else content_of(x)


def as_expression(tracer: Tracer, value: Value, purpose: str) -> Any:
    """The one element of `value`."""
    if (elements := tracer.elements(value)) is None:
        raise ResampleError(
            f"{purpose} depends on the values in an array, which a trace does not have; "
            "use np.where or np.maximum, or work it out first and pass it as an argument"
        )
    return elements.item()


def _operator(ufunc: Any, on_expressions: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: "TracedNumber", other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if kind_of(other) is None:
            return ufunc(*operands) if isinstance(other, np.ndarray | np.generic) else NotImplemented
        if any(isinstance(content_of(x), Value) for x in operands):
            return ufunc(
                *(x * 1 if kind_of(x) is bool and ufunc is not np.multiply else x for x in operands)
            ).item()
        return number(self.tracer, *on_expressions(*operands))

    return method


def _operators(ufunc: Any, on_expressions: Callable[..., Any]) -> tuple[Any, Any]:
    return _operator(ufunc, on_expressions), _operator(ufunc, on_expressions, reflected=True)


def _widest(*numbers: Any) -> type:
    return float if float in map(kind_of, numbers) else int


def _arithmetic(function: str, a: Any, b: Any) -> tuple[type, Any]:
    kind, x, y = _widest(a, b), as_quantity(a), as_quantity(b)
    if kind is float and function in ("//", "%") and not isinstance(y, Expr) and y > 0 and y % 1 == 0:
        whole = apply("f64", floor(x) // int(y))  # the same, by steps that a planner can record
        return kind, whole if function == "//" else x - whole * y
    return kind, apply(function, x, y)


def _quotient(a: Any, b: Any) -> tuple[type, Any]:
    result = ratio(as_quantity(a), as_quantity(b))
    return float, apply("f64", result)


def _comparison(function: str, a: Any, b: Any) -> tuple[type, Any]:
    return bool, apply(function, as_quantity(a), as_quantity(b))


def _logic(function: str, on_integers: Callable[[int, int], int], a: Any, b: Any) -> tuple[type, Any]:
    if kind_of(a) is kind_of(b) is bool:
        return bool, apply(function, content_of(a), content_of(b))
    for x, mask in ((a, b), (b, a)) if on_integers is operator.and_ else ():
        if type(mask) is int and mask >= 0 and mask & (mask + 1) == 0:  # the low bits
            return int, as_quantity(x) % (mask + 1)
        if type(mask) is int and mask < 0 and mask & -mask == -mask:  # or all but those
            return int, as_quantity(x) // -mask * -mask
    return int, on_integers(operator.index(a), operator.index(b))


def _shift(function: str, a: Any, b: Any) -> tuple[type, Any]:
    return int, apply(function, as_quantity(a), 1 << operator.index(b))


def _power(a: Any, b: Any) -> tuple[type, Any]:
    if kind_of(b) is not float:
        b = operator.index(b)
    if type(b) is float and b == 0.5:
        return float, apply("sqrt", as_quantity(a))
    if not isinstance(a, Traced) and not isinstance(b, Traced):
        return type(a**b), a**b
    if type(b) is int and 0 <= b <= (_MOST_MULTIPLIED if kind_of(a) is not float else 2):
        return _widest(a), reduce(operator.mul, [as_quantity(a)] * b, 1)
    return _widest(a, b, 0.0 if type(b) is int and b < 0 else 0), np.power(a * 1.0 if b < 0 else a, b).value


def _rounding(ufunc: Any, function: str) -> Any:
    def method(self: "TracedNumber") -> Any:
        if self.kind is not float:
            return self * 1
        if isinstance(self.content, Value):
            return ufunc(self).astype(np.int64).item()
        return number(self.tracer, int, apply(function, self.content))

    return method


class TracedNumber(Traced):
    """`content` is a value only where it comes from pixels, or from a function that expressions lack."""

    def __init__(self, tracer: Tracer, kind: type, content: Expr | Value) -> None:
        self.tracer, self.kind, self.content = tracer, kind, content

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """It is what `isinstance` asks."""
        return self.kind

    __add__, __radd__ = _operators(np.add, partial(_arithmetic, "+"))
    __sub__, __rsub__ = _operators(np.subtract, partial(_arithmetic, "-"))
    __mul__, __rmul__ = _operators(np.multiply, partial(_arithmetic, "*"))
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide, partial(_arithmetic, "//"))
    __mod__, __rmod__ = _operators(np.remainder, partial(_arithmetic, "%"))
    __truediv__, __rtruediv__ = _operators(np.true_divide, _quotient)
    __pow__, __rpow__ = _operators(np.power, _power)
    __lshift__, __rlshift__ = _operators(np.left_shift, partial(_shift, "*"))
    __rshift__, __rrshift__ = _operators(np.right_shift, partial(_shift, "//"))
    __and__, __rand__ = _operators(np.bitwise_and, partial(_logic, "and", operator.and_))
    __or__, __ror__ = _operators(np.bitwise_or, partial(_logic, "or", operator.or_))
    __xor__, __rxor__ = _operators(np.bitwise_xor, partial(_logic, "!=", operator.xor))
    __lt__, __gt__ = _operators(np.less, partial(_comparison, "<"))
    __le__, __ge__ = _operators(np.less_equal, partial(_comparison, "<="))
    __eq__ = _operator(np.equal, partial(_comparison, "=="))
    __ne__ = _operator(np.not_equal, partial(_comparison, "!="))
    __floor__, __ceil__ = _rounding(np.floor, "floor"), _rounding(np.ceil, "ceil")
    __trunc__, _nearest = _rounding(np.trunc, "trunc"), _rounding(np.rint, "round")

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            raise ResampleError("round with digits is not traced; use np.round")
        return self._nearest()

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self * 1

    def __abs__(self) -> Any:
        return bound(maximum, +self, -self)

    def expression(self, purpose: str) -> Any:
        if isinstance(self.content, Value):
            return as_expression(self.tracer, self.content, purpose)
        return self.content

    def __bool__(self) -> bool:
        content = self.expression("this branch")
        return self.tracer.decide(content if self.kind is bool else apply("!=", content, 0))

    def _plain(self, purpose: str = "what it is given to") -> Any:
        return self.kind(self.tracer.pin(self.expression("this number"), purpose))

    def __index__(self) -> int:
        return operator.index(0.0 if self.kind is float else self._plain())  # type: ignore[arg-type]

    def __int__(self) -> int:
        return int(self._plain("int(), in a module that also has `is int`, or what it is given to,"))

    def __float__(self) -> float:
        return float(self._plain())

    def __hash__(self) -> int:
        return hash(self._plain())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._plain(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        from resample_ir.frontend.numpy.dispatch import called_ufunc

        return called_ufunc(self.tracer, ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from resample_ir.frontend.numpy.dispatch import called_function

        return called_function(self.tracer, function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain() if hasattr(self.kind, name) else self.kind(), name)

    def __deepcopy__(self, memo: Any = None) -> "TracedNumber":
        return self

    __copy__ = __deepcopy__

    def __format__(self, specification: str = "") -> str:
        return (
            self.tracer.shown(self.content, specification)
            if isinstance(self.content, Expr)
            else repr(np.add(self, 0))
        )

    __repr__ = __format__


def bound(choose: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`minimum` or `maximum` of two Python numbers of one kind, without a branch."""
    tracer = next((x.tracer for x in (a, b) if isinstance(x, Traced)), None)
    if tracer is None:
        return choose(a, b)
    if any(isinstance(content_of(x), Value) for x in (a, b)):
        return np.where(b < a if choose is minimum else b > a, b, a).item()
    return number(tracer, _widest(a, b), choose(content_of(a), content_of(b)))
