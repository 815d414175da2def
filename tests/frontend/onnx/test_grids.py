"""GridSample, AffineGrid and RoiAlign."""

import numpy as np
import pytest
from hypothesis import given, settings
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

PADDINGS = ["zeros", "border", "reflection"]
THETA = f32([[0.8, -0.35, 0.1], [0.3, 1.1, -0.2]])


def points(*coordinates):
    """A grid of one row."""
    return f32([coordinates])


def case(name, oracle, x, grid, **options):
    return pytest.param(oracle, x, grid, options, id=name)


TIES = points(*((k / 4 - 1, 0) for k in range(-12, 21)))
# fmt: off
CASES = [
    case("cubic clamps each tap", runtime, noise(1, 1, 4, 5),
         points((-1.1, 0.2), (1.07, -0.3), (0.1, 1.15), (-1.04, -1.1)), mode="cubic", padding_mode="border"),
    case("reflection on one pixel", runtime, ramp(1, 1, 3, 1) + 1, points((4, 0), (-2.5, 0.5), (0, 2.5)),
         padding_mode="reflection", align_corners=1),
    case("opset 16 names", runtime, noise(1, 2, 4, 5), noise(1, 2, 3, 2), opset=16, mode="bicubic"),
    case("opset 16 default", runtime, noise(1, 2, 4, 5), noise(1, 2, 3, 2), opset=16),
    case("opset 20 names", reference, noise(1, 2, 4, 5), noise(1, 2, 3, 2), opset=20, mode="linear"),
    *(case(f"ties with {padding}", runtime, ramp(1, 1, 1, 8) + 1, TIES, mode="nearest", padding_mode=padding)
      for padding in PADDINGS),
    case("one axis", reference, noise(2, 2, 7), 1.5 * noise(2, 9, 1), mode="cubic"),
    case("cubic on three axes", reference, noise(1, 1, 3, 4, 5), noise(1, 2, 2, 2, 3), mode="cubic"),
    case("four axes", reference, noise(1, 1, 2, 3, 4, 5), noise(1, 2, 1, 2, 2, 4)),
    case("f64 image, f32 grid", reference, noise(1, 2, 4, 8).astype(np.float64), TIES),
    case("nearest keeps i32 exact", reference, ramp(1, 1, 3, 4).astype(np.int32) + 2**30,
         noise(1, 2, 3, 2), mode="nearest"),
]
# fmt: on


def check_sample(oracle, x, grid, options):
    feeds = {"x": x, "grid": grid}
    allowed = tolerance(DType.of(x.dtype), x, other_coordinates=x.shape[2:], onnxruntime=oracle is runtime)
    model = node_model("GridSample", feeds, **options)
    check_model(model, oracle, feeds, tolerance=0 if options.get("mode") == "nearest" else allowed)


@pytest.mark.parametrize(("oracle", "x", "grid", "options"), CASES)
def test_matches_the_oracle(oracle, x, grid, options):
    check_sample(oracle, x, grid, options)


@st.composite
def samples(draw):
    mode = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    rank = 2 if mode == "cubic" else draw(st.integers(2, 3))
    lengths = st.lists(st.integers(1, 11), min_size=rank, max_size=rank)
    batch = draw(st.integers(1, 2))
    options = {
        "mode": mode,
        "padding_mode": draw(st.sampled_from(PADDINGS)),
        "align_corners": draw(st.integers(0, 1)),
        "symbolic": draw(st.booleans()),
    }
    grid = draw(st.sampled_from([1, 1.3, 4])) * noise(batch, *draw(lengths), rank)
    return noise(batch, draw(st.integers(1, 3)), *draw(lengths)), grid, options


@settings(max_examples=settings().max_examples // 4)
@given(samples())
def test_random_samples_match_onnxruntime(sample):
    check_sample(runtime, *sample)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_narrow_pixels_are_blended_in_f32_and_rounded_once(dtype):
    x, grid = (random_bytes(1, 1, 4, 8) > 127).astype(dtype) * 255, TIES / 2
    wide = {"x": x.astype(np.float32), "grid": grid}
    # These coordinates are multiples of a half, so the sums are exact.
    (blend,) = runtime(node_model("GridSample", wide, mode="cubic"), wide)
    expected = blend.round().clip(0, 255) if dtype is np.uint8 else blend
    feeds = {"x": x, "grid": grid}
    graph = rir.from_onnx(node_model("GridSample", feeds, mode="cubic"))
    check_graph(graph, [(feeds, [expected.astype(dtype)])])


@pytest.mark.parametrize(
    ("mode", "padding", "expected"),
    [
        ("linear", "zeros", [np.nan, np.nan, np.nan, 0]),
        ("nearest", "zeros", [0, 0, 0, 0]),
        ("linear", "border", [1, 4, 1, 4]),
        ("nearest", "border", [1, 4, 1, 4]),
    ],
)
def test_coordinates_that_are_not_finite_or_are_huge(mode, padding, expected):
    feeds = {"x": ramp(1, 1, 1, 4) + 1, "grid": points((np.nan, 0), (np.inf, 0), (-np.inf, 0), (4e22, 0))}
    graph = rir.from_onnx(node_model("GridSample", feeds, mode=mode, padding_mode=padding))
    check_graph(graph, [(feeds, [f32([[expected]])])])


def test_a_grid_for_another_batch_is_refused_at_the_call():
    feeds = {"x": noise(1, 1, 3, 3), "grid": noise(2, 3, 3, 2)}
    for run in runners(rir.from_onnx(node_model("GridSample", feeds, symbolic=True))).values():
        assert "grid must have shape" in refusal(run, **feeds)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid_takes_its_size_from_the_image(align_corners):
    body = f"size = Shape (x) grid = AffineGrid <align_corners = {align_corners}> (theta, size)"
    model = text_model("float[n, 2, h, w] x, float[n, 2, 3] theta", f"{body} y = GridSample (x, grid)", 20)
    calls = [{"x": noise(1, 2, 4, 6), "theta": THETA}, {"x": noise(3, 2, 7, 5), "theta": noise(3, 2, 3)}]
    allowed = tolerance(DType.F32, calls[0]["x"], other_coordinates=(7, 6))
    graph = check_model(model, runtime, *calls, tolerance=allowed)
    assert len(rir.compile(graph).kernels) == 1


def test_affine_grid_puts_a_lone_corner_aligned_sample_at_the_centre():
    feeds = {"theta": THETA, "size": i64(1, 1, 1, 3)}
    expected = f32([-1, 0, 1], [0, 0, 1], [1, 0, 1]) @ THETA[0].T
    graph = rir.from_onnx(node_model("AffineGrid", feeds, align_corners=1))
    check_graph(graph, [(feeds, [expected[None, None]])], tolerance(DType.F32, THETA))


@st.composite
def regions(draw):
    """Boxes of any size, some partly or wholly outside the image."""
    x = noise(draw(st.integers(1, 3)), 2, draw(st.integers(1, 12)), draw(st.integers(1, 12)))
    random, count = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 4))
    corner, extent = random.uniform(-5, 10, (count, 2)), random.exponential(6, (count, 2))
    rois = np.hstack([corner, corner + extent]).astype(np.float32)
    options = {
        "opset": draw(st.sampled_from([10, 16])),
        "mode": draw(st.sampled_from(["avg", "max"])),
        "output_height": draw(st.integers(1, 4)),
        "output_width": draw(st.integers(1, 9)),
        "sampling_ratio": draw(st.integers(0, 3)),
        "spatial_scale": draw(st.sampled_from([1.0, 0.25, 0.7])),
        "symbolic": draw(st.booleans()),
    }
    if options["opset"] > 10:
        options["coordinate_transformation_mode"] = draw(st.sampled_from(["half_pixel", "output_half_pixel"]))
    return {"x": x, "rois": rois, "batch": random.integers(0, len(x), count)}, options


def check_regions(feeds, options):
    x = feeds["x"]
    allowed = tolerance(DType.F32, x, other_coordinates=x.shape[2:], onnxruntime=True)
    check_model(node_model("RoiAlign", feeds, **options), runtime, feeds, tolerance=allowed)


@settings(max_examples=settings().max_examples // 4)
@given(regions())
def test_random_regions_match_onnxruntime(region):
    check_regions(*region)


@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("rois", [f32([2, 2, 2, 2], [4, 3, 3.5, 2.5]), noise(0, 4)], ids=["no area", "none"])
def test_empty_regions(rois, sampling_ratio):
    feeds = {"x": noise(1, 2, 5, 6), "rois": rois, "batch": np.zeros(len(rois), np.int64)}
    check_regions(feeds, {"opset": 16, "output_width": 2, "sampling_ratio": sampling_ratio})


def test_max_roi_pool():
    rois = f32([0, 1.5, 2, 14, 11], [1, -6, -3, 9, 35], [1, 60, 70, 80, 90], [0, 5, 5, 5, 5])
    feeds = {"x": noise(2, 3, 10, 11) - 1, "rois": rois}
    model = node_model("MaxRoiPool", feeds, 19, pooled_shape=[3, 2], spatial_scale=0.5)
    graph = rir.from_onnx(model)
    assert len(rir.compile(graph, strict=True).kernels) == 1
    check_graph(graph, [(feeds, runtime(model, feeds))])


def test_a_region_that_is_not_finite_gives_zero():
    rois = f32([0, 0, np.inf, np.inf], [np.nan, 0, 2, 2], [-np.inf, -np.inf, 2, 2])
    feeds = {"x": noise(1, 1, 4, 4), "rois": rois, "batch": i64(0, 0, 0)}
    check_graph(rir.from_onnx(node_model("RoiAlign", feeds)), [(feeds, [np.zeros((3, 1, 1, 1), np.float32)])])


@pytest.mark.parametrize("batch", [-1, 2])
def test_a_region_outside_the_batch_is_refused(batch):
    feeds = {"x": noise(2, 1, 4, 4), "rois": f32([0, 0, 2, 2]), "batch": i64(batch)}
    for run in runners(rir.from_onnx(node_model("RoiAlign", feeds))).values():
        assert "an index is out of range" in refusal(run, **feeds)
