"""The meaning and the type rules of `sample` and `sample_bins`."""

import re
from math import inf, nan

import numpy as np
import pytest

import resample_ir as rir
from tests.ir.text import check_op, one_node

f32, i64 = np.float32, np.int64
ROW = f32([2, 4, 8, 16])
AROUND = f32([-1.5, -0.5, 1.25, 3.5, 5])
PLANES = np.arange(1, 13, dtype=f32).reshape(2, 1, 2, 3)


def along(filter, border="constant"):
    return f"axes = [{{axis = 0, filter = {filter}, border = {border}}}]"


@pytest.mark.parametrize(
    ("attributes", "image", "x", "expected"),
    [
        (along("linear"), ROW, AROUND, f32([0, 1, 5, 8, 0])),
        (along("linear") + ", fill = 10", ROW, AROUND, f32([10, 6, 5, 13, 10])),
        (along("linear", "edge"), ROW, AROUND, f32([2, 2, 5, 16, 16])),
        (along("linear", "reflect"), ROW, AROUND, f32([6, 3, 5, 12, 4])),
        (along("linear", "symmetric"), ROW, AROUND, f32([3, 2, 5, 16, 8])),
        (along("linear", "wrap"), ROW, AROUND, f32([12, 9, 5, 9, 4])),
        (along("linear", "reflect"), ROW[:1], AROUND, f32([2] * 5)),
        (along("linear") + ", fill = nan", ROW, f32([0, 3, 3.5]), f32([2, 16, nan])),
        (along("linear"), ROW, f32([nan, inf, 1e30]), f32([nan, nan, 0])),
        (along("linear", "edge"), ROW, f32([nan, inf, -inf]), f32([2, 16, 2])),
        # Halfway between pixels the weights are (a, 4 - a, 4 - a, a) / 8.
        (along("cubic"), ROW, f32([1.5, 2]), f32([(4.75 * 12 - 0.75 * 18) / 8, 8])),
        (along("cubic", "edge") + ", cubic_a = -0.5", ROW, f32([-0.5]), f32([(4.5 * 4 - 0.5 * 6) / 8])),
        (along("nearest"), ROW, f32([-0.5, 0.5, 1.5, 2.5, 3.5, nan]), f32([2, 2, 8, 8, 0, 0])),
        (along("nearest") + ", fill = -1", i64([2**62 + 1]), f32([0, 1]), i64([2**62 + 1, -1])),
        (along("nearest") + f", fill = {2**62 + 1}", i64([7]), f32([0, 1]), i64([7, 2**62 + 1])),
        (along("linear"), f32([[0], [8]]), f32([[0.25, 0.5]]), f32([[2, 4]])),  # one image, two grids
        (along("linear"), f32([[0, 4], [8, 0]]), f32([[0.25]]), f32([[2, 3]])),  # and the reverse
    ],
)
def test_sample(attributes, image, x, expected):
    check_op("sample", attributes, [image, x], expected)


def test_each_axis_has_its_own_filter_and_border():
    axes = "axes = [{axis = 1, filter = linear}, {axis = 0, filter = nearest, border = wrap}]"
    check_op(
        "sample", axes, [PLANES[0, 0], f32([[0.5, 2.5]]), f32([[2.2], [-1]])], f32([[1.5, 1.5], [4.5, 3]])
    )


@pytest.mark.parametrize(
    ("combine", "batch", "rows", "columns", "expected"),
    [
        ("sum", 0, (-0.5, 1, 2), (-0.5, 1, 3), 1 + 2 + 3 + 4 + 5 + 6),
        ("sum", 1, (0, 1, 1), (0, 1, 1), (7 + 8 + 10 + 11) / 4),
        ("max", 1, (0, 1, 1), (0, 1, 1), 11 / 4),
        ("sum", 9, (-0.5, 1, 1), (-0.5, 1, 1), 7),
        ("sum", 0, (-0.5, 1, 1), (-1000.5, 1, 2000), 1 + 1 + 2 + 3 + 3),  # only -1 to 3 count
        ("max", 0, (0, 1, 0), (0, 1, 1), 0),
    ],
)
def test_sample_bins(combine, batch, rows, columns, expected):
    *operands, result = (np.full((1, 1, 1, 1), x, f32) for x in (batch, *rows, *columns, expected))
    check_op("sample_bins", f"combine = {combine}", [PLANES, *operands], result)


@pytest.mark.parametrize(
    ("op", "attributes", "operands", "message"),
    [
        ("sample", "axes = []", ["f32[4]"], "a coordinate for each of one or more axes"),
        ("sample", along("linear"), ["f32[4]"], "a coordinate for each of one or more axes"),
        ("sample", along("lanczos"), ["f32[4]", "f32[2]"], "nearest, linear, cubic or b_spline"),
        ("sample", along("linear"), ["u8[4]", "f32[2]"], "differ in type"),
        ("sample", along("nearest"), ["f32[4]", "f16[2]"], "does not take f16"),
        ("sample", along("linear"), ["f32[4, 3]", "f32[2]"], "must have the image's rank, 2"),
        ("sample", along("linear"), ["f32[4, 3]", "f32[5, 2]"], "do not broadcast"),
        ("sample", along("linear"), ["f32[0]", "f32[2]"], "has nothing to sample"),
        ("sample", along("linear") + ", cubic_a = -0.5", ["f32[4]", "f32[2]"], "needs the cubic filter"),
        ("sample", along("linear", "wrap") + ", fill = 1", ["f32[4]", "f32[2]"], "needs a constant border"),
        ("sample", along("nearest") + ", fill = 0.5", ["u8[4]", "f32[2]"], "0.5 is not a value of type u8"),
        ("sample_bins", "combine = sum", ["f32[1, 1, 1, 1]"] * 7, "it takes 8 operands, not 7"),
        ("sample_bins", "combine = sum", ["f32[1, 1, 1]"] * 8, "an image of rank 4"),
        ("sample_bins", "combine = argmax", ["f32[1, 1, 1, 1]"] * 8, "the sum or max"),
        ("sample_bins", "combine = sum", ["f16[1, 1, 1, 1]"] * 8, "does not take f16"),
    ],
)
def test_type_rule(op, attributes, operands, message):
    with pytest.raises(rir.ResampleError, match=f"{op}: .*{re.escape(message)}"):
        one_node(op, attributes, operands, "u8[]")
