"""Pooling and pixel shuffles. The oracle is onnxruntime, except where it has no answer or a wrong one."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.ir.types import DType
from resample_ir.tools.compare import tolerance
from tests.frontend.onnx.models import (
    check_graph,
    check_model,
    f32,
    i64,
    node_model,
    noise,
    ramp,
    random_bytes,
    reference,
    refusal,
    runtime,
    text_model,
)
from tests.support.checks import runners

HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}
PADDED = {"pads": [1, 1, 1, 1]}
INDICES = {"outputs": ("y", "i")}


def case(name, oracle, op, x, **options):
    return pytest.param(oracle, op, x, options, id=name)


# fmt: off
CASES = [
    case("no window starts in the padding", runtime, "MaxPool", noise(1, 1, 8, 7), kernel_shape=[2, 2],
         strides=[3, 3], ceil_mode=1, **PADDED),
    case("nor did one in opset 12", runtime, "MaxPool", noise(1, 1, 8, 7), opset=12, kernel_shape=[2, 2],
         strides=[3, 3], ceil_mode=1, **PADDED),
    *(case(f"overhang is not counted, {opset}", runtime, "AveragePool", noise(1, 1, 6, 7), opset=opset,
           kernel_shape=[4, 4], strides=[3, 3], ceil_mode=1, count_include_pad=1, **PADDED)
      for opset in (11, 22)),
    case("dilated overhang is counted", reference, "AveragePool", noise(1, 1, 8), kernel_shape=[3],
         strides=[2], dilations=[2], ceil_mode=1, count_include_pad=1),
    case("uneven pads are counted", reference, "AveragePool", noise(1, 1, 4, 5), kernel_shape=[3, 3],
         pads=[0, 1, 2, 0], count_include_pad=1),
    case("strides default to one", reference, "MaxPool", noise(1, 1, 5, 6), kernel_shape=[3, 2]),
    case("dilated max", runtime, "MaxPool", noise(1, 2, 6, 7), kernel_shape=[3, 2], dilations=[2, 3],
         **PADDED),
    case("dilated average", runtime, "AveragePool", noise(1, 1, 6, 7), opset=19, kernel_shape=[3, 2],
         dilations=[2, 3], **PADDED),
    case("SAME_LOWER", runtime, "MaxPool", noise(1, 1, 7, 5), auto_pad="SAME_LOWER", **HALVING),
    case("SAME counts the dilation", reference, "MaxPool", noise(1, 1, 9, 9), kernel_shape=[3, 3],
         dilations=[2, 2], auto_pad="SAME_UPPER"),
    case("SAME with a negative total", runtime, "AveragePool", noise(1, 1, 8, 8), kernel_shape=[1, 2],
         strides=[4, 4], auto_pad="SAME_LOWER"),
    case("all -inf", reference, "MaxPool", np.where(ramp(1, 1, 2, 4) == 7, 1, f32(-np.inf)), **HALVING),
    case("column-major", runtime, "MaxPool", noise(2, 2, 4, 6), storage_order=1, **HALVING, **INDICES),
    case("the first of equals", runtime, "MaxPool", random_bytes(2, 2, 5, 6) // 100, **HALVING, **INDICES),
    case("i8 ignores padding", runtime, "MaxPool", (random_bytes(1, 2, 5, 6) | 128).view(np.int8),
         **HALVING, **PADDED),
    case("opset 7", runtime, "MaxPool", noise(1, 2, 5, 6), opset=7, **HALVING),
    case("a large p", runtime, "GlobalLpPool", noise(2, 2, 3), opset=2, p=19),
    case("global average", runtime, "GlobalAveragePool", noise(2, 3, 4, 5, 6)),
    case("global max", runtime, "GlobalMaxPool", noise(2, 3, 37)),
    case("empty batch", runtime, "MaxPool", noise(0, 2, 4, 4), **HALVING, **INDICES),
    *(case(f"{op} {mode}", reference, op, random_bytes(2, 18, 3, 6), opset=28, blocksize=3, mode=mode)
      for op in ("DepthToSpace", "SpaceToDepth") for mode in ("DCR", "CRD")),
    case("DepthToSpace before mode", runtime, "DepthToSpace", ramp(1, 8, 2, 3), opset=9, blocksize=2),
]
# fmt: on


def check_node(oracle, op, x, options):
    model = node_model(op, {"x": x}, **options)
    expected = oracle(model, {"x": x})
    # A norm can be larger than any pixel.
    scale = expected[0] if op.endswith("LpPool") else x
    allowed = 0 if "Max" in op else tolerance(DType.of(x.dtype), scale)
    check_graph(rir.from_onnx(model), [({"x": x}, expected)], allowed)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("oracle", "op", "x", "options"), CASES)
def test_matches_the_oracle(oracle, op, x, options, symbolic):
    check_node(oracle, op, x, options | {"symbolic": symbolic})


@st.composite
def pools(draw):
    """An op, its input and its options, short of where onnxruntime differs (docs/reference/onnx.md)."""
    op, rank = draw(st.sampled_from(["MaxPool", "AveragePool", "LpPool"])), draw(st.integers(1, 3))

    def each_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, strides, dilations = each_axis(1, 4), each_axis(1, 3), [1] * rank
    options = {"kernel_shape": kernel, "strides": strides, "symbolic": draw(st.booleans())}
    if op == "MaxPool" and draw(st.booleans()):
        options |= INDICES | {"storage_order": draw(st.integers(0, 1))}
    if op == "AveragePool":
        options["count_include_pad"] = draw(st.integers(0, 1))
    if op == "LpPool":
        options["p"] = draw(st.integers(1, 4))
    if draw(st.integers(0, 2)):
        options["pads"] = [draw(st.integers(0, taps - 1)) for taps in kernel * 2]
        options["ceil_mode"] = draw(st.integers(0, 1))
        if not (options["ceil_mode"] and options.get("count_include_pad")):
            options["dilations"] = dilations = each_axis(1, 2)
    else:
        options["auto_pad"] = draw(st.sampled_from(["VALID", "SAME_UPPER", "SAME_LOWER"]))
        assume(op != "MaxPool" or all(np.less_equal(strides, kernel)))
    lengths = np.multiply(dilations, np.subtract(kernel, 1)) + each_axis(1, 9)
    return op, noise(draw(st.integers(1, 2)), draw(st.integers(1, 3)), *lengths), options


@settings(max_examples=settings().max_examples * 3 // 5)
@given(pools())
def test_random_pools_match_onnxruntime(pool):
    check_node(runtime, *pool)


def test_an_f16_norm_does_not_overflow_on_the_way():
    x = np.array([[[3000, -4000]]], np.float16)
    graph = rir.from_onnx(node_model("GlobalLpPool", {"x": x}))
    check_graph(graph, [({"x": x}, [np.full((1, 1, 1), 5000, np.float16)])])


def test_nan_wins_a_maximum():
    x = ramp(1, 1, 2, 8)
    x.flat[[0, 3, 13]] = np.nan
    expected = [f32([[np.nan, np.nan, np.nan, 15]])[None], i64([[0, 3, 13, 15]])[None]]
    graph = rir.from_onnx(node_model("MaxPool", {"x": x}, **HALVING, **INDICES))
    check_graph(graph, [({"x": x}, expected)])


def test_ceil_mode_does_not_lengthen_a_valid_pool():
    x = ramp(1, 1, 5)
    model = node_model("MaxPool", {"x": x}, kernel_shape=[2], strides=[2], auto_pad="VALID", ceil_mode=1)
    check_graph(rir.from_onnx(model), [({"x": x}, [f32([[1, 3]])])])


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("lengths", ["8, 14", "h, w"])
def test_a_blurs_same_padding_is_never_negative(auto_pad, lengths):
    body = f'y = Conv <strides = [4, 7], auto_pad = "{auto_pad}"> (x, weights)'
    model = text_model(f"float[1, 1, {lengths}] x", body, weights=np.full((1, 1, 2, 3), 1 / 6, np.float32))
    shapes = [(8, 14)] + [(side, side + 3) for side in range(4, 11)] * (lengths == "h, w")
    check_model(model, reference, *({"x": noise(1, 1, *shape)} for shape in shapes), tolerance=1e-6)


def test_zeros_from_a_pad_take_part_in_a_maximum():
    body = "padded = Pad (x, pads) y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (padded)"
    model = text_model("float[1, 1, 5, 5] x", body, pads=[0, 0, 0, 1, 0, 0, 1, 0])
    check_model(model, reference, {"x": noise(1, 1, 5, 5) - 2})


@pytest.mark.parametrize("output_shape", ["", ", shape"])
def test_unpooling_follows_pooling_at_any_size(output_shape):
    window = "<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0]>"
    body = f"shape = Shape (x) v, i = MaxPool {window} (x) y = MaxUnpool {window} (v, i{output_shape})"
    model = text_model("float[n, 2, h, w] x", body)
    check_model(model, runtime, {"x": noise(2, 2, 5, 6)}, {"x": noise(1, 2, 9, 4)})


@pytest.mark.parametrize("position", [-1, 4])
def test_unpooling_refuses_a_position_out_of_range(position):
    feeds = {"x": ramp(1, 1, 2), "i": i64([[0, position]])}
    for run in runners(rir.from_onnx(node_model("MaxUnpool", feeds, kernel_shape=[2], strides=[2]))).values():
        assert "an index is out of range" in refusal(run, **feeds)


def test_center_crop_pad_crops_or_pads_as_each_call_needs():
    model = text_model("float[h, w, 3] x, int64[2] s", "y = CenterCropPad <axes = [-2, 0]> (x, s)")
    calls = [{"x": noise(5, 8, 3), "s": i64(*sizes)} for sizes in [(3, 8), (11, 2), (8, 5)]]
    check_model(model, reference, *calls)


@pytest.mark.parametrize(
    ("op", "options", "cause"),
    [
        ("MaxPool", {"kernel_shape": [4, 2]}, "the window does not fit axis 2"),
        ("SpaceToDepth", {"blocksize": 2}, "do not make blocks of 2 x 2"),
        ("DepthToSpace", {"blocksize": 2}, "do not make blocks of 2 x 2"),
    ],
)
def test_sizes_that_do_not_fit_are_refused_at_the_call(op, options, cause):
    x = noise(1, 6, 3, 4)
    for run in runners(rir.from_onnx(node_model(op, {"x": x}, symbolic=True, **options))).values():
        assert cause in refusal(run, x)


@pytest.mark.parametrize("op", ["DepthToSpace", "SpaceToDepth"])
def test_symbolic_sizes_cost_a_shuffle_no_kernel(op):
    models = (node_model(op, {"x": noise(2, 8, 4, 4)}, blocksize=2, symbolic=flag) for flag in (False, True))
    fixed, symbolic = (len(rir.compile(rir.from_onnx(model)).kernels) for model in models)
    assert symbolic == fixed


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("storage_order", [0, 1])
def test_values_and_indices_are_one_pass(storage_order, symbolic):
    x, options = noise(2, 5, 19, 41), {**HALVING, **PADDED, **INDICES, "storage_order": storage_order}
    model = node_model("MaxPool", {"x": x}, symbolic=symbolic, **options)
    module = rir.compile(rir.from_onnx(model))
    assert len(module.kernels) == 1
    for image in (x, *[noise(1, 3, 30, 8)] * symbolic):
        for ours, theirs in zip(module(image), runtime(model, {"x": image}), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
