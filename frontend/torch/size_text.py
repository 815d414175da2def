"""Reads the ways in which PyTorch writes a size expression down. The text is never executed.

They are SymPy's `srepr`, such as `Mul(Integer(2), Symbol('s0'))`, its `str`, such as `2*s0`, and the Python
of a saved program's guards, such as `L['x'].size()[2] % 2 == 0`. The grammar is the cases of `read`.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

from resample_ir.frontend.torch.aten.sizes import SIZE_FUNCTIONS
from resample_ir.ir.expr import Call, Expr, Number, apply, check_digits, ratio, select
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

_LONGEST_TEXT = 200_000


def symbols_in(text: str) -> list[str]:
    """Export's symbols are `s0`, `u0` and the like."""
    return re.findall(r"\b[a-z]+\d+\b", text)


def check_tractable(size: Any) -> None:
    """`apply` bounds the expressions that it builds, but not a bare number, and takes any kind of operand."""
    check_digits(size)
    pending, seen = [size], set()
    while pending:
        part = pending.pop()
        if isinstance(part, Call) and id(part) not in seen:
            seen.add(id(part))
            if not all(isinstance(x, Expr | Number | str) for x in part.arguments):
                raise ResampleError("a size expression holds something other than a number")
            pending += part.arguments


def parse_size(text: str, variable: Callable[[str], Any]) -> Any:
    """`text` as a shape expression. `variable` looks up a symbol, or a source such as `L['x'].size()[2]`."""

    def call(name: str, *operands: ast.expr) -> Any:
        if name not in SIZE_FUNCTIONS:
            raise ResampleError(f"a size depends on {name}, which is not supported; make that axis static")
        return SIZE_FUNCTIONS[name](*map(read, operands))

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                check_digits(number)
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
