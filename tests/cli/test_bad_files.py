"""Each kind of bad file, in each format that can have it, as the commands and the API report it."""

import io
import json
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
import torch

import resample_ir as rir
from tests.cli.command import fail, succeed
from tests.frontend.torch.archives import MODEL, parts_of, saved
from tests.ir.text import graph_text

IR = graph_text(
    "%x: f32[4]",
    "%a = neg %x : f32[4]",
    "%y = interpolate %a {filter = linear, axes = [",
    '  {axis = 0, size = 8, scale = 2.0, coord = half_pixel}]} : f32[8] from "up"',
    "return %y",
)
ONNX = """<ir_version: 9, opset_import: ["": 19]>
g (float[4] x) => (float[8] y) <float[1] s = {2.0}> {
  a = Neg (x)
  [up] y = Resize <mode = "linear"> (a, , s)
}"""
JSON = """{"inputs": {"x": [4]}, "outputs": ["y"], "nodes": [
  {"op": "Neg", "inputs": ["x"], "outputs": ["a"]},
  {"op": "Resize", "name": "up", "inputs": ["a", "", [2.0]], "outputs": ["y"],
   "attrs": {"mode": "linear"}}]}"""
MANIFEST = {"format": "rirm", "version": 1, "target": "cpu", "arch": None, "threads": None, "strict": False}


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@cache
def program_parts():
    with TemporaryDirectory() as folder:
        return parts_of(saved(Path(folder), torch.nn.Upsample(scale_factor=1.5), torch.ones(1, 1, 2, 2)))


def program(*edit):
    parts = program_parts() | {MODEL: edited(program_parts()[MODEL].decode(), *edit)}
    return zipped({f"m/{name}": data for name, data in parts.items()})


def edited(text, old="", new=""):
    assert old in text
    return text.replace(old, new, 1)


FILES = {
    "rir": lambda *edit: edited(IR, *edit).encode(),
    "rirm": lambda *edit: zipped({"manifest.json": json.dumps(MANIFEST), "graph.rir": edited(IR, *edit)}),
    "json": lambda *edit: edited(JSON, *edit).encode(),
    "onnxtxt": lambda *edit: edited(ONNX, *edit).encode(),
    "onnx": lambda *edit: onnx.parser.parse_model(edited(ONNX, *edit)).SerializeToString(),
    "pt2": program,
}
UP, BOMB = 'node "up" (Resize): ', " " * (20 << 20)
FAULTS = {
    ("rir", "rirm"): [
        ("neg %x", "neg %y", "line 3: %y is not defined before this line"),
        ("neg %x", "neg %z", "line 3: %z is not defined"),
        ("filter", "kind", 'line 4: interpolate: unknown attribute "kind"'),
        ("linear", "bilinear", 'line 4: interpolate: filter: "bilinear" is not one of nearest, linear'),
        ("2.0", "nan", "line 4: interpolate: axis 0: the scale must be positive and finite, not nan"),
    ],
    ("onnx", "onnxtxt"): [
        ("(x)", "(y)", "the graph has a cycle"),
        ("(x)", "(z)", '(Neg): "z" is not defined'),
    ],
    ("json",): [
        ('["x"]', '["y"]', "the graph has a cycle"),
        ('["x"]', '["z"]', 'node "a" (Neg): "z" is not defined'),
        ("2.0", "NaN", f"{UP}a scale must be finite"),
    ],
    ("onnx",): [("2.0", "nan", f"{UP}a scale must be finite")],
    ("onnx", "onnxtxt", "json"): [
        ("mode", "kind", f'{UP}unknown attribute "kind"'),
        ("linear", "bilinear", f'{UP}mode "bilinear" is not'),
    ],
    ("rirm",): [("return", BOMB, "graph.rir: it would unpack to")],
    ("pt2",): [
        (
            '{"name": "input"}}, "kind"',
            '{"name": "z"}}, "kind"',
            'node "upsample_nearest2d": "z" is used before it is defined',
        ),
        ('{"as_floats": [1.5', '{"as_floats": ["NaN"', 'node "upsample_nearest2d"'),
        ("{", "{" + BOMB, 'part "models/model.json": it would unpack to'),
    ],
}


def refusal(extension, data):
    """The command's message, which is the API's, and leaves the old output as it was."""
    name = f"m.{extension}"
    Path(name).write_bytes(data)
    Path("old.rir").write_text("old")
    message = fail(f"convert {name} -o old.rir")
    assert message.startswith(f"error: {name}: ")
    assert len(message) < 600
    with pytest.raises(rir.ResampleError) as caught:
        rir.load(name)
    assert f"error: {caught.value}\n" == message
    return message


@pytest.mark.parametrize("extension", FILES)
def test_the_files_are_sound_until_they_are_edited(extension):
    Path(f"m.{extension.upper()}").write_bytes(FILES[extension]())
    assert "interpolate" in succeed(f"dump m.{extension.upper()} --stage import")


@pytest.mark.parametrize("extension", FILES)
def test_a_file_that_holds_no_model(extension):
    whole = FILES[extension]()
    assert "the file is empty" in refusal(extension, b"")
    assert "run git lfs pull" in refusal(extension, b"version https://git-lfs.github.com/spec/v1\nsize 9\n")
    for data in (whole[: len(whole) // 2], *(FILES[other]() for other in FILES if other != extension)):
        refusal(extension, data)


@pytest.mark.parametrize(
    ("extension", "old", "new", "message"),
    [
        (extension, *fault)
        for extensions, faults in FAULTS.items()
        for extension in extensions
        for fault in faults
    ],
    ids=lambda text: text[:12],
)
def test_a_fault_is_named_with_its_place(extension, old, new, message):
    assert message in refusal(extension, FILES[extension](old, new))


@pytest.mark.parametrize("location", ["missing.bin", "../outside.bin"])
def test_external_data_that_is_missing_or_outside(location, monkeypatch):
    np.float32([2]).tofile("outside.bin")
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    model = onnx.parser.parse_model(ONNX)
    scales = model.graph.initializer[0]
    scales.data_location = scales.EXTERNAL
    scales.external_data.add(key="location", value=location)
    assert 'tensor "s": cannot read its external data' in refusal("onnx", model.SerializeToString())


@pytest.mark.parametrize(
    "command", ["run m.rir -o y.npy", "verify m.rir", "bench m.rir", "dump m.rir -o y.txt"]
)
def test_every_command_reports_it(command):
    Path("m.rir").write_bytes(FILES["rir"]("2.0", "nan"))
    assert fail(command).startswith("error: m.rir: line 4: ")


def test_a_thousand_faults_or_a_long_name_make_a_short_message():
    nodes = [{"op": "Neg", "inputs": "z" * 5000, "outputs": f"y{i}"} for i in range(1000)]
    Path("m.json").write_text(json.dumps({"nodes": nodes, "outputs": "y0"}))
    *lines, last = fail("convert m.json -o m.rir").splitlines()
    assert (len(lines), last) == (40, "error: and 960 more lines")
    assert all(len(line) < 2100 and line.endswith('z" is not defined') for line in lines)
