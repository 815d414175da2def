"""What a converter sees of the node that it converts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from onnx import NodeProto, defs

from resample_ir.frontend.common.elements import MOST_ELEMENTS, Elements
from resample_ir.frontend.onnx.schemas import attribute_field
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.expr import Dim, Expr, equal, format_scalar
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.sources import Constant, Symbolic
from resample_ir.ir.text.names import either, quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

Choice = TypeVar("Choice")
_MOST_SIZE_NODES = 1000  # so that a long chain is not walked again for each of its nodes


class BlockedError(Exception):
    """The conversion cannot go on, for a cause that has been reported already."""


class NotCompiledError(ResampleError):
    """The node may be valid, but has a form that only onnxruntime runs."""


class OnnxNode:
    """A node that fits its op's schema.

    Converters read attributes before operands. Reading an operand stops the conversion once this
    node or one upstream has been refused, and by then every bad attribute has been seen.
    """

    def __init__(
        self,
        proto: NodeProto,
        schema: defs.OpSchema,
        opset: int,
        operands: Sequence[Value | None],
        elements: Elements,
    ) -> None:
        self.op_type = proto.op_type
        self.opset = opset
        self.output_count = len(proto.output)
        self.problems: list[str] = []
        self._schema = schema
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._operands = {index: operands[index] for index, name in enumerate(proto.input) if name}
        self._positions = {formal.name: index for index, formal in enumerate(schema.inputs)}
        self._elements = elements
        self._read: set[str | int] = set()

    def has(self, name: str) -> bool:
        """Whether the node is given an attribute or an input of this name."""
        return name in self._attributes or self._positions.get(name) in self._operands

    def unread(self) -> list[str]:
        """What the converter left unused, as it would an attribute that a later opset adds."""
        attributes = [name for name in self._attributes if name not in self._read]
        inputs = [
            name for name, index in self._positions.items() if index in self._operands.keys() - self._read
        ]
        return [f"attribute {quote(name)}" for name in attributes] + [
            f"input {quote(name)}" for name in inputs
        ]

    def attribute(self, name: str, default: Any = None) -> Any:
        """The attribute as given, or else ONNX's default, or `default` where this opset has none."""
        self._read.add(name)
        formal = self._schema.attributes.get(name)
        if formal is None or not (name in self._attributes or formal.default_value.type):
            return default
        value = getattr(self._attributes.get(name, formal.default_value), attribute_field(self._schema, name))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def flag(self, name: str) -> bool:
        value = self.attribute(name, 0)
        if value not in (0, 1):
            self.problems.append(f"{name} must be 0 or 1, not {value}")
        return bool(value == 1)

    def positive(self, name: str) -> int:
        value: int = self.attribute(name)
        if value < 1:
            self.problems.append(f"{name} must be at least 1, not {value}")
        return value

    def choice(
        self, name: str, options: Mapping[str, Choice], opsets: Mapping[str, tuple[int, float]] | None = None
    ) -> Choice:
        """What a string attribute selects. The first option stands in where this opset has no such attribute.

        `opsets` gives the first and last opset of the options that are not in all.
        """
        absent = {word for word, (first, last) in (opsets or {}).items() if not first <= self.opset <= last}
        legal = [word for word in options if word not in absent]
        word = self.attribute(name, legal[0])
        if word in legal:
            return options[word]
        what = f"in opset {self.opset}" if word in options else f"an ONNX {self.op_type} {name}"
        self.problems.append(f"{name} {quote(word)} is not {what}; use {either(legal)}")
        return options[legal[0]]

    def operand(self, which: int | str) -> Value:
        """An input, by position or by its name in the specification."""
        index = self._positions[which] if isinstance(which, str) else which
        self._read.add(index)
        if index not in self._operands:
            raise ResampleError(f"input {index} has an empty name")
        value = self._operands[index]
        if value is None or self.problems:
            raise BlockedError
        return value

    def operands(self) -> list[Value]:
        return [self.operand(index) for index in range(max(self._operands) + 1)]

    def has_no_effect(self, name: str) -> None:
        """Accept an input that the specification says is not read in this case."""
        if name in self._positions:
            self._read.add(self._positions[name])

    def elements(self, name: str) -> Array:
        """The numbers and shape expressions in an input."""
        value = self.operand(name)
        if (elements := self._elements.of(value)) is not None:
            return elements
        if not value.type.is_fixed:
            raise NotCompiledError(f"{name} must have a fixed shape, not {value.type}")
        raise NotCompiledError(
            f"{name} is not known before the graph runs; make it a constant, an input of at most "
            f"{MOST_ELEMENTS} elements, or short arithmetic on those and on shapes"
        )

    def lengths(self, emit: Emitter, name: str) -> Array | None:
        """The elements of an input that is made of shapes and constants alone.

        Evaluating any other would make a param a constant, or an input's values a part of the call's sizes.
        """
        pending, seen = [self.operand(name)], set[Value]()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                node = emit.producers.get(value)
                if node is None or not (node.operands or isinstance(node.op, Constant | Symbolic)):
                    return None
                if len(seen) > _MOST_SIZE_NODES:
                    return None
                pending += node.operands
        return self._elements.of(self.operand(name))

    def literal(self, name: str) -> Array | None:
        """An input's value, if the model spells it out."""
        return self._elements.literal(self.operand(name))

    def numbers(self, name: str) -> list[Any]:
        """A list that is an attribute in some opsets and an input in others. Empty when it is not given."""
        if not self.has(name):
            return []
        if name in self._attributes:
            return list(self.attribute(name))
        return list(self.elements(name).ravel().tolist())

    def integers(self, name: str) -> list[Any]:
        numbers = self.numbers(name)
        floats = numbers and name not in self._attributes and self.operand(name).dtype.is_float
        if floats and any(isinstance(number, Expr) or not number.is_integer() for number in numbers):
            raise ResampleError(
                f"{name} must hold integers, not {self.operand(name).dtype}; cast it to int64"
            )
        return [number if isinstance(number, Expr) else int(number) for number in numbers]

    def axes(self, rank: int) -> list[int]:
        """The list called `axes`, each counted from the start."""
        axes = self.integers("axes")
        if any(isinstance(axis, Expr) for axis in axes):
            raise NotCompiledError("axes must be a constant")
        normalized = [normalize_axis(axis, rank) for axis in axes]
        if len(set(normalized)) < len(axes):
            raise ResampleError(f"axes {axes} name one axis twice")
        return normalized


Converter: TypeAlias = Callable[[Emitter, OnnxNode], Value | Sequence[Value]]


def check_count(name: str, values: Sequence[Any], count: int, each: str) -> None:
    if len(values) != count:
        raise ResampleError(f"{name} has {len(values)} elements, but needs {count}: {each}")


def require_shape(emit: Emitter, name: str, x: Value, shape: Sequence[Dim | None]) -> None:
    """None stands for any length."""
    wanted = ", ".join("any" if dim is None else format_scalar(dim) for dim in shape)
    message = f"{name} must have shape [{wanted}], but is {x.type}"
    emit.require(x.rank == len(shape), message)
    for length, dim in zip(x.shape, shape, strict=True):
        emit.require(dim is None or equal(length, dim), message)


def spatial_axes(x: Value) -> range:
    if x.rank < 3:
        raise ResampleError(f"it needs a batch axis, a channel axis and spatial axes, not {x.type}")
    return range(2, x.rank)
