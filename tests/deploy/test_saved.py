"""`Module.save` and `load_module`."""

import io
import json
import random
import struct
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.backends.llvm.core.jit import runnable_architectures
from resample_ir.frontend.saved import read_saved
from resample_ir.ir.types import DType
from tests.deploy.models import Network, Vignette, assert_close, image
from tests.support.checks import ROOT, traced_memory
from tests.support.graphs import build, noise

# Written by release 0.1.0. Never write it again: every later release must open it as it is.
FIXTURE = Path(__file__).with_name("vignette_v1.rirm")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.rirm"


@pytest.fixture(scope="module")
def graph():
    return rir.from_torch(Vignette(), (image(),))


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zip_of(parts, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in parts.items() if isinstance(parts, dict) else parts:
            if data is not None:
                archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", [Vignette, Network])
def test_a_file_holds_the_weights_as_they_were_when_it_was_saved(kind, path):
    model = kind()
    module = rir.compile(rir.from_torch(model, (image(),)))
    for weight in model.state_dict().values():
        weight *= 0.5
    module.save(path)
    expected, text = model(image()), str(module.graph)
    model.mask.zero_()
    loaded = rir.load_module(path)
    assert type(loaded) is type(module)
    assert str(loaded.graph) == text
    assert_close(loaded(image()), expected)
    assert_close(loaded(image(), mask=torch.zeros(12, 20)), model(image()))


def test_a_weight_that_has_changed_its_type_is_traced_again_or_refused(path):
    model = Vignette()
    program = torch.export.export(model, (image(),))
    module, of_program = rir.compile(rir.from_torch(model, (image(),))), rir.compile(rir.from_torch(program))
    model.double()
    module.save(path)
    torch.testing.assert_close(rir.load_module(path)(image()), model(image()))
    program.state_dict["mask"] = model.mask
    with pytest.raises(rir.ResampleError, match=r'm.rirm: .*"mask" was f32\[12, 20\] and is now f64'):
        of_program.save(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"arch": runnable_architectures()[0], "threads": 3, "strict": True},
        {"target": "cuda"},
        {"target": "cuda", "arch": "sm_90", "strict": True},
    ],
    ids=str,
)
def test_options_are_kept_and_saving_again_gives_the_same_bytes(graph, options, path):
    module = rir.compile(graph, **options)
    module.save(str(path))
    first, loaded = path.read_bytes(), rir.load_module(str(path))
    defaults = {"graph": graph, "target": "cpu", "arch": None, "threads": None, "strict": False}
    assert vars(read_saved(first)) == defaults | options
    assert loaded.dump(loaded.stages[-1]) == module.dump(module.stages[-1])
    loaded.save(path)
    assert path.read_bytes() == first
    with zipfile.ZipFile(path) as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


@pytest.mark.parametrize("dtype", DType)
def test_weights_are_raw_bytes_and_equal_ones_are_stored_once(dtype, path):
    weight = (noise(10, 30) > 0 if dtype is DType.BOOL else noise(10, 30) * 50 + 50).astype(dtype.numpy)
    graph = build(lambda e, x: [x, e.constant(weight), e.constant(weight.reshape(30, 10))], noise(2))
    rir.compile(graph).save(path)
    parts = parts_of(path)
    assert list(parts) == ["manifest.json", "graph.rir", "weights/0"]
    assert parts["weights/0"] == weight.tobytes()
    assert rir.load_module(path).graph == graph


def test_a_file_for_another_processor_runs_on_this_one(graph, path):
    foreign = "x86-64-v3" if "aarch64" in runnable_architectures() else "aarch64"
    rir.compile(graph, arch=foreign).save(path)
    with pytest.warns(UserWarning, match=f"cannot run {foreign} code"):
        assert_close(rir.load_module(path)(image()), Vignette()(image()))


@pytest.mark.parametrize("stage", ["simplify", "fuse", "tile"])
def test_a_later_stage_is_not_saved(graph, stage, path):
    module = rir.compile(rir.parse(rir.compile(graph).dump(stage)))
    with pytest.raises(rir.ResampleError, match=f"m.rirm: the graph is at stage {stage}.*import text"):
        module.save(path)
    assert not path.exists()


def test_a_failed_save_loses_nothing(graph, path, monkeypatch):
    module = rir.compile(graph)
    with pytest.raises(rir.ResampleError, match="not a regular file"):
        module.save(path.parent)
    path.write_text("old")
    for folder in (path.parent / "missing", path):
        with pytest.raises(rir.ResampleError, match="cannot write it"):
            module.save(folder / "m.rirm")

    def fill_the_disk(self, data):
        self.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(rir.ResampleError, match=r"m\.rirm: cannot write it: No space"):
        module.save(path)
    assert [x.read_text() for x in path.parent.iterdir()] == ["old"]


def test_the_first_version_runs_without_torch_or_onnx(tmp_path):
    x = torch.rand(1, 3, 31, 17)
    np.save(tmp_path / "x.npy", x)
    script = """
import sys, numpy as np, resample_ir as rir
np.save(sys.argv[2], rir.load_module(sys.argv[1])(np.load(sys.argv[2])))
assert not {"torch", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, FIXTURE, tmp_path / "x.npy"], cwd=ROOT, check=True)
    resized = torch.nn.functional.interpolate(x, size=(12, 20), mode="bilinear")
    expected = resized * torch.arange(240).view(12, 20) / 256 + torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)
    assert_close(torch.from_numpy(np.load(tmp_path / "x.npy")), expected)


def test_a_file_that_a_zip_tool_packed_again_opens(path):
    path.write_bytes(zip_of({"weights/": b""} | parts_of(FIXTURE), zipfile.ZIP_DEFLATED))
    assert rir.load_module(path).graph == rir.load_module(FIXTURE).graph


def changed(part, data, compression=zipfile.ZIP_STORED):
    return lambda: zip_of(parts_of(FIXTURE) | {part: data}, compression)


def manifest(**entries):
    return changed("manifest.json", json.dumps(json.loads(parts_of(FIXTURE)["manifest.json"]) | entries))


def edited(old, new):
    return changed("graph.rir", parts_of(FIXTURE)["graph.rir"].replace(old, new))


def bomb(part):
    return changed(part, bytes(32 << 20), zipfile.ZIP_DEFLATED)


def bomb_that_lies_about_its_size():
    return bomb("weights/0")().replace(struct.pack("<I", 32 << 20), struct.pack("<I", 960))


BAD_FILES = {
    "the file is empty": lambda: b"",
    "it is a Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "it is not a saved module": lambda: b"rir 1 import\n",
    "the archive is cut short": lambda: FIXTURE.read_bytes()[:-30],
    "manifest.json: the archive has no such part": changed("manifest.json", None),
    "manifest.json: it is not JSON": changed("manifest.json", "[" * 100_000),
    "manifest.json: it does not say": changed("manifest.json", "[]"),
    "manifest.json: this release reads version 1, not 2; upgrade": manifest(version=2, novelty=1),
    'manifest.json: "version" must be': manifest(version="1"),
    'manifest.json: unknown option "fast"': manifest(fast=True),
    'manifest.json: "threads" must be': manifest(threads=True),
    'manifest.json: "target" must be': manifest(target=[]),
    '"z80" is not a CPU architecture': manifest(arch="z80"),
    "manifest.json: it is encrypted, or compressed by": changed("graph.rir", "", zipfile.ZIP_BZIP2),
    "graph.rir: it is not UTF-8": changed("graph.rir", b"\xff"),
    "graph.rir: line 1: this release reads formats 1 to 2": edited(b"rir 1", b"rir 7"),
    "graph.rir: the graph is at stage simplify": edited(b"1 import", b"1 simplify"),
    'graph.rir: .*"rirm.table" is not a constant or a param': edited(b'"param"', b'"table"'),
    'graph.rir: two inputs or params are named "bias"': edited(b'value = "mask"', b'value = "bias"'),
    "graph.rir: it would unpack to 33,554,432 bytes.*zip bomb": bomb("graph.rir"),
    'part "weights/0": it would unpack': bomb("weights/0"),
    'part "weights/0": it is damaged.*CRC': bomb_that_lies_about_its_size,
    'part "weights/0": the archive has no such part': changed("weights/0", None),
    r'part "weights/0": it has 4 bytes, but f32\[12, 20\] needs 960': changed("weights/0", b"1234"),
    'part "data.pkl": nothing in graph.rir refers to it': changed("data.pkl", b"."),
    'part "graph.rir": it is in the archive twice': lambda: zip_of(
        [*parts_of(FIXTURE).items(), ("graph.rir", b"")]
    ),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_by_name_in_little_memory(message, path):
    path.write_bytes(BAD_FILES[message]())
    rir.load_module(FIXTURE)  # builds the parser, which is slow while memory is traced
    with traced_memory() as traced:
        with pytest.raises(rir.ResampleError, match=f"m.rirm: {message}"):
            rir.load_module(path)
        assert traced()[1] < 4 << 20


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_damage_anywhere_is_refused_or_changes_nothing(compression):
    data, generator = zip_of(parts_of(FIXTURE), compression), random.Random(0)
    whole = read_saved(data)
    headers = [*range(60), *range(data.index(b"PK\1\2"), len(data))]
    for place in [*headers, *range(0, len(data), 13)]:
        with pytest.raises(rir.ResampleError):
            read_saved(data[:place])
        damaged = bytearray(data)
        damaged[place] ^= generator.randrange(1, 256)
        try:
            saved = read_saved(bytes(damaged))
        except rir.ResampleError:
            continue
        assert saved == whole
