"""What an output makes of its taps: a weighted sum, a maximum, or a maximum and its position."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from resample_ir.backends.llvm.core.builder import Val, Variable
from resample_ir.backends.llvm.core.integers import multiply_high, rounded_shift, saturated
from resample_ir.backends.llvm.core.pointwise import is_nan, maximum
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.kernel.variant import SeparableForm
from resample_ir.ir.tables.recipes import KEPT_SHIFT, TRUNCATED_BITS, Combine, Narrowing
from resample_ir.ir.types import DType


class Fixed(NamedTuple):
    """Of a pass whose weights are integers."""

    shift: Val
    narrowing: Narrowing = Narrowing.ROUND

    @property
    def start(self) -> Val:
        """What a sum starts from, so that dropping its fraction rounds it as it should."""
        one = self.shift.builder.constant(DType.I32, self.narrowing is Narrowing.ROUND)
        return one << self.shift.to(DType.I32) >> 1

    def narrowed(self, total: Val) -> Val:
        """From a sum that includes `start`, to u8 or u16."""
        if self.narrowing is Narrowing.KEEP:
            return saturated(total >> KEPT_SHIFT, DType.U16)
        return saturated(total >> self.shift.to(DType.I32), DType.U8)


class Accumulator(ABC):
    state: list[Variable]

    @staticmethod
    def of(loops: RowLoops, source: SeparableForm, fixed: Fixed | None, unrolled: bool) -> "Accumulator":
        """`unrolled` says that `add` is called once for each tap, and not in a loop."""
        if fixed and fixed.narrowing is Narrowing.TRUNCATE:
            return _TruncatedSum(loops)
        if source.combine is Combine.SUM:
            return _WeightedSum(loops, source, fixed)
        if source.combine is Combine.MAX:
            return _Maximum(loops, source, unrolled)
        return _PlacedMaximum(loops, source)

    @abstractmethod
    def add(self, bundle: Bundle, weight: Val | None) -> None: ...

    def merge(self, other: Sequence[Val]) -> None:
        self.add(list(other), None)

    def result(self) -> Bundle:
        return [variable.value for variable in self.state]


def _variables(loops: RowLoops, initial: Val) -> list[Variable]:
    return [Variable(initial.splat(loops.lanes)) for _ in range(loops.bundle)]


class _WeightedSum(Accumulator):
    def __init__(self, loops: RowLoops, source: SeparableForm, fixed: Fixed | None) -> None:
        self.b, self.fixed = loops.b, fixed
        # Unlike 0.0, this zero leaves every float as it is.
        self.state = _variables(loops, fixed.start if fixed else loops.b.constant(source.dtype, -0.0))

    def add(self, bundle: Bundle, weight: Val | None) -> None:
        """A tap without a weight is the only one."""
        for total, vector in zip(self.state, bundle, strict=True):
            total.value = vector if weight is None else self.b.multiply_add(vector, weight, total.value)

    def merge(self, other: Sequence[Val]) -> None:
        for total, part in zip(self.state, other, strict=True):
            total.value += part - self.fixed.start if self.fixed else part

    def result(self) -> Bundle:
        totals = super().result()
        return [self.fixed.narrowed(total).to(total.dtype) for total in totals] if self.fixed else totals


class _TruncatedSum(Accumulator):
    """It needs only 16-bit lanes."""

    def __init__(self, loops: RowLoops) -> None:
        self.state = _variables(loops, loops.b.constant(DType.I16, 0))

    def add(self, bundle: Bundle, weight: Val | None) -> None:
        assert weight
        for total, vector in zip(self.state, bundle, strict=True):
            total.value += multiply_high(vector.to(DType.I16), weight.to(DType.I16).splat(vector.lanes))

    def merge(self, other: Sequence[Val]) -> None:
        for total, part in zip(self.state, other, strict=True):
            total.value += part

    def result(self) -> Bundle:
        return [saturated(rounded_shift(x, TRUNCATED_BITS), DType.U8).to(DType.I32) for x in super().result()]


class _Maximum(Accumulator):
    def __init__(self, loops: RowLoops, source: SeparableForm, unrolled: bool) -> None:
        self.empty = unrolled
        self.state = _variables(loops, loops.b.constant(source.dtype, source.dtype.limits[0]))

    def add(self, bundle: Bundle, weight: Val | None) -> None:
        for best, vector in zip(self.state, bundle, strict=True):
            best.value = vector if self.empty else maximum(best.value, vector)
        self.empty = False


class _PlacedMaximum(Accumulator):
    """Its bundles are twice as long: the values, and then their positions, as bits of the same type."""

    def __init__(self, loops: RowLoops, source: SeparableForm) -> None:
        self.positions = source.positions
        lowest = loops.b.constant(source.dtype, source.dtype.limits[0])
        nowhere = loops.b.constant(self.positions, self.positions.limits[1]).bits_as(source.dtype)
        self.state = _variables(loops, lowest) + _variables(loops, nowhere)

    def add(self, bundle: Bundle, weight: Val | None) -> None:
        half = len(bundle) // 2
        for best, place, x, x_place in zip(
            self.state, self.state[half:], bundle, bundle[half:], strict=False
        ):
            earlier = x_place.bits_as(self.positions) < place.value.bits_as(self.positions)
            wins = (
                (x > best.value)
                | (x.eq(best.value) & earlier)
                | (is_nan(x) & ~(is_nan(best.value) & earlier))
            )
            best.value, place.value = wins.select(x, best.value), wins.select(x_place, place.value)
