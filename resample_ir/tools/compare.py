"""Whether a result agrees with a reference, within what rounding can explain.

`verify`, `bench`, `identify`, the benchmarks and the tests all take their tolerances from here.
"""

from dataclasses import dataclass

import numpy as np

from resample_ir.ir.types import Array, DType, format_shape

# Of the largest input magnitude. The half types get four of their rounding units.
_RELATIVE_ERROR = {DType.F64: 1e-12, DType.F32: 4e-6, DType.F16: 4 * 2**-11, DType.BF16: 4 * 2**-8}
_ONNXRUNTIME_F32_ERROR = 1e-5
_WIDEST_WITH_EXACT_F64 = 1920  # beyond it, torch rounds f64 coordinates enough to matter
_WHOLE_MODEL_ERROR = 2e-4  # of the largest result
_TRANSFORM_GRADIENT_ERROR = 1e-4  # of the largest gradient
# An argmax, comparison or cast may fall either way where its operand is within rounding of a boundary.
_MOST_FLIPPED = 1e-4


@dataclass(frozen=True)
class Report:
    """The outcome of a comparison, which is true when the arrays agree."""

    largest_error: float
    tolerance: float
    problem: str | None = None

    def __bool__(self) -> bool:
        return self.problem is None

    def __str__(self) -> str:
        return self.problem or f"the largest error is {self.largest_error:.3g}, within {self.tolerance:.3g}"


def tolerance(
    dtype: DType, source: Array, *, other_coordinates: tuple[int, ...] = (), onnxruntime: bool = False
) -> float:
    """The absolute error that filtering `source` into `dtype` may have. Picking pixels may have none.

    When the two sides compute coordinates in different arithmetic, `other_coordinates` gives the
    source's lengths on the resized axes, since that error grows with them.
    """
    if not dtype.is_float:
        return 2 if other_coordinates and dtype is DType.U8 else 0
    values = source.astype(np.float64)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    magnitude, length = max(-low, high), sum(other_coordinates)
    relative = _ONNXRUNTIME_F32_ERROR if onnxruntime and dtype is DType.F32 else _RELATIVE_ERROR[dtype]
    if dtype is not DType.F64:
        return relative * magnitude + 2**-22 * length * (high - low)
    if max(other_coordinates, default=0) > _WIDEST_WITH_EXACT_F64:
        return 2**-23 * length * magnitude
    return relative * magnitude


def last_digits(reference: Array) -> Array:
    """The tolerance of one op for each value, on its own size or else the usual one."""
    sizes = np.nan_to_num(np.abs(reference.astype(np.float64)), posinf=0)
    relative = tolerance(DType.of(reference.dtype), np.ones(1), onnxruntime=True)
    return np.asarray(relative * np.maximum(sizes, np.median(sizes) if sizes.size else 0))


def whole_model_tolerance(reference: Array) -> float:
    """It covers a rounding of a computed coordinate, and sums that run in another order."""
    return _WHOLE_MODEL_ERROR * float(np.abs(reference).max())


def transform_gradient_tolerance(reference: Array) -> float:
    """For the gradient of a grid, flow or matrix, which follows the rounding of coordinates."""
    return _TRANSFORM_GRADIENT_ERROR * float(np.abs(reference).max())


def flipped_by_chance(result: Array) -> int:
    """How many values may differ freely where nothing shows which are at near ties."""
    return 0 if DType.of(result.dtype).is_float else int(_MOST_FLIPPED * result.size)


def compare(result: Array, reference: Array, tolerance: float = 0) -> Report:
    """Types and shapes must be the same, and so must each NaN and infinity. The rest may be off."""
    if problem := _type_problem(result, reference):
        return Report(np.inf, tolerance, problem)
    return _report(distance(result, reference), tolerance, result, reference)


def compare_argmax(result: Array, scores: Array, axis: int, tolerance: float) -> Report:
    """Compare with `scores.argmax(axis)`, allowing a position that scores within `tolerance` of the best."""
    reference = np.asarray(scores.argmax(axis), np.int64)
    if problem := _type_problem(result, reference):
        return Report(np.inf, tolerance, problem)
    valid = result.clip(0, scores.shape[axis] - 1)
    chosen, best = (
        np.take_along_axis(scores, np.expand_dims(at, axis), axis).squeeze(axis) for at in (valid, reference)
    )
    return _report(np.where(result == valid, distance(chosen, best), np.inf), tolerance, result, reference)


def _type_problem(result: Array, reference: Array) -> str | None:
    given, expected = (f"{x.dtype}{format_shape(x.shape)}" for x in (result, reference))
    return None if given == expected else f"expected {expected}, got {given}"


def distance(a: Array, b: Array) -> Array:
    """`abs(a - b)` without overflow. A NaN or an infinity is at zero from its like, and far from all else."""
    if a.dtype.kind in "iub":
        larger, smaller = np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)
        return np.asarray(np.subtract(larger, smaller), np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        a, b = a.astype(np.float64), b.astype(np.float64)
        gap = np.abs(a - b)
    alike = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(alike, 0, np.where(np.isnan(gap), np.inf, gap))


def fraction_bits(values: Array, most: int) -> Array:
    """How many binary places each value needs, up to `most`. A sum of few places is exact in any order."""
    bits, wide = np.zeros(values.shape, np.int8), values.astype(np.float64)
    for places in range(most):
        bits += wide * 2**places % 1 != 0
    return bits


def _report(errors: Array, tolerance: float, result: Array, reference: Array) -> Report:
    largest = float(errors.max(initial=0))
    if largest <= tolerance:
        return Report(largest, tolerance)
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    problem = (
        f"{np.count_nonzero(errors > tolerance)} of {errors.size} values are off by more than "
        f"{tolerance:.3g}; at {format_shape(worst)} expected {reference[worst]!s}, got {result[worst]!s}"
    )
    return Report(largest, tolerance, problem)
