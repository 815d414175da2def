"""Other people's networks give PyTorch's answer, imported directly and through ONNX."""

import warnings
from dataclasses import replace

import onnx
import pytest
import torch
from torch.export import Dim

import resample_ir as rir
from benchmarks.network_models import networks
from benchmarks.network_zoo import zoo
from benchmarks.networks import departures, disagreements, rivals_in
from benchmarks.runners import start_job
from resample_ir.api import graphs as api
from tests.frontend.onnx.models import runtime

NETWORKS = networks(side=64)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_split_and_agrees(name):
    job = start_job(NETWORKS[name], threads=1)
    assert disagreements(job, rir.compile(job.graph)(*job.inputs)) == []
    hosted = " ".join(node.op.operator for node in job.graph.nodes if node.op.name == "extern")
    assert [word for word in ("conv", "upsample", "pool", "grid") if word in hosted] == ["conv"]
    with pytest.raises(rir.ResampleError, match=r"conv.* is not compiled"):
        rir.compile(job.graph, strict=True)


def exported(job, path, dynamo, dynamic):
    names, options = [f"x{number}" for number in range(len(job.inputs))], {}
    if dynamic and dynamo:
        options["dynamic_shapes"] = tuple({2: Dim.AUTO, 3: Dim.AUTO} for _ in names)
    elif dynamic:
        options["dynamic_axes"] = {name: {0: "n", 2: f"{name}_h", 3: f"{name}_w"} for name in names}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            job.model,
            job.inputs,
            path,
            input_names=names,
            opset_version=20,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return names


# The dynamo exporter takes seconds for each model, so the two share out the cases.
@pytest.mark.parametrize(
    ("name", "dynamo", "dynamic"),
    [
        *(
            (name, False, dynamic)
            for name in ("monai_unet", "segformer", "fpn", "sppf")
            for dynamic in (False, True)
        ),
        ("spatial_transformer", False, False),
        ("spatial_transformer", False, True),
        ("spatial_transformer", True, False),
        ("fpn", True, True),
        ("sppf", True, False),
    ],
)
def test_an_exported_network_is_split_and_agrees(name, dynamo, dynamic, tmp_path):
    # The TorchScript exporter takes an adaptive pool only if its windows are all alike.
    job = start_job(networks(side=60 if name == "spatial_transformer" else 64)[name], threads=1)
    if name == "spatial_transformer" and dynamic:  # neither exporter has an adaptive pool of any size but 1
        job.model.locate[5], job.model.locate[7] = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Linear(10, 32)
    names = exported(job, path := tmp_path / "model.onnx", dynamo, dynamic)
    module = rir.compile(rir.load(path), threads=1)
    odd = name != "monai_unet"  # whose trace has lost the padding that odd sizes need
    larger = tuple(torch.randn(*x.shape[:2], x.shape[2] * 3 // 2 + odd, x.shape[3] * 2) for x in job.inputs)
    for case in [job, replace(job, inputs=larger)][: 1 + dynamic]:
        assert disagreements(case, module(*case.arrays)) == []
        assert disagreements(case, runtime(onnx.load(path), dict(zip(names, case.arrays, strict=True)))) == []
    hosted = " ".join(node.op.operator for node in module.graph.nodes if node.op.name == "extern")
    assert [word for word in ("Conv", "Resize", "Pool", "Grid") if word in hosted] == ["Conv"]
    with pytest.raises(rir.ResampleError, match=r"Conv.* is not compiled"):
        rir.compile(module.graph, strict=True)


@pytest.mark.parametrize("framework", ["torch.compile", "onnxruntime"])
@pytest.mark.parametrize("name", ["resnet_fpn", "lraspp", "lraspp_int8", "mask_rcnn"])
@pytest.mark.filterwarnings("error:PyTorch runs this graph")
@torch.no_grad()
def test_torchvisions_networks_agree_with_their_framework(name, framework, request, monkeypatch):
    is_int8, modules, compile = name.endswith("_int8"), [], api.compile
    if is_int8:  # a rounding in the middle of a quantized network would grow on its way out
        request.getfixturevalue("real_borders")
    monkeypatch.setattr(api, "compile", lambda *x, **y: modules.append(compile(*x, **y)) or modules[-1])
    rivals = rivals_in(framework, name, zoo(side=128 if is_int8 else 64, is_tiny=True)[name], threads=1)
    assert departures(name, rivals) == []
    assert all(len(result) for result in rivals.theirs())  # a detector has found something
    if (framework, is_int8) != ("torch.compile", True):  # Dynamo leaves quantized tensors to PyTorch
        summaries = " ".join([rivals.summary, *(module.dump("import") for module in modules)])
        assert "interpolate" in summaries
        assert ("sample_bins" in summaries) == (name == "mask_rcnn")
