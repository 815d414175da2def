"""Combining the taps of one or more axes, where all lanes share their taps."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from resample_ir.backends.llvm.accumulators import Accumulator
from resample_ir.backends.llvm.arguments import Arguments
from resample_ir.backends.llvm.builder import Builder, Val
from resample_ir.backends.llvm.rows import Bundle, Walk
from resample_ir.backends.llvm.variant import Source, Taps
from resample_ir.ir.tables import TapTable
from resample_ir.ir.types import Array, DType


class Tap(NamedTuple):
    number: Val
    source: Val  # the position that it reads
    weight: Val | None


def pack_taps(table: TapTable, form: Taps, dtype: DType) -> dict[str, Array | int]:
    """The arguments that `AxisTaps` reads."""
    indices, weights = table.padded(form.count) if form.count else (table.indices, table.weights)
    return {
        "indices": indices.astype(np.int64),
        "weights": weights.astype(dtype.numpy),
        "counts": table.counts.astype(np.int64),
        "taps": indices.shape[1],
        "shift": table.shift,
    }


class AxisTaps:
    """The taps of one output of one axis."""

    def __init__(self, b: Builder, args: Arguments, name: str, form: Taps, dtype: DType, output: Val) -> None:
        self.b, self.form, self.dtype = b, form, dtype
        self.width = form.count or args(name, "taps")
        self.count = form.count or (args.table(name, "counts") + output * 8).load(DType.I64)
        self.shift = args(name, "shift") if form.weighted and not dtype.is_float else None
        self._indices = args.table(name, "indices") + output * self.width * 8
        self._weights = args.table(name, "weights") + output * self.width * dtype.itemsize
        self._known = [self.tap(b.constant(DType.I64, k)) for k in range(form.count or 0)]

    def tap(self, k: Val) -> Tap:
        weight = (self._weights + k * self.dtype.itemsize).load(self.dtype) if self.form.weighted else None
        return Tap(k, (self._indices + k * 8).load(DType.I64), weight)

    def each(self, unroll: bool = True) -> Iterator[Tap]:
        """Iterating emits the loop over the taps, or unrolls it if their count is compiled in."""
        if self._known and unroll:
            yield from self._known
        else:
            with self.b.loop(0, self.count, name="k") as k:
                yield self.tap(k)


def combinations(axes: Sequence[AxisTaps], unroll: bool = True) -> Iterator[tuple[Tap, ...]]:
    """Each choice of one tap per axis, in nested loops."""
    if not axes:
        yield ()
        return
    for tap in axes[0].each(unroll):
        for others in combinations(axes[1:], unroll):
            yield (tap, *others)


def blend(
    walk: Walk, source: Source, axes: Sequence[AxisTaps], read: Callable[[Sequence[Tap]], Bundle]
) -> Bundle:
    shift = next((axis.shift for axis in axes if axis.shift), None)
    total = Accumulator.of(walk, source, shift, unrolled=all(axis.form.count for axis in axes))
    for taps in combinations(axes):
        product = None
        for weight in (tap.weight for tap in taps if tap.weight):
            product = product * weight if product else weight
        total.add(read(taps), product)
    return total.result()
