"""How many launches a call makes, and how many blocks each has."""

import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.ir.graph import Op
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.ops.adjoints import Splat, Spread
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.sample import Gather, Sample, SampleBins, SampledAxis, Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take, TakenAxis
from resample_ir.ir.tables.recipes import Axis, Combine, Coord, Filter, FixedPoint
from resample_ir.ir.types import DType, Tensor, TensorType
from tests.gpu.checks import checked_on_gpu
from tests.gpu.graphs import ADD, TWO_KERNELS, X, cuda
from tests.runtime.graphs import ANY_SIZE
from tests.support.graphs import assert_agrees, build, noise, resize

SHAPE = (1, 3, 1080, 1920)
LINEAR = Sample((SampledAxis(2, Filter.LINEAR), SampledAxis(3, Filter.LINEAR)))
ENLARGING = Interpolate(
    Filter.LINEAR, axes=tuple(Axis(n, SHAPE[n], SHAPE[n] // 2, Coord.HALF_PIXEL) for n in (2, 3))
)


def pooled(combine, size, divisor=None):
    return lambda e, x: e.add(Pool(combine, (Window(2, size), Window(3, size)), divisor), x)


def bins(e, x):
    corner = e.expand(e.slice(e.slice(e.slice(x, 1, 0, 1), 2, 0, 7), 3, 0, 7), (7000, 1, 7, 7))
    return e.add(SampleBins(Combine.SUM), x, *[corner] * 7)


def shrunk_bytes(size):
    rules = {"antialias": True, "fixed_point": FixedPoint.INT32}
    return lambda e, x: resize(e, e.cast(x, DType.U8), {3: size, 2: size}, **rules)


OVER_A_PHOTO = {
    **{
        f"{op.name} of axis {axis}": lambda e, x, op=op, axis=axis: e.add(op(axis), x)
        for op in (
            reductions.ReduceSum,
            reductions.ReduceMax,
            reductions.ReduceMin,
            reductions.ArgMax,
            reductions.ArgMin,
        )
        for axis in (1, 2, 3)
    },
    **{f"{x} pool to {n}": pooled(x, n) for x in (Combine.MAX, Combine.ARGMAX) for n in (1, 7)},
    **{f"average pool to {n}": pooled(Combine.SUM, n, Divisor.INSIDE) for n in (1, 2, 100)},
    **{f"shrink to {n}": lambda e, x, n=n: resize(e, x, {2: n, 3: n}, antialias=True) for n in (3, 32, 224)},
    **{f"bytes to {n}": shrunk_bytes(n) for n in (16, 224)},
    "softmax of everything": lambda e, x: e.softmax(e.reshape(x, (math.prod(SHAPE),)), 0),
    "negation": lambda e, x: e.add(pointwise.Neg(), x),
    "blur": lambda e, x: e.add(Blur((BlurredAxis(3, Tensor.of(np.ones(900)), stride=900),)), x),
    "take": lambda e, x: e.add(Take((TakenAxis(3, Tensor.of(np.arange(1920)[::-1] // 2 * 2)),)), x),
    "spread": lambda e, x: e.add(Spread(ENLARGING, (1, 3, 2, 2)), x),
    "sample": lambda e, x: e.add(LINEAR, x, x, x),
    "gather": lambda e, x: e.add(Gather((3,)), x, e.cast(x, DType.I64)),
    "splat": lambda e, x: e.add(Splat(LINEAR, SHAPE), x, x, x),
    "bins": bins,
}


def schedules(graph):
    text = cuda(graph, arch="sm_90").dump("tile")
    kernels = (node for node in rir.parse(text).nodes if node.op.name == "kernel")
    assert re.search(r"blocks = \d+,\s+threads = 256", text)
    return [schedule for node in kernels for schedule in node.op.schedules]


@pytest.mark.parametrize("name", OVER_A_PHOTO)
def test_a_large_launch_has_a_block_for_each_multiprocessor(name):
    graph = build(OVER_A_PHOTO[name], TensorType(DType.F32, SHAPE))
    assert min(schedule.blocks for schedule in schedules(graph)) >= 132


def test_those_are_all_the_ops_with_a_skeleton_of_their_own():
    graphs = (build(function, TensorType(DType.F32, SHAPE)) for function in OVER_A_PHOTO.values())
    with_skeletons = {
        op
        for op in Op.registry.values()
        if issubclass(op, Separable | Sampler | reductions.Reduction | Splat | Scatter)
    }
    # A scatter's order is part of its meaning, but for a max pool's gradient, which is tested below.
    assert with_skeletons - {type(node.op) for graph in graphs for node in graph.nodes} == {Scatter}


def test_stated_blocks_must_be_the_schedules():
    text = cuda(TWO_KERNELS, arch="sm_90").dump("tile").replace("blocks = ", "blocks = 9")
    with pytest.raises(rir.ResampleError, match=r"it has \d blocks of 256 threads"):
        cuda(rir.parse(text), arch="sm_90").dump("ptx")


POOLS = {
    "overlapping": lambda x: F.max_pool2d(x, 3, 2, 1),
    "dilated, with gaps": lambda x: F.max_pool2d(x, 2, 4, 1, dilation=2, ceil_mode=True),
    "wide": lambda x: F.max_pool2d(x, 9, 1, 4),
    "adaptive": lambda x: F.adaptive_max_pool2d(x, (5, 4)),
    "volume": lambda x: F.max_pool3d(x, 2, 1),
}


@pytest.mark.parametrize("name", POOLS)
def test_a_max_pools_gradient_is_a_gather(device, name):
    x = torch.from_numpy(noise(2, 3, 19, 24).round(1)).requires_grad_()
    pooled = POOLS[name](x)
    cotangent = noise(*pooled.shape)
    (expected,) = torch.autograd.grad(pooled, x, torch.from_numpy(cotangent))
    backward = rir.vjp(rir.from_torch(POOLS[name], x.detach()))
    module = checked_on_gpu(device, backward, x.detach().numpy(), cotangent)
    assert_agrees(module(x.detach().numpy(), cotangent), expected.numpy())
    assert "atom" not in module.dump("ptx")


def test_a_large_max_pools_gradient_fills_the_card():
    windows = tuple(Window(axis, 56, taps=3, stride=2, before=1) for axis in (2, 3))
    forward = build(
        lambda e, x: e.add(Pool(Combine.MAX, windows), x), TensorType(DType.F32, (4, 64, 112, 112))
    )
    assert min(schedule.blocks for schedule in schedules(rir.vjp(forward))) >= 132


def test_a_sum_that_spans_blocks_has_the_same_bits_in_every_run(arrays):
    x = noise(2, 300, 500)
    graph = build(lambda e, x: e.add(Pool(Combine.SUM, (Window(1, 1), Window(2, 1)), Divisor.INSIDE), x), x)
    assert all(schedule.parts for schedule in schedules(graph))
    module, on_device = cuda(graph), arrays.put(x)
    first, *others = (arrays.get(module(on_device)) for _ in range(3))
    assert_agrees(first, x.mean((1, 2), np.float64, keepdims=True).astype(np.float32), 1e-9)
    assert all(other.tobytes() == first.tobytes() for other in others)


def test_a_padded_result_is_one_launch(arrays, calls):
    def framed(e, x):
        x = resize(e, x, {1: 30, 2: 52})
        return e.add(Pad(2, 3, 5, Border.CONSTANT, 7), e.add(Pad(1, 2, 4, Border.CONSTANT, 7), x))

    module, x = cuda(graph := build(framed, X)), arrays.put(X)
    assert len(schedules(graph)) == 5
    assert_agrees(arrays.get(module(x)), rir.evaluate(graph, X))
    assert calls(lambda: module(x)).count("cuLaunchKernel") == 1


def test_map_is_one_launch_for_images_of_any_sizes(arrays, calls):
    images = [noise(*shape) for shape in ((2, 9, 20), (1, 40, 33), (3, 5, 7), (0, 4, 4), (6, 64, 64))]
    module, on_device = (
        cuda(ANY_SIZE),
        [arrays.put(x) if x.size else arrays.put(X)[:0, :4, :4] for x in images],
    )
    results = module.map(on_device)
    assert [tuple(x.shape) for x in results] == [(n, 2 * h, 2 * w) for n, h, w in (x.shape for x in images)]
    for image, on_its_own, result in zip(images, on_device, results, strict=True):
        if image.size:
            assert_agrees(arrays.get(result), rir.evaluate(ANY_SIZE, image))
            assert np.array_equal(arrays.get(result), arrays.get(module(on_its_own)))
    made = calls(lambda: module.map(on_device[::-1]))
    assert (made.count("cuLaunchKernel"), made.count("cuMemcpyHtoDAsync")) == (1, 1)
    assert calls(lambda: module.map([X, *on_device])).count("cuLaunchKernel") == 2
    assert "cuModuleLoadDataEx" not in calls(lambda: module.map(on_device[1:3]))


def test_map_fills_a_batch_through_several_kernels(tensors, calls):
    module, images = cuda(TWO_KERNELS), [X, -X, 2 * X]
    out, expected = (
        tensors.put(np.zeros((3, 2, 9, 12), np.float32)),
        [rir.evaluate(TWO_KERNELS, x) for x in images],
    )
    assert calls(lambda: module.map(list(map(tensors.put, images)), out=out)).count("cuLaunchKernel") == 2
    assert_agrees(tensors.get(out), np.stack(expected))
    assert_agrees(module.map(images), expected)
    with pytest.raises(rir.ResampleError, match=r'item 1: input "x": .*f32\[9, 20\]'):
        module.map([X, X[0]])
    block = tensors.put(np.zeros((2, 2, 9, 20), np.float32))
    with pytest.raises(rir.ResampleError, match="item 0: out: the array overlaps an input"):
        cuda(ADD).map([block[1], block[0]], [X, X], out=block)


def test_deterministic_mode_refuses_atomic_additions(tensors):
    x = noise(1, 1, 5, 6)
    module = cuda(build(lambda e, x: e.add(Splat(LINEAR, x.shape), x, x, x), x))
    module(on_device := tensors.put(x))
    try:
        torch.use_deterministic_algorithms(True)
        with pytest.raises(rir.ResampleError, match="does not have a deterministic implementation"):
            module(on_device)
        cuda(TWO_KERNELS)(tensors.put(X))
        torch.use_deterministic_algorithms(True, warn_only=True)
        with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
            module(on_device)
    finally:
        torch.use_deterministic_algorithms(False)
