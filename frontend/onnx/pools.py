"""Pooling, and its inverse."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from resample_ir.frontend.common.pooling import sliding_window, unpool
from resample_ir.frontend.onnx.node import (
    Converter,
    NotCompiledError,
    OnnxNode,
    check_count,
    require_shape,
    spatial_axes,
)
from resample_ir.frontend.onnx.powers import power
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, apply, maximum, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.ops import pointwise as ops
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.views import element_count
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType, Shape
from resample_ir.support.errors import ResampleError

Windows = tuple[Window, ...]
_AUTO_PADS = {word: word for word in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}


def _per_axis(node: OnnxNode, name: str, default: Sequence[int], count: int) -> list[int]:
    numbers = node.integers(name) or list(default)
    check_count(name, numbers, count, "one for each spatial axis")
    if min(numbers) < 1:
        raise ResampleError(f"{name} must all be at least 1, not {numbers}")
    return numbers


def _explicit_pads(node: OnnxNode, count: int) -> list[tuple[Dim, Dim]]:
    pads = node.integers("pads") or [0] * (2 * count)
    check_count("pads", pads, 2 * count, "the amount before each spatial axis, then the amount after each")
    if min(pads) < 0:
        raise ResampleError(f"pads cannot be negative: {pads}")
    return list(zip(pads[:count], pads[count:], strict=True))


def same_pads(length: Dim, span: int, stride: int, odd_one_first: bool, crops: bool) -> tuple[Dim, Dim]:
    """The padding that `ceil(length / stride)` windows fill. A negative total splits as in onnxruntime."""
    total = (length - 1) // stride * stride + span - length
    if span < stride and not crops:
        total = maximum(total, 0)
    before = apply("trunc", ratio(total + int(odd_one_first), 2))
    return before, total - before


def sliding_windows(
    emit: Emitter, node: OnnxNode, kernel_shape: Sequence[int] = (), *, crops: bool = True
) -> Windows:
    """`kernel_shape` stands in where the node may leave that attribute out.

    `crops` says whether SAME padding can be negative. The pools' specification has a formula that can.
    """
    auto_pad = node.choice("auto_pad", _AUTO_PADS)
    # With auto_pad, the specification's lengths are the same in both modes.
    ceil_mode = node.flag("ceil_mode") and auto_pad == "NOTSET"
    x = node.operand(0)
    axes = spatial_axes(x)
    defaults = {"kernel_shape": kernel_shape, "strides": [1] * len(axes), "dilations": [1] * len(axes)}
    lists = [_per_axis(node, name, default, len(axes)) for name, default in defaults.items()]
    windows = []
    for axis, pads, (taps, stride, dilation) in zip(
        axes, _explicit_pads(node, len(axes)), zip(*lists, strict=True), strict=True
    ):
        if auto_pad != "NOTSET" and pads != (0, 0):
            raise NotCompiledError(f'it takes pads or auto_pad "{auto_pad}", not both')
        if auto_pad.startswith("SAME"):
            span = dilation * (taps - 1) + 1
            pads = same_pads(x.shape[axis], span, stride, auto_pad == "SAME_LOWER", crops)
            # Worked out from the pads, the size would mention the length many times.
            size = (x.shape[axis] + (stride - 1)) // stride
            emit.require(size >= 1, f"the window does not fit axis {axis} and its padding")
            windows.append(Window(axis, size, taps, stride, dilation, *pads))
        else:
            windows.append(sliding_window(emit, x, axis, taps, stride, dilation, pads, ceil_mode))
    return tuple(windows)


def _whole_axes(emit: Emitter, node: OnnxNode) -> Windows:
    return tuple(Window(axis, 1) for axis in spatial_axes(node.operand(0)))


def _average(windows: Callable[[Emitter, OnnxNode], Windows], emit: Emitter, node: OnnxNode) -> Value:
    divisor = Divisor.PADDED if node.flag("count_include_pad") else Divisor.INSIDE
    axes = windows(emit, node)
    if divisor is Divisor.PADDED:
        # ONNX's own test of a dilated window counts the taps that hang over the padding's end.
        axes = tuple(w if w.dilation == 1 else replace(w, after=w.after + w.stride) for w in axes)
    return emit.add(Pool(Combine.SUM, axes, divisor), node.operand(0))


def _norm(windows: Callable[[Emitter, OnnxNode], Windows], emit: Emitter, node: OnnxNode) -> Value:
    p = node.positive("p")
    total, x = Pool(Combine.SUM, windows(emit, node)), node.operand(0)
    wide = emit.cast(x, ops.check_dtypes(ops.FLOATS, x.type).computed_as)
    powers = power(emit, emit.add(ops.Abs(), wide), p)
    return emit.cast(power(emit, emit.add(total, powers), 1 / p), x.dtype)


def _max(windows: Callable[[Emitter, OnnxNode], Windows], emit: Emitter, node: OnnxNode) -> list[Value]:
    column_major = node.flag("storage_order")
    axes, x = windows(emit, node), node.operand(0)
    values = emit.add(Pool(Combine.MAX, axes), x)
    if node.output_count == 1:
        return [values]
    within_plane = emit.add(Pool(Combine.ARGMAX, axes), x)
    if column_major:
        within_plane = _column_major(emit, within_plane, x.shape[2:])
    return [values, emit.add(ops.Add(), within_plane, _plane_starts(emit, x.shape))]


def _column_major(emit: Emitter, position: Value, lengths: Shape) -> Value:
    """A row-major `position`, counted with the first axis fastest."""
    result = emit.scalar(0, DType.I64)
    for length in (emit.scalar(length, DType.I64) for length in reversed(lengths)):
        outer = emit.add(ops.Div(), position, length)
        coordinate = emit.add(ops.Sub(), position, emit.add(ops.Mul(), outer, length))
        result, position = emit.add(ops.Add(), emit.add(ops.Mul(), result, length), coordinate), outer
    return result


def _plane_starts(emit: Emitter, shape: Shape) -> Value:
    planes = emit.counting(element_count(shape[:2]))
    starts = emit.add(ops.Mul(), planes, emit.scalar(element_count(shape[2:]), DType.I64))
    return emit.reshape(starts, (*shape[:2], *[1] * len(shape[2:])))


def _max_unpool(emit: Emitter, node: OnnxNode) -> Value:
    x, positions = node.operand("X"), node.operand("I")
    count = len(spatial_axes(x))
    kernel, strides = (
        _per_axis(node, "kernel_shape", [], count),
        _per_axis(node, "strides", [1] * count, count),
    )
    lengths = [
        (length - 1) * stride + taps - before - after
        for length, taps, stride, (before, after) in zip(
            x.shape[2:], kernel, strides, _explicit_pads(node, count), strict=True
        )
    ]
    shape = node.integers("output_shape") if node.has("output_shape") else [*x.shape[:2], *lengths]
    check_count("output_shape", shape, x.rank, "one for each axis")
    require_shape(emit, "I", positions, x.shape)
    return unpool(emit, x, positions, tuple(shape), batch_axes=0)


CONVERTERS: dict[str, Converter] = {
    "AveragePool": partial(_average, sliding_windows),
    "GlobalAveragePool": partial(_average, _whole_axes),
    "GlobalLpPool": partial(_norm, _whole_axes),
    "GlobalMaxPool": partial(_max, _whole_axes),
    "LpPool": partial(_norm, sliding_windows),
    "MaxPool": partial(_max, sliding_windows),
    "MaxUnpool": _max_unpool,
}
