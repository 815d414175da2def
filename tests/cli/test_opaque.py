"""The commands on ONNX models with values that only onnxruntime can hold."""

import numpy as np
import onnx
import pytest

from tests.cli.command import invoke
from tests.frontend.onnx.models import f32, noise, runtime, text_model

GROW = 'Resize <mode = "linear">'


def write(inputs, body):
    model = text_model(inputs, body, twice=f32(1, 1, 2, 2), zero=np.int64(0))
    onnx.save(model, "m.onnx")
    np.save("x.npy", noise(2, 2, 5, 6))
    return model


def test_unknown_ranks_and_sequences_run_and_verify():
    body = f"s = SplitToSequence (x)  a = SequenceAt (s, zero)  b = {GROW} (a, , twice)  y = Squeeze (b)"
    model = write("float[] x", body)
    assert invoke("run m.onnx x.npy -o y.npy").exit_code == 0
    np.testing.assert_allclose(np.load("y.npy"), runtime(model, {"x": np.load("x.npy")})[0], atol=1e-6)
    assert invoke("verify m.onnx x.npy").stdout.count(": agrees\n") == 2
    assert "cannot be random; give a file" in invoke("bench m.onnx").stderr


@pytest.mark.parametrize(
    "command", ["run m.onnx x.npy -o y.npy", "verify m.onnx x.npy", "bench m.onnx x.npy"]
)
def test_an_output_that_is_no_array_is_refused(command):
    write("float[2, 2, 5, 6] x", "y = SplitToSequence (x)")
    assert 'output "y" is not an array; call the model from Python' in invoke(command).stderr


def test_one_shape_serves_the_inputs_that_share_its_names():
    write("float[1, 2, h, w] x, float[1, 2, h, w] other", f"a = Add (x, other)  y = {GROW} (a, , twice)")
    assert "f32[1, 2, 10, 12]" in invoke("dump m.onnx --stage tile --shape x=1x2x5x6").stdout
    assert invoke("bench m.onnx --shape x=1x2x5x6 --seconds 0.01").exit_code == 0
