"""One object file at many sizes."""

import json
import os
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.backends.llvm.export.header import header_text
from resample_ir.backends.llvm.export.linking import object_code
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Element, Symbol
from resample_ir.ir.indexing import Border
from resample_ir.ir.late.script import Scope
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Add, Bounded, Where
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.tables.recipes import Combine, Edge, Filter, FixedPoint
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.c_export import export_object
from resample_ir.runtime.c_export.pinning import exported
from tests.deploy.general_script import GeneralScript
from tests.deploy.toolchain import (
    HERE,
    assert_is_c_and_cpp,
    linked,
    need,
    output_of,
    results_at_any_size,
    tools,
)
from tests.support.checks import ROOT
from tests.support.graphs import CHAIN_TOLERANCE, assert_agrees, build, noise, resize
from tests.support.random_graphs import RandomGraph

BAD_SHAPE = 6
N, H, W = map(Symbol, "nhw")
SIZES = [
    (1, 1),
    (2, 3),
    (5, 40),
    (40, 5),
    (64, 64),
    (37, 53),
    (256, 256),
    (333, 500),
    (640, 480),
    (1080, 1920),
]


def f32(*shape):
    return TensorType(DType.F32, shape)


def in_c(graph, calls, folder, arch=None, shapes=None):
    tools(arch)
    export_object(graph, folder / "m.o", arch, None, shapes or {})
    return results_at_any_size(graph, calls, folder, arch)


def assert_like_the_interpreter(graph, calls, folder, arch=None, tolerance=4e-6):
    for arrays, result in zip(calls, in_c(graph, calls, folder, arch), strict=True):
        assert_agrees(result, rir.evaluate(graph, *arrays), tolerance)


def from_json(folder, inputs, nodes, constants=None):
    inputs = [{"name": name, "dtype": dtype, "shape": shape} for name, dtype, shape in inputs]
    model = {"opset": 19, "inputs": inputs, "constants": constants or {}, "nodes": nodes, "outputs": ["y"]}
    (folder / "m.json").write_text(json.dumps(model))
    return rir.load(folder / "m.json")


@pytest.mark.parametrize("arch", [None, "aarch64"])
def test_resize_crop_and_normalise(arch, tmp_path):
    graph = rir.load(ROOT / "examples/preprocess.json")
    calls = [[noise(1, *size, 3, dtype=np.uint8)] for size in SIZES[: -1 if arch else None]]
    assert_like_the_interpreter(graph, calls, tmp_path, arch)
    refused = [[noise(*shape, dtype=np.uint8)] for shape in [(1, 0, 5, 3), (2, 5, 5, 3), (1, 5, 5, 4)]]
    assert results_at_any_size(graph, refused, tmp_path, arch) == [BAD_SHAPE] * 3


def test_a_letterbox_in_fixed_point(tmp_path):
    def letterbox(e, x):
        width = W * 64 // (H + W) + 1
        rules = {"antialias": True, "edge": Edge.RENORMALIZE, "fixed_point": FixedPoint.INT16}
        x = resize(e, x, {1: width, 0: 66 - width}, Filter.CUBIC, **rules)
        for axis, length in enumerate(x.shape[:2]):
            x = e.add(
                Pad(axis, (66 - length) // 2, 66 - length - (66 - length) // 2, Border.CONSTANT, 114), x
            )
        return x

    graph = build(letterbox, TensorType(DType.U8, (H, W, 3)))
    calls = [[noise(*size, 3, dtype=np.uint8)] for size in [*SIZES, (33, 33)]]
    assert_like_the_interpreter(graph, calls, tmp_path, tolerance=0)


def test_a_jitted_pipeline_of_video_frames(tmp_path):
    def prepared(y, u, v, box, flip):
        x = rir.resize(rir.yuv_to_rgb(y, u, v), (20, 24), axes=(0, 1), box=box, like="pillow")
        return x[:, ::-1] if flip else x

    calls = [
        [
            noise(h, w, dtype=np.uint8),
            *noise(2, (h + 1) // 2, (w + 1) // 2, dtype=np.uint8),
            np.array([0.5, 1, w, h - 0.25]),
            np.array(h % 2 == 0),
        ]
        for h, w in SIZES[1:6]
    ]
    for arrays, result in zip(calls, in_c(rir.jit(prepared).graph(*calls[0]), calls, tmp_path), strict=True):
        assert_agrees(result, prepared(*arrays), 0)


def test_a_pool(tmp_path):
    graph = build(lambda e, x: e.add(Pool(Combine.MAX, (Window(2, 7), Window(3, 20))), x), f32(N, 3, H, W))
    calls = [[noise(batch, 3, *size)] for batch, size in zip([1, 2, 0, 1, 3] * 2, SIZES, strict=True)]
    for (x,), result in zip(calls, in_c(graph, calls, tmp_path), strict=True):
        assert_agrees(result, F.adaptive_max_pool2d(torch.from_numpy(x), (7, 20)).numpy(), 0)


@pytest.mark.parametrize("arch", [None, "aarch64"])
def test_a_warp(arch, tmp_path):
    sample = Sample(tuple(SampledAxis(axis, Filter.LINEAR, Border.CONSTANT) for axis in (1, 2)), 0)
    grid = f32(1, Symbol("rows"), Symbol("columns"))
    graph = build(lambda e, *operands: e.add(sample, *operands), f32(3, H, W), grid, grid)
    calls = [
        [noise(3, *size), *(np.round(noise(1, *points) * 8 * n) / 8 for n in size)]
        for size, points in zip(SIZES[:-1], [(0, 4), *SIZES[-3::-1]], strict=True)
    ]
    assert_like_the_interpreter(graph, calls, tmp_path, arch)


def test_a_reduction(tmp_path):
    graph = build(lambda e, x: e.sum(x, [1], keep_axes=False), TensorType(DType.I32, (H, W)))
    calls = [[noise(*size, dtype=np.int32)] for size in [*SIZES, (0, 3), (20, 0)]]
    for (x,), result in zip(calls, in_c(graph, calls, tmp_path), strict=True):
        assert_agrees(result, x.sum(1, dtype=np.int32), 0)


def test_an_input_that_sets_shapes_is_passed(tmp_path):
    node = {"op": "Resize", "inputs": ["x", "", "", "sizes"], "outputs": ["y"]}
    graph = from_json(tmp_path, [("x", "uint8", ["h", "w"]), ("sizes", "int64", [2])], [node])
    pairs = [*zip(SIZES, SIZES[::-1], strict=True), ((64, 64), (64, 64)), ((64, 64), (9, 200))]
    calls = [[noise(*size, dtype=np.uint8), np.int64(sizes)] for size, sizes in pairs]
    assert_like_the_interpreter(graph, calls, tmp_path, tolerance=0)
    refused = [[calls[1][0], np.int64(sizes)] for sizes in [(-1, 4), (2**62, 2**62)]]
    assert results_at_any_size(graph, refused, tmp_path) == [BAD_SHAPE] * 2


def test_scales_are_passed(tmp_path):
    node = {"op": "Resize", "inputs": ["x", "", "scales"], "outputs": ["y"], "attributes": {"mode": "linear"}}
    graph = from_json(tmp_path, [("x", "float32", ["h", "w"]), ("scales", "float32", [2])], [node])
    scales = [(2, 2), (0.3, 1.7), (1, 1), (0.5, 0.11)]
    calls = [[noise(*size), np.float32(x)] for size in [(40, 53), (333, 500)] for x in scales]
    assert_like_the_interpreter(graph, calls, tmp_path)
    refused = [[noise(4, 4), np.float32([x, 1])] for x in (np.nan, np.inf, -1)]
    assert results_at_any_size(graph, refused, tmp_path) == [BAD_SHAPE] * 3


def test_pinned_inputs_and_weights_are_built_in(tmp_path):
    nodes = [
        {"op": "Resize", "inputs": ["x", "", "scales"], "outputs": ["large"]},
        {"op": "Add", "inputs": ["large", "bias"], "outputs": ["sum"]},
        {"op": "Mul", "inputs": ["sum", "gain"], "outputs": ["y"]},
    ]
    inputs = [("x", "float32", ["c", "w"]), ("bias", "float32", ["c", 1]), ("scales", "float32", [2])]
    gain = {"dtype": "float32", "shape": [2, 1], "data": [2, 4]}
    graph = from_json(tmp_path, inputs, nodes, {"gain": gain})
    export_object(graph, tmp_path / "m.o", None, None, {"bias": (2, 1), "scales": np.float32([1, 3])})
    assert "in_bias_shape" not in (tmp_path / "m.h").read_text()
    calls = [[noise(*shape), noise(2, 1)] for shape in [(2, 1), (2, 300), (3, 5)]]
    *results, refused = results_at_any_size(replace(graph, inputs=graph.inputs[:2]), calls, tmp_path)
    for (x, bias), result in zip(calls, results, strict=False):
        assert_agrees(result, (x.repeat(3, 1) + bias) * np.float32([[2], [4]]), 0)
    assert refused == BAD_SHAPE
    with pytest.raises(rir.ResampleError, match=r'input "bias": expected f32\[2, 1\], got f32\[2, 2\]'):
        export_object(graph, tmp_path / "m.o", None, None, {"bias": (2, 2)})


TWICE = build(lambda e, x: resize(e, x, {0: H * 2, 1: W * 2}), f32(H, W))


def test_a_photo_is_served_by_the_tuned_script_and_a_pixel_by_the_general_one(tmp_path):
    """Each is shown by an object in which the other has nothing to offer."""
    export, calls = exported(TWICE, None, None, {}), [[noise(480, 640)], [noise(1, 1)]]
    (tmp_path / "m.h").write_text(header_text(export, "rir_m"))

    def results(**scripts):
        changed = replace(export, planning=export.planning._replace(**scripts))
        (tmp_path / "m.o").write_bytes(object_code(changed, "rir_m"))
        return results_at_any_size(TWICE, calls, tmp_path)

    photo, pixel = results(general=export.planning.tuned)
    assert_agrees(photo, rir.evaluate(TWICE, *calls[0]))
    assert pixel == BAD_SHAPE
    assert_agrees(results(tuned=Scope(lambda: None)), [rir.evaluate(TWICE, *x) for x in calls])


def test_contexts_statuses_and_memory(tmp_path):
    def twice(e, x):
        return resize(e, resize(e, x, {0: 50}), {0: H * 2, 1: W * 2}, Filter.NEAREST)

    checked = build(lambda e, x: e.add(Bounded(), x, e.scalar(3, DType.I64)), TensorType(DType.I64, (N,)))
    export_object(build(twice, f32(H, W)), tmp_path / "twice.o", None, None, {})
    assert (
        "an index is out of range"
        in export_object(checked, tmp_path / "checked.o", None, None, {}).read_text()
    )
    wraps = "-Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=realloc,--wrap=free"
    output_of(*linked(HERE / "sized_contexts.c", tmp_path, flags=[wraps]))


def test_two_processes_write_the_same_bytes_which_link_into_a_shared_library(tmp_path):
    need("cc", "nm")
    script = (
        "import sys, pathlib, resample_ir as rir\nfrom resample_ir.runtime.c_export import export_object\n"
        "export_object(rir.load(sys.argv[1]), pathlib.Path(sys.argv[2]), None, None, {})"
    )
    (tmp_path / "m.rir").write_text(str(TWICE))
    paths = [tmp_path / seed / "m.o" for seed in "12"]
    for path in paths:
        path.parent.mkdir()
        environment = os.environ | {"PYTHONHASHSEED": path.parent.name, "PYTHONPATH": str(ROOT)}
        output_of(sys.executable, "-c", script, tmp_path / "m.rir", path, env=environment)
    for suffix in (".o", ".h"):
        assert len({path.with_suffix(suffix).read_bytes() for path in paths}) == 1
    strict = "-Wl,-z,text,-z,defs,--fatal-warnings"
    output_of("cc", "-shared", strict, paths[0], "-lm", "-pthread", "-o", tmp_path / "m.so")
    names = output_of("nm", "-gj", "--defined-only", paths[0]).decode().split()
    assert set(names) == {f"rir_m_{x}" for x in ("create", "shapes", "run", "destroy")}


def test_the_names_of_lengths_and_arrays_stay_text(tmp_path):
    emit, name = Emitter(), "*/ #error x ??/\n * /"
    emit.input(name, TensorType(DType.I64, (1,)))
    total = emit.add(Add(), *(emit.input(x, f32(W)) for x in ("x", "x_shape")))
    graph = emit.finish("m", [emit.slice(total, 0, 0, Element(name, 0) * 2)])
    header = export_object(graph, tmp_path / "m.o", None, None, {})
    assert_is_c_and_cpp(header)
    assert header.read_text().count("#error") > 1
    assert b"error" not in (tmp_path / "m.o").read_bytes()


def test_a_reflection_that_is_longer_than_its_axis_gets_a_status(tmp_path):
    graph = build(lambda e, x: e.add(Pad(0, 5, 5, Border.REFLECT), x), f32(W))
    results = in_c(graph, [[noise(n)] for n in (1, 6, 300, 3)], tmp_path)
    assert_agrees(results[:3], [np.pad(noise(n), 5, "reflect") for n in (1, 6, 300)], 0)
    assert results[3] == BAD_SHAPE


def test_a_model_with_too_many_cases_is_refused(tmp_path):
    """Each pair of lengths may be equal, or either may be 1."""
    types = (f32(*(Symbol(f"{name}{axis}") for axis in range(5))) for name in "ab")
    graph = build(lambda e, x, y: e.add(Add(), x, y), *types)
    with pytest.raises(rir.ResampleError, match=r'model "test" .*too many cases.*--shape "x=a0xa1xa2xa3xa4"'):
        export_object(graph, tmp_path / "m.o", None, None, {})
    assert not list(tmp_path.iterdir())


def test_the_general_script_broadcasts_each_of_three_operands():
    graph = build(lambda e, *xs: e.add(Where(), *xs), TensorType(DType.BOOL, (N,)), f32(H), f32(W))
    general = GeneralScript(graph)
    for a, b, c in np.ndindex(2, 2, 2):
        arrays = np.arange(1 + 20 * a) % 2 == 0, noise(1 + 20 * b), -noise(1 + 20 * c)
        assert_agrees(general(*arrays), np.where(*arrays), 0)


@pytest.mark.parametrize("seed", [*range(12), 253, 280])  # the last two split axes of late lengths
def test_the_general_script_on_random_graphs(seed):
    case = RandomGraph(Random(seed), exact=seed % 2 == 0, dynamic=3)
    general = GeneralScript(case.graph)
    for arrays in case.calls:
        with np.errstate(all="ignore"):
            expected = rir.evaluate(case.graph, *arrays)
        assert_agrees(general(*arrays), expected, 0 if case.exact else CHAIN_TOLERANCE)
