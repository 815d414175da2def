"""Object files and their headers, linked into real programs."""

import ctypes
import json
import re
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Op
from resample_ir.ir.loops.schedule import Channels, Strategy
from resample_ir.ir.ops.pointwise import Add, Bounded, FloatFunction
from resample_ir.ir.ops.reductions import ArgMax
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.c_export import export_object
from tests.deploy.models import Network, Vignette, assert_close, image
from tests.deploy.toolchain import (
    HERE,
    assert_is_c_and_cpp,
    declared,
    linked,
    need,
    output_of,
    results_in_c,
)
from tests.passes.schedule_cases import CASES, rescheduled
from tests.support.checks import ROOT
from tests.support.graphs import ALL_ARCHITECTURES, as_tuple, assert_agrees, build, noise, resize
from tests.support.random_graphs import RandomGraph

LIBC = {
    *("aligned_alloc", "free", "getpid", "memcpy", "memset", "sched_getaffinity"),
    *("pthread_create", "pthread_join", "sem_destroy", "sem_init", "sem_post", "sem_trywait", "sem_wait"),
}
PLANES = noise(3, 100, 150)
# Two kernels with a stored result between them, each large enough for threads.
GROW = build(lambda e, x: resize(e, resize(e, x, {1: 250, 2: 350}), {1: 300, 2: 500}, Filter.CUBIC), PLANES)
CHECKED = build(lambda e, x: e.add(Bounded(), x, e.scalar(3, DType.I64)), np.int64([0, 1, 2]))


def symbols(path, *flags):
    need("nm")
    return {line.split()[-1] for line in output_of("nm", *flags, path).decode().splitlines()}


def assert_like_the_interpreter(cases, folder, arch, tolerance=4e-6):
    for (graph, arrays), results in zip(cases, results_in_c(cases, folder, arch), strict=True):
        assert_agrees(results, rir.evaluate(graph, *arrays), tolerance)


@pytest.mark.parametrize("arch", ALL_ARCHITECTURES)
def test_the_example_program(arch, tmp_path):
    graph, frames = rir.load(ROOT / "examples/preprocess.json"), noise(2, 1, 360, 480, 3, dtype=np.uint8)
    header = export_object(graph, tmp_path / "preprocess.o", arch, None, {"image": (1, 360, 480, 3)})
    assert header == tmp_path / "preprocess.h"
    program = linked(ROOT / "examples/run_exported.c", tmp_path, arch, ["-std=c99"])
    results = np.frombuffer(output_of(*program, input=frames.tobytes()), np.float32).reshape(
        2, 1, 3, 224, 224
    )
    assert_agrees(list(results), [rir.evaluate(graph, frame) for frame in frames])


def test_results_and_their_layout_are_the_modules_to_the_bit(tmp_path):
    names = ["growing planes", "shrinking pixels", "sampled cubic", "many channels, reduced"]
    cases = [(build(CASES[name][1], CASES[name][0]), [CASES[name][0]]) for name in names]
    padded = noise(3, 100, 160)[..., :150]
    cases += [
        (GROW, [padded]),
        (build(lambda e, x: [x, x, e.constant(noise(9))], noise(0, 4)), [noise(0, 4)]),
    ]
    cases += [(build(lambda e, x: e.add(Add(), x, x), np.float32(2)), [np.array(2, np.float32)])]
    for (graph, arrays), results in zip(cases, results_in_c(cases, tmp_path, None), strict=True):
        for result, expected in zip(results, as_tuple(rir.compile(graph)(*arrays)), strict=True):
            assert (result.shape, result.tobytes()) == (expected.shape, expected.tobytes())
            assert result.strides == expected.strides or not expected.size
    assert "NOT in row-major order: in memory its axes run 1, 2, 0" in (tmp_path / "m1.h").read_text()


def test_aarch64_resampling(tmp_path):
    cases = [(build(function, x), [x]) for x, function in CASES.values()]
    assert_like_the_interpreter([*cases, (GROW, [PLANES])], tmp_path, "aarch64")


def test_aarch64_runs_each_strategy_for_flat_pixels(tmp_path):
    """Whether or not it would be chosen at these sizes."""
    cases, reached = [], set()
    for name in (
        "shrinking pixels",
        "two taps in 11 bits",
        "halved bytes",
        "nearest bytes",
        "sliding windows",
    ):
        x, function = CASES[name]
        for schedule, tiled in rescheduled(build(function, x), x, "aarch64"):
            kind = name, schedule.strategy, schedule.order, schedule.period
            if (schedule.channels is Channels.FLAT or schedule.period) and kind not in reached:
                reached.add(kind)
                cases.append((tiled, [x]))
    assert {kind[1] for kind in reached} >= {Strategy.SHUFFLE, Strategy.HALVE, Strategy.BAND, Strategy.PIXELS}
    assert_like_the_interpreter(cases, tmp_path, "aarch64")


def test_aarch64_halves_and_reductions(tmp_path):
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = noise(999) * 70000
    with np.errstate(all="ignore"):
        cases = [
            (build(lambda e, x: e.cast(x, DType.F32), every_half), [every_half]),
            (build(lambda e, x: [e.cast(x, to) for to in DType], wide), [wide]),
            (build(lambda e, x: e.reduce(ArgMax, x, [2], keep_axes=False), PLANES), [PLANES]),
            (build(lambda e, x: e.sum(x, [0], keep_axes=False), noise(0, 20)), [noise(0, 20)]),
            (build(lambda e, x: e.softmax(resize(e, x, {2: 70}), 0), PLANES), [PLANES]),
        ]
        assert_like_the_interpreter(cases, tmp_path, "aarch64")


def test_aarch64_random_graphs(tmp_path):
    cases = [RandomGraph(Random(seed), exact=True) for seed in range(6)]
    copies = [(case.graph, [np.array(x, order="K") for x in case.arrays]) for case in cases]
    assert_like_the_interpreter(copies, tmp_path, "aarch64", tolerance=0)


@pytest.mark.parametrize(("arch", "language"), [(None, "c"), (None, "c++"), ("aarch64", "c")])
def test_contexts_statuses_and_threads(arch, language, tmp_path):
    export_object(GROW, tmp_path / "grow.o", arch, None, {})
    header = export_object(CHECKED, tmp_path / "checked.o", arch, None, {})
    assert "an index is out of range" in header.read_text()
    source, flags = HERE / "contexts.c", ["-D_GNU_SOURCE", "-std=c99"]
    if language == "c++":
        need("c++")
        source, flags = tmp_path / "contexts.cpp", ["-std=c++11", "-fno-exceptions"]
        source.symlink_to(HERE / "contexts.c")
    wraps = "-Wl,--wrap=aligned_alloc,--wrap=pthread_create,--wrap=pthread_join"
    output_of(*linked(source, tmp_path, arch, [*flags, wraps]))


@pytest.mark.parametrize("arch", ALL_ARCHITECTURES)
def test_an_object_needs_only_libc_and_has_three_names_and_one_word_of_state(arch, tmp_path):
    def function(e, x):
        for op in Op.registry.values():
            x = e.add(op(), x) if issubclass(op, FloatFunction) else x
        for other in DType:
            x = e.add(Add(), x, e.cast(e.cast(x, other), DType.F16))
        return e.softmax(resize(e, x, {1: 5000}), 0)

    path = tmp_path / "timer.o"
    export_object(build(function, TensorType(DType.F16, (5, 4000))), path, arch, None, {})
    assert {"pthread_create"} <= symbols(path, "-u") <= LIBC
    assert symbols(path, "-g", "--defined-only") == {f"rir_timer_{x}" for x in ("create", "run", "destroy")}
    sections = set(re.findall(r"\] (\.\S+)", output_of("readelf", "-SW", path).decode()))
    assert sections & {".text", ".data"} == {".text"}
    variables = re.findall(r"\w+ (\w+) [bBdD] (\S+)", output_of("nm", "-S", path).decode())
    written = [(int(size, 16), name) for size, name in variables if not name.startswith("data")]
    assert written == ([] if arch == "aarch64" else [(4, "rir_timer.processor")])


def test_weights_are_built_into_a_shared_library_as_they_were(tmp_path):
    need("cc")
    model, path = Vignette(), tmp_path / "vignette.o"
    graph = rir.from_torch(model, (image(),))
    model.mask.data = (model.mask * 0.5).T.contiguous().T
    header = export_object(graph, path, None, 2, {})
    first = path.read_bytes(), header.read_bytes()
    export_object(graph, path, None, 2, {})
    assert (path.read_bytes(), header.read_bytes()) == first
    assert "0 means 2" in header.read_text()
    output_of(
        "cc", "-shared", "-Wl,-z,text,-z,defs,--fatal-warnings", path, "-pthread", "-o", tmp_path / "m.so"
    )
    x, result = image(), torch.empty(1, 3, 12, 20)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, result))
    assert ctypes.CDLL(tmp_path / "m.so").rir_vignette_run(None, *pointers) == 0
    assert_close(result, model(x))


def test_an_input_that_sets_shapes_is_built_in(tmp_path):
    model = {
        "opset": 19,
        "inputs": [
            {"name": "sizes", "dtype": "int64", "shape": [2]},
            {"name": "x", "dtype": "float32", "shape": ["h", "w"]},
        ],
        "nodes": [{"op": "Resize", "inputs": ["x", "", "", "sizes"], "outputs": ["y"]}],
        "outputs": ["y"],
    }
    (tmp_path / "m.json").write_text(json.dumps(model))
    graph, x = rir.load(tmp_path / "m.json"), noise(3, 4)
    (results,) = results_in_c([(graph, [np.int64([6, 8]), x])], tmp_path, None)
    assert_agrees(results, x.repeat(2, 0).repeat(2, 1), 0)
    assert "built in: [6, 8]" in (tmp_path / "m0.h").read_text()


HOSTILE = [
    "*/ #error x /*",
    "a\n#error y\\",
    "??/",
    "int",
    "a b",
    "A.b",
    "a_b_5",
    "图",
    '\0$name"',
    "x" * 999,
]


@pytest.mark.parametrize(
    ("stem", "prefix"), [("3 my-model.v2", "3_my_model_v2"), ("图", "u56fe"), ("-", "model")]
)
def test_names_stay_text(stem, prefix, tmp_path):
    inputs = ", ".join(f"%{json.dumps(name)}: i64[2]" for name in HOSTILE)
    x = f"%{json.dumps(HOSTILE[0])}"
    node = f"%0 = bounded {x}, {x} : i64[2] from {json.dumps(''.join(HOSTILE))}"
    graph = rir.parse(f"rir 1 import\ngraph g({inputs}) {{\n{node}\nreturn %0, %0, %0\n}}")
    graph = replace(graph, name="".join(HOSTILE), output_names=tuple(HOSTILE[:3]))
    header = export_object(graph, tmp_path / f"{stem}.o", None, None, {})
    assert_is_c_and_cpp(header)
    assert len(declared(header)) == len(HOSTILE) + 3
    shown = re.findall(r'/\* Input (".*"): i64', header.read_text(encoding="ascii"))
    assert list(map(json.loads, shown)) == HOSTILE
    assert f"rir_{prefix}_run" in symbols(header.with_suffix(".o"))
    assert b"error" not in header.with_suffix(".o").read_bytes()


DYNAMIC = build(lambda e, x: resize(e, x, {1: 8}), TensorType(DType.F32, (3, Symbol("w"))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shapes": {"y": (1,)}}, 'there is no input "y"'),
        ({"shapes": {"x": (4, 5)}}, r'input "x": expected f32\[3, w\]'),
        ({"shapes": {"x": (3, 5), "y": (1,)}}, 'there is no input "y"'),
        ({"shapes": {"x": noise(3, 5)[:, ::-1]}}, 'input "x": .*none negative; give a copy'),
        ({"arch": "sm_90"}, "not a CPU architecture"),
        ({"threads": 0}, "from 1 up"),
        ({"name": "m.h"}, r"must end in \.o"),
        ({"name": "folder.o"}, r"folder\.h: it exists and is not a regular file"),
    ],
)
def test_refusals_write_nothing(change, message, tmp_path):
    (tmp_path / "folder.h").mkdir()
    options = {"name": "m.o", "arch": None, "threads": None, "shapes": {"x": (3, 5)}} | change
    with pytest.raises(rir.ResampleError, match=message):
        export_object(DYNAMIC, tmp_path / options.pop("name"), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.h"]


def test_a_split_model_is_refused(tmp_path):
    with pytest.raises(rir.ResampleError, match=r"(?s)conv.* is not compiled.*save a \.rirm"):
        export_object(rir.from_torch(Network(), (image(),)), tmp_path / "m.o", None, None, {})
