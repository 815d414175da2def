"""What lies beyond docs/reference/limits.md is refused early, and below those limits work is linear."""

import cProfile
import gc
import json
import pickle
import re
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest

import resample_ir as rir
from resample_ir.ir.expr import Element, substitute, variables
from resample_ir.support import limits
from tests.cli.command import start
from tests.ir.text import EVERYTHING, graph_text
from tests.support.checks import ROOT

LIMITS = {x.variable: x for x in vars(limits).values() if isinstance(x, limits.Limit)}
THUMBNAIL, STORED_JSON = ROOT / "examples/thumbnail.onnx", ROOT / "examples/preprocess.json"
SAVED = ROOT / "tests/deploy/vignette_v1.rirm"


@pytest.fixture
def set_limit(monkeypatch):
    def forget():
        for limit in LIMITS.values():
            vars(limit).pop("value", None)

    def set_limit(name, value):
        monkeypatch.setenv(f"RESAMPLE_IR_MAX_{name}", str(value))
        forget()

    yield set_limit
    forget()


def counted(function, *arguments):
    """The result, and the number of calls that it took."""
    profile = cProfile.Profile()
    gc.disable()  # other tests' finalizers would be counted
    try:
        result = profile.runcall(function, *arguments)
    finally:
        gc.enable()
    return result, sum(entry.callcount for entry in profile.getstats())


def chain(count, line, type="f32[n]", stage="import"):
    lines = (f"%v{i + 1} = {line.replace('%x', f'%v{i}')} : {type}" for i in range(count))
    return graph_text(f"%v0: {type}", *lines, f"return %v{count}", stage=stage)


def resize(size=8, scale=2, more="", axis="coord = half_pixel"):
    axes = f"[{{axis = 0, size = {size}, scale = {scale}, {axis}}}]"
    node = f"interpolate %x {{filter = linear, {more} axes = {axes}}}"
    return graph_text("%x: f32[4]", f"%0 = {node} : f32[{size}]", "return %0")


def run(text):
    return rir.compile(rir.parse(text))(np.arange(4, dtype=np.float32))


def test_the_manual_gives_every_default():
    rows = re.findall(
        r"\| `(RESAMPLE_IR_MAX_\w+)` \| ([\d,]+)", (ROOT / "docs/reference/limits.md").read_text()
    )
    assert {name: int(x.replace(",", "")) for name, x in rows} == {k: x.default for k, x in LIMITS.items()}


@pytest.mark.parametrize(
    ("name", "needed", "use"),
    [
        ("RANK", 4, lambda: rir.load(THUMBNAIL)),
        ("NODES", 5, lambda: rir.parse(chain(5, "neg %x"))),
        ("NESTING", 5, lambda: rir.parse(resize(size="(8)"))),
        ("FILE_BYTES", STORED_JSON.stat().st_size, lambda: rir.load(STORED_JSON)),
        ("FILE_BYTES", SAVED.stat().st_size, lambda: rir.load_module(SAVED)),
        ("TENSOR_BYTES", 32, lambda: run(resize())),
        ("TABLE_TAPS", 26, lambda: run(resize(size=13, scale="13 / 3"))),
        ("EXPRESSION_DEPTH", 3, lambda: rir.parse(chain(1, "neg %x", "f32[n, (n + 1) * 2 // 3]"))),
        ("EXPRESSION_TERMS", 7, lambda: rir.parse(chain(1, "neg %x", "f32[n, (n + 1) * (n + 2)]"))),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_variable_sets_each_limit_exactly(name, needed, use, set_limit):
    set_limit(name, needed - 1)
    with pytest.raises(rir.ResampleError, match=f"the limit is {needed - 1:,}, and RESAMPLE_IR_MAX_{name} "):
        use()
    set_limit(name, needed)
    use()


@pytest.mark.parametrize("value", ["many", "0", "-1", "65", "1e1"])
def test_a_limit_that_makes_no_sense_is_refused(value, set_limit):
    set_limit("RANK", value)
    with pytest.raises(
        rir.ResampleError, match=r"RESAMPLE_IR_MAX_RANK is .*; set it to a number from 1 to 64"
    ):
        rir.parse(EVERYTHING)


def test_tensors_that_share_external_data_cannot_make_a_bomb(tmp_path, set_limit, monkeypatch):
    monkeypatch.setattr("resample_ir.frontend.onnx.readers._FREE_BYTES", 0)
    model = onnx.load(THUMBNAIL)
    for number in range(21):
        tensor = model.graph.initializer.add(name=f"w{number}", data_location=onnx.TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="w.bin")
    (tmp_path / "w.bin").write_bytes(bytes(1000))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(rir.ResampleError, match=r'tensor "w20": .* 21 times .*RESAMPLE_IR_MAX_EXPANSION'):
        rir.load(tmp_path / "m.onnx")
    set_limit("EXPANSION", 21)
    assert rir.load(tmp_path / "m.onnx") == rir.load(THUMBNAIL)


@pytest.mark.parametrize(
    ("name", "start", "opening"),
    [
        ("m.rir", "rir 1 import\ngraph g(%x: f32[", "("),
        ("m.json", '{\n"nodes": ', "["),
        ("m.onnxtxt", '<doc_string: "\n"> g (', "seq("),  # which overflows the stack of ONNX's parser
    ],
)
def test_200_000_nested_brackets(name, start, opening, tmp_path):
    (tmp_path / name).write_text(start + opening * 200_000)
    with pytest.raises(rir.ResampleError, match=f"{name}: line 2: its brackets are nested too deeply"):
        rir.load(tmp_path / name)


def test_brackets_in_strings_and_comments_are_only_text():
    text = graph_text("%x: u8[1]", "# " + "(" * 300, f'return %x as "\\"{"[" * 300}"')
    assert rir.parse(text).output_names == ('"' + "[" * 300,)


@pytest.mark.parametrize("name", ["m.rir", "m.json", "model.json", "m.onnx"])
def test_too_many_nodes_are_refused_before_any_is_built(name, tmp_path, set_limit):
    count, path = 2000, tmp_path / name
    node = {"op": "Neg", "inputs": "x", "outputs": "y"}
    model = onnx.helper.make_model(onnx.GraphProto(node=[onnx.NodeProto(op_type="Neg")] * count))
    if name in ("m.rir", "m.json"):
        document = {"nodes": [node] * count, "outputs": "y"}
        path.write_text(chain(count, "neg %x") if name == "m.rir" else json.dumps(document))
    else:
        onnx.save(model, path)
    rir.load(STORED_JSON)  # imports the readers
    set_limit("NODES", count - 1)
    caught, calls = counted(pytest.raises, rir.ResampleError, rir.load, path)
    assert caught.match("the graph has 2,000 nodes")
    assert calls < 10 * count


def test_the_highest_rank_runs():
    shape = (2, *[1] * (limits.RANK.default - 2), 3)
    x = np.arange(6, dtype=np.float32).reshape(shape)
    graph = rir.parse(chain(1, "add %x, %x", f"f32{list(shape)}"))
    for result in (rir.compile(graph)(x), rir.evaluate(graph, x)):
        np.testing.assert_array_equal(result, 2 * x)


def test_a_device_is_not_read(tmp_path):
    (tmp_path / "m.onnx").symlink_to("/dev/null")
    with pytest.raises(rir.ResampleError, match="it is a device, not a file"):
        rir.load(tmp_path / "m.onnx")


def expanded(length):
    shape = f"[{length}, {length}]"
    return graph_text("%x: f32[1]", f"%0 = expand %x {{shape = {shape}}} : f32{shape}", "return %0")


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))


def test_the_command_refuses_a_huge_output_under_a_memory_cap(tmp_path):
    (tmp_path / "m.rir").write_text(expanded(2**40))
    np.save(tmp_path / "x.npy", np.float32([1]))
    process = start("run m.rir x.npy -o y.npy", cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=cap_memory)
    (line,) = process.communicate()[1].decode().splitlines()
    assert "f32[1099511627776, 1099511627776], is too large" in line
    assert (process.returncode, (tmp_path / "y.npy").exists()) == (1, False)


def test_what_is_inside_the_limits_but_beyond_memory_is_refused(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(12 << 30)  # sparse
    script = """
import sys, numpy as np, resample_ir as rir
graph, x = rir.parse(sys.argv[1]), np.float32([1])
for use in (lambda: rir.compile(graph)(x), lambda: rir.evaluate(graph, x), lambda: rir.load(sys.argv[2])):
    try:
        use()
    except rir.ResampleError as error:
        print(error)
"""
    arguments = [sys.executable, "-c", script, expanded(2**20), tmp_path / "m.onnx"]
    printed = subprocess.check_output(arguments, cwd=ROOT, preexec_fn=cap_memory, text=True)
    assert printed.count("there is not enough memory") == 3


def work(text, x):
    """The result, and the calls that parsing, compiling and a first call take."""
    graph, parsing = counted(rir.parse, text)
    module, compiling = counted(rir.compile, graph)
    result, calling = counted(module, x)
    return result, np.array([parsing, compiling, calling])


def test_a_chain_of_10_000_nodes_runs():
    text = re.sub(r"(%v\d*1 =) neg", r"\1 abs", chain(10_000, "neg %x"))  # it ends in abs and nine of neg
    np.testing.assert_array_equal(run(text), -np.arange(4))


@pytest.mark.parametrize(
    ("line", "type", "expected"),
    [
        ("neg %x", "f32[n, n]", lambda x, count: x),
        ("add %x, %x", "f64[n, n]", lambda x, count: x * 2.0**count),
        ("slice %x {axis = 0, size = n, start = n - 1, step = -1}", "f32[n, n]", lambda x, count: x),
    ],
    ids=["chain", "reuse", "views"],
)
def test_work_is_linear_in_the_nodes(line, type, expected):
    x, calls = np.arange(9, dtype=f"float{type[1:3]}").reshape(3, 3), []
    for count in (2, 128, 384):  # the first warms the caches
        result, counts = work(chain(count, line, type), x)
        np.testing.assert_array_equal(result, expected(x, count))
        calls.append(counts)
    assert (calls[2] < 3.4 * calls[1]).all()


def test_a_run_of_flips_after_a_resize_is_linear():
    flip, calls = "slice %x {axis = 0, size = 8, start = 7, step = -1}", []
    first = resize().splitlines()[2].replace("%0", "%v0")
    for count in (60, 240):
        text = chain(count, flip, "f32[8]").replace("%v0: f32[8]) {", f"%x: f32[4]) {{\n{first}")
        result, counts = work(text, np.arange(4, dtype=np.float32))
        assert result.tolist() == [0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3]
        calls.append(counts[1])
    assert calls[1] < 4.6 * calls[0]


def test_a_run_of_softmaxes_is_cut_into_kernels_of_bounded_cost(tmp_path):
    nodes = [{"op": "Softmax", "inputs": f"v{i}", "outputs": f"v{i + 1}"} for i in range(20)]
    (tmp_path / "m.json").write_text(
        json.dumps({"inputs": {"v0": ["h", "w"]}, "nodes": nodes, "outputs": "v20"})
    )
    kernels = rir.compile(rir.load(tmp_path / "m.json")).kernels
    reductions = [sum(node.op.name.startswith("reduce") for node in x.op.body.nodes) for x in kernels]
    assert (sum(reductions), max(reductions)) == (40, 8)


def test_a_length_that_is_doubled_again_and_again_is_never_walked_as_a_tree():
    def doubled(count):
        x = n = Element("n", 0)  # a sum of lengths would be simplified
        for _ in range(count):
            x = x + x
        return {x: substitute(x, {n: 3})}[x], list(variables(x)) == [n], pickle.loads(pickle.dumps(x)).terms

    doubled(1)  # a process reads the limits once
    results, calls = counted(doubled, 15)
    assert results == (3 * 2**15, True, 2**16 - 1)
    assert calls < 100 * 15
    with pytest.raises(rir.ResampleError, match="RESAMPLE_IR_MAX_EXPRESSION_TERMS"):
        doubled(10_000)


def test_a_model_may_double_a_length_as_data_without_end(tmp_path):
    calls = []
    for count in (60, 240):
        nodes = [{"op": "Add", "inputs": [f"v{i}"] * 2, "outputs": f"v{i + 1}"} for i in range(count)]
        nodes += [{"op": "Shape", "inputs": "x", "outputs": "n"}]
        nodes += [{"op": "Cast", "inputs": "n", "outputs": "v0", "attributes": {"to": "float64"}}]
        document = {"inputs": {"x": ["n"]}, "nodes": nodes, "outputs": f"v{count}"}
        (tmp_path / "m.json").write_text(json.dumps(document))
        result, counts = work(str(rir.load(tmp_path / "m.json")), np.zeros(3, np.float32))
        assert result.tolist() == [3 * 2.0**count]
        calls.append(counts[:2].sum())
    assert calls[1] < 4.6 * calls[0]


def pool(window):
    node = f"pool %x {{combine = max, axes = [{{axis = 0, size = 2, {window}}}]}}"
    return graph_text("%x: f32[4]", f"%0 = {node} : f32[2]", "return %0")


def in_one_kernel(count):
    body = chain(count, "neg %x", "f32[4]").splitlines()[2:]
    return graph_text("%v0: f32[4]", "%k = kernel %v0 : f32[4] {", *body, "return %k", stage="fuse")


# Each would overflow a number, the memory or the stack, or break a later pass, if it were not refused.
EXTREMES = {
    "the scale must be from 2**-64": resize(scale=5e-324),
    "the roi must be finite, and within": resize(axis="coord = roi, roi = [0, 1e308]"),
    "its table would be too large, at 16,000,000,000": resize(
        scale="1 / 1000000000", more="antialias = true,"
    ),
    "its table would be too large, at 2,199": pool(f"taps = {2**40}"),
    "does not fit in 64 bits": pool(f"taps = {2**63 - 1}"),
    "an exact number has over 1023 bits": resize(scale="9" * 400),
    "taps: an exact number has over": pool("taps = 1e308"),
    "neg: at stage fuse it must be in a kernel": chain(1, "neg %x", stage="fuse"),
    "its body is a chain of 400 nodes": in_one_kernel(400),
}


@pytest.mark.parametrize("message", EXTREMES)
def test_an_extreme_is_refused(message):
    with pytest.raises(rir.ResampleError, match=re.escape(message)):
        run(EXTREMES[message])


def test_a_product_of_lengths_that_could_not_be_parsed_back_is_refused():
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [2**62] * 17)
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    flatten = onnx.helper.make_node("Flatten", ["x"], ["y"], axis=0)
    graph = onnx.helper.make_graph([flatten], "g", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)])
    with pytest.raises(rir.ResampleError, match="an exact number has over 1023 bits"):
        rir.from_onnx(model)


def test_the_deepest_kernel_and_expression_run():
    depth = limits.EXPRESSION_DEPTH.default
    np.testing.assert_array_equal(run(in_one_kernel(depth)), np.arange(4))
    length = "n" + " % 9" * depth
    text = graph_text("%x: f32[n]", f"%0 = reshape %x {{shape = [{length}]}} : f32[{length}]", "return %0")
    module = pickle.loads(pickle.dumps(rir.compile(rir.parse(text))))
    assert rir.parse(str(module.graph)).outputs[0].shape[0].depth == depth
    assert module(np.float32([1, 2])).tolist() == [1, 2]
