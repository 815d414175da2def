"""Corner cases that the fuzzers seldom reach, each with its own test."""

import json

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


def one_node(tmp_path, op, operands, batch=1, **attributes):
    node = {"op": op, "inputs": ["x", *operands], "outputs": ["y"], "attributes": attributes}
    document = {"opset": 19, "inputs": {"x": [batch, 2, "h", "w"]}, "nodes": [node], "outputs": ["y"]}
    (tmp_path / "graph.json").write_text(json.dumps(document))
    return rir.load(tmp_path / "graph.json")


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("Tile", [[1, 1, -1, 2]], {}, "a count of copies cannot be negative: -1"),
        ("Reshape", [[0, -1, 2]], {"batch": 0}, "-1 could stand for any length"),
        ("RoiAlign", [[[0.5, 1, 4, 5]], [0]], {"sampling_ratio": 2**40}, "sampling_ratio must be from 0"),
    ],
)
def test_an_extreme_node_is_refused(tmp_path, op, operands, options, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(one_node(tmp_path, op, operands, **options), strict=True)


@pytest.mark.parametrize("after", [(0, 2**19), (900, 900)])
def test_a_pad_of_endless_copies_is_refused(after, tmp_path):
    module = rir.compile(one_node(tmp_path, "Pad", [[0] * 6 + [*after]], mode="wrap"))
    with pytest.raises(rir.ResampleError, match="at most 65,536 copies"):
        module(np.ones((1, 2, 3, 3), np.float32))


@pytest.mark.parametrize("repeats", [[1, 4, 16, 64], [1, 1, 1, 2**17], [3, 1, 0, 2]])
def test_a_tile_takes_any_number_of_copies(repeats, tmp_path):
    x = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
    module = rir.compile(one_node(tmp_path, "Tile", [repeats]), strict=True)
    np.testing.assert_array_equal(module(x), np.tile(x, repeats), strict=True)


def test_a_tile_of_few_copies_is_one_kernel(tmp_path):
    assert len(rir.compile(one_node(tmp_path, "Tile", [[1, 2, 3, 4]])).kernels) == 1


def test_onnxruntime_gets_no_more_threads_than_there_are_cores(tmp_path):
    x = np.ones((1, 2, 3, 4), np.float32)
    module = rir.compile(one_node(tmp_path, "CumSum", [{"data": 3, "dtype": "int64"}]), threads=2**40)
    np.testing.assert_array_equal(module(x), x.cumsum(3))
