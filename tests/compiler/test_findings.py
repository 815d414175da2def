"""Graphs on which the interpreter and compiled code once disagreed."""

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.recipes import Filter
from tests.compiler.helpers import build, checked, noise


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
