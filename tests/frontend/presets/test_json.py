"""The presets in a JSON graph."""

import json

import numpy as np
import pytest
from PIL import Image

import resample_ir as rir
from tests.frontend.presets.cases import noise
from tests.support.checks import code_blocks, runners


def load(tmp_path, document):
    (tmp_path / "graph.json").write_text(json.dumps(document))
    return rir.load(tmp_path / "graph.json")


def preset_graph(**attributes):
    node = {"op": "PresetResize", "inputs": "x", "outputs": "y", "attributes": attributes}
    return {"inputs": {"x": [1, 2, "h", "w"]}, "nodes": [node], "outputs": "y"}


def test_the_json_example_gives_pillows_pixels(tmp_path):
    (example,) = (x for x in code_blocks("docs/reference/json.md", "json") if "PresetResize" in x)
    graph = load(tmp_path, json.loads(example))
    x = noise((300, 250, 3), np.uint8)
    expected = np.asarray(Image.fromarray(x).resize((224, 224), Image.Resampling.BICUBIC))
    for run in runners(graph).values():
        np.testing.assert_allclose(run(x), expected / 255, atol=1e-6)
    assert len(rir.compile(graph).kernels) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0.7},
        {"scale": [2, 0.29], "mode": "cubic", "antialias": True},
        {"size": 7, "axes": 2, "mode": "nearest", "like": "onnx"},
        {"size": [4, 130], "mode": "area", "like": "opencv"},
        {"scale": 2, "like": "mxnet", "align_corners": False, "size_rule": "odd_scale"},
        {"scale": [1.4, 0.3], "like": "scipy"},
        {"size": [4, 130], "like": "skimage"},
        {"size": [4, 130], "mode": "lanczos5", "like": "jax"},
        {"size": [4, 130], "mode": "gaussian", "like": "tensorflow"},
    ],
    ids=str,
)
def test_a_json_node_does_what_the_function_does(tmp_path, options):
    x = noise((1, 2, 11, 100))
    for run in runners(load(tmp_path, preset_graph(**options))).values():
        np.testing.assert_allclose(run(x), rir.resize(x, **options), atol=1e-6)


def pillow_node(tmp_path, x, **attributes):
    document = preset_graph(size=[14, 9], axes=[0, 1], mode="cubic", like="pillow", **attributes)
    document["inputs"]["x"] = {"dtype": str(x.dtype), "shape": [None] * x.ndim}
    return runners(load(tmp_path, document)).values()


def test_a_json_node_weighs_alpha_only_when_asked(tmp_path):
    x = noise((11, 12, 4), np.uint8)
    for mode, attributes in ("CMYK", {}), ("RGBA", {"alpha": True}):
        expected = Image.frombytes(mode, (12, 11), x.tobytes()).resize((9, 14))
        for run in pillow_node(tmp_path, x, **attributes):
            np.testing.assert_array_equal(run(x), expected)


def test_a_json_node_rounds_each_pass_only_when_asked(tmp_path):
    x = noise((11, 12), np.uint16) // 2**15 * 65535
    once = np.clip(Image.fromarray(np.float32(x)).resize((9, 14)), 0, 65535)
    twice = np.float32(Image.fromarray(x).resize((9, 14)))
    assert np.abs(once - twice).max() > 100
    for expected, attributes in (once, {}), (twice, {"round_once": False}):
        for run in pillow_node(tmp_path, x, **attributes):
            np.testing.assert_allclose(run(x), expected, 0, 1)


def test_a_json_node_takes_its_size_from_another_input(tmp_path):
    document = preset_graph(size="size", like="mxnet")
    document["inputs"]["other"] = [1, 1, "p", "q"]
    document["nodes"].append({"op": "Shape", "inputs": "other", "outputs": "size", "attrs": {"start": 2}})
    x = noise((1, 2, 5, 6))
    for run in runners(load(tmp_path, document)).values():
        np.testing.assert_allclose(
            run(x, noise((1, 1, 9, 4))), rir.resize(x, (9, 4), like="mxnet"), atol=1e-6
        )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"size": 2, "like": "mxnet", "mode": "cubic"}, 'mxnet has no mode "cubic"; use linear'),
        ({"size": 2, "filter": "box"}, 'unknown attribute "filter"'),
        ({"size": 2, "antialias": 2}, "antialias must be 0 or 1"),
        ({"size": 2.5}, "2.5"),
    ],
)
def test_a_bad_json_node_is_refused_by_name(tmp_path, attributes, message):
    with pytest.raises(rir.ResampleError, match=rf'node "y" \(PresetResize\): .*{message}'):
        load(tmp_path, preset_graph(**attributes))
