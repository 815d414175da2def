"""`out` and `threads` of `resize` and `warp`, and `out` under autograd."""

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import resample_ir as rir
from resample_ir.runtime.planning.planner import Planner
from tests.frontend.torch.eager import compiled, up

X = np.arange(2 * 9 * 12, dtype=np.float32).reshape(2, 9, 12)
SHIFT = np.array([[1.0, 0, 1], [0, 1, 0]])
SHIFTED = np.pad(X[..., 1:], [(0, 0), (0, 0), (0, 1)])
CALLS = {
    "resize": (lambda x, **k: rir.resize(x, scale=2, mode="nearest", **k), X.repeat(2, 1).repeat(2, 2)),
    "resize to the same size": (lambda x, **k: rir.resize(x, (9, 12), like="pillow", **k), X),
    "warp": (lambda x, **k: rir.warp(x, SHIFT, **k), SHIFTED),
    "warp that adds an axis": (lambda x, **k: rir.warp(x[0], [SHIFT.tolist()] * 3, **k), SHIFTED[[0, 0, 0]]),
}
each_call = pytest.mark.parametrize(("call", "expected"), CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("kind_of_out", [np.asarray, torch.from_numpy])
def test_out_is_filled_and_returned(call, expected, order, kind, kind_of_out):
    out = kind_of_out(np.full(expected.shape, np.nan, np.float32, order))
    assert call(kind(X), out=out) is out
    np.testing.assert_array_equal(out, expected)


@each_call
def test_a_bad_out_is_refused(call, expected):
    block = np.zeros(expected.size + X.size, np.float32)
    x, wide = block[: X.size].reshape(X.shape), np.zeros((*expected.shape, 2), np.float32)
    for message, out in [
        ("expected f32.*, got f32", expected[1:].copy()),
        ("expected f32.*, got f64", expected.astype(np.float64)),
        ("the array is read-only", np.broadcast_to(expected, expected.shape)),
        ("the array has gaps", wide[..., 0]),
        ("the array overlaps an input", block[1 : 1 + expected.size].reshape(expected.shape)),
        ("expected a NumPy array or a torch tensor, not int", 3),
    ]:
        with pytest.raises(rir.ResampleError, match=f"^(resize|warp): out: {message}"):
            call(x, out=out)


@each_call
def test_out_is_refused_under_autograd_and_tracers(call, expected):
    x, out = torch.tensor(X, requires_grad=True), torch.zeros(expected.shape)
    with pytest.raises(rir.ResampleError, match='input "x" takes part in autograd'):
        call(x, out=out)
    with pytest.raises(rir.ResampleError, match="out takes part in autograd"):
        call(X, out=out.clone().requires_grad_())
    with pytest.raises(rir.ResampleError, match="a tracer cannot follow a result that is written to out"):
        make_fx(lambda x: call(x, out=out))(x.detach())
    assert not out.any()
    with torch.no_grad():
        np.testing.assert_array_equal(call(x, out=out), expected)


def test_out_is_refused_beside_a_transform_or_a_fill_that_requires_grad():
    x, out = torch.tensor(X), torch.zeros(X.shape)
    with pytest.raises(rir.ResampleError, match='input "matrix" takes part in autograd'):
        rir.warp(x, torch.tensor(SHIFT, requires_grad=True), out=out)
    with pytest.raises(rir.ResampleError, match="fill takes part in autograd"):
        rir.warp(x, SHIFT, fill=torch.ones((), requires_grad=True), out=out)


@pytest.mark.parametrize("name", ["resize", "warp"])
def test_torch_compile_writes_out_between_its_graphs(name):
    (call, expected), x = CALLS[name], torch.tensor(X)
    torch.compiler.reset()
    with pytest.raises(Exception, match="a tracer cannot follow a result that is written to out"):
        torch.compile(call, backend="aot_eager", fullgraph=True)(x, out=torch.zeros(expected.shape))
    torch.compiler.reset()
    out = torch.zeros(expected.shape)
    result = torch.compile(lambda x: call(x + 0, out=out) + 1, backend="aot_eager")(x)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(result, expected + 1)


@pytest.mark.parametrize("name", ["resize", "warp"])
@pytest.mark.parametrize("is_traced", [False, True])
def test_threads_reach_the_plan(name, is_traced, monkeypatch):
    (call, expected), counts, plan = CALLS[name], [], Planner.frame
    monkeypatch.setattr(Planner, "frame", lambda self, *a: counts.append(self.threads) or plan(self, *a))

    def run(threads, x):
        def function(x):
            return call(x, threads=threads)

        return (make_fx(function)(x) if is_traced else function)(x)

    for threads in 5, np.int64(7):
        np.testing.assert_array_equal(run(threads, torch.tensor(X)), expected)
    assert counts == [5, 7]


@each_call
@pytest.mark.parametrize("threads", [0, -1, 1.0, "2", [1]], ids=repr)
def test_bad_threads_are_refused(call, expected, threads):
    with pytest.raises(rir.ResampleError, match=r"^(resize|warp): threads must be a whole number from 1 up"):
        call(X, threads=threads)


def test_autograd_notices_that_out_was_overwritten():
    x = torch.tensor(X[None])
    module, out = compiled(up, x), up(x)
    loss = (out * torch.ones(1, requires_grad=True)).sum()
    module(x * 0, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
