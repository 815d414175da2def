"""Every pointwise op, cast and reduction in machine code, on each type's awkward values."""

import itertools

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType
from tests.backends.pointwise_cases import INEXACT, REDUCTIONS, awkward, exact_ops_and_casts
from tests.support.graphs import ARCHITECTURES, assert_agrees, build, checked

each_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)
each_dtype = pytest.mark.parametrize("dtype", DType)


@each_architecture
@each_dtype
def test_exact_ops_and_casts(arch, dtype):
    x, y = np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype.numpy).T.copy()
    checked(build(exact_ops_and_casts, x, y), x, y, tolerance=0, arch=arch)


@each_architecture
@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
def test_half_types_convert_like_numpy(arch, dtype):
    every_value = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    with np.errstate(all="ignore"):
        wide = every_value.astype(np.float32)
        halfway = ((wide[:-1].astype(np.float64) + wide[1:]) / 2).astype(np.float32)
        between = np.concatenate([wide, halfway, np.nextafter(halfway, 0), np.nextafter(halfway, np.inf)])
        narrow = between.astype(dtype.numpy)
    graph = build(lambda emit, x, y: [emit.cast(x, DType.F32), emit.cast(y, dtype)], every_value, between)
    assert_agrees(rir.compile(graph, arch=arch)(every_value, between), (wide, narrow), 0)


@each_architecture
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_sigmoid_are_good_to_a_few_last_places(arch, dtype):
    limit = 1.2 * np.log(np.finfo(dtype).max)
    x = np.concatenate([np.linspace(-limit, limit, 100_001), awkward(DType.of(dtype))]).astype(dtype)
    exp, sigmoid = rir.compile(build(lambda emit, x: [emit.add(op(), x) for op in INEXACT], x), arch=arch)(x)
    bounds = {"rtol": 2 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        np.testing.assert_allclose(exp, np.exp(wide).astype(dtype), **bounds)
        np.testing.assert_allclose(sigmoid, (1 / (1 + np.exp(-wide))).astype(dtype), **bounds)


@each_architecture
@pytest.mark.parametrize(("dtype", "power_error"), [(np.float32, 1.2e-7), (np.float64, 1e-12)])
def test_log_and_pow(arch, dtype, power_error):
    info, special = np.finfo(dtype), awkward(DType.of(dtype))
    sweep = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 500)
    bases = np.concatenate([sweep, np.linspace(0.5, 2, 500), special]).astype(dtype)
    x, p = np.array(list(itertools.product(bases, [*special, 2, 3, -3, 1 / 3])), dtype).T.copy()
    graph = build(lambda emit, x, y: [emit.add(pointwise.Log(), x), emit.add(pointwise.Pow(), x, y)], x, p)
    log, power = rir.compile(graph, arch=arch)(x, p)
    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        np.testing.assert_allclose(log, np.log(wide).astype(dtype), rtol=2 * info.eps)
        np.testing.assert_allclose(
            power, (x.astype(np.float64) ** p).astype(dtype), rtol=power_error, atol=info.tiny
        )


@each_architecture
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sin_cos_and_tanh_at_any_size(arch, dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 5000), np.linspace(0, 20, 20_001)])
    x = np.concatenate([sizes, -sizes, awkward(DType.of(dtype))]).astype(dtype)
    ops = (pointwise.Sin, pointwise.Cos, pointwise.Tanh)
    sin, cos, tanh = rir.compile(build(lambda emit, x: [emit.add(op(), x) for op in ops], x), arch=arch)(x)
    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        bounds = {"rtol": 2 * np.finfo(dtype).eps, "atol": 2e-15}
        np.testing.assert_allclose(sin, np.sin(wide).astype(dtype), **bounds)
        np.testing.assert_allclose(cos, np.cos(wide).astype(dtype), **bounds)
        np.testing.assert_allclose(tanh, np.tanh(wide).astype(dtype), **bounds)
    tiny = np.abs(x) < 1e-9
    assert sin[tiny].tobytes() == tanh[tiny].tobytes() == x[tiny].tobytes()


@pytest.mark.parametrize("bad", [-1, 10, 2**40])
def test_an_index_out_of_range_refuses_only_that_call(bad):
    x = np.arange(37) % 10
    module = rir.compile(build(lambda emit, x: emit.add(pointwise.Bounded(), x, emit.scalar(10, x.dtype)), x))
    with pytest.raises(rir.ResampleError, match="an index is out of range"):
        module(np.where(np.arange(37) == 35, bad, x))
    assert module(x).tolist() == x.tolist()


@each_dtype
@pytest.mark.parametrize("shape", [(3, 37), (21, 37)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_reductions_along_and_across_vectors(dtype, shape, order):
    generator = np.random.default_rng(0)
    # Few distinct values make ties, and floats that add without rounding.
    values = np.array([-np.inf, np.inf, np.nan, *[-2, 0, 1.5] * 9]) if dtype.is_float else awkward(dtype)
    x = np.asarray(generator.choice(values, shape).astype(dtype.numpy), order=order)
    x[:, 0] = values[0]
    ops = [op for op in REDUCTIONS if dtype is not DType.BOOL or op is not reductions.ReduceSum]
    checked(build(lambda emit, x: [emit.add(op(0), x) for op in ops], x), x, tolerance=0)


def test_a_long_sum_does_not_drift():
    x = np.full(3_000_000, 0.1, np.float32)
    total = rir.compile(build(lambda emit, x: emit.sum(x, [0], keep_axes=False), x))(x)
    assert total == np.float32(3_000_000 * float(np.float32(0.1)))


def test_the_sum_of_nothing_is_zero():
    x = np.empty((0, 20), np.float32)
    assert rir.compile(build(lambda emit, x: emit.sum(x, [0], keep_axes=False), x))(x).tolist() == [0] * 20


@pytest.mark.parametrize("shape", [(2, 160_000, 1), (2, 1024, 1024), (100, 100, 32), (128, 128, 2)])
def test_a_wide_average_does_not_drift(shape):
    x = np.full(shape, 0.1, np.float32)
    axes = np.argsort(shape)[1:].tolist()
    pool = Pool(Combine.SUM, tuple(Window(axis, 1) for axis in axes), Divisor.INSIDE)
    np.testing.assert_allclose(rir.compile(build(lambda emit, x: emit.add(pool, x), x))(x), 0.1, rtol=4e-6)
