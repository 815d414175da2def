"""`rir.warp` against scipy.ndimage, and against Keys's formula for cubic, which scipy lacks."""

import re
from functools import partial
from itertools import product
from math import inf, nan

import ml_dtypes
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import resample_ir as rir
from resample_ir.api import warping
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare, tolerance
from tests.api.warps import SCIPY_MODES, about_the_centre, mapped, noise, scattered, turned

IDENTITY = [[1, 0, 0], [0, 1, 0]]
HOMOGRAPHY = np.array([[1.1, 0.2, -2.3], [-0.15, 0.9, 1.4], [0.004, -0.007, 1.05]])


@pytest.fixture
def modules(monkeypatch):
    """The module behind each call."""
    used, compiled_warp = [], warping.compiled_warp

    def recording(*key):
        used.append(compiled_warp(*key))
        return used[-1]

    monkeypatch.setattr(warping, "compiled_warp", recording)
    warping._familiar.clear()
    return used


def pixel_positions(size):
    return np.stack(np.indices(size)[::-1], axis=-1)


def projected(matrix, size):
    points = pixel_positions(size) @ matrix[:, :-1].T + matrix[:, -1]
    return points[..., :-1] / points[..., -1:]


def scipy_affine(x, matrix, size=None, order=1, padding="constant", fill=0):
    """scipy writes positions as ([z,] y, x)."""
    linear, offset = matrix[::-1, -2::-1], matrix[::-1, -1]
    mode = SCIPY_MODES[padding]
    return ndimage.affine_transform(np.float64(x), linear, offset, size, order=order, mode=mode, cval=fill)


def scipy_sample(x, grid, order=1, padding="constant", fill=0):
    return mapped(np.float64(x), np.float64(grid), order, mode=SCIPY_MODES[padding], cval=fill)


def keys_sample(x, grid, padding="constant", fill=0, a=-0.75):
    """Cubic convolution, tap by tap, over the image as scipy extends it."""
    total, grid = 0, np.float64(grid)
    for offset in product(range(-1, 3), repeat=x.ndim):
        taps = np.floor(grid) + offset
        d = np.abs(grid - taps)
        weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
        total += weights.prod(axis=-1) * scipy_sample(x, taps, 0, padding, fill)
    return total


def assert_close(result, expected, x, computed_on=()):
    """`computed_on` has the lengths of the axes whose coordinates `warp` computed."""
    limit = tolerance(DType.of(x.dtype), x, other_coordinates=computed_on)
    report = compare(result, expected.astype(x.dtype), limit)
    assert report, str(report)


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 180, -123.4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rotations_of_an_image(degrees, dtype):
    x = noise(37, 50, dtype=dtype)
    matrix = turned(degrees, x.shape)
    assert_close(rir.warp(x, matrix), scipy_affine(x, matrix), x, x.shape)


@pytest.mark.parametrize("angles", [(90, 0, 0), (0, 30, 0), (10, -50, 110)])
@pytest.mark.parametrize("padding", ["constant", "border"])
def test_rotations_of_a_volume(angles, padding):
    x = noise(9, 14, 19)
    matrix = about_the_centre(Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), x.shape)
    result = rir.warp(x, matrix, size=(11, 8, 21), axes=(0, 1, 2), mode="trilinear", padding=padding)
    assert_close(result, scipy_affine(x, matrix, (11, 8, 21), padding=padding), x, x.shape)


def test_a_rotated_label_map():
    labels, matrix = np.arange(600, dtype=np.int32).reshape(20, 30), turned(31, (20, 30))
    expected = scipy_affine(labels, matrix, order=0, fill=-1)
    assert np.array_equal(rir.warp(labels, matrix, mode="nearest", fill=-1), expected)


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "size"), [((7, 10), (13, 21)), ((4, 5, 6), (5, 6, 19))], ids=["2-D", "3-D"]
)
def test_each_mode_and_padding(shape, size, mode, padding):
    x, fill = noise(*shape), 0.75 * (padding == "constant")
    grid = scattered(size, shape) + np.float32(1 / 128)  # no ties, which scipy mirrors with the image
    result = rir.warp(x, grid=grid, axes=range(x.ndim), mode=mode, padding=padding, fill=fill)
    if mode == "cubic":
        assert_close(result, keys_sample(x, grid, padding, fill), x)
    else:
        assert_close(result, scipy_sample(x, grid, int(mode == "linear"), padding, fill), x)


@pytest.mark.parametrize("padding", SCIPY_MODES)
def test_an_image_of_one_row(padding):
    x, grid = noise(1, 10), scattered((13, 21), (3, 10))
    assert_close(rir.warp(x, grid=grid, padding=padding), scipy_sample(x, grid, padding=padding), x)


def test_nearest_rounds_halves_up():
    x = np.int32([[1, 2, 3, 4]])
    assert rir.warp(x, [[1, 0, 0.5], [0, 1, -0.5]], mode="nearest", fill=-1).tolist() == [[2, 3, 4, -1]]


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("by", ["affine", "perspective", "flow", "grid"])
def test_nearest_picks_the_pixel_of_float64_coordinates(padding, by):
    x, size = np.arange(160, dtype=np.uint8)[None].repeat(2, 0), (2, 400)
    matrix = np.array([[15 / 14, 0, -120 - 1e-9], [0, 1, 0]])  # every 14th position is just short of a tie
    grid = pixel_positions(size) * np.diag(matrix) + matrix[:, -1]
    transform = {
        "affine": {"matrix": matrix},
        "perspective": {"matrix": 2 * np.vstack([matrix, [0, 0, 1]])},
        "flow": {"flow": grid - pixel_positions(size)},
        "grid": {"grid": grid},
    }[by]
    pixels = np.floor(grid + 0.5)
    assert (np.floor(np.float32(grid) + 0.5) != pixels).any()
    result = rir.warp(x, **transform, size=size, mode="nearest", padding=padding)
    assert np.array_equal(result, scipy_sample(x, pixels, 0, padding))


@pytest.mark.parametrize("matrix", [[[0.75 / 0.7, 0, 0], [0, 1, 0]], [[0.7, 0.1, 0.3], [-0.1, 0.7, 9.1]]])
def test_nearest_settles_ties_as_scipy_does(matrix):
    x, matrix = noise(40, 160), np.array(matrix)
    assert np.array_equal(rir.warp(x, matrix, mode="nearest"), scipy_affine(x, matrix, order=0))


def test_nearest_adds_a_float32_flow_in_float64():
    x, flow = noise(1, 50), np.full((1, 50, 2), (np.nextafter(np.float32(0.5), 0), 0), np.float32)
    assert np.array_equal(rir.warp(x, flow=flow, mode="nearest"), x)


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_an_axis_longer_than_float32_counts(mode, padding):
    x, grid = np.zeros((1, 2**24 + 41), np.uint8), pixel_positions((1, 40)) + np.array([20.25, 0])
    x[:, -41:], x[:, :41] = (100 + 100 * noise(2, 41)).astype(np.uint8)
    ends = np.hstack([x[:, :41], x[:, -41:]])
    sample = keys_sample if mode == "cubic" else partial(scipy_sample, order=int(mode == "linear"))
    expected = sample(ends, grid + np.array([41, 0]), padding=padding).clip(0, 255)
    for transform in {"matrix": [[1, 0, 2**24 + 20.25], [0, 1, 0]]}, {"grid": grid + np.array([2**24, 0])}:
        result = rir.warp(x, **transform, size=(1, 40), mode=mode, padding=padding)
        assert np.abs(result - expected).max() <= 0.5


def test_a_long_result_keeps_its_fractions():
    x, matrix = noise(1, 100_000), np.array([[0.999, 0, 0.3], [0, 1, 0]])
    assert_close(rir.warp(x, matrix), scipy_affine(x, matrix), x)


@pytest.mark.parametrize("by", ["matrix", "grid"])
def test_a_distant_copy_of_the_image_keeps_its_fractions(by):
    x, grid, far = noise(5, 10), pixel_positions((5, 10)) + np.array([0.25, 0]), 10**8
    transform = {"matrix": [[1, 0, far + 0.25], [0, 1, 0]], "grid": grid + np.array([far, 0])}[by]
    assert_close(rir.warp(x, **{by: transform}, padding="wrap"), scipy_sample(x, grid, padding="wrap"), x)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("fill", [-inf, inf])
def test_an_infinite_fill_keeps_its_sign(mode, fill):
    x, grid = noise(6, 7), (pixel_positions((40, 44)) / 4 - 2).astype(np.float32)
    sample = keys_sample if mode == "cubic" else scipy_sample
    weighs_fill = np.abs(sample(np.zeros_like(x), grid, fill=1)) > 1e-9
    result = rir.warp(x, grid=grid, mode=mode, fill=fill)
    assert (result[weighs_fill] == fill).all()
    assert_close(result[~weighs_fill], sample(x, grid)[~weighs_fill], x)


@pytest.mark.parametrize(
    ("shape", "axes"), [((9, 20, 3), (0, 1)), ((9, 20, 1), (0, 1)), ((2, 9, 20, 2), (1, 2))]
)
@pytest.mark.parametrize("transform", [{"matrix": IDENTITY}, {"grid": pixel_positions((4, 5))}])
def test_channels_last_needs_axes(shape, axes, transform):
    with pytest.raises(rir.ResampleError, match=re.escape(f"axes={axes} if it is, or axes=(-2, -1) if")):
        rir.warp(noise(*shape), **transform)


def test_narrow_planes_are_warped():
    x = noise(2, 9, 20, 3)
    assert compare(rir.warp(x, IDENTITY, axes=(-2, -1)), x)
    assert compare(rir.warp(torch.from_numpy(x), IDENTITY).numpy(), x)
    assert compare(rir.warp(x[:, :, :3], IDENTITY), x[:, :, :3])


def test_perspective():
    x = noise(24, 31)
    expected = scipy_sample(x, projected(HOMOGRAPHY, (20, 35)))
    assert_close(rir.warp(x, HOMOGRAPHY, size=(20, 35)), expected, x, x.shape)


def test_perspective_in_a_volume():
    x, matrix = noise(6, 7, 18), np.eye(4) + noise(4, 4) * [[0.3], [0.3], [0.3], [0.02]]
    assert_close(rir.warp(x, matrix, axes=(0, 1, 2)), scipy_sample(x, projected(matrix, x.shape)), x, x.shape)


@pytest.mark.parametrize("shape", [(12, 17), (5, 6, 11)])
def test_a_flow_displaces_each_position(shape):
    x, flow = noise(*shape), 3 * noise(*shape, len(shape))
    expected = scipy_sample(x, pixel_positions(shape) + flow)
    assert_close(rir.warp(x, flow=flow, axes=range(x.ndim)), expected, x, shape)


def test_a_flow_of_another_size():
    x, flow = noise(12, 17), 3 * noise(5, 9, 2)
    expected = scipy_sample(x, pixel_positions((5, 9)) + flow)
    assert_close(rir.warp(x, flow=flow, size=(5, 9)), expected, x, x.shape)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_colour_fills_each_channel_with_its_own_number(mode, modules):
    x, matrix = np.uint8(128 + 127 * noise(20, 30, 3)), turned(33, (20, 30))
    grid = projected(np.vstack([matrix, [0, 0, 1]]), (20, 30))
    sample = keys_sample if mode == "cubic" else partial(scipy_sample, order=int(mode == "linear"))
    for colour in [(255, 0, 114), (255, 0, 114), [1, 2, 3], np.array([9, 200, 9])]:
        exact = np.dstack([sample(x[..., c], grid, fill=colour[c]) for c in range(3)]).clip(0, 255)
        result = rir.warp(x, matrix, axes=(0, 1), mode=mode, fill=colour)
        assert np.abs(result - exact).max() <= 0.501
    assert len(set(modules)) == len(modules[0].kernels) == 1
    with pytest.raises(rir.ResampleError, match=r"fill: .* each of the 2 channels on axis 2, not 3"):
        rir.warp(x[..., :2], matrix, axes=(0, 1), mode=mode, fill=(1, 2, 3))


def test_a_colour_that_is_not_finite_stays_where_it_has_weight():
    x, grid = noise(2, 3, 9, 20), scattered((7, 23), (9, 20))
    weighs_fill = np.abs(keys_sample(np.zeros((9, 20)), grid, fill=1)) > 1e-9
    result = rir.warp(x, grid=grid, mode="cubic", fill=(-inf, nan, 0.5))
    assert np.array_equal(result[1, 0] == -inf, weighs_fill)
    assert np.array_equal(np.isnan(result[1, 1]), weighs_fill)
    assert_close(result[1, 2], keys_sample(x[1, 2], grid, fill=0.5), x)


def test_a_colour_has_gradients():
    x, colour = torch.from_numpy(noise(3, 9, 20)), torch.tensor([1.0, 2, 3], requires_grad=True)
    result = rir.warp(x, [[1, 0, 2.5], [0, 1, 0]], fill=colour)
    result.sum().backward()
    assert result[:, 0, -1].tolist() == [1, 2, 3]
    assert colour.grad.tolist() == [2.5 * 9] * 3
    shift = torch.tensor([[1, 0, 20 - 0.5], [0, 1, 0]], requires_grad=True)
    rir.warp(x, shift, size=(9, 1), fill=(1, 2, 3)).sum().backward()
    assert shift.grad[0, 2].item() == pytest.approx(6 * 9 - x[..., -1].sum().item(), abs=1e-4)


def test_the_horizon_reads_the_fill():
    result = rir.warp(noise(4, 20), [[1, 0, 0], [0, 1, -2], [0, -0.5, 1]], fill=7)
    assert result[2].tolist() == [7] * 20


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_coordinates_that_are_not_finite_read_the_padding(mode):
    x, grid = np.float32([[1, 2, 3]]), np.float32([[[far, 0] for far in (nan, -inf, inf, 1e30)]])
    assert rir.warp(x, grid=grid, mode=mode, fill=0.75).tolist() == [[0.75] * 4]
    assert rir.warp(x, grid=grid, mode=mode, padding="border").tolist() == [[1, 1, 3, 3]]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9, 20, 3), (0, 1)),
        ((2, 3, 9, 20), (-2, -1)),
        ((2, 9, 20, 3), (1, 2)),
        ((20, 2, 9), (2, 0)),
    ],
    ids=["HWC", "NCHW", "NHWC", "WCH"],
)
@pytest.mark.parametrize("by", ["matrix", "flow", "grid"])
def test_any_axes(shape, axes, by):
    x, matrix, size = noise(*shape), turned(25, (9, 20)), (11, 18)
    grid = projected(np.vstack([matrix, [0, 0, 1]]), size)
    transform = {"matrix": matrix, "grid": grid, "flow": grid - pixel_positions(size)}[by]
    planes = np.moveaxis(x, axes, (-2, -1))
    expected = np.array([scipy_sample(plane, grid) for plane in planes.reshape(-1, 9, 20)])
    expected = np.moveaxis(expected.reshape(*planes.shape[:-2], *size), (-2, -1), axes)
    assert_close(rir.warp(x, **{by: transform}, size=size, axes=axes), expected, x, (9, 20))


def test_a_grid_on_volume_axes_in_another_order():
    x, grid = noise(4, 5, 6), scattered((3, 7, 9), (4, 5, 6))
    result = rir.warp(x.transpose(1, 2, 0), grid=grid, axes=(2, 0, 1))
    assert_close(result, scipy_sample(x, grid).transpose(1, 2, 0), x)


@pytest.mark.parametrize(("images", "transforms"), [(3, 3), (1, 3), (3, 1), (0, 0)])
def test_a_batch_pairs_with_the_first_axis(images, transforms):
    x, matrices = noise(images, 3, 9, 20), IDENTITY + 0.3 * noise(transforms, 2, 3, dtype=np.float64)
    grids = scattered((transforms, 9, 20), (9, 20))
    by_matrix, by_grid = np.empty((2, max(images, transforms), 3, 9, 20))
    for n, c in np.ndindex(by_grid.shape[:2]):
        by_matrix[n, c] = scipy_affine(x[n % images, c], matrices[n % transforms])
        by_grid[n, c] = scipy_sample(x[n % images, c], grids[n % transforms])
    assert_close(rir.warp(x, matrices), by_matrix, x, (9, 20))
    assert_close(rir.warp(x, grid=grids), by_grid, x)


def test_an_image_with_no_first_axis_gains_the_batch():
    x, grids = noise(9, 20, 3), scattered((2, 4, 5, 6), (9, 20))
    expected = np.empty((2, 4, 5, 6, 3))
    for a, b, c in np.ndindex(2, 4, 3):
        expected[a, b, ..., c] = scipy_sample(x[..., c], grids[a, b])
    assert_close(rir.warp(x, grid=grids, axes=(0, 1)), expected, x)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.int64])
def test_integers_round_once_and_saturate(dtype):
    limits = np.iinfo(dtype)
    x, grid = np.where(noise(7, 10) < 0, dtype(limits.min), dtype(limits.max)), 3 + 3 * noise(13, 21, 2)
    result, exact = rir.warp(x, grid=grid, mode="bicubic", fill=9), keys_sample(x, grid, fill=9)
    assert exact.min() < limits.min and exact.max() > limits.max
    slack = tolerance(DType.F32 if limits.bits <= 16 else DType.F64, x)
    assert result.dtype == dtype
    assert np.abs(result - exact.clip(limits.min, limits.max)).max() <= 0.5 + slack


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_images_have_float32_coordinates(dtype):
    x, matrix = noise(2, 5000, dtype=dtype), np.array([[1, 0, 4900.25], [0, 1, 0]])
    expected = scipy_affine(x, matrix, (2, 50)).astype(dtype)  # float32 holds these blends exactly
    assert compare(rir.warp(x, matrix, size=(2, 50)), expected)


@pytest.mark.parametrize(
    ("labels", "fill"),
    [(2**62 + np.arange(24), 2**63 - 1), (np.arange(24) % 5 == 0, True)],
    ids=["i64", "bool"],
)
def test_labels_make_no_trip_through_float(labels, fill):
    labels = labels.reshape(4, 6)
    expected = np.pad(labels[:, 1:], [(0, 0), (0, 1)])
    expected[:, -1] = fill
    assert compare(rir.warp(labels, [[1, 0, 1.2], [0, 1, 0]], mode="nearest", fill=fill), expected)


@pytest.mark.parametrize("dtype", [np.int64, np.float16])
def test_a_grid_of_another_type(dtype):
    x, grid = noise(7, 10), scattered((13, 21), (7, 10)).astype(dtype)
    assert_close(rir.warp(x, grid=grid), scipy_sample(x, grid), x)


def test_the_result_is_the_kind_of_array_that_the_image_is():
    x, grid = noise(7, 10), scattered((13, 21), (7, 10))
    result = rir.warp(torch.from_numpy(x), grid=grid)
    assert isinstance(result, torch.Tensor)
    assert_close(result.numpy(), scipy_sample(x, grid), x)
    assert isinstance(rir.warp(x, torch.eye(3)), np.ndarray)
    with pytest.raises(rir.ResampleError, match=r"matrix is a tensor that autograd .* x is not a tensor"):
        rir.warp(x, torch.eye(3, requires_grad=True))


def test_a_strided_image():
    x, matrix = noise(40, 30).T[::-1, ::2], turned(40, (30, 20))
    assert_close(rir.warp(x, matrix), scipy_affine(x, matrix), x, x.shape)


@pytest.mark.parametrize("mode", ["nearest", "cubic"])
@pytest.mark.parametrize(
    ("axes", "transform"),
    [
        ((1, 2), {"matrix": IDENTITY}),
        ((2, 3), {"matrix": [np.eye(3)] * 2}),
        ((1, 2, 3), {"matrix": np.eye(4)}),
        ((2, 3), {"flow": np.zeros((2, 5, 3, 2))}),
        ((1, 2), {"grid": pixel_positions((4, 5))}),
    ],
)
def test_a_warp_is_one_kernel(modules, axes, transform, mode):
    x = np.arange(120, dtype=np.uint8).reshape(2, 4, 5, 3)
    assert compare(rir.warp(x, **transform, axes=axes, mode=mode), x)
    assert [len(module.kernels) for module in modules] == [1]


def test_a_new_matrix_or_size_compiles_nothing(modules):
    rir.warp(noise(100, 120), IDENTITY, fill=float("nan"))
    compiled = loaded.cache_info().misses
    for degrees, shape, size in [
        (10, (90, 131), None),
        (20, (77, 200), (64, 101)),
        (30, (100, 120), (99, 99)),
    ]:
        x, matrix = noise(*shape), turned(degrees, shape)
        result = rir.warp(x, np.float32(matrix), size=size, fill=float("nan"))
        assert_close(result, scipy_affine(x, matrix, size, fill=nan), x, shape)
    assert loaded.cache_info().misses == compiled
    assert len(set(modules)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"matrix": None}, "give one of matrix, flow, grid; got none"),
        ({"flow": np.zeros((4, 5, 2))}, "got matrix and flow"),
        ({"x": [[1.0]]}, "x: expected a NumPy array or a torch tensor"),
        ({"x": np.zeros((4, 5), complex)}, "x: type complex128 is not supported"),
        ({"x": np.zeros((0, 5)), "size": (2, 2)}, "has nothing to sample"),
        ({"x": np.zeros((4, 5), bool)}, "mode: linear cannot blend a bool image"),
        ({"axes": (0, 3)}, "axes: axis 3 is out of range for rank 3"),
        ({"axes": (2, -1)}, "axes: expected two or three different axes"),
        ({"axes": (0,)}, "axes: expected two or three different axes"),
        ({"size": 4}, "size: expected a sequence of whole numbers"),
        ({"size": (4.5, 4)}, "size: expected a sequence of whole numbers"),
        ({"size": (4, -1)}, "size: expected 2 lengths"),
        ({"mode": "trilinear"}, "mode: 'trilinear' is not a mode for 2 axes"),
        ({"padding": "zeros"}, "padding: 'zeros' is not a padding; use constant, border"),
        ({"padding": "wrap", "fill": 1}, "fill: only constant padding has a fill"),
        ({"fill": 256}, "fill: 256 is not a value of type u8"),
        ({"fill": (1, 2)}, "fill: expected one number, or one for each of the 3 channels on axis 0, not 2"),
        ({"fill": (1, 2, 256)}, "fill: 256 is not a value of type u8"),
        ({"fill": (1, 2, "3")}, "fill: expected one number, or one for each channel"),
        ({"fill": (0, 0, 1), "padding": "wrap"}, "fill: only constant padding has a fill"),
        ({"matrix": np.eye(4)[:3]}, "matrix: 2 axes take 2x3 (affine) or 3x3 (perspective), not [3, 4]"),
        ({"matrix": np.eye(3), "axes": (0, 1, 2)}, "matrix: 3 axes take 3x4 (affine) or 4x4 (perspective)"),
        ({"matrix": [[1, 0, 0], [0, 1]]}, "matrix: expected an array, or nested lists of one length"),
        ({"matrix": [["1"] * 3] * 2}, "matrix: expected real numbers"),
        ({"matrix": [[1, 0, nan], [0, 1, 0]]}, "matrix: it holds a number that is not finite"),
        ({"matrix": [[1e300, 0, 0], [0, 1, 0]]}, "or is beyond 1e+280"),
        ({"matrix": [IDENTITY] * 2}, "matrix: its batch, [2], does not pair with the first axes of x, [3]"),
        ({"matrix": [[IDENTITY]]}, "to warp all of x by each, pass x[None]"),
        ({"matrix": None, "flow": np.zeros((2, 4, 5))}, "flow: 2 axes take shape [..., h, w, 2]"),
        ({"matrix": None, "flow": np.zeros((2, 3, 2))}, "if that is meant, pass size=(2, 3)"),
        ({"matrix": None, "grid": np.zeros((7, 3))}, "grid: 2 axes take shape [..., h, w, 2] or [n, 2]"),
        ({"matrix": None, "grid": np.zeros((2, 3, 2)), "size": (4, 5)}, "grid: it covers [2, 3] pixels"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(rir.ResampleError, match=f"^warp: .*{re.escape(message)}"):
        rir.warp(**{"x": np.zeros((3, 4, 5), np.uint8), "matrix": IDENTITY} | arguments)
