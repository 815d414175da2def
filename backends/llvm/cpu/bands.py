"""Resampling a *band* of rows of u8 in fixed point: as many rows as a register has 32-bit lanes.

The band is turned, so that each lane is a row. All lanes then share their taps, and the innermost loop is
nothing but multiply-adds. That costs the same at any ratio, and its table is only the weights.

    for each 16 bytes of the rows:    pairs[x / 2, c] = source[rows, x, c], source[rows, x + 1, c]
    for each output x:                sums[x, c] = the sum over k of pairs[first[x] + k, c] . weights[x, k]
    for each 16 bytes of the sums:    ring[rows, x, c] = sums[x, c]
"""

from collections.abc import Sequence

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.core.isa import lookup_bytes, packed_bytes, transposed
from resample_ir.backends.llvm.kernel.accumulators import Fixed
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import SplitWeightSum, split_weight
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm
from resample_ir.backends.llvm.plan.packing import Packer
from resample_ir.backends.llvm.plan.routines import Routine
from resample_ir.backends.llvm.plan.rows import TableRows
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.late.maths import divided_up, least
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType
from resample_ir.support.records import record

_RUN = 16  # the bytes of a row that are turned at once, either way
_QUAD = 4  # the outputs that are summed and packed together


def describe_band(
    packer: Packer, schedule: Schedule, source: CpuSeparableForm, table: NativeTable, target: Target
) -> None:
    assert source.pixels and source.row and packer.nest.resampling
    pixels, parts, lengths = source.pixels, source.row.weight_parts, packer.nest.resampling.lengths
    recorder, column = packer.recorder, 4 * target.lanes * pixels.channels  # of a pair, or of a quad of sums
    steps, outputs = table.reach // 2 + 1, table.size + (_QUAD - 1)
    offsets, weights = recorder.keep(outputs * 8), recorder.keep(size := outputs * steps * (4 * parts))
    _BandTable(parts).call(recorder, table.at, steps, column, offsets, weights, size, table.row_buffer())
    windows, longest = table.spans(schedule.lanes, schedule.tile, lengths[schedule.row])
    packer.set(windows=windows)
    packer.set(
        "band",
        pairs=packer.reserve((longest // 2 + steps + _RUN) * column),
        sums=packer.reserve((least(schedule.tile, table.size) // _QUAD + _QUAD) * column),
        offsets=offsets,
        weights=weights,
        steps=steps,
        shift=table.shift,
        last_start=pixels.last_start(lengths[schedule.row], _RUN),
        last_row=lengths[schedule.outer[-1]] - 1,
        lines=divided_up(table.extent * (pixels.step * target.lanes * _QUAD), table.size * CACHE_LINE),
    )


class Band:
    def __init__(self, b: Builder, args: Arguments, source: CpuSeparableForm, scratch: Pointer) -> None:
        assert source.pixels and source.row
        self.b, self.args, self.pixels, self.parts = b, args, source.pixels, source.row.weight_parts
        self.height, self.size = b.target.lanes, 4 * b.target.lanes  # of a register, in lanes and in bytes
        self.pairs, self.sums = scratch + args("band", "pairs"), scratch + args("band", "sums")

    def resample(
        self, rows: Sequence[Pointer], window: tuple[Val, Val], first: Val, stop: Val, ring: Pointer
    ) -> None:
        """From the `window` of each of `rows`, to the outputs from `first` up to `stop`, in the rows of `ring`."""
        b, channels, start = self.b, self.pixels.channels, window[0] & -2
        pairs = self.pairs + -start * (channels * self.size // 2)
        self._turn(rows, start, window[1], pairs)
        with b.loop(0, stop - first + (_QUAD - 1) >> 2, name="quad") as quad:
            self._prefetch(rows[0] + start * self.pixels.step, quad)
            for number, packed in enumerate(self._quad(pairs, first + quad * _QUAD)):
                (self.sums + quad * (channels * self.size) + number * self.size).store(packed)
        self._turn_back((stop - first) * channels, ring)

    def _turn(self, rows: Sequence[Pointer], start: Val, stop: Val, pairs: Pointer) -> None:
        b, pixels, quads = self.b, self.pixels, _QUAD // self.pixels.step
        # Each 32 bits get one channel of four pixels, in an order that leaves pairs in the even and the odd bytes.
        order = [
            (_QUAD * quad + x) * pixels.step + channel * pixels.channel_step
            for quad in range(quads)
            for channel in range(pixels.channels)
            for x in (0, 2, 1, 3)
        ]
        indices = b.constants(
            DType.U8, [(order + [0] * _RUN)[n % _RUN] - pixels.lowest for n in range(self.size)]
        )
        with b.loop(start, stop, _QUAD * quads, "x") as x:
            wanted = x * pixels.step + pixels.lowest
            at = wanted.at_most(self.args("band", "last_start"))
            moved = indices + (wanted - at).to(DType.U8)
            loaded = ([(row + at).load(DType.U8, _RUN) for row in rows[n::4]] for n in range(4))
            words = transposed([lookup_bytes(runs, moved).bits_as(DType.F32) for runs in loaded])
            for number, word in enumerate(words[: quads * pixels.channels]):
                quad, channel = divmod(number, pixels.channels)
                halves = word.bits_as(DType.U16)
                for odd, pair in enumerate((halves & 255, halves >> 8)):
                    place = ((2 * quad + odd) * pixels.channels + channel) * self.size
                    (pairs + x * (pixels.channels * self.size // 2) + place).store(pair)

    def _prefetch(self, origin: Pointer, quad: Val) -> None:
        """A share of the next band, so that memory works while the sums do."""
        lines, pitch = self.args("band", "lines"), self.args("source0", "ahead")
        row = origin + ((quad & self.height - 1) + self.height) * pitch
        for line in self.b.each(lines):
            (row + ((quad >> self.height.bit_length() - 1) * lines + line) * CACHE_LINE).prefetch()

    def _quad(self, pairs: Pointer, x: Val) -> list[Val]:
        """The bytes of four outputs, as a register for each four of them: [row, byte]."""
        b, args, channels, steps = self.b, self.args, self.pixels.channels, self.args("band", "steps")
        fixed, results = Fixed(args("band", "shift")), []
        together = next(n for n in (4, 2, 1) if n * channels * self.parts <= b.target.registers - 4)
        for first in range(0, _QUAD, together):
            outputs = [x + n for n in range(first, first + together)]
            sources = [pairs + args.table("band", "offsets").word(j) for j in outputs]
            totals = [
                [SplitWeightSum(fixed.start, self.height, self.parts) for _ in range(channels)]
                for _ in outputs
            ]
            for k in b.each_of_some(steps):
                for j, source, sums in zip(outputs, sources, totals, strict=True):
                    weights = args.table("band", "weights") + (j * steps + k) * (4 * self.parts)
                    for channel, total in enumerate(sums):
                        taps = (source + k * (channels * self.size) + channel * self.size).load(
                            DType.I32, self.height
                        )
                        for part in range(self.parts):
                            total.add(part, taps, (weights + 4 * part).load(DType.I32).splat(self.height))
            results += [
                total.value >> fixed.shift.to(DType.I32).splat(self.height)
                for sums in totals
                for total in sums
            ]
        by_row = [
            start + 4 * n + row for start in range(0, self.size, _RUN) for row in range(4) for n in range(4)
        ]
        return [packed_bytes(results[n : n + 4]).shuffle(by_row) for n in range(0, len(results), 4)]

    def _turn_back(self, count: Val, ring: Pointer) -> None:
        with self.b.loop(0, count, _RUN, "byte") as at:
            words = [
                (self.sums + at * self.height + n * self.size).load(DType.F32, self.height) for n in range(4)
            ]
            for number, runs in enumerate(transposed(words)):
                for row in range(0, self.height, 4):
                    place = ring + self.args("ring", "row_bytes") * (row + number) + at
                    place.store(runs.shuffle(range(row, row + 4)))


@record()
class _BandTable(Routine):
    """Each output's first pair, and its weights by [output, pair, part, 2]. The last output is repeated."""

    weight_parts: int

    def emit(
        self, b: Builder, rows: TableRows, steps: Val, column: Val, offsets: Pointer, weights: Pointer, size: Val,
        buffer: Pointer,
    ) -> None:  # fmt: skip
        weights.clear(size)
        with b.loop(0, rows.size + (_QUAD - 1), name="j") as j:
            row = rows[j.at_most(rows.size - 1)]
            offsets.set_word(j, (row.first >> 1) * column)
            for k, weight in row.dense(buffer):
                tap = k + (row.first & 1)
                place = weights + ((j * steps + (tap >> 1)) * (4 * self.weight_parts) + (tap & 1) * 2)
                for number, part in enumerate(split_weight(weight, self.weight_parts)):
                    (place + 4 * number).store(part)
