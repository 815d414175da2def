"""The converter of each ONNX op that has one."""

from resample_ir.frontend.onnx import (
    arithmetic,
    blocks,
    grids,
    indexing,
    linear,
    pieces,
    pools,
    powers,
    quantization,
    reductions,
    resize,
    shapes,
)
from resample_ir.frontend.onnx.node import Converter

CONVERTERS: dict[str, Converter] = {
    **arithmetic.CONVERTERS,
    **blocks.CONVERTERS,
    **grids.CONVERTERS,
    **indexing.CONVERTERS,
    **linear.CONVERTERS,
    **pieces.CONVERTERS,
    **pools.CONVERTERS,
    **powers.CONVERTERS,
    **quantization.CONVERTERS,
    **reductions.CONVERTERS,
    **resize.CONVERTERS,
    **shapes.CONVERTERS,
}
