"""Reading what a separable kernel resamples, on any target."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator
from resample_ir.backends.llvm.kernel.rows import Bundle, Row, RowLoops
from resample_ir.backends.llvm.kernel.variant import SeparableForm
from resample_ir.support.records import record


@record()
class SourceReader:
    args: Arguments
    source: SeparableForm
    rows_ahead: Val | None = None  # how many rows on to prefetch
    own_position: Val | None = None  # for a program that reads it

    def rows(self, loops: RowLoops, outer: Sequence[Val]) -> list[Row]:
        rows = [self.args.row(loops, f"source{i}", x, outer) for i, x in enumerate(self.source.loads)]
        return [
            replace(row, ahead=row.ahead and self.rows_ahead and row.ahead * self.rows_ahead) for row in rows
        ]

    def values(self, loops: RowLoops, outer: Sequence[Val], x: Val, c: Val) -> Bundle:
        """The source's program. For an argmax, the values are followed by their positions."""
        loads = [partial(row.load, x) for row in self.rows(loops, outer)]
        program = Evaluator(loops, self.source.program, loads, own_position=self.own_position)
        values = [cast(v, self.source.dtype) for v in program.result(c)]
        return (
            values + [self._positions(loops, outer, x)] * loops.bundle
            if self.source.tracks_positions
            else values
        )

    def result(self, blended: Bundle) -> Bundle:
        """What the nest's program gets of a blend: for an argmax, the maxima and then their positions."""
        if not self.source.tracks_positions:
            return blended
        half = len(blended) // 2
        return [*blended[:half], *(bits.bits_as(self.source.positions) for bits in blended[half:])]

    def _positions(self, loops: RowLoops, outer: Sequence[Val], x: Val) -> Val:
        """Of a vector of the source, counted over the resampled axes."""
        dtype = self.source.positions
        lanes = loops.b.constants(dtype, [0] * loops.lanes if loops.across_channels else range(loops.lanes))
        position = (lanes + x.to(dtype)) * self.args("place", "x").to(dtype)
        for axis, at in enumerate(outer):
            position += (at * self.args("place", axis)).to(dtype)
        return position.bits_as(self.source.dtype)
