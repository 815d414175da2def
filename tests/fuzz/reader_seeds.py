"""Sound files of each format, for the reader fuzzer to damage."""

import io
import json
import random
import warnings
import zipfile
from dataclasses import replace
from functools import cache

import resample_ir as rir
from resample_ir.frontend.saved import Saved, write_saved
from resample_ir.ir.graph import Builder, Graph, Stage
from resample_ir.ir.ops.kernel import Kernel
from tests.ir.text import EVERYTHING
from tests.support.checks import ROOT, code_blocks
from tests.support.random_graphs import RandomGraph

_IMAGE = {"x": [1, 2, "h", "w"]}


def _node(op, *constants, opset=19, inputs=_IMAGE, outputs=("y",), **attributes):
    node = {"op": op, "inputs": [*inputs, *constants], "outputs": list(outputs), "attributes": attributes}
    return {"opset": opset, "inputs": inputs, "nodes": [node], "outputs": list(outputs)}


_NODES = [
    _node(
        "Resize", scales=[1, 1, 1.5, 0.5], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1, antialias=1
    ),
    _node("Resize", sizes=[5, 9], axes=[2, 3], nearest_mode="ceil", keep_aspect_ratio_policy="not_larger"),
    _node(
        "Resize",
        roi=[0.1, 0.2, 0.9, 1.2],
        sizes=[4, 6],
        axes=[2, 3],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=0.5,
    ),
    _node(
        "Resize", "", "", inputs={"x": [3, "w"]}, sizes=[3, 8], coordinate_transformation_mode="asymmetric"
    ),
    _node("Upsample", opset=9, scales=[1, 1, 2, 2.5], mode="linear"),
    _node("PresetResize", size=[4, 5], axes=[2, 3], mode="lanczos", like="pillow"),
    _node("PresetResize", scale=[0.5, 1.5], axes=[2, 3], mode="area", like="opencv"),
    _node("MaxPool", outputs="yi", kernel_shape=[2, 3], strides=[2, 1], dilations=[1, 2], ceil_mode=1),
    _node("AveragePool", kernel_shape=[3, 3], pads=[1, 0, 1, 2], count_include_pad=1, auto_pad="NOTSET"),
    _node("GlobalMaxPool"),
    _node(
        "GridSample", opset=20, inputs=_IMAGE | {"g": [1, 3, 4, 2]}, mode="cubic", padding_mode="reflection"
    ),
    _node("AffineGrid", [1, 2, 4, 5], opset=20, inputs={"t": [1, 2, 3]}, align_corners=1),
    _node("RoiAlign", [[0.5, 1.0, 4.0, 5.0]], [0], output_height=2, sampling_ratio=2, spatial_scale=0.5),
    _node("Pad", pads=[0, 0, 1, 2, 0, 1, -1, 2], mode="reflect"),
    _node("Pad", pads=[1, 2], axes=[3], constant_value=0.5),
    _node("Slice", starts=[5, 1], ends=[0, 9], axes=[2, 3], steps=[-2, 1]),
    _node("CenterCropPad", [4, 12], axes=[2, 3]),
    _node("Gather", [1, -1, 0], axis=2),
    _node("Tile", [1, 2, 1, 3]),
    _node("Expand", [3, 2, 1, 1]),
    _node("Reshape", [0, -1, 2], allowzero=0),
    _node("Split", outputs="yz", axis=1, num_outputs=2),
    _node("SpaceToDepth", inputs={"x": [1, 2, 4, 6]}, blocksize=2),
    _node("Unsqueeze", [0, -1]),
    _node("ReduceMean", axes=[1, 3], keepdims=0),
    _node("ArgMax", axis=1, select_last_index=1),
    _node("Softmax", axis=1),
    _node("Pow", 2.5),
    _node("Clip", 0.25, 0.75),
    _node("Cast", to="bfloat16"),
    _node("Range", 0, 9, 2, inputs={}),
    _node("ConstantOfShape", [2, 3], inputs={}, value=[1.5]),
    _node("Conv", {"shape": [1, 2, 1, 1], "data": [0.5, 2.0]}, strides=[1, 2], group=1),
]


def _read(document):
    from resample_ir.frontend.onnx.readers import read_json

    return read_json(json.dumps(document), ROOT)


def _hand_written():
    return [*_NODES, *map(json.loads, code_blocks("docs/reference/json.md", "json"))]


@cache
def json_documents():
    import onnx
    from google.protobuf.json_format import MessageToDict

    return [*_hand_written(), *[MessageToDict(onnx.load(ROOT / "examples/thumbnail.onnx"))] * 4]


@cache
def _graphs():
    drawn = [RandomGraph(random.Random(seed), exact=seed % 2).graph for seed in range(30)]
    return [*map(_read, _hand_written()), *map(rir.parse, code_blocks("docs/reference/ir.md", "rir")), *drawn]


def _in_one_kernel(graph):
    """As someone might fuse it by hand, soundly or not."""
    builder = Builder()
    operands = [builder.input(value.name, value.type) for value in graph.inputs]
    computing = [node for node in graph.nodes if node.operands]
    sources = [node for node in graph.nodes if not node.operands]
    builder.nodes += sources
    stored = [result for node in sources for result in node.results]
    body = Graph("body", (*graph.inputs, *stored), tuple(computing), graph.outputs[-1:])
    result = builder.add(Kernel(body), *operands, *stored)
    return replace(builder.finish("by_hand", [result]), stage=Stage.FUSE)


@cache
def ir_texts():
    """At every stage that parses."""
    texts = [EVERYTHING, *map(str, _graphs()), *(str(_in_one_kernel(graph)) for graph in _graphs())]
    for module in map(rir.compile, _graphs()):
        texts.append(module.dump("fuse"))
        if all(value.type.is_fixed for value in module.graph.inputs):
            texts.append(module.dump("tile"))
    return texts


def _parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@cache
def saved_modules():
    stored = (ROOT / "tests/deploy/vignette_v1.rirm").read_bytes()
    written = (write_saved(Saved(graph, "cpu", None, 1, False)) for graph in _graphs())
    return [*map(_parts, written), *[_parts(stored)] * 20]


@cache
def saved_programs():
    import torch
    import torch.nn.functional as F
    from torch.export import Dim

    class Program(torch.nn.Module):
        def __init__(self, run):
            super().__init__()
            self.run, self.gain = run, torch.nn.Parameter(torch.ones(2, 1, 1))

        def forward(self, x):
            return self.run(x * self.gain)

    def overwrite(x):
        x[:, :1, 1:3].add_(0.5).clamp_(0, 1)
        return {"top": x.max(1)[0].to(torch.uint8), "all": torch.cat([x, x.flip(2)], 1).softmax(1)}

    def warp(x):
        grid = F.affine_grid(x[:, 0, :2, :3], [1, 2, 4, 5], align_corners=False)
        return F.grid_sample(x, grid + torch.linspace(0, 1, 2), padding_mode="border", align_corners=True)

    programs = [
        lambda x: F.interpolate(F.interpolate(x, scale_factor=1.5), (5, 4), mode="bicubic", antialias=True),
        lambda x: F.max_pool2d(
            F.avg_pool2d(F.pad(x, (1, 2, 0, 1), "reflect"), 3, 1, 1), 2, return_indices=True
        ),
        lambda x: (
            F.adaptive_avg_pool2d(x.repeat(1, 2, 1, 1), 3).permute(0, 2, 3, 1).reshape(-1, 4).mean(0) ** 2
        ),
        lambda x: F.conv2d(x.roll(1, 3), torch.ones(1, 2, 3, 3))[..., torch.arange(0, 4, 2)].expand(
            2, 1, -1, 2
        ),
        overwrite,
        warp,
    ]
    archives = []
    for number, run in enumerate(programs):
        buffer, varying = io.BytesIO(), ({2: Dim.AUTO},) if number % 2 == 0 else None
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.export(Program(run), (torch.ones(1, 2, 8, 7),), dynamic_shapes=varying)
            torch.export.save(program, buffer)
        archives.append(_parts(buffer.getvalue()))
    return archives
