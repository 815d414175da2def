"""The loops of a CPU kernel. With nothing to resample they are the map, reduce and scatter skeletons.

for task in first .. last:                  a position on the outer axes, a strip of rows and a tile
    for y in its strip:
        prepare the source rows of y        if it resamples; `separable` has the five ways
        for x in its tile:                  in vectors; `located` makes this two loops
            compute what no channel changes, such as the coordinates to sample at
            for c in channels:              a loop, or unrolled, or across the lanes
                result[y, x, c] = program(loads, resampled values, samples)
        send the row past the caches        if it streams
"""

from dataclasses import replace
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder
from resample_ir.backends.llvm.core.isa import finish_stores
from resample_ir.backends.llvm.cpu.located import emit_located
from resample_ir.backends.llvm.cpu.separable import Resampler
from resample_ir.backends.llvm.cpu.streaming import Stream
from resample_ir.backends.llvm.cpu.task import Task
from resample_ir.backends.llvm.kernel.arguments import Arguments, Key
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME, Body
from resample_ir.backends.llvm.kernel.rows import RowLoops
from resample_ir.backends.llvm.kernel.variant import CpuVariant
from resample_ir.ir.loops.program import Scattered
from resample_ir.ir.loops.schedule import UNROLLED, Channels
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.types import DType

KERNEL_PARAMETERS = {
    "arguments": None,
    "buffers": None,
    "scratch": None,
    "first": DType.I64,
    "last": DType.I64,
}


def emit_kernel(variant: CpuVariant, target: Target) -> tuple[Any, tuple[Key, ...]]:
    """A module whose one function runs the tasks from `first` up to `last`, and its arguments' layout."""
    module = ir.Module(KERNEL_NAME)
    b = Builder(module, KERNEL_NAME, KERNEL_PARAMETERS, target)
    block, buffers, scratch, first, last = b.parameters
    args = Arguments(b, block, buffers)
    depth = None if variant.channels in UNROLLED else args("extent", "c")
    refusal = args.buffer("refusal", written=True)
    loops = RowLoops(b, variant.lanes, variant.channels is Channels.VECTOR, variant.bundle, depth, refusal)
    source_loops = replace(loops, flat=variant.channels is Channels.FLAT)
    loops = source_loops if _stays_flat(variant) else loops
    if isinstance(variant.program[-1].action, Scattered):
        first, last = first * args("chained"), last * args("chained")
    with b.loop(first, last, name="task") as number:
        task = Task(b, args, variant.outer_axes, number)
        resampler = variant.source and Resampler.of(task, source_loops, variant.source, scratch)
        with b.loop(task.y_start, task.y_stop, name="y") as y:
            outer = [*task.planes, y]
            resampled = resampler.row(outer, loops.flat) if resampler else None
            outputs = args.stored_rows(loops, variant.stores, outer)
            streams = [Stream(task, n, row, y, scratch) for n, row in enumerate(outputs) if variant.stream]
            body = Body(variant, args, [stream.row for stream in streams] or outputs, outer)
            if variant.locates:
                emit_located(task, body, scratch)
            else:
                with loops.positions(task.x_start, task.x_stop) as x:
                    body.emit(x, resampled(x) if resampled else None)
            for stream in streams:
                stream.flush()
    if variant.stream:
        finish_stores(b)
    b.finish()
    return module, args.keys


def _stays_flat(variant: CpuVariant) -> bool:
    """Whether the program can take flat pixels as they come, since it will store them so."""
    mixes_channels = variant.images or any(isinstance(step.action, Reduction) for step in variant.program)
    return not mixes_channels and all(store.interleaves(variant.bundle) for store in variant.stores)
