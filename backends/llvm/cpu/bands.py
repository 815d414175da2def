"""Resampling a *band* of rows of u8 in fixed point: as many rows as a register has 32-bit lanes.

The band is turned, so that each lane is a row. All lanes then share their taps, and the innermost loop is
nothing but multiply-adds. That costs the same at any ratio, and its table is only the weights.

    for each 16 bytes of the rows:    pairs[x / 2, c] = source[rows, x, c], source[rows, x + 1, c]
    for each output x:                sums[x, c] = the sum over k of pairs[first[x] + k, c] . weights[x, k]
    for each 16 bytes of the sums:    ring[rows, x, c] = sums[x, c]

The high parts of long weights are taken four at a time, from *quads* of bytes that are kept beside the pairs.
"""

from collections.abc import Callable, Sequence

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.core.integers import multiply_add_bytes, multiply_add_pairs, packed_bytes
from resample_ir.backends.llvm.core.isa import lookup_bytes, transposed
from resample_ir.backends.llvm.kernel.accumulators import Fixed
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.byte_blend import split_weight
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
    recorder, column = packer.recorder, 4 * target.lanes * pixels.channels  # of a pair, or of a quad
    outputs, steps = table.size + (_QUAD - 1), (table.reach // 2 + 1, (table.reach + 2) // 4 + 1)
    firsts, size = recorder.keep(outputs * 8), outputs * sum(steps[:parts]) * 4
    weights = recorder.keep(size)
    _BandTable(parts).call(recorder, table.at, *steps, firsts, weights, size, table.row_buffer())
    windows, longest = table.spans(schedule.lanes, schedule.tile, lengths[schedule.row])
    packer.set(windows=windows)
    # Turning works in whole runs, and spare steps read on past the window. Sums are turned back in fours.
    packer.set(
        "band",
        pairs=packer.reserve((longest // 2 + steps[0] + _RUN) * column),
        quads=packer.reserve((longest // 4 + steps[1] + _RUN) * column * (parts - 1)),
        sums=packer.reserve((least(schedule.tile, table.size) // _QUAD + _QUAD) * column),
        firsts=firsts,
        weights=weights,
        pair_steps=steps[0],
        quad_steps=steps[1],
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
        self.scratch, self.sums = scratch, scratch + args("band", "sums")

    def resample(
        self, rows: Sequence[Pointer], window: tuple[Val, Val], first: Val, stop: Val, ring: Pointer
    ) -> None:
        """From the `window` of each of `rows`, to the outputs from `first` up to `stop` in `ring`."""
        b, channels, start = self.b, self.pixels.channels, window[0] & -_QUAD
        pairs, quads = (
            self.scratch + self.args("band", name) + -start * (channels * self.size // taps)
            for name, taps in (("pairs", 2), ("quads", 4))
        )
        self._turn(rows, start, window[1], pairs, quads)
        with b.loop(0, stop - first + (_QUAD - 1) >> 2, name="quad") as quad:
            self._prefetch(rows[0] + start * self.pixels.step, quad)
            for number, packed in enumerate(self._quad(pairs, quads, first + quad * _QUAD)):
                (self.sums + quad * (channels * self.size) + number * self.size).store(packed)
        self._turn_back((stop - first) * channels, ring)

    def _turn(self, rows: Sequence[Pointer], start: Val, stop: Val, pairs: Pointer, quads: Pointer) -> None:
        b, pixels, count = self.b, self.pixels, _QUAD // self.pixels.step  # the quads in a run
        # Each 32 bits get one channel of four pixels: a pair in the even bytes, and a pair in the odd ones.
        order = [
            (_QUAD * quad + x) * pixels.step + channel * pixels.channel_step
            for quad in range(count)
            for channel in range(pixels.channels)
            for x in (0, 2, 1, 3)
        ]
        indices = b.constants(
            DType.U8, [(order + [0] * _RUN)[n % _RUN] - pixels.lowest for n in range(self.size)]
        )
        with b.loop(start, stop, _QUAD * count, "x") as x:
            wanted = x * pixels.step + pixels.lowest
            at = wanted.at_most(self.args("band", "last_start"))
            moved = indices + (wanted - at).to(DType.U8)
            loaded = ([(row + at).load(DType.U8, _RUN) for row in rows[n::4]] for n in range(4))
            words = transposed([lookup_bytes(runs, moved).bits_as(DType.F32) for runs in loaded])
            for number, word in enumerate(words[: count * pixels.channels]):
                quad, channel = divmod(number, pixels.channels)
                if self.parts > 1:
                    (quads + x * (pixels.channels * self.size // 4) + number * self.size).store(word)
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

    def _quad(self, pairs: Pointer, quads: Pointer, x: Val) -> list[Val]:
        """The bytes of four outputs, as a register for each four of them: [row, byte]."""
        b, args, fixed = self.b, self.args, Fixed(self.args("band", "shift"))
        together = 4 if 4 * self.pixels.channels <= b.target.registers - 4 else 2
        pair_steps, quad_steps, results = args("band", "pair_steps"), args("band", "quad_steps"), []
        pitch = (pair_steps + quad_steps * (self.parts - 1)) * 4
        for first in range(0, _QUAD, together):
            outputs = [x + n for n in range(first, first + together)]
            firsts = [args.table("band", "firsts").word(j) for j in outputs]
            weights = [args.table("band", "weights") + j * pitch for j in outputs]
            starts = [fixed.start.splat(self.height)] * (together * self.pixels.channels)
            if self.parts > 1:
                zeros = [b.constant(DType.I16, 0, 2 * self.height)] * len(starts)
                taps = [
                    (quads + self._column(at >> 2), w + pair_steps * 4)
                    for at, w in zip(firsts, weights, strict=True)
                ]
                highs = self._sums(zeros, taps, quad_steps, multiply_add_bytes, DType.U8)
                ones = b.constant(DType.I16, 1, 2 * self.height)
                starts = [(multiply_add_pairs(high, ones) << 16) + fixed.start for high in highs]
            taps = [(pairs + self._column(at >> 1), w) for at, w in zip(firsts, weights, strict=True)]
            sums = self._sums(starts, taps, pair_steps, multiply_add_pairs, DType.I16)
            results += [total >> fixed.shift.to(DType.I32) for total in sums]
        by_row = [
            start + 4 * n + row for start in range(0, self.size, _RUN) for row in range(4) for n in range(4)
        ]
        return [packed_bytes(results[n : n + 4]).shuffle(by_row) for n in range(0, len(results), 4)]

    def _column(self, number: Val) -> Val:
        return number * (self.pixels.channels * self.size)

    def _sums(
        self, starts: list[Val], outputs: list[tuple[Pointer, Pointer]], steps: Val,
        multiply_add: Callable[[Val, Val], Val], dtype: DType,
    ) -> list[Val]:  # fmt: skip
        """For each channel of each output, which is given by its first column and its weights."""
        totals, channels = [Variable(start) for start in starts], self.pixels.channels
        for k in self.b.each_of_some(steps):
            for number, total in enumerate(totals):
                columns, weights = outputs[number // channels]
                taps = (columns + self._column(k) + number % channels * self.size).load(
                    DType.I32, self.height
                )
                weight = (weights + k * 4).load(DType.I32).splat(self.height)
                total.value += multiply_add(taps.bits_as(dtype), weight.bits_as(dtype))
        return [total.value for total in totals]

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
    """Each output's first position, and its weights as they meet the pairs, and then the quads.

    The last output is repeated, to fill its own quad.
    """

    weight_parts: int

    def emit(
        self, b: Builder, rows: TableRows, pair_steps: Val, quad_steps: Val, firsts: Pointer,
        weights: Pointer, size: Val, buffer: Pointer,
    ) -> None:  # fmt: skip
        weights.clear(size)
        with b.loop(0, rows.size + (_QUAD - 1), name="j") as j:
            row, own = (
                rows[j.at_most(rows.size - 1)],
                weights + j * (pair_steps + quad_steps * (self.weight_parts - 1)) * 4,
            )
            firsts.set_word(j, row.first)
            for k, weight in row.dense(buffer):
                low, *high = split_weight(weight, self.weight_parts)
                (own + (k + (row.first & 1)) * 2).store(low)
                if high:  # the middle two bytes of a quad have changed places
                    tap = k + (row.first & 3)
                    (own + pair_steps * 4 + ((tap & -4) + (tap & 1) * 2 + (tap >> 1 & 1))).store(
                        high[0].to(DType.I8)
                    )
