"""`.pt2` files from `torch.export.save`, held to eager and to `from_torch`."""

import collections
import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

import resample_ir as rir
from benchmarks.network_models import networks
from benchmarks.workloads import all_workloads
from resample_ir.frontend.torch.pt2.replay import replay
from resample_ir.ir.ops.extern import Extern, has_externs
from resample_ir.ir.ops.sources import Constant, Param
from resample_ir.ir.types import DType
from resample_ir.support.hosts import to_numpy, to_torch
from tests.frontend.torch.archives import saved
from tests.frontend.torch.eager import assert_runs_give, channels_last, noise

WORKLOADS = all_workloads(pixels=1 / 64)
ANY_SIZE = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}


def runs_of(path):
    graph = rir.load(path)
    names, replayed = [value.name for value in graph.inputs], replay(path)
    return {
        "interpreter": lambda *inputs: rir.evaluate(graph, *inputs),
        "replay": lambda *inputs: [
            to_torch(y) for y in replayed(dict(zip(names, map(to_numpy, inputs), strict=True))).outputs
        ],
    }


def interface(graph):
    return [(x.name, str(x.type), x.example, x.order) for x in graph.inputs], graph.output_names


def compiled_ops(graph):
    """All but layout, which removing the writes from a live program spells in other ways."""
    others = {"extern", "param", "constant", "reshape", "contiguous", "require", "symbolic"}
    return collections.Counter(node.op.name for node in graph.nodes if node.op.name not in others)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_the_graph_that_from_torch_makes(tmp_path, name):
    model, inputs = WORKLOADS[name]()
    path = saved(tmp_path, model, *inputs)
    graph, live = rir.load(path), rir.from_torch(model, inputs)
    assert (interface(graph), compiled_ops(graph)) == (interface(live), compiled_ops(live))
    results, expected = (pytree.tree_leaves(rir.evaluate(x, *inputs)) for x in (graph, live))
    torch.testing.assert_close(results, expected, rtol=0, atol=0)
    assert_runs_give({"replay": runs_of(path)["replay"]}, inputs, model(*inputs), exact=True)


@pytest.mark.parametrize("name", networks())
def test_a_network_splits_as_through_from_torch(tmp_path, name):
    torch.manual_seed(0)
    model, inputs = networks(side=64)[name]()
    if name == "segformer":
        model.forward = model.scores  # a rounding could move an argmax
    path = saved(tmp_path, model.eval(), *inputs)
    graph, live = rir.load(path), rir.from_torch(model, inputs)
    assert has_externs(graph)
    assert (interface(graph), compiled_ops(graph)) == (interface(live), compiled_ops(live))
    with torch.no_grad():
        expected = pytree.tree_leaves(model(*inputs))
    for run in (rir.compile(graph), runs_of(path)["replay"]):
        torch.testing.assert_close(pytree.tree_leaves(run(*inputs)), expected, atol=1e-4, rtol=1e-4)


def spelled_differently(x):
    with torch.no_grad():
        y = x * torch.tensor(2.0)
        with torch.autocast("cpu", enabled=False):
            top, where = (y + 1).max(1)
    plane, widenings = x[0, 0], (torch.atleast_1d, torch.atleast_2d, torch.atleast_3d)
    return (
        *(top, where, x.to(torch.float16), x.to("cpu", torch.float64), x.to(where), x.to("cpu"), x.float()),
        *(x.mT.contiguous(), x.mH, x.adjoint(), plane.T, plane.H, x.ravel(), x.real, x.conj(), x.detach()),
        *(x.flatten().view_as(x), x.mT.reshape_as(x), plane.expand_as(x), x.type_as(where), x.reshape(6, -1)),
        *(F.dropout(x, training=False), F.dropout2d(x, 0.0), x.clamp(max=float("inf")), x.chunk(2, 3)[1]),
        *(*x.tensor_split(4, 3), *x.tensor_split([1, -1, 9], 2), *x.hsplit(3), *plane.vsplit([1])),
        *(*x.dsplit(2), *plane[0].hsplit(2), *x.unsafe_chunk(2, 2), *x.unbind(1), *x.split([1, 2], 1)),
        *(f(z) for f in widenings for z in (x.sum(), plane[0], plane)),
        *(x.contiguous(memory_format=torch.channels_last), x.shape[2], 2.5, None),
    )  # fmt: skip


def test_the_spellings_that_only_a_saved_program_has(tmp_path):
    x = noise(1, 3, 4, 6)
    path = saved(tmp_path, spelled_differently, x)
    assert not has_externs(rir.load(path))
    expected = [
        torch.tensor(y, dtype=torch.float64) if type(y) is float else y for y in spelled_differently(x)
    ]
    assert_runs_give(runs_of(path), [x], expected, relative=True)


class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        whole = noise(6, 8)
        self.window, self.turned = nn.Parameter(whole[2:5, 1::2]), nn.Parameter(whole.t())
        self.tied = self.turned
        self.unused = nn.Parameter(noise(2))
        self.plain = noise(5, 3)[1:, 1]
        self.register_buffer("repeated", noise(1, 3).expand(4, 3), persistent=False)
        self.register_buffer("nothing", torch.zeros(0, 3))
        self.register_buffer("number", torch.tensor(7))
        for dtype in DType:
            self.register_buffer(f"of_{dtype}", noise(4, 3, dtype=getattr(torch, dtype.numpy.name))[1:].t())

    def forward(self, x):
        tensors = (self.window, self.turned, self.tied, self.plain, *self.buffers())
        return x + 1, *(y.clone() for y in tensors)


def test_stored_tensors_of_every_type_and_layout(tmp_path):
    model, x = Stored(), noise(2)
    path = saved(tmp_path, model, x)
    assert_runs_give(runs_of(path), [x], model(x), exact=True)
    graph, live = rir.load(path), rir.from_torch(model, x)
    keys, live_keys = ({n.op.key for n in g.nodes if isinstance(n.op, Param)} for g in (graph, live))
    assert keys == live_keys >= {"window", "repeated", "of_bf16"}
    assert sum(isinstance(node.op, Constant) for node in graph.nodes) == 2  # `plain`, and the 1


Pair = collections.namedtuple("Pair", ["low", "high"])
pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@dataclasses.dataclass
class Boxed:
    value: torch.Tensor
    absent: None = None


torch.export.register_dataclass(Boxed, serialized_type_name="tests.Boxed")


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(noise(1))

    def forward(self, gain, batch, count, *, box):
        image = batch["left eye"][0]
        if image.shape[2] > gain.shape[0]:
            image = image * count
        levels = collections.OrderedDict(pair=Pair(image, batch["pair"].high), nothing=None)
        return {"levels": levels, 3: [gain * self.gain, Boxed(box.value + batch["pair"].low)]}


def test_names_and_memory_order_are_those_of_from_torch(tmp_path):
    batch = {"left eye": [channels_last(noise(1, 3, 8, 6))], "pair": Pair(noise(2), noise(4, 3).t())}
    inputs, named = (noise(4), batch, 3), {"box": Boxed(noise(2))}
    shapes = torch.export.ShapesCollection()
    shapes[inputs[0]], shapes[batch["left eye"][0]] = {0: Dim.DYNAMIC}, ANY_SIZE
    graph = rir.load(saved(tmp_path, Nested(), *inputs, named=named, dynamic_shapes=shapes))
    live = rir.from_torch(torch.export.export(Nested(), inputs, named, dynamic_shapes=shapes))
    assert interface(graph) == interface(live)
    assert [(x.name, x.order) for x in graph.inputs[:2]] == [
        ("gain_", None),
        ("batch_left eye_0", (0, 2, 3, 1)),
    ]
    assert graph.output_names == ("levels.pair.low", "levels.pair.high", "3.0", "3.1.value")
    with pytest.raises(rir.ResampleError, match="traced for sizes with"):
        rir.evaluate(graph, noise(9), *pytree.tree_leaves((batch, named)))


class Letterbox(nn.Module):
    def forward(self, x):
        h, w = x.shape[2:]
        torch._check(w % 2 == 0)
        y = F.interpolate(x, size=(h * 16 // torch.sym_max(h, w), torch.sym_int(w * 1.5)), mode="bilinear")
        return (y if h < w else -y), h * w


@pytest.mark.parametrize("strict", [False, True])
def test_dynamic_sizes_keep_their_guards(tmp_path, strict):
    path = saved(tmp_path, Letterbox(), noise(1, 2, 20, 30), dynamic_shapes=(ANY_SIZE,), strict=strict)
    runs = runs_of(path)
    for size in [(20, 30), (9, 14), (33, 64)]:
        assert_runs_give(runs, [x := noise(1, 2, *size)], Letterbox()(x))
    for size in [(30, 20), (20, 31)]:
        with pytest.raises(rir.ResampleError, match=r"traced for sizes with|asserts"):
            runs["interpreter"](noise(1, 2, *size))


def test_ranges_and_derived_lengths(tmp_path):
    def model(top, lateral):
        return F.interpolate(top, scale_factor=(2.0, 1.0)) + lateral[..., :1]

    h = Dim("h", min=4, max=16)
    shapes = (({2: h}, {2: 2 * h, 3: 3 * Dim("w", min=2, max=5) - 1}),)
    runs = runs_of(saved(tmp_path, model, noise(1, 1, 5, 3), noise(1, 1, 10, 8), dynamic_shapes=shapes))
    inputs = noise(1, 1, 7, 3), noise(1, 1, 14, 11)
    assert_runs_give(runs, inputs, model(*inputs))
    for top, lateral, message in [
        (3, (6, 8), "inputs_0_2 must be at least 4"),
        (17, (34, 8), "inputs_0_2 must be at most 16"),
        (5, (11, 8), "inputs_1"),
        (5, (10, 9), "inputs_1_3 % 3 must be 2"),
        (5, (10, 17), "inputs_1_3 must be at most 14"),
    ]:
        with pytest.raises(rir.ResampleError, match=message):
            runs["interpreter"](noise(1, 1, top, 3), noise(1, 1, *lateral))


def network():
    layers = nn.Conv2d(2, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout(inplace=True)
    return nn.Sequential(*layers, nn.Upsample(scale_factor=2.0, mode="bilinear"), nn.Conv2d(4, 1, 1)).eval()


def test_a_network_of_any_size_keeps_its_activation_in_pytorch(tmp_path):
    model = network()
    graph = rir.load(saved(tmp_path, model, noise(1, 2, 20, 30), dynamic_shapes=(ANY_SIZE,)))
    operators = [node.op.operator for node in graph.nodes if isinstance(node.op, Extern)]
    assert operators == ["conv2d.default", "batch_norm.default", "relu.default", "conv2d.default"]
    x = noise(1, 2, 13, 17)
    assert_runs_give({"compiled": rir.compile(rir.parse(str(graph)))}, [x], model(x))


def test_replay_keeps_each_node_as_it_was_made(tmp_path):
    model, x = network(), noise(1, 2, 9, 9)
    path = saved(tmp_path, model, x)
    nodes = replay(path, keep_nodes=True)({"input": x.numpy()}).nodes
    assert {node.origin.name for node in rir.load(path).nodes} - {""} <= set(nodes)
    for name, layers in [("batch_norm", 2), ("relu_", 3), ("upsample_bilinear2d", 5)]:
        np.testing.assert_array_equal(nodes[name], model[:layers](x).detach())
    assert replay(path)({"input": x.numpy()}).nodes == {}
    with pytest.raises(rir.ResampleError, match='input "input" is missing'):
        replay(path)({})


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["sympy"] = None  # importing them fails
from resample_ir.cli import main
for command in [
    "run model.pt2 x.npy -o y.npy", "convert network.pt2 -o network.rir", "dump model.pt2 --stage fuse"
]:
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as exit:
        assert not exit.code, command
"""


@pytest.mark.usefixtures("real_borders")
def test_the_cli_needs_no_torch(tmp_path, pytestconfig, monkeypatch):
    def model(x):
        return F.interpolate(x, scale_factor=1.5, mode="bicubic").mul_(torch.tensor([0.5]))

    saved(tmp_path, model, noise(1, 2, 8, 8), dynamic_shapes=((ANY_SIZE,),))
    path = saved(tmp_path, network(), noise(1, 2, 9, 9), name="network.pt2")
    np.save(tmp_path / "x.npy", x := noise(1, 2, 11, 14))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), model(x), atol=4e-6)
    assert rir.load(tmp_path / "network.rir") == rir.load(path)
