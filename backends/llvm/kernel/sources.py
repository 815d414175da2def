"""Reading what a separable kernel resamples, on any target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator
from resample_ir.backends.llvm.kernel.rows import Bundle, Row, Walk
from resample_ir.backends.llvm.kernel.variant import Source


@dataclass(frozen=True)
class SourceReader:
    args: Arguments
    source: Source
    rows_ahead: Val | None = None  # how many rows on to prefetch

    def rows(self, walk: Walk, outer: Sequence[Val]) -> list[Row]:
        rows = [self.args.row(walk, f"source{i}", x, outer) for i, x in enumerate(self.source.loads)]
        return [
            replace(row, ahead=row.ahead and self.rows_ahead and row.ahead * self.rows_ahead) for row in rows
        ]

    def values(self, walk: Walk, outer: Sequence[Val], x: Val, c: Val, as_stored: bool = False) -> Bundle:
        """The source's program. For an argmax, the values are followed by their positions."""
        loads = [
            partial(row.load_as_stored if as_stored and row.is_interleaved else row.load, x)
            for row in self.rows(walk, outer)
        ]
        values = [cast(v, self.source.dtype) for v in Evaluator(walk, self.source.program, loads).result(c)]
        return values + [self._positions(walk, outer, x)] * walk.bundle if self.source.placed else values

    def result(self, blended: Bundle) -> Bundle:
        """What the nest's program gets of a blend: for an argmax, the maxima and then their positions."""
        if not self.source.placed:
            return blended
        half = len(blended) // 2
        return [*blended[:half], *(bits.bits_as(self.source.positions) for bits in blended[half:])]

    def _positions(self, walk: Walk, outer: Sequence[Val], x: Val) -> Val:
        """Of a vector of the source, counted over the resampled axes."""
        dtype = self.source.positions
        lanes = walk.b.constants(dtype, [0] * walk.lanes if walk.across_channels else range(walk.lanes))
        position = (lanes + x.to(dtype)) * self.args("place", "x").to(dtype)
        for axis, at in enumerate(outer):
            position += (at * self.args("place", axis)).to(dtype)
        return position.bits_as(self.source.dtype)
