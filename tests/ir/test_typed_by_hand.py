"""IR text as a person types it and an editor saves it."""

import numpy as np
import pytest

import resample_ir as rir
from tests.ir.text import graph_text

TEXT = graph_text(
    "%x: f32[n]",
    "%y = interpolate %x {filter = linear, axes = [  # twice as long",
    "  {axis = 0, size = 2 * n, scale = 2.0, coord = half_pixel}]} : f32[2 * n]",
    "return %y",
)


@pytest.mark.parametrize(
    "changes",
    [
        {"rir": "\N{BYTE ORDER MARK}rir", "\n": "\r\n", " ": "\t"},
        {"\n": "\r"},
        {" ": "\N{NO-BREAK SPACE}"},
        {"axis = 0, size = 2 * n": "size = 2 * n, axis = 0"},
        {"2.0": "2"},
        {"axis = 0": "axis = 0.0"},
        {"linear": '"linear"'},
        {"%x": "%größe", "%y": "%結果", "graph g": "graph café", "n]": "höhe]", "n,": "höhe,"},
    ],
    ids=ascii,
)
def test_another_spelling_means_the_same(changes, tmp_path):
    text, path = TEXT, tmp_path / "my modèle.RIR"
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path.write_bytes(text.encode())
    graph = rir.load(path)
    assert rir.parse(str(graph)) == graph
    assert rir.compile(graph)(np.float32([0, 4])).tolist() == [0, 1, 3, 4]
