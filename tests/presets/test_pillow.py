"""like="pillow" against Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.presets.cases import check, noise, scales, sizes

FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
    "box": Image.Resampling.BOX,
    "hamming": Image.Resampling.HAMMING,
}


def check_pillow(x, size, mode, tolerance=0):
    expected = np.asarray(Image.fromarray(x).resize(size[::-1], FILTERS[mode]))
    check(x, expected, tolerance, size=size, axes=(0, 1), mode=mode, like="pillow")


@pytest.mark.parametrize("mode", FILTERS)
def test_uint8_is_bit_exact(mode):
    for number, (lengths, size) in enumerate(sizes(14)):
        check_pillow(noise((*lengths, 3) if number % 2 else lengths, np.uint8), size, mode)


@pytest.mark.parametrize("mode", FILTERS)
def test_a_photograph_sized_image_is_bit_exact(mode):
    check_pillow(noise((480, 640, 3), np.uint8), (224, 224), mode)


@pytest.mark.parametrize("mode", FILTERS)
def test_floats(mode):
    for lengths, size in sizes(6):
        check_pillow(noise(lengths), size, mode, 0 if mode == "nearest" else 4e-6)


@pytest.mark.parametrize("size", [(20, 30), (19, 30), (39, 55), (41, 55), (40, 25), (25, 40)])
def test_either_side_of_the_change_in_pass_order(size):
    check_pillow(noise((40, 40, 3), np.uint8), size, "lanczos")


@pytest.mark.parametrize("mode", ["nearest", "box"])
def test_ties_fall_as_in_pillow(mode):
    for size in (1, 2, 7, 10, 14, 49):
        for length in (2, 3, 7, 21, 35, 98):
            check_pillow(noise((1, length), np.uint8), (1, size), mode)


def test_a_scale_sets_the_size_as_imageops_does():
    for lengths, (scale, _) in [*scales(6), ((5, 7), (0.5, 0.5))]:
        x = noise(lengths, np.uint8)
        expected = np.asarray(ImageOps.scale(Image.fromarray(x), scale, Image.Resampling.BICUBIC))
        check(x, expected, scale=scale, mode="cubic", like="pillow")


def test_batches_in_both_layouts_and_one_axis():
    x = noise((2, 50, 31, 3), np.uint8)
    expected = np.stack([np.asarray(Image.fromarray(image).resize((40, 17))) for image in x])
    check(x, expected, size=(17, 40), axes=(1, 2), mode="cubic", like="pillow")
    planes = np.ascontiguousarray(x.transpose(0, 3, 1, 2))
    check(planes, expected.transpose(0, 3, 1, 2), size=(17, 40), mode="cubic", like="pillow")
    narrowed = np.asarray(Image.fromarray(x[0]).resize((12, 50)))
    check(x[0], narrowed, size=12, axes=(1,), mode="cubic", like="pillow")
