"""The examples and the manual's code run, and give their framework's answer or the output that is shown.

tests/deploy/ and tests/api/chunked/ run the C and Dask examples, and tests/passes/gradients/ the training.
"""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import zarr
from PIL import Image

import resample_ir as rir
from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare, tolerance
from tests.cli.command import invoke, succeed
from tests.cli.image_files import pixels_of
from tests.deploy.toolchain import need
from tests.support.checks import ROOT, code_blocks

EXAMPLES = ROOT / "examples"
GUIDE = sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/guide/*.md"))
PAGES_THAT_RUN = ["README.md", "docs/reference/python.md", *GUIDE]


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)


@pytest.fixture
def run_script(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_the_committed_files_are_what_their_scripts_make(run_script):
    run_script("make_image.py", "card.png")
    assert compare(pixels_of("card.png"), pixels_of("examples/test_card.png"))
    run_script("make_onnx.py", "made.onnx")
    assert onnx.load("made.onnx") == onnx.load("examples/thumbnail.onnx")


def test_the_pytorch_script(run_script, capsys):
    run_script("pytorch_model.py")  # which asserts that it agrees with eager
    printed = capsys.readouterr().out
    assert "rir 2 import" in printed
    assert "rir 2 tile" in printed
    assert printed.count("of eager PyTorch") == 2


def test_the_data_loader(run_script, capsys):
    card, names = Image.fromarray(pixels_of("examples/test_card.png")), ["wide.jpg", "tall.jpg", "grey.jpg"]
    for name, picture in zip(names, [card, card.rotate(90, expand=True), card.convert("L")], strict=True):
        picture.save(name)
    threads = torch.get_num_threads()
    run_script("data_loader.py", *names)  # which asserts that both loaders give the same batch
    torch.set_num_threads(threads)
    assert "resample_ir: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "step", "message"),
    [
        ("absent ct", "1", "cannot read absent as a Zarr array: .* does not exist"),
        ("ct group", "1", "cannot read group as a Zarr array: .*'group'"),
        ("mask ct", "1", "cannot respace mask: .* cannot blend bool"),
        ("ct waves", "1", "cannot respace waves: .* complex64 is not supported"),
        ("ct mask", "1000", "cannot respace ct: .* would be resized to length 0"),
    ],
)
def test_respacing_names_a_bad_input_in_one_line(files, step, message, run_script):
    for name, dtype in {"ct": "int16", "mask": "bool", "waves": "complex64"}.items():
        zarr.create_array(name, shape=(4, 5, 6), dtype=dtype)
    zarr.create_group("group")
    with pytest.raises(SystemExit, match=f"^error: {message}.*$"):
        run_script("respace_volume.py", *f"{files} new --spacing 1 1 1 --to {step} 1 1".split())
    assert not list(Path().glob("new*"))


def test_the_dask_map_names_a_bad_model(run_script):
    with pytest.raises(SystemExit, match=r"^error: absent\.onnx: cannot read it"):
        run_script("dask_map.py", "absent.onnx", "arrays", "examples/test_card.png")


def test_the_thumbnail_agrees_with_onnxruntime():
    succeed("run examples/thumbnail.onnx examples/test_card.png -o out.png")
    session = onnxruntime.InferenceSession("examples/thumbnail.onnx")
    (expected,) = session.run(None, {"image": pixels_of("examples/test_card.png")[None]})
    assert expected.shape == (1, 192, 256, 3)
    assert compare(pixels_of("out.png"), expected[0], 1)  # a value near a half may round either way


@pytest.mark.parametrize("size", [(360, 480), (101, 333)])
def test_the_preprocessing_graph_agrees_with_pytorch(size):
    image = pixels_of("examples/test_card.png")[: size[0], : size[1]]
    Image.fromarray(image).save("in.png")
    succeed("run examples/preprocess.json in.png -o out.npy")
    planes = torch.from_numpy(image).permute(2, 0, 1)[None].float()
    cropped = F.interpolate(planes, size=(256, 256), mode="bilinear", antialias=True)[..., 16:240, 16:240]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    allowed = tolerance(DType.F32, image, other_coordinates=size) / (255 * 0.224)
    assert compare(np.load("out.npy"), ((cropped / 255 - mean) / std).numpy(), allowed)
    assert len(rir.compile(rir.load("examples/preprocess.json")).kernels) == 1


def run_commands(block):
    """What a shell block prints. A command succeeds, unless it has a comment such as `# exits with 3`."""
    printed = ""
    for line in block.replace("\\\n", "").splitlines():
        command, _, status = line.partition("# exits with ")
        if command.startswith("resample-ir "):
            result = invoke(command.removeprefix("resample-ir "))
            assert result.exit_code == int(status or 0), result.output
            printed += result.output
        else:
            need(command.split()[0])
            printed += subprocess.check_output(command, shell=True, text=True)
    return printed


@pytest.mark.usefixtures("real_borders")
@pytest.mark.parametrize("page", PAGES_THAT_RUN)
def test_a_page_runs_and_prints_what_it_shows(page, capsys):
    """Its `python` and `sh` blocks run in order, and a `text` block is the output of the one before it.

    In that output `...` stands for anything. Code that cannot run here is marked `py` or `bash`.
    """
    names, printed = {"__name__": "page"}, None
    text = (ROOT / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(block, "example.py", "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_commands(block)
        elif language == "text":
            assert doctest.OutputChecker().check_output(block, printed, doctest.ELLIPSIS), printed
    assert printed is not None


def test_the_c_in_the_guide_is_from_its_example():
    (excerpt,) = code_blocks("docs/guide/deploy.md", "c")
    program = (EXAMPLES / "run_exported.c").read_text()
    assert [line for line in excerpt.splitlines() if line not in program] == []


@pytest.mark.parametrize("page", ["README.md", "docs/reference/cli.md"])
def test_the_commands_in_the_docs(page):
    commands = re.findall(r"resample-ir (\w+ examples/[^\n`#]*)", (ROOT / page).read_text())
    assert commands
    for command in commands:
        assert succeed(command) or Path(re.search(r"-o (\S+)", command)[1]).exists()
