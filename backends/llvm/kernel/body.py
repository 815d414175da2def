"""What every kernel does with a vector of a row, on any target: run the program, and store its results."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader, Sampling
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, Row
from resample_ir.backends.llvm.kernel.sampled import ImageReader
from resample_ir.backends.llvm.kernel.scatters import emit_scatter
from resample_ir.backends.llvm.kernel.variant import Variant
from resample_ir.ir.loops.program import Scattered, varying_steps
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

    def without_prefetches(self) -> "Body":
        """For a second pass over the same inputs."""
        body = copy(self)
        body.inputs = [replace(row, ahead=None) for row in self.inputs]
        return body

    def images(self, x: Val) -> list[ImageReader]:
        forms = enumerate(self.variant.images)
        return [ImageReader(self.args, self.loops, f"image{i}", form, self.outer, x) for i, form in forms]

    def shared(self, x: Val, resampled: Reader | None, images: Sequence[Sampling]) -> Evaluator:
        """Emit what all channels have in common, which includes the coordinates that they sample at."""
        variant, loads = self.variant, [partial(row.load, x) for row in self.inputs]
        values = Evaluator(self.loops, variant.program, loads, resampled, images, self._argument)
        values.share(varying_steps(variant.program, variant.loads), variant.positions)
        return values

    def emit(self, position: Position, resampled: Reader | None, images: Sequence[Sampling] = ()) -> None:
        """`images` replace the plain way to sample."""
        variant, loops, x = self.variant, self.loops, position.actual
        values = self.shared(x, resampled, images or [image.sampled for image in self.images(x)])
        zero = loops.b.integer(0)

        def results(c: Val) -> Iterator[tuple[Row, Bundle]]:
            return zip(self.outputs, values.results(c, variant.results), strict=True)

        if isinstance(variant.program[-1].action, Scattered):
            emit_scatter(self.args, self.outputs[0], position, values)
        elif variant.weaves:
            first, channels = self.outputs[0], [bundle[0] for _, bundle in results(zero)]
            pixels = replace(loops, bundle=len(channels))
            replace(first, loops=pixels, pattern=first.pattern._replace(channel_step=1)).store(
                x, zero, channels
            )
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
