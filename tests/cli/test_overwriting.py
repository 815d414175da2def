"""A file that the user did not name, and that may be their own, is replaced only with --overwrite."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.command import fail, succeed, write_model
from tests.cli.image_files import noise, write_identity

RGB, IMAGE = noise(5, 6, 3), "u8[h, w, 3]"


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    write_identity(IMAGE)
    for folder in ("photos/sub", "out"):
        Path(folder).mkdir(parents=True)
    for name in ("photos/a.bmp", "photos/sub/b.bmp"):
        Image.fromarray(RGB).save(name)


def assert_needs_overwrite(command, name):
    Path(name).write_text("mine")
    message = fail(command)
    assert Path(name).name in message and "--overwrite" in message
    succeed(f"{command} --overwrite")
    assert Path(name).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("photos/*.bmp -o photos/", "photos/a.png"),
        ("photos/a.bmp -o photos", "photos/a.png"),
        ("x=photos/a.bmp -o out/../photos/ --format npy", "photos/a.npy"),
        ("photos/*/*.bmp -o photos", "photos/sub/b.png"),
    ],
)
def test_a_neighbour_of_the_inputs(arguments, name):
    assert_needs_overwrite(f"run m.rir {arguments}", name)


@pytest.mark.parametrize(
    ("link", "target", "arguments", "name"),
    [
        ("alias", "photos", "photos/a.bmp -o alias/", "photos/a.png"),
        ("out/a.png", "../photos/a.png", "photos/a.bmp -o out/", "photos/a.png"),
        ("photos/a.png", "../out/a.png", "photos/a.bmp -o photos/", "out/a.png"),
        ("a.bmp", "photos/a.bmp", "a.bmp -o photos/", "photos/a.png"),
    ],
)
def test_a_neighbour_through_a_link(link, target, arguments, name):
    Path(link).symlink_to(target)
    assert_needs_overwrite(f"run m.rir {arguments}", name)


def test_a_neighbour_of_a_shared_input_and_one_of_several_outputs():
    write_model(f"%x: {IMAGE}, %y: {IMAGE}", 'return %x as "x", %y as "y"')
    np.save("out/y.npy", RGB)
    assert_needs_overwrite("run m.rir photos/*.bmp y=out/y.npy -o out --format png", "out/a.y.png")


def test_an_input_is_spared_even_with_overwrite():
    assert "overwrite the input" in fail("run m.rir photos/a.bmp -o photos --format bmp --overwrite")


@pytest.mark.parametrize(("output", "name"), [("photos/a.png", "photos/a.png"), ("out", "out/a.png")])
def test_a_file_that_is_named_or_lies_elsewhere_is_replaced(output, name):
    Path(name).write_text("old")
    succeed(f"run m.rir photos/a.bmp -o {output}")
    assert Path(name).read_bytes().startswith(b"\x89PNG")


def test_a_stage_beside_the_model():
    dump = "dump m.rir --stage all --shape x=5x6x3 -o"
    assert_needs_overwrite(f"{dump} .", "3-fuse.rir")
    for _ in range(2):
        succeed(f"{dump} out")


def test_a_header_that_we_did_not_write():
    command = "compile m.rir -o out/pre.o --shape x=5x6x3"
    assert_needs_overwrite(command, "out/pre.h")
    succeed(command)
    Path("out/pre.h").write_text('/* The model "g", exported by resample-ir for Linux on aarch64.\n')
    succeed(command)


def test_two_outputs_that_are_one_file():
    Path("pre.h").symlink_to("pre.o")
    assert "a link to another output" in fail("compile m.rir -o pre.o --shape x=5x6x3")
