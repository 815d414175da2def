"""Resampling a row of u8 in fixed point. Each 32-bit lane takes a *quad*: four neighbouring bytes."""

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.core.isa import lookup_bytes
from resample_ir.backends.llvm.cpu.filter_tables import QuadIndices, QuadWeights, first_offsets
from resample_ir.backends.llvm.cpu.row_filters import (
    Packed,
    RowFilter,
    SourceRow,
    neighbours_added,
    offsets_at,
)
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import SplitWeightSum
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, RowLoops
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.late.maths import divided_up
from resample_ir.ir.types import DType


class _ByteFilter(RowFilter):
    def _weights(self, table: NativeTable, step: int, run: int) -> Packed:
        """For outputs that each take `run` quads in a step."""
        steps, recorder = self.form.count or divided_up(table.reach, 4 * run), table.recorder
        size = table.slots(step) * steps * (8 * run * self.form.weight_parts)
        routine, weights = QuadWeights(self.lanes, run, self.form.weight_parts), recorder.keep(size)
        routine.call(recorder, table.at, step, steps, weights, size, table.row_buffer())
        return {"weights": weights, "steps": steps, "shift": table.shift}

    @property
    def _weight_bytes(self) -> int:
        """For one vector of quads."""
        return 8 * self.lanes * self.form.weight_parts

    def _total(self, start: Val) -> SplitWeightSum:
        return SplitWeightSum(start, self.lanes, self.form.weight_parts)

    def _add(self, total: SplitWeightSum, quads: Val, weights: Pointer) -> None:
        words = quads.bits_as(DType.U16)
        for weight_part in range(self.form.weight_parts):
            for odd, pixels in enumerate((words & 255, words >> 8)):
                total.add(
                    weight_part,
                    pixels,
                    (weights + (2 * weight_part + odd) * 4 * self.lanes).load(DType.I32, self.lanes),
                )


class Quads(_ByteFilter):
    """The outputs that share `run` bytes shuffle their quads out of them, and the run steps on by four.

    for k in steps:
        quads[:] = shuffle(the `run` bytes at row[starts[group] + 4 * k] of each group, indices[block])
        total[:] += (bytes 0 and 2 of quads[:]) . their weights + (bytes 1 and 3) . theirs
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        starts, _ = table.spans(source.step, self.run // 4, firsts_only=True)
        indices = table.recorder.keep(table.slots(source.step) * 4)
        QuadIndices(self.run // 4).call(table.recorder, table.at, source.step, starts, indices)
        return self._weights(table, source.step, 1) | {"starts": starts, "indices": indices}

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        b, runs, fixed = loops.b, 4 * self.lanes // self.run, self._fixed(args)
        steps, block = self.form.count or args("row", "steps"), self._block(x)
        starts = [args.table("row", "starts").word((block * runs + n) * 2) for n in range(runs)]
        indices = (args.table("row", "indices") + x.nominal * 4).load(DType.U8, 4 * self.lanes)

        def read(c: Val) -> Bundle:
            totals = {address: self._total(fixed.start) for address in row.addresses(0, c)}
            for k in b.each(steps):
                weights = args.table("row", "weights") + (block * steps + k) * self._weight_bytes
                for address, total in totals.items():
                    loaded = [(address + start + k * 4).load(DType.U8, self.run) for start in starts]
                    self._add(total, lookup_bytes(loaded, indices), weights)
            return [fixed.narrowed(total.value).to(self.dtype) for total in totals.values()]

        return read


class ByteDot(_ByteFilter):
    """Each output has `run` lanes to itself, which step through its quads and are then added up.

    The loops are those of `Dot`, with a quad in each lane, which is weighed as in `Quads`.
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        return self._weights(table, source.step, self.run) | {"offsets": first_offsets(table, source.step, 1)}

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        b, run, steps, together = loops.b, self.run, args("row", "steps"), self.lanes // self.run
        fixed, zero = self._fixed(args), b.constant(DType.I32, 0)

        def read(c: Val) -> Bundle:
            offsets = offsets_at(args.table("row", "offsets") + x.nominal * 8, self.lanes)
            totals = {address: [self._total(zero) for _ in range(run)] for address in row.addresses(0, c)}
            for k in b.each(steps):
                for part in range(run):
                    number = (self._block(x) * steps + k) * run + part
                    weights = args.table("row", "weights") + number * self._weight_bytes
                    starts = offsets[part * together : (part + 1) * together]
                    for address, parts in totals.items():
                        quads = [(address + k * (4 * run) + start).load(DType.I32, run) for start in starts]
                        self._add(parts[part], b.joined(quads), weights)
            sums = (neighbours_added([part.value for part in parts]) for parts in totals.values())
            return [fixed.narrowed(total + fixed.start).to(self.dtype) for total in sums]

        return read
