"""Row filters for tables that repeat, which therefore need no table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from resample_ir.backends.llvm.core.builder import Val, Variable, assign
from resample_ir.backends.llvm.core.integers import multiply_add_bytes, rounded_shift, saturated
from resample_ir.backends.llvm.cpu.row_filters import FlatByteFilter, Packed, RowFilter, SourceRow
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, RowLoops
from resample_ir.backends.llvm.kernel.taps import AxisTaps, Tap, blend
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.backends.llvm.plan.taps import pack_taps
from resample_ir.ir.tables.recipes import KEPT_SHIFT, Q11_BITS, Narrowing
from resample_ir.ir.types import DType


class Sliding(RowFilter):
    """Where every output has the taps of the one before, `period` further on, each tap is a shifted load.

    That leaves the vectors at the ends of the row, which meet padding. Another filter takes those.

    if all the vector's outputs x[:] are regular:
        for (sx, w) in the taps of the middle output:  total[:] += w * row[sx + (x[:] - middle) * period]
    otherwise:  total[:] = at_ends(row, x)
    """

    def __init__(self, source: CpuSeparableForm, at_ends: RowFilter) -> None:
        super().__init__(source)
        self.at_ends = at_ends

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        assert self.source.period
        start, stop = table.regular_outputs(self.source.period)
        taps = pack_taps(table.rows(table.size // 2, 1, 1), self.form, self.dtype)
        regular = {"regular_start": start, "regular_stop": stop, "middle": table.size // 2}
        return self.at_ends.pack(table, source) | regular | {f"regular_{name}": x for name, x in taps.items()}

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        b, period, size = loops.b, self.source.period or 0, row.pattern.dtype.itemsize
        start, stop, zero = args("row", "regular_start"), args("row", "regular_stop"), b.integer(0)
        is_regular = (x.actual - start).is_index_into((stop - start - (self.lanes - 1)).at_least(0))
        axis = AxisTaps(b, args, "row", self.form, self.dtype, zero, prefix="regular_")
        strided = replace(row, pattern=row.pattern._replace(step=period), ahead=None)

        def shifted(c: Val, taps: Sequence[Tap]) -> Bundle:
            return self._load(strided + (taps[0].source - args("row", "middle") * period) * size, x.actual, c)

        def slid(c: Val) -> Bundle:
            row.prefetch(row.addresses(x.actual * period, c))
            return blend(loops, self.source, [axis], partial(shifted, c))

        def read(c: Val) -> Bundle:
            results = [Variable(b.constant(self.dtype, 0, self.lanes)) for _ in row.addresses(0, c)]
            with b.branch(is_regular, likely=True) as (regular, at_an_end):
                with regular:
                    assign(results, slid(c))
                with at_an_end:
                    assign(results, self.at_ends.reader(loops, args, row, x)(c))
            return [result.value for result in results]

        return read


class Halve(FlatByteFilter):
    """Each output is the mean of two flat pixels of bytes, in fixed point."""

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        return {"first": table.first}

    def vector(self, args: Arguments, row: Row, x: Position, number: int) -> Val:
        b, lanes, channels = row.loops.b, self.lanes, row.loops.bundle
        source = replace(row, loops=replace(row.loops, lanes=2 * lanes), ahead=None if number else row.ahead)
        pixels = b.joined(source.load(args("row", "first") + x.actual * 2, b.integer(0)))
        outputs = (divmod(n, channels) for n in range(number * lanes, (number + 1) * lanes))
        pairs = pixels.shuffle((2 * j + tap) * channels + c for j, c in outputs for tap in (0, 1))
        sums = multiply_add_bytes(pairs, b.constant(DType.I8, 1, 2 * lanes))
        if self.form.narrowing is Narrowing.KEEP:
            return (sums << Q11_BITS - 1 - KEPT_SHIFT).bits_as(DType.U16)
        return saturated(rounded_shift(sums, 1), DType.U8)
