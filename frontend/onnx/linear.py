"""Linear algebra on small matrices, and the convolutions that are blurs."""

from resample_ir.frontend.common import blurs, matrices
from resample_ir.frontend.onnx.node import Converter, OnnxNode, require_shape, spatial_axes
from resample_ir.frontend.onnx.pools import sliding_windows
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.types import fixed


def _conv(emit: Emitter, node: OnnxNode) -> Value:
    spatial_axes(node.operand(0))
    groups, weight = node.attribute("group"), node.operand("W")
    factors = blurs.filter_factors(emit, weight, groups)
    windows = sliding_windows(emit, node, weight.type.sizes[2:], crops=False)
    require_shape(emit, "W", weight, [groups, 1, *(window.taps for window in windows)])
    strides, dilations = [fixed(w.stride) for w in windows], [fixed(w.dilation) for w in windows]
    bias, pads = node.operand("B") if node.has("B") else None, [(w.before, w.after) for w in windows]
    return blurs.blur(emit, node.operand(0), factors, bias, groups, strides, dilations, pads)


CONVERTERS: dict[str, Converter] = {
    "Conv": _conv,
    "Det": lambda emit, node: matrices.determinant(emit, *node.operands()),
    "MatMul": lambda emit, node: matrices.matmul(emit, *node.operands()),
}
