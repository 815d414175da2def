"""Checking a node against ONNX's own definition of its op, which needs none of its operands."""

from collections.abc import Iterator
from typing import Any

from onnx import AttributeProto, NodeProto, defs

from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

OLDEST_OPSET = 7  # that converters and onnxruntime know

# Each type of attribute: the field that holds it, and what messages call it.
_ATTRIBUTE_TYPES: dict[int, tuple[str, str]] = {
    AttributeProto.FLOAT: ("f", "a float"),
    AttributeProto.INT: ("i", "an integer"),
    AttributeProto.STRING: ("s", "a string"),
    AttributeProto.TENSOR: ("t", "a tensor"),
    AttributeProto.SPARSE_TENSOR: ("sparse_tensor", "a sparse tensor"),
    AttributeProto.GRAPH: ("g", "a graph"),
    AttributeProto.FLOATS: ("floats", "a list of floats"),
    AttributeProto.INTS: ("ints", "a list of integers"),
    AttributeProto.STRINGS: ("strings", "a list of strings"),
    AttributeProto.TENSORS: ("tensors", "a list of tensors"),
    AttributeProto.TYPE_PROTO: ("tp", "a type"),
}
# Resize 11 wants an empty tensor where later versions take an empty name. Both mean the same.
_MAY_BE_OMITTED = {("Resize", "roi"), ("Resize", "scales")}


def find_schema(op_type: str, opset: int, domain: str = "") -> defs.OpSchema:
    """The definition that `opset` gives an op."""
    if not defs.has(op_type, opset, domain):
        raise ResampleError(f"it is not in opset {opset}; it needs a later one")
    schema = defs.get_schema(op_type, opset, domain)
    # onnxruntime still runs a form that was withdrawn only to be corrected, as GroupNormalization 18 was.
    if schema.deprecated and defs.get_schema(op_type, domain).deprecated:
        successor = "; use Resize" if op_type == "Upsample" else ""
        raise ResampleError(f"ONNX removed it in opset {schema.since_version}{successor}")
    return schema


def schema_problems(node: NodeProto, schema: defs.OpSchema, opset: int) -> Iterator[str]:
    yield from _attribute_problems(node, schema, opset)
    if len(node.input) > schema.max_input:
        names = ", ".join(formal.name for formal in schema.inputs) or "none"
        yield f"it has {len(node.input)} inputs, but in opset {opset} it takes {names}"
    for index, formal in enumerate(schema.inputs):
        optional = formal.option == formal.option.Optional or (schema.name, formal.name) in _MAY_BE_OMITTED
        optional |= formal.option == formal.option.Variadic and index >= schema.min_input
        if not optional and not any(node.input[index : index + 1]):
            yield f"input {quote(formal.name)} is missing"
    if not schema.min_output <= len(node.output) <= schema.max_output:
        yield f"it has {len(node.output)} outputs, but gives {schema.min_output}"


def _attribute_problems(node: NodeProto, schema: defs.OpSchema, opset: int) -> Iterator[str]:
    formals, seen = schema.attributes, set()
    for attribute in node.attribute:
        name = quote(attribute.name)
        if attribute.name in seen:
            yield f"attribute {name} is given twice"
        elif attribute.name in formals:
            if problem := _type_problem(attribute, attribute_type(schema, attribute.name)):
                yield f"attribute {name} {problem}"
        elif any(attribute.name == formal.name for formal in schema.inputs):
            yield f"in opset {opset} {name} is an input, not an attribute"
        else:
            legal = ", ".join(sorted(formals)) or "none"
            yield f"unknown attribute {name}; in opset {opset} it takes {legal}"
        seen.add(attribute.name)
    for name, formal in formals.items():
        if formal.required and name not in seen:
            yield f"attribute {quote(name)} is missing"


def _type_problem(attribute: AttributeProto, expected: int) -> str | None:
    """A stated type is optional, as it was in early ONNX. The field that holds the value must fit too."""
    if attribute.ref_attr_name:
        return "refers to an attribute of a function, outside any function"
    if expected not in _ATTRIBUTE_TYPES:
        return "holds a kind of list that is not supported"
    filled = {field.name for field, _ in attribute.ListFields()}
    given = [code for code, (field, _) in _ATTRIBUTE_TYPES.items() if field in filled]
    given += [attribute.type] if attribute.type else []
    if not given:
        return "has no value"
    for code in given:
        if code != expected:
            actual = _ATTRIBUTE_TYPES[code][1] if code in _ATTRIBUTE_TYPES else "another kind of list"
            return f"must be {_ATTRIBUTE_TYPES[expected][1]}, not {actual}"
    return None


def attribute_type(schema: defs.OpSchema, name: str) -> int:
    code: Any = schema.attributes[name].type  # an enum of AttributeProto's numbers, unknown to onnx's stubs
    return int(code)


def attribute_field(schema: defs.OpSchema, name: str) -> str:
    return _ATTRIBUTE_TYPES[attribute_type(schema, name)][0]
