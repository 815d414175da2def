"""Every op on every type that it takes, against the interpreter."""

import itertools
from random import Random

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops import pointwise
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.sample import Sample, SampleBins, SampledAxis
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.tables.recipes import Combine, Filter, FixedPoint
from resample_ir.ir.types import DType
from tests.backends.pointwise_cases import REDUCTIONS, awkward, exact_ops_and_casts
from tests.gpu.assembler import assert_assembles
from tests.gpu.checks import checked_on_gpu
from tests.passes.schedule_cases import sampled, with_holes
from tests.support.graphs import CHAIN_TOLERANCE, build, noise, resize
from tests.support.random_graphs import RandomGraph, random_values

FLOATS = [dtype for dtype in DType if dtype.is_float]
# For values within [-1, 1]: a step of the type, where a sum in f32 may land on either side of a half.
TOLERANCES = {DType.F32: 4e-6, DType.F64: 1e-14, DType.F16: 2**-10, DType.BF16: 2**-7}

each_dtype = pytest.mark.parametrize("dtype", DType)


def values(dtype, *shape):
    return random_values(Random(0), dtype, shape)


@each_dtype
def test_exact_ops_and_casts(device, dtype):
    pairs = np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype.numpy)
    x, y = np.resize(pairs, (2**17, 2)).T.copy()  # enough for each thread to take a vector
    checked_on_gpu(device, graph := build(exact_ops_and_casts, x, y), x, y, tolerance=0)
    if device:
        assert_assembles(graph, [x, y], "sm_80")  # which has fewer instructions for the 16-bit types


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_that_are_emitted_as_arithmetic(device, dtype):
    def functions(emit, x):
        results = [emit.add(op(), x) for op in (pointwise.Exp, pointwise.Sigmoid, pointwise.Log)]
        results += [emit.add(op(), x) for op in (pointwise.Sin, pointwise.Cos, pointwise.Tanh)]
        return [*results, emit.add(pointwise.Pow(), x, x)]

    x = np.concatenate([np.linspace(-0.5, 0.69, 300), [0, np.nan, -np.inf]]).astype(dtype.numpy)
    checked_on_gpu(device, build(functions, x), x, tolerance=8 * TOLERANCES[dtype])


@each_dtype
@pytest.mark.parametrize("length", [3, 21, 5000])
def test_reductions(device, dtype, length):
    # Few distinct values make ties, and floats that add without rounding.
    choices = np.array([-np.inf, np.inf, np.nan, *[-2, 0, 1.5] * 9]) if dtype.is_float else awkward(dtype)
    x = np.random.default_rng(0).choice(choices, (length, 37 if length < 100 else 2)).astype(dtype.numpy)
    ops = [op for op in REDUCTIONS if dtype is not DType.BOOL or op.name != "reduce_sum"]
    checked_on_gpu(device, build(lambda emit, x: [emit.add(op(0), x) for op in ops], x), x, tolerance=0)


@each_dtype
def test_picking_pixels(device, dtype):
    windows = (Window(1, 4, taps=3, stride=2, before=1), Window(2, 8, taps=2, stride=2, dilation=2))

    def function(emit, x):
        nearest = sampled(Filter.NEAREST, Border.REFLECT)(emit, x)
        pools = [emit.add(Pool(combine, windows), x) for combine in (Combine.MAX, Combine.ARGMAX)]
        return [resize(emit, x, {1: 11, 2: 32}, Filter.NEAREST), nearest, *pools]

    x = values(dtype, 3, 8, 17)
    checked_on_gpu(device, build(function, x), x, tolerance=0)


@pytest.mark.parametrize("dtype", [*FLOATS, DType.U8])
@pytest.mark.parametrize("filter", [Filter.LINEAR, Filter.CUBIC, Filter.LANCZOS])
def test_filters(device, dtype, filter):
    rules = {} if dtype.is_float else {"fixed_point": FixedPoint.INT32}

    def function(emit, x):
        sizes = [{1: 40, 2: 64}, {2: 9, 1: 5}, {1: 7}]
        return [resize(emit, x, size, filter, antialias=True, **rules) for size in sizes]

    x = values(dtype, 2, 23, 45)
    checked_on_gpu(device, build(function, x), x, tolerance=2 * TOLERANCES.get(dtype, 0))


@pytest.mark.parametrize("dtype", FLOATS)
def test_averages(device, dtype):
    x = values(dtype, 2, 23, 45)
    pools = [Pool(Combine.SUM, (Window(1, n), Window(2, n)), Divisor.INSIDE) for n in (1, 4, 17)]
    graph = build(lambda emit, x: [emit.add(pool, x) for pool in pools], x)
    checked_on_gpu(device, graph, x, tolerance=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("filter", [Filter.LINEAR, Filter.CUBIC])
def test_sampling_at_wild_coordinates(device, dtype, filter):
    x = with_holes(noise(3, 5, 7, dtype=dtype))
    graph = build(lambda emit, x: [sampled(filter, border, dtype)(emit, x) for border in Border], x)
    checked_on_gpu(device, graph, x)


@pytest.mark.parametrize("filter", [Filter.LINEAR, Filter.CUBIC])
def test_sampling_a_volume(device, filter):
    x, grid = noise(3, 5, 6, 7), 4 * noise(3, 1, 4, 5, 8) + 3
    op = Sample(tuple(SampledAxis(axis, filter) for axis in (1, 2, 3)))
    checked_on_gpu(device, build(lambda emit, *operands: emit.add(op, *operands), x, *grid), x, *grid)


@pytest.mark.parametrize("combine", [Combine.SUM, Combine.MAX])
def test_bins(device, combine):
    x, starts = noise(2, 3, 9, 11), 5 * noise(2, 4, 1, 3, 4) + 4
    batch, step, count = (np.float32(v).reshape(-1, 1, 1, 1) for v in ([0, 1, 1, 0], 0.4, [1, 2, 3, 2]))

    def function(emit, x):
        operands = map(emit.constant, (batch, starts[0], step, count, starts[1], step, count))
        return emit.add(SampleBins(combine), x, *operands)

    checked_on_gpu(device, build(function, x), x)


@each_dtype
def test_the_last_value_scattered_to_a_position_stays(device, dtype):
    x, positions = values(dtype, 2, 3, 5, 9), noise(2, 3, 5, 9, dtype=np.int64) % 24
    graph = build(lambda emit, x, y: emit.add(Scatter((2, 3, 4, 6), batch_axes=2), x, y), x, positions)
    checked_on_gpu(device, graph, x, positions, tolerance=0)


def test_an_index_out_of_range_refuses_only_that_call(device):
    x = np.arange(37) % 10
    graph = build(lambda emit, x: emit.add(pointwise.Bounded(), x, emit.scalar(10, x.dtype)), x)
    module = checked_on_gpu(device, graph, x)
    with pytest.raises(rir.ResampleError, match="an index is out of range"):
        module(np.where(np.arange(37) == 35, 10, x))
    assert module(x).tolist() == x.tolist()


@pytest.mark.parametrize("exact", [True, False], ids=["exact", "filtered"])
@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(device, exact, seed):
    case = RandomGraph(Random(seed), exact)
    checked_on_gpu(device, case.graph, *case.arrays, tolerance=0 if exact else CHAIN_TOLERANCE)
