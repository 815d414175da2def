"""The running state of a reduction, one for each lane."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

from resample_ir.backends.llvm.core.builder import Builder, Val, Variable
from resample_ir.backends.llvm.core.convert import cast, widened
from resample_ir.backends.llvm.core.pointwise import is_nan
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.ir.loops.nest import MOST_F32_TERMS
from resample_ir.ir.ops.reductions import Extremum, Reduction
from resample_ir.ir.types import DType


class Reducer(ABC):
    state: list[Variable]

    @staticmethod
    def of(b: Builder, op: Reduction, dtype: DType, lanes: int, positions: DType) -> "Reducer":
        """For elements of `dtype`, whose positions along the axis fit the type `positions`."""
        return (
            _Extremum(b, op, dtype, lanes, positions) if isinstance(op, Extremum) else _Sum(b, dtype, lanes)
        )

    @abstractmethod
    def add(self, x: Val, position: Val, repeated: Val | None) -> None:
        """Take in `x`. Positions rise, but the `repeated` lanes have been seen in another lane."""

    @abstractmethod
    def merge(self, other: Sequence[Val]) -> None: ...

    @abstractmethod
    def result(self) -> Val: ...


class _Sum(Reducer):
    def __init__(self, b: Builder, dtype: DType, lanes: int) -> None:
        self.dtype = dtype
        self.total = Variable(b.constant(DType.F64 if dtype.is_float else dtype, 0, lanes))
        self.state = [self.total]

    def add(self, x: Val, position: Val, repeated: Val | None) -> None:
        total = self.total.value
        x = cast(x, total.dtype)
        self.total.value = total + (x if repeated is None else repeated.select(0, x))

    def merge(self, other: Sequence[Val]) -> None:
        self.total.value += other[0]

    def result(self) -> Val:
        return cast(self.total.value, self.dtype)


def pooled_sum(loops: RowLoops, read: Callable[[Val], Bundle], dtype: DType) -> Val:
    """Over the channels, in f64. Widening takes the time, so only the sums of runs are widened."""
    b, step = loops.b, loops.lanes if loops.across_channels else 1
    if loops.depth is None:
        return reduce(add, (cast(x, DType.F64) for x in read(b.integer(0))))
    whole, total = loops.depth & -step, Variable(b.constant(DType.F64, 0, loops.lanes))
    with b.loop(0, whole, step * MOST_F32_TERMS, "run") as start:
        run = Variable(b.constant(dtype.computed_as, 0, loops.lanes))
        with b.loop(start, (start + step * MOST_F32_TERMS).at_most(whole), step, "c") as c:
            run.value += widened(read(c)[0])
        total.value += cast(run.value, DType.F64)
    if loops.across_channels:
        # The last vector steps back over what has been counted.
        is_new = b.constants(DType.I32, range(-step, 0)) >= (whole - loops.depth).to(DType.I32)
        total.value += cast(is_new.select(widened(read(loops.depth - step)[0]), 0), DType.F64)
        for bit in reversed(range(step.bit_length() - 1)):
            total.value += total.value.swapped(1 << bit)
    return total.value


class _Extremum(Reducer):
    def __init__(self, b: Builder, op: Extremum, dtype: DType, lanes: int, positions: DType) -> None:
        self.op, self.dtype = op, dtype
        low, high = dtype.limits
        # If nothing beats the worst value then all elements equal it, and position 0 is right.
        self.best = Variable(b.constant(dtype.computed_as, low if op.largest else high, lanes))
        self.position = Variable(b.constant(positions, 0, lanes))
        self.state = [self.best, self.position]

    def _beats(self, x: Val, best: Val) -> Val:
        return ~(x <= best if self.op.largest else x >= best) & ~is_nan(best)

    def _take(self, wins: Val, x: Val, position: Val) -> None:
        self.best.value = wins.select(x, self.best.value)
        self.position.value = wins.select(position, self.position.value)

    def add(self, x: Val, position: Val, repeated: Val | None) -> None:
        x = widened(x)
        self._take(self._beats(x, self.best.value), x, position)

    def merge(self, other: Sequence[Val]) -> None:
        (x, position), best = other, self.best.value
        earlier_tie = ~self._beats(best, x) & (position < self.position.value)
        self._take(self._beats(x, best) | earlier_tie, x, position)

    def result(self) -> Val:
        return self.position.value.to(DType.I64) if self.op.position else cast(self.best.value, self.dtype)
