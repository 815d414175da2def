import numpy as np
import pytest

from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare, compare_argmax, tolerance

SOURCE = np.array([-10, 2, np.nan, np.inf])  # magnitude 10, range 12


@pytest.mark.parametrize(
    ("dtype", "options", "expected"),
    [
        ("f64", {}, 1e-11),
        ("f32", {}, 4e-5),
        ("f32", {"onnxruntime": True}, 1e-4),
        ("f16", {}, 40 / 2048),
        ("bf16", {}, 40 / 256),
        ("u8", {}, 0),
        ("f64", {"other_coordinates": (1080, 1920)}, 1e-11),
        ("f64", {"other_coordinates": (4096,)}, 10 / 2048),
        ("f32", {"other_coordinates": (1024, 3072)}, 4e-5 + 12 / 1024),
        ("f16", {"other_coordinates": (4096,)}, 40 / 2048 + 12 / 1024),
        ("u8", {"other_coordinates": (64,)}, 2),
        ("i64", {"other_coordinates": (64,)}, 0),
    ],
)
def test_tolerance_follows_the_finite_values_of_the_source(dtype, options, expected):
    assert tolerance(DType(dtype), SOURCE, **options) == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_source_without_finite_values_allows_no_error():
    assert tolerance(DType.F32, np.array([np.nan])) == 0


def test_the_report_holds_the_largest_error_and_its_place():
    reference = np.zeros((2, 2), np.float32)
    result = np.float32([[0, 0.25], [0.5, 0]])
    assert str(compare(result, reference, 0.5)) == "the largest error is 0.5, within 0.5"
    report = compare(result, reference, 0.1)
    assert not report
    assert report.largest_error == 0.5
    assert str(report) == "2 of 4 values are off by more than 0.1; at [1, 0] expected 0.0, got 0.5"


def test_types_and_shapes_must_match():
    x = np.zeros(3, np.float32)
    assert compare(x.astype(np.float64), x, 1).problem == "expected float32[3], got float64[3]"
    assert compare(x[None], x, 1).problem == "expected float32[3], got float32[1, 3]"


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.is_float])
def test_a_non_finite_value_matches_only_its_like(dtype):
    values = np.array([np.nan, np.inf, -np.inf, 1]).astype(dtype.numpy)
    for i, j in np.ndindex(4, 4):
        assert bool(compare(values[[i]], values[[j]], 1e30)) == (i == j)


@pytest.mark.parametrize(
    ("dtype", "a", "b"),
    [
        ("u8", 0, 255),
        ("i8", -128, 127),
        ("i64", 2**62, 2**62 + 1),
        ("i64", -(2**63), 2**63 - 1),
        ("bool", 0, 1),
    ],
)
def test_integers_are_compared_without_wrapping_or_rounding(dtype, a, b):
    x, y = (np.array(value, DType(dtype).numpy) for value in (a, b))
    assert compare(x, x)
    assert not compare(x, y)
    assert compare(x, y).largest_error == compare(y, x).largest_error == float(b - a)


def test_empty_arrays_agree():
    assert compare(np.zeros((0, 3)), np.zeros((0, 3)))


@pytest.mark.parametrize(
    ("labels", "agrees"),
    [([1, 2], True), ([0, 2], True), ([2, 2], False), ([1, 1], False), ([1, 3], False), ([-1, 2], False)],
)
def test_an_argmax_may_differ_only_near_a_tie(labels, agrees):
    scores = np.array([[1, 1 + 1e-7, 0], [0, 5, np.nan]])
    assert bool(compare_argmax(np.array(labels), scores, 1, 1e-6)) == agrees
    assert bool(compare_argmax(np.array(labels), scores.T, 0, 1e-6)) == agrees


def test_an_argmax_must_be_i64():
    assert not compare_argmax(np.zeros(2, np.int32), np.zeros((2, 3)), 1, 0)
