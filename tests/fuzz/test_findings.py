"""Graphs on which the interpreter and compiled code once disagreed."""

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.tables.recipes import Axis, Coord, Edge, Filter
from resample_ir.ir.types import Tensor
from tests.support.graphs import build, checked, noise


@pytest.mark.parametrize("fill", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("filter", [Filter.LINEAR, Filter.CUBIC])
def test_a_fill_that_is_not_finite(filter, fill):
    x, at = (
        noise(6, 6),
        np.float32([-9.5, -2, -1.5, -1, -0.25, 0, 0.5, 2.25, 4.75, 5, 5.5, 6.25, 20.25, np.nan]),
    )
    op = Sample((SampledAxis(0, filter), SampledAxis(1, filter)), fill)
    arrays = x, at[:, None], at[None]
    graph = build(lambda emit, *operands: emit.add(op, *operands), *arrays)
    checked(graph, *arrays)
    far_outside, *_, well_inside = rir.evaluate(graph, *arrays)[:8, 7]
    np.testing.assert_equal(far_outside, fill)
    assert np.isfinite(well_inside)


@pytest.mark.parametrize(
    "op",
    [
        Blur((BlurredAxis(0, Tensor.of(np.float64([0, 1])), before=(Remap(4, border=Border.CONSTANT),)),)),
        Interpolate(Filter.LINEAR, edge=Edge.RENORMALIZE, axes=(Axis(0, 3, 0.5, Coord.ASYMMETRIC),)),
    ],
    ids=lambda op: op.name,
)
def test_an_output_that_weighs_nothing_is_zero_beside_a_nan(op):
    x = np.float32([1, 1, np.nan])
    graph = build(lambda emit, x: emit.add(op, x), x)
    checked(graph, x)
    np.testing.assert_equal(rir.evaluate(graph, x), [1, np.nan, 0])
