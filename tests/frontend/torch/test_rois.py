"""torchvision's pools of regions of interest."""

from functools import partial

import pytest
import torch
from torch.export import Dim
from torchvision.ops import roi_align, roi_pool

import resample_ir as rir
from tests.frontend.torch.eager import assert_matches_eager, assert_runs_give, channels_last, noise
from tests.support.checks import runners

# Inside, across each edge, outside, smaller than a pixel, reversed, and with corners that round from a half.
BOXES = torch.tensor(
    [
        [0, 1.5, 2, 14, 11],
        [1, -6, -3, 9, 35],
        [1, 60, 70, 80, 90],
        [0, 5.2, 5.3, 5.4, 5.5],
        [1, 12, 14, 3, 2],
        [0, -1, 1, 13, 17],
    ]
)
POOLS = {
    "aligned": partial(roi_align, output_size=(3, 4), spatial_scale=0.5, aligned=True),
    "two_samples": partial(roi_align, output_size=3, spatial_scale=0.7, sampling_ratio=2),
    "max": partial(roi_pool, output_size=(3, 2), spatial_scale=0.5),
}


@pytest.mark.parametrize("name", POOLS)
def test_one_graph_pools_any_boxes(name):
    pool, x = POOLS[name], noise(2, 3, 10, 11)
    sizes = {1: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, {0: Dim.DYNAMIC}
    graph = rir.from_torch(lambda x, boxes: pool(x, boxes), (x, BOXES), sizes)
    assert len(rir.compile(graph, strict=True).kernels) == 1
    runs = runners(graph)
    for inputs in ((x, BOXES), (channels_last(noise(2, 20, 13, 7)), BOXES[:4]), (x, BOXES[:0])):
        assert_runs_give(runs, inputs, pool(*inputs), exact=name == "max")


@pytest.mark.parametrize("name", POOLS)
def test_the_image_gets_a_gradient_and_the_boxes_none(name):
    pool, x, boxes = POOLS[name], noise(2, 5, 10, 11).requires_grad_(), BOXES.clone().requires_grad_()
    cotangent = noise(*pool(x, boxes).shape, seed=1)
    (expected,) = torch.autograd.grad(pool(x, boxes), x, cotangent)
    graph = rir.from_torch(lambda x, boxes: pool(x, boxes), (x, boxes))
    for run in (rir.compile(graph), partial(rir.evaluate, graph)):
        by_image, by_boxes = torch.autograd.grad(run(x, boxes), (x, boxes), cotangent, allow_unused=True)
        torch.testing.assert_close(by_image, expected)
        assert by_boxes is None


def test_the_maximum_passes_over_nan_and_indexes_the_first_of_equals():
    x = noise(2, 3, 10, 11, dtype=torch.float64).round()
    x[0, 0, 2:4], x[1, 1] = torch.nan, -torch.inf
    assert_matches_eager(
        lambda *x: torch.ops.torchvision.roi_pool(*x, 0.5, 3, 2), x, BOXES.double(), exact=True
    )


def test_a_box_in_no_image_refuses_the_call():
    module = rir.compile(rir.from_torch(lambda x, boxes: roi_align(x, boxes, 2), (noise(2, 1, 4, 4), BOXES)))
    with pytest.raises(rir.ResampleError, match="out of range"):
        module(noise(2, 1, 4, 4), BOXES + 1)
