"""Holding an ONNX node as data, for onnxruntime to run, and making a node of that data again.

The extern's arguments are the node's attributes, its `opset`, and the positions of any `omitted` inputs.
Its operands are the other inputs, and then the values that its bodies capture.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, NodeProto, defs, helper, numpy_helper

from resample_ir.frontend.onnx import blocks, grids, pools, resize
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.schemas import (
    DEFAULT_DOMAINS,
    attribute_field,
    attribute_type,
    find_schema,
    schema_problems,
)
from resample_ir.frontend.onnx.subgraphs import bodies, captured, is_self_contained, nested_graphs, rename
from resample_ir.frontend.onnx.tensors import to_array
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Tensor, TensorType
from resample_ir.support.errors import ResampleError, located

DIALECT = "onnx"
# These are never left to onnxruntime: they are compiled, or refused.
RESAMPLING = frozenset(
    {*blocks.CONVERTERS, *grids.CONVERTERS, *pools.CONVERTERS, *resize.CONVERTERS, *OWN_OPS}
    | {"CenterCropPad", "MaxRoiPool"}
)


def can_host(op_type: str) -> bool:
    return op_type not in RESAMPLING and op_type != "Constant"


def given(names: Sequence[str]) -> list[str]:
    """A node's inputs or outputs, without the omitted ones at the end."""
    return list(names[: max((position + 1 for position, name in enumerate(names) if name), default=0)])


def as_extern(node: NodeProto, opset: int, types: Sequence[TensorType], cause: str = "") -> Extern:
    """`node` fits its schema."""
    schema, arguments = defs.get_schema(node.op_type, opset), [Argument("opset", opset)]
    for attribute in node.attribute:
        with located(f"attribute {quote(attribute.name)}"):
            value = getattr(attribute, attribute_field(schema, attribute.name))
            arguments.append(Argument(attribute.name, _held(value, attribute_type(schema, attribute.name))))
    if omitted := tuple(position for position, name in enumerate(given(node.input)) if not name):
        arguments.append(Argument("omitted", omitted))
    return Extern(DIALECT, node.op_type, tuple(types), tuple(arguments), cause)


def _held(value: Any, kind: int) -> object:
    match kind:
        case AttributeProto.TENSOR:
            return Tensor.of(to_array(value))
        case AttributeProto.GRAPH:
            return Tensor.of(np.frombuffer(value.SerializeToString(), np.uint8))
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return tuple(_held(item, AttributeProto.STRING) for item in value)
        case AttributeProto.INTS | AttributeProto.FLOATS:
            return tuple(value)
    return value


def opset_of(op: Extern) -> int:
    opset = next((argument.value for argument in op.arguments if argument.key == "opset"), None)
    if not (type(opset) is int and 1 <= opset <= defs.onnx_opset_version()):
        raise ResampleError(f'{op} needs an argument "opset" from 1 to {defs.onnx_opset_version()}')
    return opset


def as_node(op: Extern, operands: Sequence[str], results: Sequence[str]) -> NodeProto:
    """The node that `op` holds, checked again, since its text may have been edited."""
    if not defs.has(op.operator):
        raise ResampleError(f"ONNX has no op {quote(op.operator)}")
    opset, node = opset_of(op), helper.make_node(op.operator, [], results)
    schema, omitted = find_schema(op.operator, opset), tuple[object, ...]()
    for argument in op.arguments:
        if argument.key == "omitted" and isinstance(argument.value, tuple):
            omitted = argument.value
        elif argument.key != "opset":
            node.attribute.append(_attribute(argument, schema))
    inputs = iter(_bind_bodies(node, operands))
    node.input.extend(
        given(["" if n in omitted else next(inputs, "") for n in range(len(operands) + len(omitted))])
    )
    if problems := list(schema_problems(node, schema, opset)):
        raise ResampleError("\n".join(problems))
    return node


def _attribute(argument: Argument, schema: defs.OpSchema) -> AttributeProto:
    key, value = argument.key, argument.value
    kind: Any = attribute_type(schema, key) if key in schema.attributes else None
    try:
        if isinstance(value, Tensor):
            is_body = kind == AttributeProto.GRAPH
            value = GraphProto.FromString(value.data) if is_body else numpy_helper.from_array(value.array)
        elif kind == AttributeProto.FLOAT and isinstance(value, int):
            value = float(value)
        return helper.make_attribute(key, value, attr_type=kind)
    except (DecodeError, TypeError, ValueError) as error:
        raise ResampleError(f"attribute {quote(key)} cannot have this value: {error}") from None


def _bind_bodies(node: NodeProto, operands: Sequence[str]) -> Sequence[str]:
    """Make the bodies of `node` read the last of `operands`, and return the others."""
    names = captured(node)
    if (count := len(operands) - len(names)) < 0:
        raise ResampleError(f"its bodies read {len(names)} values, but it has {len(operands)} operands")
    outer = dict(zip(names, operands[count:], strict=True))
    for body in bodies(node):
        _check_body(body)
        rename(body, lambda name: outer.get(name, f"body/{name}"))
    return operands[:count]


def _check_body(body: GraphProto) -> None:
    for graph in nested_graphs(body):
        if not is_self_contained(graph):
            raise ResampleError(
                "its body has sparse tensors or external data; store them in the model, dense"
            )
        for node in graph.node:
            if node.domain not in DEFAULT_DOMAINS:
                raise ResampleError(
                    f"its body has an op of domain {quote(node.domain)}, which is not supported"
                )
            if node.op_type in RESAMPLING:
                raise ResampleError(
                    f"its body has a {node.op_type}, which cannot be compiled there and is never left to "
                    "onnxruntime; move it out of the body"
                )
