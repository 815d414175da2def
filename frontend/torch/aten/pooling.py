"""Max and average pooling, and unpooling. Adaptive averages are the `area` mode of `resize`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from resample_ir.frontend.common.pooling import sliding_window, unpool
from resample_ir.frontend.torch.aten.promotion import check_kernel_exists
from resample_ir.frontend.torch.aten.table import converts
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import FLOATS, NUMBERS, Add, Div, Mul, Sub
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.views import Contiguous, Expand
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

Lengths = Dim | Sequence[Dim]


def _pooled_axes(emit: Emitter, x: Value, count: int) -> range:
    """The last `count` axes. Before them come the channels, and perhaps a batch, which alone may be empty."""
    if x.rank not in (count + 1, count + 2):
        raise ResampleError(f"it takes a tensor of rank {count + 1} or {count + 2}, not {x.type}")
    for axis in range(x.rank - count - 1, x.rank):
        emit.require(x.shape[axis] > 0, f"axis {axis} is empty, which only the batch may be")
    return range(x.rank - count, x.rank)


def per_axis(name: str, given: Lengths, count: int) -> list[Dim]:
    lengths = list(given) if isinstance(given, Sequence) else [given]
    if len(lengths) not in (1, count):
        raise ResampleError(f"{name} has {len(lengths)} numbers; give one, or one for each pooled axis")
    return lengths * (count // len(lengths))


def _windows(
    count: int,
    emit: Emitter,
    x: Value,
    kernel: Lengths,
    stride: Lengths = (),
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
) -> tuple[Window, ...]:
    stride = kernel if stride in ([], ()) else stride
    named = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    columns = [per_axis(name, given, count) for name, given in named.items()]
    windows = []
    for axis, taps, step, pad, gap in zip(_pooled_axes(emit, x, count), *columns, strict=True):
        emit.require((pad >= 0) & (pad <= taps // 2), "padding must be from 0 to half the kernel size")
        windows.append(sliding_window(emit, x, axis, taps, step, gap, (pad, pad), ceil_mode))
    return tuple(windows)


def _maxima_and_positions(emit: Emitter, x: Value, windows: tuple[Window, ...]) -> list[Value]:
    return [emit.add(Pool(combine, windows), x) for combine in (Combine.MAX, Combine.ARGMAX)]


def _max_pool_with_indices(
    count: int,
    emit: Emitter,
    x: Value,
    kernel: Lengths,
    stride: Lengths = (),
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
) -> list[Value]:
    check_kernel_exists(x, NUMBERS)
    windows = _windows(count, emit, x, kernel, stride, padding, dilation, ceil_mode)
    return _maxima_and_positions(emit, x, windows)


def _max_pool(
    count: int,
    emit: Emitter,
    x: Value,
    kernel: Lengths,
    stride: Lengths = (),
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
) -> Value:
    check_kernel_exists(x, FLOATS if count == 1 else NUMBERS)
    return emit.add(
        Pool(Combine.MAX, _windows(count, emit, x, kernel, stride, padding, dilation, ceil_mode)), x
    )


def _adaptive_max_pool(count: int, emit: Emitter, x: Value, sizes: Lengths) -> list[Value]:
    check_kernel_exists(x, FLOATS)
    windows = tuple(map(Window, _pooled_axes(emit, x, count), per_axis("output_size", sizes, count)))
    for window in windows:
        emit.require(window.size > 0, f"axis {window.axis} would be pooled to length 0; use a larger size")
    return [_in_eager_format(emit, y, count) for y in _maxima_and_positions(emit, x, windows)]


def _avg_pool(
    count: int,
    emit: Emitter,
    x: Value,
    kernel: Lengths,
    stride: Lengths = (),
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    check_kernel_exists(x, (*((DType.F32, DType.F64) if count == 3 else FLOATS), DType.I64))
    if divisor_override == 0:
        raise ResampleError("divisor_override cannot be 0")
    windows = _windows(count, emit, x, kernel, stride, padding, 1, ceil_mode)
    if count == 3:
        for axis, taps in enumerate(per_axis("kernel_size", kernel, count), x.rank - count):
            emit.require(x.shape[axis] >= taps, f"axis {axis} is shorter than the kernel")

    counted = Divisor.PADDED if count_include_pad else Divisor.INSIDE
    if divisor_override is not None:
        total = _window_sums(emit, x, windows)
        y = emit.cast(emit.add(Div(), total, emit.scalar(divisor_override, total.dtype)), x.dtype)
    elif x.dtype.is_float:
        y = emit.add(Pool(Combine.SUM, windows, counted), x)
    else:
        y = emit.add(Div(), _window_sums(emit, x, windows), _tap_counts(emit, x, windows, counted))
    return _in_eager_format(emit, y, count)


def _window_sums(emit: Emitter, x: Value, windows: tuple[Window, ...]) -> Value:
    """In the type that `x` is computed in."""
    pool = Pool(Combine.SUM, windows)
    if x.dtype.is_float:
        return emit.add(pool, emit.cast(x, x.dtype.computed_as))
    # A pool adds floats. f64 cannot hold every i64, but it holds the sums of their halves.
    unit = emit.scalar(2**32, DType.I64)
    high = emit.add(Div(), x, unit)
    low = emit.add(Sub(), x, emit.add(Mul(), high, unit))
    high, low = (emit.cast(emit.add(pool, emit.cast(half, DType.F64)), DType.I64) for half in (high, low))
    return emit.add(Add(), emit.add(Mul(), high, unit), low)


def _tap_counts(emit: Emitter, x: Value, windows: tuple[Window, ...], counted: Divisor) -> Value:
    """The window sums of a plane of ones, which covers the padding too if that counts."""
    plane: list[Dim] = [1] * x.rank
    for window in windows:
        padding = window.before + window.after if counted is Divisor.PADDED else 0
        plane[window.axis] = x.shape[window.axis] + padding
    if counted is Divisor.PADDED:
        windows = tuple(replace(window, before=0, after=0) for window in windows)
    ones = emit.add(Expand(tuple(plane)), emit.scalar(1, DType.F64))
    return emit.cast(_window_sums(emit, ones, windows), DType.I64)


def _in_eager_format(emit: Emitter, y: Value, count: int) -> Value:
    """Of the 3-D kernels, only that of `max_pool3d` keeps channels last."""
    return emit.add(Contiguous(), y) if count == 3 else y


def _max_unpool(count: int, emit: Emitter, x: Value, indices: Value, sizes: Sequence[Dim]) -> Value:
    check_kernel_exists(x, FLOATS)
    if indices.dtype is not DType.I64 or indices.rank != x.rank or len(sizes) != count:
        raise ResampleError(f"it takes i64 indices in the shape of the values, and {count} output lengths")
    for ours, theirs in zip(x.shape, indices.shape, strict=True):
        emit.require(equal(ours, theirs), "the values and the indices differ in shape")
    for size in sizes:
        emit.require(size > 0, "an output length must be at least 1")
    planes = _pooled_axes(emit, x, count).start
    return unpool(emit, x, indices, (*x.shape[:planes], *sizes), planes)


@converts("max_unpool3d")
def max_unpool3d(
    emit: Emitter,
    x: Value,
    indices: Value,
    sizes: Sequence[Dim],
    stride: Sequence[int],
    padding: Sequence[int],
) -> Value:
    """PyTorch only checks `stride` and `padding`, since `sizes` already follows from them."""
    if len(stride) != 3 or len(padding) != 3 or min(stride) < 1:
        raise ResampleError("it takes three strides of at least 1, and three paddings")
    return _in_eager_format(emit, _max_unpool(3, emit, x, indices, sizes), 3)


converts("max_unpool2d")(partial(_max_unpool, 2))
for _count in (1, 2, 3):
    converts(f"max_pool{_count}d")(partial(_max_pool, _count))
    converts(f"max_pool{_count}d_with_indices")(partial(_max_pool_with_indices, _count))
    converts(f"adaptive_max_pool{_count}d")(partial(_adaptive_max_pool, _count))
    converts(f"avg_pool{_count}d")(partial(_avg_pool, _count))
