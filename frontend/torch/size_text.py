"""Reads the ways in which PyTorch writes a size expression down. The text is never executed.

They are SymPy's `srepr`, such as `Mul(Integer(2), Symbol('s0'))`, its `str`, such as `2*s0`, and the Python
of a saved program's guards, such as `L['x'].size()[2] % 2 == 0`. The grammar is the cases of `read`.
"""

import ast
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from resample_ir.frontend.torch.aten_sizes import SIZE_FUNCTIONS
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import Call, Expr, Number, apply, ratio, select
from resample_ir.ir.names import quote

_LONGEST_TEXT = 200_000
_DEEPEST = 150
_MOST_TERMS = 20_000
_MOST_BITS = 1024


def symbols_in(text: str) -> list[str]:
    """Export's symbols are `s0`, `u0` and the like."""
    return re.findall(r"\b[a-z]+\d+\b", text)


def check_tractable(size: Any) -> None:
    """A few nested powers make a number, or a tree of shared terms, that nothing could print."""
    level, terms = [size], 0
    for _ in range(_DEEPEST):
        terms += len(level)
        exact = (x for x in level if isinstance(x, int | Fraction))
        if terms > _MOST_TERMS or any(max(abs(x.numerator), x.denominator) >> _MOST_BITS for x in exact):
            raise ResampleError("a size expression is too large; make its axes static")
        if not (level := [part for x in level if isinstance(x, Call) for part in x.arguments]):
            return
        if not all(isinstance(x, Expr | Number | str) for x in level):
            raise ResampleError("a size expression holds something other than a number")
    raise ResampleError("a size expression is nested too deeply; make its axes static")


def parse_size(text: str, variable: Callable[[str], Any]) -> Any:
    """`text` as a shape expression. `variable` looks up a symbol, or a source such as `L['x'].size()[2]`."""

    def call(name: str, *operands: ast.expr) -> Any:
        if name not in SIZE_FUNCTIONS:
            raise ResampleError(f"a size depends on {name}, which is not supported; make that axis static")
        size = SIZE_FUNCTIONS[name](*map(read, operands))
        check_tractable(size)
        return size

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                check_tractable(number)
                return number
            case ast.Name("true" | "false" as truth):
                return truth == "true"
            case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return variable(name)
            case ast.Subscript():
                return variable(ast.unparse(node))
            case ast.Call(ast.Name("Integer"), [whole], []):
                return read(whole)
            case ast.Call(ast.Name("Rational"), [numerator, denominator], []):
                return ratio(read(numerator), read(denominator))
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                return float(digits)
            case ast.Call(ast.Name("float"), [whole], []):
                return apply("f64", read(whole))
            case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as function, operands, []):
                return call(ast.unparse(function), *operands)
            case ast.BinOp(left, operator, right):
                return call(type(operator).__name__, left, right)
            case ast.Compare(left, [comparison], [right]):
                return call(type(comparison).__name__, left, right)
            case ast.UnaryOp(sign, operand):
                return call(type(sign).__name__, operand)
            case ast.BoolOp(connective, operands):
                return call(type(connective).__name__, *operands)
            case ast.IfExp(condition, chosen, other):
                return select(read(condition), read(chosen), read(other))
        raise SyntaxError

    shown = quote(text if len(text) <= 80 else f"{text[:80]}...")
    if len(text) > _LONGEST_TEXT:
        raise ResampleError(f"the size expression {shown} is longer than {_LONGEST_TEXT} characters")
    try:
        size = read(ast.parse(text, mode="eval").body)
    except (RecursionError, MemoryError):  # the second is how Python's parser reports its own depth limit
        raise ResampleError(f"the size expression {shown} is nested too deeply") from None
    except (SyntaxError, TypeError, ValueError):
        raise ResampleError(f"{shown} is not a size expression") from None
    check_tractable(size)
    return size
