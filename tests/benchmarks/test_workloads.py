"""Each workload and everyday job gets the right answer, from us and from its peers."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import cases, checks, runners, workloads
from benchmarks.everyday.contests import contest
from benchmarks.everyday.jobs import JOBS
from benchmarks.models import AffineWarp, Letterbox, MaxPool, Merge, Preprocess, Resize, Segment
from benchmarks.peers import PEERS
from benchmarks.race import run
from benchmarks.runners import start_job
from tests.benchmarks.harness import ONCE, planes
from tests.support.checks import runners as ways_to_run


def test_rules_name_real_workloads():
    assert set(checks.RULES) <= set(workloads.all_workloads())


@pytest.mark.parametrize("name", [*workloads.pipelines(), "max_pool_3x3", "max_pool_dilated"])
def test_a_workload_is_one_kernel_with_the_right_answer(name):
    torch.manual_seed(0)
    job = runners.Job(*workloads.all_workloads(-33)[name](), threads=1)
    runs = ways_to_run(job.graph)
    for runner, call in runs.items():
        verdict = checks.check(name, job, call(*job.inputs), torch_arithmetic=True)
        assert verdict, f"{runner}: {verdict}"
    assert len(runs["compiled"].kernels) == 1


def test_the_tolerance_of_a_warp_does_not_hide_a_small_shift():
    torch.manual_seed(0)
    job = runners.Job(*workloads.pipelines(-100)["flow_warp"](), threads=1)
    image, flow = job.inputs
    assert not checks.check("flow_warp", job, job.model(image, flow + 0.001), torch_arithmetic=True)


def photo():
    return workloads.random_bytes(1, 40, 62, 3)


# Small jobs like the workloads of these names, and the libraries that can do each one exactly.
LIBRARY_JOBS = {
    "bilinear_up2": (lambda: (Resize("bilinear", scale=2.0), (planes(),)), "opencv pillow cykooz openvino"),
    "bilinear_up2_nhwc": (cases.case("bilinear f32 nhwc 2x5x9x11 to 18x22").build, "opencv pillow cykooz"),
    "bilinear_corners_f16": (
        lambda: (Resize("bilinear", (41, 77), None, True), (planes().half(),)),
        "opencv",
    ),
    "bicubic_2x3": (lambda: (Resize("bicubic", scale=[2.0, 3.0]), (planes(),)), "opencv"),
    "antialias_down": (lambda: (Resize("bilinear", (7, 9), antialias=True), (planes(),)), "pillow cykooz"),
    "antialias_cubic_u8": (cases.case("bicubic_aa u8 nhwc 1x3x40x62 to 17x27").build, "pillow"),
    "trilinear_up2": (lambda: (Resize("trilinear", scale=2.0), (planes(1, 2, 4, 5, 6),)), "opencv"),
    "max_pool_3x3": (lambda: (MaxPool(3, 2, 1), (planes(),)), "opencv pillow"),
    "max_pool_dilated": (lambda: (MaxPool(3, 1, 1, 2, True), (planes(),)), "opencv"),
    "preprocess": (lambda: (Preprocess((16, 25), slice(2, 14), slice(6, 18)), (photo(),)), "pillow cykooz"),
    "letterbox": (lambda: (Letterbox((20, 31), 5), (photo(),)), "opencv pillow cykooz"),
    "segment_argmax": (lambda: (Segment((50, 70)), (planes(),)), "opencv pillow cykooz"),
    "fpn_merge": (lambda: (Merge(), (planes(), planes(1, 3, 40, 62))), "opencv pillow cykooz"),
    "affine_warp_2d": (
        lambda: (AffineWarp((25, 18)), (planes(2, 3, 20, 31), workloads.random_matrices(2, 2))),
        "opencv pillow",
    ),
    "flow_warp": (cases.case("flow_warp f32 nchw 2x3x20x31").build, "opencv"),
}


def share_an_image(first, second):
    """Reading an answer out of a library's containers copies it, so these are compared themselves."""
    if isinstance(first, list):
        return any(map(share_an_image, first, second))
    return first.data is second.data if isinstance(first, tuple) else first is second


@pytest.mark.parametrize(
    ("name", "peer"), [(name, peer) for name, (_, peers) in LIBRARY_JOBS.items() for peer in peers.split()]
)
def test_a_library_is_driven_to_the_right_answer_in_a_new_output(name, peer):
    if not PEERS[peer].installed:
        pytest.skip(f"{peer} is not installed")
    job = start_job(LIBRARY_JOBS[name][0], threads=2)
    ways = PEERS[peer].prepare(job)
    agreeing = [way for way in ways if checks.check(name, job, way.answer(), torch_arithmetic=False)]
    assert agreeing
    if name not in ("preprocess", "letterbox"):  # which are also done the usual way, in bytes
        assert agreeing == ways
    for way in agreeing:
        assert not np.shares_memory(way.answer(), way.answer())
        assert not share_an_image(way.call(), way.call())
    assert not sys.modules.get("openvino_telemetry")


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_an_everyday_job_has_the_right_answer_and_a_peer(job):
    """At an eighth of the size, or less."""

    def shrunk(lengths):
        return tuple(max(length // 16 * 2, min(length, 8)) for length in lengths)

    result = shrunk(job.result) if isinstance(job.result, tuple) else job.result
    small = replace(job, channels=min(job.channels, 32), source=shrunk(job.source), result=result)
    found = run(job.name, contest(small, 1, ["opencv", "pillow", "eager", "onnxruntime"]), ONCE)
    assert not found.excuses
    assert found.speedup


@pytest.mark.parametrize("name", workloads.all_workloads())
def test_pixels_multiplies_the_image_and_the_output(name):
    def elements(pixels):
        with torch.device("meta"):
            model, inputs = workloads.all_workloads(pixels=pixels)[name]()
            return np.array([inputs[0].numel(), model(*inputs).numel()])

    assert elements(10) / elements(1) == pytest.approx([10, 10], rel=0.04)
