"""The text form of a graph."""

import base64
import itertools
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from resample_ir.ir.attributes import annotations, defaults, is_record
from resample_ir.ir.expr import Symbol, format_scalar
from resample_ir.ir.graph import Graph, Input, Node, Op, Value
from resample_ir.ir.loops.nest import Nest
from resample_ir.ir.loops.text import format_nest
from resample_ir.ir.text.names import format_name, is_identifier, quote
from resample_ir.ir.types import DType, Tensor, TensorType

FORMAT_VERSION = 1
_MOST_LISTED_ELEMENTS = 16  # a longer tensor is one base64 token, which parses far faster
_INDENT = "  "


class _Commented(NamedTuple):
    lines: Sequence[str]
    attribute: Any


def format_graph(graph: Graph, nests: Mapping[Value, Sequence[Nest]] | None = None) -> str:
    """`nests` has one for each schedule of a kernel, by the kernel's first result."""
    name = graph.name if is_identifier(graph.name) else quote(graph.name)
    printer = _Printer(nests or {})
    printer.names.update({value: format_name(value.name) for value in graph.inputs})
    body = printer.body(graph, "")
    inputs = ", ".join(map(_format_input, graph.inputs))
    return f"rir {FORMAT_VERSION} {graph.stage}\ngraph {name}({inputs}) {body}\n"


def _format_input(value: Input) -> str:
    hints = {key: hint for key in ("example", "order", "usual") if (hint := getattr(value, key)) is not None}
    return f"{format_name(value.name)}: {value.type} {_format_entries(hints, '') if hints else ''}".rstrip()


class _Printer:
    def __init__(self, nests: Mapping[Value, Sequence[Nest]]) -> None:
        self.nests = nests
        self.names: dict[Value, str] = {}
        self.numbers = itertools.count()

    def body(self, graph: Graph, indent: str) -> str:
        inner = indent + _INDENT
        lines = [self.node(node, inner) for node in graph.nodes]
        labels = [f" as {quote(name)}" for name in graph.output_names] or [""] * len(graph.outputs)
        outputs = (self.names[value] + label for value, label in zip(graph.outputs, labels, strict=True))
        lines.append(f"return {', '.join(outputs)}")
        return "{\n" + "".join(f"{inner}{line}\n" for line in lines) + indent + "}"

    def node(self, node: Node, indent: str) -> str:
        self.names.update({result: f"%{next(self.numbers)}" for result in node.results})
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
            attributes and _format_entries(attributes, indent),
            node.results and ": " + ", ".join(str(result.type) for result in node.results),
            node.origin and f"from {quote(node.origin)}",
        ]
        if body is not None:
            # A body's inputs are its node's operands, and go by their names.
            self.names.update(zip(body.inputs, [self.names[x] for x in node.operands], strict=True))
            parts.append(self.body(body, indent))
        return " ".join(str(part) for part in parts if part)


def _stated(record: Any) -> dict[str, Any]:
    """The attributes that differ from their defaults. By `repr`, since -0.0 equals 0."""
    known, usual = annotations(type(record)), defaults(type(record))
    values = record.attributes() if isinstance(record, Op) else {key: getattr(record, key) for key in known}
    return {
        key: value for key, value in values.items() if key not in usual or repr(value) != repr(usual[key])
    }


def _format_entries(entries: dict[str, Any], indent: str) -> str:
    return "{" + ", ".join(f"{key} = {_format_attribute(x, indent)}" for key, x in entries.items()) + "}"


def _format_attribute(value: Any, indent: str) -> str:
    if value is None:
        return "none"
    if isinstance(value, StrEnum | TensorType):
        return str(value)
    if isinstance(value, Tensor):
        return _format_tensor(value)
    if isinstance(value, _Commented):
        return "".join(f"# {line}\n{indent}" for line in value.lines) + _format_attribute(
            value.attribute, indent
        )
    if isinstance(value, Op):
        return _format_entries({"op": Symbol(value.name)} | _stated(value), indent)
    if is_record(value):
        return _format_entries(_stated(value), indent)
    if not isinstance(value, tuple):
        return format_scalar(value)
    if value and (is_record(value[0]) or isinstance(value[0], _Commented)):
        inner = indent + 2 * _INDENT
        return "[" + ",".join(f"\n{inner}{_format_attribute(item, inner)}" for item in value) + "]"
    return f"[{', '.join(_format_attribute(item, indent) for item in value)}]"


def _format_tensor(tensor: Tensor) -> str:
    dtype, flat = tensor.type.dtype, tensor.array.ravel()
    if flat.size <= _MOST_LISTED_ELEMENTS:
        with np.errstate(invalid="ignore"):
            shortest = flat.astype(np.float32) if dtype is DType.BF16 else flat
        numbers = [float(str(x)) for x in shortest] if dtype.is_float else flat.tolist()
        # Digits cannot spell the sign or payload of a NaN.
        if b"".join(dtype.scalar(number).tobytes() for number in numbers) == tensor.data:
            return f"{tensor.type}({', '.join(map(format_scalar, numbers))})"
    return f'{tensor.type}(base64"{base64.b64encode(tensor.data).decode()}")'
