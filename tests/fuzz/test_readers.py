"""The reader fuzzer's quick mode. CONTRIBUTING.md gives the long one."""

import json
from collections import Counter

import numpy as np
import pytest

import resample_ir as rir
from tests.fuzz.readers import FORMATS, Reached, run_case


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_refused_or_runs(format, tmp_path):
    reached = Counter(run_case(format, seed, tmp_path) for seed in range(30))
    assert min(reached[Reached.NOTHING], reached[Reached.CALLED]) >= 2  # the damage is neither none nor total


def one_node(tmp_path, op, operands, batch=1, **attributes):
    node = {"op": op, "inputs": ["x", *operands], "outputs": ["y"], "attributes": attributes}
    document = {"opset": 19, "inputs": {"x": [batch, 2, "h", "w"]}, "nodes": [node], "outputs": ["y"]}
    (tmp_path / "graph.json").write_text(json.dumps(document))
    return rir.load(tmp_path / "graph.json")


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("Reshape", [[0, -1, 2]], {"batch": 0}, "-1 could stand for any length"),
        ("RoiAlign", [[[0.5, 1, 4, 5]], [0]], {"sampling_ratio": 2**40}, "sampling_ratio must be from 0"),
    ],
)
def test_what_once_crashed_is_refused(tmp_path, op, operands, options, message):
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


def test_onnxruntime_gets_no_more_threads_than_there_are_cores(tmp_path):
    x = np.ones((1, 2, 3, 4), np.float32)
    module = rir.compile(one_node(tmp_path, "CumSum", [{"data": 3, "dtype": "int64"}]), threads=2**40)
    np.testing.assert_array_equal(module(x), x.cumsum(3))
