"""The meaning and the type rule of `pool`."""

import re
from math import inf, nan

import numpy as np
import pytest

import resample_ir as rir
from tests.ir.text import check_op, one_node

f32, i8, i64 = np.float32, np.int8, np.int64
ROW = f32([2, 4, 8, 16])
PADDED = (
    "{axis = 0, size = 3, taps = 3, stride = 2, before = 1, after = 1}"  # the last hangs over the padding
)
MISSES = "{axis = 0, size = 2, taps = 1, before = 1}"
PAIRS = "{axis = 0, size = 1, taps = 2}, {axis = 1, size = 2, taps = 2, stride = 2}"


@pytest.mark.parametrize(
    ("attributes", "x", "expected"),
    [
        (f"combine = sum, axes = [{PADDED}]", ROW, f32([6, 28, 16])),
        (f"combine = sum, axes = [{PADDED}], divisor = inside", ROW, f32([3, 28 / 3, 16])),
        (f"combine = sum, axes = [{PADDED}], divisor = padded", ROW, f32([2, 28 / 3, 8])),
        ("combine = sum, axes = [{axis = 0, size = 2, taps = 2, dilation = 2}]", ROW, f32([10, 20])),
        ("combine = sum, axes = [{axis = 0, size = 3}], divisor = inside", ROW, f32([3, 6, 12])),
        (f"combine = max, axes = [{PADDED}]", -ROW, f32([-2, -4, -16])),
        (f"combine = max, axes = [{PADDED}]", f32([nan, 1, 2, 0]), f32([nan, 2, 0])),
        (f"combine = argmax, axes = [{PAIRS}]", i8([[0, 7, 0, 0], [7, 0, 0, 1]]), i64([[1, 7]])),
        (f"combine = argmax, axes = [{PAIRS}]", f32([[0, nan, nan, 9], [nan, 9, 0, 0]]), i64([[4, 2]])),
        (f"combine = sum, axes = [{MISSES}], divisor = inside", ROW, f32([0, 2])),
        (f"combine = max, axes = [{MISSES}]", ROW, f32([-inf, 2])),
        (f"combine = max, axes = [{MISSES}]", i8([5]), i8([-128, 5])),
    ],
)
def test_meaning(attributes, x, expected):
    check_op("pool", attributes, [x], expected)


@pytest.mark.parametrize(
    ("attributes", "operand", "message"),
    [
        (f"combine = sum, axes = [{PADDED}]", "u8[4]", "does not take u8"),
        (f"combine = max, axes = [{PADDED}], divisor = inside", "f32[4]", "divisor has no meaning for max"),
        ("combine = max, axes = []", "f32[4]", "at least one axis"),
        (f"combine = max, axes = [{PADDED}, {PADDED}]", "f32[4]", "axis 0 is named twice"),
        ("combine = max, axes = [{axis = 1, size = 1}]", "f32[4]", "f32[4] has no axis 1"),
        ("combine = max, axes = [{axis = 0, size = 1, stride = 2}]", "f32[4]", "has no stride"),
        ("combine = max, axes = [{axis = 0, size = 1, taps = 0}]", "f32[4]", "taps must be at least 1"),
        ("combine = max, axes = [{axis = 0, size = 1}]", "f32[0]", "an empty axis cannot be pooled"),
    ],
)
def test_type_rule(attributes, operand, message):
    with pytest.raises(rir.ResampleError, match=f"pool: .*{re.escape(message)}"):
        one_node("pool", attributes, [operand], "u8[]")


def test_a_symbolic_window_is_checked_at_the_call():
    attributes = "combine = max, axes = [{axis = 0, size = 2, taps = n // 2, stride = n // 2}]"
    graph = rir.parse(str(one_node("pool", attributes, ["f32[n]"], "f32[2]")))
    assert rir.evaluate(graph, ROW).tolist() == [4, 16]
    with pytest.raises(rir.ResampleError, match="taps must be at least 1, not 0"):
        rir.evaluate(graph, ROW[:1])
