"""The checks on the arguments of `warp`, and its rules for shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from resample_ir.api.arrays import outline
from resample_ir.frontend.presets.warp import Transform
from resample_ir.ir.emitter import normalize_axis
from resample_ir.ir.indexing import Border
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.text.names import either
from resample_ir.ir.types import DType, Shape, format_shape
from resample_ir.runtime.tracers.arguments import constant, for_checking, is_symbolic
from resample_ir.support.bfloat16 import is_bfloat16
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import in_native_order, is_on_device

if TYPE_CHECKING:
    from resample_ir.runtime.cuda.arrays import AnyArray

_Choice = TypeVar("_Choice")

_FILTERS = {x.value: x for x in (Filter.NEAREST, Filter.LINEAR, Filter.CUBIC, Filter.SPLINE)}
_MODES = {  # by the number of axes
    2: _FILTERS | {"bilinear": Filter.LINEAR, "bicubic": Filter.CUBIC},
    3: _FILTERS | {"trilinear": Filter.LINEAR, "tricubic": Filter.CUBIC},
}
_PADDINGS = {
    "constant": Border.CONSTANT,
    "border": Border.EDGE,
    "reflect": Border.REFLECT,
    "symmetric": Border.SYMMETRIC,
    "wrap": Border.WRAP,
}
LARGEST_ENTRY = 1e280  # of a matrix, so that no position overflows


def only_one(**arguments: Any) -> tuple[str, Any]:
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) != 1:
        raise ResampleError(f"give one of {', '.join(arguments)}; got {' and '.join(given) or 'none'}")
    return given[0], arguments[given[0]]


def _chosen(word: Any, choices: Mapping[str, _Choice], kind: str) -> _Choice:
    if not isinstance(word, str) or word not in choices:
        raise ResampleError(f"{word!r} is not {kind}; use {', '.join(choices)}")
    return choices[word]


def _whole_numbers(values: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise ResampleError(f"expected a sequence of whole numbers, not {values!r}") from None


def checked_axes(given: Any, rank: int) -> tuple[int, ...]:
    axes = tuple(
        normalize_axis(axis, rank) for axis in ((-2, -1) if given is None else _whole_numbers(given))
    )
    if len(axes) not in _MODES or len(set(axes)) != len(axes):
        raise ResampleError(f"expected two or three different axes, ([z,] y, x), not {given!r}")
    return axes


def checked_size(given: Any, count: int, is_traced: bool) -> tuple[int, ...]:
    if is_traced and isinstance(given, list | tuple) and any(map(is_symbolic, given)):
        size = tuple(map(for_checking, given))
    else:
        size = _whole_numbers(constant(given) if is_traced else given)
    if len(size) != count or not all(0 <= length < 2**31 for length in size):
        raise ResampleError(f"expected {count} lengths from 0 to 2**31 - 1, one for each axis, not {given!r}")
    return size


def checked_filter(mode: Any, dtype: DType, count: int) -> Filter:
    filter = _chosen(mode, _MODES[count], f"a mode for {count} axes")
    if dtype is DType.BOOL and filter is not Filter.NEAREST:
        raise ResampleError(f"{mode} cannot blend a bool image; use nearest, or convert it to floats")
    return filter


def checked_border(padding: Any) -> Border:
    return _chosen(padding, _PADDINGS, "a padding")


def checked_sampling(
    axes: Any, mode: Any, padding: Any, dtype: DType, rank: int
) -> tuple[tuple[int, ...], Filter, Border]:
    with located("axes"):
        axes = checked_axes(axes, rank)
    with located("mode"):
        filter = checked_filter(mode, dtype, len(axes))
    with located("padding"):
        return axes, filter, checked_border(padding)


def transform_numbers(given: Any, image_on_device: bool, is_traced: bool) -> AnyArray:
    if not image_on_device and is_on_device(given):
        raise ResampleError("it is on a GPU and x is not; move one of them")
    try:
        if isinstance(given, list | tuple):
            values: AnyArray = np.array(constant(given) if is_traced else given)
        else:
            values = outline(given, is_traced)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ResampleError(f"expected an array, or nested lists of one length: {error}") from None
    if values.dtype.kind not in "iuf" and not is_bfloat16(values.dtype):
        raise ResampleError(f"expected real numbers, not {values.dtype}")
    return in_native_order(values) if isinstance(values, np.ndarray) else values


def matrix_kind(matrix: AnyArray, count: int) -> Transform:
    kinds = {(count, count + 1): Transform.AFFINE, (count + 1, count + 1): Transform.PERSPECTIVE}
    for shape, kind in kinds.items():
        if matrix.shape[-2:] == shape:
            return kind
    choices = " or ".join(f"{rows}x{columns} ({kind})" for (rows, columns), kind in kinds.items())
    raise ResampleError(f"{count} axes take {choices}, not {format_shape(matrix.shape)}; check axes=")


def matrix_reaches(matrix: AnyArray, size: tuple[int, ...], border: Border) -> list[float]:
    """The largest terms in the sums that give a position."""
    if not isinstance(matrix, np.ndarray):  # it is on a GPU or being traced, and any position is safe
        return [unread_reach(matrix, border)]
    columns = np.abs(matrix, dtype=np.float64).reshape(-1, len(size) + 1).max(axis=0, initial=0).tolist()
    if not all(largest <= LARGEST_ENTRY for largest in columns):
        raise ResampleError(f"it holds a number that is not finite, or is beyond {LARGEST_ENTRY}")
    return [largest * length for largest, length in zip(columns, (*size[::-1], 1), strict=True)]


def unread_reach(transform: AnyArray, border: Border) -> float:
    """Far from the image, a position's last digits matter only where the padding repeats the image."""
    repeats = border not in (Border.CONSTANT, Border.EDGE)
    return math.inf if repeats and not np.can_cast(transform.dtype, np.float32) else 0


def plain_matrix(matrix: AnyArray, dtype: DType) -> AnyArray:
    """In one type and layout, so that every way to write a matrix shares one module."""
    return np.ascontiguousarray(matrix, dtype.numpy) if isinstance(matrix, np.ndarray) else matrix


def missing_axes(transform: Transform, rank: int, count: int) -> int:
    """How many of the warped axes the result lacks, for a grid that is a list of points or a slice."""
    return max(count + 1 - rank, 0) if transform is Transform.GRID and rank > 1 else 0


def check_field(transform: Transform, field: AnyArray, count: int, size: Shape | None) -> None:
    missing = missing_axes(transform, field.ndim, count)
    if field.ndim + missing <= count or field.shape[-1] != count:
        shapes = ["[..., h, w, 2]", "[n, 2]"] if count == 2 else ["[..., d, h, w, 3]", "[h, w, 3]", "[n, 3]"]
        expected = either(shapes) if transform is Transform.GRID else shapes[0]
        raise ResampleError(f"{count} axes take shape {expected}, not {format_shape(field.shape)}")
    lengths = field.shape[-1 - count : -1]
    if size is not None and missing:
        raise ResampleError(f"it has fewer than {count} axes of positions, which set the shape; give no size")
    if size is not None and size != lengths:
        raise ResampleError(
            f"it covers {format_shape(lengths)} pixels, but the result is to have {format_shape(size)}; "
            f"if that is meant, pass size={lengths}"
        )


def added_axes(leading: tuple[int, ...], batch: tuple[int, ...]) -> int:
    """How many the image gains in front, so that its first axes pair with those of the batch."""
    if not leading:
        return len(batch)
    clashes = any(b != n and 1 not in (b, n) for b, n in zip(batch, leading, strict=False))
    if clashes or len(batch) > len(leading):
        raise ResampleError(
            f"its batch, {format_shape(batch)}, does not pair with the first axes of x, "
            f"{format_shape(leading)}; to warp all of x by each, pass x[None]"
        )
    return 0
