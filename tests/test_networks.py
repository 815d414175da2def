"""Other people's networks give PyTorch's answer."""

import pytest

import resample_ir as rir
from benchmarks.network_models import networks
from benchmarks.networks import disagreements
from benchmarks.runners import start_job

NETWORKS = networks(side=64)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_split_and_agrees(name):
    job = start_job(NETWORKS[name], threads=1)
    assert disagreements(job, rir.compile(job.graph)(*job.inputs)) == []
    hosted = " ".join(node.op.operator for node in job.graph.nodes if node.op.name == "extern")
    assert [word for word in ("conv", "upsample", "pool", "grid") if word in hosted] == ["conv"]
    with pytest.raises(rir.ResampleError, match=r"conv.* is not compiled"):
        rir.compile(job.graph, strict=True)
