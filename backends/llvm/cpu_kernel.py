"""The loops of a CPU kernel. With nothing to resample they are the map, reduce and scatter skeletons."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.arguments import Arguments, Key
from resample_ir.backends.llvm.builder import Builder, Val
from resample_ir.backends.llvm.isa import finish_stores
from resample_ir.backends.llvm.programs import Evaluator
from resample_ir.backends.llvm.rows import Row, Walk
from resample_ir.backends.llvm.sampled import ImageReader
from resample_ir.backends.llvm.separable import ResampledRow, Resampler
from resample_ir.backends.llvm.streaming import Stream
from resample_ir.backends.llvm.task import Task
from resample_ir.backends.llvm.variant import Variant
from resample_ir.ir.nest import Scattered, varying_steps
from resample_ir.ir.schedule import Channels
from resample_ir.ir.target import Target
from resample_ir.ir.types import DType

KERNEL_NAME = "kernel"
KERNEL_PARAMETERS = {
    "arguments": None,
    "buffers": None,
    "scratch": None,
    "first": DType.I64,
    "last": DType.I64,
}


def emit_kernel(variant: Variant, target: Target) -> tuple[Any, tuple[Key, ...]]:
    """A module whose one function runs the tasks from `first` up to `last`, and its arguments' layout."""
    module = ir.Module(KERNEL_NAME)
    b = Builder(module, KERNEL_NAME, KERNEL_PARAMETERS, target)
    block, buffers, scratch, first, last = b.parameters
    args = Arguments(b, block, buffers)
    depth = None if variant.channels is Channels.UNROLLED else args("extent", "c")
    refusal = args.buffer("refusal", written=True)
    walk = Walk(b, variant.lanes, variant.channels is Channels.VECTOR, variant.bundle, depth, refusal)
    with b.loop(first, last, name="task") as number:
        task = Task(b, args, variant.outer_axes, number)
        resampler = variant.source and Resampler.of(task, walk, variant.source, scratch)
        with b.loop(task.y_start, task.y_stop, name="y") as y:
            outer = [*task.planes, y]
            resampled = resampler.row(outer) if resampler else None
            output = task.row(walk, "store", variant.store, outer)
            stream = Stream(task, output, y, scratch) if variant.stream else None
            _emit_row(variant, task, stream.row if stream else output, outer, resampled)
            if stream:
                stream.flush()
    if variant.stream:
        finish_stores(b)
    b.finish()
    return module, args.keys


def _emit_row(
    variant: Variant, task: Task, output: Row, outer: Sequence[Val], resampled: ResampledRow | None
) -> None:
    walk = output.walk
    inputs = [task.row(walk, f"load{i}", pattern, outer) for i, pattern in enumerate(variant.loads)]
    with walk.positions(task.x_start, task.x_stop) as x:
        loads = [partial(row.load, x.actual) for row in inputs]
        images = [
            ImageReader(task, walk, f"image{i}", image, outer, x.actual).sampled
            for i, image in enumerate(variant.images)
        ]
        values = Evaluator(walk, variant.program, loads, resampled(x) if resampled else None, images)
        values.share(varying_steps(variant.program, variant.loads), variant.positions)
        _store(variant, task.args, output, x.actual, values)


def _store(variant: Variant, args: Arguments, output: Row, x: Val, values: Evaluator) -> None:
    walk, last = output.walk, variant.program[-1]
    zero = walk.b.constant(DType.I64, 0)
    if isinstance(last.action, Scattered):
        (value,), (position,) = (values.result(zero, step) for step in last.operands)
        offsets = position.at_least(0).at_most(args("scatter", "length") - 1) * args("scatter", "stride")
        for lane, address in enumerate(output.lanes(output.addresses(x, zero)[0])):
            (address + offsets.lane(lane)).store(value.lane(lane))
    elif variant.stores_channels:
        with walk.channels() as c:
            output.store(x, c.actual, values.result(c.actual))
    elif walk.across_channels:  # every lane holds the one reduced value
        output.addresses(x, zero)[0].store(values.result(zero)[0].lane(0))
    else:
        output.store(x, zero, values.result(zero)[:1])
