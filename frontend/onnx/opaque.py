"""The types that ONNX has and the IR lacks. They are opaque, and spelled in ONNX's textual syntax."""

import re

import onnx.parser
from onnx import TypeProto

from resample_ir.frontend.onnx.tensors import TYPE_CODES, type_name
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Opaque
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError

_SHAPE = r"\[.*?\]"


def is_plain(type: TypeProto) -> bool:
    """Whether the IR has a tensor type for it."""
    return type.tensor_type.elem_type in TYPE_CODES.values() and type.tensor_type.HasField("shape")


def as_opaque(type: TypeProto) -> Opaque:
    """Its spelling is empty if a part of `type` is unknown. Of its lengths only the numbers are kept."""
    return Opaque(spelling=_spelled(type))


def _spelled(type: TypeProto) -> str:
    match type.WhichOneof("value"):
        case "tensor_type" if type.tensor_type.elem_type:
            tensor = type.tensor_type
            dims = [
                str(x.dim_value) if x.HasField("dim_value") and x.dim_value >= 0 else "?"
                for x in tensor.shape.dim
            ]
            is_scalar = tensor.HasField("shape") and not dims
            return type_name(tensor.elem_type) + ("" if is_scalar else f"[{', '.join(dims)}]")
        case "sequence_type" if item := _spelled(type.sequence_type.elem_type):
            return f"seq({item})"
        case "optional_type" if item := _spelled(type.optional_type.elem_type):
            return f"optional({item})"
        case "map_type" if item := _spelled(type.map_type.value_type):
            return f"map({type_name(type.map_type.key_type)}, {item})"
    return ""


def onnx_type(type: Opaque) -> TypeProto:
    if not type.spelling:
        return TypeProto()
    limits.check_nesting(type.spelling, strings_span_lines=True)  # the parser recurses, in C++
    try:
        (value,) = onnx.parser.parse_graph(f"g ({type.spelling} x) => () {{}}").input
    except (onnx.parser.ParseError, IndexError, RuntimeError, ValueError):
        raise ResampleError(f"{quote(type.spelling)} is not an ONNX type") from None
    parsed: TypeProto = value.type
    return parsed


def description(type: Opaque) -> str:
    """For a message."""
    parsed = onnx_type(type)
    if parsed.tensor_type.elem_type in TYPE_CODES.values():
        return "unknown rank"
    return f"type {re.sub(_SHAPE, '', type.spelling)}" if type.spelling else "unknown type"
