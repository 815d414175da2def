"""Each op's gradient in f64, against finite differences and against eager."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from tests.frontend.torch.eager import noise


def doubles(*shape, seed=0):
    return noise(*shape, dtype=torch.float64, seed=seed)


IMAGES = {1: doubles(2, 2, 7), 2: doubles(2, 2, 5, 7), 3: doubles(1, 2, 4, 5, 3)}
X, Y = IMAGES[2], doubles(2, 1, 7, seed=1)
SIZES = {1: (17,), 2: (3, 17), 3: (6, 2, 5)}
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
INDICES = torch.tensor([4, 0, 0, 2, -1, 1])


def together(*functions):
    """Importing costs the most, so related ops share a graph."""
    return lambda *inputs: [function(*inputs) for function in functions]


def resizes(rank):
    blends = [
        (LINEAR[rank], False),
        *[("bicubic", False), ("bicubic", True), ("bilinear", True)] * (rank == 2),
    ]
    options = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area")]
    options += [{"mode": m, "antialias": aa, "align_corners": ac} for m, aa in blends for ac in (False, True)]
    return together(*(partial(F.interpolate, size=SIZES[rank], **rules) for rules in options))


def pools(rank):
    def pool(name, *arguments, **options):
        return lambda x: getattr(F, f"{name}_pool{rank}d")(x, *arguments, **options)

    return together(
        pool("avg", 3, 2, 1, ceil_mode=True, count_include_pad=False),
        pool("max", 2, 1, 1, dilation=2),
        pool("max", 3, 2, 1, ceil_mode=True),
        pool("adaptive_avg", 2),
        pool("adaptive_max", 3),
    )


def samples(mode):
    options = [
        (padding, corners) for padding in ("zeros", "border", "reflection") for corners in (False, True)
    ]
    return together(*(partial(F.grid_sample, mode=mode, padding_mode=p, align_corners=c) for p, c in options))


def affine_warps(x, theta):
    return [F.grid_sample(x, F.affine_grid(theta, x.shape, c), align_corners=c) for c in (False, True)]


def arithmetic(x, y):
    z = x.abs() + 0.5
    unary = z.sqrt(), z.log(), x.exp(), x.sigmoid(), x.tanh(), x.sin(), x.cos(), -x, x.floor() * x, x**3
    return *unary, x + y, x - y, x * y, y / z, z**y, x.lerp(y, 0.3), x.float().double().detach() * 0 + y


def choices(x, y):
    bounds = x.maximum(y), x.minimum(y), x.clamp(-0.3, 0.4), x.relu(), F.leaky_relu(x), F.hardtanh(2 * x)
    return *bounds, torch.where(x > y, x, y)


def views(x, y):
    cuts = x[:, 1], x[..., 1:6:2], x[..., 1:-1, :].flip(2, 3), x.permute(3, 0, 2, 1).reshape(7, -1)
    pads = [F.pad(x, (2, 3, -1, 2), mode) for mode in ("constant", "reflect", "replicate", "circular")]
    joined = torch.cat([x, y.expand(2, 2, 1, 7), x], 2), torch.stack([y, -y], -1), y.repeat(1, 2, 2)
    return *cuts, *pads, *joined, F.pixel_shuffle(x.view(1, 4, 5, 7), 2)


def reductions(x):
    return x.sum((0, 3)), x.mean(2), x.amax((1, 2)), x.amin(), x.max(3).values, x.softmax(1), x.softmax(3)


def indexed(x):
    written = x.clone()
    written[:, :, INDICES[:2], INDICES[3:5]] = x[:, :, 0, :2] * 2
    blur = F.conv2d(x, torch.tensor([1.0, 2, 4]).double().expand(2, 1, 3, 3), stride=2, padding=1, groups=2)
    unpooled = F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)
    return x[:, :, INDICES], x[..., INDICES, INDICES], written, blur, unpooled


CASES = {
    **{f"resize {rank}-D": (resizes(rank), [x]) for rank, x in IMAGES.items()},
    **{f"pool {rank}-D": (pools(rank), [x]) for rank, x in IMAGES.items()},
    **{f"{m} 2-D": (samples(m), [X, 2.5 * doubles(2, 3, 5, 2)]) for m in ("bilinear", "nearest", "bicubic")},
    **{f"{m} 3-D": (samples(m), [IMAGES[3], 2 * doubles(1, 2, 3, 5, 3)]) for m in ("bilinear", "nearest")},
    "affine 2-D": (affine_warps, [X, doubles(2, 2, 3)]),
    "affine 3-D": (affine_warps, [IMAGES[3], doubles(1, 3, 4)]),
    "affine_grid": (lambda theta: F.affine_grid(theta, [2, 1, 3, 4], False), [doubles(2, 2, 3)]),
    "matrices": (lambda m: (m @ m.mT, m.inverse(), m.det()), [doubles(2, 3, 3) + torch.eye(3)]),
    "arithmetic": (arithmetic, [X, Y]),
    "choices": (choices, [X, Y]),
    "views": (views, [X, Y]),
    "reductions": (reductions, [X]),
    "indexed": (indexed, [X]),
}


def gradients(run, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    results = tree_leaves(run(*inputs))
    cotangents = [doubles(*y.shape, seed=k).to(y.dtype) for k, y in enumerate(results)]
    return torch.autograd.grad(results, inputs, cotangents, materialize_grads=True), cotangents


@pytest.mark.parametrize("name", CASES)
def test_gradcheck_and_eager_agree(name):
    function, inputs = CASES[name]
    graph = rir.from_torch(function, inputs)
    module = rir.compile(graph, strict=True)
    expected, cotangents = gradients(function, inputs)
    torch.testing.assert_close(gradients(module, inputs)[0], expected, rtol=1e-10, atol=1e-10)
    interpreted = tree_leaves(rir.evaluate(rir.parse(str(rir.vjp(graph))), *inputs, *cotangents))
    torch.testing.assert_close(tuple(interpreted), expected, rtol=1e-10, atol=1e-10)

    def joined(*inputs):  # one output, or gradcheck would compile a backward pass for each
        return torch.cat([y.flatten() for y in tree_leaves(module(*inputs))])

    assert gradcheck(joined, [x.clone().requires_grad_() for x in inputs], fast_mode=True)


def test_ties_go_where_eager_sends_them():
    def function(x, y):
        extremes = x.amax((2, 3)), x.max(3).values, x.min(2).values, F.max_pool2d(x, 3, 1)
        return *extremes, x.maximum(y), x.clamp(-1, 0), x.relu(), F.hardtanh(x), x.abs(), x.clamp(min=y)

    inputs = [X.round(), Y.round()]
    module = rir.compile(rir.from_torch(function, inputs))
    torch.testing.assert_close(gradients(module, inputs)[0], gradients(function, inputs)[0])


def test_a_grid_on_whole_pixels_takes_the_slopes_that_eager_does():
    grid = torch.arange(-6, 10.0).double().view(1, 1, 16, 1).expand(1, 1, 16, 2) / 2 - 1
    function, inputs = samples("bilinear"), [doubles(1, 1, 5, 5), grid.contiguous()]
    module = rir.compile(rir.from_torch(function, inputs))
    torch.testing.assert_close(gradients(module, inputs)[0], gradients(function, inputs)[0])


@pytest.mark.parametrize(
    ("mode", "padding", "fill"),
    [("cubic", "constant", 0.7), ("linear", "wrap", 0), ("linear", "symmetric", 0)],
)
def test_warp(mode, padding, fill):
    def warp(x, transform, name):
        return rir.warp(x, mode=mode, padding=padding, fill=fill, **{name: transform})

    x, matrix = X[0, 0].clone().requires_grad_(), torch.eye(3) + 0.1 * doubles(2, 3, 3)
    assert gradcheck(warp, [x, matrix.requires_grad_(), "matrix"], fast_mode=True)
    assert gradcheck(warp, [x, (6 * doubles(5, 7, 2)).requires_grad_(), "flow"], fast_mode=True)


@pytest.mark.parametrize(("like", "mode"), [("torch", "cubic"), ("opencv", "lanczos"), ("onnx", "linear")])
def test_resize(like, mode):
    assert gradcheck(partial(rir.resize, size=(3, 9), like=like, mode=mode), X.clone().requires_grad_())


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("fill", [1e9, torch.nan])
def test_a_fill_leaves_the_slopes_inside_the_image_alone(mode, fill):
    def slopes(fill):
        grid = torch.tensor([[[3.3, 2.6]]], requires_grad=True)
        return torch.autograd.grad(rir.warp(X[0, 0].float(), grid=grid, mode=mode, fill=fill).sum(), grid)

    torch.testing.assert_close(slopes(fill), slopes(0))


@pytest.mark.parametrize("x", [X[..., :1], X[:0]], ids=["of one column", "of an empty batch"])
def test_an_empty_strided_slice(x):
    def function(x):
        return torch.cat([x[::2, ..., ::2], x[::2, ..., 1::2]], 3)

    module = rir.compile(rir.from_torch(function, x))
    torch.testing.assert_close(gradients(module, [x])[0], gradients(function, [x])[0])
