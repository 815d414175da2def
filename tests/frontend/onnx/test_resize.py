"""Resize and Upsample where implementations are known to go wrong.

The oracle is onnx.reference, except where it has no answer or the runtimes' rule is the one to follow.
"""

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.types import DType
from resample_ir.tools.compare import tolerance
from tests.frontend.onnx.models import (
    check_graph,
    check_model,
    f32,
    i64,
    noise,
    ramp,
    random_bytes,
    reference,
    refusal,
    resize_model,
    runtime,
    text_model,
)
from tests.support.checks import op_names, runners

LINEAR, CUBIC = {"mode": "linear"}, {"mode": "cubic"}
CROP = {"mode": "linear", "coord": "tf_crop_and_resize"}
INNER = f32(0, 0, 0.25, 0.25, 1, 1, 0.75, 0.5)


def case(name, oracle, x, **options):
    return pytest.param(oracle, x, options, id=name)


# fmt: off
CASES = [
    case("length is the f32 product", runtime, ramp(1, 1, 5, 10), scales=f32(1, 1, 1.4, 0.9)),
    case("scale is not m / n", reference, noise(1, 1, 4, 5), scales=f32(1, 1, 1.7, 0.7), **LINEAR),
    case("same length with another scale", reference, noise(1, 1, 4, 5), scales=f32(1, 1, 1.2, 2), **LINEAR),
    case("align_corners takes the whole length", reference, noise(1, 1, 5, 7), scales=f32(1, 1, 0.7, 0.5),
         coord="align_corners", **LINEAR),
    case("align_corners at length one", reference, noise(1, 1, 3, 1), sizes=i64(1, 1, 1, 4),
         coord="align_corners", **LINEAR),
    case("tie goes up when shrinking", reference, ramp(1, 1, 1, 30), sizes=i64(1, 1, 1, 9),
         nearest_mode="round_prefer_ceil"),
    case("ceil past the end", reference, ramp(1, 2, 3, 2), scales=f32(1, 1, 2, 4), coord="asymmetric",
         nearest_mode="ceil"),
    case("asymmetric linear", reference, noise(1, 1, 3, 4), opset=13, scales=f32(1, 1, 3, 2),
         coord="asymmetric", **LINEAR),
    case("coordinate just above a pixel", runtime, ramp(1, 1, 1, 15), sizes=i64(1, 1, 1, 11), **LINEAR),
    case("antialias repeats the edge", reference, noise(1, 1, 10, 11), opset=18, sizes=i64(1, 1, 3, 4),
         antialias=1, **LINEAR),
    case("antialias up and down", reference, noise(1, 1, 3, 11), opset=18, sizes=i64(1, 1, 7, 4),
         antialias=1, **CUBIC),
    case("antialias on three axes", reference, noise(1, 1, 5, 6, 7), opset=18, sizes=i64(1, 1, 2, 6, 3),
         antialias=1, **LINEAR),
    case("u8 rounds", reference, random_bytes(1, 1, 4, 5), sizes=i64(1, 1, 7, 9), **LINEAR),
    case("u8 saturates", reference, (random_bytes(1, 1, 4, 5) > 127) * np.uint8(255), sizes=i64(1, 1, 9, 11),
         **CUBIC),
    case("i8 saturates", reference, np.array([-128, 127, 127, -128, -128], np.int8), sizes=i64(13), **CUBIC),
    case("i32 goes by f64", reference, np.array([2**30 + 1, 2**30 + 9], np.int32), sizes=i64(4), **LINEAR),
    case("f16 has exact coordinates", reference, noise(1, 1, 2, 300).astype(np.float16),
         sizes=i64(1, 1, 2, 701), **LINEAR),
    case("nearest keeps i32 exact", runtime, np.array([[[[2**30 + 1, 2**24 + 1, -(2**27) - 1]]]], np.int32),
         scales=f32(1, 1, 1, 2)),
    case("nearest keeps inf local", runtime, f32(1, np.inf, 3, np.nan), scales=f32(2)),
    case("empty batch", runtime, noise(0, 2, 3, 3), scales=f32(1, 1, 2, 2), **LINEAR),
    case("roi and scales left out", reference, noise(1, 1, 3, 4), opset=13, sizes=i64(1, 1, 5, 7), **LINEAR),
    case("roi without crop mode", reference, noise(1, 1, 3, 4), opset=13, roi=INNER, scales=f32(1, 1, 2, 2),
         **LINEAR),
    case("Upsample 9 is asymmetric", runtime, noise(1, 1, 3, 2), opset=9, op="Upsample",
         scales=f32(1, 1, 2, 3), **LINEAR),
    case("Resize 10 is asymmetric", runtime, noise(1, 1, 3, 2), opset=10, scales=f32(1, 1, 2, 3), **LINEAR),
    case("Resize 10 ceils when shrinking", runtime, ramp(1, 1, 2, 8), opset=10, scales=f32(1, 1, 1.5, 0.75)),
    case("tf_half_pixel_for_nn", runtime, ramp(1, 1, 7, 9), opset=11, roi=f32(), scales=f32(),
         sizes=i64(1, 1, 3, 4), coord="tf_half_pixel_for_nn", nearest_mode="floor"),
    case("tf_half_pixel_for_nn keeps channels", runtime, ramp(2, 3, 7, 9), opset=11, roi=f32(), scales=f32(),
         sizes=i64(2, 3, 7, 4), dims=["n", "c", "h", "w"], coord="tf_half_pixel_for_nn", nearest_mode="ceil"),
    case("not_larger rounds half up", reference, noise(1, 1, 5, 8), opset=18, sizes=i64(4, 4), axes=[2, 3],
         keep_aspect_ratio_policy="not_larger", **LINEAR),
    case("not_smaller, negative axes", reference, noise(1, 1, 4, 7), opset=18, sizes=i64(6, 6), axes=[-1, -2],
         dims=[1, 1, "h", "w"], keep_aspect_ratio_policy="not_smaller", **LINEAR),
    case("crop extrapolates", reference, noise(1, 1, 5, 6), roi=f32(0, 0, -0.3, 0.2, 1, 1, 0.8, 1.4),
         sizes=i64(1, 1, 4, 5), extrapolation_value=7.0, **CROP),
    case("crop saturates a u8 fill", reference, random_bytes(6), roi=f32(-0.5, 1), sizes=i64(7),
         extrapolation_value=300.0, coord="tf_crop_and_resize"),
    case("crop at the same size", reference, noise(1, 1, 5, 6), roi=INNER, sizes=i64(1, 1, 5, 6), **CROP),
    case("crop with scales", reference, noise(1, 1, 4, 8), roi=INNER, scales=f32(1, 1, 2, 2), **CROP),
    case("channels last", reference, noise(1, 6, 7, 3), sizes=i64(1, 4, 5, 3), **CUBIC),
    case("tricubic", reference, noise(1, 1, 3, 4, 3), sizes=i64(1, 1, 4, 5, 5), **CUBIC),
    case("rank one", reference, noise(5), sizes=i64(8), **LINEAR),
]
# fmt: on


@pytest.mark.parametrize(("oracle", "x", "options"), CASES)
def test_matches_the_oracle(oracle, x, options):
    allowed = tolerance(DType.of(x.dtype), x, onnxruntime=oracle is runtime) if "mode" in options else 0
    check_model(resize_model(x, **options), oracle, {"x": x}, tolerance=allowed)


def test_upsample_7_takes_scales_as_an_attribute():
    model = text_model("float[1, 1, 4, 2] x", "y = Upsample <scales = [1.0, 1.0, 1.5, 2.5]> (x)", opset=7)
    check_model(model, runtime, {"x": ramp(1, 1, 4, 2)})


def test_i64_saturates_instead_of_wrapping():
    x = i64(-(2**63), 2**63 - 1, 2**63 - 1, -(2**63))
    for run in runners(rir.from_onnx(resize_model(x, sizes=i64(8), mode="cubic"))).values():
        assert (run(x)[3:5] >= 2**63 - 1024).all()


def test_scales_may_change_from_call_to_call():
    model = text_model("float[1, 1, h, w] x, float[4] s", 'y = Resize <mode = "linear"> (x, , s)', opset=13)
    calls = [
        {"x": noise(1, 1, 4, 4), "s": f32(1, 1, 1.5, 2.25)},
        {"x": noise(1, 1, 5, 8), "s": f32(1, 1, 1, 0.5)},
    ]
    check_model(model, reference, *calls, tolerance=4e-6)


def test_a_scale_that_is_passed_decides_ties_as_a_constant_does():
    model = text_model("float[w] x, float[1] s", "y = Resize (x, , s)")
    check_model(model, runtime, {"x": ramp(10), "s": f32(0.9)}, {"x": ramp(7), "s": f32(1.3)})


def test_resize_10_picks_its_rounding_for_each_call():
    model = text_model("float[1, 1, 2, 8] x, float[4] s", "y = Resize (x, s)", opset=10)
    calls = [{"x": ramp(1, 1, 2, 8), "s": f32(1, 1, 1, scale)} for scale in (0.75, 1.5)]
    check_model(model, runtime, *calls)


def test_pytorch_half_pixel_samples_the_first_pixel_only_at_length_one():
    node = 'y = Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"> (x, , , s)'
    graph = rir.from_onnx(text_model("float[4] x, int64[1] s", node))
    check_graph(
        graph, [({"x": ramp(4), "s": i64(1)}, [f32(0)]), ({"x": ramp(4), "s": i64(2)}, [f32(0.5, 2.5)])]
    )


def test_sizes_as_an_input_allow_an_empty_batch():
    graph = rir.from_onnx(text_model("float[n, 3] x, int64[2] s", "y = Resize (x, , , s)"))
    check_graph(graph, [({"x": noise(0, 3), "s": i64(0, 6)}, [noise(0, 6)])])


@pytest.mark.parametrize("scale", [np.nan, np.inf, 0, -2])
def test_a_bad_scale_is_refused_when_it_is_passed(scale):
    graph = rir.from_onnx(text_model("float[4] x, float[1] s", "[up] y = Resize (x, , s)"))
    for run in runners(graph).values():
        assert 'node "up" (require): a scale must be finite and positive' in refusal(run, ramp(4), f32(scale))


def test_only_the_axes_that_change_are_in_the_node():
    model = resize_model(noise(1, 3, 4, 5), dims=["n", 3, "h", "w"], scales=f32(1, 1, 2, 0.75), mode="linear")
    assert str(rir.from_onnx(model)) == (
        "rir 2 import\n"
        "graph case(%x: f32[n, 3, h, w]) {\n"
        "  let len0_3 = floor(f32(w * 0.75))\n"
        "  %0 = interpolate %x {filter = linear, axes = [\n"
        "      {axis = 2, size = 2 * h, scale = 2.0, coord = half_pixel},\n"
        "      {axis = 3, size = len0_3, scale = 0.75, coord = half_pixel}]}"
        ' : f32[n, 3, 2 * h, len0_3] from "y"\n'
        '  %1 = contiguous %0 : f32[n, 3, 2 * h, len0_3] from "y"\n'
        '  return %1 as "y"\n'
        "}\n"
    )


def test_a_resize_that_changes_nothing_leaves_no_node():
    model = resize_model(random_bytes(2, 3), sizes=i64(2, 3), mode="cubic")
    assert op_names(rir.from_onnx(model)) == ["contiguous"]
