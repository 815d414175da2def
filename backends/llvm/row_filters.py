"""The strategies for resampling along a buffered row. Each packs its own table and emits its reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from resample_ir.backends.llvm.accumulators import Accumulator, rounded
from resample_ir.backends.llvm.arguments import Arguments
from resample_ir.backends.llvm.builder import Pointer, Val, Variable
from resample_ir.backends.llvm.isa import lookup, multiply_add_pairs
from resample_ir.backends.llvm.programs import Reader
from resample_ir.backends.llvm.rows import Bundle, Position, Row, Walk
from resample_ir.backends.llvm.taps import AxisTaps, blend, pack_taps
from resample_ir.backends.llvm.variant import Source
from resample_ir.ir.schedule import Strategy
from resample_ir.ir.tables import TapTable
from resample_ir.ir.types import Array, DType

Packed: TypeAlias = dict[str, Array | int]


class RowFilter(ABC):
    """A vector of outputs is a *block*; tables are laid out block by block, in the order they are read."""

    def __init__(self, source: Source, lanes: int) -> None:
        assert source.row
        self.source = source
        self.form, self.dtype, self.run, self.lanes = source.row, source.dtype, source.run or 0, lanes

    @staticmethod
    def of(source: Source, lanes: int) -> "RowFilter":
        assert source.strategy
        return _STRATEGIES[source.strategy](source, lanes)

    @abstractmethod
    def pack(self, table: TapTable) -> Packed:
        """The arguments that the emitted code reads."""

    @abstractmethod
    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        """The outputs at `x`, from the source `row`. Reads may run past its end, into padding."""

    def _run_start(self, args: Arguments, x: Position) -> Val:
        """The byte offset of the run that the block at `x` shuffles."""
        block = x.nominal >> self.lanes.bit_length() - 1
        return (args.table("row", "starts") + block * 8).load(DType.I64)

    def _shift(self, args: Arguments) -> Val | None:
        return args("row", "shift").to(self.dtype) if self.form.weighted and not self.dtype.is_float else None


class _Broadcast(RowFilter):
    def pack(self, table: TapTable) -> Packed:
        return pack_taps(table, self.form, self.dtype)

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        axis = AxisTaps(walk.b, args, "row", self.form, self.dtype, x.actual)
        return lambda c: blend(walk, self.source, [axis], lambda taps: row.load(taps[0].source, c))


class _PerLane(RowFilter):
    """Every lane has taps of its own: a vector of indices and one of weights for each tap of a block."""

    def _by_tap(self, table: TapTable) -> tuple[Array, Packed]:
        taps, blocks = self.form.count or table.taps, table.blocks(self.lanes)
        indices, weights = (array[blocks].swapaxes(1, 2) for array in table.padded(taps))
        return indices, {"weights": weights.astype(self.dtype.numpy), "taps": taps, "shift": table.shift}

    def _taps(self, walk: Walk, args: Arguments, x: Position) -> Iterator[tuple[Val, Val | None]]:
        """Each tap's place in the table, and its weights. Iterating emits the loop."""
        count = self.form.count or args("row", "taps")

        def tap(k: Val) -> tuple[Val, Val | None]:
            place = x.nominal * count + k * self.lanes
            weights = args.table("row", "weights") + place * self.dtype.itemsize
            return place, weights.load(self.dtype, self.lanes) if self.form.weighted else None

        if isinstance(count, int):
            yield from (tap(walk.b.constant(DType.I64, k)) for k in range(count))
        else:
            with walk.b.loop(0, count, name="k") as k:
                yield tap(k)


class _Permute(_PerLane):
    def pack(self, table: TapTable) -> Packed:
        indices, packed = self._by_tap(table)
        starts = indices.min(axis=(1, 2))
        return packed | {"starts": starts * 4, "indices": (indices - starts[:, None, None]).astype(np.int32)}

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        width = walk.b.target.lanes
        start = self._run_start(args, x)

        def read(c: Val) -> Bundle:
            runs = [
                [(address + start + 4 * lane).load(self.dtype, width) for lane in range(0, self.run, width)]
                for address in row.addresses(0, c)
            ]
            total = Accumulator.of(walk, self.source, self._shift(args))
            for place, weights in self._taps(walk, args, x):
                indices = (args.table("row", "indices") + place * 4).load(DType.I32, self.lanes)
                total.add([lookup(run, indices) for run in runs], weights)
            return total.result()

        return read


class _Pairs(RowFilter):
    def pack(self, table: TapTable) -> Packed:
        pairs, blocks = -(-table.taps // 2), table.blocks(self.lanes)
        indices, weights = (
            x[blocks].reshape(-1, self.lanes, pairs, 2).swapaxes(1, 2) for x in table.padded(2 * pairs)
        )
        starts = indices.min(axis=(1, 2, 3), keepdims=True)
        entries = np.stack([indices - starts, weights], axis=2).astype(np.int16)
        return {"starts": starts * 4, "entries": entries, "pairs": pairs, "shift": table.shift}

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        b, lanes, pairs = walk.b, self.lanes, args("row", "pairs")
        start = self._run_start(args, x)

        def read(c: Val) -> Bundle:
            runs = [
                [
                    (at + start + 4 * n).load(DType.I32, 2 * lanes).to(DType.I16)
                    for n in range(0, self.run, 2 * lanes)
                ]
                for at in row.addresses(0, c)
            ]
            totals = [Variable(b.constant(DType.I32, 0, lanes)) for _ in runs]
            with b.loop(0, pairs, name="k") as k:
                entry = args.table("row", "entries") + (x.nominal * pairs + k * lanes) * 8
                indices, weights = ((entry + at).load(DType.I16, 2 * lanes) for at in (0, 4 * lanes))
                for total, words in zip(totals, runs, strict=True):
                    total.value += multiply_add_pairs(words, indices, weights)
            return [rounded(total.value, self._shift(args)) for total in totals]

        return read


class _Gather(_PerLane):
    def pack(self, table: TapTable) -> Packed:
        indices, packed = self._by_tap(table)
        return packed | {"offsets": indices.astype(np.int64) * self.dtype.itemsize}

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        def read(c: Val) -> Bundle:
            addresses, total = row.addresses(0, c), Accumulator.of(walk, self.source, self._shift(args))
            for place, weights in self._taps(walk, args, x):
                offsets = _offsets(args.table("row", "offsets") + place * 8, self.lanes)
                lanes = ([(address + offset).load(self.dtype) for offset in offsets] for address in addresses)
                total.add([walk.b.vector(scalars) for scalars in lanes], weights)
            return total.result()

        return read


class _Dot(RowFilter):
    """Each output has `run` lanes to itself, which step through its taps and are then added up."""

    def pack(self, table: TapTable) -> Packed:
        steps, blocks = -(-table.reach // self.run), table.blocks(self.lanes)
        width = steps * self.run
        slots = table.indices - table.first[:, None] + width * np.arange(len(table))[:, None]
        dense = np.bincount(slots.ravel(), table.weights.ravel(), len(table) * width)
        weights = dense.reshape(-1, steps, self.run)[blocks].swapaxes(1, 2).astype(self.dtype.numpy)
        offsets = table.first[blocks] * self.dtype.itemsize
        return {"offsets": offsets, "weights": weights, "steps": steps, "shift": table.shift}

    def reader(self, walk: Walk, args: Arguments, row: Row, x: Position) -> Reader:
        b, dtype, run, lanes = walk.b, self.dtype, self.run, self.lanes
        steps, run_bytes, together = args("row", "steps"), run * dtype.itemsize, lanes // run

        def read(c: Val) -> Bundle:
            addresses, offsets = (
                row.addresses(0, c),
                _offsets(args.table("row", "offsets") + x.nominal * 8, lanes),
            )
            sums = [[Variable(b.constant(dtype, 0, lanes)) for _ in range(run)] for _ in addresses]
            with b.loop(0, steps, name="k") as k:
                table = args.table("row", "weights") + (x.nominal * steps + k * lanes) * run_bytes
                for part in range(run):
                    weights = (table + part * lanes * dtype.itemsize).load(dtype, lanes)
                    starts = offsets[part * together : (part + 1) * together]
                    for address, partial in zip(addresses, sums, strict=True):
                        pixels = b.joined([(address + k * run_bytes + at).load(dtype, run) for at in starts])
                        if dtype.is_float:  # a NaN beside the taps must not reach the sum
                            pixels = weights.ne(0).select(pixels, 0)
                        partial[part].value = b.multiply_add(pixels, weights, partial[part].value)
            return [
                rounded(_neighbours_added([x.value for x in partial]), self._shift(args)) for partial in sums
            ]

        return read


def _offsets(table: Pointer, count: int) -> list[Val]:
    return [(table + 8 * lane).load(DType.I64) for lane in range(count)]


def _neighbours_added(vectors: list[Val]) -> Val:
    """One vector of the sums of each `len(vectors)` consecutive lanes."""
    end = 2 * (vectors[0].lanes or 0)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(range(0, end, 2), b) + a.shuffle(range(1, end, 2), b) for a, b in pairs]
    return vectors[0]


_STRATEGIES: dict[Strategy, type[RowFilter]] = {
    Strategy.BROADCAST: _Broadcast,
    Strategy.PERMUTE: _Permute,
    Strategy.PAIRS: _Pairs,
    Strategy.GATHER: _Gather,
    Strategy.DOT: _Dot,
}
