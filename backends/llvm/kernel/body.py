"""What every kernel does with a vector of a row, on any target: run the program, and store its value."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader
from resample_ir.backends.llvm.kernel.rows import Position, Row
from resample_ir.backends.llvm.kernel.sampled import ImageReader
from resample_ir.backends.llvm.kernel.scatters import emit_scatter
from resample_ir.backends.llvm.kernel.variant import Variant
from resample_ir.ir.loops.nest import Scattered, varying_steps
from resample_ir.ir.types import DType

KERNEL_NAME = "kernel"


class Body:
    def __init__(self, variant: Variant[Any], args: Arguments, output: Row, outer: Sequence[Val]) -> None:
        self.variant, self.args, self.output, self.outer, self.walk = (
            variant,
            args,
            output,
            outer,
            output.walk,
        )
        self.inputs = [args.row(self.walk, f"load{i}", x, outer) for i, x in enumerate(variant.loads)]

    def _argument(self, number: int, dtype: DType) -> Val:
        return self.args.number(dtype, "argument", number)

    def emit(self, position: Position, resampled: Reader | None) -> None:
        variant, walk, x = self.variant, self.walk, position.actual
        loads = [partial(row.load, x) for row in self.inputs]
        images = [
            ImageReader(self.args, walk, f"image{i}", image, self.outer, x).sampled
            for i, image in enumerate(variant.images)
        ]
        values = Evaluator(walk, variant.program, loads, resampled, images, self._argument)
        values.share(varying_steps(variant.program, variant.loads), variant.positions)
        zero, output = walk.b.integer(0), self.output
        if isinstance(variant.program[-1].action, Scattered):
            emit_scatter(self.args, output, position, values)
        elif variant.stores_channels:
            with walk.channels() as c:
                output.store(x, c.actual, values.result(c.actual))
        elif walk.across_channels:  # every lane holds the one reduced value
            output.addresses(x, zero)[0].store(values.result(zero)[0].lane(0))
        else:
            output.store(x, zero, values.result(zero)[:1])
