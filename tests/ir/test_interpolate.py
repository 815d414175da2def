"""`interpolate` and its tap tables, against the formulas of docs/reference/ir.md in exact arithmetic."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.ir.tables.recipes import Axis, Coord, Edge, Filter, FixedPoint, Recipe, Rounding
from resample_ir.ir.tables.taps import tap_table
from tests.ir.text import check_op, one_node

HALF = Fraction(1, 2)
BEGIN, END = Fraction(-1, 8), Fraction(3, 4)
LENGTHS = st.integers(1, 12)
SCALES = st.fractions(Fraction(1, 4), 4, max_denominator=7)


def corner_step(n, m):
    return Fraction(n - 1, m - 1) if m > 1 else 0


COORDINATES = {
    "half_pixel": lambda j, n, m, s: (j + HALF) / s - HALF,
    "half_pixel_symmetric": lambda j, n, m, s: (j + HALF) / s - HALF + (n - m / s) / 2,
    "half_pixel_unshifted": lambda j, n, m, s: (j + HALF) / s,
    "half_pixel_corner_scale": lambda j, n, m, s: (j + HALF) * corner_step(n, m) - HALF,
    "asymmetric": lambda j, n, m, s: j / s,
    "align_corners": lambda j, n, m, s: j * corner_step(n, m),
    "roi": lambda j, n, m, s: (n - 1) * (BEGIN + (END - BEGIN) * (Fraction(j, m - 1) if m > 1 else HALF)),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "half_down": lambda x: math.ceil(x - HALF),
    "half_up": lambda x: math.floor(x + HALF),
}


def cubic(d, a=-HALF):
    return (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * (d - 1) * (d - 2) ** 2


def lanczos(d, lobes=4):
    return lobes * math.sin(math.pi * d) * math.sin(math.pi * d / lobes) / (math.pi * d) ** 2 if d else 1


FILTERS = {
    "linear": (1, lambda d: 1 - d),
    "cubic, cubic_a = -0.5": (2, cubic),
    "lanczos, lobes = 4": (4, lanczos),
}


def axis_text(m, s, coord, rest=""):
    roi = f", roi = [{BEGIN}, {END}]" if coord == "roi" else ""
    return f"axes = [{{axis = 0, size = {m}, scale = {s}, coord = {coord}{roi}{rest}}}]"


@pytest.mark.parametrize("coord", Coord)
@given(LENGTHS, LENGTHS, SCALES, st.sampled_from(Rounding))
def test_nearest_decides_ties_exactly(coord, n, m, s, rounding):
    picked = [ROUNDINGS[rounding](COORDINATES[coord](j, n, m, s)) for j in range(m)]
    attributes = "filter = nearest, " + axis_text(m, s, coord, f", rounding = {rounding}")
    check_op("interpolate", attributes, [np.arange(n)], np.clip(picked, 0, n - 1))


def reflected(i, n):
    return np.pad(np.arange(n), abs(i), "reflect")[i + abs(i)]


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("edge", Edge)
@given(LENGTHS, SCALES, st.sampled_from(["half_pixel", "asymmetric", "align_corners"]), st.booleans())
def test_filter_weights(filter, edge, n, s, coord, antialias):
    (radius, weight), m = FILTERS[filter], max(math.floor(n * s), 1)
    stretch = max(1, 1 / s) if antialias else 1
    matrix = np.zeros((m, n))
    for j in range(m):
        x = COORDINATES[coord](j, n, m, s)
        for i in range(math.floor(x - radius * stretch) + 1, math.ceil(x + radius * stretch)):
            if edge != "renormalize" or 0 <= i < n:
                matrix[j, reflected(i, n) if edge == "mirror" else min(max(i, 0), n - 1)] += weight(
                    abs(i - x) / stretch
                )
    totals = matrix.sum(axis=1, keepdims=True)
    if abs(totals).min() > 1e-9:  # else an output has no weight inside the source to renormalize
        attributes = f"filter = {filter}, antialias = {str(antialias).lower()}, edge = {edge}, "
        check_op("interpolate", attributes + axis_text(m, s, coord), [np.eye(n)], matrix / totals, 1e-12)


@given(LENGTHS, LENGTHS)
def test_area_averages_whole_pixels(n, m):
    x = np.arange(n) ** 2.0
    means = [x[j * n // m : math.ceil(Fraction((j + 1) * n, m))].mean() for j in range(m)]
    check_op("interpolate", "filter = area, " + axis_text(m, 1, "asymmetric"), [x], np.array(means), 1e-12)


@pytest.mark.parametrize(
    ("arith", "n", "m", "coord", "j", "pixel"),
    [
        ("exact", 14, 46, "asymmetric", 23, 7),
        ("f32", 14, 46, "asymmetric", 23, 6),
        ("exact", 2, 98, "asymmetric", 49, 1),
        ("f64", 2, 98, "asymmetric", 49, 0),  # 49 * (1 / 49) < 1
        ("f64_narrowed", 2, 98, "asymmetric", 49, 1),
        ("f32", 2, 41, "half_pixel_unshifted", 20, 0),
        ("f32_fused", 2, 41, "half_pixel, rounding = half_up", 20, 1),
    ],
)
def test_the_arithmetic_decides_which_pixel_is_nearest(arith, n, m, coord, j, pixel):
    attributes = "filter = nearest, " + axis_text(m, Fraction(m, n), coord, f", arith = {arith}")
    assert (
        rir.evaluate(one_node("interpolate", attributes, [f"i64[{n}]"], f"i64[{m}]"), np.arange(n))[j]
        == pixel
    )


@pytest.mark.parametrize(
    ("attributes", "source", "expected"),
    [
        (axis_text(3, 2, "asymmetric", ", copy = true"), [0, 2, 6], [0, 2, 6]),
        ("fill = -1, " + axis_text(6, 2, "asymmetric"), [0, 2, 6], [0, 1, 2, 4, 6, -1]),
        (
            axis_text(3, 2, "asymmetric", ", before = [{size = 2, start = 2, step = -1}]"),
            [0, 2, 6],
            [6, 4, 2],
        ),
        (
            axis_text(4, 2, "asymmetric", ", after = [{size = 3, start = 2, border = edge}]"),
            [0, 2, 6],
            [2, 4, 4],
        ),
        (axis_text(5, 2, "asymmetric"), [0, 2, np.inf], [0, 1, 2, np.inf, np.inf]),
        (axis_text(5, 2, "asymmetric"), [0, np.nan, 6], [0, np.nan, np.nan, np.nan, 6]),
        (axis_text(0, 1, "asymmetric"), [0, 2], []),
    ],
    ids=["copy", "fill", "before", "after", "inf", "nan", "empty"],
)
def test_linear(attributes, source, expected):
    check_op("interpolate", "filter = linear, " + attributes, [np.float32(source)], np.float32(expected))


@pytest.mark.parametrize(("order", "expected"), [((1, 0), 1), ((0, 1), 2)])
def test_fixed_point_rounds_after_each_axis_in_the_order_given(order, expected):
    axes = ", ".join(f"{{axis = {axis}, size = 1, scale = 1 / 2, coord = half_pixel}}" for axis in order)
    attributes = f"filter = linear, fixed_point = int16, axes = [{axes}]"
    check_op("interpolate", attributes, [np.uint8([[0, 0], [1, 3]])], np.uint8([[expected]]))


def test_fixed_point_weights_fill_sixteen_bits():
    table = tap_table(Recipe(Filter.LINEAR, fixed_point=FixedPoint.INT16), Axis(0, 2, 3, Coord.ASYMMETRIC), 2)
    assert (table.shift, table.weights.tolist()) == (14, [[16384, 0], [10923, 5461]])


@pytest.mark.parametrize(
    ("attributes", "operand", "message"),
    [
        ("linear, " + axis_text(4, 2, "asymmetric"), "u8[2]", "does not take u8"),
        ("linear, fixed_point = int16, " + axis_text(4, 2, "asymmetric"), "f32[2]", "is for u8"),
        ("nearest, antialias = true, " + axis_text(4, 2, "asymmetric"), "f32[2]", "antialias has no meaning"),
        (
            "linear, " + axis_text(4, 2, "asymmetric", ", rounding = ceil"),
            "f32[2]",
            "rounding has no meaning",
        ),
        ("lanczos, lobes = 0, " + axis_text(4, 2, "asymmetric"), "f32[2]", "lobes at least 1"),
        ("linear, " + axis_text(4, 0, "asymmetric"), "f32[2]", "positive and finite, not 0"),
        ("linear, " + axis_text(4, 2, "asymmetric", ", roi = [0, 1]"), "f32[2]", "go together"),
        ("linear, " + axis_text(4, 2, "asymmetric", ", span = [0, 1]"), "f32[2]", "a span needs coord"),
        ("linear, " + axis_text(4, 2, "half_pixel", ", span = [0, 1]"), "f32[2]", "a span needs arith"),
        ("linear, " + axis_text(4, 2, "half_pixel", ", span = [1]"), "f32[2]", "a span is"),
        ("linear, " + axis_text(4, 2, "half_pixel", ", arith = f64, span = [0, -1]"), "f32[2]", "from 0 to"),
        ("linear, " + axis_text(4, 2, "asymmetric", ", copy = true"), "f32[2]", "cannot be copied"),
        ("linear, " + axis_text(4, 2, "asymmetric"), "f32[0]", "an empty axis cannot be resized"),
        ("linear, " + axis_text(4, 2, "asymmetric"), "f32[]", "has no axis 0"),
        ("linear, " + axis_text(4, 2, "centred"), "f32[2]", '"centred" is not one of half_pixel,'),
    ],
)
def test_type_rule(attributes, operand, message):
    with pytest.raises(rir.ResampleError, match=re.escape(message)):
        one_node("interpolate", f"filter = {attributes}", [operand], "f32[4]")
