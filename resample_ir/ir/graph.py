"""The immutable SSA graph, and the builder through which every graph is made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from enum import StrEnum
from typing import Any, ClassVar

from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, Opaque, Shape, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


class Stage(StrEnum):
    """The last part of the pipeline that a graph has been through."""

    IMPORT = "import"
    SIMPLIFY = "simplify"
    FUSE = "fuse"
    TILE = "tile"


@record()
class Op(ABC):
    """An operation. Its dataclass fields are its attributes; it owns its type rule and its meaning."""

    name: ClassVar[str]
    arity: ClassVar[int | None] = 1  # None: any number of operands
    registry: ClassVar[dict[str, type[Op]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Op.registry[cls.name] = cls

    @abstractmethod
    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        """Check the operands and attributes, as far as their sizes are known, and type the results."""

    @abstractmethod
    def results(self, *operands: Array) -> tuple[Array, ...]:
        """What the op means, in NumPy. The attributes hold no shape expressions by now."""

    def attributes(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.compare}


@record()
class TensorOp(Op):
    """An op with exactly one result."""

    @abstractmethod
    def infer(self, *operands: Any) -> TensorType: ...

    @abstractmethod
    def evaluate(self, *operands: Any) -> Array: ...

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return (self.infer(*operands),)

    def results(self, *operands: Array) -> tuple[Array, ...]:
        return (self.evaluate(*operands),)


@record(eq=False)
class Value:
    """An SSA value, identified by the object itself."""

    type: TensorType

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def is_opaque(self) -> bool:
        return isinstance(self.type, Opaque)


@record(eq=False)
class Input(Value):
    """An argument of a graph. The example's shape and axis order are only the defaults for dumps."""

    name: str
    example: tuple[int, ...] | None = None
    order: tuple[int, ...] | None = None
    usual: Shape | None = None  # its default shape, in the lengths of other inputs


@record()
class Origin:
    """Where in the user's model a node came from. Either part may be unknown."""

    name: str = ""  # of the node there
    line: str = ""  # such as "model.py:12", with no folder of the user's

    def __bool__(self) -> bool:
        return bool(self.name or self.line)

    def __str__(self) -> str:
        return self.name or self.line

    def place(self, what: str) -> str:
        """How a message names the node, which is a `what`."""
        place = f"node {quote(self.name)} ({what})" if self.name else what
        return f"{quote(self.line)[1:-1]}: {place}" if self.line else place


NO_ORIGIN = Origin()


@record(eq=False)
class Node:
    op: Op
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin = NO_ORIGIN

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def place(self) -> str:
        return self.origin.place(self.op.name)


@record(eq=False, repr=False)
class Graph:
    """Nodes in execution order. `str` gives its text. Equal graphs have one text, but for their lines."""

    name: str
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    output_names: tuple[str, ...] = ()  # one for each output, or none
    stage: Stage = Stage.IMPORT

    def __str__(self) -> str:
        from resample_ir.ir.text.printer import format_graph

        return format_graph(self)

    def __repr__(self) -> str:
        return f"<Graph {quote(self.name)} at stage {self.stage}, {len(self.nodes)} nodes>"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Graph) and self.identity() == other.identity())

    def __hash__(self) -> int:
        return hash((self.name, len(self.nodes)))

    def identity(self) -> str:
        """Its text without the lines of its source, which move whenever that is edited."""
        from resample_ir.ir.text.printer import format_graph

        return format_graph(self, with_lines=False)

    def use_counts(self) -> Counter[Value]:
        return Counter([*self.outputs, *(operand for node in self.nodes for operand in node.operands)])

    def handed_over(self) -> list[Value]:
        """What must be stored in an array of its own: the outputs, and all that an extern reads."""
        read = (operand for node in self.nodes if node.op.name == "extern" for operand in node.operands)
        return list(dict.fromkeys([*self.outputs, *read]))

    def walk(self) -> Iterator[Node]:
        """Every node, including those in the bodies of other nodes."""
        for node in self.nodes:
            yield node
            if (body := getattr(node.op, "body", None)) is not None:
                yield from body.walk()


def result_types(op: Op, operands: Sequence[Value]) -> tuple[TensorType, ...]:
    if op.arity not in (None, len(operands)):
        raise ResampleError(f"it takes {op.arity} operand{'s' * (op.arity != 1)}, not {len(operands)}")
    return op.result_types(*(operand.type for operand in operands))


class Builder:
    """Appends nodes, typing each as it comes."""

    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.nodes: list[Node] = []
        self.producers: dict[Value, Node] = {}
        self.origin = NO_ORIGIN  # given to the nodes added next

    def input(
        self,
        name: str,
        type: TensorType,
        example: tuple[int, ...] | None = None,
        order: tuple[int, ...] | None = None,
        usual: Shape | None = None,
    ) -> Input:
        self.inputs.append(Input(type, name, example, order, usual))
        return self.inputs[-1]

    def add_node(self, op: Op, *operands: Value) -> Node:
        node = Node(op, operands, tuple(map(Value, result_types(op, operands))), self.origin)
        self.nodes.append(node)
        self.producers.update(dict.fromkeys(node.results, node))
        return node

    def add(self, op: Op, *operands: Value) -> Value:
        return self.add_node(op, *operands).result

    def finish(self, name: str, outputs: Sequence[Value], output_names: Sequence[str] = ()) -> Graph:
        return Graph(name, tuple(self.inputs), tuple(self.nodes), tuple(outputs), tuple(output_names))


Rule = Callable[[Builder, Node, list[Value]], Sequence[Value] | None]


def rewrite(graph: Graph, rule: Rule, inputs: Sequence[Input] | None = None) -> Graph:
    """Rebuild `graph` node by node.

    `rule` gets the builder, an old node and its new operands. It returns the values that replace
    the node's results, or None to keep the node.
    """
    builder = Builder()
    builder.inputs = list(graph.inputs if inputs is None else inputs)
    new: dict[Value, Value] = dict(zip(graph.inputs, builder.inputs, strict=True))
    for node in graph.nodes:
        builder.origin = node.origin
        operands = [new[operand] for operand in node.operands]
        results = rule(builder, node, operands)
        if results is None:
            results = builder.add_node(node.op, *operands).results
        new.update(zip(node.results, results, strict=True))
    outputs = tuple(new[output] for output in graph.outputs)
    return replace(graph, inputs=tuple(builder.inputs), nodes=tuple(builder.nodes), outputs=outputs)
