"""QuantizeLinear and DequantizeLinear, in onnxruntime's order of operations."""

from resample_ir.frontend.onnx.node import Converter, OnnxNode, require_shape
from resample_ir.frontend.onnx.tensors import element_type
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.graph import Op, Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Pool
from resample_ir.ir.ops.views import View, element_count
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_QUANTIZED = (DType.U8, DType.I8, DType.U16, DType.I16)


def _parameters(emit: Emitter, node: OnnxNode, x: Value, dtype: DType) -> tuple[Value, Value]:
    """The scale and the zero point of type `dtype`, in shapes that broadcast against `x`."""
    axis, scale = node.attribute("axis", 1), node.operand(1)
    if node.attribute("block_size", 0):
        raise ResampleError("only a scale for the whole tensor or for one axis is compiled, not blocks")
    has_zero = node.has("x_zero_point") or node.has("y_zero_point")
    zero = node.operand(2) if has_zero else emit.scalar(0, dtype)
    ops.check_dtypes((DType.F32,), scale.type)
    ops.check_dtypes((dtype,), zero.type)

    def aligned(name: str, value: Value) -> Value:
        if element_count(value.shape) == 1:
            return emit.reshape(value, ())
        along = normalize_axis(axis, x.rank)
        require_shape(emit, name, value, [x.shape[along]])
        return emit.reshape(value, (*value.shape, *[1] * (x.rank - along - 1)))

    return aligned("the scale", scale), aligned("the zero point", zero)


def _require_f32(node: OnnxNode, attribute: str) -> None:
    if (code := node.attribute(attribute, 0)) and element_type(code) is not DType.F32:
        raise ResampleError(f"only {attribute} float is compiled")


def _dequantize(emit: Emitter, node: OnnxNode) -> Value:
    _require_f32(node, "output_dtype")
    x = node.operand(0)
    scale, zero = _parameters(emit, node, x, ops.check_dtypes((*_QUANTIZED, DType.I32), x.type))
    exact = DType.I32 if x.dtype is DType.I32 else DType.F32
    steps = emit.add(ops.Sub(), emit.cast(x, exact), emit.cast(zero, exact))
    return emit.add(ops.Mul(), emit.cast(steps, DType.F32), scale)


def _quantize(emit: Emitter, node: OnnxNode) -> Value:
    node.flag("saturate")  # which steers only the 8-bit floats
    _require_f32(node, "precision")
    x, code = node.operand(0), node.attribute("output_dtype", 0)
    ops.check_dtypes((DType.F32,), x.type)
    dtype = node.operand(2).dtype if node.has("y_zero_point") else DType.U8
    if (dtype := element_type(code) if code else dtype) not in _QUANTIZED:
        raise ResampleError(f"only {', '.join(_QUANTIZED)} are compiled, not {dtype}")
    scale, zero = _parameters(emit, node, x, dtype)
    if chosen := _chosen_integers(emit, x, scale, zero, dtype):
        return chosen
    level = emit.add(
        ops.Add(), emit.add(ops.Round(), emit.add(ops.Div(), x, scale)), emit.cast(zero, DType.F32)
    )
    low, high = (emit.scalar(limit, DType.F32) for limit in dtype.limits)
    # Unlike a maximum, this makes the lowest level of a NaN, as onnxruntime does.
    level = emit.add(ops.Where(), emit.add(ops.Less(), low, level), level, low)
    return emit.cast(emit.add(ops.Min(), level, high), dtype)


def _only_chooses(op: Op) -> bool:
    """Whether each result is an element of the operand, picked by its place or by its order."""
    match op:
        case Interpolate():
            return op.filter is Filter.NEAREST and op.fill is None
        case Pool():
            return op.combine is Combine.MAX
    return isinstance(op, View)


def _chosen_integers(emit: Emitter, x: Value, scale: Value, zero: Value, dtype: DType) -> Value | None:
    """Where `x` is chosen among floats that were dequantized alike, the same choice of their integers."""
    choices: list[Op] = []
    while (node := emit.producers.get(x)) and _only_chooses(node.op):
        choices.append(node.op)
        x = node.operands[0]
    integers, constants = x, []
    for kind in (ops.Mul, ops.Sub, ops.Cast):
        if not ((node := emit.producers.get(integers)) and isinstance(node.op, kind)):
            return None
        integers, *others = node.operands
        constants += [_number(emit, other) for other in others]
    step, offset = _number(emit, scale), _number(emit, zero)
    if integers.dtype is not dtype or constants != [step, offset] or not 2.0**-100 < step < 2.0**100:
        return None
    for op in reversed(choices):
        integers = emit.add(op, integers)
    return integers


def _number(emit: Emitter, value: Value) -> float:
    """NaN, which equals nothing, unless `value` is a constant scalar."""
    known = emit.known(value) if value.rank == 0 else None
    return float("nan" if known is None else known)


CONVERTERS: dict[str, Converter] = {"DequantizeLinear": _dequantize, "QuantizeLinear": _quantize}
