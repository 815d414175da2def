"""`identify`, on files that Pillow has resized."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.cli.command import fail, invoke, succeed
from tests.cli.image_files import noise, png, tiff

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 48, 4), np.uint8)
PICTURE, SIZE = Image.fromarray(PIXELS[..., :3]), (29, 17)


def identified(after, before="before.png"):
    """What is printed, once its program is seen to give `after`."""
    after.save("after.png")
    printed, variables = succeed(f"identify {before} after.png"), {}
    exec(printed.split("\n\n")[-1], variables)
    np.testing.assert_array_equal(variables["after"], np.asarray(after), strict=True)
    return printed


def test_the_ranking_and_the_program():
    PICTURE.save("before.png")
    printed = identified(PICTURE.resize(SIZE, Image.Resampling.HAMMING))
    heading, first, *rest = printed.split("\n\n")[0].splitlines()
    assert heading.split()[0] == "match"
    assert first.split()[:4] == ["exact", "0", "0", "0.0%"] and "HAMMING" in first
    errors = [float(line.split()[1]) for line in rest if not line.startswith(" ")]
    assert len(errors) > 3 and errors == sorted(errors) and errors[0] > 0
    assert "gives exactly these pixels" in printed


@pytest.mark.parametrize("heeded", [True, False])
def test_it_tells_whether_the_orientation_was_heeded(heeded):
    exif = Image.Exif()
    exif[274] = 6
    PICTURE.save("before.png", exif=exif)
    with Image.open("before.png") as image:
        after = (ImageOps.exif_transpose(image) if heeded else image).resize(SIZE, Image.Resampling.HAMMING)
    assert ("The EXIF orientation was ignored." in identified(after)) != heeded


def test_channels_are_converted_as_the_result_needs():
    Image.fromarray(PIXELS).save("before.png")
    assert "converted from RGBA to RGB" in identified(PICTURE.resize(SIZE, Image.Resampling.HAMMING))


@pytest.mark.parametrize("name", ["before.png", "before.npy"])
def test_16_bit_grey_and_arrays(name):
    deep = PIXELS[..., 0] * np.uint16(251)
    np.save("before.npy", deep)
    Image.fromarray(deep).save("before.png")
    identified(Image.fromarray(deep[::2, ::2]), name)


def test_no_program_is_given_for_no_match():
    PICTURE.save("before.png")
    ImageOps.invert(PICTURE).resize(SIZE).save("after.png")
    result = invoke("identify before.png after.png")
    assert result.exit_code == 3
    assert "No resize that was tried comes close" in result.stdout and "import" not in result.stdout


@pytest.mark.parametrize(
    ("after", "message"),
    [("absent.png", "absent.png: No such file"), ("floats.npy", "a resize keeps the type")],
)
def test_refusals(after, message):
    PICTURE.save("before.png")
    np.save("floats.npy", np.float32(PICTURE))
    assert message in fail(f"identify before.png {after}")


def test_the_program_reads_a_file_that_pillow_would_misread():
    deep = PIXELS[..., 0] * np.uint16(251)
    Path("before.tif").write_bytes(tiff(deep, photometric=0))
    identified(Image.fromarray(~deep[::2, ::2]), "before.tif")


@pytest.mark.parametrize("name", ["before.png", "before.tif"])
def test_the_program_reads_deep_colour_with_a_public_library(name):
    deep = noise(40, 48, 3, most=65535)
    Path(name).write_bytes(png(deep, 16) if name.endswith(".png") else tiff(deep, planar=2))
    np.save("after.npy", deep[::2, ::2])
    program, variables = succeed(f"identify {name} after.npy").split("\n\n")[-1], {}
    exec(program, variables)
    np.testing.assert_array_equal(variables["after"], deep[::2, ::2], strict=True)
    assert "resample_ir." not in program
