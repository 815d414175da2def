"""like="scipy" against `ndimage.zoom`, and like="skimage" against `transform.resize`."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import transform, util

import resample_ir as rir
from tests.frontend.presets.cases import check, noise, scales, sizes

ORDERS = {"nearest": 0, "linear": 1, "spline": 3}
TOLERANCES = {np.float32: 2e-6, np.float64: 1e-12}


def zoom(x, factors, mode, align_corners=True, **options):
    grid = {} if align_corners else {"grid_mode": True, "mode": "mirror"}
    return ndimage.zoom(x, factors, order=ORDERS[mode], **grid, **options)


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("mode", ORDERS)
@pytest.mark.parametrize(("rank", "dtype"), [(1, np.float64), (2, np.float32), (3, np.float64)])
def test_zoom_to_a_size(rank, dtype, mode, align_corners):
    for lengths, size in sizes(6, rank, most=(90, 50, 12)[rank - 1]):
        x = noise(lengths, dtype)
        expected = zoom(x, np.divide(size, lengths), mode, align_corners)
        tolerance = 0 if mode == "nearest" else TOLERANCES[dtype]
        check(x, expected, tolerance, size=size, mode=mode, like="scipy", align_corners=align_corners)


@pytest.mark.parametrize("mode", ORDERS)
def test_zoom_rounds_lengths_to_even(mode):
    for lengths, factors in [*scales(6), ((5, 7), (0.5, 0.5)), ((9, 11), (1.5, 1.5))]:
        x = noise(lengths)
        check(x, zoom(x, factors, mode), TOLERANCES[np.float32], scale=factors, mode=mode, like="scipy")


@pytest.mark.parametrize("shape", [(9,), (5, 6, 3), (4, 3, 5, 4)], ids=str)
def test_the_defaults_are_zooms(shape):
    x = noise(shape)
    np.testing.assert_allclose(rir.resize(x, scale=1.7, like="scipy"), ndimage.zoom(x, 1.7), atol=2e-6)


@pytest.mark.parametrize("align_corners", [True, False])
def test_every_tie_goes_scipys_way(align_corners):
    """That includes the last output, which is zero where its position rounds past the last pixel."""
    options, zeroed = {"mode": "nearest", "like": "scipy", "align_corners": align_corners}, 0
    for length in range(1, 41):
        x = np.arange(1, length + 1, dtype=np.int32)
        for size in range(1, 41):
            expected = zoom(x, size / length, "nearest", align_corners)
            np.testing.assert_array_equal(rir.resize(x, size, **options), expected)
            zeroed += expected[-1] == 0
    assert bool(zeroed) == align_corners


@pytest.mark.parametrize("mode", ["linear", "spline"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_integers_round_and_saturate_as_in_scipy(dtype, mode):
    """Only a value that is within rounding of a half may go the other way."""
    limits = np.iinfo(dtype)
    for lengths, size in sizes(4, 3, least=2, most=14):
        x, factors = noise(lengths, dtype), np.divide(size, lengths)
        exact = zoom(x, factors, mode, output=np.float64)
        in_doubt = np.abs(exact % 1 - 0.5) < limits.max * (1e-12 if limits.bits > 16 else 1e-8)
        errors = np.abs(np.int64(rir.resize(x, size, mode=mode, like="scipy")) - zoom(x, factors, mode))
        assert (errors <= in_doubt).all()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int64])
def test_exact_halves_go_away_from_zero(dtype):
    x = np.random.default_rng(0).integers(-99, 99, (5, 9, 17)).astype(dtype)
    check(x, zoom(x, (9 / 5, 17 / 9, 33 / 17), "linear"), size=(9, 17, 33), mode="linear", like="scipy")


@pytest.mark.parametrize("antialias", [None, False])
@pytest.mark.parametrize(("rank", "dtype"), [(1, np.float64), (2, np.float32), (3, np.float64)])
def test_skimage(rank, dtype, antialias):
    for lengths, size in sizes(8, rank, most=(200, 60, 14)[rank - 1]):
        x = noise(lengths, dtype)
        expected = transform.resize(x, size, anti_aliasing=antialias)
        check(x, expected, TOLERANCES[dtype], size=size, like="skimage", antialias=antialias)


def test_skimages_other_calls():
    x = noise((37, 50, 3))
    check(x, transform.resize(x, (9, 71)), 2e-6, size=(9, 71), axes=(0, 1), like="skimage")
    check(x, transform.rescale(x, 0.3, channel_axis=2), 2e-6, scale=0.3, axes=(0, 1), like="skimage")
    check(x, transform.rescale(x, (0.01, 0.5, 1)), 2e-6, scale=(0.01, 0.5, 1), like="skimage")
    halves = np.float16(x[..., 0])
    check(halves, transform.resize(halves, (20, 20)), 2e-6, size=(20, 20), like="skimage")


def test_skimage_can_convert_what_we_return():
    """It refuses floats beyond 1, where a sum of weights can land."""
    for lengths, size in sizes(8):
        white = rir.resize(np.ones(lengths, np.float32), size, like="skimage")
        assert white.max() <= 1 and (util.img_as_ubyte(white) == 255).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_skimage_keeps_values_just_beyond_one(sign):
    """Ratios lie there, as in a flat field."""
    x = sign * (1 + noise((20, 20)) * np.float32(3e-5))
    check(x, transform.resize(x, (9, 30)), TOLERANCES[np.float32], size=(9, 30), like="skimage")


def test_skimages_masks_and_labels_are_scipys_nearest():
    for lengths, size in sizes(4):
        labels, options = noise(lengths, np.int32), {"mode": "nearest", "align_corners": False}
        check(labels, transform.resize(labels, size, order=0), size=size, like="scipy", **options)
        check(labels > 0, transform.resize(labels > 0, size), size=size, like="scipy", **options)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (np.uint8, {"like": "skimage"}, "skimage would rescale integers to floats first"),
        (np.float32, {"like": "skimage", "mode": "spline"}, 'skimage has no mode "spline"; use linear'),
        (np.float32, {"like": "scipy", "mode": "cubic"}, "use nearest, linear or spline"),
        (np.float32, {"like": "scipy", "antialias": True}, "scipy has no spline with antialias=True"),
    ],
)
def test_what_has_no_rule_is_refused(dtype, options, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.resize(noise((8, 9), dtype), 5, **options)


@pytest.mark.parametrize("like", ["scipy", "skimage"])
def test_gradients(like):
    x = torch.rand(7, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: rir.resize(x, (3, 8), like=like), x)


def test_jit_takes_volumes_of_any_size():
    @rir.jit
    def prepare(volume):
        return rir.resize(volume, scale=(1.5, 0.8, 0.8), like="scipy") * 2

    for lengths, _ in sizes(3, 3, least=5, most=20):
        x = noise(lengths)
        np.testing.assert_allclose(prepare(x), ndimage.zoom(x, (1.5, 0.8, 0.8)) * 2, atol=4e-6)
