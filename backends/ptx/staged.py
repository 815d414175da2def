"""The staged skeleton: a block keeps the result of all passes but the last in shared memory.

The work is then a sum of the tap counts and not their product, and outputs share the taps that they have
in common. A block has `strip` rows of `tile` outputs.

    row_first                                       row_last
    for y in the source rows that it reads:         for y in its rows, x in the source columns that it reads:
        stage[y, x] = first passes at (y, x)            stage[y, x] = first passes at (y, x), in packed loads
    barrier                                         barrier
    for y in its rows:                              for y in its rows:
        result[y, x] = taps of y over stage[:, x]       result[y, x] = taps of x over stage[y, :]
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.backends.ptx.separable import At, Resampler, outer_of, position
from resample_ir.backends.ptx.threads import barrier, divided_out, item_steps, shared_memory, special
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.loops.grid import BLOCK_THREADS
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS


class StagedBlock:
    def __init__(self, args: Arguments, loops: RowLoops, variant: GpuVariant, block: Val) -> None:
        assert variant.source and variant.source.staged_lanes
        b = self._b = loops.b
        self._args, self._loops, self._source, self._y = args, loops, variant.source, variant.strip_axis
        self._resampler, self._last = Resampler(b, args, variant.source, None), variant.source.passes[-1]
        self._filling = replace(loops, lanes=variant.source.staged_lanes)
        steps, y = position(*item_steps(args, variant, block)), self._y
        sizes: dict[Role, Val] = {y: args("strip"), "x": args("tile")}
        self._corner = steps | {role: steps[role] * size for role, size in sizes.items()}
        self._ends = {
            role: (self._corner[role] + n).at_most(args("extent", role)) for role, n in sizes.items()
        }
        size = b.index.itemsize
        window = args.table("stage", "windows") + steps[self._last.role] * (2 * size)
        start, self._stop = ((replace(window, alignment=2 * size) + n * size).load(b.index) for n in (0, 1))
        # What the stage's first cell holds.
        self._origin = self._corner | {
            self._last.role: start & -self._filling.lanes if self._is_row_last else start
        }
        thread, bits = special(b, "tid.x"), args("stage", "row_bits")
        self._x = self._corner["x"] + (thread & (b.integer(1) << bits) - 1) * loops.lanes
        self._first_row, self._row_step = thread >> bits, b.integer(BLOCK_THREADS) >> bits

    @property
    def _is_row_last(self) -> bool:
        return self._last.role == "x"

    def emit(self, store: Callable[[Sequence[Val], Val, Reader], None]) -> None:
        """`store(outer, x, resampled)` emits the nest's program at one position."""
        b, y, is_inside = self._b, self._y, self._x < self._ends["x"]
        self._copy_long_tables()
        if self._is_row_last:
            self._fill_source_columns()
        else:
            with (
                b.when(is_inside),
                b.loop(self._origin[y] + self._first_row, self._stop, self._row_step, "fill") as row,
            ):
                self._fill(self._corner | {y: row, "x": self._x})
        barrier(b)
        with (
            b.when(is_inside),
            b.loop(self._corner[y] + self._first_row, self._ends[y], self._row_step, "y") as row,
        ):
            at: At = {**self._corner, y: row, "x": self._x}
            blend = self._resampler.blended(self._loops, [self._last], at, self._staged_values)
            store(outer_of(at), self._x, lambda c: self._resampler.result(blend))

    def _copy_long_tables(self) -> None:
        """Read from memory as a loop goes, each group of their taps would be a wait of its own."""
        tables, first_passes = self._resampler.tables, self._source.passes[:-1]
        copied = [x for x in self._source.passes if x.role in self._ends and not x.taps.count]
        for along in copied:
            first, end = self._corner[along.role], self._ends[along.role]
            tables[along.role] = tables[along.role].in_shared_memory(
                self._args, along.name, first, end - first
            )
        if any(x in first_passes for x in copied):
            barrier(self._b)

    def _fill_source_columns(self) -> None:
        b, y, thread = self._b, self._y, special(self._b, "tid.x")
        vectors = (self._ends[y] - self._corner[y]) * self._args("count", "vector")
        with b.loop(thread, vectors, BLOCK_THREADS, "fill") as number:
            row, vector = divided_out(self._args, number, ["row", "vector"])
            x = self._origin["x"] + vector * self._filling.lanes
            with b.when(x < self._stop):
                self._fill(self._corner | {y: self._corner[y] + row, "x": x})

    def _fill(self, at: At) -> None:
        fetch = self._resampler.source_values(self._b.integer(0))
        blend = self._resampler.blended(self._filling, self._source.passes[:-1], at, fetch)
        for cell, value in zip(self._cells(self._filling, at), blend, strict=True):
            cell.store(value)

    def _staged_values(self, loops: RowLoops, at: At) -> Bundle:
        return [cell.load(self._source.dtype, loops.lanes) for cell in self._cells(loops, at)]

    def _cells(self, loops: RowLoops, at: At) -> list[Pointer]:
        """One in each plane of the stage, which is [value of a blend, row, column]."""
        args, size = self._args, self._source.dtype.itemsize
        row, column = (at[role] - self._origin[role] for role in (self._y, "x"))
        offset, alignment = (row * args("stage", "columns") + column) * size, loops.lanes * size
        return [
            replace(
                shared_memory(self._b) + (args("stage", "plane_bytes") * plane + offset),
                alignment=min(alignment, WIDEST_GPU_ACCESS),
            )
            for plane in range(loops.bundle * (1 + self._source.tracks_positions))
        ]
