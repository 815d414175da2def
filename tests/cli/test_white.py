"""`--white`, for models whose float images do not run from 0 to 1."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.command import fail, succeed, write_model
from tests.cli.image_files import pixels_of, write_identity

GREY = np.arange(256, dtype=np.uint8).reshape(8, 32)


@pytest.mark.parametrize("pixels", [GREY, GREY * np.uint16(257)], ids=["8 bits", "16 bits"])
def test_an_image_is_read_and_written_at_that_scale(pixels):
    Path("in").mkdir()
    Image.fromarray(pixels).save("in/a.png")
    write_identity("f32[h, w]")
    succeed("run m.rir in/a.png -o out.npy --white 255")
    np.testing.assert_array_equal(np.load("out.npy"), np.float32(GREY), strict=True)
    succeed("run m.rir in -o out/ --white 255")
    np.testing.assert_array_equal(pixels_of("out/a.png"), pixels, strict=True)
    assert "agrees" in succeed("verify m.rir in/a.png --white 255")


def test_a_float_file_stays_from_0_to_1():
    Image.fromarray(GREY / np.float32(256)).save("in.tif")
    write_identity("f32[h, w]")
    succeed("run m.rir in.tif -o out.tif --white 255")
    np.testing.assert_array_equal(pixels_of("out.tif"), GREY / np.float32(256), strict=True)


def test_ringing_saturates_but_a_gain_is_refused():
    Image.fromarray(np.uint8([[0] * 16 + [255] * 16] * 8)).save("in.png")
    axis = "{axis = 1, size = 64, scale = 2, coord = half_pixel}"
    write_model(
        "%x: f32[8, 32]", f"%0 = interpolate %x {{filter = cubic, axes = [{axis}]}} : f32[8, 64]", "return %0"
    )
    succeed("run m.rir in.png -o out.png --white 255")
    assert pixels_of("out.png")[0, [29, 30, 33, 34]].tolist() == [0, 0, 255, 255]
    write_model("%x: f32[8, 32]", "%0 = add %x, %x : f32[8, 32]", "return %0")
    assert "0 to 510, but a float image is 0 to 255" in fail("run m.rir in.png -o out.png --white 255")


@pytest.mark.parametrize(
    ("type", "white", "message"),
    [
        ("f32", "0", "--white must be a number above 0"),
        ("u8", "255", "--white is for float tensors"),
        ("f16", "1e6", "values that f16 cannot hold"),
    ],
)
def test_refusals(type, white, message):
    Image.fromarray(GREY).save("in.png")
    write_identity(f"{type}[h, w]")
    assert message in fail(f"run m.rir in.png -o out.png --white {white}")
