"""The rules of docs/reference/images.md, through a model that returns its input."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.command import fail, succeed
from tests.cli.image_files import pixels_of, write_array, write_identity

RGBA = np.random.default_rng(0).integers(0, 256, (5, 6, 4), np.uint8)
RGB, GREY = RGBA[..., :3], RGBA[..., 0]
CHW, OPAQUE, MASK = RGB.transpose(2, 0, 1), np.full_like(GREY, 255), GREY > 127
DEEP = GREY.astype(np.uint16) * 256 + 1
READ = "run m.rir in.png -o out.npy"


def prepare_input(pixels, type, name="in.png", **options):
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(name, **options)
    write_identity(type)


def assert_read(expected, command=READ):
    succeed(command)
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


@pytest.mark.parametrize(
    ("pixels", "type", "expected"),
    [
        (RGB, "u8[h, w, 3]", RGB),
        (RGB, "u8[1, h, w, 3]", RGB[None]),
        (RGB, "u8[3, 5, 6]", CHW),
        (RGB, "f32[n, 3, h, w]", CHW[None] / np.float32(255)),
        (RGB, "u8[n, c, h, w] {example = [2, 3, 8, 8]}", CHW[None]),
        (RGB[:, :4], "u8[3, 5, 4]", CHW[..., :4]),
        (RGB, "u8[h, w, 4]", np.dstack([RGB, OPAQUE])),
        (RGBA, "u8[h, w, 4]", RGBA),
        (np.dstack([RGB, OPAQUE]), "u8[h, w, 3]", RGB),
        (RGBA[..., :2], "u8[h, w, 4]", RGBA[..., [0, 0, 0, 1]]),
        (GREY, "i64[h, w]", GREY.astype(np.int64)),
        (GREY, "u8[1, 1, h, w]", GREY[None, None]),
        (GREY, "u8[h, w, 3]", np.dstack([GREY] * 3)),
        (np.dstack([GREY] * 3), "u8[h, w]", GREY),
        (DEEP, "u16[h, w]", DEEP),
        (DEEP, "i32[h, w]", DEEP.astype(np.int32)),
        (np.uint16([[128, 129, 65535]]), "u8[h, w, 3]", np.uint8([[[0] * 3, [1] * 3, [255] * 3]])),
        (RGB, "u16[h, w, 3]", RGB * np.uint16(257)),
        (GREY, "u16[h, w]", GREY.astype(np.uint16)),
        (DEEP, "f64[h, w]", DEEP / 65535),
        (MASK, "bool[h, w]", MASK),
    ],
)
def test_an_image_is_matched_to_its_input(pixels, type, expected):
    prepare_input(pixels, type)
    assert_read(expected)


@pytest.mark.parametrize(
    ("pixels", "type", "message"),
    [
        (RGB, "f32[n, c, h, w]", "no axis of length 1 to 4 tells HWC from CHW"),
        (RGB[:3, :3], "u8[3, 3, 3]", "fits both as HWC and as CHW"),
        (RGB, "u8[1, 3, 6, 5]", "the image is 5 high and 6 wide"),
        (RGB, "u8[2, 3, h, w]", "got u8[1, 3, 5, 6]"),
        (RGB, "u8[n]", "an image has 2, 3 or 4 axes"),
        (RGB, "u8[1, h, w]", "it takes grey, but the image has colour"),
        (RGBA, "u8[h, w, 3]", "the image has transparent pixels"),
        (DEEP, "u8[h, w]", "which u8 cannot hold"),
        (DEEP >> 9, "u8[h, w]", "uint16 samples, which u8 cannot hold"),
        (DEEP >> 9, "i16[h, w]", "uint16 samples, which i16 cannot hold"),
        (GREY, "i8[h, w]", "which i8 cannot hold"),
        (GREY, "bool[h, w]", "not just black and white"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(pixels, type, message):
    prepare_input(pixels, type)
    assert message in fail(READ)


def test_a_palette_stands_for_its_colours():
    image, palette = Image.fromarray(GREY % 3), np.uint8([[9, 8, 7], [6, 5, 4], [3, 2, 1]])
    image.putpalette(palette.tobytes())
    prepare_input(image, "u8[h, w, 3]")
    assert_read(palette[GREY % 3])
    prepare_input(image, "u8[h, w, 4]", transparency=0)
    assert_read(np.dstack([palette[GREY % 3], OPAQUE * (GREY % 3 != 0)]))


def test_a_transparent_level_of_16_bit_grey_is_alpha():
    prepare_input(DEEP, "u16[h, w, 2]", transparency=int(DEEP[0, 0]))
    assert_read(np.dstack([DEEP, np.uint16(65535) * (DEEP[0, 0] != DEEP)]))


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
def test_an_image_is_turned_upright(name):
    exif = Image.Exif()
    exif[274] = 6  # the orientation: to be shown a quarter turn clockwise
    prepare_input(RGB, "u8[h, w, 3]", name, exif=exif)
    assert_read(np.rot90(RGB, -1), f"run m.rir {name} -o out.npy")


def test_a_damaged_tag_does_not_hide_the_orientation():
    exif = Image.Exif()
    exif[274], exif[270] = 6, "a description"
    # The text becomes the tag for a resolution, which must be a number.
    prepare_input(RGB, "u8[h, w, 3]", exif=exif.tobytes().replace(b"\x01\x0e", b"\x01\x1a"))
    assert_read(np.rot90(RGB, -1))


@pytest.mark.parametrize(
    ("result", "name", "expected"),
    [
        (RGB, "out.png", RGB),
        (CHW[None], "out.bmp", RGB),
        (RGBA[None], "out.webp", RGBA),
        (RGBA[..., :2], "out.png", RGBA[..., :2]),
        (CHW / np.float32(255), "out.png", RGB),
        (GREY / np.float16(255), "out.PNG", GREY),
        (GREY[None].astype(np.int64), "out.png", GREY),
        (DEEP[None].astype(np.int64), "out.png", DEEP),
        (GREY.astype(np.uint16), "out.tif", GREY.astype(np.uint16)),
        (np.int64([[-1, 70000]]), "out.tif", np.int32([[-1, 70000]])),
        (np.float32([[-0.1, 0.2, 1.0001, 1.1]]), "out.png", np.uint8([[0, 51, 255, 255]])),
        (MASK, "out.png", OPAQUE * MASK),
        (OPAQUE, "out.jpg", OPAQUE),
    ],
)
def test_a_result_becomes_an_image(result, name, expected):
    write_array(result)
    succeed(f"run m.rir in.npy -o {name}")
    np.testing.assert_array_equal(pixels_of(name), expected, strict=True)


@pytest.mark.parametrize(
    ("result", "name", "message"),
    [
        (np.float32([[-1, 1]]), "out.png", "runs from -1 to 1, but a float image is 0 to 1"),
        (np.float32([[0, 255]]), "out.png", "runs from 0 to 255, but a float image is 0 to 1"),
        (np.float32([[0, np.nan]]), "out.png", "runs from nan"),
        (np.int64([[-1, 1]]), "out.png", "runs from -1 to 1, but PNG holds 0 to 65535"),
        (np.stack([RGB, RGB]), "out.png", "which is not one image"),
        (RGB[:0], "out.png", "which is not one image"),
        (np.zeros((21, 5, 6), np.uint8), "out.png", "no axis of 1 to 4 channels"),
        (RGB[:4], "out.png", "could be HWC or CHW"),
        (RGB.astype(np.uint16), "out.webp", "WebP has no 16-bit pixels"),
        (RGBA, "out.jpg", "JPEG has no alpha"),
        (DEEP, "out.bmp", "BMP has no 16-bit pixels"),
        (GREY.astype(np.int64), "out.jpg", "JPEG would change the i64 values"),
    ],
)
def test_a_result_that_an_image_would_misstate_is_refused(result, name, message):
    write_array(result)
    assert message in fail(f"run m.rir in.npy -o {name}")
