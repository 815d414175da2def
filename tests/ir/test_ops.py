"""The type rule and the meaning of each op, but for those that resample."""

import math
import re
from math import inf, nan

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.graph import Op
from resample_ir.ir.types import DType
from tests.ir.text import check_op, graph_text, one_node


def arrays_of(dtype):
    return lambda values: np.array(values, dtype.numpy)


f32, f64, f16, bf16, u8, i8, i32, i64, mask = (
    arrays_of(DType(name)) for name in ("f32", "f64", "f16", "bf16", "u8", "i8", "i32", "i64", "bool")
)
GRID = i32([[1, 2, 3], [4, 5, 6]])
ROW = i32([1, 2, 3])
HALVES = f32([-2.5, -0.5, 0.5, 1.5])
LEFT, RIGHT = f32([1, 2, 3, nan]), f32([2, 2, 2, 2])
TIES = f32([[1, 7, 7, 1], [0, nan, 9, nan]])

MEANINGS = [
    ("add", "", [i32([[10], [20]]), ROW], i32([[11, 12, 13], [21, 22, 23]])),
    ("add", "", [u8(200), u8(100)], u8(44)),
    ("add", "", [f16([2048, 2048]), f16([1, 3])], f16([2048, 2052])),
    ("sub", "", [u8([1]), u8([2])], u8([255])),
    ("mul", "", [bf16([17]), bf16([17])], bf16([288])),
    ("div", "", [f32([1, -1, 0, 1]), f32([0, 0, 0, 4])], f32([inf, -inf, nan, 0.25])),
    ("div", "", [i32([7, -7, 7, 7, -(2**31)]), i32([2, 2, -2, 0, -1])], i32([3, -3, -3, 0, -(2**31)])),
    ("max", "", [LEFT, RIGHT], f32([2, 2, 3, nan])),
    ("min", "", [RIGHT, LEFT], f32([1, 2, 2, nan])),
    ("bit_and", "", [u8(0b1100), u8(0b1010)], u8(0b1000)),
    ("bit_or", "", [u8(0b1100), u8(0b1010)], u8(0b1110)),
    ("bit_xor", "", [u8(0b1100), u8(0b1010)], u8(0b0110)),
    ("bit_not", "", [i8([0, 5])], i8([-1, -6])),
    ("bit_not", "", [mask([0, 1])], mask([1, 0])),
    ("eq", "", [LEFT, RIGHT], mask([0, 1, 0, 0])),
    ("ne", "", [LEFT, RIGHT], mask([1, 0, 1, 1])),
    ("lt", "", [LEFT, RIGHT], mask([1, 0, 0, 0])),
    ("le", "", [LEFT, RIGHT], mask([1, 1, 0, 0])),
    ("neg", "", [i8([5, -128])], i8([-5, -128])),
    ("abs", "", [HALVES], f32([2.5, 0.5, 0.5, 1.5])),
    ("floor", "", [HALVES], f32([-3, -1, 0, 1])),
    ("ceil", "", [HALVES], f32([-2, 0, 1, 2])),
    ("trunc", "", [HALVES], f32([-2, 0, 0, 1])),
    ("round", "", [HALVES], f32([-2, 0, 0, 2])),
    ("sqrt", "", [f32([6.25, -1])], f32([2.5, nan])),
    ("exp", "", [f16([0, 1, -inf, 12])], f16([1, math.e, 0, inf])),
    ("log", "", [f16([1, 8, 0, -1])], f16([0, 3 * math.log(2), -inf, nan])),
    ("pow", "", [f32([2, 9, -2, -2, 0]), f32([-2, 0.5, 3, 0.5, 0])], f32([0.25, 3, -8, nan, 1])),
    ("bounded", "", [i64([0, 2]), i64(3)], i64([0, 2])),
    ("sigmoid", "", [f16([0, 1, -1000, 1000])], f16([0.5, math.e / (1 + math.e), 0, 1])),
    ("sin", "", [f16([0, 1, inf])], f16([0, math.sin(1), nan])),
    ("cos", "", [f64([0, 2.0**128])], f64([1, nan])),
    ("tanh", "", [f16([0, 1, -inf])], f16([0, math.tanh(1), -1])),
    ("choose", "", [i32([1, 0, 7]), ROW, i32(8), i32(9)], i32([8, 2, 9])),
    ("take", "axes = [{axis = 1, positions = i64[3](2, -3, 2)}]", [GRID], i32([[3, 1, 3], [6, 4, 6]])),
    ("gather", "axes = [1]", [GRID, i64([[2, -4], [9, 1]])], i32([[3, 1], [6, 5]])),
    (
        "blur",
        "axes = [{axis = 0, weights = f64[2](1, 10), stride = 2, "
        "before = [{size = 4, start = -1, border = constant}]}]",
        [f32([1, 2, 3])],
        f32([10, 32]),
    ),
    ("detach", "", [HALVES], HALVES),
    ("scatter", "shape = [3], accumulate = true", [f32([1, 2, 4]), i64([2, 0, 2])], f32([2, 0, 5])),
    (
        "spread",
        "of = {op = take, axes = [{axis = 0, positions = i64[3](3, 1, 3)}]}, shape = [5]",
        [f32([1, 2, 4])],
        f32([0, 2, 0, 5, 0]),
    ),
    (
        "splat",
        "of = {op = sample, axes = [{axis = 0, filter = linear}]}, shape = [3]",
        [f32([4, 8, 2]), f32([0.25, 1.5, 2.5])],
        f32([3, 5, 5]),
    ),
    ("where", "", [mask([[1], [0]]), GRID, i32(0)], i32([[1, 2, 3], [0, 0, 0]])),
    ("cast", "to = u8", [f32([1.9, -1.9, 256, 300, nan, 1e20])], u8([1, 255, 0, 44, 0, 0])),
    ("cast", "to = i32", [f32([nan, inf, 3e9])], i32([-(2**31)] * 3)),
    ("cast", "to = i64", [f64([3e9, nan])], i64([3 * 10**9, -(2**63)])),
    ("cast", "to = bool", [f32([0, 0.1, nan])], mask([0, 1, 1])),
    ("cast", "to = f16", [f64([1 + 2**-11 + 2**-30, 1e5])], f16([1, inf])),  # rounded twice
    ("transpose", "perm = [1, 2, 0]", [GRID[None]], i32([[[1], [2], [3]], [[4], [5], [6]]])),
    ("slice", "axis = 1, size = 2, start = 2, step = -2", [GRID], i32([[3, 1], [6, 4]])),
    ("slice", "axis = 0, size = 0, start = 9", [ROW], i32([])),
    ("expand", "shape = [2, 3]", [ROW], i32([[1, 2, 3], [1, 2, 3]])),
    ("reshape", "shape = [3, 2]", [GRID.T.copy().T], i32([[1, 2], [3, 4], [5, 6]])),
    ("contiguous", "order = [1, 0]", [GRID], GRID),
    ("pad", "axis = 0, before = 1, after = -1, fill = 9", [ROW], i32([9, 1, 2])),
    ("pad", "axis = 0, before = 2, after = 1, border = edge", [ROW], i32([1, 1, 1, 2, 3, 3])),
    ("pad", "axis = 0, before = 3, after = 1, border = reflect", [ROW], i32([2, 3, 2, 1, 2, 3, 2])),
    ("pad", "axis = 0, before = -1, after = 2, border = wrap", [ROW], i32([2, 3, 1, 2])),
    ("pad", "axis = 0, before = 4, after = 1, border = symmetric", [ROW], i32([3, 3, 2, 1, 1, 2, 3, 3])),
    ("repeat", "axes = [1, 0], sizes = [5, 4]", [GRID], i32([[1, 1, 2, 2, 3]] * 2 + [[4, 4, 5, 5, 6]] * 2)),
    ("cases", "when = [false, true]", [ROW, i32([7]), i32([8, 9])], i32([7])),
    ("concat", "axis = 0", [ROW, i32([]), i32([7])], i32([1, 2, 3, 7])),
    ("reduce_sum", "axis = 0", [f32([2**24, 1, 1])], f32([2**24 + 2])),
    ("reduce_sum", "axis = 1", [u8([[200, 100]])], u8([[44]])),
    ("reduce_sum", "axis = 0", [f32([])], f32([0])),
    ("reduce_max", "axis = 1", [TIES], f32([[7], [nan]])),
    ("reduce_min", "axis = 1", [TIES], f32([[1], [nan]])),
    ("argmax", "axis = 1", [TIES], i64([[1], [1]])),
    ("argmin", "axis = 1", [TIES], i64([[0], [1]])),
    ("constant", "value = i32[2, 3](1, 2, 3, 4, 5, 6)", [], GRID),
    ("param", 'key = "w", value = i32[3](1, 2, 3)', [], ROW),
    ("symbolic", "values = [1 / 4, 2], dtype = f32", [], f32([0.25, 2])),
    ("linspace", "start = 1, stop = -1, size = 5, dtype = f32", [], f32([1, 0.5, 0, -0.5, -1])),
    ("linspace", "start = 3, stop = 9, size = 1, dtype = f64", [], f64([3])),
    ("linspace", "start = 0, stop = -1, size = 0, dtype = f32", [], f32([])),
    ("linspace", "start = 0, stop = 4098, size = 4099, dtype = f32", [], f32(range(4099))),
    ("scatter", "shape = [2, 2]", [ROW, i64([3, 0, 3])], i32([[2, 0], [0, 3]])),
    ("scatter", "shape = [4]", [ROW, i64([9, -9, 1])], i32([2, 3, 0, 1])),
    ("scatter", "shape = [2, 2], batch_axes = 1", [GRID, i64([[0, 1, 0], [1, 1, 1]])], i32([[3, 2], [0, 6]])),
]


@pytest.mark.parametrize(("op", "attributes", "operands", "expected"), MEANINGS)
def test_meaning(op, attributes, operands, expected):
    check_op(op, attributes, operands, expected)


def test_every_op_has_a_case():
    with_tests_of_their_own = {"interpolate", "pool", "sample", "sample_bins", "kernel", "extern", "require"}
    assert {op for op, *_ in MEANINGS} | with_tests_of_their_own == set(Op.registry)


@pytest.mark.parametrize(
    ("op", "attributes", "operands", "message"),
    [
        ("add", "", ["f32[2]", "f64[2]"], "differ in type"),
        ("add", "", ["f32[2]", "f32[3]"], "shapes [2] and [3] do not broadcast"),
        ("add", "", ["bool[]", "bool[]"], "does not take bool"),
        ("bit_and", "", ["f32[]", "f32[]"], "does not take f32"),
        ("sqrt", "", ["i32[]"], "does not take i32"),
        ("where", "", ["u8[]", "u8[]", "u8[]"], "the condition must be bool"),
        ("transpose", "perm = [0]", ["u8[2, 3]"], "does not name each of the 2 axes once"),
        ("contiguous", "order = [1, 1]", ["u8[2, 3]"], "does not name each of the 2 axes once"),
        ("slice", "axis = -1, size = 1", ["u8[3]"], "u8[3] has no axis -1"),
        ("slice", "axis = 0, size = 2, start = 2", ["u8[3]"], "positions 2 to 3 do not fit"),
        ("expand", "shape = [3]", ["u8[2]"], "does not broadcast to [3]"),
        ("reshape", "shape = [4]", ["u8[2, 3]"], "cannot be reshaped to [4]"),
        ("pad", "axis = 0, before = -4", ["u8[3]"], "would have length -1"),
        ("pad", "axis = 0, fill = -1", ["u8[3]"], "-1 is not a value of type u8"),
        ("pad", "axis = 0, fill = 1, border = edge", ["u8[3]"], "a fill needs the constant border"),
        ("pad", "axis = 0, after = 1, border = edge", ["u8[0]"], "do not fit an axis of length 0"),
        ("concat", "axis = 0", ["u8[1, 2]", "u8[1, 3]"], "may differ only on axis 0"),
        ("concat", "axis = 0", [], "at least one operand"),
        ("argmax", "axis = 0", ["u8[0]"], "is empty"),
        ("symbolic", "values = [1 / 2], dtype = i64", [], "1 / 2 is not a value of type i64"),
        ("pow", "", ["i32[]", "i32[]"], "does not take i32"),
        ("take", "axes = [{axis = 0, positions = i64[1](3)}]", ["u8[3]"], "index 3 is out of range"),
        ("blur", "axes = [{axis = 0, weights = f64[2](1, 1)}]", ["f32[1]"], "does not fit"),
        ("blur", "axes = [{axis = 0, weights = f64[1](nan)}]", ["f32[1]"], "must be finite"),
        ("gather", "axes = [0]", ["u8[3]", "f32[1]"], "does not take f32"),
        ("choose", "", ["i32[]"], "one or more choices"),
        ("spread", "of = {op = neg}, shape = [2]", ["f32[2]"], "op must be one of"),
        (
            "splat",
            "of = {op = gather, axes = [0]}, shape = [2]",
            ["f32[2]", "i64[3]"],
            "gives f32[3], not f32[2]",
        ),
        ("log", "", ["u8[]"], "does not take u8"),
        ("bounded", "", ["i32[]", "i32[]"], "does not take i32"),
        ("linspace", "start = 0, stop = 1, size = 2, dtype = f16", [], "it gives f32 or f64, not f16"),
        ("linspace", "start = 0, stop = 1, size = -1, dtype = f32", [], "none negative"),
        ("scatter", "shape = [4]", ["u8[2]", "i32[2]"], "does not take i32"),
        ("scatter", "shape = [4], batch_axes = 1", ["u8[2]", "i64[2]"], "cannot share 1 batch axes"),
        ("scatter", "shape = [4]", ["u8[2]", "i64[1]"], "do not fit [4]"),
        ("scatter", "shape = [3, 4], batch_axes = 1", ["u8[2, 2]", "i64[2, 2]"], "do not fit [3, 4]"),
        ("scatter", "shape = [0]", ["u8[2]", "i64[2]"], "has no room"),
    ],
)
def test_type_rule(op, attributes, operands, message):
    with pytest.raises(rir.ResampleError, match=f"{op}: .*{re.escape(message)}"):
        one_node(op, attributes, operands, "u8[]")


def test_symbolic_lengths_broadcast_and_are_checked_at_the_call():
    graph = one_node("add", "", ["i32[a]", "i32[b]"], "i32[broadcast(a, b)]")
    assert rir.evaluate(graph, i32([10]), ROW).tolist() == [11, 12, 13]
    assert rir.evaluate(graph, ROW, i32([10])).tolist() == [11, 12, 13]
    with pytest.raises(rir.ResampleError, match="do not broadcast"):
        rir.evaluate(graph, ROW, i32([1, 2]))


def test_require_refuses_sizes_with_its_message():
    graph = rir.parse(
        graph_text("%x: i32[n]", 'require {that = n % 2 == 1, message = "not odd"}', "return %x")
    )
    assert rir.evaluate(graph, ROW).tolist() == [1, 2, 3]
    with pytest.raises(rir.ResampleError, match="require: not odd"):
        rir.evaluate(graph, ROW[:2])


@pytest.mark.parametrize("index", [-1, 3])
def test_bounded_refuses_an_index_out_of_range(index):
    graph = one_node("bounded", "", ["i64[2]", "i64[]"], "i64[2]")
    with pytest.raises(rir.ResampleError, match="an index is out of range"):
        rir.evaluate(graph, i64([0, index]), i64(3))


def test_a_scatter_refuses_a_value_outside_its_window():
    windows = "windows = [{axis = 1, size = 3, taps = 2, stride = 2, before = 2}]"  # none, 0:2 and 2:4
    attributes = f"shape = [1, 4], batch_axes = 1, accumulate = true, {windows}"
    graph = one_node("scatter", attributes, ["f32[1, 3]", "i64[1, 3]"], "f32[1, 4]")
    assert rir.evaluate(graph, f32([[0, 5, 7]]), i64([[3, 1, 2]])).tolist() == [[0, 5, 7, 0]]
    for values, positions in ([0, 5, 7], [0, 2, 2]), ([1, 5, 7], [0, 1, 2]):
        with pytest.raises(rir.ResampleError, match=r"scatter: .* outside its window on axis 1"):
            rir.evaluate(graph, f32([values]), i64([positions]))


def test_a_kernel_means_its_body():
    body = "%1 = neg %x : i32[n] %2 = mul %1, %x : i32[n] return %2"
    graph = rir.parse(
        graph_text("%x: i32[n]", f"%0 = kernel %x : i32[n] {{ {body} }}", "return %0", stage="fuse")
    )
    assert rir.evaluate(graph, ROW).tolist() == [-1, -4, -9]
