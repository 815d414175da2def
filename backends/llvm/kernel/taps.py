"""Combining the taps of one or more axes, where all lanes share their taps."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from resample_ir.backends.llvm.core.builder import Builder, Val
from resample_ir.backends.llvm.kernel.accumulators import Accumulator, Fixed
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import ByteBlend
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.kernel.variant import SeparableForm, Taps
from resample_ir.ir.types import DType


class Tap(NamedTuple):
    number: Val
    source: Val  # the position that it reads
    weight: Val | None


class AxisTaps:
    """The taps of one output of one axis."""

    def __init__(
        self, b: Builder, args: Arguments, name: str, form: Taps, dtype: DType, output: Val, prefix: str = ""
    ) -> None:
        self.b, self.form, self.dtype = b, form, dtype
        size = b.index.itemsize
        self.width = form.count or args(name, f"{prefix}taps")
        self.count = form.count or (args.table(name, f"{prefix}counts") + output * size).load(b.index)
        self.fixed = fixed_point_of(args, name, form, dtype)
        self._indices = args.table(name, f"{prefix}indices") + output * self.width * size
        self._weights = args.table(name, f"{prefix}weights") + output * self.width * (
            2 * form.weight_parts or dtype.itemsize
        )
        self._known = [self.tap(b.integer(k)) for k in range(form.count or 0)]

    def tap(self, k: Val) -> Tap:
        weighted = self.form.weighted and not self.form.weight_parts
        weight = (self._weights + k * self.dtype.itemsize).load(self.dtype) if weighted else None
        return Tap(k, (self._indices + k * k.dtype.itemsize).load(k.dtype), weight)

    def each(self, unroll: bool = True) -> Iterator[Tap]:
        """Iterating emits the loop over the taps, or unrolls it if their count is compiled in."""
        if self._known and unroll:
            yield from self._known
        else:
            with self.b.loop(0, self.count, name="k") as k:
                yield self.tap(k)

    def last(self, most: Val) -> Iterator[Tap]:
        """Iterating emits a loop over that many taps, or all if there are fewer."""
        with self.b.loop((-most + self.count).at_least(0), self.count, name="k") as k:
            yield self.tap(k)

    def pairs(self) -> Iterator[tuple[Tap, Tap, list[Val]]]:
        """Like `each`, for weights in parts: two taps, and both their weights for each part."""
        weight_parts = self.form.weight_parts
        for k in self.b.each(self.count + 1 >> 1):
            weights = [
                (self._weights + (k * weight_parts + weight_part) * 4).load(DType.I32)
                for weight_part in range(weight_parts)
            ]
            yield self.tap(k * 2), self.tap(k * 2 + 1), weights


def fixed_point_of(args: Arguments, name: str, form: Taps, dtype: DType) -> Fixed | None:
    return Fixed(args(name, "shift"), form.narrowing) if form.weighted and not dtype.is_float else None


def combinations(axes: Sequence[AxisTaps], unroll: bool = True) -> Iterator[tuple[Tap, ...]]:
    """Each choice of one tap per axis, in nested loops."""
    if not axes:
        yield ()
        return
    for tap in axes[0].each(unroll):
        for others in combinations(axes[1:], unroll):
            yield (tap, *others)


def blend(
    loops: RowLoops, source: SeparableForm, axes: Sequence[AxisTaps], read: Callable[[Sequence[Tap]], Bundle]
) -> Bundle:
    fixed = next((axis.fixed for axis in axes if axis.fixed), None)
    if fixed and axes[0].form.weight_parts:
        return [x.to(source.dtype) for x in _blended_bytes(loops, axes[0], fixed, read)]
    total = Accumulator.of(loops, source, fixed, unrolled=all(axis.form.count for axis in axes))
    for taps in combinations(axes):
        product = None
        for weight in (tap.weight for tap in taps if tap.weight):
            product = product * weight if product else weight
        total.add(read(taps), product)
    return total.result()


def _blended_bytes(
    loops: RowLoops, axis: AxisTaps, fixed: Fixed, read: Callable[[Sequence[Tap]], Bundle]
) -> Iterator[Val]:
    """The vectors whose sums do not fit the registers together take turns, each with a loop over the taps."""
    b, weight_parts = loops.b, axis.form.weight_parts
    together = loops.bundle if axis.form.count else (b.target.registers - 6) // (2 + 2 * weight_parts)
    for start in range(0, loops.bundle, together):
        numbers = range(start, min(start + together, loops.bundle))
        blends = [ByteBlend(fixed.start, loops.lanes, weight_parts) for _ in numbers]
        for first, second, weights in axis.pairs():
            upper, lower = read([first]), read([second])
            for n, pixels in zip(numbers, blends, strict=True):
                pixels.add(upper[n].to(DType.U8), lower[n].to(DType.U8), weights)
        yield from (pixels.result(fixed.shift.to(DType.I32)) for pixels in blends)
