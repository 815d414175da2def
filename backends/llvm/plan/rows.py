"""A tap table in memory, as routines read and write it. It has one *row* for each output.

A row's weights are a `run` of float64, `spacing` bytes apart, from its `entry`. They weigh consecutive
positions from its `first`, or those that a *listed* table has at the same places in a second array.
The weights that are zero are not taps. A row with no other has a run of one, and that counts as its tap.

    output      first   entry   run   taps          weights
    0           0       0       2     2             0.75 0.25           positions 0 and 1
    1           1       16      3     2             0.5  0    0.5       positions 1 and 3
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from resample_ir.backends.llvm.core.builder import Pointer, Val, Variable
from resample_ir.ir.types import DType

ROW_BYTES = 24
PADDING = 8  # each of the rows' fields is an array, with room for whole vectors of this many
_MOST_HALVINGS = 64  # far below the precision of a sum, and far above underflow


class TableAt(NamedTuple):
    """Where a table lies, in late numbers."""

    fields: Any
    size: Any
    weights: Any
    spacing: Any
    positions: Any = None

    @property
    def is_listed(self) -> bool:
        return self.positions is not None

    @property
    def words(self) -> tuple[Any, ...]:
        return self if self.is_listed else self[:-1]


class TableRows:
    """The same, inside a routine."""

    def __init__(self, words: Iterator[Val], is_listed: bool) -> None:
        self.firsts, self.size = next(words).as_pointer(), next(words)
        self.weights, self.spacing = next(words).as_pointer(), next(words)
        self.positions = next(words).as_pointer() if is_listed else None
        self.b, padded = self.size.builder, self.size + (PADDING - 1) & -PADDING
        self.entries, self.runs, self.counts = (self.firsts + padded * bytes for bytes in (8, 16, 20))

    def __getitem__(self, output: Val) -> "TableRow":
        run, count = (
            (field + output * 4).load(DType.I32).to(DType.I64) for field in (self.runs, self.counts)
        )
        return TableRow(
            self, self.firsts.word(output), self.entries.word(output), run, count.at_least(-count), count < 0
        )

    def __setitem__(self, output: Val, row: "TableRow") -> None:
        """The row's fields may be vectors."""
        (self.firsts + output * 8).store(row.first)
        (self.entries + output * 8).store(row.entry)
        (self.runs + output * 4).store(row.run.to(DType.I32))
        (self.counts + output * 4).store(row.is_outside.select(-row.taps, row.taps).to(DType.I32))

    def slots(self, lanes: Val) -> Val:
        """How many outputs whole vectors of `lanes` hold. That is a power of two, and at most the size."""
        return self.size + (lanes - 1) & -lanes

    def in_slot(self, slot: Val, lanes: Val) -> "TableRow":
        """The last vector steps back to end with the table, so its first slots repeat some outputs."""
        return self[(slot & -lanes).at_most(self.size - lanes) + (slot & lanes - 1)]


class TableRow(NamedTuple):
    table: TableRows
    first: Val  # the lowest position
    entry: Val
    run: Val
    taps: Val
    is_outside: Val  # whether the output takes the fill value instead

    def weight(self, k: Val) -> Pointer:
        return self.table.weights + (self.entry + k * self.table.spacing)

    def position(self, k: Val) -> Val:
        positions = self.table.positions
        return (
            self.first + k
            if positions is None
            else (positions + (self.entry + k * self.table.spacing)).word(0)
        )

    def last(self) -> Val:
        """The highest position."""
        if self.table.positions is None:
            return self.first + self.run - 1
        last = Variable(self.first)
        for position, _ in self.each_tap():
            last.value = last.value.at_least(position)
        return last.value

    def each_tap(self) -> Iterator[tuple[Val, Val]]:
        """Iterating emits the loop over the positions and their weights."""
        b = self.table.b
        with b.loop(0, self.run, name="k") as k:
            weight = self.weight(k).load(DType.F64)
            with b.when(weight.ne(0) | self.run.eq(1)):
                yield self.position(k), weight

    def padded(self, width: Val, shares: bool) -> Iterator[tuple[Val, Val, Val]]:
        """The same, with their numbers, for exactly `width` taps. The spare ones read the last position.

        A zero weight would turn inf into NaN, so where a kernel reads them as floats, each `shares` the
        last weight instead: a half, a quarter, and so on.
        """
        b, last = self.table.b, self.taps - 1
        number, position = Variable(b.integer(0)), Variable(self.first)
        weight = Variable(b.constant(DType.F64, 0))
        for position.value, weight.value in self.each_tap():
            if shares:
                weight.value *= (number.value.eq(last) & (self.taps < width)).select(
                    b.constant(DType.F64, 0.5), 1
                )
            yield number.value, position.value, weight.value
            number.value += 1
        with b.loop(self.taps, width, name="spare") as k:
            halves = (k < width - 1) & (k - last < _MOST_HALVINGS)
            weight.value *= halves.select(b.constant(DType.F64, 0.5), 1) if shares else 0
            yield k, position.value, weight.value

    def dense(self, buffer: Pointer) -> Iterator[tuple[Val, Val]]:
        """The weight of each position from the first, by its distance. `buffer` has room for them."""
        b = self.table.b
        if self.table.positions is None:
            with b.loop(0, self.run, name="k") as k:
                yield k, self.weight(k).load(DType.F64)
            return
        reach = self.last() - self.first + 1
        buffer.clear(reach * 8)
        for position, weight in self.each_tap():
            total = buffer + (position - self.first) * 8
            total.store(total.load(DType.F64) + weight)
        with b.loop(0, reach, name="k") as k:
            yield k, (buffer + k * 8).load(DType.F64)
