"""A model that cannot be imported says where and why, for all its nodes at once."""

import numpy as np
import pytest
from onnx import ModelProto, helper

import resample_ir as rir
from tests.frontend.onnx.models import f32, refusal, text_model

CONSTANTS = {
    "twice": f32(1, 2),
    "half": f32(1, 0.5),
    "broken": f32(1, np.nan),
    "three": f32(1, 1, 2),
    "sizes": [2, 8],
    "negative": [2, -8],
    "pads": [0, 1, 0, 1],
    "far": [0, 7],
}
COORD = "coordinate_transformation_mode"


def assert_gets_one_line(inputs, opset, node, cause):
    model = text_model(inputs, f"[bad] y = {node}", opset, **CONSTANTS)
    (line,) = refusal(rir.from_onnx, model).splitlines()
    assert line.startswith('node "bad" (')
    assert cause in line


@pytest.mark.parametrize(
    ("opset", "node", "cause"),
    [
        (19, 'Resize <mode = "bicubic"> (x, , twice)', 'mode "bicubic" is not an ONNX Resize mode'),
        (19, f'Resize <{COORD} = "tf_crop_and_resize"> (x, , twice)', "roi has 0 elements, but needs 4"),
        (13, "Resize <antialias = 1> (x, , twice)", 'unknown attribute "antialias"; in opset 13 it takes'),
        (19, "Resize <antialias = 1> (x, , twice)", 'antialias needs mode "linear" or "cubic"'),
        (19, "Resize <exclude_outside = 2> (x, , twice)", "exclude_outside must be 0 or 1, not 2"),
        (19, "Resize <mode = 1> (x, , twice)", 'attribute "mode" must be a string, not an integer'),
        (19, 'Resize <mode = "linear", mode = "cubic"> (x, , twice)', 'attribute "mode" is given twice'),
        (19, "Resize <axes = [1, -1]> (x, , twice)", "axes [1, -1] name one axis twice"),
        (19, "Resize <axes = [0, 2]> (x, , twice)", "axis 2 is out of range for rank 2"),
        (19, "Resize (x, twice)", "it needs scales or sizes; its inputs are X, roi, scales, sizes"),
        (19, "Resize (x, , twice, sizes)", "it needs scales or sizes, not both"),
        (19, "Resize (x, , three)", "scales has 3 elements, but needs 2"),
        (19, "Resize (x, , broken)", "a scale must be finite and positive: nan"),
        (19, "Resize (x, , , negative)", "a size cannot be negative: -8"),
        (19, "Resize (x, , , half)", "sizes must hold integers, not f32"),
        (19, "Resize (x, , , any)", "sizes must have a fixed shape, not i64[k]"),
        (10, "Resize (x, twice, twice)", "it has 3 inputs, but in opset 10 it takes X, scales"),
        (9, "Resize (x, twice)", "it is not in opset 9"),
        (9, "Upsample (x, half)", "a scale must be finite and at least 1: 0.5"),
        (10, "Upsample (x, twice)", "ONNX removed it in opset 10; use Resize"),
        (19, "Add (x)", 'input "B" is missing'),
        (19, "Add (x, sizes)", "differ in type"),
        (19, "Add (x, three)", "do not broadcast"),
        (19, "Add (x, nothing)", '"nothing" is not defined'),
        (19, "Add (x, y)", "the graph has a cycle"),
        (19, "And (sizes, sizes)", "it does not take i64"),
        (19, "Cast (x)", 'attribute "to" is missing'),
        (19, "Gather (x, far)", "do not fit an axis of length 2"),
        (19, "ReduceMean <axes = [1]> (x)", 'in opset 19 "axes" is an input, not an attribute'),
        (19, "Reshape (x, sizes)", "cannot be reshaped to [2, 8]"),
        (19, "Einsum (x)", 'attribute "equation" is missing'),
        (19, "Conv (x, x)", "it is not valid for f32[2, 4], f32[2, 4]"),
        (19, "MatMul (x, x)", "Incompatible dimensions"),
        (19, "Erf (any, any)", "it has 2 inputs"),
        (19, "Softplus (any)", "it is not valid for i64[k]"),
        (19, "MaxRoiPool <pooled_shape = [1, 1]> (x, x)", "X must have shape [any, any, any, any]"),
        (19, "resize (x)", "ONNX has no such op; did you mean Resize?"),
        (19, "com.example.Resize (x)", "nor an op that is known to be pure"),
    ],
)
def test_a_bad_node_gets_one_line(opset, node, cause):
    assert_gets_one_line("float[2, 4] x, int64[k] any", opset, node, cause)


@pytest.mark.parametrize(
    ("opset", "node", "cause"),
    [
        (16, 'GridSample <mode = "linear"> (x, grid)', "not in opset 16; use bilinear, nearest or bicubic"),
        (20, 'GridSample <mode = "bicubic"> (x, grid)', "not in opset 20; use linear, nearest or cubic"),
        (20, 'GridSample <padding_mode = "wrap"> (x, grid)', "use zeros, border or reflection"),
        (20, "GridSample (x, x)", "grid must have shape [1, any, any, 2], but is f32[1, 2, 4, 6]"),
        (20, "GridSample (boxes, grid)", "it needs a batch axis, a channel axis and spatial axes"),
        (20, "GridSample (mask, grid)", 'mode "linear" cannot blend bool'),
        (20, "AffineGrid (x, sizes)", "size has 2 elements, but needs N, C, H, W"),
        (20, "AffineGrid (x, pads)", "theta must have shape [0, 2, 3]"),
        (22, "MaxPool <kernel_shape = [2]> (x)", "kernel_shape has 1 elements, but needs 2"),
        (22, "MaxPool <kernel_shape = [2, 2], strides = [0, 1]> (x)", "strides must all be at least 1"),
        (22, "MaxPool <kernel_shape = [2, 2], pads = [0, 0, 0, -1]> (x)", "pads cannot be negative"),
        (22, "MaxPool <kernel_shape = [3, 3], dilations = [2, 1]> (x)", "the window does not fit axis 2"),
        (22, "GlobalLpPool <p = 0> (x)", "p must be at least 1, not 0"),
        (22, "GlobalAveragePool (mask)", "it does not take bool"),
        (22, "MaxUnpool <kernel_shape = [2, 2]> (x, far)", "I must have shape [1, 2, 4, 6]"),
        (22, "RoiAlign <sampling_ratio = -1> (x, boxes, far)", "sampling_ratio must be from 0"),
        (22, "RoiAlign <output_width = 0> (x, boxes, far)", "output_width must be at least 1"),
        (22, "RoiAlign (x, boxes, pads)", "batch_indices must have shape [2], but is i64[4]"),
        (13, "DepthToSpace <blocksize = 2> (x)", "2 channels do not make blocks of 2 x 2"),
        (13, "SpaceToDepth <blocksize = 4> (x)", "4 x 6 pixels do not make blocks of 4 x 4"),
        (13, "SpaceToDepth <blocksize = 0> (x)", "blocksize must be at least 1"),
        (18, "CenterCropPad (x, sizes)", "shape has 2 elements, but needs 4"),
        (18, "CenterCropPad (boxes, negative)", "the result would have length -8"),
    ],
)
def test_a_bad_image_node_gets_one_line(opset, node, cause):
    inputs = "float[1, 2, 4, 6] x, float[1, 3, 3, 2] grid, float[2, 4] boxes, bool[1, 1, 2, 2] mask"
    assert_gets_one_line(inputs, opset, node, cause)


def test_all_refusals_are_listed_and_none_follows_from_another():
    body = """
        [conv] a = Conv (x, x)
        b = Relu (a)
        [up_3] c = Resize <mode = "bicubic", nearest_mode = "up"> (b, , twice)
        d = Transpose <order = [1, 0]> (c)
        e = Resize (d, , broken)
        f = Cast <too = 8, to = 1> (x)
        g = Add (x, three)
        y = Sum (e, f, g)"""
    lines = refusal(rir.from_onnx, text_model("float[2, 4] x", body, **CONSTANTS)).splitlines()
    assert [line.split(";")[0] for line in lines] == [
        'node "conv" (Conv): it needs a batch axis, a channel axis and spatial axes, not f32[2, 4]',
        'node "up_3" (Resize): mode "bicubic" is not an ONNX Resize mode',
        'node "up_3" (Resize): nearest_mode "up" is not an ONNX Resize nearest_mode',
        'node "d" (Transpose): unknown attribute "order"',
        'node "e" (Resize): a scale must be finite and positive: nan',
        'node "f" (Cast): unknown attribute "too"',
        'node "g" (Add): shapes [2, 4] and [3] do not broadcast',
    ]
    assert lines[1].endswith("; use nearest, linear or cubic")


@pytest.mark.parametrize(
    ("inputs", "body", "outputs", "message"),
    [
        ("float[2] x", "a = Neg (b) b = Neg (a) y = Neg (b)", "y", 'node "b" (Neg): "a" depends on'),
        ("float[2] x", "y = Neg (x) y = Abs (x)", "y", 'node "y" (Abs): "y" is defined twice'),
        ("float[2] x", "y = Neg (x)", "z", 'output "z": "z" is not defined'),
        (
            "float[2] x",
            "y = Neg (x)",
            "int32[2] y",
            'output "y": it is declared int32, but the graph computes',
        ),
        ("float[2] x", "y = Neg (x)", "", "the graph returns nothing"),
        ("uint64[2] x", "y = Neg (x)", "y", 'node "y" (Neg): it has an operand of type uint64; nor can'),
        (
            "float[9, 9] x",
            "s = ArgMax (x) y = Resize (x, , , s)",
            "y",
            'node "y" (Resize): sizes is not known',
        ),
    ],
)
def test_a_bad_graph_gets_one_line(inputs, body, outputs, message):
    (line,) = refusal(rir.from_onnx, text_model(inputs, body, outputs=outputs)).splitlines()
    assert line.startswith(message)


def test_an_attribute_that_no_converter_reads_is_refused():
    model = text_model("", "y = Constant <value_int = 1> ()")
    model.graph.node[0].attribute.append(helper.make_attribute("value_string", "a"))
    assert refusal(rir.from_onnx, model).startswith('node "y" (Constant): attribute "value_string" is not')


def test_what_is_not_a_model_is_refused():
    assert "expected an onnx.ModelProto, not str" in refusal(rir.from_onnx, "model.onnx")
    assert refusal(rir.from_onnx, ModelProto()) == "the model holds no graph"
    assert "opset 999 is unknown" in refusal(rir.from_onnx, text_model("float[2] x", "y = Neg (x)", 999))
