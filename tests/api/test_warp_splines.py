"""`rir.warp(mode="spline")` against scipy's order 3."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import resample_ir as rir
from tests.api.warps import SCIPY_MODES, mapped, noise, scattered, turned

SPLINE_MODES = SCIPY_MODES | {"constant": "constant"}


@pytest.mark.parametrize("padding", SPLINE_MODES)
def test_map_coordinates(padding):
    for lengths in [(31, 40), (17, 64), (2, 5), (1, 3)]:
        x, grid = noise(*lengths, dtype=np.float64), scattered((9, 13), lengths)
        found = rir.warp(x, grid=grid, mode="spline", padding=padding)
        if padding == "symmetric":  # on a short axis, scipy's own spline then misses the pixels
            x = np.pad(x, [(0, 15 * length) for length in lengths], "symmetric")
        np.testing.assert_allclose(found, mapped(x, grid, mode=SPLINE_MODES[padding]), 0, 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
def test_affine_transform(dtype):
    x = np.random.default_rng(0).uniform(0, 255, (33, 41)).astype(dtype)
    matrix = turned(20, x.shape)
    expected = ndimage.affine_transform(x, matrix[::-1, [1, 0, 2]], output_shape=(30, 50), cval=7)
    found = rir.warp(x, matrix, size=(30, 50), mode="spline", fill=7)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, 0, 1e-4)


def test_the_end_pixels_are_inside():
    x = noise(8, 9)
    np.testing.assert_allclose(rir.warp(x, np.eye(2, 3), mode="spline", fill=np.inf), x, 0, 1e-6)


def test_a_volume():
    x, matrix = noise(9, 12, 11), np.eye(3, 4) + noise(3, 4) / 8
    expected = ndimage.affine_transform(x, np.float64(matrix)[::-1, [2, 1, 0, 3]])
    np.testing.assert_allclose(rir.warp(x, matrix, axes=(0, 1, 2), mode="spline"), expected, 0, 1e-6)


def test_a_colour_inside_jit():
    x, grid, colour = noise(14, 15, 3), scattered((6, 7), (14, 15)), (1, 2, np.nan)
    expected = np.dstack([mapped(x[..., n], grid, cval=fill) for n, fill in enumerate(colour)])

    def warp(x, grid):
        return rir.warp(x, grid=grid, axes=(0, 1), mode="spline", fill=colour)

    for run in (warp, rir.jit(warp)):
        np.testing.assert_allclose(run(x, grid), expected, 0, 1e-6)


def test_gradients():
    x = torch.rand(5, 6, dtype=torch.float64, requires_grad=True)
    grid = (torch.rand(3, 2, 2, dtype=torch.float64) * 4).requires_grad_()
    assert torch.autograd.gradcheck(lambda x, grid: rir.warp(x, grid=grid, mode="spline"), (x, grid))
