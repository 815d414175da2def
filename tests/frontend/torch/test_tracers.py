"""`resize`, `warp` and modules inside PyTorch's tracers, which must never take a result for a constant."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import resample_ir as rir
from benchmarks.workloads import Function
from resample_ir.torch_backend import backend
from tests.frontend.torch.eager import compiled, gradient, noise, up

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "error::torch.jit.TracerWarning")

X, OTHER = noise(2, 3, 8, 10), noise(2, 3, 8, 10, seed=1)
SHIFT = [[1.0, 0, 1], [0, 1, 0]]


def shifted(x, fill=0.0):
    return torch.cat([x[..., 1:], torch.zeros_like(x[..., :1]) + fill], -1)


def stored(function):
    return rir.compile(rir.parse(str(rir.from_torch(function, X))))


def dynamo(**options):
    def trace(function, x):
        torch.compiler.reset()
        (traced := torch.compile(function, **options))(x)
        return traced

    return trace


TRACERS = {
    "jit.trace": torch.jit.trace,
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "make_fx with symbols": lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
    "export": lambda function, x: torch.export.export(Function(function), (x,)).module(),
    "strict export": lambda function, x: torch.export.export(Function(function), (x,), strict=True).module(),
    "compile": dynamo(backend="aot_eager"),
    "compile whole": dynamo(backend="aot_eager", fullgraph=True),
    "compile with ours": dynamo(backend=backend, fullgraph=True, options={"strict": True}),
    "from_torch": lambda function, x: compiled(function, x, strict=True),
}
CALLS = {
    "resize": lambda: (lambda x: rir.resize(x, scale=2), up),
    "warp": lambda: (lambda x: rir.warp(x, SHIFT), shifted),
    "live module": lambda: (compiled(up, X), up),
    "stored module": lambda: (stored(up), up),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("tracer", TRACERS)
def test_values_and_gradients_follow_the_input(tracer, call):
    ours, theirs = CALLS[call]()
    traced = TRACERS[tracer](lambda x: ours(x.sin()) + 1, X)
    assert_close(traced(OTHER), theirs(OTHER.sin()) + 1)
    assert_close(gradient(traced, OTHER), gradient(lambda x: theirs(x.sin()) + 1, OTHER))


FREE = [({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)]
ANY_SIZE = {
    "jit.trace": torch.jit.trace,
    "export": lambda function, x: torch.export.export(Function(function), (x,), dynamic_shapes=FREE).module(),
    "compile": dynamo(backend="aot_eager", fullgraph=True, dynamic=True),
    "from_torch": lambda function, x: compiled(function, x, dynamic=FREE[0], strict=True),
}


@pytest.mark.parametrize("tracer", ANY_SIZE)
def test_sizes_follow_the_input(tracer):
    def function(x):
        return rir.resize(x, (2 * x.shape[2], 2 * x.shape[3])) + rir.resize(rir.warp(x, SHIFT), scale=2)

    x = noise(2, 3, 13, 7)
    assert_close(ANY_SIZE[tracer](function, X)(x), up(x) + up(shifted(x)))


@pytest.mark.parametrize("tracer", ["jit.trace", "export", "compile whole"])
def test_a_matrix_and_a_fill_follow_their_tensors(tracer):
    def function(x):
        return rir.warp(X, torch.eye(2, 3) + x[0] * torch.eye(2, 3).flip(1)[:1] * torch.eye(2, 1), fill=x[1])

    traced = TRACERS[tracer](function, torch.zeros(2))
    assert_close(traced(torch.tensor([1.0, 0.25])), shifted(X, 0.25))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: rir.resize(x, scale=x[0, 0, 0, 0] + 3), "scale: a tracer cannot follow the values"),
        (
            lambda x: rir.warp(x, [[1, 0, x[0, 0, 0, 0]], [0, 1, 0]]),
            "matrix: a tracer cannot follow the values",
        ),
        (lambda x: rir.warp(np.ones((5, 5)), x[0, 0, :2, :3]), "x is not a tensor"),
        (
            lambda x: rir.evaluate(rir.parse("rir 1 import\ngraph f(%x: f32[1]) {\nreturn %x\n}"), x),
            "interpreter",
        ),
    ],
)
def test_what_a_tracer_would_freeze_is_refused(function, cause):
    with pytest.raises(rir.ResampleError, match=cause):
        torch.jit.trace(function, X)


def test_a_live_module_goes_on_following_its_model_under_torch_compile():
    module = compiled(model := nn.Sequential(nn.Conv2d(3, 3, 1), nn.Upsample(scale_factor=2.0)), X)
    for fullgraph in (False, True):
        traced = dynamo(backend="aot_eager", fullgraph=fullgraph)(lambda x: module(x) + 1, X)
        model[1].scale_factor += 1
        assert_close(*(torch.autograd.grad(y.sum(), model[0].weight) for y in (traced(X), model(X))))


def test_an_array_is_resized_between_dynamos_graphs():
    traced = dynamo(backend="eager")(lambda x: torch.from_numpy(rir.resize(x.numpy(), scale=2)) + 1, X)
    assert_close(traced(OTHER), up(OTHER) + 1)


def test_numpys_numbers_as_sizes_under_torch_compile():
    traced = dynamo(backend="eager")(lambda x: rir.resize(x, (np.int64(16), np.int64(20))), X)
    assert_close(traced(OTHER), up(OTHER))


def test_a_compiled_function_may_call_backward():
    gain = torch.ones(3, 1, 1, requires_grad=True)
    dynamo(backend=backend)(lambda x: up(x * gain).sum().backward(), X)
    assert_close(gain.grad, up(X).sum((0, 2, 3)).view(3, 1, 1))


def test_a_function_transform_is_refused():
    for transform in (torch.func.vmap, torch.func.grad):
        with pytest.raises(rir.ResampleError, match="cannot be read in place"):
            transform(lambda x: rir.resize(x, scale=2).sum())(X)


def test_a_saved_trace_runs_in_another_process():
    torch.jit.save(torch.jit.trace(lambda x: rir.resize(x, scale=2), X), file := io.BytesIO())
    code = """import io, sys, torch, resample_ir.torch_backend
x = torch.rand(1, 2, 3, 4)
y = torch.jit.load(io.BytesIO(sys.stdin.buffer.read()))(x)
torch.testing.assert_close(y, torch.nn.functional.interpolate(x, scale_factor=2, mode="bilinear"))"""
    subprocess.run([sys.executable, "-c", code], input=file.getvalue(), check=True)


def test_an_exported_file_with_the_operator_loads(tmp_path):
    torch.export.save(
        torch.export.export(Function(lambda x: rir.resize(x, scale=2) + 1), (X,)), tmp_path / "m.pt2"
    )
    module = rir.compile(rir.load(tmp_path / "m.pt2"), strict=True)
    assert len(module.kernels) == 1
    assert_close(module(OTHER), up(OTHER) + 1)
