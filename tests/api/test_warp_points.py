"""`rir.warp` by a grid that is a list of points, or a slice through a volume."""

import numpy as np
import pytest
import torch

import resample_ir as rir
from tests.api.warps import mapped, noise, scattered


@pytest.mark.parametrize(("mode", "order"), [("linear", 1), ("spline", 3)])
@pytest.mark.parametrize(
    ("lengths", "size"), [((12, 13), (50,)), ((7, 8, 9), (50,)), ((7, 8, 9), (6, 11))], ids=str
)
def test_points_and_slices(lengths, size, mode, order):
    x, grid, axes = noise(*lengths), scattered(size, lengths), tuple(range(len(lengths)))

    def warp(x, grid):
        return rir.warp(x, grid=grid, axes=axes, mode=mode, padding="reflect")

    for run in (warp, rir.jit(warp)):
        found = run(x, grid)
        assert found.shape == size
        np.testing.assert_allclose(found, mapped(x, grid, order, mode="mirror"), 0, 2e-6)


def test_points_keep_the_other_axes():
    x, points, colour = noise(3, 12, 13), scattered((20,), (12, 13)), [1.0, 2.0, 3.0]
    expected = np.stack([mapped(x[n], points, 1, mode="grid-constant", cval=colour[n]) for n in range(3)])
    np.testing.assert_allclose(rir.warp(x, grid=points, fill=colour), expected, 0, 1e-6)
    last = rir.warp(x.transpose(1, 2, 0), grid=points, axes=(0, 1), fill=colour)
    np.testing.assert_allclose(last, expected.T, 0, 1e-6)
    followed = rir.warp(torch.from_numpy(x), grid=points, fill=torch.tensor(colour, requires_grad=True))
    np.testing.assert_allclose(followed.detach(), expected, 0, 1e-6)


def test_points_take_no_size():
    with pytest.raises(rir.ResampleError, match=r"fewer than 2 axes of positions.*give no size"):
        rir.warp(noise(5, 6), grid=noise(4, 2), size=(1, 4))
