"""like="torch" against PyTorch, and its extensions against products of PyTorch's or Pillow's own passes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from tests.frontend.presets.cases import check, noise, scales, sizes

MODES_2D = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "area"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
    {"mode": "bilinear", "antialias": True},
    {"mode": "bicubic"},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bicubic", "antialias": True},
    {"mode": "lanczos", "antialias": True},
]


def tensor(shape, dtype=np.float32):
    return torch.from_numpy(noise(shape, dtype))


def tolerance(options):
    return 0 if options["mode"].startswith("nearest") else 4e-6


@pytest.mark.parametrize("options", MODES_2D, ids=str)
def test_images(options):
    # From 2 up, since PyTorch's antialiasing is wrong at output width 1.
    for lengths, size in [*sizes(4, least=2), ((14, 2), (46, 141))]:
        x = tensor((1, 2, *lengths))
        check(x, F.interpolate(x, size, **options), tolerance(options), size=size, **options)
    for lengths, scale in scales(4):
        x = tensor((1, 2, *lengths))
        check(x, F.interpolate(x, scale_factor=scale, **options), tolerance(options), scale=scale, **options)


@pytest.mark.parametrize("options", MODES_2D[3:], ids=str)
def test_uint8_hwc_is_bit_exact(options):
    for lengths, size in sizes(3):
        x = tensor((*lengths, 3), np.uint8)
        expected = F.interpolate(x.permute(2, 0, 1)[None].contiguous(), size, **options)[0].permute(1, 2, 0)
        check(x, expected, size=size, axes=(0, 1), **options)


@pytest.mark.parametrize("axes", [1, 3])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", "linear"])
def test_signals_and_volumes(mode, axes):
    options = {"mode": "trilinear" if (mode, axes) == ("linear", 3) else mode}
    for lengths, size in sizes(2, axes, most=20):
        x = tensor((1, 2, *lengths))
        check(x, F.interpolate(x, size, **options), tolerance(options), size=size, **options)
    for lengths, scale in scales(1, axes):
        x = tensor((1, 1, *lengths))
        check(x, F.interpolate(x, scale_factor=scale, **options), tolerance(options), scale=scale, **options)


def test_f64():
    x = tensor((1, 2, 19, 23), np.float64)
    check(x, F.interpolate(x, (30, 11), mode="bicubic"), 1e-12, size=(30, 11), mode="cubic")


@pytest.mark.parametrize(("dtype", "step"), [(torch.float16, 2**-10), (torch.bfloat16, 2**-7)])
@pytest.mark.parametrize("options", [{"mode": "bilinear"}, {"mode": "bicubic", "antialias": True}], ids=str)
def test_half_precision_is_the_f32_result_rounded(options, dtype, step):
    x = tensor((1, 2, 40, 300)).to(dtype)
    check(x, F.interpolate(x.float(), (23, 170), **options).to(dtype), step, size=(23, 170), **options)


@pytest.mark.parametrize("options", MODES_2D[5:], ids=str)
def test_a_volume_is_filtered_as_its_planes_and_then_its_depth(options):
    for lengths, size in sizes(2, axes=3, least=2, most=20):
        x = tensor(lengths)
        planes = F.interpolate(x[None], size[1:], **options).reshape(1, 1, lengths[0], -1)
        expected = F.interpolate(planes, (size[0], planes.shape[-1]), **options).reshape(size)
        check(x, expected, 4e-6, size=size, **options)


@pytest.mark.parametrize("mode", ["box", "hamming"])
def test_box_and_hamming_are_pillows(mode):
    for lengths, size in sizes(3):
        x = noise(lengths)
        expected = np.asarray(Image.fromarray(x).resize(size[::-1], Image.Resampling[mode.upper()]))
        check(x, expected, 4e-6, size=size, mode=mode)
