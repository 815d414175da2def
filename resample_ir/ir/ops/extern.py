"""An operator that belongs to the host framework."""

from dataclasses import dataclass

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Graph, Op
from resample_ir.ir.names import quote
from resample_ir.ir.types import Array, TensorType


@dataclass(frozen=True)
class Argument:
    key: str
    value: object


@dataclass(frozen=True)
class Extern(Op):
    """An operator that is not compiled, such as a convolution, held as data so that it prints and parses."""

    name = "extern"
    arity = None

    dialect: str
    operator: str
    types: tuple[TensorType, ...]
    arguments: tuple[Argument, ...] = ()
    cause: str = ""  # why it is not compiled. Glue has none: it only stays with its neighbours

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types

    def results(self, *operands: Array) -> tuple[Array, ...]:
        raise ResampleError(f"{self} has no meaning outside its framework")

    def __str__(self) -> str:
        return quote(f"{self.dialect}.{self.operator}")


def has_externs(graph: Graph) -> bool:
    return any(isinstance(node.op, Extern) for node in graph.nodes)


def refuse_externs(graph: Graph, reason: str) -> None:
    """List the externs that a user would have to change."""
    externs = [(node, node.op) for node in graph.nodes if isinstance(node.op, Extern)]
    if culprits := [(node, op) for node, op in externs if op.cause] or externs:
        lines = (f"{x.place}: {op} is not compiled{op.cause and f': {op.cause}'}" for x, op in culprits)
        raise ResampleError("\n".join([*lines, reason]))
