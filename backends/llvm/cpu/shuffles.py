"""Resampling a flat row of bytes in place, with shuffles whose indices are data.

Each `run` bytes of a register are a *group* of outputs, which draws on a few *windows* of the source.
Under nearest an output is a byte. Under a filter it is 32 bits, which hold a pair of taps:

    window    r0 g0 b0 r1 g1 b1 r2 g2 b2 r3 g3 b3 r4 g4 b4 r5
    shuffled  r0 . r1 . | g0 . g1 . | b0 . b1 . | r2 . r3 .       times pairs of 16-bit weights

Every window lies inside the row, so the last ones start early.
"""

from functools import reduce
from operator import or_

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.core.isa import lookup_bytes_or_zero
from resample_ir.backends.llvm.cpu.row_filters import FlatByteFilter, Packed, SourceRow
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import SplitWeightSum, split_weight
from resample_ir.backends.llvm.kernel.rows import Position, Row
from resample_ir.backends.llvm.plan.routines import Routine
from resample_ir.backends.llvm.plan.rows import TableRows
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.loops.pixels import BytePixels
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import DType
from resample_ir.support.records import record

_ZERO = 0x80  # as an index


class Shuffle(FlatByteFilter):
    """`form.count` is the number of pairs of taps."""

    @property
    def _output_bytes(self) -> int:
        return 4 if self.form.weighted else 1

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        pixels, windows, recorder = self.source.pixels, self.source.windows, table.recorder
        assert pixels and windows and self.form.count
        plane = table.slots(source.step) * (pixels.channels * self._output_bytes)
        starts, indices = recorder.keep(plane // self.run * (8 * windows)), recorder.keep(plane * windows)
        _Windows(pixels, self._output_bytes, self.run, windows).call(
            recorder,
            table.at,
            source.step,
            pixels.last_start(source.length, source.target.shuffled_bytes(self.run)),
            starts,
            indices,
            plane,
        )
        packed = {"starts": starts, "indices": indices, "plane": plane}
        if self.form.weighted:
            weights = recorder.keep(plane * (self.form.count * self.form.weight_parts))
            _PairWeights(pixels.channels, self.form.count, self.form.weight_parts).call(
                recorder, table.at, source.step, weights, plane, table.row_buffer()
            )
            packed |= {"weights": weights, "shift": table.shift}
        return packed

    def vector(self, args: Arguments, row: Row, x: Position, number: int) -> Val:
        b, size = row.loops.b, self.lanes * self._output_bytes  # of its indices
        width, block = min(size, 4 * b.target.lanes), x.nominal * (row.loops.bundle * self._output_bytes)
        parts = range(number * size, (number + 1) * size, width)
        vector = b.joined([self._register(args, row, block, at, width) for at in parts])
        return self._fixed(args).narrowed(vector) if self.form.weighted else vector.bits_as(row.pattern.dtype)

    def _starts(self, args: Arguments, block: Val, at: int) -> Pointer:
        """Of the windows of the group whose indices lie `at` bytes into the block's."""
        each = 8 * (self.source.windows or 0)
        return (
            args.table("row", "starts") + (block >> self.run.bit_length() - 1) * each + at // self.run * each
        )

    def _register(self, args: Arguments, row: Row, block: Val, at: int, width: int) -> Val:
        """The bytes, or the sums, whose indices are the `width` bytes from `at` in the block's."""
        assert self.source.pixels and self.source.windows
        plane, length, windows = args("row", "plane"), row.loops.b.target.shuffled_bytes(self.run), []
        for window in range(self.source.windows):
            starts = [
                self._starts(args, block, group).word(window) for group in range(at, at + width, self.run)
            ]
            # Windows that lie far apart would ask for lines faster than they can come.
            if row.ahead is not None and self.source.windows == 1 and at % CACHE_LINE == 0:
                (row.origin + row.ahead + starts[0]).prefetch()
            runs = [
                (row.origin + start).load(DType.U8, length)
                for start in starts
                for _ in range(self.run // length)
            ]
            windows.append(
                (runs, (args.table("row", "indices") + plane * window + block + at).load(DType.U8, width))
            )

        def shuffled(further: int) -> Val:
            return reduce(or_, (lookup_bytes_or_zero(runs, indices + further) for runs, indices in windows))

        if not self.form.weighted:
            return shuffled(0)
        total = SplitWeightSum(self._fixed(args).start, width // 4, self.form.weight_parts)
        for pair in range(self.form.count or 0):
            taps = shuffled(2 * pair * self.source.pixels.step)
            for part in range(self.form.weight_parts):
                weights = args.table("row", "weights") + plane * (pair * self.form.weight_parts + part)
                total.add(part, taps, (weights + block + at).load(DType.U8, width))
        return total.value


@record()
class _Windows(Routine):
    """Starts by [group, window], and indices by [window, output]. The windows share out a group's pixels."""

    pixels: BytePixels
    output_bytes: int
    run: int
    windows: int

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        lanes: Val,
        last_start: Val,
        starts: Pointer,
        indices: Pointer,
        plane: Val,
    ) -> None:
        channels, outputs = self.pixels.channels, self.run // self.output_bytes
        share = self.pixels.in_window(outputs, self.windows)
        if self.windows > 1:
            indices.fill(_ZERO, plane * self.windows)
        with (
            b.loop(0, plane / self.run, name="group") as group,
            b.loop(0, self.windows, name="window") as window,
        ):
            end = (group * outputs + (outputs + channels - 1)) / channels
            first = (group * outputs / channels + window * share).at_most(end - 1)
            stop, low = (first + share).at_most(end), Variable(last_start)
            with b.loop(first, stop, name="slot") as slot:
                low.value = low.value.at_most(self._byte(rows, slot, lanes) + self.pixels.lowest)
            starts.set_word(group * self.windows + window, low.value)
            with b.loop(first, stop, name="slot") as slot:
                index = self._byte(rows, slot, lanes) - low.value
                for channel in range(channels):
                    output = slot * channels + channel
                    with b.when((output & -outputs).eq(group * outputs)):
                        place = indices + window * plane + output * self.output_bytes
                        place.store(self._indices(index + channel * self.pixels.channel_step))

    def _byte(self, rows: TableRows, slot: Val, lanes: Val) -> Val:
        return rows.in_slot(slot, lanes).first * self.pixels.step

    def _indices(self, first: Val) -> Val:
        if self.output_bytes == 1:
            return first.to(DType.U8)
        return (first * 0x10001 + (self.pixels.step << 16 | _ZERO * 0x1000100)).to(DType.I32)


@record()
class _PairWeights(Routine):
    """[pair of taps, part, output, 2]."""

    channels: int
    pairs: int
    weight_parts: int

    def emit(
        self, b: Builder, rows: TableRows, lanes: Val, weights: Pointer, plane: Val, buffer: Pointer
    ) -> None:
        weights.clear(plane * (self.pairs * self.weight_parts))
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            for k, weight in rows.in_slot(slot, lanes).dense(buffer):
                place = weights + slot * (4 * self.channels) + (k & 1) * 2
                for number, part in enumerate(split_weight(weight, self.weight_parts)):
                    for channel in range(self.channels):
                        (place + ((k >> 1) * self.weight_parts + number) * plane + 4 * channel).store(part)
