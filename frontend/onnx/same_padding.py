"""A Conv that onnxruntime is to run, with SAME padding that it would let go negative."""

from collections.abc import Sequence
from copy import deepcopy

from onnx import NodeProto

from resample_ir.frontend.onnx.operators import full_name
from resample_ir.frontend.onnx.pools import same_pads
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.piecewise import Pad

_MOST_LEFT_OVER = 2  # onnxruntime shifts the windows only if they leave more pixels over


def padded_beforehand(
    emit: Emitter, node: NodeProto, operands: Sequence[Value]
) -> tuple[NodeProto, tuple[Value, ...]]:
    """The node and its operands. Where onnxruntime would shift the windows, it gets no padding to do."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    mode = attributes["auto_pad"].s if "auto_pad" in attributes else b""
    if (
        full_name(node) != "Conv"
        or mode not in (b"SAME_UPPER", b"SAME_LOWER")
        or any(x.is_opaque for x in operands)
    ):
        return node, tuple(operands)
    x, weight, *bias = operands
    kernel = weight.shape[2:]
    strides, dilations = (
        attributes[name].ints if name in attributes else [1] * len(kernel)
        for name in ("strides", "dilations")
    )
    if not len(strides) == len(dilations) == len(kernel) == x.rank - 2 or min(strides, default=0) < 1:
        return node, tuple(operands)  # inference will word the refusal
    spans = [dilation * (taps - 1) + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    windows = [(span, stride) for span, stride in zip(spans, strides, strict=True) if isinstance(span, int)]
    if len(windows) < len(kernel) or all(stride - span <= _MOST_LEFT_OVER for span, stride in windows):
        return node, tuple(operands)
    for axis, (span, stride) in enumerate(windows, 2):
        pads = same_pads(x.shape[axis], span, stride, mode == b"SAME_LOWER", crops=False)
        x = emit.add(Pad(axis, *pads), x) if span > 1 and pads != (0, 0) else x
    valid = deepcopy(node)
    next(attribute for attribute in valid.attribute if attribute.name == "auto_pad").s = b"VALID"
    return valid, (x, weight, *bias)
