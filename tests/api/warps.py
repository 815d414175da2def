"""Images and transforms for the tests of `rir.warp`, and scipy's answers."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

SCIPY_MODES = {
    "constant": "grid-constant",
    "border": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "grid-wrap",
}


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def scattered(size, lengths):
    """A grid that reaches well beyond an image of `lengths`, in 64ths so that float32 holds it."""
    lengths = np.array(lengths[::-1])
    return np.float32(np.round(64 * lengths * (0.5 + 1.7 * noise(*size, len(lengths)))) / 64)


def about_the_centre(rotation, shape):
    centre = (np.array(shape[::-1]) - 1) / 2
    return np.column_stack([rotation, centre - rotation @ centre])


def turned(degrees, shape):
    return about_the_centre(Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2], shape)


def mapped(x, grid, order=3, **options):
    return ndimage.map_coordinates(x, np.moveaxis(grid, -1, 0)[::-1], order=order, **options)
