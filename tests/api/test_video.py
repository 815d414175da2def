"""`yuv_to_rgb` against OpenCV and against the standards' formulas."""

import cv2
import numpy as np
import pytest
import torch

import resample_ir as rir
from tests.support.guard_pages import guarded


def nv12(height, width):
    frame = np.random.default_rng(width).integers(0, 256, (height * 3 // 2, width), np.uint8)
    return frame, (frame[:height], frame[height:, 0::2], frame[height:, 1::2])


def planes(*shape):
    generator, (*batch, height, width) = np.random.default_rng(shape), shape
    half = (*batch, (height + 1) // 2, (width + 1) // 2)
    return [generator.integers(0, 256, x, np.uint8) for x in (shape, half, half)]


def by_the_standard(y, u, v, red, blue, full_range):
    u, v = (x.repeat(2, -2).repeat(2, -1)[..., : y.shape[-2], : y.shape[-1]] - 128.0 for x in (u, v))
    luma, u, v = (y / 255, u / 255, v / 255) if full_range else ((y - 16.0) / 219, u / 224, v / 224)
    r, b = luma + 2 * (1 - red) * v, luma + 2 * (1 - blue) * u
    return (255 * np.stack([r, (luma - red * r - blue * b) / (1 - red - blue), b], -1)).clip(0, 255)


@pytest.mark.parametrize("size", [(2, 2), (36, 70), (250, 334)])
def test_nv12_and_i420_are_opencvs(size):
    frame, views = nv12(*size)
    np.testing.assert_array_equal(rir.yuv_to_rgb(*views), cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12))
    u, v = frame[size[0] :].reshape(2, size[0] // 2, size[1] // 2)
    np.testing.assert_array_equal(rir.yuv_to_rgb(views[0], u, v), cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420))


@pytest.mark.parametrize(
    ("matrix", "shares", "full_range"),
    [("bt601", (0.299, 0.114), True), ("bt709", (0.2126, 0.0722), False), ("bt709", (0.2126, 0.0722), True)],
)
def test_the_other_conversions_are_the_standards_rounded(matrix, shares, full_range):
    for shape, at_end in [((37, 71), True), ((37, 71), False), ((2, 9, 67), True)]:
        given = planes(*shape)
        result = rir.yuv_to_rgb(*(guarded(x, at_end) for x in given), matrix, full_range)
        assert np.abs(result - by_the_standard(*given, *shares, full_range)).max() <= 0.501


def test_tensors_out_and_tracers():
    frame, views = nv12(36, 70)
    expected, tensors = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), tuple(map(torch.from_numpy, views))
    np.testing.assert_array_equal(rir.yuv_to_rgb(*tensors).numpy(), expected)
    out = np.zeros_like(expected)
    assert rir.yuv_to_rgb(*views, out=out, threads=1) is out
    np.testing.assert_array_equal(out, expected)
    graph = rir.from_torch(lambda y, u, v: rir.yuv_to_rgb(y, u, v).flip(2), tensors)
    np.testing.assert_array_equal(rir.evaluate(graph, *views), expected[..., ::-1])


Y, U, V = planes(6, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Y, U[:2], V), r"u must have y's shape, at half .* shapes \[6, 8\], \[2, 4\], \[3, 4\]"),
        ((Y, U, Y), "v must have y's shape, at half"),
        ((Y / 2, U, V), "y must be a plane of bytes.* it is f64 with 2 axes"),
        ((Y, U[..., None], V), "u must be a plane of bytes.* it is u8 with 3 axes"),
        ((Y, None, V), "u: expected a NumPy array"),
        ((Y, U, V, "bt2020"), "there is no matrix 'bt2020'; use bt601 or bt709"),
        ((Y, U, V, "bt601", "yes"), "full_range must be True, False or None"),
    ],
)
def test_a_refusal(arguments, message):
    with pytest.raises(rir.ResampleError, match=f"^yuv_to_rgb: .*{message}"):
        rir.yuv_to_rgb(*arguments)
