"""like="pillow" against Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import resample_ir as rir
from tests.frontend.presets.by_pillow import FILTERS, pillow
from tests.frontend.presets.cases import check, noise, scales, sizes


def check_pillow(x, size, mode, tolerance=0):
    check(x, pillow(x, size, mode), tolerance, size=size, axes=(0, 1), mode=mode, like="pillow")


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


@pytest.mark.parametrize("mode", FILTERS)
@pytest.mark.parametrize("channels", [2, 4], ids=["LA", "RGBA"])
def test_colour_is_weighed_by_alpha(mode, channels):
    for lengths, size in [*sizes(3), ((9, 20), (9, 20)), ((9, 20), (9, 7))]:
        x = noise((*lengths, channels), np.uint8)
        x[: len(x) // 3, :, -1], x[:, : x.shape[1] // 3, -1] = 0, 255
        check_pillow(x, size, mode)


def test_every_colour_under_every_alpha():
    x = np.dstack(np.indices((256, 256), np.uint8))
    check_pillow(x, (512, 256), "box")
    check_pillow(x, (300, 301), "lanczos")


def test_alpha_in_batches_tensors_and_planes():
    x, options = noise((2, 20, 31, 4), np.uint8), {"mode": "bicubic", "like": "pillow"}
    expected = np.stack([pillow(image, (9, 40), "bicubic") for image in x])
    check(x, expected, size=(9, 40), axes=(1, 2), **options)
    check(torch.from_numpy(x[0]), expected[0], size=(9, 40), axes=(-3, -2), **options)
    check(x[0], pillow(x[0], (20, 12), "bicubic"), size=12, axes=(1,), **options)
    check(x.transpose(0, 3, 1, 2), expected.transpose(0, 3, 1, 2), size=(9, 40), alpha=True, **options)


def test_channels_are_independent_without_alpha():
    x, options = noise((20, 31, 4), np.uint8), {"size": (9, 40), "mode": "bicubic", "like": "pillow"}
    expected = np.asarray(Image.frombytes("CMYK", (31, 20), x.tobytes()).resize((40, 9)))
    check(x, expected, axes=(0, 1), alpha=False, **options)
    check(x.transpose(2, 0, 1), expected.transpose(2, 0, 1), **options)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (
            noise((6, 7, 4), np.uint8),
            {"like": "opencv"},
            "opencv does not weigh colour by alpha; only pillow",
        ),
        (noise((6, 7, 4)), {}, "only in u8, not in f32"),
        (noise((6, 7, 3), np.uint8), {}, r"2 channels \(LA\) or 4 \(RGBA\) on axis 2"),
        (noise((6, 7), np.uint8), {}, "alpha needs an axis of channels"),
    ],
)
def test_alpha_is_refused_where_the_library_has_none(x, options, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.resize(x, 3, axes=(0, 1), alpha=True, **{"like": "pillow"} | options)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32])
def test_wider_integers_are_rounded_after_each_pass(mode, dtype):
    limits = np.iinfo(dtype)
    for size in [(20, 30), (19, 30), (55, 41), (40, 25)]:  # either side of the change in pass order
        x = noise((40, 40), dtype) // dtype(4 if dtype is np.int32 else 1)  # Pillow overflows in 32 bits
        expected = pillow(x, size, mode).clip(limits.min, limits.max).astype(dtype)
        options = {"size": size, "mode": mode, "like": "pillow"}
        check(x, expected, 1, **options)  # the last bit of a float64 sum decides a half
        assert np.mean(rir.resize(x, **options) != expected) < 0.02


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32])
def test_halves_round_away_from_zero(dtype):
    x = noise((16, 24), np.int16).astype(dtype)
    check(x, pillow(x, (8, 12), "box").astype(dtype), size=(8, 12), mode="box", like="pillow")
    check(x, pillow(x, (16, 12), "box").astype(dtype), size=(12,), mode="box", like="pillow")


@pytest.mark.parametrize("dtype", [np.uint16, np.int32])
def test_nearest_ties_depend_on_the_type(dtype):
    for size in (7, 10, 14, 49):
        for length in (2, 4, 28):
            check_pillow(noise((1, length), dtype), (1, size), "nearest")
