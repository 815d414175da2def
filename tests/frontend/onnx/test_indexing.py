"""Gathers and scatters, as exporters and people write them."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from benchmarks.workloads import Function
from tests.frontend.onnx.models import check_model, parsed_model, runtime
from tests.frontend.torch.eager import assert_runs_give, noise
from tests.support.checks import runners

X = noise(2, 3, 11, 14).numpy()


def parsed(text):
    return parsed_model(f"model {text}", {"": 18})


def assert_matches_onnxruntime(model, **feeds):
    rir.compile(check_model(model, runtime, feeds), strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("mode", "spelling"), [("nearest-exact", "GatherND"), ("area", "Gather")])
def test_the_exporters_index_arithmetic_becomes_tap_tables(mode, spelling, tmp_path):
    model, x = Function(lambda x: F.interpolate(x, (7, 9), mode=mode)).eval(), torch.from_numpy(X)
    torch.onnx.export(model, (x,), tmp_path / "m.onnx", dynamo=True)
    assert spelling in {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    graph = rir.load(tmp_path / "m.onnx")
    assert_runs_give(runners(graph), [x], model(x))
    fused = rir.compile(graph, strict=True).dump("fuse")
    assert "take %" in fused
    assert "gather %" not in fused


@pytest.mark.parametrize("order", ["int64[5] order = {0, 1, 3, 2, 4}", "int64[1, 5] order = {1, 0, 4, 2, 3}"])
def test_a_gather_of_many_sizes_is_a_shape(order):
    model = parsed(f"""(float[n, c, d, h, w] x) => (float[?, ?, ?, ?, ?] y)
        <{order}, int64[1] flat = {{5}}> {{
        sizes = Shape(x)
        taken = Gather(sizes, order)
        shape = Reshape(taken, flat)
        y = Reshape(x, shape)
    }}""")
    assert_matches_onnxruntime(model, x=X.reshape(2, 3, 11, 2, 7))


def test_an_initializer_that_is_an_index_is_never_replaced_in_vain():
    def model(count):
        return parsed(f"""(float[2, 3, 11, 14] x, int64[{count}] at) => (float[2, 3, 11, {count}] y)
            <int64[{count}] at = {{{", ".join(["3"] * count)}}}> {{ y = Gather<axis = 3>(x, at) }}""")

    assert_matches_onnxruntime(model(6), x=X, at=np.array([0, -1, 5, 5, 2, 9]))
    assert_matches_onnxruntime(model(2), x=X)
    with pytest.raises(rir.ResampleError, match='"at"'):
        rir.compile(rir.from_onnx(model(2)))(x=X, at=np.array([0, 1]))


@pytest.mark.parametrize("positions", ["", "5, 0, -1, 3, 3, 2", "1, 3, 5, 7, 9", "2, 2, 2, 2, 2"])
def test_constant_positions_at_any_size(positions):
    at = f"int64[{len(positions.split())}] at = {{{positions}}}"
    model = parsed(
        f"(float[n, c, h, w] x) => (float[n, c, ?, w] y) <{at}> {{ y = Gather<axis = -2>(x, at) }}"
    )
    assert_matches_onnxruntime(model, x=X)
