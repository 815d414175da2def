"""Holding every runner to eager PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from resample_ir.ir.ops.extern import has_externs
from resample_ir.ir.types import DType
from resample_ir.tools import compare
from tests.support.checks import runners

_FLOATS = {
    torch.float64: DType.F64,
    torch.float32: DType.F32,
    torch.float16: DType.F16,
    torch.bfloat16: DType.BF16,
}
# Absolute, for inputs whose largest magnitude is 1.
TOLERANCE = {theirs: compare.tolerance(ours, np.ones(1)) for theirs, ours in _FLOATS.items()}
# The `dynamic_shapes` of a model that takes one batch of images.
ANY_SIZE = ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)


def noise(*shape, dtype=torch.float32, seed=0):
    """Floats in [-1, 1), integers over the range of a byte, or bools."""
    unit = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    if dtype is torch.bool:
        return unit < 0.5
    if dtype.is_floating_point:
        return (2 * unit - 1).to(dtype)
    return (256 * unit - 128 * dtype.is_signed).to(dtype)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def strided(x):
    return x.repeat_interleave(2, -1).repeat_interleave(3, 1)[:, 1::3][..., 1::2]


LAYOUTS = [torch.clone, channels_last, strided]


def assert_runs_give(runs, inputs, expected, exact=False, relative=False):
    """`relative` is for arithmetic, whose results may be far larger than its inputs."""
    expected = [torch.as_tensor(leaf) for leaf in tree_leaves(expected) if leaf is not None]
    for name, run in runs.items():
        results = tree_leaves(run(*inputs))
        assert len(results) == len(expected), name
        for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            tolerance = 0 if exact else TOLERANCE.get(wanted.dtype, 0)
            torch.testing.assert_close(
                result,
                wanted.detach(),
                atol=tolerance,
                rtol=tolerance if relative else 0,
                equal_nan=True,
                msg=lambda text, place=f"{name}, output {position}": f"{place}: {text}",
            )


def assert_matches_eager(model, *inputs, split=False, **comparison):
    graph = rir.from_torch(model, inputs)
    assert has_externs(graph) == split
    assert_runs_give(runners(graph), inputs, model(*(x.contiguous() for x in inputs)), **comparison)
    return graph


def assert_refused_like_eager(model, *inputs, message):
    with pytest.raises((RuntimeError, ValueError, IndexError)):
        model(*inputs)
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(rir.from_torch(model, inputs), strict=True)


def assert_refuses_call(runs, inputs, message):
    for run in runs.values():
        with pytest.raises(rir.ResampleError, match=message):
            run(*inputs)


def up(x):
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def compiled(model, *inputs, dynamic=None, **options):
    return rir.compile(rir.from_torch(model, inputs, dynamic), **options)


def gradient(function, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x).square().sum(), x)[0]
