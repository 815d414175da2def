"""Copying an image into the layout that suits the kernel that reads it."""

import math
from collections.abc import Sequence

from resample_ir.ir.graph import Builder, Value
from resample_ir.ir.late.maths import surely
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sample import SampleBins
from resample_ir.ir.ops.views import Contiguous

CHANNELS_LAST = (0, 2, 3, 1)
_FEWEST_CHANNELS = 16
_PIXELS_PER_BIN = 16  # copying this many pixels costs what a bin of one sample saves


def pooled_across_channels(kernel: Kernel, operand_strides: Sequence[Strides]) -> int | None:
    """The operand, if any, whose regions a CPU pools sooner from a copy that has its channels last."""
    for node in kernel.body.nodes:
        if isinstance(node.op, SampleBins) and (image := node.operands[0]) in kernel.body.inputs:
            number, channels = kernel.body.inputs.index(image), image.type.sizes[1]
            pixels, bins = math.prod(image.type.sizes), math.prod(node.result.type.sizes)
            is_planar = operand_strides[number][1] != image.dtype.itemsize
            if surely(is_planar & (channels >= _FEWEST_CHANNELS) & (pixels <= bins * _PIXELS_PER_BIN)):
                return number
    return None


def channels_last(builder: Builder, image: Value) -> Value:
    body = Builder()
    copy = body.add(Contiguous(CHANNELS_LAST), body.input("0", image.type))
    return builder.add(Kernel(body.finish("body", [copy]), layout=CHANNELS_LAST), image)
