"""`bench`. No test depends on how long anything takes."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from resample_ir.tools.bench import measurement
from tests.cli.command import QUICK, REPEAT, fail, invoke, succeed, write_model, write_onnx
from tests.cli.lookalikes import LOOKALIKES, VOID, write_lookalikes, write_void
from tests.support.checks import ROOT

DOUBLE = 'y = Resize <mode = "linear"> (x, , scales)'


def record(arguments):
    return json.loads(succeed(f"bench {arguments} {QUICK} --json"))


def write_graph(path, body=DOUBLE, inputs="float[1, 2, 8, 8] x", outputs="float[a, b, c, d] y", constants=""):
    write_onnx(path, inputs, outputs, body, f"float[4] scales = {{1, 1, 2, 2}}{constants}")


@pytest.fixture
def measured_inputs(monkeypatch):
    """The arrays of each benchmark."""
    seen, kernel_runs = [], measurement.kernel_runs
    monkeypatch.setattr(measurement, "kernel_runs", lambda *call: seen.append(call[1]) or kernel_runs(*call))
    return seen


def test_the_table_has_a_row_for_the_kernel_and_then_the_totals():
    shutil.copytree(ROOT / "examples", "examples")
    lines = succeed(f"bench examples/thumbnail.onnx examples/test_card.png {QUICK}").splitlines()
    assert lines[3].split() == ["time", "share", "bytes", "GB/s", "result", "schedule", "nodes"]
    assert "100%" in lines[4] and "(interpolate)" in lines[4]
    labels = [line[:12].strip() for line in lines[-4:]]
    assert labels == ["whole call", "first call", "copy floor", "onnxruntime"]
    assert "speed-up" in lines[-1] and "the answers agree" in lines[-1]


def test_each_kernel_is_timed_on_several_threads():
    write_graph(
        "m.onnx", f'{DOUBLE} z = Resize <mode = "cubic"> (y, , scales)', outputs="float[a, b, c, d] z"
    )
    found = json.loads(succeed("bench m.onnx --seconds 0.01 --threads 2 --json"))
    kernels = found["kernels"]
    assert [(x["name"], x["result"]) for x in kernels] == [
        ("y", "f32[1, 2, 16, 16]"),
        ("z", "f32[1, 2, 32, 32]"),
    ]
    assert sum(x["share"] for x in kernels) == pytest.approx(1)
    assert found["bytes"] == sum(x["bytes"] for x in kernels)
    assert (found["threads"], found["peer"]["verdict"]) == (2, "agrees")


@pytest.mark.parametrize("path", ["m.onnx", "m.onnxtxt", "m.json"])
def test_onnxruntime_is_the_peer_of_each_onnx_form(path):
    write_graph(path)
    found = record(path)
    assert (found["peer"]["name"], found["peer"]["verdict"]) == ("onnxruntime", "agrees")
    assert found["peer"]["speedup"] == found["peer"]["seconds"] / found["call_seconds"]


def test_a_file_without_a_framework_is_timed_against_another():
    write_graph("m.onnx")
    succeed("convert m.onnx -o m.rir")
    shutil.copy(ROOT / "examples/preprocess.json", ".")
    for arguments in ("m.rir", "preprocess.json --shape image=1x32x32x3"):
        assert "no source framework; to compare, give --against" in succeed(f"bench {arguments} {QUICK}")
    write_graph("renamed.onnx", DOUBLE.replace("(x", "(image"), "float[1, 2, 8, 8] image")
    assert record("m.rir --against renamed.onnx")["peer"]["verdict"] == "agrees"


@pytest.mark.parametrize(
    ("body", "verdict", "detail"),
    [
        ("y = Resize (x, , scales)", "differs", "values are off by more than"),
        ("y = Identity (x)", "differs", "expected float32[1, 2, 8, 8], got float32[1, 2, 16, 16]"),
        ("y = Unheard (x)", "fails", "Unheard"),
    ],
)
def test_no_speedup_without_the_same_answer(body, verdict, detail):
    write_graph("m.onnx")
    write_graph("other.onnx", body)
    peer = record("m.onnx --against other.onnx")["peer"]
    assert (peer["verdict"], peer["speedup"]) == (verdict, None)
    assert detail in peer["detail"]
    assert detail in succeed(f"bench m.onnx --against other.onnx {QUICK}")


def peer_of(arguments):
    return json.loads(invoke(f"bench {arguments} {QUICK} --json").stdout)["peer"]


@pytest.mark.parametrize("case", LOOKALIKES)
def test_no_speedup_over_a_model_that_only_looks_alike(case):
    verdict = {3: "differs", 4: "inconclusive"}[write_lookalikes(case)]
    peer = peer_of("m.onnx x.npy --against other.onnx")
    assert (peer["verdict"], peer["speedup"]) == (verdict, None)
    assert (peer_of("m.onnx x.npy")["verdict"] == "agrees") == LOOKALIKES[case].agrees_with_itself


@pytest.mark.parametrize("case", VOID)
def test_no_speedup_on_nan(case):
    write_void(case)
    assert "no speed-up is claimed, since the comparison is inconclusive" in succeed(f"bench m.onnx {QUICK}")


def test_no_speedup_on_an_empty_result():
    write_graph("m.onnx", "y = Neg (x)", "float[n] x", "float[n] y")
    assert peer_of("m.onnx --shape x=0")["verdict"] == "inconclusive"


@pytest.mark.parametrize(("flipped", "verdict"), [(2, "agrees"), (3, "differs")])
def test_a_rare_decision_may_fall_the_other_way(flipped, verdict):
    for path, op in {"m.onnx": "Less", "other.onnx": "LessOrEqual"}.items():
        write_graph(path, f"y = {op} (x, one)", "float[n] x", "bool[n] y", ", float one = {1}")
    np.save("x.npy", np.float32(np.arange(20_000) < flipped))
    assert record("m.onnx x.npy --against other.onnx")["peer"]["verdict"] == verdict


def test_a_missing_peer_is_named(monkeypatch):
    write_graph("m.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "not installed; to compare, run: pip install onnxruntime" in succeed(f"bench m.onnx {QUICK}")


@pytest.mark.parametrize(
    ("body", "inputs", "elements"),
    [
        ("y = Slice (x, from, to, axes)", "", 2 * 32),
        ("c = Slice (x, from, to, axes) y = Resize (c, , scales)", "", 32 + 128),
        ("y = Resize (x, , shrink)", "", 2 * 8),
        ("y = Slice (x, to, from, axes, back)", "", 2 * 32),
        ("y = Add (x, bias)", ", float[1, 2, 1, 1] bias", 2 * 128 + 2),
        ("y = Concat <axis = 3> (x, x)", "", 128 + 256),
        ("y = GridSample (x, grid)", ", float[1, 1, 2, 2] grid", 4 + 4 * 4 + 4),
        ("y = GridSample (x, grid)", ", float[1, 8, 8, 2] grid", 3 * 128),
    ],
)
def test_bytes_count_what_is_touched_once(body, inputs, elements):
    constants = ", int64[2] from = {2, 2}, int64[2] to = {6, 6}, int64[2] axes = {2, 3}"
    constants += ", int64[2] back = {-1, -1}, float[4] shrink = {1, 1, 0.25, 0.25}"
    write_graph("m.onnx", body, f"float[1, 2, 8, 8] x{inputs}", constants=constants)
    result = invoke(f"bench m.onnx {QUICK} --json")
    assert json.loads(result.stdout)["bytes"] == 4 * elements
    assert result.stderr.startswith('warning: input "grid" says where to sample') == ("grid" in inputs)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "u8", "i8", "i64"])
def test_random_data_is_seeded_and_has_no_zeros(dtype, measured_inputs):
    write_model(f"%x: {dtype}[2000], %y: {dtype}[]", "return %x, %y")
    record("m.rir"), record("m.rir")
    (first, scalar), (second, _) = measured_inputs
    assert first.tobytes() == second.tobytes()
    assert first.all() and scalar and len(set(first.tolist())) > 100


def test_random_data_is_like_the_example(measured_inputs):
    write_model("%x: u8[3, h, w] {example = [3, 4, 5], order = [1, 2, 0]}", "return %x")
    record("m.rir"), record("m.rir --shape x=3x6x7")
    assert [(x.shape, x.strides) for (x,) in measured_inputs] == [
        ((3, 4, 5), (1, 15, 3)),
        ((3, 6, 7), (1, 21, 3)),
    ]


def test_a_random_input_takes_the_lengths_of_a_file():
    write_model("%a: f32[n], %b: f32[n]", "%0 = sub %a, %b : f32[n]", "return %0")
    np.save("b.npy", np.ones(5, np.float32))
    assert record("m.rir b=b.npy")["inputs"] == [
        {"name": "a", "type": "f32[5]", "random": True},
        {"name": "b", "type": "f32[5]", "random": False},
    ]


def test_an_empty_result_has_no_kernels():
    write_model("%x: f32[n]", "return %x")
    assert "whole call" in succeed(f"bench m.rir --shape x=0 {QUICK}")


def test_values_that_set_shapes_must_be_given():
    Path("m.rir").write_text(REPEAT)
    assert 'input "scale": its values set shapes' in fail("bench m.rir --shape x=4")
    assert record("m.rir --shape x=4 --value scale=3")["kernels"][0]["result"] == "f32[12]"


@pytest.mark.parametrize("stage", ["import", "fuse"])
def test_indices_must_be_given(stage):
    body = "y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (x, at)"
    write_graph("m.onnx", body, "float[1, 1, 1, 2] x, int64[1, 1, 1, 2] at")
    succeed(f"dump m.onnx --stage {stage} -o m.rir")
    assert 'input "at": it holds indices' in fail("bench m.rir")
    assert "out of range" in fail("bench m.rir --value at=0,99")
    assert record("m.rir --value at=0,7 --against m.onnx")["peer"]["verdict"] == "agrees"


def test_a_name_from_a_model_is_only_text():
    name = "[red]:smile:[/bold]\\u001b[2J"
    write_model(f'%"{name}": f32[4]', f'%0 = neg %"{name}" : f32[4] from "{name}"', "return %0")
    assert succeed(f"bench m.rir {QUICK}").count("[red]:smile:[/bold]\\x1b[2J") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", 'input "x": the model leaves its sizes open, as f32[n]; give --shape or a file'),
        ("--shape x=2x2", "expected f32[n], got f32[2, 2]"),
        (f"--shape x={10**30}", "not enough memory"),
        ("--shape x=2 --value x=1,2", 'input "x" has data already'),
        ("--shape x=2 --threads 0", "threads must be"),
        ("--seconds 0", "--seconds must be a number above 0"),
        ("--seconds nan", "--seconds must be a number above 0"),
        ("--against absent.onnx", "--against: absent.onnx: there is no such file"),
        ("--against m.rir", "--against: m.rir: no framework runs"),
    ],
)
def test_refusals(arguments, message):
    write_model("%x: f32[n]", "return %x")
    assert message in fail(f"bench m.rir {arguments}")
