"""The separable skeleton on a GPU: a thread blends the taps of its outputs, one pass inside another.

for y, wy in taps of the last pass:
    for x, wx in taps of the first pass:        each lane has its own
        inner += wx * source[y, x]
    total += wy * inner
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from resample_ir.backends.llvm.core.builder import Builder, Val
from resample_ir.backends.llvm.kernel.accumulators import Accumulator
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.kernel.sources import SourceReader
from resample_ir.backends.llvm.kernel.taps import fixed_point_of
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.backends.ptx.taps import PassTable, Share
from resample_ir.backends.ptx.teams import Team
from resample_ir.backends.ptx.variant import GpuSeparableForm, Pass
from resample_ir.ir.loops.program import reads_own_position

At: TypeAlias = Mapping[Role, Val]  # a position on the row, and on each outer axis
Fetch: TypeAlias = Callable[[RowLoops, At], Bundle]

_OWN_POSITION = "own"  # stands among the roles for the output's position, counted over the passes so far


def position(outer: Sequence[Val], x: Val) -> dict[Role, Val]:
    return {"x": x, **dict(enumerate(outer))}


def outer_of(at: At) -> list[Val]:
    return [value for role, value in at.items() if isinstance(role, int)]


class Resampler:
    def __init__(self, b: Builder, args: Arguments, source: GpuSeparableForm, team: Team | None) -> None:
        self._b, self._args, self.source, self._team = b, args, source, team
        self.tables = {x.role: PassTable.of(b, args, x, source.dtype) for x in source.passes}

    def read(self, loops: RowLoops, at: At, c: Val) -> Bundle:
        """What the nest's program gets at a position."""
        return self.result(self.blended(loops, self.source.passes, at, self.source_values(c)))

    def result(self, blend: Bundle) -> Bundle:
        return SourceReader(self._args, self.source).result(blend)

    def source_values(self, c: Val) -> Fetch:
        def fetch(loops: RowLoops, at: At) -> Bundle:
            reader = SourceReader(self._args, self.source, own_position=at.get(_OWN_POSITION))
            return reader.values(loops, outer_of(at), at["x"], c)

        return fetch

    def blended(self, loops: RowLoops, passes: Sequence[Pass], at: At, fetch: Fetch) -> Bundle:
        """The result of `passes` over what `fetch` gives."""
        if not passes:
            return fetch(loops, at)
        if passes[-1].role != "x":
            return self._last_pass(loops, passes, at, fetch, 1, 0)
        alone, lanes = replace(loops, lanes=1), loops.lanes
        blends = [self._last_pass(alone, passes, at, fetch, lanes, lane) for lane in range(lanes)]
        return [self._b.joined(channel) for channel in zip(*blends, strict=True)]

    def _last_pass(
        self, loops: RowLoops, passes: Sequence[Pass], at: At, fetch: Fetch, lanes: int, lane: int
    ) -> Bundle:
        *earlier, last = passes
        if reads_own_position(self.source.program):
            place = (at[last.role] + lane) * self._args("own_place", last.role)
            at = {**at, _OWN_POSITION: place + at.get(_OWN_POSITION, 0)}
        fixed = fixed_point_of(self._args, last.name, last.taps, self.source.dtype)
        total = Accumulator.of(loops, self.source, fixed, unrolled=bool(last.taps.count))

        def add_taps() -> None:
            for source, weight in self.tables[last.role].taps(at[last.role], lanes, lane, self._share(last)):
                total.add(self.blended(loops, earlier, {**at, last.role: source}, fetch), weight)

        if self._team and last == self.source.passes[-1]:
            self._team.combine(total, add_taps)
        else:
            add_taps()
        return total.result()

    def _share(self, along: Pass) -> Share | None:
        if self._team is None:
            return None
        sharers = self._args(along.name, "sharers")
        return Share(self._team.rank >> self._args(along.name, "rank_shift") & sharers - 1, sharers)
