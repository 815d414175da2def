"""The forms of the glue ops that ONNX's node tests leave out, against onnxruntime, at symbolic sizes."""

import numpy as np
import pytest

from tests.frontend.onnx.models import check_model, f32, i64, noise, ramp, runtime, text_model
from tests.support.checks import op_names

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def case(opset, body, outputs="y", tolerance=0, **constants):
    model = text_model("float[n, 3, w] x", body, opset, outputs, **constants)
    return pytest.param(model, tolerance, id=f"{opset}: {body}")


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        case(7, "y = Clip <min = -0.25> (x)"),
        case(9, "y = Slice <starts = [1, -3], ends = [9, -1], axes = [1, 2]> (x)"),
        case(10, "y = Pad <pads = [0, 1, -1, 0, 0, 2], value = 0.5> (x)"),
        case(11, "y, z = Split <axis = 1, split = [1, 2]> (x)", "y, z"),
        case(11, "wide = Unsqueeze <axes = [-1, 0]> (x) y = Squeeze <axes = [4]> (wide)"),
        case(11, "y = Softmax (x)", tolerance=1e-6),
        case(11, "y = ReduceSum <axes = [0, -1], keepdims = 0> (x)", tolerance=1e-6),
        case(13, "y = ReduceMean <axes = [2]> (x)", tolerance=1e-6),
        case(13, "y = ReduceMax <keepdims = 0> (x)"),
        case(13, "whole = Round (x) y = ArgMax <axis = 2, select_last_index = 1> (whole)"),
        case(13, "y = Slice (x, start, end, axis, step)", start=[-1], end=[LOWEST], axis=[2], step=[-2]),
        case(13, "y = Slice (x, early, end, axis, step)", early=[-6], end=[-99], axis=[2], step=[-1]),
        case(13, "y = Slice (x, start, end)", start=[0, 1], end=[HIGHEST, HIGHEST]),
        case(13, "y = Gather <axis = 2> (x, last)", last=-1),
        case(13, "y = Gather <axis = 2> (x, runs)", runs=[[1, 0, -1], [-2, 3, 3]]),
        case(13, "y = Gather <axis = 1> (x, none)", none=i64()),
        case(13, "y = Tile (x, repeats)", repeats=[2, 1, 3]),
        case(13, "y = Flatten <axis = -1> (x)"),
        case(13, "low = ReduceMin <keepdims = 0> (x) y = Pad (x, pads, low)", pads=[0, 1, 2, 0, 0, -1]),
        case(18, "y, z = Split <axis = 2, num_outputs = 2> (x)", "y, z"),
        case(19, 'y = Pad <mode = "wrap"> (x, pads, , axes)', pads=[-1, 2], axes=[-1]),
        case(19, 'y = Pad <mode = "reflect"> (x, pads, , axes)', pads=[2, -1], axes=[-1]),
        case(19, 'y = Pad <mode = "edge"> (x, pads)', pads=[0, 2, -2, 1, -1, 0]),
        case(19, "y = Pow (x, five)", tolerance=1e-6, five=5),
        case(19, "big = Add (x, two) y = Pow (big, x)", tolerance=1e-6, two=f32(2)),
        case(19, "big = Add (x, two) y = Pow (big, e)", tolerance=1e-6, two=f32(2), e=f32(0.3)),
        case(19, "big = Add (x, two) y = Log (big)", tolerance=1e-6, two=f32(2)),
        case(19, "p = Mul (x, x) y = ReduceSum (p, axes)", tolerance=1e-6, axes=[1]),
        case(19, "p = Mul (x, x) y = ReduceSum <keepdims = 0> (p, axes)", tolerance=1e-6, axes=[0]),
        case(19, "y = Pow (x, zeros)", zeros=np.zeros((2, 1, 1, 1), np.float32)),
        case(19, "big = Add (x, two) y = Pow (big, e)", tolerance=1e-6, two=f32(2), e=f32(-1.5)),
    ],
)
def test_matches_onnxruntime(model, tolerance):
    check_model(model, runtime, {"x": noise(2, 3, 7)}, {"x": noise(1, 3, 4)}, tolerance=tolerance)


def test_a_channel_swap_is_one_slice():
    model = text_model("float[2, 3] x", "y = Gather <axis = 1> (x, bgr)", bgr=[2, 1, 0])
    assert op_names(check_model(model, runtime, {"x": ramp(2, 3)})) == ["slice", "contiguous"]


def test_outputs_keep_their_names_and_may_be_inputs_or_constants():
    body = "y = Transpose (x) k = Constant <value_ints = [4, 5]> ()"
    model = text_model("float[2, 3] x", body, outputs="y, float[2, 3] x, k")
    assert check_model(model, runtime, {"x": ramp(2, 3)}).output_names == ("y", "x", "k")
