"""Resampling a flat row of floats. One load fetches all the channels of a tap, at any ratio."""

from resample_ir.backends.llvm.core.builder import Val, Variable
from resample_ir.backends.llvm.cpu.filter_tables import dense_weights, first_offsets
from resample_ir.backends.llvm.cpu.row_filters import Packed, RowFilter, SourceRow, offsets_at
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, RowLoops
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.loops.program import is_whole


class Pixels(RowFilter):
    """Each output weighs the same number of consecutive positions, which may run on into cleared padding.

    With 8 lanes and three channels, where `r0 g0 b0 .` is one load, of tap `k` of output 0:

    for k in taps:
        totals[0] += (r0 g0 b0 . r4 g4 b4 .) * (w0 w0 w0 w0 w4 w4 w4 w4)
        totals[1] += (r1 g1 b1 . r5 g5 b5 .) * (w1 w1 w1 w1 w5 w5 w5 w5)        and so on, up to totals[3]
    shuffle the totals into  r0 g0 b0 r1 g1 b1 r2 g2 | b2 r3 ...
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        taps = self.form.count or table.reach
        return {
            "offsets": first_offsets(table, source.step, source.stride),
            "weights": dense_weights(table, self.dtype, taps, source.step, self.lanes),
            "taps": taps,
        }

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        b, dtype, lanes, channels = loops.b, self.dtype, self.lanes, loops.bundle
        # A pixel of three takes four lanes. Vector `n` has the outputs `n`, `n + width` and so on, so that
        # its weights need not cross 128 bits.
        width, taps = 2 if channels == 2 else 4, self.form.count or args("row", "taps")

        def read(c: Val) -> Bundle:
            offsets = offsets_at(args.table("row", "offsets") + x.nominal * 8, lanes)
            totals = [Variable(b.constant(dtype, -0.0, lanes)) for _ in range(width)]
            for k in b.each_of_some(taps):
                place = (x.nominal * taps + k * lanes) * dtype.itemsize
                weights = (args.table("row", "weights") + place).load(dtype, lanes)
                tap = row.addresses(0, c)[0] + k * (channels * dtype.itemsize)
                for n, total in enumerate(totals):
                    pixels = b.joined([(tap + offset).load(dtype, width) for offset in offsets[n::width]])
                    weight = weights.shuffle(lane - lane % width + n for lane in range(lanes))
                    if not is_whole(self.source.program):  # a NaN beside the taps must not reach the sum
                        pixels = weight.ne(0).select(pixels, 0)
                    total.value = b.multiply_add(pixels, weight, total.value)
            sums = b.joined([total.value for total in totals])
            order = [j % width * lanes + j - j % width + n for j in range(lanes) for n in range(channels)]
            return [sums.shuffle(order[start : start + lanes]) for start in range(0, len(order), lanes)]

        return read
