"""The transposed kernels: true adjoints, on both targets, whatever the thread count."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import resample_ir as rir
from benchmarks.gradients import float_workloads, problem_with
from benchmarks.runners import start_job
from resample_ir.ir.expr import Symbol
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Mul
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.tables.recipes import Combine, Edge, Filter
from resample_ir.ir.types import DType, TensorType
from tests.gpu.checks import checked_on_gpu
from tests.gpu.conftest import device, hardware, stand_in  # noqa: F401
from tests.support.graphs import as_tuple, assert_agrees, build, checked, noise, resize


@st.composite
def linear_maps(draw):
    """A function of the emitter and an image with two or three spatial axes."""
    axes, sizes = draw(st.sets(st.integers(1, 3), min_size=1).map(sorted)), st.integers(1, 24)
    match draw(st.sampled_from(["resize", "pool", "pad", "sample"])):
        case "resize":
            filter = draw(st.sampled_from(Filter))
            weighs = filter in (Filter.LINEAR, Filter.CUBIC, Filter.LANCZOS, Filter.BOX, Filter.HAMMING)
            rules = {"antialias": draw(st.booleans()), "edge": draw(st.sampled_from(Edge))} if weighs else {}
            lengths = {axis: draw(sizes) for axis in axes}
            return lambda emit, x: resize(emit, x, lengths, filter, **rules)
        case "pool":
            numbers = st.integers(1, 4)
            windows = tuple(Window(axis, draw(sizes), *(draw(numbers) for _ in range(4))) for axis in axes)
            pool = Pool(Combine.SUM, windows, draw(st.sampled_from([None, *Divisor])))
            return lambda emit, x: emit.add(pool, x)
        case "pad":
            pad = Pad(axes[-1], draw(sizes), draw(sizes), draw(st.sampled_from(Border)))
            return lambda emit, x: emit.slice(emit.add(pad, x), pad.axis, None, None, -2)
    filters = st.sampled_from([Filter.NEAREST, Filter.LINEAR, Filter.CUBIC][: 5 - len(axes)])
    sample = Sample(tuple(SampledAxis(axis, draw(filters), draw(st.sampled_from(Border))) for axis in axes))
    shape = [draw(sizes) if axis in axes else 1 for axis in range(4)]
    places = [np.random.default_rng(axis).uniform(-4, 16, shape) for axis in axes]
    return lambda emit, x: emit.add(sample, x, *map(emit.constant, places))


@settings(max_examples=40)
@given(linear_maps(), st.tuples(*[st.integers(1, 12)] * 4))
def test_the_gradient_of_a_linear_map_is_its_adjoint(function, shape):
    x = noise(*shape, dtype=np.float64)
    graph = build(function, x)
    image = rir.evaluate(graph, x)
    y = np.random.default_rng(1).uniform(-1, 1, image.shape)
    back = rir.compile(rir.vjp(graph))(x, y)
    assert np.vdot(x, back) == pytest.approx(np.vdot(image, y), abs=1e-10)


def sampled(filter):
    sample = Sample((SampledAxis(2, filter), SampledAxis(3, filter, Border.REFLECT)))

    def function(emit, x, at):
        at = emit.add(Mul(), at, emit.scalar(x.shape[3], at.dtype))
        return emit.add(sample, x, emit.slice(at, 1, 0, 1), emit.slice(at, 1, 1, 2))

    return function


def max_pooled(emit, x, at):
    windows = tuple(Window(axis, x.shape[axis] // 2, 3, 2, before=1) for axis in (2, 3))
    return emit.add(Pool(Combine.MAX, windows), x)


FORWARDS = {
    "shrink": lambda emit, x, at: resize(emit, x, {2: 5, 3: 7}),
    "grow": lambda emit, x, at: resize(emit, x, {2: 2 * x.shape[2], 3: 3 * x.shape[3]}, Filter.CUBIC),
    "max pool": max_pooled,
    "linear": sampled(Filter.LINEAR),
    "cubic": sampled(Filter.CUBIC),
}


def backward_case(name, *shape):
    x, at = noise(*shape), noise(shape[0], 2, *shape[2:])
    graph = build(FORWARDS[name], x, at)
    return rir.vjp(graph), [x, at, noise(*graph.outputs[0].shape)]


@pytest.mark.parametrize("name", FORWARDS)
def test_any_thread_count_gives_the_same_bits(name):
    graph, arrays = backward_case(name, 1, 6, 250, 203)
    modules = [rir.compile(graph, threads=threads) for threads in (1, 2, 5)]
    first, *others = (module(*arrays) for module in modules * 2)
    for results in others:
        assert_agrees(results, first, tolerance=0)
    assert name == "shrink" or "parallel = true" in modules[-1].dump("tile")


@pytest.mark.parametrize("name", FORWARDS)
def test_on_a_gpu_only_a_samples_image_takes_atomics(device, name):  # noqa: F811
    graph, arrays = backward_case(name, 2, 3, 10, 19)
    module = checked_on_gpu(device, graph, *arrays, tolerance=2e-4)  # the coordinates' gradient is near 100
    assert ("atom." in module.dump("ptx")) == (name in ("linear", "cubic"))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_a_wild_coordinate_adds_nothing_outside_the_image(bad):
    graph, (x, at, cotangent) = backward_case("linear", 1, 2, 9, 21)
    at[0, 0, 3, 4] = bad
    checked(graph, x, at, cotangent, tolerance=1e-4)


def test_an_overwritten_value_and_a_window_that_misses_get_nothing():
    x, places = np.float32([1, 2, 3]), np.int64([1, 0, 1])
    scattered = rir.vjp(build(lambda emit, x, y: emit.add(Scatter((2,)), x, y), x, places))
    assert rir.compile(scattered)(x, places, np.float32([10, 20])).tolist() == [0, 10, 20]
    pooled = rir.vjp(
        build(lambda emit, x: emit.add(Pool(Combine.MAX, (Window(0, 2, 2, 3, before=2),)), x), x)
    )
    assert rir.compile(pooled)(x, np.float32([10, 20])).tolist() == [0, 0, 20]


def test_lengths_that_broadcast_only_when_called():
    types = (TensorType(DType.F32, (Symbol(name),)) for name in "ab")
    module = rir.compile(rir.vjp(build(lambda emit, x, y: emit.add(Mul(), x, y), *types)))
    row = np.float32([1, 2, 3])
    assert [x.tolist() for x in module(row[1:2], row, row)] == [[14], [2, 4, 6]]
    assert [x.tolist() for x in module(row, row, row)] == [[1, 4, 9]] * 2


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
@pytest.mark.parametrize("name", ["grow", "linear"])
def test_half_types_accumulate_in_f32(dtype, name):
    def function(emit, x):
        if name == "grow":
            return resize(emit, x, {3: 4096}, Filter.NEAREST)
        at = emit.constant(np.zeros((1, 2, 1, 4096), np.float32))
        return emit.cast(FORWARDS[name](emit, emit.cast(x, DType.F32), at), dtype)

    x, ones = np.ones((1, 1, 1, 1), dtype.numpy), np.ones((1, 1, 1, 4096), dtype.numpy)
    (total,) = as_tuple(rir.compile(rir.vjp(build(function, x)))(x, ones))
    assert (total.dtype, float(total.item())) == (dtype.numpy, 4096)


@pytest.mark.parametrize("name", float_workloads())
def test_a_workloads_gradients_match_eager(name):
    threads = torch.get_num_threads()
    job = start_job(float_workloads()[name], threads)
    assert problem_with(job, rir.compile(job.graph)) is None


@pytest.mark.parametrize("run", [rir.compile, lambda graph: partial(rir.evaluate, graph)])
def test_a_length_of_1_that_broadcasts_to_0_gets_zeros(run):
    types = (TensorType(DType.F32, (Symbol(name), 2)) for name in "ab")
    backward = run(rir.vjp(build(lambda emit, x, y: emit.add(Mul(), x, y), *types)))
    one, empty = np.ones((1, 2), np.float32), np.ones((0, 2), np.float32)
    assert [x.tolist() for x in backward(one, empty, empty)] == [[[0, 0]], []]


@pytest.mark.parametrize("threads", [1, 9, 16, 64])
def test_a_scatter_resumes_from_its_tile_text_for_any_thread_count(threads):
    x, at = noise(2, 4, 5, 40, 40), noise(1, 1, 1, 40, 40)
    sample = Sample((SampledAxis(3, Filter.LINEAR), SampledAxis(4, Filter.LINEAR)))
    graph = rir.vjp(build(lambda emit, x: emit.add(sample, x, *[emit.constant(at * 20 + 20)] * 2), x))
    module = rir.compile(graph, threads=threads)
    assert_agrees(rir.compile(rir.parse(module.dump("tile")))(x, x), module(x, x), tolerance=0)
