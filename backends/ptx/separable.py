"""The separable skeleton on a GPU.

With few taps a thread blends all that its outputs need, one axis inside another. With many, a block
*stages* the result of all passes but the last in shared memory, so that the work is a sum of the tap
counts and not their product. It does so a chunk at a time, and so no filter is too wide.
"""

from collections.abc import Mapping
from dataclasses import replace

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val
from resample_ir.backends.llvm.kernel.accumulators import Accumulator
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.rows import Bundle, RowLoops
from resample_ir.backends.llvm.kernel.sources import SourceReader
from resample_ir.backends.llvm.kernel.taps import AxisTaps, blend, fixed_point_of
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.backends.ptx.threads import Thread, barrier
from resample_ir.backends.ptx.variant import GpuSeparableForm, Pass
from resample_ir.ir.loops.schedule import GPU_STRIP, GPU_TILE

_SHARED_SPACE = 3


class Resampler:
    def __init__(self, args: Arguments, loops: RowLoops, source: GpuSeparableForm, thread: Thread) -> None:
        self.b, self.args, self.loops, self.source, self.thread = loops.b, args, loops, source, thread
        self.reader = SourceReader(args, source)
        self.at: dict[Role, Val] = {"x": thread.x}
        self.at.update(enumerate(thread.outer))

    def read(self, c: Val) -> Bundle:
        loops, passes = self.loops, self.source.passes
        if self.source.staged:
            return self._staged(self.source.staged, c)
        if all(role != "x" for role, _ in passes):
            return self.reader.result(self._blended(loops, passes, self.at, c))
        # Each lane has taps of its own.
        alone = replace(loops, lanes=1)
        lanes = [
            self._blended(alone, passes, self.at | {"x": self.thread.x + n}, c) for n in range(loops.lanes)
        ]
        return self.reader.result([self.b.joined(channel) for channel in zip(*lanes, strict=True)])

    def _blended(self, loops: RowLoops, passes: tuple[Pass, ...], at: Mapping[Role, Val], c: Val) -> Bundle:
        if not passes:
            return self.reader.values(loops, [at[axis] for axis in range(len(self.thread.outer))], at["x"], c)
        role, form = passes[-1]
        axis = AxisTaps(self.b, self.args, f"pass.{role}", form, self.source.dtype, at[role])
        return blend(
            loops,
            self.source,
            [axis],
            lambda taps: self._blended(loops, passes[:-1], {**at, role: taps[0].source}, c),
        )

    def _staged(self, last: Pass, c: Val) -> Bundle:
        b, args, role, dtype = self.b, self.args, last.role, self.source.dtype
        chunk, reach = args("staged", "chunk"), args("staged", "reach")
        start, stop = _pair(args.table("staged", "windows"), self.thread.tile[role])
        first, end = _pair(args.table("staged", "bounds"), self.at[role])
        weights = args.table("staged", "weights") + (self.at[role] * reach - first) * dtype.itemsize
        fixed = fixed_point_of(args, "staged", last.taps, dtype)
        total = Accumulator.of(self.loops, self.source, fixed, unrolled=False)
        with b.loop(start, stop, chunk, "chunk") as low:
            high, stride = (low + chunk).at_most(stop), GPU_TILE if role == "x" else GPU_STRIP
            with b.loop(low + self.thread.within[role], high, stride, "fill") as position:
                blended = self._blended(self.loops, self.source.passes, self.at | {role: position}, c)
                for cell, value in zip(self._cells(role, position - low), blended, strict=True):
                    cell.store(value)
            barrier(b)
            with b.loop(first.at_least(low), end.at_most(high), name="tap") as position:
                weight = (weights + position * dtype.itemsize).load(dtype)
                with b.when(weight.ne(0)):  # a NaN between the taps must not reach the result
                    pixels = [cell.load(dtype, 1) for cell in self._cells(role, position - low)]
                    total.add(pixels, weight if last.taps.weighted else None)
            barrier(b)
        return total.result()

    def _cells(self, role: Role, position: Val) -> list[Pointer]:
        """Each channel's, at a position in the chunk. A warp's cells are neighbours either way."""
        chunk, within = self.args("staged", "chunk"), self.thread.within
        if role == "x":
            cell, cells = within[len(self.thread.outer) - 1] * chunk + position, chunk * GPU_STRIP
        else:
            cell, cells = position * GPU_TILE + within["x"], chunk * GPU_TILE
        shared, size = _shared_memory(self.b), self.source.dtype.itemsize
        return [shared + (cells * channel + cell) * size for channel in range(self.loops.bundle)]


def _pair(table: Pointer, number: Val) -> tuple[Val, Val]:
    entry = table + number * (2 * number.dtype.itemsize)
    return entry.load(number.dtype), (entry + number.dtype.itemsize).load(number.dtype)


def _shared_memory(b: Builder) -> Pointer:
    """The block's, whose size is given at the launch."""
    module = b.function.module
    if "staged" not in module.globals:
        ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), 0), "staged", _SHARED_SPACE).align = 16
    return Pointer(b, b.ir.addrspacecast(module.globals["staged"], POINTER))
