"""Pixel shuffles: trading blocks of pixels for channels."""

from resample_ir.frontend.common.pooling import shuffled
from resample_ir.frontend.onnx.node import Converter, OnnxNode, require_shape
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.views import Slice, element_count
from resample_ir.ir.types import Shape

_CHANNEL_FIRST = {"DCR": False, "CRD": True}  # whether a channel's blocks lie side by side in depth


def _in_factors(emit: Emitter, x: Value, axis: int, factors: Shape) -> Value:
    """`x` with one length respelled as the product that it equals: only then is a split of it a view."""
    length = element_count(factors)
    return x if length == x.shape[axis] else emit.add(Slice(axis, length), x)


def _depth_to_space(emit: Emitter, node: OnnxNode) -> Value:
    block, channel_first = node.positive("blocksize"), node.choice("mode", _CHANNEL_FIRST)
    x = node.operand(0)
    require_shape(emit, "input", x, [None] * 4)
    n, depth, h, w = x.shape
    emit.require(equal(depth % block**2, 0), f"{depth} channels do not make blocks of {block} x {block}")
    c = depth // block**2
    factors = (c, block, block) if channel_first else (block, block, c)
    perm = (0, 1, 4, 2, 5, 3) if channel_first else (0, 3, 4, 1, 5, 2)
    x = _in_factors(emit, x, 1, factors)
    return shuffled(emit, x, (n, *factors, h, w), perm, (n, c, h * block, w * block))


def _space_to_depth(emit: Emitter, node: OnnxNode) -> Value:
    block, channel_first = node.positive("blocksize"), node.choice("mode", _CHANNEL_FIRST)
    x = node.operand(0)
    require_shape(emit, "input", x, [None] * 4)
    n, c, height, width = x.shape
    divisible = equal(height % block, 0) & equal(width % block, 0)
    emit.require(divisible, f"{height} x {width} pixels do not make blocks of {block} x {block}")
    h, w = height // block, width // block
    perm = (0, 1, 3, 5, 2, 4) if channel_first else (0, 3, 5, 1, 2, 4)
    x = _in_factors(emit, _in_factors(emit, x, 2, (h, block)), 3, (w, block))
    return shuffled(emit, x, (n, c, h, block, w, block), perm, (n, c * block**2, h, w))


CONVERTERS: dict[str, Converter] = {"DepthToSpace": _depth_to_space, "SpaceToDepth": _space_to_depth}
