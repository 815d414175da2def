"""What lowering makes of a few common spellings: floats to pixels, stacks, global pools and regions."""

import re
from itertools import permutations

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.pointwise import Abs, Add, Max, Min, Mul, Round, Sub
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.sample import SampleBins
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType, Tensor
from tests.support.graphs import ARCHITECTURES, assert_agrees, build, checked, noise, resize
from tests.support.guard_pages import guard_buffers, guarded


def schedules(module, x):
    return re.findall(r"\{(?:outer|row) = .*?\}", module.dump("tile", {"x": x}))


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("dtype", [DType.U8, DType.I8, DType.U16, DType.I16])
def test_floats_become_pixels_as_numpy_makes_them(dtype, arch):
    """In any order of the steps. NaN converts to the lowest i32, whose low bits are zero."""
    low, high = dtype.limits
    edges = [np.nan, np.inf, -np.inf, 3e9, -3e9, 2**31, 7e4, -7e4, 0.49999997, -0.0]
    x = np.float32([*edges, *(end + step / 4 for end in (low, 0, 2, high) for step in range(-7, 8))])

    def spelled(order):
        def function(e, x):
            for op in order:
                x = e.add(
                    op(), x, *([] if op is Round else [e.scalar(low if op is Max else high, DType.F32)])
                )
            return e.cast(x, dtype)

        return rir.compile(build(function, x), arch=arch)

    clipped = np.nan_to_num(x.clip(low, high))
    for order in permutations([Round, Max, Min]):
        assert_agrees(spelled(order)(x), np.rint(clipped).astype(dtype.numpy))
    assert_agrees(spelled([Max, Min])(x), np.trunc(clipped).astype(dtype.numpy))


def colours(e, x, axis):
    y, u, v = (e.cast(e.select(x, 0, n), DType.F32) for n in range(3))
    luma = e.add(Mul(), e.add(Sub(), y, e.scalar(16, DType.F32)), e.scalar(1.25, DType.F32))
    planes = [e.add(Add(), luma, v), e.add(Sub(), e.add(Sub(), luma, u), v), e.add(Add(), luma, u)]
    return e.stack(planes, axis)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_stack_of_colours_is_one_pass(axis):
    x = noise(3, 9, 70, dtype=np.uint8)
    module = rir.compile(build(lambda e, x: colours(e, x, axis), x))
    (u, v), luma = x[1:].astype(np.float32), (x[0] - np.float32(16)) * 1.25
    assert_agrees(module(x), np.stack([luma + v, luma - u - v, luma + u], axis), 0)
    assert len(module.kernels) == len(schedules(module, x)) == 1


def test_the_planes_of_a_stack_share_one_resize():
    def function(e, x):
        y = resize(e, x, {0: 12, 1: 40})
        return e.stack([y, e.add(Abs(), y), e.add(Mul(), y, y)], 2)

    module = checked(build(function, x := noise(9, 30)), x)
    assert len(module.kernels) == len(schedules(module, x)) == 1


def test_a_stack_of_unrelated_resizes_stores_nothing():
    def function(e, x):
        return e.stack([resize(e, e.select(x, 0, n), {0: 12, 1: 40}) for n in range(2)], 0)

    module = checked(build(function, x := noise(2, 9, 30)), x)
    assert (len(module.kernels), len(schedules(module, x))) == (1, 2)


def test_bytes_are_stored_before_they_are_widened():
    def function(e, x):
        u, v = (e.select(e.cast(resize(e, x, {2: 60}, Filter.NEAREST), DType.F32), 0, n) for n in range(2))
        return e.add(Mul(), u, v)

    first, _ = checked(build(function, x := noise(2, 9, 30, dtype=np.uint8)), x).kernels
    assert first.result.dtype is DType.U8


PLANES = noise(5, 23, 41)
LAYOUTS = {
    "planes": PLANES,
    "channels last": np.ascontiguousarray(PLANES.transpose(1, 2, 0)).transpose(2, 0, 1),
    "cropped": noise(5, 23, 50)[..., :41],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_global_pool_is_a_reduction_where_one_loop_walks_the_plane(layout):
    x, windows = LAYOUTS[layout], (Window(1, 1), Window(2, 1, taps=41))
    for op, expected in [
        (Pool(Combine.SUM, windows, Divisor.INSIDE), x.mean((1, 2), np.float64, keepdims=True)),
        (Pool(Combine.MAX, windows), x.max((1, 2), keepdims=True)),
    ]:
        module = rir.compile(build(lambda e, x, op=op: e.add(op, x), x))
        assert_agrees(module(x), expected.astype(np.float32), 1e-7)
        assert ("strategy" in schedules(module, x)[0]) == (layout == "cropped")


def test_a_blur_that_reads_a_position_twice_is_not_a_mean():
    x, edge = np.float32([[3, 60, 900]] * 2), Remap(5, -2, border=Border.EDGE)
    blur = Blur((BlurredAxis(1, Tensor.of(np.full(3, 1 / 3)), dilation=2, before=(edge,)),))
    np.testing.assert_allclose(rir.compile(build(lambda e, x: e.add(blur, x), x))(x), 302, rtol=1e-6)


def test_a_long_mean_does_not_drift():
    x = np.full((2, 1500, 1500), 0.1, np.float32)
    module = rir.compile(build(lambda e, x: resize(e, x, {1: 1, 2: 1}, Filter.AREA), x))
    np.testing.assert_allclose(module(x), 0.1, rtol=4e-6)


@pytest.mark.parametrize("combine", [Combine.SUM, Combine.MAX])
@pytest.mark.parametrize(("boxes", "copied"), [(9, True), (1, False)])
def test_many_regions_are_pooled_from_a_copy_with_its_channels_last(boxes, copied, combine, monkeypatch):
    x, corners = noise(1, 70, 11, 13), noise(2, boxes, 1, 1, 1) * 9 + 5

    def function(e, x):
        step, count, batch = (e.constant(np.full((1, 1, 1, 1), n, np.float32)) for n in (0.75, 2, 0))
        rows, columns = corners[0] + np.float32([[0], [1.5]]), corners[1] + np.float32([0, 1.5, 3])
        return e.add(
            SampleBins(combine), x, batch, e.constant(rows), step, count, e.constant(columns), step, count
        )

    graph = build(function, x)
    text = rir.compile(graph).dump("tile")
    assert ("contiguous" in text) == copied
    for at_end, given in enumerate([graph, rir.parse(text)]):
        guard_buffers(monkeypatch, at_end)
        assert_agrees(rir.compile(given)(guarded(x, at_end, writeable=False)), rir.evaluate(graph, x))


@pytest.mark.parametrize("divisor", [255, 127.5, 58.395, 256, -3, 0, 1e-30])
def test_bytes_over_a_constant_are_exact_and_spare_the_divider(divisor):
    x = np.arange(256, dtype=np.uint8)
    module = rir.compile(rir.jit(lambda x: x.astype(np.float32) / divisor).graph(x))
    with np.errstate(all="ignore"):
        assert module(x).tobytes() == (x.astype(np.float32) / divisor).tobytes()
    assert divisor != 255 or "fdiv" not in module.dump("llvm")
