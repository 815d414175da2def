"""Opening model files, ordinary and bad."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

import resample_ir as rir
from tests.frontend.onnx.models import f32, ramp, refusal, text_model
from tests.support.checks import ROOT

EXTENSIONS = [".onnx", ".onnxtxt", ".json", ".rir"]


def sample():
    body = '["größer"] up = Resize <mode = "linear"> (x, , scales)   y = Mul (up, gain)'
    return text_model("float[h, 2] x", body, outputs="float[H, 4] y", scales=f32(1.5, 2), gain=ramp(4))


def contents(extension):
    if extension == ".onnx":
        return sample().SerializeToString()
    write = {
        ".onnxtxt": onnx.printer.to_text,
        ".json": MessageToJson,
        ".rir": lambda m: str(rir.from_onnx(m)),
    }
    return write[extension](sample()).encode()


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_gives_the_same_graph(tmp_path, extension):
    path = written(tmp_path / f"my model{extension.upper()}", contents(extension))
    assert rir.load(path) == rir.load(str(path)) == rir.from_onnx(sample())


@pytest.mark.parametrize("extension", EXTENSIONS[1:])
def test_text_may_have_a_bom_crlf_and_tabs(tmp_path, extension):
    data = b"\xef\xbb\xbf" + contents(extension).replace(b"\n", b"\r\n").replace(b"  ", b"\t")
    assert rir.load(written(tmp_path / f"model{extension}", data)) == rir.from_onnx(sample())


def test_opening_ir_text_does_not_import_onnx(tmp_path):
    path = written(tmp_path / "model.rir", contents(".rir"))
    script = "import sys, resample_ir; resample_ir.load(sys.argv[1]); print('onnx' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, path], cwd=ROOT)
    assert printed.strip() == b"False"


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "it is a Git LFS pointer"),
    ],
)
def test_a_file_without_a_model_says_so(tmp_path, extension, data, cause):
    path = written(tmp_path / f"model{extension}", data)
    assert refusal(rir.load, path).startswith(f"{path}: {cause}")


@pytest.mark.parametrize(
    ("extension", "cause"),
    [
        (".onnx", "it is not a binary ONNX model"),
        (".onnxtxt", "it is not in ONNX's textual syntax"),
        (".json", "not valid JSON"),
        (".rir", "unexpected"),
    ],
)
def test_a_truncated_file_or_another_format_is_refused(tmp_path, extension, cause):
    path, whole = tmp_path / f"model{extension}", contents(extension)
    for data in (whole[: len(whole) // 2], contents(".rir" if extension == ".json" else ".json")):
        message = refusal(rir.load, written(path, data))
        assert message.startswith(f"{path}: ")
        assert cause in message


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("model.json", b'{\n"name": "\xe9"}', "line 2 is not UTF-8 text"),
        ("model.json", b"[]", 'expected an object with "nodes"'),
        ("model.json", b"[" * 200_000, "line 1: its brackets are nested too deeply"),
        ("model.onnx", contents(".onnx").replace(b"gain", b"ga\xffn"), "a name in the graph is not UTF-8"),
        ("model.onnxtxt", b"<ir_version: 99999999999999999999>", "it is not in ONNX's textual syntax"),
        ("model.pt2", b"PK", "the archive is cut short or damaged"),
        ("model.txt", b"rir", "the name of a model file must end in one of .onnx, .onnxtxt, .json, .rir"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, data, cause):
    path = written(tmp_path / name, data)
    assert refusal(rir.load, path).startswith(f"{path}: {cause}")


def test_a_missing_file_is_named(tmp_path):
    path = tmp_path / "model.onnx"
    assert refusal(rir.load, path) == f"{path}: cannot read it: No such file or directory"


def test_each_refusal_names_the_file(tmp_path):
    model = text_model("float[2] x", "a = Sine (x)   y = Cosine (a)")
    path = written(tmp_path / "model.onnx", model.SerializeToString())
    places = [line.split(": ONNX has no")[0] for line in refusal(rir.load, path).splitlines()]
    assert places == [f'{path}: node "a" (Sine)', f'{path}: node "y" (Cosine)']


def test_a_tensor_with_too_little_data_is_refused():
    model = sample()
    model.graph.initializer[1].raw_data = bytes(12)
    assert refusal(rir.from_onnx, model).startswith('initializer "gain": its data is not that of f32[4]')


def with_external_gain(folder, location):
    model = sample()
    onnx.external_data_helper.set_external_data(model.graph.initializer[1], str(location), length=16)
    model.graph.initializer[1].ClearField("raw_data")
    folder.mkdir()
    return written(folder / "model.onnx", model.SerializeToString())


def test_external_data_is_read_from_beside_the_model(tmp_path):
    path = with_external_gain(tmp_path / "model", "gain.bin")
    written(path.with_name("gain.bin"), ramp(4).tobytes())
    assert rir.load(path) == rir.from_onnx(sample())
    unloaded = onnx.load(path, load_external_data=False)
    assert "its external data has not been read" in refusal(rir.from_onnx, unloaded)


@pytest.mark.parametrize(
    "location", ["missing.bin", "short.bin", "../outside.bin", "{}/outside.bin", "link.bin"]
)
def test_external_data_must_be_whole_and_inside_the_folder(tmp_path, location):
    path = with_external_gain(tmp_path / "model", location.format(tmp_path))
    written(path.with_name("short.bin"), bytes(8))
    path.with_name("link.bin").symlink_to(written(tmp_path / "outside.bin", ramp(4).tobytes()))
    assert refusal(rir.load, path).startswith(f'{path}: tensor "gain": cannot read its external data: ')


@pytest.mark.parametrize("extension", EXTENSIONS[:3])
@given(edits=st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_file_opens_or_is_refused_by_name(tmp_path, extension, edits):
    data = bytearray(contents(extension))
    for position, byte in edits:
        data[position % len(data)] = byte
    path = written(tmp_path / f"model{extension}", data)
    try:
        graph = rir.load(path)
    except rir.ResampleError as error:
        assert str(error).startswith(f"{path}: ")
    else:
        assert rir.parse(str(graph)) == graph


BRANCHING = """<ir_version: 9, opset_import: ["": 19]> g (float[2] x, bool c) => (float[2] y) {
    y = If (%s) <
        then_branch = a () => (float[2] t) <float[2] w = {3, 4}> { t = Mul (late, w) },
        else_branch = b () => (float[2] e) { e = Neg (late) }>
    late = Abs (x)
    yes = Constant <value = bool {1}> ()
}"""


@pytest.mark.parametrize("condition", ["yes", "c"])
def test_a_branch_may_have_external_data_and_read_a_later_node(tmp_path, condition):
    model = onnx.parser.parse_model(BRANCHING % condition)
    weight = model.graph.node[0].attribute[0].g.initializer[0]
    weight.CopyFrom(onnx.numpy_helper.from_array(f32(3, 4), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert weight.data_location == onnx.TensorProto.EXTERNAL
    assert rir.evaluate(rir.load(tmp_path / "m.onnx"), f32(-1, 2), np.array(True)).tolist() == [3, 8]
