"""The JSON form that a person writes, as docs/reference/json.md defines it.

This is a stored format: a file that opens today must open, with the same meaning, in every later
release. So spellings may be added here, but none removed, and no default may change.
"""

from collections.abc import Callable, Iterator
from typing import Any

from onnx import GraphProto, NodeProto, ValueInfoProto, defs, helper, numpy_helper

from resample_ir.frontend.json.text import as_integer, as_list, as_object, as_text, member, unexpected
from resample_ir.frontend.json.values import VALUE_KEYS, as_attribute, as_dtype, as_shape, as_tensor
from resample_ir.frontend.onnx.importer import import_model
from resample_ir.frontend.onnx.operators import check_opset
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.schemas import attribute_type
from resample_ir.frontend.onnx.tensors import TYPE_CODES
from resample_ir.ir.graph import Graph
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, Shape, format_shape
from resample_ir.ir.verifier import check_node_count
from resample_ir.support.errors import ResampleError, located

_VERSION = 1
_DEFAULT_OPSET = 19

# The keys of each kind of object, with their other spellings.
_GRAPH_KEYS = {
    "version": (),
    "name": (),
    "doc": ("doc_string",),
    "opset": ("opset_version",),
    "inputs": ("input",),
    "constants": ("initializers", "initializer"),
    "nodes": ("node",),
    "outputs": ("output",),
}
_NODE_KEYS = {
    "op": ("op_type", "opType"),
    "name": (),
    "doc": ("doc_string",),
    "inputs": ("input",),
    "outputs": ("output",),
    "attributes": ("attribute", "attrs"),
}


def import_json_graph(document: dict[str, Any]) -> Graph:
    if document.get("version", _VERSION) != _VERSION:  # first, since a later version may have more keys
        with located("version"):
            raise unexpected(document["version"], f"{_VERSION}, the format that this release reads")
    with located("top level"):
        entries = as_object(document, _GRAPH_KEYS, required=["nodes", "outputs"])
    with located("opset"):
        opset = as_integer(entries.get("opset", _DEFAULT_OPSET))
    check_opset(opset)
    check_node_count(len(as_list(entries["nodes"])))
    reader = _Reader(opset)
    with located("name"):
        reader.graph.name = as_text(entries.get("name", ""))
    reader.read(_named(entries, "inputs"), reader.add_input)
    reader.read(_named(entries, "constants"), reader.add_constant)
    reader.read(_listed(entries, "nodes"), reader.add_node)
    reader.read(_named(entries, "outputs"), reader.add_output)
    return reader.finish()


def _listed(entries: dict[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    """Each item of a section, with its place."""
    return ((f"{key}[{index}]", item) for index, item in enumerate(as_list(entries.get(key, []))))


def _named(entries: dict[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    """The same for a section that may also be an object from names to items."""
    section = entries.get(key)
    if not isinstance(section, dict) or isinstance(section.get("name"), str):
        yield from _listed(entries, key)
        return
    for name, item in section.items():
        fields = item if isinstance(item, dict) else {"data" if key == "constants" else "shape": item}
        if fields.get("name", name) != name:
            raise ResampleError(f"{member(key, name)}: its key and its name differ")
        yield member(key, name), {**fields, "name": name}


def _value_info(entries: dict[str, Any], dtype: Any) -> ValueInfoProto:
    with located("dtype"):
        code = 0 if dtype is None else TYPE_CODES[as_dtype(dtype)]
    with located("shape"):
        shape = as_shape(entries["shape"]) if "shape" in entries else None
    return helper.make_tensor_value_info(as_text(entries["name"]), code, shape)


class _Reader:
    """Builds the ONNX graph that a document spells."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.graph = GraphProto()
        self.literals: dict[str, Array] = {}
        self.constants: set[str] = set()
        self.problems: list[str] = []

    def read(self, items: Iterator[tuple[str, Any]], add: Callable[[Any], None]) -> None:
        for place, item in items:
            try:
                with located(place):
                    add(item)
            except ResampleError as error:
                self.problems.append(str(error))

    def add_input(self, item: Any) -> None:
        entries = as_object(item, VALUE_KEYS, required=["name", "shape"])
        self.graph.input.append(_value_info(entries, entries.get("dtype", "float32")))

    def add_output(self, item: Any) -> None:
        entries = {"name": item} if isinstance(item, str) else as_object(item, VALUE_KEYS, required=["name"])
        self.graph.output.append(_value_info(entries, entries.get("dtype")))

    def add_constant(self, item: Any) -> None:
        if not isinstance(item, dict) or "name" not in item:
            raise unexpected(item, 'an object with "name" and "data"')
        self.define_constant(as_text(item["name"]), item)

    def define_constant(self, name: str, value: Any) -> str:
        if not name or name in self.constants:
            raise ResampleError(f"{quote(name)} is defined twice" if name else "a constant needs a name")
        self.constants.add(name)
        array, typed = as_tensor(value)
        if typed:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            self.literals[name] = array
        return name

    def add_node(self, item: Any) -> None:
        entries = as_object(item, _NODE_KEYS, required=["op", "outputs"])
        with located("op"):
            node = NodeProto(op_type=as_text(entries["op"]))
        with located("name"):
            node.name = as_text(entries.get("name", ""))
        with located("outputs"):
            node.output.extend(map(as_text, as_list(entries["outputs"])))
        for index, operand in enumerate(as_list(entries.get("inputs", []))):
            with located(f"inputs[{index}]"):
                node.input.append(self.operand(node, index, operand))
        attributes = entries.get("attributes", {})
        if not isinstance(attributes, dict):
            raise unexpected(attributes, 'an object for "attributes", such as {"mode": "linear"}')
        if (
            node.op_type == "Constant"
            and list(attributes) == ["value"]
            and not node.input
            and len(node.output) == 1
        ):
            self.define_constant(node.output[0], attributes["value"])
            return
        # Any other op will be refused by name, whatever its attributes.
        if node.op_type in OWN_OPS or defs.has(node.op_type, self.opset):
            for name, value in attributes.items():
                with located(member("attributes", name)):
                    self.add_attribute(node, as_text(name), value)
        self.graph.node.append(node)

    def operand(self, node: NodeProto, index: int, value: Any) -> str:
        """A name, null for an input that is left out, or a constant written in place."""
        if value is None or isinstance(value, str):
            return as_text(value or "")
        return self.define_constant(f"input {index} of {', '.join(node.output)}", value)

    def add_attribute(self, node: NodeProto, name: str, value: Any) -> None:
        own = OWN_OPS.get(node.op_type)
        schema = own[1] if own else defs.get_schema(node.op_type, self.opset)
        input_names = [formal.name for formal in schema.inputs]
        if name in input_names:  # Opsets moved many attributes to inputs; either place will do.
            index = input_names.index(name)
            node.input.extend([""] * (index + 1 - len(node.input)))
            if node.input[index]:
                raise ResampleError(f"it is also given as input {index}")
            node.input[index] = self.operand(node, index, value)
        elif (node.op_type, name) == ("Cast", "to"):
            node.attribute.append(helper.make_attribute(name, TYPE_CODES[as_dtype(value)]))
        else:
            wanted = attribute_type(schema, name) if name in schema.attributes else None
            node.attribute.append(as_attribute(name, value, wanted))

    def finish(self) -> Graph:
        for value in self.graph.input:
            if value.name in self.literals:
                self.problems.append(
                    f'constant {quote(value.name)} is the default of an input, so it needs a "dtype"'
                )
        if self.problems:
            raise ResampleError("\n".join(self.problems))
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)])
        graph = import_model(model, self.literals, names_bind=True)
        for declared, output in zip(self.graph.output, graph.outputs, strict=True):
            if not output.is_opaque:
                _check_declared_shape(declared, output.shape)
        return graph


def _check_declared_shape(declared: ValueInfoProto, shape: Shape) -> None:
    """Hold an output to its stated rank, and to the stated lengths where the graph fixes them too."""
    if not declared.type.tensor_type.HasField("shape"):
        return
    dims = declared.type.tensor_type.shape.dim
    if len(dims) != len(shape) or any(
        dim.HasField("dim_value") and isinstance(length, int) and dim.dim_value != length
        for dim, length in zip(dims, shape, strict=True)
    ):
        raise ResampleError(
            f"output {quote(declared.name)}: its shape is {format_shape(shape)}, not the one stated"
        )
