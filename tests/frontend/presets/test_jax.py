"""like="jax" against `jax.image.resize`."""

import jax
import numpy as np
import pytest

import resample_ir as rir
from tests.frontend.presets.cases import check, noise, sizes

WEIGHTED = ["linear", "cubic", "lanczos3", "lanczos5", "cubic-pytorch", "area"]
TOLERANCE = 4e-6


def jax_resize(x, size, mode, antialias=True):
    with jax.default_device(jax.devices("cpu")[0]):
        return np.asarray(jax.image.resize(x, size, mode, antialias))


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", WEIGHTED)
def test_each_method(mode, antialias):
    for lengths, size in [*sizes(2), ((5, 300), (5, 77))]:
        x = noise(lengths)
        expected = jax_resize(x, size, mode, antialias)
        check(x, expected, TOLERANCE, size=size, mode=mode, like="jax", antialias=antialias)


def test_nearest_picks_the_same_pixels():
    """These pairs begin with some in which it differs from PyTorch's nearest-exact."""
    for lengths, size in [((2, 14, 26), (41, 23, 11)), ((6, 12, 22), (37, 47, 55)), *sizes(10, 3, most=70)]:
        x = np.arange(np.prod(lengths), dtype=np.int32).reshape(lengths)
        expected = jax_resize(x, size, "nearest")
        np.testing.assert_array_equal(rir.resize(x, size, mode="nearest", like="jax"), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 255 * TOLERANCE), (np.float64, TOLERANCE)])
def test_other_types_give_float32(dtype, tolerance):
    x = noise((20, 31, 3), dtype)
    check(x, jax_resize(x, (9, 40, 3), "linear"), tolerance, size=(9, 40, 3), like="jax")


def test_a_volume_inside_jit():
    x = noise((9, 12, 11))
    resize = rir.jit(lambda x: rir.resize(x, (5, 17, 6), mode="cubic", like="jax"))
    np.testing.assert_allclose(resize(x), jax_resize(x, (5, 17, 6), "cubic"), atol=TOLERANCE)
