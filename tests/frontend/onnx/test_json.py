"""Both JSON forms. preprocess_v1.json must open in every release, so it is never edited."""

import json
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

import resample_ir as rir
from tests.frontend.onnx.models import check_graph, f32, ramp, random_bytes, reference, refusal, text_model
from tests.support.checks import code_blocks

STORED = Path(__file__).with_name("preprocess_v1.json")


@pytest.fixture
def load(tmp_path):
    def load(document):
        path = tmp_path / "graph.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding="utf-8")
        return rir.load(path)

    return load


def edited(old, new):
    assert old in STORED.read_text()
    return STORED.read_text().replace(old, new)


def one_node(op, inputs, dtype="float32", **attributes):
    node = {"op": op, "inputs": inputs, "outputs": "y", "attributes": attributes}
    return {"inputs": [{"name": "x", "dtype": dtype, "shape": [4]}], "nodes": [node], "outputs": "y"}


def test_the_stored_graph_means_what_its_onnx_model_does():
    body = """
        planes = Transpose <perm = [0, 3, 1, 2]> (image)   x = Cast <to = 1> (planes)
        small = Resize <mode = "linear", antialias = 1> (x, , , sizes)
        unit = Div (small, top)   y = Sub (unit, mean)"""
    mean = f32(0.485, 0.456, 0.406).reshape(1, 3, 1, 1)
    model = text_model("uint8[1, h, w, 3] image", body, sizes=[1, 3, 8, 8], top=f32(255), mean=mean)
    feeds = {"image": random_bytes(1, 21, 13, 3)}
    check_graph(rir.load(STORED), [(feeds, reference(model, feeds))], tolerance=4e-6)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"op"', '"op_type"'),
        ('"inputs"', '"input"'),
        ('"outputs"', '"output"'),
        ('"constants"', '"initializers"'),
        ('"opset": 19,', ""),
        ('"opset": 19,', '"opset": 19.0, "version": 1, "doc": "Bytes to a network input",'),
        ('"float32"', '"f32"'),
        ('"float32"', '"float"'),
        ('"float32"', '"FLOAT"'),
        ('"float32"', "1"),
        ('"antialias": 1', '"antialias": true'),
        ('"antialias": 1', '"antialias": 1.0, "cubic_coeff_a": -1'),
        ("[1, 3, 8, 8]", "[1.0, 3.0, 8.0, 8e0]"),
        ("[1, 3, 8, 8]", '{"dtype": "int64", "data": [1, 3, 8, 8]}'),
        ("[0, 3, 1, 2]", "[0.0, 3.0, 1.0, 2.0]"),
        ('[1, "h", "w", 3]', '[1.0, "h", "w", "3"]'),
        ("255", "255.0"),
        ('"", "", "sizes"', "null, null, [1, 3, 8, 8]"),
        ('"shape": [1, 3, 1, 1], "data": [0.485, 0.456, 0.406]',
         '"data": [[[[0.485]], [[0.456]], [[0.406]]]]'),
        ('["y"]\n}', '[{"name": "y", "dtype": "float32", "shape": [1, 3, 8, null]}]}'),
        ('[{"name": "image", "dtype": "uint8", "shape": [1, "h", "w", 3]}]',
         '{"image": {"dtype": "u8", "shape": [1, "h", "w", 3]}}'),
    ],
)  # fmt: skip
def test_another_spelling_gives_the_same_graph(load, old, new):
    assert load(edited(old, new)) == rir.load(STORED)


def test_nodes_and_keys_may_come_in_any_order_and_constants_as_a_list(load):
    document = json.loads(STORED.read_text())
    document["nodes"].reverse()
    document["constants"] = [
        {"name": "sizes", "data": [1, 3, 8, 8]},
        {"name": "mean", **document["constants"]["mean"]},
    ]
    assert load(json.dumps(document, sort_keys=True)) == rir.load(STORED)


@pytest.mark.parametrize(
    ("document", "x", "expected"),
    [
        (one_node("Mul", ["x", 2.0], "int32"), np.int32([1, 2, 3, 4]), np.int32([2, 4, 6, 8])),
        (one_node("Mul", [0.1, "x"], "float64"), np.arange(4.0), np.arange(4.0) * 0.1),
        (one_node("Clip", ["x"], "uint8", min=1, max=2), np.uint8([0, 1, 2, 3]), np.uint8([1, 1, 2, 2])),
        (one_node("Where", [[True, False, 1, 0], "x", -1]), ramp(4), f32(0, -1, 2, -1)),
        (one_node("Resize", "x", scales=[2], axes=0), ramp(4), ramp(4).repeat(2)),
        (one_node("Slice", ["x", [1], [2**63 - 1]]), ramp(4), f32(1, 2, 3)),
        (one_node("ReduceSum", ["x"], axes=[0], keepdims=False), ramp(4), np.float32(6)),
        (one_node("Div", [1, 4]), ramp(4), np.float32(0.25)),
        (one_node("Identity", [2**24 + 1]), ramp(4), np.int64(2**24 + 1)),
        (one_node("ConstantOfShape", [[2]], value=3), ramp(4), f32(3, 3)),
        (one_node("Constant", [], value=[1, 2]), ramp(4), f32(1, 2)),
    ],
    ids=lambda value: value["nodes"][0]["op"] if isinstance(value, dict) else "",
)
def test_a_bare_number_takes_the_type_that_its_use_needs(load, document, x, expected):
    check_graph(load(document), [({"x": x}, [expected])])


def test_one_bare_constant_may_serve_as_two_types(load):
    document = {
        "inputs": {"bild": [2]},
        "constants": {"größe": [4]},
        "nodes": [
            {"op": "Resize", "inputs": ["bild", "", "", "größe"], "outputs": ["up"]},
            {"op": "Div", "inputs": ["up", "größe"], "outputs": ["y"]},
        ],
        "outputs": ["y"],
    }
    check_graph(load(document), [({"bild": f32(1, 2)}, [f32(0.25, 0.25, 0.5, 0.5)])])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"opset"',
            '"opsets"',
            'top level: unknown key "opsets"; the keys here are version, name, doc, opset',
        ),
        ('"opset": 19', '"version": 2', "version: expected 1, the format that this release reads, not 2"),
        ('"opset": 19', '"opset": "new"', 'opset: expected a whole number, not "new"'),
        ('"name": "up"', '"mode": "linear"', 'nodes[2]: unknown key "mode"; the keys here are op, name, doc'),
        ('"name": "up"', '"op_type": "Resize"', 'nodes[2]: keys "op" and "op_type" mean the same'),
        ('"op": "Div", ', "", 'nodes[3]: key "op" is missing'),
        ('"antialias": 1', '"mode": "cubic"', 'nodes[2].attributes: key "mode" is given twice'),
        (
            '"antialias": 1',
            '"antialias": null',
            "nodes[2]: attributes.antialias: expected a string, a number",
        ),
        ('"antialias": 1', '"sizes": [1]', "nodes[2]: attributes.sizes: it is also given as input 3"),
        (
            '"antialias": 1',
            '"antialias": 0.5',
            'node "up" (Resize): attribute "antialias" must be an integer',
        ),
        ('"antialias": 1', '"blur": 1', 'node "up" (Resize): unknown attribute "blur"; in opset 19 it takes'),
        ('"linear"', '"bilinear"', 'node "up" (Resize): mode "bilinear" is not an ONNX Resize mode'),
        ('"uint8"', '"byte"', "inputs[0]: dtype: expected one of the types float32, float64"),
        ('"h"', "2.5", "inputs[0]: shape: expected a length, a name or null, not 2.5"),
        ("8, 8]", "8, 8.5]", 'node "up" (Resize): constant "sizes": 8.5 is not a value of type i64'),
        ("8, 8]", "[8, 8]]", "constants.sizes: data: expected numbers, in lists of equal length, not a list"),
        ("0.485, ", "", "constants.mean: shape: [1, 3, 1, 1] does not fit 2 numbers"),
        ('"dtype": "float32"', '"dtype": "int8"', "constants.mean: dtype: 0.485 is not a value of type i8"),
        ('"unit", "mean"', '"unit", "means"', 'node "y" (Sub): "means" is not defined'),
        ('["y"]\n}', '[{"name": "y", "shape": [1, 3, 8, 9]}]}', 'output "y": its shape is [1, 3, 8, 8], not'),
        ('["y"]\n}', '["y",]}', "line 22, column"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(load, old, new, message):
    (line,) = refusal(load, edited(old, new)).splitlines()
    assert line.split("graph.json: ")[1].startswith(message)


def test_the_examples_in_the_manual_open(load):
    types = [str(load(example).outputs[0].type) for example in code_blocks("docs/reference/json.md", "json")]
    assert types == ["f32[1, 3, 256, 256]", "f32[224, 224, 3]"]


def resize_and_pad(**words):
    attributes = ", ".join(f'{name} = "{word}"' for name, word in words.items() if name != "border")
    body = f'up = Resize <{attributes}> (x, roi, scales)   y = Pad <mode = "{words["border"]}"> (up, pads)'
    return text_model("float[4] x", body, roi=f32(0, 0.5), scales=f32(1.5), pads=[1, 1])


@pytest.mark.parametrize("snake_case", [False, True])
def test_onnx_json_in_either_case(load, snake_case):
    model = resize_and_pad(mode="cubic", border="edge")
    assert load(MessageToDict(model, preserving_proto_field_name=snake_case)) == rir.from_onnx(model)


@pytest.mark.parametrize(
    "words",
    [
        {"mode": "linear", "coordinate_transformation_mode": "align_corners", "border": "edge"},
        {"mode": "cubic", "coordinate_transformation_mode": "asymmetric", "border": "wrap"},
        {"mode": "nearest", "nearest_mode": "ceil", "border": "constant"},
        {"nearest_mode": "floor", "keep_aspect_ratio_policy": "stretch", "border": "reflect"},
    ],
)
def test_onnx_json_with_strings_typed_as_they_read(load, words):
    model = resize_and_pad(**words)
    document = MessageToDict(model)
    for node, typed in zip(model.graph.node, document["graph"]["node"], strict=True):
        typed["attribute"] = [
            {"name": attribute.name, "s": attribute.s.decode()} for attribute in node.attribute
        ]
    assert load(document) == rir.from_onnx(model)


def test_onnx_json_names_an_unknown_field(load):
    message = refusal(load, {"graph": {"nodes": []}})
    assert "graph.json: graph: not ONNX's JSON form of a model" in message
    assert 'no field named "nodes"' in message


@pytest.mark.parametrize("attribute", [{"type": float("inf")}, {"type": "\ud800"}, {"i": "one"}, [1]])
def test_onnx_json_refuses_a_malformed_attribute(load, attribute):
    assert "not ONNX's JSON form of a model" in refusal(
        load, {"graph": {"node": [{"attribute": [attribute]}]}}
    )
