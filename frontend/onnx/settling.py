"""Having onnxruntime find out what a resampling op must know of its operands, so that the op can be compiled.

Both a rank and a size that is data become the shape of an extern's result, whose lengths are bound
when it has run.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from onnx import NodeProto, helper

from resample_ir.frontend.common.elements import Elements
from resample_ir.frontend.onnx.inference import known_elements
from resample_ir.frontend.onnx.opaque import onnx_type
from resample_ir.frontend.onnx.tensors import TYPE_CODES, element_type
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Symbol
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.piecewise import Concat
from resample_ir.ir.ops.sources import Symbolic
from resample_ir.ir.types import DType, Opaque, TensorType, fixed

# Adds an extern for a node, with these operands, result type and cause.
AddExtern: TypeAlias = Callable[[NodeProto, Sequence[Value], TensorType, str], Value]

_FIXED_RANKS = {"DepthToSpace": [4], "MaxRoiPool": [4, 2], "RoiAlign": [4, 2, 1], "SpaceToDepth": [4]}
_SIZES_POSITION = {"AffineGrid": 1, "CenterCropPad": 1, "MaxUnpool": 2, "Resize": 3}
_MOST_SIZES = 8


class Settler:
    def __init__(
        self, emit: Emitter, elements: Elements, add_extern: AddExtern, new_length: Callable[[], Symbol]
    ) -> None:
        self._emit, self._elements = emit, elements
        self._add_extern, self._new_length = add_extern, new_length
        self._settled: dict[Value, Value] = {}

    def operands(self, node: NodeProto, operands: Sequence[Value | None]) -> list[Value | None]:
        """Those to convert `node` with."""
        settled = [x and self._settled.get(x, x) for x in operands]
        for position, rank in enumerate(_ranks(node, settled)):
            if (x := settled[position]) and isinstance(x.type, Opaque):
                settled[position] = self._ranked(x, x.type, rank)
        position = _SIZES_POSITION.get(node.op_type, len(settled))
        sizes = settled[position] if position < len(settled) else None
        if sizes and self._are_data(sizes) and not any(x.is_opaque for x in settled if x):
            settled[position] = self._emit.add(Symbolic(tuple(self._lengths(sizes)), DType.I64))
        return settled

    def _ranked(self, x: Value, type: Opaque, rank: int) -> Value:
        code = onnx_type(type).tensor_type.elem_type
        if code not in TYPE_CODES.values():
            return x
        ranked = TensorType(element_type(code), tuple(self._new_length() for _ in range(rank)))
        node = helper.make_node("Identity", ["x"], ["y"])
        self._settled[x] = self._add_extern(node, [x], ranked, "it has an operand of unknown rank")
        return self._settled[x]

    def _are_data(self, sizes: Value) -> bool:
        is_list = sizes.dtype is DType.I64 and 0 < (_count(sizes) or 0) <= _MOST_SIZES
        return is_list and known_elements(self._elements, sizes) is None

    def _lengths(self, sizes: Value) -> list[Dim]:
        """The parts of a concat that are known stay so, since they tell which axes do not change."""
        if (known := known_elements(self._elements, sizes)) is not None:
            return list(known.tolist())
        producer = self._emit.producers.get(sizes)
        if producer and isinstance(producer.op, Concat):
            return [length for part in producer.operands for length in self._lengths(part)]
        count = fixed(sizes.shape[0])
        empty = self._emit.constant(np.empty((0, *[1] * count), bool))
        expanded = TensorType(DType.BOOL, (0, *(self._new_length() for _ in range(count))))
        node = helper.make_node("Expand", ["empty", "sizes"], ["y"])
        return list(self._add_extern(node, [empty, sizes], expanded, "it reads sizes from data").shape[1:])


def _count(vector: Value | None) -> int | None:
    is_vector = vector and vector.rank == 1 and vector.type.is_fixed and not vector.is_opaque
    return fixed(vector.shape[0]) if vector and is_vector else None


def _ranks(node: NodeProto, operands: Sequence[Value | None]) -> list[int]:
    """Those that the first operands must have for `node` to be valid, where they follow from the node."""
    lists = {attribute.name: attribute.ints or attribute.floats for attribute in node.attribute}
    typed = [x for x in operands[:2] if x and not x.is_opaque]
    if "kernel_shape" in lists:
        return [len(lists["kernel_shape"]) + 2]
    if node.op_type in ("Conv", "ConvTranspose", "GridSample"):
        return [typed[0].rank] * 2 if typed else []
    if node.op_type in ("Resize", "Upsample") and "axes" not in lists:
        amounts = operands[2:] or operands[1:]  # the roi comes first where there is one
        return list(filter(None, [len(lists.get("scales", ())), *map(_count, amounts)]))[:1]
    return _FIXED_RANKS.get(node.op_type, [])
