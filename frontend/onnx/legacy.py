"""Respelling the nodes of opsets 1 to 6 as those of opset 7, the oldest that onnxruntime runs.

ONNX's version converter would need fixed shapes for this.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper

from resample_ir.frontend.onnx.node import BlockedError
from resample_ir.frontend.onnx.schemas import OLDEST_OPSET, attribute_field, attribute_type
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

# Hints about memory and about which outputs are wanted, and a permission that every later opset gives.
_WITHOUT_EFFECT = ("consumed_inputs", "output_sequence", "broadcast")


def upgraded(
    emit: Emitter, node: NodeProto, schema: defs.OpSchema, operands: Sequence[Value | None]
) -> tuple[NodeProto, list[Value | None]]:
    """`node`, which fits `schema`, and its operands."""
    if defs.get_schema(node.op_type, OLDEST_OPSET).since_version == schema.since_version:
        return node, list(operands)
    given: dict[str, Any] = {x.name: getattr(x, attribute_field(schema, x.name)) for x in node.attribute}
    inputs, values = list(node.input), list(operands)
    if "broadcast" in schema.attributes and (axis := given.pop("axis", None)) is not None:
        values[1] = _aligned(emit, values[0], values[1], axis) if given.get("broadcast") else values[1]
    if given.pop("is_test", 1) == 0:
        raise ResampleError(f"is_test is 0, and opset {OLDEST_OPSET} has no way to ask for training")
    match node.op_type, schema.since_version:
        case "Cast", 1:
            codes, name = dict(TensorProto.DataType.items()), given["to"].decode(errors="replace").upper()
            if name not in codes:
                raise ResampleError(f"{quote(name)} is not an ONNX type")
            given["to"] = codes[name]
        case "Concat", 1:
            given.setdefault("axis", 1)
        case "GlobalLpPool" | "LpPool", 1:
            if not (p := given.get("p", 2.0)).is_integer():
                raise ResampleError(f"p must be a whole number, not {p}")
            given["p"] = int(p)
        case "Pad", 1:
            given["pads"] = given.pop("paddings")
        case "PRelu", _ if (slope := values[1]) and slope.rank == 1 and values[0] and values[0].rank > 1:
            values[1] = _aligned(emit, values[0], slope, 1)  # one for each channel
        case "Reshape", 1:
            inputs.append("shape")
            values.append(emit.constant(np.array(given.pop("shape", ()), np.int64)))
        case "Split" | "Tile", 1 if len(inputs) > 1:
            raise ResampleError("opset 1 gives it its amounts as floats; convert the model to a later opset")
        case "Upsample", 1:
            given["scales"] = [1.0, 1.0, given.pop("height_scale"), given.pop("width_scale")]
            given["mode"] = b"linear" if given.get("mode") == b"bilinear" else given.get("mode", b"nearest")
    new = helper.make_node(node.op_type, inputs, node.output, node.name)
    later = defs.get_schema(node.op_type, OLDEST_OPSET)
    for name, value in given.items():
        if name not in _WITHOUT_EFFECT:
            kind: Any = attribute_type(later, name)
            new.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return new, values


def _aligned(emit: Emitter, a: Value | None, b: Value | None, axis: int) -> Value:
    """`b`, such that its first axis broadcasts along `axis` of `a`."""
    if a is None or b is None:
        raise BlockedError
    if a.is_opaque or b.is_opaque:
        raise ResampleError("to broadcast from an axis it needs the ranks of its operands; declare them")
    first = axis + a.rank if axis < 0 else axis
    if not 0 <= first <= a.rank - b.rank:
        raise ResampleError(f"{b.type} does not fit {a.type} from axis {axis} on")
    return emit.reshape(b, (*b.shape, *[1] * (a.rank - b.rank - first)))
