"""`convert` and `dump`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.tools.report import html_report
from tests.cli.command import REPEAT, fail, invoke, succeed, write_model
from tests.support.checks import ROOT

SIZES = "--shape x=40 --value scale=2"
FILES = {
    "import": "1-import.rir",
    "simplify": "2-simplify.rir",
    "fuse": "3-fuse.rir",
    "tile": "4-tile.rir",
    "llvm": "5-llvm.ll",
    "asm": "6-asm.s",
}


@pytest.fixture(autouse=True)
def _model(_in_an_empty_folder):
    Path("m.rir").write_text(REPEAT)


@pytest.mark.parametrize("name", ["thumbnail.onnx", "preprocess.json"])
def test_convert_writes_the_imported_graph(name):
    shutil.copy(ROOT / "examples" / name, name)
    assert succeed(f"convert {name} -o out.rir") == ""
    assert Path("out.rir").read_text() == str(rir.load(name)) == succeed(f"dump {name}")


def test_each_stage_is_the_same_wherever_it_goes():
    module = rir.compile(rir.parse(REPEAT))
    texts = {stage: module.dump(stage, {"x": (40,), "scale": np.float32([2])}) for stage in FILES}
    succeed(f"dump m.rir --stage all -o new/folder {SIZES}")
    assert sorted(path.name for path in Path("new/folder").iterdir()) == list(FILES.values())
    for stage, text in texts.items():
        assert succeed(f"dump m.rir --stage {stage} {SIZES}") == text
        succeed(f"dump m.rir --stage {stage} -o one.txt {SIZES}")
        assert Path("one.txt").read_text() == Path("new/folder", FILES[stage]).read_text() == text
    in_order = "".join(f"==> {FILES[stage]} <==\n{text}" for stage, text in texts.items())
    assert succeed(f"dump m.rir --stage all {SIZES}") == in_order


def test_compilation_resumes_from_a_dump():
    succeed(f"dump m.rir --stage tile -o tiled.rir {SIZES}")
    succeed("dump tiled.rir --stage all -o rest --value scale=2")
    assert sorted(path.name for path in Path("rest").iterdir()) == list(FILES.values())[3:]
    np.save("x.npy", np.arange(40, dtype=np.float32))
    succeed("run tiled.rir x.npy --value scale=2 -o y.npy")
    assert np.load("y.npy").tolist() == [j // 2 for j in range(80)]


def test_the_architecture_picks_the_code():
    assert "ymm" in succeed(f"dump m.rir --stage asm --arch x86-64-v3 {SIZES}")
    assert "aarch64" in succeed(f"dump m.rir --stage llvm --arch aarch64 {SIZES}")


def test_html_is_the_report_for_these_sizes_and_options():
    assert succeed("dump m.rir --html r.html --shape x=40 --value scale=3 --arch aarch64 --threads 3") == ""
    module = rir.compile(rir.parse(REPEAT), arch="aarch64", threads=3)
    page = Path("r.html").read_text("utf-8")
    assert page == html_report(module, {"x": (40,), "scale": np.float32([3])})
    assert "f32[120]" in page
    assert "would overwrite m.rir" in fail("dump m.rir --html m.rir")
    assert "leave out --stage" in fail("dump m.rir --html r.html --stage import")


def test_a_graph_that_does_not_compile_can_still_be_read():
    write_model(
        "%x: u8[]", '%0 = extern %x {dialect = "a", operator = "b", types = [u8[]]} : u8[]', "return %0"
    )
    assert succeed("dump m.rir") == Path("m.rir").read_text()
    assert '"a.b" is not compiled' in fail("dump m.rir --stage fuse --strict")
    split = invoke("dump m.rir --stage fuse")
    assert "extern" in split.stdout
    assert "split into regions that run in turn:\n  a: b\n" in split.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("dump m.rir --stage all -o folder", 'm.rir: input "x": this stage needs fixed sizes'),
        ("dump m.rir --stage tile --shape x=4", 'input "scale": its values set the shapes'),
        ("dump m.rir --stage tile --shape x=4x4 --value scale=2", "expected f32[n], got f32[4, 4]"),
        ("dump m.rir --shape x=4,4", '"4,4" is not a shape like 1x3x224x224'),
        ("dump m.rir --shape x=-4", "is not a shape"),
        ("dump m.rir --shape y=4", 'must start with NAME=; the model takes "x": f32[n], "scale": f32[1]'),
        ("dump m.rir --shape x=4 --shape x=5", 'input "x" is given twice'),
        ("dump m.rir --value scale=1,2", "2 values do not make f32[1]"),
        ("dump m.rir --value scale=two", '"two" is not a number'),
        ("dump m.rir --stage fuse --target tpu", 'there is no target "tpu"'),
        ("dump m.rir --stage fuse --arch z80", "x86-64-v3"),
        ("dump m.rir --stage fuse --threads 0", "threads must be"),
        ("dump m.rir -o m.rir", "would overwrite m.rir"),
        ("dump m.rir -o .", "is not a regular file"),
        (f"dump m.rir --stage all -o m.rir {SIZES}", "m.rir: File exists"),
        ("dump absent.onnx", "absent.onnx: cannot read it"),
        ("convert m.rir -o ./m.rir", "would overwrite m.rir"),
        ("convert m.rir -o m.onnx", "must end in .rir"),
        ("convert m.rir -o absent/m.rir", "there is no folder absent"),
    ],
)
def test_refusals(command, message):
    assert message in fail(command)


def test_every_unsupported_node_is_listed():
    Path("m.onnxtxt").write_text(
        '<ir_version: 9, opset_import: ["" : 19]> g (float[2, 2] x) => (float y, float[2, 2] z)'
        "{ [first] y = custom.Det (x) [second] z = Hardmix (x) }"
    )
    first, second = fail("convert m.onnxtxt -o out.rir").splitlines()
    assert first.startswith('error: m.onnxtxt: node "first" (Det)')
    assert second.startswith('error: m.onnxtxt: node "second" (Hardmix)')


def test_ptx_is_dumped_without_a_gpu():
    options = f"--target cuda --arch sm_90 {SIZES}"
    ptx = succeed(f"dump m.rir --stage ptx {options}")
    assert ".target sm_90" in ptx
    succeed(f"dump m.rir --stage all -o stages {options}")
    assert sorted(path.name for path in Path("stages").iterdir())[-2:] == ["5-llvm.ll", "6-ptx.ptx"]
    assert Path("stages/6-ptx.ptx").read_text() == ptx
    assert "tile, llvm, ptx" in fail(f"dump m.rir --stage asm {options}")
    assert "tile, llvm, asm" in fail(f"dump m.rir --stage ptx {SIZES}")
    assert "threads is for target cpu" in fail(f"dump m.rir --stage ptx --threads 2 {options}")
