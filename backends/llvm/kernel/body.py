"""What every kernel does with a vector of a row, on any target: run the program, and store its results."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row
from resample_ir.backends.llvm.kernel.sampled import ImageReader
from resample_ir.backends.llvm.kernel.scatters import emit_scatter
from resample_ir.backends.llvm.kernel.variant import Variant
from resample_ir.ir.loops.nest import Scattered, varying_steps
from resample_ir.ir.types import DType

KERNEL_NAME = "kernel"


class Body:
    def __init__(
        self, variant: Variant[Any], args: Arguments, outputs: Sequence[Row], outer: Sequence[Val]
    ) -> None:
        self.variant, self.args, self.outputs, self.outer = variant, args, outputs, outer
        self.loops = outputs[0].loops
        self.inputs = [args.row(self.loops, f"load{i}", x, outer) for i, x in enumerate(variant.loads)]

    def _argument(self, number: int, dtype: DType) -> Val:
        return self.args.number(dtype, "argument", number)

    def emit(self, position: Position, resampled: Reader | None) -> None:
        variant, loops, x = self.variant, self.loops, position.actual
        loads = [partial(row.load, x) for row in self.inputs]
        images = [
            ImageReader(self.args, loops, f"image{i}", image, self.outer, x).sampled
            for i, image in enumerate(variant.images)
        ]
        values = Evaluator(loops, variant.program, loads, resampled, images, self._argument)
        values.share(varying_steps(variant.program, variant.loads), variant.positions)
        zero = loops.b.integer(0)

        def results(c: Val) -> Iterator[tuple[Row, Bundle]]:
            return zip(self.outputs, values.results(c, variant.results), strict=True)

        if isinstance(variant.program[-1].action, Scattered):
            emit_scatter(self.args, self.outputs[0], position, values)
        elif variant.stores_channels:
            with loops.channels() as c:
                for output, bundle in results(c.actual):
                    output.store(x, c.actual, bundle)
        elif loops.across_channels:  # every lane holds the one reduced value
            addresses = [output.addresses(x, zero)[0] for output in self.outputs]
            for address, (_, bundle) in zip(addresses, results(zero), strict=True):
                address.store(bundle[0].lane(0))
        else:
            for output, bundle in results(zero):
                output.store(x, zero, bundle[:1])
