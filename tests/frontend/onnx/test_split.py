"""Models of which a part runs in onnxruntime."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import resample_ir as rir
from resample_ir.ir.ops.extern import found_lengths
from tests.frontend.onnx.models import check_model, f32, i64, noise, reference, refusal, runtime, text_model
from tests.support.graphs import exit_code

IMAGE = "float[n, 3, h, w] x"
CALLS = [{"x": noise(*shape)} for shape in [(1, 3, 12, 10), (2, 3, 9, 17)]]
CONSTANTS = {
    "weights": noise(3, 3, 3, 3) / 4,
    "twice": f32(1, 1, 2, 2),
    **{name: i64(number) for number, name in enumerate(["zero", "one", "two"])},
}
DECODER = """
    [stem] a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, weights)
    skip = Relu (a)
    small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (skip)
    sizes = Shape (skip)
    large = Resize <mode = "linear"> (small, , , sizes)
    sum = Add (large, skip)
    [head] b = Conv (sum, weights)
    y = Sigmoid (b)"""


def model_of(body, inputs=IMAGE, **options):
    return text_model(inputs, body, **CONSTANTS, **options)


def agreeing(body, *calls, **options):
    return check_model(model_of(body, **options), runtime, *(calls or CALLS), tolerance=2e-5)


def regions(graph):
    return [line.strip() for line in str(rir.compile(graph)).splitlines()[1:]]


def test_glue_is_ours_only_where_it_fuses_into_resampling():
    graph = agreeing(DECODER)
    first, middle, last = regions(graph)
    assert (first, last) == ("onnxruntime: Conv, Relu", "onnxruntime: Conv, Sigmoid")
    assert middle.startswith("compiled: ") and "add" in middle
    lines = refusal(rir.compile, graph, strict=True).splitlines()[:-1]
    assert [line.split(" (")[0] for line in lines] == ['node "stem"', 'node "head"']


def test_each_region_has_one_session_with_the_modules_threads(monkeypatch):
    made, session = [], onnxruntime.InferenceSession

    def recording(model, options, *arguments, **named):
        made.append(options.intra_op_num_threads)
        return session(model, options, *arguments, **named)

    monkeypatch.setattr(onnxruntime, "InferenceSession", recording)
    module = pickle.loads(pickle.dumps(rir.compile(rir.from_onnx(model_of(DECODER)), threads=2)))
    for feeds in CALLS:
        module(**feeds)
    assert made == [2, 2]


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [0, 1, 2, 0]",
        'strides = [2, 1], auto_pad = "SAME_UPPER"',
        'dilations = [1, 2], auto_pad = "VALID"',
    ],
)
def test_the_lengths_after_convolutions_are_expressions(attributes):
    body = (
        f"a = Conv <{attributes}> (x, weights) b = Conv <{attributes}> (a, weights) y = Resize (b, , twice)"
    )
    calls = [{"x": noise(1, 3, side, side + 5)} for side in range(13, 19)]
    assert not found_lengths(agreeing(body, *calls))


@pytest.mark.parametrize("inputs", [IMAGE, "float[1, 3, 12, 10] x"])
@pytest.mark.parametrize("strides", ["[2, 2]", "[5, 4]"])
@pytest.mark.parametrize("extra", ["[0, 0]", "[1, 0]"])
def test_the_lengths_after_a_transposed_convolution_with_same_padding(inputs, strides, extra):
    attributes = f'strides = {strides}, output_padding = {extra}, auto_pad = "SAME_UPPER"'
    body = f"a = ConvTranspose <{attributes}> (x, weights) s = Shape (a) y = Resize (a, , twice)"
    agreeing(body, CALLS[0], inputs=inputs, outputs="y, s")


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("inputs", [IMAGE, "float[1, 3, 14, 16] x"])
@pytest.mark.parametrize("strides", ["[7, 8]", "[1, 8]"])
def test_a_learned_convolutions_same_padding_is_never_negative(strides, inputs, auto_pad):
    convolution = f'Conv <strides = {strides}, auto_pad = "{auto_pad}">'
    model = model_of(f"a = Relu (x) b = {convolution} (a, weights) y = Relu (b)", inputs)
    sides = range(8, 16) if inputs == IMAGE else [14]
    check_model(model, reference, *({"x": noise(1, 3, side, side + 2)} for side in sides), tolerance=2e-5)


def test_lengths_that_depend_on_the_data_size_later_kernels():
    body = """
        bright = Greater (x, limit)
        places = NonZero (bright)
        numbers = Cast <to = 1> (places)
        y = Resize <mode = "linear"> (numbers, , wider)"""
    calls = [{"x": noise(1, 3, 4, 5) + shift} for shift in f32(0, 0.5, 0)]
    graph = agreeing(body, *calls, limit=f32(0.1), wider=f32(1, 2))
    assert len(found_lengths(graph)) == 1


def test_a_result_that_is_read_only_for_its_shape_still_runs():
    graph = agreeing("a = ConvTranspose <strides = [2, 2]> (x, weights) s = Shape (a) y = Resize (x, , , s)")
    assert "f32[1, 3, 9, 11]" in rir.compile(graph).dump("tile", {"x": (1, 3, 4, 5)})


def test_arithmetic_on_found_lengths_does_not_cut_a_region():
    body = """
        a = ConvTranspose <strides = [2, 2]> (x, weights)
        shape = Shape (a)
        height = Gather (shape, two)
        flat = Concat <axis = 0> (height, rest)
        b = Reshape (a, flat)
        y = Erf (b)"""
    (region,) = regions(agreeing(body, rest=i64(-1)))
    assert region.startswith("onnxruntime: ")


def test_lengths_stay_short_along_a_deep_network():
    block = """
        s{n} = Shape (x{n})  r{n} = Reshape (x{n}, rows)  e{n} = Erf (r{n})
        b{n} = Reshape (e{n}, s{n})  t{n} = Transpose <perm = [0, 1, 3, 2]> (b{n})  x{m} = Add (x{n}, t{n})"""

    def body(depth):
        blocks = "".join(block.format(n=n, m=n + 1) for n in range(depth))
        return f"x0 = Erf (x) {blocks} y = Resize (x{depth}, , twice)"

    short, long = (len(str(rir.from_onnx(model_of(body(n), rows=i64(3, -1))))) for n in (40, 80))
    assert long < 2.3 * short
    agreeing(body(12), {"x": noise(1, 3, 4, 4)}, rows=i64(3, -1))


def test_attributes_of_every_kind_and_omitted_inputs():
    body = """
        a = Selu <alpha = 0.3, gamma = 2.0> (x)
        b = Einsum <equation = "nchw->hnw"> (a)
        "", state = RNN <hidden_size = 2, activations = ["Relu"], activation_alpha = [0.5]>
            (b, w, r, , , first)
        shape = Shape (state)
        fill = ConstantOfShape <value = float[1] {0.25}> (shape)
        y = PRelu (state, fill)"""
    constants = {"w": noise(1, 2, 10), "r": noise(1, 2, 2), "first": noise(1, 1, 2)}
    agreeing(body, CALLS[0], **constants)


def test_a_form_that_a_converter_refuses_is_handed_over_with_its_cause():
    graph = agreeing(
        "y = ReduceSum (x, axes)",
        {**CALLS[0], "axes": i64(2)},
        inputs=f"{IMAGE}, int64[1] axes",
        outputs="float[?, ?, ?, ?] y",
    )
    assert "axes must be a constant" in refusal(rir.compile, graph, strict=True)


def test_an_unused_convolution_splits_nothing():
    graph = agreeing(
        "a = Conv (x, weights) s = Shape (a) b = Resize (x, , , s) c = Neg (x) y = Neg (b)", outputs="y, c"
    )
    assert rir.compile(graph, strict=True).kernels


def test_a_pixel_shuffle_is_never_handed_over():
    graph = agreeing(
        "a = Conv (x, four) b = DepthToSpace <blocksize = 2> (a) y = Erf (b)", four=noise(4, 3, 1, 1)
    )
    assert [line.split(":")[0] for line in regions(graph)] == ["onnxruntime", "compiled", "onnxruntime"]


def test_weights_that_are_inputs_can_be_replaced():
    model = model_of(DECODER)
    model.graph.input.append(helper.make_tensor_value_info("weights", TensorProto.FLOAT, [3, 3, 3, 3]))
    other = {**CALLS[0], "weights": CONSTANTS["weights"][::-1]}
    check_model(model, runtime, CALLS[0], other, CALLS[1], tolerance=2e-5)


def test_any_strides_go_in_and_results_share_memory_with_nothing():
    model, x = model_of("y = Dropout (x) z = Identity (y)", outputs="y, z"), noise(1, 3, 4, 5)
    module = rir.compile(rir.from_onnx(model))
    for given in (x, x[..., ::-1]):
        y, z = module(given)
        module(given + 1)
        np.testing.assert_array_equal([y, z], [given, given])
        assert not (np.shares_memory(y, z) or np.shares_memory(y, x))


def branches(condition, then, otherwise):
    return f"""a = Erf (x) {condition}
        y = If (c) <then_branch = t () => (float[n, 3, ?, ?] p) {{ p = {then} }},
                    else_branch = e () => (float[n, 3, ?, ?] q) {{ q = {otherwise} }}>"""


BY_DATA = "m = ReduceMax <keepdims = 0> (x) limit = Constant <value_float = 2.0> () c = Less (m, limit)"


def test_control_flow_runs_with_the_values_that_it_captures():
    agreeing(branches(BY_DATA, "Add (a, x)", "Conv (a, weights)"), CALLS[0], {"x": CALLS[1]["x"] + 3})


def test_a_branch_that_is_always_taken_is_compiled():
    condition = "s = Shape (x) channels = Gather (s, one) c = Greater (channels, two)"
    graph = agreeing(branches(condition, "Resize (a, , twice)", "Neg (a)"))
    assert regions(graph)[0] == "onnxruntime: Erf"


def test_resampling_in_a_body_stays_there():
    agreeing(branches(BY_DATA, "Resize (a, , twice)", "Neg (a)"), CALLS[0], {"x": CALLS[1]["x"] + 3})


def test_a_body_cannot_name_a_file():
    model = model_of(branches(BY_DATA, "Add (a, x)", "Neg (a)"))
    model.graph.node[-1].attribute[0].g.initializer.add(name="t", data_location=TensorProto.EXTERNAL)
    assert "external data" in refusal(rir.from_onnx, model)


def test_a_json_graph_is_split_with_its_attributes(tmp_path):
    weights = CONSTANTS["weights"]
    document = {
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 3, "h", "w"]}],
        "nodes": [
            {
                "op": "Conv",
                "inputs": ["x", weights.tolist()],
                "outputs": ["a"],
                "attributes": {"strides": [2, 1]},
            },
            {"op": "Mul", "inputs": ["a", 2], "outputs": ["b"]},
            {"op": "Resize", "inputs": ["b", None, [1, 1, 2, 2]], "outputs": ["y"]},
        ],
        "outputs": ["y"],
    }
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    model = model_of("a = Conv <strides = [2, 1]> (x, weights) b = Add (a, a) y = Resize (b, , twice)")
    np.testing.assert_allclose(
        rir.compile(rir.load(path))(**CALLS[1]), runtime(model, CALLS[1])[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        ("Erf", "", 'needs an argument "opset"'),
        ("Nothing", '{key = "opset", value = 19}', "ONNX has no such op"),
        ("com.microsoft.EPContext", '{key = "opset", value = 19}', "known to be pure"),
        ("Erf", '{key = "opset", value = 19}, {key = "domains", value = 1}', "must be pairs"),
        ("Erf", '{key = "opset", value = 19}, {key = "serialized", value = 1}', "cannot have this value"),
        ("Erf", '{key = "opset", value = 19}, {key = "beta", value = 1}', 'unknown attribute "beta"'),
        ("Elu", '{key = "opset", value = 19}, {key = "alpha", value = "a"}', 'attribute "alpha"'),
        ("Det", '{key = "opset", value = 19}', "failed in onnxruntime"),
    ],
)
def test_an_edited_extern_is_checked(operator, arguments, message):
    text = f"""rir 1 import
    graph g(%x: f32[2]) {{
      %0 = extern %x {{dialect = "onnx", operator = "{operator}", arguments = [{arguments}],
                       types = [f32[2]]}} : f32[2]
      return %0
    }}"""
    assert message in refusal(rir.evaluate, rir.parse(text), f32(1, 2))


def test_an_empty_filter_is_refused_before_onnxruntime_hangs_on_it():
    text = """rir 1 import
    graph g(%x: f32[1, 3, 4, 4], %taps: f32[1, 3, rows, 2]) {
      %0 = extern %x, %taps {dialect = "onnx", operator = "Conv", types = [f32[1, 1, 5 - rows, 3]],
        arguments = [{key = "opset", value = 19}]} : f32[1, 1, 5 - rows, 3] from "head"
      return %0
    }"""
    module = rir.compile(rir.parse(text))
    assert module(noise(1, 3, 4, 4), noise(1, 3, 1, 2)).shape == (1, 1, 4, 3)

    def is_refused():
        message = refusal(module, noise(1, 3, 4, 4), noise(1, 3, 0, 2))
        assert '"head"' in message and "the filter has an axis of length 0" in message

    assert exit_code(is_refused) == 0


def test_only_a_call_needs_onnxruntime(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model_of(DECODER).SerializeToString())
    script = f"""
import sys, numpy, resample_ir as rir
sys.modules["onnxruntime"] = None
module = rir.compile(rir.load({str(path)!r}))
print("compiled")
module(numpy.zeros((1, 3, 12, 12), "f"))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "compiled\n"
    assert result.stderr.endswith("install the onnxruntime extra\n")


def test_a_forked_child_runs_a_used_module_and_exits(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model_of(DECODER).SerializeToString())
    script = f"""
import os, signal, sys, numpy, resample_ir as rir
module, x = rir.compile(rir.load({str(path)!r}), threads=2), numpy.ones((1, 3, 12, 12), "f")
expected = module(x)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
assert (module(x) == expected).all()
del module"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
