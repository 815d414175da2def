"""The text form of a graph."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from resample_ir.ir.attributes import annotations, defaults, is_record
from resample_ir.ir.expr import Symbol, format_scalar
from resample_ir.ir.graph import Graph, Input, Node, Op, Value
from resample_ir.ir.loops.nest import Nest
from resample_ir.ir.loops.text import format_nest
from resample_ir.ir.text.lets import Lets
from resample_ir.ir.text.names import format_name, is_identifier, quote
from resample_ir.ir.text.wrapping import wrapped
from resample_ir.ir.types import DType, Opaque, Tensor, TensorType

FORMAT_VERSION = 2
_MOST_LISTED_ELEMENTS = 16  # a longer tensor is in base64, which parses far faster
_MOST_WRAPPED_BYTES = 4096  # more would bury the nodes, whereas a pager can cut one long line
_DIGITS_IN_A_LINE = 76
_INDENT = "  "

Nests: TypeAlias = Mapping[Value, Sequence[Nest]]  # one for each schedule of a kernel, by its first result


class Statement(NamedTuple):
    text: str  # indented, and perhaps of several lines
    node: Node | None = None


class _Commented(NamedTuple):
    lines: Sequence[str]
    attribute: Any


def format_graph(graph: Graph, nests: Nests | None = None, *, with_lines: bool = True) -> str:
    return "".join(f"{x.text}\n" for x in statements(graph, nests, with_lines=with_lines))


def statements(graph: Graph, nests: Nests | None = None, *, with_lines: bool = True) -> Iterator[Statement]:
    printer = _Printer(graph, nests or {}, with_lines)
    return (Statement(wrapped(x.text), x.node) for x in printer.whole(graph))


class _Printer:
    def __init__(self, graph: Graph, nests: Nests, with_lines: bool) -> None:
        self.nests, self.with_lines = nests, with_lines
        results = dict.fromkeys(x for node in graph.walk() for x in node.results)
        self.numbers = {value: number for number, value in enumerate(results)}
        self.names: dict[Value, str] = {value: format_name(value.name) for value in graph.inputs}
        self.lets = Lets(graph, self.numbers)

    def whole(self, graph: Graph) -> Iterator[Statement]:
        name = graph.name if is_identifier(graph.name) else quote(graph.name)
        yield Statement(f"rir {FORMAT_VERSION} {graph.stage}")
        yield Statement(f"graph {name}({', '.join(map(self.input, graph.inputs))}) {{")
        yield from self.body(graph, "")

    def input(self, value: Input) -> str:
        hints = {key: x for key in ("example", "order", "usual") if (x := getattr(value, key)) is not None}
        return f"{self.names[value]}: {value.type} {self.entries(hints, '') if hints else ''}".rstrip()

    def body(self, graph: Graph, indent: str) -> Iterator[Statement]:
        inner = indent + _INDENT
        for node in graph.nodes:
            yield from (Statement(inner + line) for line in self.lets.needed_by(node))
            yield from self.node(node, inner)
        labels = [f" as {quote(name)}" for name in graph.output_names] or [""] * len(graph.outputs)
        outputs = (self.names[value] + label for value, label in zip(graph.outputs, labels, strict=True))
        yield Statement(f"{inner}return {', '.join(outputs)}")
        yield Statement(indent + "}")

    def node(self, node: Node, indent: str) -> Iterator[Statement]:
        self.names.update({result: f"%{self.numbers[result]}" for result in node.results})
        attributes = _stated(node.op)
        body = attributes.pop("body", None)
        if node.results and (nests := self.nests.get(node.results[0])):
            names = [self.names[x] for x in (*node.operands, *node.results)]
            comments = (format_nest(nest, names) for nest in nests)
            attributes["schedules"] = tuple(map(_Commented, comments, attributes["schedules"]))
        parts = [
            node.results and ", ".join(self.names[result] for result in node.results) + " =",
            node.op.name,
            ", ".join(self.names[operand] for operand in node.operands),
            attributes and self.entries(attributes, indent),
            node.results and ": " + ", ".join(self.attribute(x.type, indent) for x in node.results),
            node.origin.name and f"from {quote(node.origin.name)}",
            self.with_lines and node.origin.line and f"at {quote(node.origin.line)}",
            body and "{",
        ]
        yield Statement(indent + " ".join(str(part) for part in parts if part), node)
        if body is not None:
            # A body's inputs are its node's operands, and go by their names.
            self.names.update(zip(body.inputs, [self.names[x] for x in node.operands], strict=True))
            yield from self.body(body, indent)

    def entries(self, entries: dict[str, Any], indent: str) -> str:
        return "{" + ", ".join(f"{key} = {self.attribute(x, indent)}" for key, x in entries.items()) + "}"

    def attribute(self, value: Any, indent: str) -> str:
        if value is None:
            return "none"
        if isinstance(value, StrEnum | Opaque):
            return str(value)
        if isinstance(value, TensorType):
            return f"{value.dtype}{self.attribute(value.shape, indent)}"
        if isinstance(value, Tensor):
            return _format_tensor(value)
        if isinstance(value, _Commented):
            return "".join(f"# {line}\n{indent}" for line in value.lines) + self.attribute(
                value.attribute, indent
            )
        if isinstance(value, Op):
            return self.entries({"op": Symbol(value.name)} | _stated(value), indent)
        if is_record(value):
            return self.entries(_stated(value), indent)
        if not isinstance(value, tuple):
            return format_scalar(value, names=self.lets.names)
        if value and (is_record(value[0]) or isinstance(value[0], _Commented)):
            inner = indent + 2 * _INDENT
            return "[" + ",".join(f"\n{inner}{self.attribute(item, inner)}" for item in value) + "]"
        return f"[{', '.join(self.attribute(item, indent) for item in value)}]"


def _stated(record: Any) -> dict[str, Any]:
    """The attributes that differ from their defaults. By `repr`, since -0.0 equals 0."""
    known, usual = annotations(type(record)), defaults(type(record))
    values = record.attributes() if isinstance(record, Op) else {key: getattr(record, key) for key in known}
    return {
        key: value for key, value in values.items() if key not in usual or repr(value) != repr(usual[key])
    }


def _format_tensor(tensor: Tensor) -> str:
    dtype, flat = tensor.type.dtype, tensor.array.ravel()
    if flat.size <= _MOST_LISTED_ELEMENTS:
        with np.errstate(invalid="ignore"):
            shortest = flat.astype(np.float32) if dtype is DType.BF16 else flat
        numbers = [float(str(x)) for x in shortest] if dtype.is_float else flat.tolist()
        # Digits cannot spell the sign or payload of a NaN.
        if b"".join(dtype.scalar(number).tobytes() for number in numbers) == tensor.data:
            return f"{tensor.type}({', '.join(map(format_scalar, numbers))})"
    digits = base64.b64encode(tensor.data).decode()
    if len(tensor.data) <= _MOST_WRAPPED_BYTES:
        digits = '" "'.join(
            digits[n : n + _DIGITS_IN_A_LINE] for n in range(0, len(digits), _DIGITS_IN_A_LINE)
        )
    return f'{tensor.type}(base64"{digits}")'
