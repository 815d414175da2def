"""Symbolic dimensions, parameters, and the subgraphs that compute sizes."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import resample_ir as rir
from tests.frontend.onnx.models import (
    check_graph,
    check_model,
    f32,
    i64,
    noise,
    ramp,
    reference,
    refusal,
    runtime,
    text_model,
)
from tests.support.checks import op_names

IMAGES = [{"x": ramp(2, 3, 5, 10)}, {"x": ramp(1, 3, 9, 4)}]


def test_sizes_come_from_another_input():
    body = """
        own = Shape (x)   front = Slice (own, zero, two)
        other = Shape (like)   back = Slice (other, two, four)
        sizes = Concat <axis = 0> (front, back)
        y = Resize <mode = "linear"> (x, , , sizes)"""
    model = text_model("float[n, 2, h, w] x, float[1, 1, H, W] like", body, 13, zero=[0], two=[2], four=[4])
    feeds = {"x": noise(2, 2, 3, 4), "like": noise(1, 1, 5, 7)}
    graph = check_model(model, reference, feeds, tolerance=4e-6)
    assert op_names(graph) == ["interpolate", "contiguous"]
    assert str(graph.outputs[0].type) == "f32[n, 2, H, W]"


def test_float_arithmetic_on_sizes_rounds_as_f32_does():
    body = """
        shape = Shape (x)   wide = Cast <to = 1> (shape)   scaled = Mul (wide, factors)
        whole = Floor (scaled)   sizes = Cast <to = 7> (whole)
        y = Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"> (x, , , sizes)"""
    model = text_model("float[n, 3, h, w] x", body, factors=f32(1, 1, 2, 0.7))
    assert check_model(model, runtime, *IMAGES).nodes[-2].op.name == "interpolate"


def test_padding_to_a_multiple():
    body = """
        hw = Shape <start = 2> (x)   negated = Neg (hw)   extra = Mod (negated, four)
        pads = Concat <axis = 0> (zeros, extra)
        y = Pad <mode = "reflect"> (x, pads, , axes)"""
    model = text_model("float[n, 3, h, w] x", body, four=4, zeros=[0, 0], axes=[2, 3])
    check_model(model, runtime, *IMAGES)


def test_centre_crop():
    body = """
        hw = Shape <start = -2> (x)   spare = Sub (hw, three)   starts = Div (spare, two)
        ends = Add (starts, three)   y = Slice (x, starts, ends, axes)"""
    model = text_model("float[n, 3, h, w] x", body, two=2, three=3, axes=[2, 3])
    assert op_names(check_model(model, runtime, *IMAGES)) == ["slice", "slice", "contiguous"]


def test_reshape_infers_a_symbolic_length_even_for_an_empty_batch():
    graph = rir.from_onnx(text_model("float[n, 3, h, w] x", "y = Reshape (x, shape)", shape=[0, 3, -1]))
    assert str(graph.outputs[0].type) == "f32[n, 3, h * w]"
    check_graph(graph, [({"x": x}, [x.reshape(len(x), 3, 20)]) for x in (ramp(2, 3, 4, 5), ramp(0, 3, 4, 5))])


def test_expand_as_exporters_write_it():
    body = """
        shape = Shape (x)   unset = Equal (shape, minus_ones)   target = Where (unset, ones, shape)
        y = Expand (row, target)"""
    model = text_model("float[n, 3, h, w] x", body, minus_ones=[-1] * 4, ones=[1] * 4, row=ramp(3, 1, 1))
    assert str(check_model(model, runtime, *IMAGES).outputs[0].type) == "f32[n, 3, h, w]"


def test_a_size_used_as_data_is_one_symbolic_node():
    body = """
        shape = Shape (x)   width = Gather (shape, last)   half = Div (width, two)
        divisor = Cast <to = 1> (half)   y = Div (x, divisor)"""
    graph = check_model(text_model("float[n, 3, h, w] x", body, last=-1, two=2), runtime, *IMAGES)
    assert op_names(graph) == ["symbolic", "reshape", "div", "contiguous"]


def test_a_comparison_of_sizes_may_be_an_output():
    model = text_model("float[n, 3, h, w] x", "shape = Shape (x)   y = Greater (shape, five)", five=5)
    check_model(model, runtime, *IMAGES)


def test_each_dimension_gets_a_distinct_identifier():
    dims = ["a b", "a_b", "a-b", "nan", "2d", None, -1, "?", "?", "höhe", "nan", "x_5", "from"]
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)
    graph = rir.from_onnx(helper.make_model(helper.make_graph([], "case", [value], [value])))
    assert str(graph.inputs[0].type) == (
        "f32[a_b_2, a_b, a_b_3, nan_2, _2d, x_5_2, x_6, x_7, x_8, h_he, nan_2_2, x_5, from]"
    )
    assert rir.parse(str(graph)) == graph


def test_an_initializer_that_is_an_input_may_be_replaced():
    graph = rir.from_onnx(text_model("float[2] x, float[2] gain", "y = Mul (x, gain)", gain=f32(2, 3)))
    x = f32(1, 10)
    check_graph(graph, [({"x": x}, [f32(2, 30)]), ({"x": x, "gain": f32(5, 7)}, [f32(5, 70)])])


def test_an_initializer_that_sets_a_shape_is_fixed_for_all_its_uses():
    model = text_model("float[2] x, float[1] s", "up = Resize (x, , s)   y = Mul (up, s)", s=f32(2))
    graph = check_model(model, runtime, {"x": f32(1, 10)})
    assert 'there is no input "s"' in refusal(rir.evaluate, graph, f32(1, 10), s=f32(3))


def test_a_long_chain_of_size_arithmetic_needs_no_recursion():
    chain = " ".join(f"s{i + 1} = Mul (s{i}, one)" for i in reversed(range(3000)))
    model = text_model("float[h] x", f"y = Expand (x, s3000) {chain} s0 = Shape (x)", one=1)
    assert op_names(rir.from_onnx(model)) == ["contiguous"]


def test_size_arithmetic_that_doubles_at_each_step_is_left_to_onnxruntime():
    chain = " ".join(f"d{i} = Mul (s{i}, s{i}) s{i + 1} = Div (d{i}, s{i})" for i in range(60))
    model = text_model("float[h] x", f"s0 = Shape (x) {chain} y = Resize (x, , , s60)")
    graph = check_model(model, runtime, {"x": ramp(5)})
    assert "it reads sizes from data" in refusal(rir.compile, graph, strict=True)


@pytest.mark.parametrize(
    ("node", "x", "cause"),
    [
        (
            "a = Squeeze (x) y = CenterCropPad (a, pieces)",
            ramp(1, 4),
            "the rank would change when axis 0 is 1",
        ),
        ("y = Squeeze (x, first)", ramp(2, 4), "axis 0 has length h, which must be 1"),
        ("y, z = Split (x, pieces)", ramp(4, 4), "the pieces do not add up"),
    ],
)
def test_what_symbols_leave_open_is_checked_at_the_call(node, x, cause):
    graph = rir.from_onnx(text_model("float[h, w] x", node, first=i64(0), pieces=np.array([1, 2])))
    assert cause in refusal(rir.evaluate, graph, x)
