"""`verify` and `bench` on ONNX models of which onnxruntime runs a part."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.cli.command import QUICK, invoke, write_onnx
from tests.cli.faults import miscompile

RESIZE = '[grow] b = Resize <mode = "cubic"> (a, , scales)'
BODIES = {
    "convolved": f"a = Conv (x, weights) {RESIZE} y = Conv (b, weights)",
    # The number of images that are kept depends on the data.
    "selected": f"c = Conv (x, weights) a = Compress <axis = 0> (c, keep) {RESIZE} y = Neg (b)",
}
INPUTS = "x.npy --value keep=1,0,1"


@pytest.fixture(autouse=True, params=BODIES)
def _model(_in_an_empty_folder, request):
    random = np.random.default_rng(0)
    weights = ", ".join(f"{x:.3f}" for x in random.normal(size=16))
    constants = f"float[4] scales = {{1, 1, 2, 2}}, float[2, 2, 2, 2] weights = {{{weights}}}"
    inputs = "float[3, 2, h, w] x, bool[3] keep"
    write_onnx("m.onnx", inputs, "float[n, c, i, j] y", BODIES[request.param], constants)
    np.save("x.npy", random.random((3, 2, 9, 11), np.float32))


def test_verify(monkeypatch):
    result = invoke(f"verify m.onnx {INPUTS}")
    assert (result.exit_code, result.stdout.count(": agrees\n")) == (0, 2), result.output
    miscompile(monkeypatch, "grow", lambda op: replace(op, cubic_a=-0.74))
    result = invoke(f"verify m.onnx {INPUTS}")
    assert (result.exit_code, result.stdout.count(": DIFFERS\n")) == (3, 2), result.output
    assert 'first to diverge: node "grow" (interpolate)' in result.stdout


def test_bench():
    found = json.loads(invoke(f"bench m.onnx {INPUTS} {QUICK} --json").stdout)
    assert [x["name"] for x in found["kernels"]] == ["grow"]
    assert (found["split"]["frameworks"], found["peer"]["verdict"]) == (["onnxruntime"], "agrees")
