"""PIL images in `resize` and `warp`, against Pillow's own methods."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

import resample_ir as rir

NEAREST, BILINEAR = Image.Resampling.NEAREST, Image.Resampling.BILINEAR
BYTE_MODES = ["1", "L", "LA", "La", "P", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "LAB", "HSV"]
BOX, SHIFT = (1.5, 2.25, 29, 19.5), [[1, 0, 3], [0, 1, -2]]


def picture(mode):
    rng, size = np.random.default_rng(0), (31, 20)
    if mode in ("I", "F"):
        image = Image.fromarray(rng.uniform(-999, 999, size[::-1]).astype(np.float32)).convert(mode)
    else:
        image = Image.frombytes(mode, size, rng.bytes(len(Image.new(mode, size).tobytes())))
    if mode in ("P", "PA"):
        image.putpalette(rng.bytes(1024), "RGBA")
    image.info |= {"dpi": (72, 72), "transparency": 3}
    return image


def assert_same(found, expected, tolerance=0):
    assert (found.mode, found.size, found.info) == (expected.mode, expected.size, expected.info)
    assert found.getpalette(None) == expected.getpalette(None)
    assert not found.readonly
    np.testing.assert_allclose(np.float64(found), np.float64(expected), 0, tolerance)


@pytest.mark.parametrize("mode", [*BYTE_MODES, "I", "F", "I;16", "I;16L"])
def test_resize_is_pillows(mode):
    image, tolerance = picture(mode), 0 if mode in BYTE_MODES else 0.01 if mode == "F" else 1
    assert_same(rir.resize(image, (17, 40), box=BOX), image.resize((40, 17), box=BOX), tolerance)


@pytest.mark.parametrize("mode", ["P", "PA", "I;16B", "I;16N"])
def test_nearest_is_pillows(mode):
    image = picture(mode)
    assert_same(rir.resize(image, (17, 40), mode="nearest", box=BOX), image.resize((40, 17), NEAREST, BOX))


def test_indices_beside_alpha_are_not_blended():
    image = picture("PA")
    assert_same(rir.resize(image, (17, 40), box=BOX), image.resize((40, 17), NEAREST, BOX))


@pytest.mark.parametrize("mode", ["I;16B", "I;16N"])
def test_sixteen_bits_are_blended_by_value_in_any_byte_order(mode):
    image = picture(mode)
    expected = Image.fromarray(np.asarray(image).astype("<u2")).resize((40, 17), box=BOX)
    result = rir.resize(image, (17, 40), box=BOX)
    assert result.mode == mode
    np.testing.assert_allclose(np.float64(result), np.float64(expected), 0, 1)


def test_a_file_that_is_not_loaded_yet_keeps_its_palette_and_transparency():
    image, file = picture("P"), io.BytesIO()
    image.putpalette(image.getpalette())
    image.save(file, "png")
    result, expected = (
        rir.resize(Image.open(file), (17, 40), box=BOX),
        Image.open(file).resize((40, 17), box=BOX),
    )
    assert_same(result, expected)
    assert_same(result.convert("RGBA"), expected.convert("RGBA"))


def test_another_library_gives_its_own_pixels():
    image = picture("RGB")
    expected = cv2.resize(np.asarray(image), (40, 17))
    np.testing.assert_array_equal(rir.resize(image, (17, 40), like="opencv"), expected)


@pytest.mark.parametrize(
    ("mode", "fill"), [("1", 255), ("P", 7), ("RGB", (1, 2, 3)), ("LAB", (1, 2, 3)), ("RGBA", (1, 2, 3, 255))]
)
def test_a_shift_is_pillows(mode, fill):
    image = picture(mode)
    expected = image.transform((40, 17), Image.Transform.AFFINE, np.ravel(SHIFT), BILINEAR, fillcolor=fill)
    assert_same(rir.warp(image, SHIFT, size=(17, 40), fill=fill), expected)


def test_warp_weighs_colour_by_alpha():
    image = Image.new("RGBA", (31, 20), (200, 100, 0, 255))
    (result,) = rir.warp(image, [[[1, 0, 0.25], [0, 1, 0]]], fill=(0, 0, 255, 0))
    np.testing.assert_allclose(result.getpixel((30, 5)), (200, 100, 0, 191), 0, 1)


@pytest.mark.parametrize(
    ("mode", "call", "message"),
    [
        ("RGB", lambda x: rir.resize(x, 4, out=np.empty((4, 4, 3), np.uint8)), "out is for arrays"),
        ("RGB", lambda x: rir.resize(x, 4, axes=(-2, -1)), "its height on axis 0"),
        ("RGB", lambda x: rir.resize(x, 0), "a size must be at least 1"),
        ("RGB", lambda x: rir.warp(x, SHIFT, axes=(1, 2)), "axes: a PIL image has its height on axis 0"),
        ("CMYK", lambda x: rir.resize(x, 4, alpha=True), "for the modes LA and RGBA, not CMYK"),
        ("P", lambda x: rir.resize(x, 4, mode="sharp"), 'pillow has no mode "sharp"'),
        ("P", lambda x: rir.resize(x, 4, like="opencv"), "mode P cannot be blended"),
        ("P", lambda x: rir.warp(x, SHIFT, mode="sharp"), "mode: 'sharp' is not a mode"),
        ("RGBA", lambda x: rir.warp(x, SHIFT, fill=(1, 2, 3)), "fill: .* each of the 4 channels"),
        ("RGBA", lambda x: rir.warp(x, SHIFT, fill=256), "fill: 256 is not a value of type u8"),
    ],
)
def test_refusals(mode, call, message):
    with pytest.raises(rir.ResampleError, match=f"^(resize|warp): (?!resize|warp).*{message}"):
        call(picture(mode))
