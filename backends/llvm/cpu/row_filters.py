"""The strategies for resampling along a row. Each packs its own table and emits its reader.

Each class shows what it emits for one vector of outputs. A name that ends in `[:]` has a value for each lane.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from resample_ir.backends.llvm.core.builder import Pointer, Val, Variable
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.core.isa import lookup
from resample_ir.backends.llvm.cpu.filter_tables import LaneByLane, dense_weights, first_offsets
from resample_ir.backends.llvm.kernel.accumulators import Accumulator, Fixed
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.gathers import gather_bundles
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row, RowLoops
from resample_ir.backends.llvm.kernel.taps import AxisTaps, blend, fixed_point_of
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.backends.llvm.plan.taps import pack_taps
from resample_ir.ir.late.maths import divided_up, least, pick
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

Packed: TypeAlias = dict[str, int]


class SourceRow(NamedTuple):
    length: int
    stride: int  # in the memory that the filter reads
    step: int  # the positions in each of the row's vectors
    target: Target


class RowFilter(ABC):
    """A vector of outputs is a *block*; tables are laid out block by block, in the order they are read."""

    def __init__(self, source: CpuSeparableForm) -> None:
        assert source.row
        self.source = source
        self.form, self.dtype, self.run, self.lanes = source.row, source.dtype, source.run or 0, source.block

    @abstractmethod
    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        """The arguments that the emitted code reads."""

    @abstractmethod
    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        """The outputs at `x`, from the source `row`. Reads may run past a buffer's end, into padding."""

    def _block(self, x: Position) -> Val:
        return x.nominal >> self.lanes.bit_length() - 1

    def _load(self, row: Row, x: Val, c: Val) -> Bundle:
        return self._pixels(row.loops, row.load(x, c), c)

    def _pixels(self, loops: RowLoops, loaded: Bundle, c: Val) -> Bundle:
        if self.source.in_place:
            loaded = Evaluator(loops, self.source.program, [lambda _: loaded]).result(c)
        return [cast(vector, self.dtype) for vector in loaded]

    def _fixed(self, args: Arguments) -> Fixed:
        return Fixed(args("row", "shift"), self.form.narrowing)


class FlatByteFilter(RowFilter):
    """It reads flat bytes in place, and can give the vectors of a bundle one by one."""

    @abstractmethod
    def vector(self, args: Arguments, row: Row, x: Position, number: int) -> Val: ...

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        return lambda c: self._pixels(loops, [self.vector(args, row, x, n) for n in range(loops.bundle)], c)


class Broadcast(RowFilter):
    """The lanes are channels of one output `x`, so they share its taps.

    for k in taps:  total[:] += weights[x, k] * row[indices[x, k], :]
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        return pack_taps(table, self.form, self.dtype)

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        axis = AxisTaps(loops.b, args, "row", self.form, self.dtype, x.actual)
        return lambda c: blend(loops, self.source, [axis], lambda taps: self._load(row, taps[0].source, c))


class _PerLane(RowFilter):
    """Every lane has taps of its own: a vector of indices and one of weights for each tap of a block."""

    def _by_tap(
        self, table: NativeTable, step: int, index: DType, stride: int, starts: int | None
    ) -> tuple[int, Packed]:
        taps, recorder = self.form.count or table.taps, table.recorder
        entries = table.slots(step) * taps
        indices, weights = (
            recorder.keep(entries * index.itemsize),
            recorder.keep(entries * self.dtype.itemsize),
        )
        routine = LaneByLane(self.dtype, index, self.lanes, has_starts=starts is not None)
        routine.call(
            recorder, table.at, step, taps, stride, 0 if starts is None else starts, indices, weights
        )
        return indices, {"weights": weights, "taps": taps, "shift": table.shift}

    def _combined(
        self, loops: RowLoops, args: Arguments, x: Position, read: Callable[[Val], Bundle]
    ) -> Bundle:
        """`read` gives the pixels of the tap at a place in the table."""
        count = self.form.count or args("row", "taps")
        fixed = fixed_point_of(args, "row", self.form, self.dtype)
        total = Accumulator.of(loops, self.source, fixed, unrolled=bool(self.form.count))
        for k in loops.b.each(count):
            place = x.nominal * count + k * self.lanes
            weights = args.table("row", "weights") + place * self.dtype.itemsize
            total.add(read(place), weights.load(self.dtype, self.lanes) if self.form.weighted else None)
        return total.result()


class Permute(_PerLane):
    """All the taps of a block lie in `run` elements, which are loaded once.

    registers = row[starts[block] : starts[block] + run]
    for k in taps:  total[:] += weights[block, k, :] * shuffle(registers, indices[block, k, :])
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        # A source that is read in place has no padding to read into.
        starts, _ = table.spans(
            source.step, self.lanes, source.length, self.run if self.source.in_place else 1
        )
        indices, packed = self._by_tap(table, source.step, DType.I32, 1, starts)
        return packed | {"starts": starts, "indices": indices}

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        width = loops.b.target.lanes
        registers = replace(row, loops=replace(loops, lanes=width))
        start = (args.table("row", "starts") + self._block(x) * 16).load(DType.I64)

        def read(c: Val) -> Bundle:
            runs = list(
                zip(*(self._load(registers, start + n, c) for n in range(0, self.run, width)), strict=True)
            )

            def shuffled(place: Val) -> Bundle:
                indices = (args.table("row", "indices") + place * 4).load(DType.I32, self.lanes)
                return [lookup(run, indices) for run in runs]

            return self._combined(loops, args, x, shuffled)

        return read


class LaneLoads(_PerLane):
    """Strategy `gather`, which takes any table.

    for k in taps:
        for each lane:  pixels[lane] = row[offsets[block, k, lane]]
        total[:] += weights[block, k, :] * pixels[:]
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        offsets, packed = self._by_tap(table, source.step, DType.I64, source.stride, None)
        span = (
            table.extent * abs(source.stride) // (table.slots(source.step) // self.lanes)
        )  # of a block, on average
        lines = least(span // CACHE_LINE + 1, packed["taps"] * self.lanes)
        return packed | {
            "offsets": offsets,
            "lines": lines,
            "spacing": span // lines * pick(source.stride < 0, -1, 1),
        }

    def _prefetch(self, args: Arguments, row: Row, x: Position, c: Val) -> None:
        """The processor cannot follow loads that go back and forth, tap after tap."""
        if row.ahead is not None:
            place = x.nominal * (self.form.count or args("row", "taps"))
            first = row.ahead + (args.table("row", "offsets") + place * 8).load(DType.I64)
            for line in row.loops.b.each(args("row", "lines")):
                for address in row.addresses(0, c)[: None if self.source.channel_step is None else 1]:
                    (address + first + line * args("row", "spacing")).prefetch()

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        def gathered(c: Val, place: Val) -> Bundle:
            offsets = offsets_at(args.table("row", "offsets") + place * 8, self.lanes)
            lanes = [[address + offset for offset in offsets] for address in row.addresses(0, c)]
            (loaded,) = gather_bundles(lanes, row.pattern.dtype, [0], self.source.channel_step)
            return self._pixels(loops, loaded, c)

        def read(c: Val) -> Bundle:
            self._prefetch(args, row, x, c)
            return self._combined(loops, args, x, partial(gathered, c))

        return read


class Dot(RowFilter):
    """Each output has `run` lanes to itself, which step through its taps and are then added up.

    for k in steps:
        for each output j:  sums[j] += weights[block, k, j] * the `run` elements at row[first[j] + k * run]
    total[j] = the sum of the lanes of sums[j]          for all j at once, by adding even lanes to odd ones
    """

    def pack(self, table: NativeTable, source: SourceRow) -> Packed:
        steps = divided_up(table.reach, self.run)
        weights = dense_weights(table, self.dtype, steps, source.step, self.lanes, self.run)
        return {
            "offsets": first_offsets(table, source.step, self.dtype.itemsize),
            "weights": weights,
            "steps": steps,
        }

    def reader(self, loops: RowLoops, args: Arguments, row: Row, x: Position) -> Reader:
        b, dtype, run, lanes = loops.b, self.dtype, self.run, self.lanes
        steps, run_bytes, together = args("row", "steps"), run * dtype.itemsize, lanes // run

        def read(c: Val) -> Bundle:
            addresses, offsets = (
                row.addresses(0, c),
                offsets_at(args.table("row", "offsets") + x.nominal * 8, lanes),
            )
            sums = [[Variable(b.constant(dtype, 0, lanes)) for _ in range(run)] for _ in addresses]
            with b.loop(0, steps, name="k") as k:
                table = args.table("row", "weights") + (x.nominal * steps + k * lanes) * run_bytes
                for part in range(run):
                    weights = (table + part * lanes * dtype.itemsize).load(dtype, lanes)
                    starts = offsets[part * together : (part + 1) * together]
                    for address, parts in zip(addresses, sums, strict=True):
                        pixels = b.joined([(address + k * run_bytes + at).load(dtype, run) for at in starts])
                        pixels = weights.ne(0).select(
                            pixels, 0
                        )  # a NaN beside the taps must not reach the sum
                        parts[part].value = b.multiply_add(pixels, weights, parts[part].value)
            return [neighbours_added([x.value for x in parts]) for parts in sums]

        return read


def offsets_at(table: Pointer, count: int) -> list[Val]:
    return [(table + 8 * lane).load(DType.I64) for lane in range(count)]


def neighbours_added(vectors: list[Val]) -> Val:
    """One vector of the sums of each `len(vectors)` consecutive lanes."""
    end = 2 * (vectors[0].lanes or 0)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(range(0, end, 2), b) + a.shuffle(range(1, end, 2), b) for a, b in pairs]
    return vectors[0]
