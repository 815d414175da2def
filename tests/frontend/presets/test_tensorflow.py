"""like="tensorflow" against `tf.image.resize`.

TensorFlow is a long install, so the default run compares with results recorded from it. With the
`test-tensorflow` extra the library itself is asked, and running this file as a module records it again.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from tests.frontend.presets.cases import check, noise, sizes

METHODS = {
    "nearest": "nearest",
    "linear": "bilinear",
    "cubic": "bicubic",
    "lanczos3": "lanczos3",
    "lanczos5": "lanczos5",
    "area": "area",
    "gaussian": "gaussian",
    "mitchell": "mitchellcubic",
}
CELLS = list(product(METHODS, [False, True]))
RECORDING = Path(__file__).with_name("tensorflow.npz")
RECORDED_SIZES = [((23, 6), (7, 15)), ((2, 300), (3, 41)), ((9, 18), (9, 6)), ((1, 14), (2, 46))]


def tf_resize(tf, x, size, mode, antialias):
    return tf.image.resize(x, size, METHODS[mode], antialias=antialias).numpy()


def check_cell(x, expected, mode, antialias):
    tolerance = 0 if mode == "nearest" else 4e-6 * float(x.max())
    options = {"axes": (0, 1), "mode": mode, "like": "tensorflow", "antialias": antialias or None}
    check(x, expected, tolerance, size=expected.shape[:2], **options)


def recorded_inputs():
    """Bytes from a formula, so that they do not depend on a generator's version."""
    return [np.uint8(np.arange(h * w).reshape(h, w, 1) ** 2 * 37 % 251) for (h, w), _ in RECORDED_SIZES]


@pytest.mark.parametrize(("mode", "antialias"), CELLS)
def test_recorded_results(mode, antialias):
    with np.load(RECORDING) as recording:
        for number, x in enumerate(recorded_inputs()):
            check_cell(x, recording[f"{mode} {antialias} {number}"], mode, antialias)


@pytest.mark.parametrize(("mode", "antialias"), CELLS)
def test_the_library_itself(mode, antialias):
    tf = pytest.importorskip("tensorflow")
    for number, (lengths, size) in enumerate([*sizes(40), *sizes(6, most=900)]):
        x = noise((*lengths, 3), [np.float32, np.uint8, np.float64][number % 3])
        check_cell(x, tf_resize(tf, x, size, mode, antialias), mode, antialias)


if __name__ == "__main__":
    import tensorflow

    results = {
        f"{mode} {antialias} {number}": tf_resize(tensorflow, x, RECORDED_SIZES[number][1], mode, antialias)
        for (mode, antialias), (number, x) in product(CELLS, enumerate(recorded_inputs()))
    }
    np.savez_compressed(RECORDING, **results)
