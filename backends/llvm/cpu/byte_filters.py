"""Resampling a row of u8 in fixed point. Each 32-bit lane takes a *quad*: four neighbouring bytes."""

import numpy as np

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.core.isa import lookup_bytes
from resample_ir.backends.llvm.cpu.row_filters import (
    Packed,
    RowFilter,
    SourceRow,
    neighbours_added,
    offsets_at,
)
from resample_ir.backends.llvm.kernel.accumulators import rounded
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import DigitSum, digits_of
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, Walk
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType


class _ByteFilter(RowFilter):
    def _packed(self, quads: Array) -> Array:
        """From [..., lane, 4] to [..., digit, even or odd byte, lane, 2]."""
        halves = [digit[..., odd::2] for digit in digits_of(quads, self.form.digits) for odd in (0, 1)]
        return np.stack(halves, axis=-3).astype(np.int16)

    @property
    def _weight_bytes(self) -> int:
        """For one vector of quads."""
        return 8 * self.lanes * self.form.digits

    def _total(self, walk: Walk) -> DigitSum:
        return DigitSum(walk.b, self.lanes, self.form.digits)

    def _add(self, total: DigitSum, quads: Val, weights: Pointer) -> None:
        words = quads.bits_as(DType.U16)
        for digit in range(self.form.digits):
            for odd, pixels in enumerate((words & 255, words >> 8)):
                total.add(
                    digit, pixels, (weights + (2 * digit + odd) * 4 * self.lanes).load(DType.I32, self.lanes)
                )


class Quads(_ByteFilter):
    """The outputs that share `run` bytes shuffle their quads out of them, and the run steps on by four."""

    def pack(self, table: TapTable, source: SourceRow) -> Packed:
        steps, blocks = -(-table.reach // 4), table.blocks(self.lanes)
        first = table.first[blocks].reshape(-1, self.run // 4)
        starts = first.min(axis=1, keepdims=True)
        return {
            "starts": starts,
            "indices": ((first - starts)[..., None] + np.arange(4)).astype(np.uint8),
            "weights": self._packed(table.dense(4 * steps).reshape(-1, steps, 4)[blocks].swapaxes(1, 2)),
            "steps": steps,
            "shift": table.shift,
        }

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        b, runs = walk.b, 4 * self.lanes // self.run
        steps, block = self.form.count or args("row", "steps"), self._block(x)
        starts = offsets_at(args.table("row", "starts") + block * (8 * runs), runs)
        indices = (args.table("row", "indices") + x.nominal * 4).load(DType.U8, 4 * self.lanes)

        def read(c: Val) -> Bundle:
            totals = {address: self._total(walk) for address in row.addresses(0, c)}
            for k in b.each(steps):
                weights = args.table("row", "weights") + (block * steps + k) * self._weight_bytes
                for address, total in totals.items():
                    loaded = [(address + start + k * 4).load(DType.U8, self.run) for start in starts]
                    self._add(total, lookup_bytes(loaded, indices), weights)
            return [rounded(total.value, self._shift(args)) for total in totals.values()]

        return read


class ByteDot(_ByteFilter):
    """Each output has `run` lanes to itself, which step through its quads and are then added up."""

    def pack(self, table: TapTable, source: SourceRow) -> Packed:
        steps, blocks = -(-table.reach // (4 * self.run)), table.blocks(self.lanes)
        quads = table.dense(4 * self.run * steps).reshape(-1, steps, self.run, 4)[blocks].swapaxes(1, 2)
        weights = self._packed(quads.reshape(-1, self.lanes, 4))
        return {"offsets": table.first[blocks], "weights": weights, "steps": steps, "shift": table.shift}

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        b, run, steps, together = walk.b, self.run, args("row", "steps"), self.lanes // self.run

        def read(c: Val) -> Bundle:
            offsets = offsets_at(args.table("row", "offsets") + x.nominal * 8, self.lanes)
            totals = {address: [self._total(walk) for _ in range(run)] for address in row.addresses(0, c)}
            for k in b.each(steps):
                for part in range(run):
                    number = (self._block(x) * steps + k) * run + part
                    weights = args.table("row", "weights") + number * self._weight_bytes
                    starts = offsets[part * together : (part + 1) * together]
                    for address, parts in totals.items():
                        quads = [(address + k * (4 * run) + start).load(DType.I32, run) for start in starts]
                        self._add(parts[part], b.joined(quads), weights)
            sums = (neighbours_added([part.value for part in parts]) for parts in totals.values())
            return [rounded(total, self._shift(args)) for total in sums]

        return read
