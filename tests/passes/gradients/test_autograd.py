"""Modules inside torch's autograd: no gradient is dropped, and none is invented."""

import copy
import runpy
from functools import partial

import onnx.parser
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import resample_ir as rir
from benchmarks.library_models import Kornia
from benchmarks.workloads import Function
from resample_ir.api import graphs as api
from resample_ir.torch_backend import backend
from tests.cli.command import succeed
from tests.frontend.torch.eager import compiled, gradient, noise, up
from tests.gpu.conftest import stand_in  # noqa: F401
from tests.support.checks import ROOT

X = noise(2, 3, 6, 8)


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
    made, prepare = [], rir.Module._prepare
    monkeypatch.setattr(rir.Module, "_prepare", lambda self, *a: made.append(a[0]) or prepare(self, *a))
    x = X.clone().requires_grad_()
    product, labels, _ = module(x, X)
    assert not made
    assert not labels.requires_grad
    for _ in range(2):
        product.sum().backward(retain_graph=True)
    (graph,) = made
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


def test_a_closed_over_module_trains():
    assert_trains_like_eager(Gain(), lambda model: rir.compile(rir.from_torch(lambda x: model(x), X)))


class TwoHeads(Gain):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, y):
        return up(self.layer(x)) * self.gain + up(y.detach()), up(self.field * y)


@pytest.mark.parametrize("layer", [nn.Identity(), nn.Conv2d(3, 3, 1)], ids=["whole", "split"])
@pytest.mark.parametrize("head", [0, 1])
def test_what_the_loss_does_not_use_gets_no_gradient(layer, head):
    model, inputs = TwoHeads(layer), [X.clone().requires_grad_() for _ in range(2)]
    sources, module = [*inputs, *model.parameters()], compiled(model, *inputs)
    ours, theirs = (
        torch.autograd.grad(run(*inputs)[head].sum(), sources, allow_unused=True) for run in (module, model)
    )
    assert None in theirs
    torch.testing.assert_close(ours, theirs)


def hooks_a_tensor(x):
    y = up(x)
    if y.requires_grad:
        y.register_hook(lambda g: g.clamp(-0.1, 0.1))
    return y * 3


def test_a_hook_on_a_gradient_is_refused_whenever_it_appears():
    layer = nn.Upsample(scale_factor=2.0)
    modules = compiled(hooks_a_tensor, X), compiled(layer, X)
    layer.register_full_backward_hook(lambda layer, into, out: (-into[0],))
    for module, model in zip(modules, (hooks_a_tensor, layer), strict=True):
        torch.testing.assert_close(module(X), model(X))
        with pytest.raises(rir.ResampleError, match="hook"):
            gradient(module, X)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("kind", [Gain, Network])
def test_inside_a_checkpoint(kind, reentrant):
    module, slopes = compiled(model := kind(), X), []
    for run in (lambda x: rir.resize(module(x), scale=2), lambda x: up(model(x))):
        x = X.clone().requires_grad_()
        checkpoint(lambda x, run=run: run(x).sin(), x, use_reentrant=reentrant).sum().backward()
        slopes.append(x.grad)
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize("dynamic", [None, [{2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}]])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.interpolate(x, size=(3, 4)),
        lambda x: F.interpolate(x, size=(2, 2), mode="bilinear", align_corners=True),
        lambda x: x[:, :, ::2, 1::3],
        lambda x: x[..., [0, 5, 2]],
        lambda x: F.avg_pool2d(x, 2, 3),
    ],
    ids=["nearest", "linear", "slice", "take", "pool"],
)
def test_an_infinite_cotangent_spares_the_pixels_that_are_skipped(function, dynamic):
    x = X.clone().requires_grad_()
    (weights,) = torch.autograd.grad(function(x).sum(), x)
    y = compiled(function, X, dynamic=dynamic)(x)
    (slopes,) = torch.autograd.grad(y, x, torch.full_like(y, torch.inf))
    assert slopes.equal(torch.where(weights > 0, torch.inf, 0))


def test_a_fill_gets_its_gradient():
    fill, matrix = torch.tensor(0.25, requires_grad=True), [[1, 0, 1.5], [0, 1, 0]]
    y = rir.warp(X, matrix, fill=fill)
    torch.testing.assert_close(y, rir.warp(X, matrix, fill=0.25))
    y.sum().backward()
    assert fill.grad == 1.5 * X[..., 0].numel()  # each row ends in a column and a half of fill


def test_the_back_end_then_leaves_the_graph_to_pytorch():
    torch.compiler.reset()
    x = X.clone().requires_grad_()
    with pytest.warns(UserWarning, match="PyTorch runs this graph"):
        torch.compile(quantized, backend=backend)(x).sum().backward()
    assert x.grad.unique().tolist() == [4]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            '[roi] y = RoiAlign <mode = "max"> (x, boxes, batch)',
            r'node "roi" \(sample_bins\): .* no gradient',
        ),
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


@pytest.mark.parametrize("kind", [Gain, Network])
def test_out_is_refused_where_autograd_would_miss_the_write(kind):
    module = compiled(model := kind(), X)
    out = torch.empty_like(expected := model(X))
    with pytest.raises(rir.ResampleError, match=r'input ".*" takes part in autograd'):
        module(X, out=out)
    with torch.no_grad():
        torch.testing.assert_close(module(X, out=out), expected)
    with pytest.raises(rir.ResampleError, match="out takes part in autograd"):
        module(X.numpy(), out=expected * 1)


@pytest.mark.parametrize("kind", [Gain, Network])
def test_the_interpreter_trains_too(kind):
    assert_trains_like_eager(kind(), lambda model: partial(rir.evaluate, rir.from_torch(model, X)))


def test_dump_shows_the_backward_pass_at_any_size(tmp_path):
    shapes = [{2: torch.export.Dim.AUTO}]
    (tmp_path / "m.rir").write_text(str(rir.from_torch(up, X, dynamic_shapes=shapes)))
    text = succeed(f"dump {tmp_path}/m.rir --grad --stage tile --shape x=2x3x11x8")
    assert "spread %d_0" in text
    assert "%d_0: f32[2, 3, 22, 16]" in text


def test_the_example_recovers_a_3d_transform():
    example = runpy.run_path(str(ROOT / "examples/train_transformer.py"))
    torch.testing.assert_close(example["train"](), example["TRUTH"], atol=0.01, rtol=0)


def tangents(function):
    with forward_ad.dual_level():
        results = function(forward_ad.make_dual(X, noise(*X.shape, seed=2)))
        return [forward_ad.unpack_dual(y).tangent for y in tree_leaves(results)]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize(
    "model",
    [Gain(), Network(), lambda x: (F.max_pool2d(up(x).tanh(), 3), x.argmax(1))],
    ids=["whole", "split", "two"],
)
def test_a_forward_mode_tangent_is_carried(model, mode):
    module = compiled(model, X)
    with mode():
        torch.testing.assert_close(tangents(module), tangents(model))


def test_resize_and_warp_carry_tangents():
    torch.testing.assert_close(tangents(lambda x: rir.resize(x, scale=2)), tangents(up))
    shifted = tangents(lambda x: rir.warp(x, [[1, 0, 1], [0, 1, 0]]))
    torch.testing.assert_close(shifted, tangents(lambda x: F.pad(x, (-1, 1))))


def test_a_tangent_is_refused_where_a_gradient_is_stopped():
    module = compiled(Stopping(), X)
    with pytest.raises(rir.ResampleError, match="forward-mode tangent cannot be followed"):
        tangents(module)
