"""like="opencv" against OpenCV."""

import cv2
import numpy as np
import pytest

import resample_ir as rir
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
    if mode.startswith("nearest") or (mode, x.dtype) == ("linear", np.uint8):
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


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("mode", ["linear", "area"])
def test_bytes_are_halved_to_the_bit(mode, channels):
    """How halves round depends on the count of channels, and is another way at an odd end."""
    options = {"axes": (0, 1), "mode": mode, "like": "opencv"}
    for height, width in [(12, 140), (7, 139), (9, 6), (11, 8), (2, 3), (3, 3)]:
        x = noise((height, width, channels), np.uint8)
        expected = np.atleast_3d(cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=FLAGS[mode]))
        check(x, expected, scale=0.5, **options)
        if height % 2 == width % 2 == 0:
            check(x, expected, size=expected.shape[:2], **options)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
def test_linear_bytes_of_photos_to_the_bit(channels):
    for lengths, size in sizes(8, least=64, most=700):
        x = noise((*lengths, channels), np.uint8)
        expected = np.atleast_3d(cv2.resize(x, size[::-1]))
        np.testing.assert_array_equal(rir.resize(x, size, axes=(0, 1), like="opencv"), expected)


def test_linear_bytes_at_scales_and_along_one_axis():
    for lengths, (fy, fx) in scales(6):
        x = noise((*lengths, 3), np.uint8)
        check(x, cv2.resize(x, None, fx=fx, fy=fy), scale=(fy, fx), axes=(0, 1), like="opencv")
    x = noise((23, 31, 3), np.uint8)
    check(x, cv2.resize(x, (31, 50)), size=(50,), axes=(0,), like="opencv")
    check(x, cv2.resize(x, (50, 23)), size=(50,), axes=(1,), like="opencv")
    check(x, cv2.resize(x, (50, 9)), size=(50, 9), axes=(1, 0), like="opencv")
    check(x[0, :, 0], cv2.resize(x[:1, :, 0], (50, 1))[0], size=50, like="opencv")


def test_area_enlarges_bytes_to_the_bit():
    x = noise((30, 36, 3), np.uint8)
    for size in [(31, 17), (13, 50), (47, 50), (60, 72)]:
        expected = cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA)
        check(x, expected, size=size, axes=(0, 1), mode="area", like="opencv")


@pytest.mark.parametrize("size", [(10, 12), (13, 17), (30, 17), (31, 17), (13, 50), (47, 50)])
def test_area_changes_its_rule_on_both_axes_when_one_grows(size):
    check_size(noise((30, 36, 3)), size, "area")
