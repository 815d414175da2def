"""The end of a graph whose source branches on its sizes."""

from collections.abc import Sequence
from typing import Any, TypeVar

from resample_ir.ir.expr import Condition, Expr, select
from resample_ir.ir.graph import Op
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

Item = TypeVar("Item")


@record()
class Cases(Op):
    """The results of the first case that holds, or else of the last. Only those are ever computed.

    Its operands are each case's results in turn, and `when` has a condition for all but the last case.
    """

    name = "cases"
    arity = None

    when: tuple[Condition, ...]

    def by_case(self, operands: Sequence[Item]) -> list[Sequence[Item]]:
        count = len(operands) // (len(self.when) + 1)
        return [operands[start : start + count] for start in range(0, len(operands), count)]

    def selected(self, choices: Sequence[Any]) -> Any:
        """An expression for the one of `choices` that belongs to the case which holds."""
        *earlier, chosen = choices
        for condition, choice in reversed(list(zip(self.when, earlier, strict=True))):
            chosen = select(condition, choice, chosen)
        return chosen

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        if not operands or len(operands) % (len(self.when) + 1):
            raise ResampleError(
                f"its {len(self.when) + 1} cases cannot share {len(operands)} operands evenly"
            )
        return tuple(map(self._common_type, zip(*self.by_case(operands), strict=True)))

    def _common_type(self, types: Sequence[TensorType]) -> TensorType:
        if len({(x.dtype, x.rank) for x in types}) > 1:
            kinds = " or ".join(dict.fromkeys(f"{x.dtype} of rank {x.rank}" for x in types))
            raise ResampleError(f"a result is {kinds} by the case, but it can have only one type and rank")
        lengths = zip(*(x.shape for x in types), strict=True)
        return TensorType(types[0].dtype, tuple(map(self.selected, lengths)))

    def results(self, *operands: Array) -> tuple[Array, ...]:
        assert not any(isinstance(condition, Expr) for condition in self.when)
        return tuple(self.by_case(operands)[(*self.when, True).index(True)])
