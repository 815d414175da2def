"""Holding an ONNX node as data, for onnxruntime to run, and making a node of that data again.

The extern's arguments are the node's attributes, its `opset`, the versions of any other `domains` that it
uses, and the positions of any `omitted` inputs. Attributes that the IR cannot spell are kept `serialized`.
Its operands are the other inputs, and then the values that its bodies capture.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, defs, helper, numpy_helper

from resample_ir.frontend.onnx.operators import Opsets, domain_of, full_name, schema_of, version_of
from resample_ir.frontend.onnx.schemas import attribute_type, schema_problems
from resample_ir.frontend.onnx.subgraphs import bodies, captured, nested_nodes, rename, stored_tensors
from resample_ir.frontend.onnx.tensors import TYPE_CODES, to_array
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Tensor, TensorType
from resample_ir.support.errors import ResampleError, located

DIALECT = "onnx"
_OWN_KEYS = ("opset", "domains", "omitted", "serialized")


def given(names: Sequence[str]) -> list[str]:
    """A node's inputs or outputs, without the omitted ones at the end."""
    return list(names[: max((position + 1 for position, name in enumerate(names) if name), default=0)])


def as_extern(node: NodeProto, opsets: Opsets, types: Sequence[TensorType], cause: str = "") -> Extern:
    """`node` fits its schema, if it has one."""
    schema, arguments, serialized = schema_of(node, opsets), [Argument("opset", opsets[""])], []
    if domains := sorted({domain_of(x) for x in nested_nodes([node])} - {""}):
        arguments.append(Argument("domains", tuple((x, version_of(x, opsets)) for x in domains)))
    for attribute in node.attribute:
        with located(f"attribute {quote(attribute.name)}"):
            held = _held(attribute, attribute_type(schema, attribute.name) if schema else None)
        if held is None or attribute.name in _OWN_KEYS:
            serialized.append(_as_bytes(attribute))
        else:
            arguments.append(Argument(attribute.name, held))
    omitted = [position for position, name in enumerate(given(node.input)) if not name]
    arguments += [
        Argument(key, tuple(x)) for key, x in (("omitted", omitted), ("serialized", serialized)) if x
    ]
    return Extern(DIALECT, full_name(node), tuple(types), tuple(arguments), cause)


def _as_bytes(message: Message) -> Tensor:
    return Tensor.of(np.frombuffer(message.SerializeToString(), np.uint8))


def _held(attribute: AttributeProto, formal_type: int | None) -> object:
    """None if an argument would not tell enough. With no schema, the value has to tell its own type."""
    match formal_type or attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.INTS if formal_type or attribute.ints:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS if formal_type or attribute.floats:
            return tuple(attribute.floats)
        case AttributeProto.STRING if attribute.s.isascii():
            return attribute.s.decode()
        case AttributeProto.STRINGS if formal_type and all(map(bytes.isascii, attribute.strings)):
            return tuple(map(bytes.decode, attribute.strings))
        case AttributeProto.TENSOR if attribute.t.data_type in TYPE_CODES.values():
            return Tensor.of(to_array(attribute.t))
        case AttributeProto.GRAPH if formal_type:
            return _as_bytes(attribute.g)
    return None


def opsets_of(op: Extern) -> dict[str, int]:
    arguments: dict[str, Any] = {argument.key: argument.value for argument in op.arguments}
    opset, domains = arguments.get("opset"), arguments.get("domains", ())
    if not (type(opset) is int and 1 <= opset <= defs.onnx_opset_version()):
        raise ResampleError(f'{op} needs an argument "opset" from 1 to {defs.onnx_opset_version()}')
    pairs: Any = domains if isinstance(domains, tuple) else [None]
    if not all(isinstance(x, tuple) and tuple(map(type, x)) == (str, int) for x in pairs):
        raise ResampleError(f'the "domains" of {op} must be pairs of a name and a version')
    return {**dict(pairs), "": opset}


def as_node(op: Extern, operands: Sequence[str], results: Sequence[str]) -> NodeProto:
    """The node that `op` holds, checked again, since its text may have been edited."""
    domain, _, op_type = op.operator.rpartition(".")
    opsets, node = opsets_of(op), NodeProto(op_type=op_type, domain=domain, output=results)
    schema, omitted = schema_of(node, opsets), tuple[object, ...]()
    for argument in op.arguments:
        if argument.key == "omitted" and isinstance(argument.value, tuple):
            omitted = argument.value
        elif argument.key not in ("opset", "domains"):
            node.attribute.extend(_attributes(argument, schema))
    _check_contents(node, opsets)
    inputs = iter(_bind_bodies(node, operands))
    node.input.extend(
        given(["" if n in omitted else next(inputs, "") for n in range(len(operands) + len(omitted))])
    )
    if schema:
        node.input.extend([""] * (schema.min_input - len(node.input)))  # a Loop names even its optional ones
        if problems := list(schema_problems(node, schema, version_of(domain, opsets))):
            raise ResampleError("\n".join(problems))
    return node


def _attributes(argument: Argument, schema: defs.OpSchema | None) -> list[AttributeProto]:
    key: str = argument.key
    value: Any = argument.value
    kind: Any = attribute_type(schema, key) if schema and key in schema.attributes else None
    try:
        if key == "serialized":
            return [AttributeProto.FromString(tensor.data) for tensor in value]
        if isinstance(value, Tensor):
            is_body = kind == AttributeProto.GRAPH
            value = GraphProto.FromString(value.data) if is_body else numpy_helper.from_array(value.array)
        elif kind == AttributeProto.FLOAT and isinstance(value, int):
            value = float(value)
        return [helper.make_attribute(key, value, attr_type=kind)]
    except (AttributeError, DecodeError, TypeError, ValueError) as error:
        raise ResampleError(f"attribute {quote(key)} cannot have this value: {error}") from None


def _check_contents(node: NodeProto, opsets: Opsets) -> None:
    """Nothing in its attributes may reach beyond the model."""
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in stored_tensors(node)):
        raise ResampleError("its external data has not been read; open the model by its path, with load")
    for inner in nested_nodes([node]):
        if any(
            isinstance(name, bytes) for name in (inner.op_type, inner.domain, *inner.input, *inner.output)
        ):
            raise ResampleError("a name in its body is not UTF-8")
        with located(f"{quote(inner.op_type)} in its body"):
            schema_of(inner, opsets)


def _bind_bodies(node: NodeProto, operands: Sequence[str]) -> Sequence[str]:
    """Make the bodies of `node` read the last of `operands`, and return the others."""
    names = captured(node)
    if (count := len(operands) - len(names)) < 0:
        raise ResampleError(f"its bodies read {len(names)} values, but it has {len(operands)} operands")
    outer = dict(zip(names, operands[count:], strict=True))
    for body in bodies(node):
        rename(body, lambda name: outer.get(name, f"body/{name}"))
    return operands[:count]
