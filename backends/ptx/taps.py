"""A pass's tap table as threads read it: in the widest loads that its layout allows."""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd
from typing import NamedTuple

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.variant import Taps
from resample_ir.backends.ptx.threads import shared_memory, special
from resample_ir.backends.ptx.variant import Pass
from resample_ir.ir.loops.grid import BLOCK_THREADS
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS
from resample_ir.ir.types import DType
from resample_ir.support.records import record


class Share(NamedTuple):
    """Which groups of an output's taps are one thread's."""

    first: Val
    step: Val


@record()
class PassTable:
    """[output, tap], from the output `origin` on."""

    b: Builder
    form: Taps
    dtype: DType
    width: Val | int
    origin: Val
    indices: Pointer
    weights: Pointer | None
    counts: Pointer | None

    @staticmethod
    def of(b: Builder, args: Arguments, along: Pass, dtype: DType) -> "PassTable":
        form, name = along.taps, along.name
        return PassTable(
            b,
            form,
            dtype,
            form.count or args(name, "taps"),
            b.integer(0),
            args.table(name, "indices"),
            args.table(name, "weights") if form.weighted else None,
            None if form.count else args.table(name, "counts"),
        )

    def in_shared_memory(self, args: Arguments, name: str, first: Val, outputs: Val) -> "PassTable":
        """Emit the block's copying of that many outputs' rows. They may be read after a barrier."""

        def copied(field: str, table: Pointer, dtype: DType, width: Val | int, group: int) -> Pointer:
            source = table + first * width * dtype.itemsize
            copy = shared_memory(self.b) + args(name, "shared", field)
            own = special(self.b, "tid.x") * group
            with self.b.loop(own, outputs * width, BLOCK_THREADS * group, "copy") as entry:
                offset, alignment = entry * dtype.itemsize, min(group * dtype.itemsize, WIDEST_GPU_ACCESS)
                destination, entries = (replace(x + offset, alignment=alignment) for x in (copy, source))
                destination.store(entries.load(dtype, group))
            return copy

        assert self.counts
        return replace(
            self,
            origin=first,
            indices=copied("indices", self.indices, self.b.index, self.width, self.form.group),
            weights=self.weights and copied("weights", self.weights, self.dtype, self.width, self.form.group),
            counts=copied("counts", self.counts, self.b.index, 1, 1),
        )

    def taps(
        self, output: Val, lanes: int, lane: int, share: Share | None
    ) -> Iterator[tuple[Val, Val | None]]:
        """Iterating emits the loop over one lane's positions and weights. `output` is the first lane's."""
        b, row = self.b, output - self.origin
        if count := self.form.count:  # all the lanes' taps are one run, which LLVM loads only once
            yield from self._entries(row * count, lanes * count)[lane * count : (lane + 1) * count]
            return
        assert self.counts
        group, count_of_row = self.form.group, (self.counts + (row + lane) * b.index.itemsize).load(b.index)
        first, step = (share.first * group, share.step * group) if share else (0, group)
        with b.loop(first, count_of_row, step, "k") as k:
            yield from self._entries((row + lane) * self.width + k, group)

    def _entries(self, first: Val, count: int) -> list[tuple[Val, Val | None]]:
        """`first` is a multiple of `count`."""
        positions = _run(self.indices, self.b.index, first, count)
        weights = _run(self.weights, self.dtype, first, count) if self.weights else [None] * count
        return list(zip(positions, weights, strict=True))


def _run(table: Pointer, dtype: DType, first: Val, count: int) -> list[Val]:
    """LLVM merges the loads. It would take a vector apart first, and forget that its memory is constant."""
    start = replace(table + first * dtype.itemsize, alignment=gcd(count * dtype.itemsize, WIDEST_GPU_ACCESS))
    return [(start + n * dtype.itemsize).load(dtype) for n in range(count)]
