"""like="opencv" against OpenCV."""

import cv2
import numpy as np
import pytest

from tests.frontend.presets.cases import check, noise, scales, sizes

FLAGS = {
    "nearest": cv2.INTER_NEAREST,
    "nearest-exact": cv2.INTER_NEAREST_EXACT,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
}


def tolerance(x, mode):
    if mode.startswith("nearest"):
        return 0
    if x.dtype == np.uint8:
        return 1
    # Whether linear rounds its coordinates to f32 depends on the build and on the channel count.
    return 4e-6 + (mode == "linear") * 2**-22 * sum(x.shape[:2])


def check_size(x, size, mode):
    expected = cv2.resize(x, size[::-1], interpolation=FLAGS[mode])
    check(x, expected, tolerance(x, mode), size=size, axes=(0, 1), mode=mode, like="opencv")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("mode", FLAGS)
def test_sizes(mode, dtype):
    for lengths, size in [*sizes(7), ((2, 14), (7, 46)), ((3, 3619), (2, 2471))]:
        check_size(noise((*lengths, 3), dtype), size, mode)


@pytest.mark.parametrize("mode", FLAGS)
def test_scales(mode):
    for lengths, (fy, fx) in [
        *scales(6),
        ((9, 9), (1.01, 0.99)),
        ((9, 9), (1.04, 2.0)),
        ((7, 5), (0.5, 0.5)),
    ]:
        x = noise(lengths)
        expected = cv2.resize(x, None, fx=fx, fy=fy, interpolation=FLAGS[mode])
        check(x, expected, tolerance(x, mode), scale=(fy, fx), mode=mode, like="opencv")


@pytest.mark.parametrize("size", [(10, 12), (13, 17), (30, 17), (31, 17), (13, 50), (47, 50)])
def test_area_changes_its_rule_on_both_axes_when_one_grows(size):
    check_size(noise((30, 36, 3)), size, "area")
