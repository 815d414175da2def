"""Arithmetic on symbolic sizes, and the assertions that export makes about them."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.torch.aten.table import converts, registers
from resample_ir.frontend.torch.description import GETITEM
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Call, Condition, Dim, Scalar, apply, negation, ratio, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.views import element_count
from resample_ir.support.errors import ResampleError

_LARGEST_EXPONENT = 8


def _chained(function: str) -> Callable[..., Any]:
    return lambda *operands: reduce(partial(apply, function), operands)


def _power(base: Scalar, exponent: Scalar) -> Any:
    if not (isinstance(exponent, int | float) and exponent in range(1, _LARGEST_EXPONENT + 1)):
        raise ResampleError(f"a size can be raised only to a whole power from 1 to {_LARGEST_EXPONENT}")
    product = _chained("*")(*[base] * int(exponent))
    return apply("f64", product) if isinstance(exponent, float) else product


def _round(number: Scalar, digits: int | None = None) -> Any:
    if digits is not None:
        raise ResampleError("a size can be rounded only to a whole number")
    return apply("round", number)


# Each function of sizes, under its name in a graph and then its names in SymPy and in guard code.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_operator.add Add": _chained("+"),
    "_operator.sub Sub": partial(apply, "-"),
    "_operator.mul Mul Mult": _chained("*"),
    "_operator.truediv IntTrueDiv FloatTrueDiv Div": lambda a, b: ratio(apply("f64", a), b),
    "_operator.floordiv FloorDiv CleanDiv": partial(apply, "//"),
    "_operator.mod Mod PythonMod": partial(apply, "%"),
    "_operator.pow Pow PowByNatural FloatPow": _power,
    "_operator.neg USub": lambda a: 0 - a,
    "_operator.pos Identity": lambda a: a,
    "_operator.abs Abs abs": lambda a: apply("max", a, 0 - a),
    "_operator.eq Equality Eq": partial(apply, "=="),
    "_operator.ne Unequality NotEq": partial(apply, "!="),
    "_operator.lt StrictLessThan Lt": partial(apply, "<"),
    "_operator.le LessThan LtE": partial(apply, "<="),
    "_operator.gt StrictGreaterThan Gt": lambda a, b: apply("<", b, a),
    "_operator.ge GreaterThan GtE": lambda a, b: apply("<=", b, a),
    "_operator.and_ And": _chained("and"),
    "_operator.or_ Or": _chained("or"),
    "torch.sym_not Not": negation,
    "torch.sym_ite": select,
    "torch.sym_max Max max": _chained("max"),
    "torch.sym_min Min min": _chained("min"),
    "torch.sym_sum": lambda terms: _chained("+")(*terms),
    "torch.sym_float ToFloat": partial(apply, "f64"),
    "torch.sym_int": partial(apply, "trunc"),
    "torch._sym_sqrt OpaqueUnaryFn_sqrt": partial(apply, "sqrt"),
    "math.trunc TruncToInt": partial(apply, "trunc"),
    "math.floor FloorToInt floor": partial(apply, "floor"),
    "math.ceil CeilToInt ceiling": partial(apply, "ceil"),
    "builtins.round RoundToInt round": _round,
}
SIZE_FUNCTIONS = {name: function for names, function in _FUNCTIONS.items() for name in names.split()}


def _on_sizes(function: Callable[..., Any], emit: Emitter, *operands: Scalar) -> Any:
    return function(*operands)


for _names, _function in _FUNCTIONS.items():
    registers(_names.split()[0])(partial(_on_sizes, _function))


@registers(GETITEM)
def getitem(emit: Emitter, results: Any, index: int) -> Any:
    return results[index]


@converts("sym_size.int")
def sym_size(emit: Emitter, x: Value, dim: int) -> Dim:
    return x.shape[dim]


@converts("sym_numel")
def sym_numel(emit: Emitter, x: Value) -> Dim:
    return element_count(x.shape)


@converts("item", "_local_scalar_dense")
def item(emit: Emitter, x: Value) -> Any:
    """Of short arithmetic on small inputs. Each value gets a plan, so a computed float is not worth it."""
    elements = Elements(emit)
    known = elements.of(x)
    number = None if known is None or elements.params_read else known.item()
    if number is None or (x.dtype.is_float and isinstance(number, Call)):
        raise ResampleError("it reads a value that is not known until the model runs")
    return number


@converts("_assert_scalar")
def assert_scalar(emit: Emitter, condition: Condition, message: str) -> None:
    """Export's `message` states the same condition, in symbols of its own that the user never sees."""
    emit.require(condition, f"the model asserts that {condition}")


@converts("sym_constrain_range", "sym_constrain_range_for_size")
def constrain_range(emit: Emitter, size: Dim, *, min: int | None = None, max: int | None = None) -> None:
    if min is not None:
        emit.require(size >= min, f"{size} must be at least {min}")
    if max is not None:
        emit.require(size <= max, f"{size} must be at most {max}")
