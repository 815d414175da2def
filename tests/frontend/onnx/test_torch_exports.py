"""What both of torch.onnx.export's exporters write for the benchmark workloads, against eager PyTorch."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from benchmarks.models import FlowWarp
from benchmarks.workloads import Function, all_workloads
from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare_argmax, tolerance
from tests.frontend.onnx.models import check_graph, noise, random_bytes
from tests.support.checks import op_names, runners

# Smaller inputs than the benchmarks use.
INPUTS = {
    "bilinear_up2": [noise(1, 4, 9, 11)],
    "bicubic_2x3": [noise(1, 3, 9, 11)],
    "nearest_1p7": [noise(1, 2, 23, 31)],
    "antialias_down": [noise(1, 1, 300, 500)],
    "trilinear_up2": [noise(1, 2, 3, 4, 5)],
    "preprocess": [random_bytes(1, 300, 500, 3)],
    "letterbox": [random_bytes(1, 45, 80, 3)],
    "fpn_merge": [noise(1, 4, 5, 6), noise(1, 4, 10, 12)],
}
ANTIALIASED = {"antialias_down", "preprocess"}  # the TorchScript exporter cannot write these


def exported(module, inputs, dynamo, **options):
    with warnings.catch_warnings(action="ignore"):
        arguments = module.eval(), tuple(map(torch.from_numpy, inputs))
        if dynamo:
            return rir.from_onnx(torch.onnx.export(*arguments, verbose=False, **options).model_proto)
        file = io.BytesIO()
        torch.onnx.export(*arguments, file, dynamo=False, **options)
    return rir.from_onnx(onnx.load_from_string(file.getvalue()))


def eager(module, inputs):
    return module(*map(torch.from_numpy, inputs)).numpy()


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [(name, dynamo) for name in INPUTS for dynamo in (True, False) if dynamo or name not in ANTIALIASED],
)
def test_workload(name, dynamo):
    (module, _), inputs = all_workloads()[name](), INPUTS[name]
    graph, expected = exported(module, inputs, dynamo), eager(module, inputs)
    assert op_names(graph).count("interpolate") == 1
    assert not {"symbolic", "concat", "require"} & set(op_names(graph))
    feeds = {value.name: x for value, x in zip(graph.inputs, inputs, strict=True)}
    # Bytes are rescaled on the way, so the result gives the range that errors are measured by.
    source = expected if inputs[0].dtype == np.uint8 else inputs[0]
    allowed = tolerance(DType.F32, source, other_coordinates=inputs[0].shape[1:])
    check_graph(graph, [(feeds, [expected])], 0 if name in ("nearest_1p7", "fpn_merge") else allowed)


@pytest.mark.parametrize("dynamo", [True, False])
def test_segment_argmax(dynamo):
    (module, _), logits = all_workloads()["segment_argmax"](), noise(1, 5, 9, 9)
    scores = eager(module.resize, [logits])
    for name, run in runners(exported(module, [logits], dynamo)).items():
        report = compare_argmax(
            run(logits), scores, 1, tolerance(DType.F32, logits, other_coordinates=(9, 9))
        )
        assert report, f"{name}: {report}"


def affine_warp(x, theta):
    return F.grid_sample(x, F.affine_grid(theta, x.shape, align_corners=False), align_corners=False)


WARPS = {
    "affine 2-D": (affine_warp, [noise(2, 3, 9, 21), np.eye(2, 3, dtype=np.float32) + noise(2, 2, 3) / 4]),
    "affine 3-D": (affine_warp, [noise(1, 1, 5, 6, 7), np.eye(3, 4, dtype=np.float32) + noise(1, 3, 4) / 4]),
    "flow": (FlowWarp(9, 21), [noise(1, 4, 9, 21), 3 * noise(1, 2, 9, 21)]),
}


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("name", WARPS)
def test_a_warp_is_one_kernel(name, dynamo):
    warp, inputs = WARPS[name]
    graph = exported(Function(warp), inputs, dynamo)
    feeds = {value.name: x for value, x in zip(graph.inputs, inputs, strict=True)}
    allowed = tolerance(DType.F32, inputs[0], other_coordinates=inputs[0].shape[2:])
    check_graph(graph, [(feeds, [eager(warp, inputs)])], allowed)
    assert len(rir.compile(graph).kernels) == 1


def pools(x):
    x = F.avg_pool2d(F.max_pool2d(x, 3, 1, 1, 2), 4, 3, 1, ceil_mode=True)
    return F.pixel_shuffle(x - F.adaptive_avg_pool2d(x, 1), 2)


@pytest.mark.parametrize("dynamo", [True, False])
def test_pools(dynamo):
    x = noise(2, 4, 8, 11)
    graph = exported(Function(pools), [x], dynamo, input_names=["x"])
    check_graph(graph, [({"x": x}, [eager(pools, [x])])], tolerance(DType.F32, x))


def halve_and_frame(x):
    small = F.interpolate(x, size=(x.shape[2] // 2, x.shape[3] // 2), mode="bilinear")
    return F.pad(small.flip(3), (1, 2, 0, 1), mode="replicate").flatten(2)


@pytest.mark.parametrize("dynamo", [True, False])
def test_dynamic_axes(dynamo):
    varying = {0: "n", 2: "h", 3: "w"}
    options = {"dynamic_shapes": ((varying,),)} if dynamo else {"dynamic_axes": {"x": varying}}
    graph = exported(Function(halve_and_frame), [noise(2, 3, 8, 10)], dynamo, input_names=["x"], **options)
    assert "symbolic" not in op_names(graph)
    calls = [({"x": x}, [eager(halve_and_frame, [x])]) for x in (noise(2, 3, 8, 10), noise(3, 3, 13, 7))]
    check_graph(graph, calls, tolerance(DType.F32, noise(3, 3, 13, 7), other_coordinates=(13, 10)))
