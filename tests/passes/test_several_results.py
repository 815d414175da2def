"""Kernels with several results, and the fusion of a max pool's values with its indices."""

import itertools
import re

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.cpu.profile import kernel_runs
from tests.backends.pointwise_cases import awkward
from tests.passes.schedule_cases import WINDOWS, maxima_and_positions
from tests.support.graphs import assert_agrees, build, checked, noise, resize

X = noise(3, 9, 37)
# The first and the last windows miss the source.
MISSING = (Window(1, 8, taps=2, stride=2, before=3), Window(2, 23, taps=2, stride=2, before=4))
CROPPING = (Window(1, 4, taps=1, before=-2), WINDOWS[1])


def result_counts(module):
    return [len(kernel.results) for kernel in module.kernels]


@pytest.mark.parametrize("windows", [WINDOWS, MISSING, CROPPING, CROPPING[:1]])
@pytest.mark.parametrize("dtype", DType)
def test_every_type_gives_what_the_two_pools_give_alone(dtype, windows):
    x = np.random.default_rng(0).choice(awkward(dtype), X.shape)
    module = checked(build(lambda e, x: maxima_and_positions(e, x, windows), x), x, tolerance=0)
    assert result_counts(module) == [2]


def test_a_window_of_negative_zeros_gives_one():
    x = np.full_like(X, -0.0)
    values, _ = rir.compile(build(maxima_and_positions, x))(x)
    assert np.signbit(values).all()


def with_a_reader_between(e, x):
    grown = resize(e, e.add(Pool(Combine.MAX, WINDOWS), x), {2: 40})
    return grown, e.add(Pool(Combine.ARGMAX, WINDOWS), x)


def test_views_at_dynamic_sizes():
    def function(e, x):
        windows = (Window(1, x.shape[1] // 2 + 2, 2, 2, before=2), Window(2, x.shape[2] // 3 + 1))
        return [e.slice(e.flip(y, 2), 1, 1, None) for y in maxima_and_positions(e, x, windows)]

    module = rir.compile(build(function, TensorType(DType.F32, tuple(map(Symbol, "chw")))))
    assert result_counts(module) == [2]
    for x in (X, noise(1, 1, 1), noise(2, 40, 131), noise(0, 4, 4), noise(50, 17, 3).T):
        assert_agrees(module(x), rir.evaluate(module.graph, x), 0)


def in_order(like, order):
    return np.zeros([like.shape[axis] for axis in order], like.dtype).transpose(np.argsort(order))


@pytest.mark.parametrize("function", [maxima_and_positions, with_a_reader_between])
def test_each_result_may_have_a_layout_of_its_own(function):
    module = rir.compile(build(function, X))
    expected = rir.evaluate(module.graph, X)
    for orders in itertools.product([(0, 1, 2), (1, 2, 0), (2, 1, 0)], repeat=2):
        out = list(map(in_order, expected, orders))
        module(X, out=out)
        assert_agrees(out, expected)


def test_the_source_is_counted_once():
    x = noise(2, 8, 8)
    module = rir.compile(build(lambda e, x: maxima_and_positions(e, x, (Window(1, 4), Window(2, 4))), x))
    assert [run.bytes for run in kernel_runs(module, [x])] == [2 * 64 * 4 + 2 * 16 * (4 + 8)]


PLANES = """rir 1 tile
graph planes(%x: f32[3, 9, 37]) {
  %0, %1, %2 = kernel %x {layout = [[1, 0], none, [0, 1]], slot = [none, none, 0]}
      : f32[9, 37], f16[9, 37], f32[9, 37] {
    %3 = slice %x {axis = 0, size = 1} : f32[1, 9, 37]
    %4 = slice %x {axis = 0, size = 1, start = 2} : f32[1, 9, 37]
    %5 = reshape %3 {shape = [9, 37]} : f32[9, 37]
    %6 = reshape %4 {shape = [9, 37]} : f32[9, 37]
    %7 = cast %6 {to = f16} : f16[9, 37]
    %8 = add %5, %6 : f32[9, 37]
    return %5, %7, %8
  }
  %9 = kernel %2 : f32[9, 37] {
    %10 = neg %2 : f32[9, 37]
    return %10
  }
  return %0, %1, %9
}
"""


def test_any_values_of_one_shape_may_be_results():
    results = rir.compile(rir.parse(PLANES))(X)
    assert_agrees(results, [X[0], X[2].astype(np.float16), -(X[0] + X[2])], 0)
    assert [x.flags.c_contiguous for x in results] == [False, True, True]


@pytest.mark.parametrize("x", [X, noise(37, 9, 21).T])
def test_reductions_may_be_results(x):
    whole, reduced = f"f32{list(x.shape)}", "f32[1, 9, 37]"
    text = f"""rir 1 fuse graph extremes(%x: {whole}) {{
      %0, %1 = kernel %x {{reduces = 3}} : {reduced}, i64[1, 9, 37] {{
        %2 = reduce_max %x {{axis = 0}} : {reduced}
        %3 = argmin %x {{axis = 0}} : i64[1, 9, 37]
        return %2, %3
      }}
      return %0, %1
    }}"""
    assert_agrees(rir.compile(rir.parse(text))(x), [x.max(0)[None], x.argmin(0)[None]], 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return %5, %7, %8", "return %5, %7, %4", "several of one shape"),
        ("[[1, 0], none, [0, 1]]", "[[1, 0], none]", "layout must be a list with an entry for each"),
        ("[[1, 0], none, [0, 1]]", "[1, 0, 2]", "layout of a result must be a list of its axes"),
        ("[[1, 0], none, [0, 1]]", "[[1, 0], none, [1, 1]]", "[1, 1]"),
        ("[none, none, 0]", "0", "slot must be a list with an entry for each"),
        ("[none, none, 0]", "[1, none, 0]", "only a stored intermediate has a slot"),
        ("kernel %2 :", "kernel %2 {slot = [1]} :", "slot of a result must be a whole number"),
        ("kernel %2 :", "kernel %2 {layout = [[0, 1]]} :", "layout of a result must be a list of its axes"),
    ],
)
def test_an_unsafe_edit_is_refused(old, new, message):
    with pytest.raises(rir.ResampleError, match=re.escape(message)):
        rir.compile(rir.parse(PLANES.replace(old, new)))(X)
