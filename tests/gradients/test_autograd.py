"""Modules inside torch's autograd: no gradient is dropped, and none is invented."""

import copy
import runpy
import warnings

import onnx.parser
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad

import resample_ir as rir
from benchmarks.library_models import Kornia
from benchmarks.workloads import Function
from resample_ir import api
from resample_ir.torch_backend import backend
from tests.cli.command import succeed
from tests.gpu.conftest import stand_in  # noqa: F401
from tests.support import ROOT
from tests.torch_frontend.eager import noise

X = noise(2, 3, 6, 8)


def up(x):
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.field = nn.Parameter(noise(3, 1, 1)), nn.Parameter(noise(1, 3, 6, 8, seed=1))

    def forward(self, x):
        return up(x) * self.gain + up(self.field)


class Network(Gain):
    def __init__(self, norm=nn.Identity):
        super().__init__()
        self.first, self.norm, self.last = nn.Conv2d(3, 3, 3, padding=1), norm(3), nn.Conv2d(3, 2, 1)

    def forward(self, x):
        return self.last(F.max_pool2d(super().forward(self.norm(self.first(x)).relu()), 2))


def assert_trains_like_eager(model, compile):
    twin = copy.deepcopy(model)
    for run, owner in ((compile(model), model), (twin, twin)):
        optimizer = torch.optim.SGD(owner.parameters(), lr=0.3)
        for step in range(3):
            optimizer.zero_grad()
            run(X + step).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("kind", [Gain, Network])
def test_a_module_trains_its_own_parameters(kind):
    assert_trains_like_eager(kind(), lambda model: rir.compile(rir.from_torch(model, X)))


def test_a_cuda_module_trains(stand_in):  # noqa: F811
    assert_trains_like_eager(Gain(), lambda model: rir.compile(rir.from_torch(model, X), target="cuda"))


@pytest.mark.filterwarnings("error:PyTorch runs")
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_back_end_trains_a_network_with_a_batch_norm(dynamic, monkeypatch):
    made, compile = [], api.compile
    monkeypatch.setattr(api, "compile", lambda *args: made.append(compile(*args)) or made[-1])
    torch.compiler.reset()
    model = Network(nn.BatchNorm2d)
    assert_trains_like_eager(model, lambda model: torch.compile(model, backend=backend, dynamic=dynamic))
    assert len(made) == 1


def test_backward_compiles_on_first_use_and_only_what_is_asked(monkeypatch):
    module = rir.compile(rir.from_torch(lambda x, y: (up(x) * up(y), x.argmax(1), y.exp()), (X, X)))
    compiled, prepare = [], rir.Module._prepare
    monkeypatch.setattr(rir.Module, "_prepare", lambda self, *a: compiled.append(a[0]) or prepare(self, *a))
    x = X.clone().requires_grad_()
    product, labels, _ = module(x, X)
    assert not compiled
    assert not labels.requires_grad
    for _ in range(2):
        product.sum().backward(retain_graph=True)
    (graph,) = compiled
    assert ([value.name for value in graph.inputs], graph.output_names) == (["x", "y", "d_0"], ("d_x",))


def test_only_what_backward_reads_must_stay_unchanged():
    x = X.clone().requires_grad_()
    inner, factor = x * 1, X.clone()
    y = rir.compile(rir.from_torch(lambda x, y: up(x * y), (X, X)))(inner, factor)
    inner.zero_()
    y.relu_().sum().backward(retain_graph=True)
    torch.testing.assert_close(x.grad, torch.autograd.grad(up(x * X).relu().sum(), x)[0])
    factor.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_gradient_penalty():
    def function(x):
        return F.max_pool2d(up(x).tanh(), 3)

    def penalty(run):
        x = X.clone().requires_grad_()
        (slope,) = torch.autograd.grad(run(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    torch.testing.assert_close(penalty(rir.compile(rir.from_torch(function, X))), penalty(function))


class Stopping(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            mask = x.sigmoid()
        return up(x * mask + x.detach() ** 2)


@pytest.mark.parametrize("route", ["under no_grad", "under inference_mode", "exported", "saved"])
def test_detach_and_no_grad_stop_a_gradient(route, tmp_path):
    if route.startswith("under"):
        with getattr(torch, route.removeprefix("under "))():
            graph = rir.from_torch(Stopping(), X + 0)
    else:
        torch.export.save(program := torch.export.export(Stopping(), (X,)), tmp_path / "m.pt2")
        graph = rir.load(tmp_path / "m.pt2") if route == "saved" else rir.from_torch(program)
    x = X.clone().requires_grad_()
    module = rir.compile(rir.parse(str(graph)))
    torch.testing.assert_close(*(torch.autograd.grad(run(x).sum(), x) for run in (module, Stopping())))
    assert "detach %" not in module.dump("simplify")


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, cotangent):
        return cotangent


def quantized(x):
    return up(StraightThrough.apply(x))


def clamped_unseen(x):
    y = x * 2
    with torch.no_grad():
        y.clamp_(0, 1)
    return up(y)


def filled_later(x):
    with torch.no_grad():
        y = torch.zeros_like(x)
    y += x
    return up(y)


def written_through_detach(x):
    y = x * 2
    y.detach()[:, 0].clamp_(0, 1)
    return up(y)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (quantized, "autograd.Function"),
        *((function, "no_grad") for function in (clamped_unseen, filled_later, written_through_detach)),
        (lambda x: up((x * 2).detach_() * x), "detach"),
    ],
)
def test_a_gradient_that_tracing_cannot_see_is_refused(function, cause):
    x = X.clone().requires_grad_()
    y = rir.compile(rir.from_torch(function, X))(x)
    torch.testing.assert_close(y, function(x))
    with pytest.raises(rir.ResampleError, match=cause):
        y.sum().backward()


def test_a_saved_write_under_no_grad_is_refused_too(tmp_path):
    torch.export.save(torch.export.export(Function(clamped_unseen), (X,)), tmp_path / "m.pt2")
    with pytest.raises(rir.ResampleError, match="no_grad"):
        rir.vjp(rir.load(tmp_path / "m.pt2"))


def test_kornias_rotation_has_gradients():
    model, inputs = (
        Kornia("rotate"),
        [X.double().requires_grad_(), torch.tensor([20.0, -70]).double().requires_grad_()],
    )
    module = rir.compile(rir.from_torch(model, inputs))
    torch.testing.assert_close(*(torch.autograd.grad(run(*inputs).sum(), inputs) for run in (module, model)))


def test_a_result_requires_grad_only_if_eagers_does():
    module = rir.compile(rir.from_torch(lambda x, y: (up(x), up(y), x.detach() * 2), (X, X)))
    assert [y.requires_grad for y in module(X.clone().requires_grad_(), X)] == [True, False, False]


@pytest.mark.filterwarnings("error:a tensor that requires")
def test_a_closed_over_parameter_draws_a_warning():
    rir.from_torch(gain := Gain(), X)
    rir.from_torch(gain.forward, X)
    with pytest.warns(UserWarning, match="becomes a constant and gets no gradient"):
        rir.from_torch(lambda x: gain(x), X)


def test_the_back_end_then_leaves_the_graph_to_pytorch():
    torch.compiler.reset()
    x = X.clone().requires_grad_()
    with pytest.warns(UserWarning, match="PyTorch runs this graph"):
        torch.compile(quantized, backend=backend)(x).sum().backward()
    assert x.grad.unique().tolist() == [4]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[roi] y = RoiAlign (x, boxes, batch)", r'node "roi" \(sample_bins\): it has no gradient'),
        ("[erf] y = Erf (x)", 'node "erf" .*Erf" is not compiled, and has no gradient'),
    ],
)
def test_an_op_without_a_gradient_is_refused_by_name(body, message):
    text = f"""<ir_version: 9, opset_import: ["": 19]> g (float[2, 3, 6, 8] x) => (float[a, b, c, d] y)
        <float[1, 4] boxes = {{0, 0, 3, 3}}, int64[1] batch = {{0}}> {{ {body} }}"""
    graph = rir.from_onnx(onnx.parser.parse_model(text))
    with pytest.raises(rir.ResampleError, match=message):
        rir.vjp(graph)
    y = rir.compile(graph)(X.clone().requires_grad_())
    with pytest.raises(rir.ResampleError, match=message):
        y.sum().backward()


def test_a_result_that_cannot_carry_a_gradient_draws_a_warning():
    graph = rir.from_torch(Gain(), X)
    with pytest.warns(UserWarning, match='"gain" requires grad, but a result that is written to out'):
        rir.compile(graph)(X, out=up(X))
    with pytest.warns(UserWarning, match="the interpreter's result has none"):
        rir.evaluate(graph, X)


def test_dump_shows_the_backward_pass_at_any_size(tmp_path):
    shapes = [{2: torch.export.Dim.AUTO}]
    (tmp_path / "m.rir").write_text(str(rir.from_torch(up, X, dynamic_shapes=shapes)))
    text = succeed(f"dump {tmp_path}/m.rir --grad --stage tile --shape x=2x3x11x8")
    assert "spread %d_0" in text
    assert "%d_0: f32[2, 3, 22, 16]" in text


def test_the_example_recovers_a_3d_transform():
    example = runpy.run_path(str(ROOT / "examples/train_transformer.py"))
    torch.testing.assert_close(example["train"](), example["TRUTH"], atol=0.01, rtol=0)


@pytest.mark.parametrize(
    "function",
    [lambda x: rir.resize(x, scale=2), lambda x: rir.warp(x, [[1, 0, 1], [0, 1, 0]])],
    ids=["resize", "warp"],
)
def test_a_forward_mode_tangent_is_not_dropped_in_silence(function):
    with forward_ad.dual_level():
        with warnings.catch_warnings(action="error"):
            expected = function(X)
        dual = forward_ad.make_dual(X, X)
        with pytest.warns(UserWarning, match="forward-mode tangent"):
            assert function(dual).equal(expected)
