"""The types of the results of a node that onnxruntime runs.

A length is a number or a shape expression where ONNX's inference, or the rule for Conv, gives one.
Any other is a new symbol, which is bound when the node has run. So is an expression that has grown
long: they are trees, and every residual block could double them. A result that is not a tensor with a
known rank and one of our element types is opaque.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy

from onnx import NodeProto, TypeProto, ValueInfoProto, checker, helper, numpy_helper, shape_inference

from resample_ir.frontend.common.elements import MOST_ELEMENTS, Elements, is_symbolic
from resample_ir.frontend.onnx.contrib import PURE_OPS
from resample_ir.frontend.onnx.externs import as_extern, as_node, given, opsets_of
from resample_ir.frontend.onnx.opaque import as_opaque, is_plain, onnx_type
from resample_ir.frontend.onnx.operators import (
    RESAMPLING,
    Opsets,
    domain_of,
    full_name,
    opset_imports,
    schema_of,
    standard_name,
)
from resample_ir.frontend.onnx.subgraphs import bodies, nested_graphs, nested_nodes
from resample_ir.frontend.onnx.tensors import TYPE_CODES, element_type
from resample_ir.ir.expr import Dim, Expr, Symbol, terms
from resample_ir.ir.graph import Value
from resample_ir.ir.types import Array, DType, Opaque, Shape, TensorType
from resample_ir.support.errors import ResampleError

_MOST_TERMS = 24


class LengthNames:
    """Spells our types for ONNX, which takes a name for a length but no expression."""

    def __init__(self) -> None:
        self._names: dict[Expr, str] = {}
        self.lengths: dict[str, Expr] = {}

    def declaration(self, name: str, type: TensorType) -> ValueInfoProto:
        if isinstance(type, Opaque):
            return ValueInfoProto(name=name, type=onnx_type(type) if type.spelling else None)
        return helper.make_tensor_value_info(name, TYPE_CODES[type.dtype], list(map(self._dim, type.shape)))

    def _dim(self, dim: Dim) -> int | str:
        if not isinstance(dim, Expr):
            return dim
        name = self._names.setdefault(dim, f"length{len(self._names)}")
        self.lengths[name] = dim
        return name


def known_elements(elements: Elements, value: Value) -> Array | None:
    try:
        return elements.of(value)
    except ResampleError:  # such as 1 / 0, which has a value only as data
        return None


def known_numbers(elements: Elements, value: Value) -> Array | None:
    """The elements of `value`, if they are the same in every call."""
    known = known_elements(elements, value)
    return None if known is None or is_symbolic(known) else known


class ResultTypes:
    """`symbol` gives the symbol for a key, with a name like the one asked for.

    `declared` has the types that the model states, by name, to stand in where nothing can be inferred.
    """

    def __init__(
        self,
        opsets: Opsets,
        elements: Elements,
        declared: Mapping[str, TypeProto],
        symbol: Callable[[Hashable, str], Symbol],
    ) -> None:
        self._opsets, self._elements, self._declared, self._symbol = opsets, elements, declared, symbol

    def of(self, node: NodeProto, operands: Sequence[Value]) -> list[TensorType]:
        """One for each output up to the last that has a name."""
        names, types = LengthNames(), list[TensorType]()
        for output, inferred in zip(given(node.output), self._inferred(node, operands, names), strict=True):
            known = _completed(inferred, self._declared.get(output))
            if not is_plain(known):
                types.append(as_opaque(known))
                continue
            dims = known.tensor_type.shape.dim
            shape = [x.dim_value if x.HasField("dim_value") else names.lengths.get(x.dim_param) for x in dims]
            if full_name(node) == "Conv" and not any(x.is_opaque for x in operands):
                shape[2:] = _convolved(node, operands[0].shape[2:], operands[1].shape[2:])
            if _is_misinferred(node):
                shape[2:] = [None] * len(shape[2:])
            lengths = tuple(self.new_length() if dim is None else dim for dim in shape)
            types.append(self.shortened(TensorType(element_type(known.tensor_type.elem_type), lengths)))
        return types

    def shortened(self, type: TensorType) -> TensorType:
        dims = (self._symbol(dim, "length") if terms(dim) > _MOST_TERMS else dim for dim in type.shape)
        return TensorType(type.dtype, tuple(dims))

    def new_length(self) -> Symbol:
        return self._symbol(object(), "length")

    def _inferred(self, node: NodeProto, operands: Sequence[Value], names: LengthNames) -> list[TypeProto]:
        inputs = [f"x{number}" for number in range(len(operands))]
        outputs = [f"y{number}" for number in range(len(given(node.output)))]
        op = as_extern(node, self._opsets, ())
        alone = as_node(op, inputs, outputs)
        found: dict[str, TypeProto] = {}
        if (schema := schema_of(node, self._opsets)) is None:
            rule = PURE_OPS[domain_of(node), node.op_type]
            if rule and operands and not any(x.is_opaque for x in operands):
                dtype, shape = rule(operands)
                lengths = tuple(self.new_length() if dim is None else dim for dim in shape)
                found["y0"] = names.declaration("y0", TensorType(dtype, lengths)).type
        elif all(x.type != Opaque() for x in operands):
            if not schema.has_type_and_shape_inference_function:  # its function would not get the defaults
                missing = schema.attributes.keys() - {attribute.name for attribute in node.attribute}
                defaults = (schema.attributes[name].default_value for name in sorted(missing))
                alone.attribute.extend(default for default in defaults if default.type)
            found = self._inferred_by_onnx(
                alone, opsets_of(op), dict(zip(inputs, operands, strict=True)), names
            )
        return [found.get(name, TypeProto()) for name in outputs]

    def _inferred_by_onnx(
        self, node: NodeProto, opsets: Opsets, operands: Mapping[str, Value], names: LengthNames
    ) -> dict[str, TypeProto]:
        """From a model of this node alone, which also covers the ops that ONNX defines as functions."""
        for inner in (inner for body in bodies(node) for inner in nested_graphs(body)):
            for value in (*inner.output, *inner.value_info):
                _forget_lengths(value.type)
        graph = helper.make_graph([node], "node", [], [])
        for name, operand in operands.items():
            graph.input.append(names.declaration(name, operand.type))
            if (array := self._known(operand, node.op_type)) is not None:
                graph.initializer.append(numpy_helper.from_array(array, name))
        model = helper.make_model(graph, opset_imports=opset_imports(opsets))
        try:
            # onnxruntime forgives a body whose declarations are wrong.
            model = shape_inference.infer_shapes(model, check_type=True, strict_mode=not any(bodies(node)))
        except (shape_inference.InferenceError, checker.ValidationError, ValueError) as error:
            cause = " ".join(str(error).rpartition("Error]")[2].split())
            types = ", ".join(str(x.type) for x in operands.values())
            raise ResampleError(f"it is not valid{types and f' for {types}'}: {cause}") from None
        return {value.name: value.type for value in model.graph.value_info}

    def _known(self, operand: Value, op_type: str) -> Array | None:
        """The numbers in an operand that may set a shape."""
        if operand.is_opaque or not operand.type.is_fixed or math.prod(operand.type.sizes) > MOST_ELEMENTS:
            return None
        if op_type != "Range" and operand.dtype not in (DType.I32, DType.I64):
            return None
        return known_numbers(self._elements, operand)


def _completed(inferred: TypeProto, declared: TypeProto | None) -> TypeProto:
    """`inferred`, or `declared` if that is a tensor and only it has a rank."""
    tensor = inferred.tensor_type
    if (
        declared is None
        or inferred.WhichOneof("value") not in (None, "tensor_type")
        or tensor.HasField("shape")
    ):
        return inferred
    completed = deepcopy(declared)
    _forget_lengths(completed)
    if tensor.elem_type:
        completed.tensor_type.elem_type = tensor.elem_type
    return completed


def _forget_lengths(declared: TypeProto) -> None:
    """They are often those of the exporter's example."""
    if declared.HasField("sequence_type"):
        _forget_lengths(declared.sequence_type.elem_type)
    for dim in declared.tensor_type.shape.dim:
        dim.Clear()


def _has_same_padding(node: NodeProto) -> bool:
    return any(attribute.s.startswith(b"SAME") for attribute in node.attribute)


def _is_misinferred(node: NodeProto) -> bool:
    """ONNX's inference rounds the lengths of some pools and resizes unlike onnxruntime.

    It also adds `output_padding` to a length that SAME padding has already settled.
    """
    if any(standard_name(inner) in RESAMPLING for inner in nested_nodes([node])):
        return True
    extended = any(attribute.name == "output_padding" and any(attribute.ints) for attribute in node.attribute)
    return node.op_type == "ConvTranspose" and extended and _has_same_padding(node)


def _convolved(node: NodeProto, lengths: Shape, kernel: Shape) -> list[Dim | None]:
    count, lists = len(lengths), {attribute.name: list(attribute.ints) for attribute in node.attribute}
    same = _has_same_padding(node)
    strides, dilations = (lists.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = lists.get("pads") or [0] * (2 * count)
    if len(kernel) != count:
        raise ResampleError(f"its input has {count} spatial axes, but its weights have {len(kernel)}")
    results: list[Dim | None] = []
    for axis, (length, taps, stride) in enumerate(zip(lengths, kernel, strides, strict=True)):
        lost = 0 if same else dilations[axis] * (taps - 1) - pads[axis] - pads[count + axis]
        results.append((length + stride - 1 - lost) // stride)
    return results
