"""Other people's models give their framework's answer, from PyTorch and from exported ONNX."""

from functools import cache

import onnx
import pytest

import resample_ir as rir
from benchmarks.network_models import native_models, split_models
from benchmarks.networks import disagreements
from benchmarks.runners import start_job

NATIVE, SPLIT = native_models(side=64), split_models(side=64)
RESAMPLING = ("upsample", "pool", "grid", "resize")

each_route = pytest.mark.parametrize("route", ["torch", "onnx"])


@cache
def job_of(name):
    return start_job((NATIVE | SPLIT)[name], threads=1)


def imported(name, route):
    job = job_of(name)
    return job, job.graph if route == "torch" else rir.from_onnx(onnx.load_from_string(job.onnx_model))


@each_route
@pytest.mark.parametrize("name", NATIVE)
def test_a_model_that_compiles_whole(name, route):
    job, graph = imported(name, route)
    assert disagreements(job, rir.compile(graph, strict=True)(*job.inputs)) == []


@each_route
@pytest.mark.parametrize("name", SPLIT)
def test_a_model_that_is_split(name, route):
    job, graph = imported(name, route)
    module = rir.compile(graph)
    assert disagreements(job, module(*job.inputs)) == []
    hosted = [node.op.operator.lower() for node in graph.nodes if node.op.name == "extern"]
    assert any("conv" in operator for operator in hosted)
    assert [operator for operator in hosted if any(word in operator for word in RESAMPLING)] == []
    with pytest.raises(rir.ResampleError, match=r"(?i)conv.* is not compiled"):
        rir.compile(graph, strict=True)
