"""`run` on many files."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from resample_ir.cli import batch
from tests.cli.command import fail, invoke, on_a_terminal, start, succeed, write_model
from tests.cli.image_files import pixels_of

PICTURES = np.random.default_rng(0).integers(0, 256, (4, 5, 6, 3), np.uint8)
A, B, C, D = PICTURES
IMAGE = "u8[h, w, 3]"


@pytest.fixture(autouse=True)
def _a_model_that_inverts(_in_an_empty_folder):
    write_model(f"%x: {IMAGE}", f"%0 = bit_not %x : {IMAGE}", "return %0")


def save(files):
    for name, pixels in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.save(name, pixels) if name.endswith(".npy") else Image.fromarray(pixels).save(name)


def read(path):
    return np.load(path) if path.suffix == ".npy" else pixels_of(path)


def assert_holds(folder, expected):
    """These files and no others, not even a hidden one."""
    found = {str(path.relative_to(folder)): read(path) for path in Path(folder).rglob("*") if path.is_file()}
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    "arguments",
    ["in -o out", "in/ -o out/", "x=in -o out --threads 1", "in/**/* -o out", "in in/a.png -o out"],
)
def test_a_folder_keeps_its_shape(arguments):
    save(
        {"in/a.png": A, "in/b.c.BMP": B, "in/sub/a.tif": C, "in/d.npy": D, "in/.e.png": A, "in/.git/f.png": A}
    )
    assert succeed(f"run m.rir {arguments}") == "4 of 4 written to out\n"
    assert_holds("out", {"a.png": ~A, "b.c.png": ~B, "sub/a.png": ~C, "d.npy": ~D})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("in/*.png -o out/", {"a.png": ~A, "[b].png": ~B}),
        ("in/a.png in/[b].png -o out/", {"a.png": ~A, "[b].png": ~B}),
        ("in/a.png -o out/", {"a.png": ~A}),
        ("x=in/a.png -o out/", {"a.png": ~A}),
        ("*/a.* -o out/", {"in/a.png": ~A, "other/a.png": ~D}),
        ("in/a.png in/../other/a.png -o out/", {"in/a.png": ~A, "other/a.png": ~D}),
        ("other -o out/ --format NPY", {"a.npy": ~D}),
        ("other -o out/deeper --format .bmp", {"deeper/a.bmp": ~D}),
    ],
)
def test_globs_lists_and_formats(arguments, expected):
    save({"in/a.png": A, "in/[b].png": B, "in/c.bmp": C, "other/a.png": D})
    succeed(f"run m.rir {arguments}")
    assert_holds("out", expected)


def test_each_image_is_matched_by_itself():
    exif, palette = Image.Exif(), Image.fromarray(A).quantize(4)
    exif[274] = 6
    save({"in/grey.png": A[..., 0], "in/opaque.png": np.dstack([B, np.full((5, 6), 255, np.uint8)])})
    Image.fromarray(C).save("in/turned.png", exif=exif)
    palette.save("in/palette.gif")
    succeed("run m.rir in -o out")
    colours = np.uint8(palette.getpalette()).reshape(-1, 3)[np.asarray(palette)]
    expected = {"grey": A[..., [0, 0, 0]], "opaque": B, "turned": np.rot90(C, -1), "palette": colours}
    assert_holds("out", {f"{name}.png": ~pixels for name, pixels in expected.items()})


def test_it_goes_on_past_bad_files_and_lists_them():
    save(
        {
            "in/a.png": A,
            "in/clear.png": np.dstack([A, A[..., 0]]),
            "in/wide.npy": np.float32(A),
            "in/z.png": B,
        }
    )
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:-40])
    Path("in/empty.jpg").touch()
    Path("in/gone.png").symlink_to("nowhere")
    Path("in/notes.txt").touch()
    os.mkfifo("in/pipe.png")
    result = invoke("run m.rir in -o out")
    assert (result.exit_code, result.stdout) == (1, "")
    starts = [
        "note: files that are neither images nor arrays are skipped: 1 .txt",
        'error: in/clear.png: input "x" is u8[h, w, 3]: it takes no alpha',
        "error: in/cut.png: cannot decode the image",
        "error: in/empty.jpg: it is not .npy, .npz or an image",
        "error: in/gone.png: No such file",
        "error: in/pipe.png: it is not a regular file",
        'error: in/wide.npy: input "x": expected u8[h, w, 3]',
        "error: 6 failed; 2 of 8 written to out",
    ]
    lines = result.stderr.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert_holds("out", {"a.png": ~A, "z.png": ~B})


def test_a_folder_that_cannot_be_listed_is_a_failure(monkeypatch):
    save({"in/a.png": A, "in/locked/b.png": B})
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert invoke("run m.rir in -o out").stderr.startswith("error: in/locked: cannot list it")
    assert_holds("out", {"a.png": ~A})


def test_links_are_followed_but_not_in_circles():
    save({"in/a.png": A, "elsewhere/b.png": B})
    Path("in/linked").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../in")
    succeed("run m.rir in -o out")
    assert_holds("out", {"a.png": ~A, "linked/b.png": ~B})


def test_names_that_differ_only_in_suffix_keep_it():
    save({"in/a.png": A, "in/a.bmp": B, "in/b.bmp": C, "in/a.png.tif": D})
    result = invoke("run m.rir in -o out")
    assert_holds("out", {"a.png.png": ~A, "a.bmp.png": ~B, "b.png": ~C})
    assert "in/a.png.tif: writing out/a.png.png would overwrite the result of in/a.png\n" in result.stderr
    assert result.exit_code == 1


def test_no_input_is_overwritten():
    save({"in/a.png": A, "in/b.bmp": B})
    result = invoke("run m.rir in -o in")
    assert "writing in/a.png would overwrite the input in/a.png" in result.stderr
    assert_holds("in", {"a.png": A, "b.bmp": B, "b.png": ~B})


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("victim", ["in/b.png", "m.rir"])
def test_nor_is_a_later_input_or_the_model_through_a_link(link, victim):
    save({"in/a.png": A, "in/b.png": B})
    Path("out").mkdir()
    link(Path("out/a.png"), Path(victim).resolve())
    before = Path(victim).read_bytes()
    assert f"would overwrite the input {victim}" in invoke("run m.rir in -o out").stderr
    assert Path(victim).read_bytes() == before
    assert (read(Path("out/b.png")) == ~B).all()


def test_old_results_inside_the_folder_are_not_inputs():
    save({"in/a.png": A})
    for _ in range(2):
        succeed("run m.rir in -o in/out")
    assert_holds("in", {"a.png": A, "out/a.png": ~A})


def write_difference():
    write_model(f"%x: {IMAGE}, %y: {IMAGE}", f"%0 = sub %x, %y : {IMAGE}", "return %0")
    save({"left/a.png": A, "left/b.png": B, "right/a.npy": C, "right/b.bmp": D})
    np.savez("y.npz", y=C)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("left right", {"a.png": A - C, "b.png": B - D}),
        ("x=left y=right", {"a.png": A - C, "b.png": B - D}),
        ("left/*.png y=right", {"a.png": A - C, "b.png": B - D}),
        ("left right/a.npy", {"a.png": A - C, "b.png": B - C}),
        ("right/a.npy left", {"a.png": C - A, "b.png": C - B}),
        ("y=left right/a.npy", {"a.png": C - A, "b.png": C - B}),
        ("left/a.png left/b.png y=right/a.npy", {"a.png": A - C, "b.png": B - C}),
        ("y.npz left", {"a.png": A - C, "b.png": B - C}),
        ("left/a.png right/b.bmp", {"a.png": A - D}),
    ],
)
def test_several_inputs_are_paired_or_shared(inputs, expected):
    write_difference()
    succeed(f"run m.rir {inputs} -o out/")
    assert_holds("out", expected)


@pytest.mark.parametrize("inputs", ["in", "in/*.npz", "in/a.npz in/b.npz"])
def test_each_archive_is_a_run(inputs):
    write_difference()
    Path("in").mkdir()
    np.savez("in/a.npz", y=A, x=B)
    np.savez("in/b.npz", x=C, y=D)
    succeed(f"run m.rir {inputs} -o out/")
    assert_holds("out", {"a.npy": B - A, "b.npy": C - D})


def test_a_file_without_one_partner_fails():
    write_difference()
    save({"left/c.png": A, "right/d.png": A, "right/b.png": A})
    assert invoke("run m.rir left right -o out").stderr.splitlines() == [
        'error: left/b.png: input "y" could be right/b.bmp or right/b.png; remove one',
        'error: left/c.png: input "y" has no file named c.*',
        'error: right/d.png: input "x" has no file named d.*',
        "error: 3 failed; 1 of 4 written to out",
    ]
    assert_holds("out", {"a.png": A - C})


@pytest.mark.parametrize(("name", "part"), [("dark", "dark"), ("../up", "output_0")])
def test_several_outputs_go_to_an_archive_or_a_file_each(name, part):
    write_model(f"%x: {IMAGE}", f"%0 = bit_not %x : {IMAGE}", f'return %0 as "{name}", %x as "output_1"')
    save({"in/a.png": A})
    succeed("run m.rir in -o out --format png")
    assert_holds("out", {f"a.{part}.png": ~A, "a.output_1.png": A})
    succeed("run m.rir in -o archives")
    with np.load("archives/a.npz") as archive:
        np.testing.assert_equal(dict(archive), {name: ~A, "output_1": A})


def test_a_refused_result_names_its_file():
    write_model("%x: f32[h, w]", "return %x")
    save({"in/a.npy": np.float32([[1]]), "in/b.npy": np.float32([[9]])})
    error, _ = invoke("run m.rir in -o out --format png").stderr.splitlines()
    assert error.startswith("error: in/b.npy: out/b.png: the result runs from 9")
    assert "--format" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("left right -o out.png", "left needs a folder to write to"),
        ("left right -o m.rir", "m.rir: it exists and is not a folder"),
        ("left right -o out --format gif", '--format: "gif" is not one of npy'),
        ("left/a.png left/b.png -o y.png --format png", "--format is for a folder"),
        ("left/*.jpg right -o out", "left/*.jpg: it has no file that ends in"),
        ("left -o out", 'input "y" is missing'),
        ("x=left x=right -o out", 'input "x" is given twice'),
        ("x=left y=right left -o out", "left: no input is left for it"),
        ("left/a.png left/b.png right/a.npy -o out/", "Give each as NAME=FOLDER or NAME=FILE"),
        ("left absent.png -o out", "absent.png: No such file"),
        ("-o out/", "needs input files"),
    ],
)
def test_what_is_wrong_for_every_file_is_refused_before_any(arguments, message):
    write_difference()
    assert message in fail(f"run m.rir {arguments}")


def test_it_streams(monkeypatch):
    """A file is read only when all before it are written, but for one for each worker."""
    save({f"in/{number:02}.npy": A for number in range(20)})
    read_inputs, unwritten_before = batch.read_inputs, {}

    def counting(sources, *arguments):
        number = int(sources[0].path.stem)  # not the order of the calls, which threads may swap
        unwritten_before[number] = sum(not Path(f"out/{n:02}.npy").exists() for n in range(number))
        return read_inputs(sources, *arguments)

    monkeypatch.setattr(batch, "read_inputs", counting)
    succeed("run m.rir in -o out --threads 2")
    assert len(unwritten_before) == 20
    assert max(unwritten_before.values()) <= 2


def test_an_interrupt_in_the_middle_of_a_write_leaves_the_old_file(monkeypatch):
    save({"in/a.png": A, "in/b.png": B, "in/c.png": C, "out/b.png": D})
    write_bytes, written = Path.write_bytes, []

    def interrupted_the_second_time(path, data):
        written.append(path)
        write_bytes(path, data[: len(data) // len(written)])
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted_the_second_time)
    result = invoke("run m.rir in -o out")
    assert (result.exit_code, result.stderr) == (130, "error: interrupted; 1 of 3 written to out\n")
    assert_holds("out", {"a.png": ~A, "b.png": D})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_only_whole_files(number):
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    save({"in/0.png": noise})
    for name in range(1, 2000):
        Path(f"in/{name}.png").symlink_to("0.png")
    # A process in the background inherits that Ctrl-C is ignored.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start("run m.rir in -o out", stderr=subprocess.PIPE, **heeding) as process:
        while process.poll() is None and not Path("out/0.png").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert_holds("out", {path.name: ~noise for path in Path("out").glob("[0-9]*.png")})


def test_a_terminal_gets_a_progress_bar():
    save({"in/a.png": A, "in/b.png": B})
    Path("in/c.png").touch()
    shown = on_a_terminal("run m.rir in -o out", "stderr", status=1)
    assert "3/3" in shown and "━" in shown
    assert shown.index("1 failed") < shown.index("error: in/c.png")
