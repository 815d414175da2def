"""Reads the two ways in which PyTorch writes a size expression down. The text is never executed.

They are SymPy's `srepr`, such as `Mul(Integer(2), Symbol('s0'))`, and the Python of a saved program's
guards, such as `L['x'].size()[2] % 2 == 0`.
"""

import ast
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from resample_ir.frontend.torch.aten_sizes import SIZE_FUNCTIONS
from resample_ir.ir.errors import ResampleError


def parse_size(text: str, variable: Callable[[str], Any]) -> Any:
    """`text` as a shape expression. `variable` looks up a symbol, or a source such as `L['x'].size()[2]`."""

    def call(name: str, *operands: ast.expr) -> Any:
        if name not in SIZE_FUNCTIONS:
            raise ResampleError(f"a size depends on {name}, which is not supported; make that axis static")
        return SIZE_FUNCTIONS[name](*map(read, operands))

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                return number
            case ast.Name("true" | "false" as truth):
                return truth == "true"
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return variable(name)
            case ast.Call(ast.Name("Integer"), [whole]):
                return read(whole)
            case ast.Call(ast.Name("Rational"), [numerator, denominator]):
                return Fraction(read(numerator), read(denominator))
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                return float(digits)
            case ast.Call(function, operands):
                return call(ast.unparse(function), *operands)
            case ast.BinOp(left, operator, right):
                return call(type(operator).__name__, left, right)
            case ast.Compare(left, [comparison], [right]):
                return call(type(comparison).__name__, left, right)
            case ast.UnaryOp(sign, operand):
                return call(type(sign).__name__, operand)
            case ast.BoolOp(connective, operands):
                return call(type(connective).__name__, *operands)
        return variable(ast.unparse(node))

    return read(ast.parse(text, mode="eval").body)
