"""What an output makes of its taps: a weighted sum, a maximum, or a maximum and its position."""

from abc import ABC, abstractmethod

from resample_ir.backends.llvm.core.builder import Val, Variable
from resample_ir.backends.llvm.core.pointwise import is_nan, maximum
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.kernel.variant import SeparableForm
from resample_ir.ir.tables.recipes import Combine


class Accumulator(ABC):
    state: list[Variable]

    @staticmethod
    def of(loops: RowLoops, source: SeparableForm, shift: Val | None, unrolled: bool) -> "Accumulator":
        """`unrolled` says that `add` is called once for each tap, and not in a loop."""
        if source.combine is Combine.SUM:
            return _WeightedSum(loops, source, shift)
        if source.combine is Combine.MAX:
            return _Maximum(loops, source, unrolled)
        return _PlacedMaximum(loops, source)

    @abstractmethod
    def add(self, bundle: Bundle, weight: Val | None) -> None: ...

    def result(self) -> Bundle:
        return [variable.value for variable in self.state]


def _variables(loops: RowLoops, initial: Val) -> list[Variable]:
    return [Variable(initial.splat(loops.lanes)) for _ in range(loops.bundle)]


class _WeightedSum(Accumulator):
    """Integer weights are fixed point, and their sum is rounded and clipped to u8."""

    def __init__(self, loops: RowLoops, source: SeparableForm, shift: Val | None) -> None:
        self.b, self.shift = loops.b, shift and shift.to(source.dtype)
        # Unlike 0.0, this zero leaves every float as it is.
        self.state = _variables(loops, loops.b.constant(source.dtype, -0.0))

    def add(self, bundle: Bundle, weight: Val | None) -> None:
        """A tap without a weight is the only one."""
        for total, vector in zip(self.state, bundle, strict=True):
            total.value = vector if weight is None else self.b.multiply_add(vector, weight, total.value)

    def result(self) -> Bundle:
        return [rounded(total.value, self.shift) for total in self.state]


def rounded(total: Val, shift: Val | None) -> Val:
    if shift is None:
        return total
    half = total.builder.constant(shift.dtype, 1) << shift >> 1
    return (total + half >> shift).at_least(0).at_most(255)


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
