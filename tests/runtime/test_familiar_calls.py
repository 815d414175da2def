"""A `resize` or `warp` that is like an earlier one takes a short cut, and still checks its arguments."""

import numpy as np
import pytest
import torch
from PIL import Image

import resample_ir as rir
from tests.support.graphs import assert_agrees, noise


@pytest.mark.parametrize(
    ("accepted", "refused"),
    [
        ({"size": (4, 1)}, {"size": (4.0, 1)}),
        ({"size": (4, 1)}, {"size": (4, True)}),
        ({"size": (4, 1)}, {"size": (4, 0)}),
        ({"size": 4, "axes": (0, 1)}, {"size": 4, "axes": (0.0, 1)}),
        ({"size": 4, "threads": 1}, {"size": 4, "threads": 1.0}),
        ({"scale": 1}, {"scale": True}),
        ({"scale": 0.5}, {"scale": np.nan}),
        ({"size": np.int64(4)}, {"size": np.int64(4).view(np.float64)}),
    ],
)
def test_a_familiar_resize_lets_no_lookalike_through(accepted, refused):
    x = noise(8, 8)
    rir.resize(x, **accepted)
    with pytest.raises(rir.ResampleError, match=r"^resize: "):
        rir.resize(x, **refused)


def test_a_familiar_resize_still_looks_at_the_shape():
    rir.resize(noise(3, 40, 50), (8, 8))
    with pytest.raises(rir.ResampleError, match="looks like channels"):
        rir.resize(noise(40, 50, 3), (8, 8))
    for channels in (3, 4, 3):  # the fourth is alpha
        x = noise(20, 30, channels, dtype=np.uint8)
        expected = Image.fromarray(x).resize((9, 7), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(rir.resize(x, (7, 9), axes=(0, 1), like="pillow"), expected)


def test_a_familiar_warp_still_looks_at_the_matrix_and_the_size():
    x, shift = noise(5, 16), np.array([[1.0, 0, 0], [0, 1, 0]])
    assert_agrees(rir.warp(x, shift, padding="wrap", size=(5, 16)), x)
    shift[0, 2] = 2**26 + 1  # which f32 cannot hold
    assert_agrees(rir.warp(x, shift, padding="wrap", size=(5, 16)), np.roll(x, -1, 1))
    shift[0, 2] = np.nan
    with pytest.raises(rir.ResampleError, match="not finite"):
        rir.warp(x, shift, padding="wrap", size=(5, 16))
    with pytest.raises(rir.ResampleError, match="whole numbers"):
        rir.warp(x, np.eye(3)[:2], padding="wrap", size=(5.0, 16))


def test_a_familiar_warp_looks_at_a_matrix_of_long_doubles_too():
    x, shift = noise(5, 16), np.array([[1, 0, 0], [0, 1, 0]], np.longdouble)
    assert_agrees(rir.warp(x, shift, padding="wrap"), x)
    shift[0, 2] = 2**26 + 1
    assert_agrees(rir.warp(x, shift, padding="wrap"), np.roll(x, -1, 1))
    shift[0, 2] = np.nan
    with pytest.raises(rir.ResampleError, match="not finite"):
        rir.warp(x, shift, padding="wrap")


def test_a_familiar_resize_of_a_tensor_still_looks_at_autograd():
    x = torch.rand(1, 3, 8, 9)
    expected = torch.nn.functional.interpolate(x, (5, 4), mode="bilinear")
    for _ in range(2):
        torch.testing.assert_close(rir.resize(x, (5, 4)), expected)
    assert rir.resize(x.requires_grad_(), (5, 4)).requires_grad
