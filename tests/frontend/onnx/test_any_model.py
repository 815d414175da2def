"""A model that onnxruntime runs, runs here: compiled where it can be, and otherwise there."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import resample_ir as rir
from resample_ir.ir.ops.extern import has_externs
from resample_ir.runtime.arguments import Signature
from tests.frontend.onnx.models import (
    as_list,
    check_model,
    f32,
    i64,
    noise,
    parsed_model,
    random_bytes,
    refusal,
    runtime,
    text_model,
)
from tests.support.checks import op_names, runners

IMAGE = "float[1, 2, h, w] x"
CALLS = [{"x": noise(1, 2, 6, 9)}, {"x": noise(1, 2, 10, 5)}]
CONSTANTS = {"twice": f32(1, 1, 2, 2), "lead": i64(1, 2), "zero": np.int64(0), "three": np.int64(3)}
GROW = 'Resize <mode = "linear">'
DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def agreeing(body, *calls, inputs=IMAGE, opset=19, **options):
    model = text_model(inputs, body, opset, **CONSTANTS, **options)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return check_model(model, runtime, *(calls or CALLS), tolerance=2e-5)


def assert_same(actual, expected):
    """For results of any kind."""
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
    else:
        np.testing.assert_equal(actual, expected, strict=True)


@pytest.mark.parametrize("extreme", ["ReduceMin", "ReduceMax"])
def test_a_size_from_the_shorter_or_longer_side_is_compiled(extreme):
    body = f"""hw = Shape <start = 2> (x)  side = {extreme} <keepdims = 0> (hw)  scaled = Mul (hw, three)
        n = Div (scaled, side)  sizes = Concat <axis = 0> (lead, n)  y = {GROW} (x, , , sizes)"""
    assert not has_externs(agreeing(body))


@pytest.mark.parametrize("rounding", ["over = Mod (hw, five)  lack = Sub (five, over)", "lack = Neg (hw)"])
def test_padding_to_a_multiple_is_compiled(rounding):
    body = f"""hw = Shape <start = 2> (x)  {rounding}  ends = Mod (lack, five)
        pads = Concat <axis = 0> (none, ends)  padded = Pad (x, pads)  y = {GROW} (padded, , twice)"""
    graph = agreeing(body, five=np.int64(5), none=np.zeros(6, np.int64))
    assert not has_externs(graph) and "% 5" in str(graph)


def test_a_pipeline_of_onnxruntime_extensions_is_one_kernel():
    """The nodes are those that its steps write: scale, resize the shorter side, crop and normalize."""
    body = f"""f = Cast <to = 1> (x)  unit = Div (f, white)
        shape = Shape (unit)  h, w, c = Split <num_outputs = 3> (shape)  hw = Concat <axis = 0> (h, w)
        fhw = Cast <to = 1> (hw)  ratios = Div (target, fhw)  ratio = ReduceMax (ratios)
        exact = Mul (fhw, ratio)  whole = Round (exact)  hw2 = Cast <to = 7> (whole)
        sizes = Concat <axis = 0> (hw2, c)  small = {GROW[:-1]}, antialias = 1> (unit, , , sizes)
        after = Shape <end = 2> (small)  over = Sub (after, crop)  start = Div (over, two)
        end = Add (start, crop)  middle = Slice (small, start, end)
        planes = Transpose <perm = [2, 0, 1]> (middle)  y = Sub (planes, mean)"""
    constants = {
        "white": f32(255),
        "target": f32(8, 8),
        "crop": i64(7, 7),
        "two": i64(2),
        "mean": noise(3, 1, 1),
    }
    calls = [{"x": random_bytes(*shape)} for shape in [(20, 31, 3), (27, 12, 3)]]
    graph = agreeing(body, *calls, inputs="uint8[h, w, 3] x", **constants)
    assert len(rir.compile(graph, strict=True).kernels) == 1


def test_an_op_of_onnxruntime_extensions_opens_and_needs_that_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_extensions", None)
    body = "image = com.microsoft.extensions.DecodeImage (x)  y = Resize (image, , k)"
    graph = rir.from_onnx(text_model("uint8[n] x", body, k=f32(2, 2, 1)))
    assert "interpolate" in op_names(graph)
    assert "onnxruntime-extensions; install it" in refusal(rir.evaluate, graph, random_bytes(9))


@pytest.mark.parametrize("padding", ["ceil_mode = 1", 'auto_pad = "SAME_UPPER"'])
def test_the_shape_after_many_pools_is_compiled(padding):
    pool = f"MaxPool <kernel_shape = [2, 2], strides = [2, 2], {padding}>"
    pools = " ".join(f"p{k + 1} = {pool} (p{k})" for k in range(7))
    body = f"p0 = Identity (x) {pools} n = Shape (p6) y = {GROW} (p7, , , n)"
    assert not has_externs(agreeing(body, {"x": noise(1, 2, 200, 257)}))


def test_sizes_that_are_data_size_a_compiled_resize():
    body = f"""best = ArgMax <keepdims = 0> (scores)  box = Gather (boxes, best)  n = Cast <to = 7> (box)
        sizes = Concat <axis = 0> (lead, n)  y = {GROW} (x, , , sizes)"""
    boxes = f32([5, 9], [13, 4], [0, 0])
    calls = [{**CALLS[0], "boxes": boxes, "scores": x} for x in np.eye(3, dtype="f")[:2]]
    graph = agreeing(body, *calls, inputs=f"{IMAGE}, float[k, 2] boxes, float[k] scores")
    (resize,) = (node.op for node in graph.nodes if node.op.name == "interpolate")
    assert [axis.axis for axis in resize.axes] == [2, 3]
    assert "failed in onnxruntime" in refusal(rir.evaluate, graph, **calls[0] | {"boxes": -boxes})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"e = Exp (twice) s = Softplus (e) k = Div (s, s) y = {GROW} (x, , k)", "scales is not known"),
        ('y = MaxPool <kernel_shape = [2, 2], pads = [1, 0, 0, 0], auto_pad = "VALID"> (x)', "not both"),
    ],
)
def test_resampling_that_is_not_compiled_stays_and_says_why(body, cause):
    graph = agreeing(body)
    assert cause in str(rir.compile(graph)) and cause in str(graph)
    assert cause in refusal(rir.compile, graph, strict=True)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (13, 'y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, , twice)'),
        (18, f'y = {GROW[:-1]}, coordinate_transformation_mode = "half_pixel_symmetric"> (x, , twice)'),
        (10, 'y = Resize <mode = "cubic"> (x, twice)'),
        (
            13,
            """p = Transpose <perm = [0, 2, 3, 1]> (x)
            y = com.microsoft.GridSample <mode = "bicubic", padding_mode = "border",
                align_corners = 1> (x, p)""",
        ),
    ],
)
def test_resampling_that_only_onnxruntime_defines_is_compiled(opset, body):
    assert not has_externs(agreeing(body, opset=opset))


@pytest.mark.parametrize(
    "node",
    [
        'MaxPool <kernel_shape = [3, 3], dilations = [2, 2], auto_pad = "SAME_UPPER"> (a)',
        'MaxPool <kernel_shape = [1, 1], strides = [4, 4], auto_pad = "SAME_UPPER"> (a)',
        "MaxPool <kernel_shape = [2, 2], pads = [2, 2, 2, 2]> (a)",
        f"{GROW} (a, , slightly)",
    ],
)
@pytest.mark.usefixtures("real_borders")
def test_a_form_that_onnxruntime_has_wrong_is_compiled_even_where_it_does_not_pay(node):
    body = f"a = Conv (x, weights)  b = {node}  y = Conv (b, weights)"
    constants = {"weights": noise(2, 2, 1, 1), "slightly": f32(1, 1, 1.05, 1.05)}
    graph = rir.from_onnx(text_model("float[1, 2, 10, 10] x", body, **constants))
    assert op_names(graph).count("extern") == 2


def test_a_detector_that_finds_nothing_gathers_from_nothing():
    calls = [{"x": noise(n, 5), "i": np.zeros(n, np.int64)} for n in (0, 2)]
    graph = agreeing("y = Gather (x, i)", *calls, inputs="float[n, 5] x, int64[k] i")
    assert "has nothing to sample" in refusal(rir.evaluate, graph, noise(0, 5), i64(0))


def test_a_result_that_nothing_reads_needs_no_type():
    body = "p = MaxPool <kernel_shape = [2, 2]> (x)  y, mask = Dropout <ratio = 0.5> (p)"
    agreeing(body, opset=9)


@pytest.mark.parametrize(
    "node",
    [
        "com.microsoft.Gelu (x)",
        'com.microsoft.FusedConv <activation = "LeakyRelu", activation_params = [0.25]> (x, weights)',
        "ImageScaler <scale = 2.0, bias = [1.0, -1.0]> (x)",
        "com.microsoft.FusedMatMul <transB = 1> (x, x)",  # of which nothing is known
    ],
)
def test_resampling_after_a_contrib_op_is_compiled(node):
    body = f"a = {node}  y = AveragePool <kernel_shape = [2, 2]> (a)"
    declared = text_model(IMAGE, body, 9, weights=noise(3, 2, 2, 2))
    declared.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    declared.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.FLOAT, None))
    assert "pool" in op_names(check_model(declared, runtime, *CALLS, tolerance=2e-5))


def test_a_value_of_unknown_type_passes_between_regions():
    body = f"""a = com.microsoft.ExpandDims (x, axis)  b = Erf (x)  c = {GROW} (b, , twice)
        d = ReduceMean <keepdims = 0> (c)  y = Mul (a, d)"""
    agreeing(body, axis=np.int32(0))


@pytest.mark.parametrize(
    "node", ["com.microsoft.EPContext", "ai.onnx.contrib.ImageReader", "ai.onnx.contrib.PyOp"]
)
@pytest.mark.parametrize("in_body", [False, True])
def test_an_op_that_is_not_known_to_be_pure_is_refused(node, in_body):
    branch = f"b () => (float[1] r) {{ r = {node} (x) }}"
    body = f"y = If (c) <then_branch = {branch}, else_branch = {branch}>" if in_body else f"y = {node} (x)"
    message = refusal(rir.from_onnx, text_model("float[1] x, bool c", body))
    assert f'"{node}" is neither a function of the model nor an op that is known to be pure' in message


@pytest.mark.parametrize("element_type", [TensorProto.FLOAT, TensorProto.UINT32])
def test_no_attribute_can_name_a_file(element_type):
    model = text_model("float[1] x", "y = com.microsoft.Gelu (x)")
    tensor = TensorProto(data_type=element_type, data_location=TensorProto.EXTERNAL)
    model.graph.node[0].attribute.append(helper.make_attribute("hidden", [tensor]))
    assert "external data" in refusal(rir.from_onnx, model)


def test_a_loop_that_only_stacks_results_comes_before_a_compiled_resize():
    body = f"""z = Loop <body = turn (int64 i, bool c) => (bool d, float[2, 1, 1] one) {{
            d = Identity (c)  one = Gather (x, zero) }}> (three, "")
        y = {GROW} (z, , twice)"""
    assert "interpolate" in op_names(agreeing(body))


def test_a_loop_may_resample():
    body = f"""last, y = Loop <body = turn (int64 i, bool c, int64 a)
            => (bool d, int64 b, float[1, 2, 4, 4] crop) {{
            d = Identity (c)  b = Identity (a)  roi = Gather (boxes, i)
            crop = {GROW[:-1]}, coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, , n)
        }}> (three, "", three)"""
    boxes = f32(*([0, 0, 0.1 * k, 0.2, 1, 1, 0.7, 0.9] for k in range(3)))
    graph = agreeing(body, opset=13, boxes=boxes, n=i64(1, 2, 4, 4))
    assert '"onnx.Loop" is not compiled' in refusal(rir.compile, graph, strict=True)


def test_a_sequence_passes_around_a_compiled_region(tmp_path):
    body = f"""s = SequenceConstruct (x, x)  a = SequenceAt (s, zero)  b = {GROW} (a, , twice)
        t = SequenceInsert (s, b)
        y = SequenceMap <body = each (float[] p) => (float[] q) {{ q = GlobalMaxPool (p) }}> (t)"""
    model = text_model(IMAGE, body, **CONSTANTS)
    graph = rir.from_onnx(model)
    assert "interpolate" in op_names(graph)
    rir.compile(graph).save(tmp_path / "m.rirm")
    for run in (*runners(graph).values(), rir.load_module(tmp_path / "m.rirm")):
        assert_same(run(**CALLS[0]), runtime(model, CALLS[0])[0])


def test_opaque_values_stay_on_the_host_where_regions_run_on_tensors():
    from resample_ir.runtime.partitioned.tensors import TensorRegions

    body = f"""s = SequenceConstruct (x, x)  a = SequenceAt (s, zero)  b = {GROW} (a, , twice)
        t = SequenceInsert (s, b)  c = SequenceAt (t, last)  y = Squeeze (c)"""
    model = text_model(IMAGE, body, last=np.int64(-1), **CONSTANTS)
    graph = rir.from_onnx(model)
    (y,) = TensorRegions(graph, rir.compile).run_on_tensors(Signature(graph), [CALLS[0]["x"]])
    assert_same(y.numpy(), runtime(model, CALLS[0])[0])


@pytest.mark.parametrize(
    ("inputs", "body", "x"),
    [
        ("seq(float[n]) x", "y = ConcatFromSequence <axis = 0> (x)", [f32(1, 2), f32(3)]),
        ("string[n] x", "y = Cast <to = 1> (x)", np.array(["1.5", "2"], object)),
        ("uint64[n] x", "y = Add (x, x)", np.array([2**62 + 1], np.uint64)),
        ("optional(float[n]) x", "y = OptionalHasElement (x)", None),
        ("float[n] x", 'y = Constant <value_strings = ["größer"]> ()', f32(1)),
        ("float[] x", "y = Constant <value_int = 1> ()", f32(1)),
        ("float[n, 2] x", "y = ai.onnx.ml.ZipMap <classlabels_int64s = [4, 7]> (x)", f32([1, 2])),
    ],
)
def test_inputs_and_outputs_may_have_types_that_only_onnxruntime_has(inputs, body, x):
    model = text_model(inputs, body)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    graph = rir.from_onnx(model)
    for run in runners(graph).values():
        assert_same(run(x), runtime(model, {"x": x})[0])
    assert "is not compiled" in refusal(rir.compile, graph, strict=True)


def test_a_sparse_initializer():
    model = text_model("float[4] x", "y = Add (x, w)")
    parts = numpy_helper.from_array(f32(5, 7), "w"), numpy_helper.from_array(i64(1, 3))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4]))
    check_model(model, lambda model, feeds: [feeds["x"] + f32(0, 5, 0, 7)], {"x": noise(4)})


def test_an_input_of_unknown_rank_takes_any():
    agreeing("y = Relu (x)", {"x": noise(3)}, {"x": noise(2, 3, 4)}, inputs="float[] x")


def test_resampling_tells_the_rank_of_its_operand():
    graph = agreeing(f"a = Relu (x)  y = {GROW} (a, , twice)", inputs="float[] x")
    assert "interpolate" in rir.compile(graph).dump("tile", CALLS[0])
    assert "expected rank 4, got shape [2, 3]" in refusal(rir.evaluate, graph, noise(2, 3))


def test_the_rank_of_a_result_may_depend_on_the_call():
    calls = [{"x": noise(n, 2, 3, 4)} for n in (1, 2)]
    agreeing(f"a = {GROW} (x, , twice)  y = Squeeze (a)", *calls, inputs="float[n, 2, 3, 4] x")
    calls = [{**CALLS[0], "shape": shape} for shape in (i64(-1), i64(2, 3, -1))]
    agreeing("y = Reshape (x, shape)", *calls, inputs=f"{IMAGE}, int64[k] shape", outputs="float[n] y")


@pytest.mark.parametrize("node", ["ReduceMax (big)", "ReduceMean (big)", "Softmax <axis = 0> (big)"])
def test_a_reduction_over_what_a_model_has_chosen_may_have_no_element(node):
    body = f"chosen = Compress <axis = 0> (x, keep)  big = {GROW} (chosen, , twice)  y = {node}"
    model = text_model("float[n, 2, h, w] x, bool[n] keep", body, **CONSTANTS)
    module = rir.compile(rir.from_onnx(model))
    assert module.kernels and "may be 0" in str(module)
    for keep in (True, False):
        feeds = {"x": noise(2, 2, 3, 4), "keep": np.array([keep, False])}
        assert_same(as_list(module(**feeds)), runtime(model, feeds))


def test_a_form_that_onnx_has_since_corrected_runs():
    agreeing("y = GroupNormalization <num_groups = 1> (x, one, one)", opset=18, one=f32(1.5))


def test_a_tools_notes_on_a_node_are_ignored():
    assert not has_externs(agreeing("y = MaxPool <kernel_shape = [2, 2], __placed = 1> (x)"))


def test_one_name_may_stand_for_several_lengths():
    body = "a = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x)  y = Add (a, state)"
    calls = [{"x": noise(2, 2, 8, 12), "state": noise(*shape)} for shape in [(2, 2, 4, 6), (1, 2, 1, 1)]]
    assert not has_externs(agreeing(body, *calls, inputs="float[n, 2, h, w] x, float[n, 2, h, w] state"))


FUNCTIONS = """
    <domain: "local", opset_import: ["" : 18, "local" : 1]>
    Outer <slope: float = 0.5, how> (a, unused) => (b, c) {
        c = LeakyRelu <alpha: float = @slope> (a)  b = local.Grow <how: string = @how> (c) }
    <domain: "local", opset_import: ["" : 18]>
    Grow <how> (a) => (b) {
        c = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()  b = Resize <mode: string = @how> (a, , c) }
    <domain: "local", opset_import: ["" : 18, "local" : 1]>
    Again (a) => (b) { b = local.Again (a) }
    <domain: "local", opset_import: ["" : 11]>
    Old (a) => (b) { b = Softmax (a) }"""


def calling(body, functions=FUNCTIONS):
    return parsed_model(
        f"g ({IMAGE}) => (float[a, b, c, d] y) {{ {body} }} {functions}", {"": 18, "local": 1}
    )


def test_functions_are_compiled_with_their_attributes_and_defaults():
    model = calling('a, b = local.Outer <how = "linear"> (x)  y, c = local.Outer <slope = 0.1> (a)')
    del model.functions[2:]
    spelled_out = f"""c = LeakyRelu <alpha = 0.5> (x)  a = {GROW} (c, , twice)
        d = LeakyRelu <alpha = 0.1> (a)  y = Resize (d, , twice)"""
    plain = text_model(IMAGE, spelled_out, **CONSTANTS)
    assert not has_externs(check_model(model, lambda _, feeds: runtime(plain, feeds), *CALLS, tolerance=2e-5))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = local.Again (x)", 'function "Again": it calls itself'),
        (
            "y = local.Grow (x, x)",
            'function "Grow": it has 1 inputs and 1 outputs, but is called with 2 and 1',
        ),
    ],
)
def test_a_bad_call_of_a_function_is_refused(body, message):
    assert refusal(rir.from_onnx, calling(body)) == message


@pytest.mark.parametrize("body", ["y = local.Old (x)", 'y = local.Grow <how = "linear", why = 1> (x)'])
def test_a_function_may_have_another_opset_and_ignore_an_attribute(body):
    model = calling(body)
    model.opset_import[0].version = 20
    del model.functions[2], model.functions[0]
    assert not has_externs(check_model(model, runtime, *CALLS, tolerance=2e-5))


def test_functions_that_multiply_meet_the_limit_on_nodes():
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    twice = (f"{header} F{n + 1} (a) => (c) {{ b = local.F{n} (a)  c = local.F{n} (b) }}" for n in range(40))
    functions = f"{header} F0 (a) => (b) {{ b = Neg (a) }} {' '.join(twice)}"
    assert "RESAMPLE_IR_MAX_NODES" in refusal(rir.from_onnx, calling("y = local.F40 (x)", functions))


@pytest.mark.parametrize(
    ("opset", "node", "meaning"),
    [
        (6, "Upsample <height_scale = 2.0, width_scale = 3.0> (x)", lambda x: x.repeat(2, 2).repeat(3, 3)),
        (6, "Add <broadcast = 1, axis = 1> (x, pair)", lambda x: x + f32([[2]], [[3]])),
        (6, "PRelu (x, pair)", lambda x: np.where(x < 0, x * f32([[2]], [[3]]), x)),
        (6, "Dropout <is_test = 1> (x)", lambda x: x),
        (1, "Relu <consumed_inputs = [0]> (x)", lambda x: np.maximum(x, 0)),
        (1, 'Cast <to = "DOUBLE"> (x)', lambda x: x.astype(np.float64)),
        (1, "Concat (x, x)", lambda x: np.concatenate([x, x], 1)),
        (1, "Reshape <shape = [0, -1]> (x)", lambda x: x.reshape(1, -1)),
        (
            1,
            "Pad <paddings = [0, 0, 1, 0, 0, 0, 0, 2]> (x)",
            lambda x: np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]),
        ),
        (1, "GlobalLpPool <p = 1.0> (x)", lambda x: np.abs(x).sum((2, 3), keepdims=True)),
    ],
)
def test_opsets_below_7(opset, node, meaning):
    model = text_model(IMAGE, f"y = {node}", opset, pair=f32(2, 3))
    np.testing.assert_allclose(
        rir.evaluate(rir.from_onnx(model), **CALLS[0]), meaning(CALLS[0]["x"]), 1e-6, strict=True
    )


def test_training_in_an_old_opset_is_refused():
    assert "is_test is 0" in refusal(rir.from_onnx, text_model(IMAGE, "y = Dropout <is_test = 0> (x)", 6))


# onnxruntime runs all but the gradients, and the texts whose rules need a locale that a machine may lack.
SIMPLE = [
    x.name for x in sorted(DATA.glob("simple/*")) if "gradient" not in x.name and "strnorm" not in x.name
]


@pytest.mark.parametrize("name", SIMPLE)
def test_onnxs_simple_models(name):
    def stored(kind):
        files = sorted((DATA / "simple" / name / "test_data_set_0").glob(f"{kind}_*.pb"))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    results = rir.evaluate(rir.load(DATA / "simple" / name / "model.onnx"), *stored("input"))
    assert_same(as_list(results), stored("output"))


@pytest.mark.parametrize("name", ["bvlc_alexnet", "vgg19", "inception_v1"])
def test_onnxs_classic_networks_open(name):
    assert "pool" in op_names(rir.load(DATA / "light" / f"light_{name}.onnx"))


def test_onnxs_squeezenet():
    model = onnx.load(DATA / "light" / "light_squeezenet.onnx")
    model.graph.output[0].name = model.graph.node[-1].input[0]  # its Softmax is the same for any image
    feeds = {"data_0": noise(1, 3, 224, 224)}
    np.testing.assert_allclose(rir.evaluate(rir.from_onnx(model), **feeds), runtime(model, feeds)[0], 1e-4)
