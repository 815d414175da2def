"""An operator that belongs to the host framework."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import Symbol, variables
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

# The causes that go without saying, in ONNX and in PyTorch.
NO_CONVERTER, NOT_SUPPORTED = "it has no converter", "this operator is not supported"
NO_GAIN = "it would gain less than its borders cost"


@record()
class Argument:
    key: str
    value: object


@record()
class Extern(Op):
    """An operator that is not compiled, such as a convolution, held as data so that it prints and parses.

    A symbol in `types` that no input has is a length that is found by running it.
    """

    name = "extern"
    arity = None

    dialect: str
    operator: str
    types: tuple[TensorType, ...]
    arguments: tuple[Argument, ...] = ()
    cause: str = ""  # why it is not compiled. Glue has none: it only stays with its neighbours
    inline: bool = False  # whether each region that reads it has a copy, which the framework folds or fuses
    # A live model's operator that a file could not name. No text holds it, so no text can ask for it.
    live: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types

    def results(self, *operands: Array) -> tuple[Array, ...]:
        raise ResampleError(f"{self} has no meaning outside its framework")

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, live=None))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Extern":
        """It never changes, and only a pickle has to drop what is live."""
        return self

    def __str__(self) -> str:
        return quote(f"{self.dialect}.{self.operator}")


def has_externs(graph: Graph) -> bool:
    """An opaque input counts as one, since no kernel takes it."""
    return any(isinstance(node.op, Extern) for node in graph.nodes) or any(x.is_opaque for x in graph.inputs)


def axis_symbols(value: Value) -> list[Symbol]:
    """The symbols that an array for `value` binds."""
    return [dim for dim in value.shape if isinstance(dim, Symbol)]


def found_lengths(graph: Graph) -> dict[Symbol, Value]:
    """The symbols that only running an extern binds, each with the first result that has it as a length."""
    given = {symbol for value in graph.inputs for symbol in axis_symbols(value)}
    results = [x for node in graph.nodes if isinstance(node.op, Extern) for x in node.results]
    return {symbol: x for x in reversed(results) for symbol in axis_symbols(x) if symbol not in given}


def needed_symbols(node: Node) -> set[Symbol]:
    """Those that must be bound before `node` can run. A framework works out its own result types."""
    if isinstance(node.op, Extern):
        return symbols(node.op.arguments)
    body = getattr(node.op, "body", None)
    inner = body.walk() if body else ()
    return symbols((node.op, *(x.op for x in inner), *(x.type for x in node.operands)))


def symbols(attribute: object) -> set[Symbol]:
    return {x for expr in expressions(attribute) for x in variables(expr) if isinstance(x, Symbol)}


def refuse_externs(graph: Graph, reason: str) -> None:
    """List the externs that a user would have to change."""
    externs = [(node, node.op) for node in graph.nodes if isinstance(node.op, Extern)]
    culprits = [(node, op) for node, op in externs if op.cause not in ("", NO_GAIN)] or externs
    lines = [f"input {quote(x.name)}: {x.type} is not compiled" for x in graph.inputs if x.is_opaque]
    lines += [f"{x.place}: {op} is not compiled{op.cause and f': {op.cause}'}" for x, op in culprits]
    if lines:
        raise ResampleError("\n".join([*lines, reason]))
