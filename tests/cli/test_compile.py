"""`compile`, and the other commands on the saved module that it writes."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import resample_ir as rir
from tests.cli.command import REPEAT, fail, invoke, start, succeed
from tests.deploy.toolchain import linked, output_of
from tests.support.checks import ROOT

FOREIGN = "x86-64-v3" if platform.machine() == "aarch64" else "aarch64"
SIZES = "--shape x=3 --value scale=2"
RUN = "run m.rirm x.npy --value scale=2 -o y.npy"


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    Path("m.rir").write_text(REPEAT)
    np.save("x.npy", np.float32([1, 2, 3]))


def test_every_command_takes_a_saved_module():
    assert succeed("compile m.rir -o m.rirm") == ""
    assert rir.load_module("m.rirm")(np.float32([4]), np.float32([3])).tolist() == [4, 4, 4]
    succeed(RUN)
    assert np.load("y.npy").tolist() == [1, 1, 2, 2, 3, 3]
    succeed("convert m.rirm -o back.rir")
    assert Path("back.rir").read_text() == succeed("dump m.rirm") == succeed("dump m.rir")
    assert "interpreter: agrees" in succeed(f"verify m.rirm {SIZES}")


@pytest.mark.parametrize(("flags", "threads"), [("", 5), ("--threads 1", 1)])
def test_a_stored_option_applies_unless_a_flag_overrides_it(flags, threads):
    succeed("compile m.rir -o m.rirm --threads 5")
    assert json.loads(succeed(f"bench m.rirm {SIZES} --seconds 0.01 --json {flags}"))["threads"] == threads


def test_another_target_drops_the_options_of_the_stored_one():
    succeed("compile m.rir -o gpu.rirm --target cuda --arch sm_90")
    assert ".target sm_90" in succeed(f"dump gpu.rirm --stage ptx {SIZES}")
    assert ".target sm_80" in succeed(f"dump gpu.rirm --stage ptx {SIZES} --arch sm_80")
    succeed("compile gpu.rirm -o m.rirm --target cpu --threads 2")
    succeed(RUN)
    assert ".target sm_" in succeed(f"dump m.rirm --stage ptx {SIZES} --target cuda")


def test_a_stored_architecture_gives_way_only_to_run():
    succeed(f"compile m.rir -o m.rirm --arch {FOREIGN}")
    dump = f"--stage asm {SIZES}"
    assert succeed(f"dump m.rirm {dump}") == succeed(f"dump m.rir {dump} --arch {FOREIGN}")
    result = invoke(RUN)
    assert (
        result.stderr == f"warning: m.rirm: compiling for this processor, which cannot run {FOREIGN} code\n"
    )
    assert np.load("y.npy").tolist() == [1, 1, 2, 2, 3, 3]
    assert f"cannot run {FOREIGN}" in fail(f"{RUN} --arch {FOREIGN}")


def test_running_a_saved_module_loads_no_framework():
    shutil.copytree(ROOT / "examples", "examples")
    succeed("compile examples/thumbnail.onnx -o m.rirm")
    process = start("run m.rirm examples/*.png -o out", "-X", "importtime", stderr=subprocess.PIPE, text=True)
    loaded = {line.split("|")[-1].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and Path("out/test_card.png").exists()
    assert "llvmlite" in loaded and not loaded & {"torch", "onnx", "onnxruntime"}


def test_an_object_file_links_and_runs(tmp_path):
    shutil.copytree(ROOT / "examples", "examples")
    succeed("compile examples/preprocess.json --shape image=1x360x480x3 -o preprocess.o --threads 2")
    succeed("run examples/preprocess.json examples/test_card.png -o y.npy")
    with Image.open("examples/test_card.png") as image:
        written = output_of(*linked("examples/run_exported.c", tmp_path), input=image.tobytes())
    np.testing.assert_allclose(
        np.frombuffer(written, np.float32), np.load("y.npy").ravel(), rtol=0, atol=2e-5
    )


@pytest.mark.parametrize(("arch", "machine"), [("aarch64", 183), ("x86-64-v2", 62)])
def test_an_object_file_has_the_options_of_a_saved_module(arch, machine):
    succeed(f"compile m.rir -o m.rirm --arch {arch}")
    succeed(f"compile m.rirm -o m.o {SIZES}")
    assert int.from_bytes(Path("m.o").read_bytes()[18:20], "little") == machine  # ELF's e_machine
    assert "_COUNT 6" in Path("m.h").read_text()


def test_an_object_file_takes_what_is_not_pinned_from_each_call():
    succeed("compile m.rir -o m.o")
    assert "*in_x_shape" in (header := Path("m.h").read_text()) and "*in_scale" in header
    succeed("compile m.rir -o m.o --value scale=2")
    assert "*in_x_shape" in (header := Path("m.h").read_text()) and "*in_scale" not in header


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.rir -o m.so", "must end in one of .rirm, .o"),
        ("m.rir -o m.rirm --shape x=3", "--shape and --value are for a .o file"),
        ("m.rir -o m.rirm --arch z80", "z80"),
        (f"m.rir -o m.o {SIZES} --target cuda", "an object file is for --target cpu"),
        (f"m.rir -o link.o {SIZES}", "link.h: writing it would overwrite m.rir"),
        ("cut.rirm -o cut.rirm", "would overwrite cut.rirm"),
        ("cut.rirm -o m.rirm", "error: cut.rirm: "),
    ],
)
def test_refusals(arguments, message):
    Path("link.h").symlink_to("m.rir")
    Path("cut.rirm").write_bytes(b"PK\3\4")
    assert message in fail(f"compile {arguments}")
