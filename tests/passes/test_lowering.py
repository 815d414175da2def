"""Where lowering takes a short cut, the numbers stay right: floats to pixels, means and quotients."""

from itertools import permutations

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.pointwise import Max, Min, Round
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType, Tensor
from tests.support.graphs import ARCHITECTURES, assert_agrees, build, resize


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


def test_a_blur_that_reads_a_position_twice_is_not_a_mean():
    x, edge = np.float32([[3, 60, 900]] * 2), Remap(5, -2, border=Border.EDGE)
    blur = Blur((BlurredAxis(1, Tensor.of(np.full(3, 1 / 3)), dilation=2, before=(edge,)),))
    np.testing.assert_allclose(rir.compile(build(lambda e, x: e.add(blur, x), x))(x), 302, rtol=1e-6)


def test_a_long_mean_does_not_drift():
    x = np.full((2, 1500, 1500), 0.1, np.float32)
    module = rir.compile(build(lambda e, x: resize(e, x, {1: 1, 2: 1}, Filter.AREA), x))
    np.testing.assert_allclose(module(x), 0.1, rtol=4e-6)


@pytest.mark.parametrize("divisor", [255, 127.5, 58.395, 256, -3, 0, 1e-30])
def test_bytes_over_a_constant_are_exact_and_spare_the_divider(divisor):
    x = np.arange(256, dtype=np.uint8)
    module = rir.compile(rir.jit(lambda x: x.astype(np.float32) / divisor).graph(x))
    with np.errstate(all="ignore"):
        assert module(x).tobytes() == (x.astype(np.float32) / divisor).tobytes()
    assert divisor != 255 or "fdiv" not in module.dump("llvm")
