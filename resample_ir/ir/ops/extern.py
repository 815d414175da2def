"""An operator that belongs to the host framework."""

from dataclasses import dataclass

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Op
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

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types

    def results(self, *operands: Array) -> tuple[Array, ...]:
        raise self.refusal()

    def refusal(self) -> ResampleError:
        operator = quote(f"{self.dialect}.{self.operator}")
        return ResampleError(f"{operator} is not compiled; run that part of the model in its framework")
