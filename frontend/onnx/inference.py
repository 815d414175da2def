"""The types of the results of a node that onnxruntime runs.

A length is a number or a shape expression where ONNX's inference, or the rule for Conv, gives one.
Any other is a new symbol, which is bound when the node has run. So is an expression that has grown
long: they are trees, and every residual block could double them.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from onnx import NodeProto, TypeProto, ValueInfoProto, checker, helper, numpy_helper, shape_inference

from resample_ir.frontend.common.elements import MOST_ELEMENTS, Elements, is_symbolic
from resample_ir.frontend.onnx.externs import as_extern, as_node, given
from resample_ir.frontend.onnx.tensors import TYPE_CODES, element_type
from resample_ir.ir.expr import Call, Dim, Expr, Symbol, terms
from resample_ir.ir.graph import Value
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, Shape, TensorType
from resample_ir.support.errors import ResampleError, located

_MOST_TERMS = 24


class LengthNames:
    """Spells our types for ONNX, which takes a name for a length but no expression."""

    def __init__(self) -> None:
        self._names: dict[Expr, str] = {}
        self.lengths: dict[str, Expr] = {}

    def declaration(self, name: str, type: TensorType) -> ValueInfoProto:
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
    """`symbol` gives the symbol for a key, with a name like the one asked for."""

    def __init__(
        self,
        opset: int,
        elements: Elements,
        declared: Mapping[str, TypeProto],
        symbol: Callable[[Hashable, str], Symbol],
    ) -> None:
        self._opset, self._elements, self._declared, self._symbol = opset, elements, declared, symbol

    def of(self, node: NodeProto, operands: Sequence[Value]) -> list[TensorType]:
        """One for each output up to the last that has a name."""
        names, types = LengthNames(), []
        for output, inferred in zip(given(node.output), self._inferred(node, operands, names), strict=True):
            with located(f"result {quote(output)}"):
                dtype, shape = self._partly_known(output, inferred, names)
            if node.op_type == "Conv":
                shape[2:] = _convolved(node, operands[0].shape[2:], operands[1].shape[2:])
            if _is_misinferred(node):
                shape[2:] = [None] * len(shape[2:])
            dims = (self._unknown() if dim is None else dim for dim in shape)
            types.append(self.shortened(TensorType(dtype, tuple(dims))))
        return types

    def shortened(self, type: TensorType) -> TensorType:
        dims = (self._symbol(dim, "length") if terms(dim) > _MOST_TERMS else dim for dim in type.shape)
        return TensorType(type.dtype, tuple(dims))

    def _unknown(self) -> Symbol:
        return self._symbol(object(), "length")

    def _inferred(self, node: NodeProto, operands: Sequence[Value], names: LengthNames) -> list[TypeProto]:
        """From a model of this node alone, which also covers the ops that ONNX defines as functions."""
        inputs = [f"x{number}" for number in range(len(operands))]
        outputs = [f"y{number}" for number in range(len(given(node.output)))]
        graph = helper.make_graph(
            [as_node(as_extern(node, self._opset, ()), inputs, outputs)], "node", [], []
        )
        for name, operand in zip(inputs, operands, strict=True):
            graph.input.append(names.declaration(name, operand.type))
            if (array := self._known(operand, node.op_type)) is not None:
                graph.initializer.append(numpy_helper.from_array(array, name))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self._opset)])
        try:
            model = shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        except (shape_inference.InferenceError, checker.ValidationError, ValueError) as error:
            cause = " ".join(str(error).rpartition("Error]")[2].split())
            raise ResampleError(
                f"it is not valid for {', '.join(str(x.type) for x in operands)}: {cause}"
            ) from None
        found = {value.name: value.type for value in model.graph.value_info}
        return [found.get(name, TypeProto()) for name in outputs]

    def _known(self, operand: Value, op_type: str) -> Array | None:
        """The numbers in an operand that may set a shape."""
        if not operand.type.is_fixed or math.prod(operand.type.sizes) > MOST_ELEMENTS:
            return None
        if op_type != "Range" and operand.dtype not in (DType.I32, DType.I64):
            return None
        return known_numbers(self._elements, operand)

    def _partly_known(
        self, output: str, inferred: TypeProto, names: LengthNames
    ) -> tuple[DType, list[Dim | None]]:
        if inferred.WhichOneof("value") not in (None, "tensor_type"):
            raise ResampleError("it is a sequence or an optional; only tensors are supported")
        tensor, declared = inferred.tensor_type, self._declared.get(output, TypeProto()).tensor_type
        if not (tensor.HasField("shape") or declared.HasField("shape")):
            raise ResampleError("its rank cannot be inferred; declare it in the graph's value_info")
        dtype = element_type(tensor.elem_type or declared.elem_type)
        if not tensor.HasField("shape"):  # declared lengths are often those of the exporter's example
            return dtype, [None] * len(declared.shape.dim)
        dims = tensor.shape.dim
        return dtype, [
            x.dim_value if x.HasField("dim_value") else names.lengths.get(x.dim_param) for x in dims
        ]


def _has_same_padding(node: NodeProto) -> bool:
    return any(attribute.s.startswith(b"SAME") for attribute in node.attribute)


def _is_misinferred(node: NodeProto) -> bool:
    """ONNX's inference adds `output_padding` to a length that SAME padding has already settled."""
    extended = any(attribute.name == "output_padding" and any(attribute.ints) for attribute in node.attribute)
    return node.op_type == "ConvTranspose" and extended and _has_same_padding(node)


def _convolved(node: NodeProto, lengths: Shape, kernel: Shape) -> list[Dim | None]:
    """Written so that two paths through a network which agree on a length mostly spell it alike."""
    count, lists = len(lengths), {attribute.name: list(attribute.ints) for attribute in node.attribute}
    same = _has_same_padding(node)
    strides, dilations = (lists.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = lists.get("pads") or [0] * (2 * count)
    if len(kernel) != count:
        raise ResampleError(f"its input has {count} spatial axes, but its weights have {len(kernel)}")
    results: list[Dim | None] = []
    for axis, (length, taps, stride) in enumerate(zip(lengths, kernel, strides, strict=True)):
        lost = 0 if same else dilations[axis] * (taps - 1) - pads[axis] - pads[count + axis]
        results.append(_quotient(length, stride - 1 - lost, stride))
    return results


def _quotient(length: Any, extra: Any, stride: int) -> Any:
    """`(length + extra) // stride`, which stays one sum and one division along a chain of convolutions."""
    match length:
        case Call("//", (dividend, int(divisor))) if divisor > 0:
            length, extra, stride = dividend, extra * divisor, stride * divisor
    match length:
        case Call("+" | "-" as sign, (rest, int(offset))):
            length, extra = rest, extra + (offset if sign == "+" else -offset)
    total = length - -extra if isinstance(extra, int) and extra < 0 else length + extra  # not `h + -2`
    return total if stride == 1 else total // stride
