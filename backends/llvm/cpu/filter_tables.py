"""The routines that lay a table out for the row filters, in the order in which those read it.

A *slot* is an output, or its repeat in the vector that steps back. A *block* is a row filter's vector of
slots. Each routine takes the `lanes` of the row's own vectors, which may be several blocks.
"""

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.kernel.byte_blend import split_weight
from resample_ir.backends.llvm.plan.routines import Routine
from resample_ir.backends.llvm.plan.rows import TableRows
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.late.maths import Int
from resample_ir.ir.types import DType
from resample_ir.support.records import record


def _place_in_runs(slot: Val, k: Val, steps: Val, block: int, run: int) -> Val:
    """Of a slot's element `k`, in [block of slots, step, slot, run]. Both counts are powers of two."""
    return ((slot & -block) * steps + (slot & block - 1)) * run + (k & -run) * block + (k & run - 1)


@record()
class LaneByLane(Routine):
    """[block, tap, slot], of weights and of where to read: `position * stride`, less the block's start."""

    dtype: DType
    index: DType
    block: int
    has_starts: bool

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        lanes: Val,
        taps: Val,
        stride: Val,
        starts: Pointer,
        indices: Pointer,
        weights: Pointer,
    ) -> None:
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            start = starts.word((slot >> self.block.bit_length() - 1) * 2) if self.has_starts else 0
            for k, position, weight in rows.in_slot(slot, lanes).padded(taps, self.dtype.is_float):
                entry = _place_in_runs(slot, k, taps, self.block, 1)
                (indices + entry * self.index.itemsize).store((position * stride - start).to(self.index))
                (weights + entry * self.dtype.itemsize).store(weight.to(self.dtype))


def dense_weights(table: NativeTable, dtype: DType, steps: Int, step: int, block: int, run: int = 1) -> int:
    """[block of slots, step, slot, run]: each slot's weights from its first position, `run` to a step."""
    size = table.slots(step) * steps * (run * dtype.itemsize)
    weights: int = table.recorder.keep(size)
    _Dense(dtype, block, run).call(table.recorder, table.at, step, steps, weights, size, table.row_buffer())
    return weights


@record()
class _Dense(Routine):
    dtype: DType
    block: int
    run: int

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        lanes: Val,
        steps: Val,
        weights: Pointer,
        size: Val,
        buffer: Pointer,
    ) -> None:
        weights.clear(size)
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            for k, weight in rows.in_slot(slot, lanes).dense(buffer):
                entry = _place_in_runs(slot, k, steps, self.block, self.run)
                (weights + entry * self.dtype.itemsize).store(weight.to(self.dtype))


def first_offsets(table: NativeTable, step: int, stride: int) -> int:
    offsets: int = table.recorder.keep(table.slots(step) * 8)
    _FirstOffsets().call(table.recorder, table.at, step, stride, offsets)
    return offsets


@record()
class _FirstOffsets(Routine):
    def emit(self, b: Builder, rows: TableRows, lanes: Val, stride: Val, offsets: Pointer) -> None:
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            offsets.set_word(slot, rows.in_slot(slot, lanes).first * stride)


@record()
class QuadIndices(Routine):
    """For each slot, where its first four bytes lie from the start of its `group`."""

    group: int

    def emit(self, b: Builder, rows: TableRows, lanes: Val, starts: Pointer, indices: Pointer) -> None:
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            first = rows.in_slot(slot, lanes).first - starts.word((slot >> self.group.bit_length() - 1) * 2)
            (indices + slot * 4).store(first.to(DType.I32) * 0x01010101 + 0x03020100)


@record()
class QuadWeights(Routine):
    """Quads by [block, step, slot, run]. Each vector of them is [part, even or odd byte, lane, 2]."""

    block: int
    run: int
    weight_parts: int

    def emit(
        self,
        b: Builder,
        rows: TableRows,
        lanes: Val,
        steps: Val,
        weights: Pointer,
        size: Val,
        buffer: Pointer,
    ) -> None:
        block = self.block
        weights.clear(size)
        with b.loop(0, rows.slots(lanes), name="slot") as slot:
            for k, weight in rows.in_slot(slot, lanes).dense(buffer):
                quad = _place_in_runs(slot, k >> 2, steps, block, self.run)
                vector, lane = (quad & -block) * (8 * self.weight_parts), (quad & block - 1) * 4
                place = weights + (vector + lane + (k & 1) * (4 * block) + (k & 2))
                for number, weight_part in enumerate(split_weight(weight, self.weight_parts)):
                    (place + number * 8 * block).store(weight_part)


@record()
class RowsAhead(Routine):
    """For each output row, how many rows on the source is prefetched, to be about `distance` rows ahead."""

    def emit(self, b: Builder, rows: TableRows, length: Val, distance: Val, ahead: Pointer) -> None:
        outputs = (distance * rows.size + (length - 1)) / length
        planes = outputs / rows.size
        with b.loop(0, rows.size, name="j") as j:
            later = j + outputs - planes * rows.size
            wraps = (later >= rows.size).to(DType.I64)
            shrinking = (
                (planes + wraps) * length + rows.firsts.word(later - wraps * rows.size) - rows.firsts.word(j)
            )
            ahead.set_word(j, (length > rows.size).select(shrinking, distance + 1))
