"""`affine_grid` and `grid_sample`."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import inf, nan
from torch.export import Dim

import resample_ir as rir
from resample_ir.ir.types import DType
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.compare import compare, tolerance
from tests.frontend.torch.eager import (
    LAYOUTS,
    assert_matches_eager,
    assert_refused_like_eager,
    assert_refuses_call,
    assert_runs_give,
    channels_last,
    noise,
)
from tests.support.checks import runners

F32, F64, F16, BF16 = torch.float32, torch.float64, torch.float16, torch.bfloat16
PADDINGS = ("zeros", "border", "reflection")
KERNELS = [(2, "nearest"), (2, "bilinear"), (2, "bicubic"), (3, "nearest"), (3, "bilinear")]


def sample(mode="bilinear", padding="zeros", corners=False):
    return lambda x, grid: F.grid_sample(x, grid, mode, padding, corners)


def with_every_padding(mode, paddings=PADDINGS):
    return lambda x, grid: [sample(mode, p, corners)(x, grid) for p in paddings for corners in (False, True)]


def warp(x, theta):
    return F.grid_sample(x, F.affine_grid(theta, x.shape, align_corners=False), align_corners=False)


def points(*coordinates):
    """A grid with one row of (x, y) or (x, y, z) points."""
    grid = torch.tensor(coordinates, dtype=F32)
    return grid.view(*[1] * grid.shape[1], *grid.shape)


def on_each_axis(values, count):
    """Points that each have one of `values` on one axis."""
    return points(*([v if k == axis else 0.3 for k in range(count)] for v in values for axis in range(count)))


def assert_close_at_computed_coordinates(runs, inputs, expected):
    image, expected = to_numpy(inputs[0]), to_numpy(expected)
    allowed = tolerance(DType.of(expected.dtype), image, other_coordinates=image.shape[2:])
    for name, run in runs.items():
        report = compare(to_numpy(run(*inputs)), expected, allowed)
        assert report, f"{name}: {report}"


PITFALLS = {
    "ties go to even": (sample("nearest"), noise(1, 1, 1, 8), points(*[(k / 4 - 1, 0) for k in range(9)])),
    "ties go to even in a volume": (
        sample("nearest"),
        noise(1, 1, 8, 1, 1),
        points(*[(0, 0, k / 4 - 1) for k in range(9)]),
    ),
    "bicubic clamps each tap": (
        sample("bicubic", "border"),
        noise(1, 1, 4, 5),
        points((-1.1, 0.2), (1.07, -0.3), (0.1, 1.15), (-1.04, -1.1)),
    ),
    "an aligned axis of length one has no outside": (
        with_every_padding("bilinear"),
        noise(1, 1, 3, 1),
        points((4, 0), (-2.5, 0.5), (0, 3)),
    ),
    "a repeated image and a permuted grid": (
        sample(),
        noise(1, 2, 4, 5).expand(3, -1, -1, -1),
        noise(3, 2, 3, 4, seed=1).permute(0, 2, 3, 1),
    ),
    "an outside tap is zero beside inf": (sample(), torch.full((1, 1, 2, 2), inf), points((3, 0), (0.9, 0))),
    "empty batch": (sample(), noise(0, 2, 3, 3), noise(0, 4, 5, 2)),
    "empty grid": (sample(), noise(1, 2, 3, 3), noise(1, 0, 5, 2)),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(name):
    assert_matches_eager(*PITFALLS[name])


@pytest.mark.parametrize(("count", "mode"), KERNELS)
def test_coordinates_that_are_not_finite(count, mode):
    x, grid = noise(1, 2, *(3, 4, 5)[:count]), on_each_axis([nan, inf, -inf, 0.6], count)
    assert_matches_eager(with_every_padding(mode), x, grid)


@pytest.mark.parametrize(("count", "mode"), KERNELS)
def test_coordinates_that_overflow_an_integer(count, mode):
    x, grid = noise(1, 2, *(3, 4, 5)[:count]), on_each_axis([7e9, -7e9, 4e22, -4e22, 0.6], count)
    assert_matches_eager(with_every_padding(mode, ("zeros", "border")), x, grid)


@pytest.mark.parametrize("count", [2, 3])
def test_nearest_decides_near_ties_as_eager_does(count):
    length, ties = 17, torch.arange(-34, 51) + 0.5
    ties = torch.cat([(2 * ties + 1) / length - 1, 2 * ties / (length - 1) - 1])
    grid = on_each_axis(torch.cat([ties + k * 2**-24 for k in range(-3, 4)]).tolist(), count)
    assert_matches_eager(with_every_padding("nearest"), noise(1, 1, *[length] * count), grid, exact=True)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("lengths", [(5, 8), (1, 3), (4, 3, 7), (2, 1, 1)], ids=str)
def test_affine_grid(lengths, dtype):
    def model(theta):
        return [F.affine_grid(theta, (2, 1, *lengths), corners) for corners in (False, True)]

    assert_matches_eager(model, noise(2, len(lengths), len(lengths) + 1, dtype=dtype))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_a_half_precision_grid_is_rounded_once(dtype):
    def model(theta):
        return F.affine_grid(theta, (1, 1, 3, 700), align_corners=False)

    theta = noise(1, 2, 3, dtype=dtype)
    assert_runs_give(runners(rir.from_torch(model, theta)), [theta], model(theta.float()).to(dtype))


def test_a_warp_to_another_size():
    def model(x, theta):
        return sample()(x, F.affine_grid(theta, (1, 2, 5, 3), align_corners=False))

    assert_matches_eager(model, noise(1, 2, 4, 6), torch.tensor([[[0.8, -0.35, 0.1], [0.3, 1.1, -0.2]]]))


@pytest.mark.parametrize("size", [(6, 10), (24, 40), (12, 20)], ids=str)
def test_a_nearest_zoom_lands_on_eagers_pixels(size):
    def model(x, theta):
        return sample("nearest")(x, F.affine_grid(theta, (1, 1, *size), align_corners=False))

    assert_matches_eager(model, noise(1, 1, 12, 20), torch.eye(2, 3)[None], exact=True)


@pytest.mark.parametrize("count", [2, 3])
def test_one_warp_serves_every_size(count):
    def inputs(batch, *lengths):
        theta = torch.eye(count, count + 1) + 0.3 * noise(batch, count, count + 1)
        return noise(batch, 2, *lengths[:count]), theta

    dynamic = (dict.fromkeys([0, *range(2, 2 + count)], Dim.DYNAMIC), {0: Dim.DYNAMIC})
    runs = runners(rir.from_torch(warp, inputs(3, 8, 9, 10), dynamic))
    for given_inputs in (inputs(1, 19, 4, 7), inputs(5, 1, 33, 2)):
        assert_close_at_computed_coordinates(runs, given_inputs, warp(*given_inputs))
    assert len(runs["compiled"].kernels) == 1


def test_one_sampler_serves_every_size_but_not_two_batch_sizes():
    model = with_every_padding("nearest")
    dynamic = [dict.fromkeys(axes, Dim.DYNAMIC) for axes in ((0, 1, 2, 3), (0, 1, 2))]
    runs = runners(rir.from_torch(model, (noise(2, 3, 4, 5), noise(2, 6, 7, 2)), tuple(dynamic)))
    x, grid = noise(3, 2, 1, 11), 2 * noise(3, 5, 19, 2)
    assert_runs_give(runs, [x, grid], model(x, grid), exact=True)
    assert_refuses_call(runs, [x, grid[:1]], "grid")


def test_the_result_is_contiguous_as_in_eager():
    x, grid = channels_last(noise(2, 3, 4, 5)), noise(2, 6, 7, 2)
    assert rir.compile(rir.from_torch(sample(), (x, grid)))(x, grid).stride() == sample()(x, grid).stride()


@pytest.mark.parametrize(
    ("model", "x", "other", "message"),
    [
        (sample(), noise(1, 1, 3, 3), noise(1, 2, 2, 2, dtype=F64), "grid is f64|dtype"),
        (sample(), noise(1, 1, 3, 3, dtype=torch.uint8), noise(1, 2, 2, 2), "no CPU kernel .* u8|dtype"),
        (sample(), noise(1, 1, 3, 3), noise(2, 2, 2, 2), "batch size"),
        (sample(), noise(1, 1, 3, 3), noise(1, 2, 2, 3), "last"),
        (sample(), noise(1, 1, 0, 3), noise(1, 2, 2, 2), "empty"),
        (sample(), noise(1, 1, 3), noise(1, 2, 1), "rank 4 or 5|4D|5D"),
        (sample("bicubic"), noise(1, 1, 3, 3, 3), noise(1, 2, 2, 2, 3), "bicubic"),
        (warp, noise(2, 1, 3, 3), noise(3, 2, 3), "for each image|broadcast|size"),
        (warp, noise(1, 1, 3, 3), noise(1, 3, 3), "Nx2x3"),
    ],
)
def test_what_eager_refuses(model, x, other, message):
    assert_refused_like_eager(model, x, other, message=message)


@st.composite
def samplings(draw):
    count, mode = draw(st.sampled_from(KERNELS))
    lengths = st.lists(st.integers(1, 9 if count == 3 else 40), min_size=count, max_size=count)
    batch, dtype = draw(st.integers(1, 2)), draw(st.sampled_from([F32, F32, F64, F16, BF16]))
    x = noise(batch, draw(st.integers(1, 5)), *draw(lengths), dtype=dtype)
    grid = noise(batch, *draw(lengths), count, dtype=dtype, seed=draw(st.integers(1, 99)))
    grid *= draw(st.sampled_from([1, 1.3, 4]))
    layouts = st.sampled_from(LAYOUTS)
    return mode, draw(layouts)(x), draw(layouts)(grid)


@settings(max_examples=settings().max_examples // 2)
@given(samplings(), st.sampled_from(PADDINGS), st.booleans())
def test_random_samplings(case, padding, corners):
    mode, x, grid = case
    model, wide = sample(mode, padding, corners), torch.promote_types(x.dtype, F32)
    expected = model(x.to(wide).contiguous(), grid.to(wide).contiguous()).to(x.dtype)
    runs = runners(rir.from_torch(model, (x, grid)))
    if mode == "nearest":
        assert_runs_give(runs, [x, grid], expected, exact=True)
    else:
        assert_close_at_computed_coordinates(runs, [x, grid], expected)


def test_ranges():
    def model(x):
        lines = [torch.arange(3.0), torch.linspace(-1, 0.7, 6), torch.linspace(2, 5, 1)]
        return (
            *(
                torch.arange(9, -4, -3),
                torch.arange(0.5, 2, 0.4),
                torch.arange(2, 5, dtype=F16),
                torch.arange(0),
            ),
            *(
                torch.linspace(0, 9, 4, dtype=torch.int32),
                torch.eye(2, 3) + x,
                torch.eye(3, dtype=torch.bool),
            ),
            *torch.meshgrid(*lines, indexing="xy"),
            *torch.meshgrid(*lines, indexing="ij"),
        )

    assert_matches_eager(model, noise(2, 3))


def test_a_grid_built_in_forward_fuses_at_any_size():
    def model(x, flow):
        height, width = x.shape[2:]
        ys, xs = torch.meshgrid(torch.arange(height).float(), torch.arange(width).float(), indexing="ij")
        across, down = 2 * (xs + flow[:, 0]) / (width - 1) - 1, 2 * (ys + flow[:, 1]) / (height - 1) - 1
        return F.grid_sample(x, torch.stack([across, down], -1), align_corners=True)

    plane = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    runs = runners(rir.from_torch(model, (noise(2, 3, 8, 9), noise(2, 2, 8, 9)), (plane, plane)))
    inputs = noise(2, 3, 19, 33), 3 * noise(2, 2, 19, 33, seed=1)
    assert_close_at_computed_coordinates(runs, inputs, model(*inputs))
    assert len(runs["compiled"].kernels) == 1
