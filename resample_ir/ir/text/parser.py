"""Reading a graph from its text form."""

import base64
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from resample_ir.ir import ops
from resample_ir.ir.attributes import build
from resample_ir.ir.expr import (
    RESERVED_NAMES,
    Element,
    Expr,
    Symbol,
    apply,
    check_digits,
    format_scalar,
    terms,
)
from resample_ir.ir.graph import NO_ORIGIN, Builder, Graph, Op, Origin, Stage, Value
from resample_ir.ir.text.printer import FORMAT_VERSION
from resample_ir.ir.text.stated_types import StatedTypes
from resample_ir.ir.types import Opaque, Shape, Tensor, TensorType
from resample_ir.ir.verifier import check_node_count, verify, verify_grouping
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record

_WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_SPELLINGS = {"$END": "end of text", "PERCENT": "'%'"}
_EXCERPT_WIDTH = 100
_DEFINITION = re.compile(r"%\w++\s*+=(?!=)")


class _TextError(Exception):
    def __init__(self, line: int, column: int, cause: str) -> None:
        self.line, self.column, self.cause = line, column, cause


@contextmanager
def _at(token: Token) -> Iterator[None]:
    try:
        yield
    except (ResampleError, ValueError, OverflowError) as error:
        raise _TextError(token.line or 1, token.column or 1, str(error)) from None


@record()
class _Reference:
    token: Token
    name: str

    @property
    def key(self) -> tuple[bool, str]:
        """%0 is a numbered value, and %"0" one named so."""
        return self.token[1:].isdigit(), self.name


@record()
class _Statement:
    results: tuple[_Reference, ...]
    op: Token
    operands: tuple[_Reference, ...]
    attributes: dict[str, Any]
    types: tuple[TensorType, ...]
    origin: Origin
    body: "_Body | None"


@record()
class _Body:
    statements: list[_Statement]
    outputs: list[tuple[_Reference, str | None]]


@record()
class _InputHints:
    example: tuple[int, ...] | None = None
    order: tuple[int, ...] | None = None
    usual: Shape | None = None


class _Names:
    """What the words of one text mean so far."""

    def __init__(self, text: str) -> None:
        self._lets: dict[str, Any] = {}
        self._plain: set[str] = set(RESERVED_NAMES)
        self._spare_terms = limits.EXPANSION.value * (len(text) + limits.EXPRESSION_TERMS.value)

    def define(self, name: str, value: Any) -> None:
        if name in self._lets or name in self._plain:
            raise ResampleError(f'"{name}" already has a meaning; choose another name')
        self._lets[name] = value

    def meaning(self, word: str) -> Any:
        if word not in self._lets:
            self._plain.add(word)
            return _WORDS.get(word, Symbol(word))
        self.spend(self._lets[word])
        return self._lets[word]

    def spend(self, *unwritten: Any) -> None:
        """For expressions that the text stands for without spelling them, since each use takes work."""
        self._spare_terms -= sum(map(terms, unwritten))
        if self._spare_terms < 0:
            raise limits.EXPANSION.exceeded("written out, its lengths are too many times the text")


_names: ContextVar[_Names] = ContextVar("names")  # threads share the parser


@v_args(inline=True)
class _Syntax(Transformer[Token, Any]):
    """Turns each rule of the grammar into plain data, as it is reduced."""

    def _sequence(self, *children: Any) -> tuple[Any, ...]:
        return children

    start = inputs = input = output = references = types = entry = items = _sequence

    def header(self, version: Token, stage: Token) -> tuple[int, Stage]:
        # Checked here, before the syntax of another format can cause a less helpful error.
        with _at(version):
            if not 1 <= int(version) <= FORMAT_VERSION:  # each has only added to the one before
                raise ResampleError(f"this release reads formats 1 to {FORMAT_VERSION}, not {version}")
        with _at(stage):
            if stage not in list(Stage):
                raise ResampleError(f'"{stage}" is not a stage; use {", ".join(Stage)}')
        return int(version), Stage(stage)

    def body(self, *children: Any) -> _Body:
        statements = [child for child in children if isinstance(child, _Statement)]
        return _Body(statements, [child for child in children if isinstance(child, tuple)])

    def let(self, name: Token, value: Any) -> None:
        with _at(name):
            _names.get().define(str(name), value)

    def node(self, results: Any, op: Token, operands: Any, attributes: Any, *rest: Any) -> _Statement:
        types, origin, body = rest
        return _Statement(results, op, operands or (), attributes or {}, types, origin or NO_ORIGIN, body)

    def bare_node(
        self, op: Token, operands: Any, attributes: dict[str, Any], origin: Origin | None
    ) -> _Statement:
        return _Statement((), op, operands or (), attributes, (), origin or NO_ORIGIN, None)

    def origin(self, name: str, line: str | None) -> Origin:
        return Origin(name, line or "")

    def line(self, line: str) -> Origin:
        return Origin(line=line)

    def reference(self, token: Token) -> _Reference:
        with _at(token):
            return _Reference(token, json.loads(token[1:]) if token[1] == '"' else token[1:])

    def type(self, dtype: Token, dims: tuple[Any, ...]) -> TensorType:
        if dtype == "opaque" and len(dims) == 1 and isinstance(dims[0], str):
            return Opaque(spelling=dims[0])
        with _at(dtype):
            return build(TensorType, {"dtype": str(dtype), "shape": dims})

    def record(self, *entries: tuple[Token, Any]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in entries:
            with _at(key):
                if key in record:
                    raise ResampleError(f'"{key}" is given twice')
            record[str(key)] = value
        return record

    def listed_tensor(self, type: TensorType, start: Token, numbers: tuple[Any, ...]) -> Tensor:
        with _at(start):
            if not all(isinstance(number, int | float) for number in numbers):
                raise ResampleError("a tensor holds only numbers")
            return _tensor(type, b"".join(type.dtype.scalar(number).tobytes() for number in numbers))

    def encoded_tensor(self, type: TensorType, start: Token, text: Token, *more: Token) -> Tensor:
        digits = "".join(x[1:-1] for x in (text.removeprefix("base64"), *more))
        with _at(text):
            return _tensor(type, base64.b64decode(digits, validate=True))

    def none(self) -> None:
        return None

    def binary(self, left: Any, operator: Token, right: Any) -> Any:
        with _at(operator):
            if operator in (">", ">="):
                return apply(operator.replace(">", "<"), right, left)
            return apply(str(operator), left, right)

    def negated(self, minus: Token, value: Any) -> Any:
        with _at(minus):
            return -value if isinstance(value, float) else apply("-", 0, value)

    def number(self, token: Token) -> int | float:
        with _at(token):
            check_digits(number := int(token) if token.isdigit() else float(token))
            return number

    def word(self, token: Token) -> Any:
        with _at(token):
            return _names.get().meaning(str(token))

    def element(self, reference: _Reference, index: Token) -> Expr:
        return Element(reference.name, int(index))

    def call(self, function: Token, *arguments: Any) -> Any:
        with _at(function):
            return apply(str(function), *arguments)

    def string(self, *pieces: Token) -> str:
        with _at(pieces[0]):
            return "".join(map(json.loads, pieces))

    label = string


def _tensor(type: TensorType, data: bytes) -> Tensor:
    if not type.is_fixed or isinstance(type, Opaque):
        raise ResampleError(f"a tensor needs a fixed shape, not {type}")
    if len(data) != math.prod(type.sizes) * type.dtype.itemsize:
        count = format_scalar(apply("/", len(data), type.dtype.itemsize))
        raise ResampleError(f"{type} has {math.prod(type.sizes)} elements, not {count}")
    return Tensor.read(type, data)


class _Scope:
    """Builds one graph, or one body, from its statements."""

    def __init__(self, stated: StatedTypes) -> None:
        self.stated, self.builder = stated, Builder()
        self.values: dict[tuple[bool, str], Value] = {}

    def define(self, reference: _Reference, value: Value) -> None:
        with _at(reference.token):
            if reference.key in self.values:
                raise ResampleError(f"{reference.token} is defined twice")
        self.values[reference.key] = value

    def use(self, reference: _Reference) -> Value:
        with _at(reference.token):
            if reference.key not in self.values:
                raise ResampleError(f"{reference.token} is not defined before this line")
        return self.values[reference.key]

    def graph(self, name: str, body: _Body) -> Graph:
        for statement in body.statements:
            self.add(statement)
        names = [label for _, label in body.outputs if label is not None]
        return self.builder.finish(name, [self.use(reference) for reference, _ in body.outputs], names)

    def add(self, statement: _Statement) -> None:
        operands, attributes = list(map(self.use, statement.operands)), dict(statement.attributes)
        if statement.body:
            inner = _Scope(self.stated)
            for reference, operand in zip(statement.operands, operands, strict=True):
                inner.define(reference, inner.builder.input(reference.name, operand.type))
            attributes["body"] = inner.graph("body", statement.body)
        self.builder.origin = statement.origin
        with _at(statement.op), located(statement.op):
            if statement.op not in Op.registry:
                raise ResampleError(f"there is no such op; use {', '.join(sorted(Op.registry))}")
            results = self.builder.add_node(build(Op.registry[statement.op], attributes), *operands).results
            types = tuple(result.type for result in results)
            if types != statement.types:
                _names.get().spend(*(length for type in types for length in type.shape))
            is_counted = len(types) == len(statement.types) == len(statement.results)
            if not (is_counted and all(map(self.stated.agree, statement.types, types))):
                given, stated = (", ".join(map(str, x)) or "nothing" for x in (types, statement.types))
                raise ResampleError(
                    f"it gives {given}, but the line names {len(statement.results)}: {stated}"
                )
        for reference, result in zip(statement.results, results, strict=True):
            self.define(reference, result)


@cache
def _parser() -> Lark:
    assert ops  # imported for the registry
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_Syntax())


def _syntax(text: str) -> Any:
    try:
        return _parser().parse(text)
    except UnexpectedCharacters as error:
        raise _TextError(error.line, error.column, f"unexpected character {error.char!a}") from None
    except UnexpectedToken as error:
        found = "end of text" if error.token.type == "$END" else ascii(error.token[:20])
        expected = " or ".join(sorted({_spelling(name) for name in error.accepts or error.expected}))
        raise _TextError(error.line, error.column, f"unexpected {found}; expected {expected}") from None


def _spelling(terminal: str) -> str:
    if terminal in _SPELLINGS:
        return _SPELLINGS[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower()


def _graph(text: str) -> Graph:
    (version, stage), name, inputs, body = _syntax(text)
    scope = _Scope(StatedTypes(version))
    for reference, type, attributes in inputs:
        with _at(reference.token):
            hints = build(_InputHints, attributes or {})
        scope.define(reference, scope.builder.input(reference.name, type, **vars(hints)))
    return replace(scope.graph(str(name), body), stage=stage)


def parse(text: str) -> Graph:
    """The graph that `text` spells, verified. An error shows the line, with a caret."""
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    limits.check_nesting(text)
    check_node_count(sum(1 for _ in _DEFINITION.finditer(text)))
    before = _names.set(_Names(text))
    try:
        graph = _graph(text)
        verify(graph)
        verify_grouping(graph)
    except RecursionError:
        raise ResampleError("a list, an expression or a body is nested too deeply") from None
    except _TextError as error:
        line, column = max(error.line, 1), max(error.column, 1)
        start = max(column - _EXCERPT_WIDTH // 2, 0) if column > _EXCERPT_WIDTH else 0
        excerpt = text.split("\n")[line - 1][start : start + _EXCERPT_WIDTH]
        shown = "".join(c if c.isprintable() else " " for c in excerpt).rstrip()
        raise ResampleError(f"line {line}: {error.cause}\n  {shown}\n  {'^':>{column - start}}") from None
    finally:
        _names.reset(before)
    return graph
