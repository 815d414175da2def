"""ONNX's standard backend interface."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from resample_ir import onnx_backend
from tests.frontend.onnx.models import f32, i64, ramp, refusal, text_model

X = ramp(1, 1, 4)
POOL = text_model(
    "float[1, 1, w] x", "y, i = MaxPool <kernel_shape = [2], strides = [2]> (x)", outputs="y, i"
)


@pytest.mark.parametrize("inputs", [[X], (X,), {"x": X}, X], ids=["list", "tuple", "dict", "bare"])
def test_results_are_indexed_by_position_and_name(inputs):
    results = onnx_backend.prepare(POOL, "CPU", threads=1).run(inputs)
    assert len(results) == 2
    assert_array_equal(results[0], f32([[1, 3]]), strict=True)
    assert_array_equal(results["i"], i64([[1, 3]]), strict=True)


def test_one_result_comes_in_a_tuple_too():
    (y,) = onnx_backend.run_model(text_model("float[2] x", "y = Neg (x)"), [f32(1, -2)], rtol=1e-3)
    assert_array_equal(y, f32(-1, 2), strict=True)


def test_run_node_skips_the_inputs_without_a_name():
    (y,) = onnx_backend.run_node(helper.make_node("Resize", ["x", "", "s"], ["y"]), [X, f32(1, 1, 2)])
    assert_array_equal(y, np.repeat(X, 2, -1), strict=True)


def test_run_node_takes_an_opset():
    node = helper.make_node("Upsample", ["x"], ["y"], scales=[1.0, 1.0, 2.0])
    assert_array_equal(onnx_backend.run_node(node, {"x": X}, opset_version=7).y, np.repeat(X, 2, -1))
    assert "ONNX removed it" in refusal(onnx_backend.run_node, node, [X])


def test_what_it_cannot_run_is_refused():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
    assert onnx_backend.is_compatible(POOL)
    assert not onnx_backend.is_compatible(text_model("float[2] x", "y = Conv (x, x)"))
    assert "device 'CUDA' is not supported" in refusal(onnx_backend.prepare, POOL, "CUDA")
    assert 'there is no option "fast"' in refusal(onnx_backend.prepare, POOL, fast=True)
    assert "takes 1 inputs, but 2" in refusal(onnx_backend.run_node, POOL.graph.node[0], [X, X])


@pytest.mark.parametrize(("version", "cause"), [("3", "must be a whole number"), (2**70, "is unknown")])
def test_run_node_refuses_what_is_no_opset(version, cause):
    node = helper.make_node("Neg", ["x"], ["y"])
    assert cause in refusal(onnx_backend.run_node, node, [ramp(2)], opset_version=version)
