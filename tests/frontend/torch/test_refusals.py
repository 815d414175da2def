"""A model that cannot be imported or compiled says where and why."""

import re

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from tests.frontend.torch.eager import noise

LISTED = r'test_refusals\.py:\d+: node "(\w+)" \('


def refusal(*arguments):
    with pytest.raises(rir.ResampleError) as caught:
        rir.compile(rir.from_torch(*arguments), strict=True)
    return str(caught.value)


def test_everything_unsupported_is_listed_once():
    def model(x, weight):
        y = F.interpolate(F.conv2d(x, weight), scale_factor=2.0) + 1
        y = F.dropout(y.double() // 2.2, training=True)
        return y.cumsum(0).erf()

    lines = refusal(model, (noise(1, 3, 8, 8), noise(2, 3, 3, 3))).splitlines()[:-1]
    names = ["conv2d", "floor_divide", "native_dropout", "cumsum", "erf"]
    assert [re.match(LISTED, line)[1] for line in lines] == names
    assert "f64 has no exact remainder" in lines[1]
    assert "model.eval()" in lines[2]


def test_everything_that_pytorch_cannot_run_either_is_listed_once():
    def model(x):
        return x.to_sparse().to_dense().sin(), x.to(torch.float8_e5m2).float()

    lines = refusal(model, noise(1, 3, 8, 8)).splitlines()
    assert [re.match(LISTED, line)[1] for line in lines] == ["to_sparse", "_to_copy"]


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ((3, 0), torch.float32, {"size": (2, 2), "mode": "bilinear"}, "greater than 0|is empty"),
        ((3, 9), torch.float32, {"scale_factor": 0.2}, "greater than 0|length 0"),
        ((2, 2), torch.float32, {"size": (2**40, 2**40)}, "overflow|too large"),
        ((4, 4), torch.float32, {"size": 2, "mode": "lanczos"}, "requires antialias"),
        ((4, 4), torch.float32, {"size": 2, "mode": "linear"}, "needs 3D input"),
        ((4, 4), torch.float16, {"size": 2, "mode": "bicubic", "antialias": True}, "no CPU kernel .* f16"),
        ((4, 4), torch.int32, {"size": 2}, "no CPU kernel .* i32"),
        ((4,), torch.uint8, {"size": 2, "mode": "linear"}, "no CPU kernel .* u8"),
    ],
)
def test_a_resize_that_eager_refuses(shape, dtype, options, message):
    x = noise(1, 1, *shape, dtype=dtype)
    with pytest.raises((RuntimeError, ValueError)):
        F.interpolate(x, **options)
    with pytest.raises(rir.ResampleError, match=message):
        rir.from_torch(lambda x: F.interpolate(x, **options), x)


def _assign_rows(x):
    y = x + 1
    y[y[:, 0] > 0] = x[0]
    return y


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda image: image.mul_(2), 'input "image": the model writes to it in place'),
        (lambda x: x[0].zero_() + 1, 'input "x": the model writes to it in place'),
        (lambda x: x.to(torch.complex64), "the model returns a complex tensor"),
        (lambda x: x.to("meta"), "device=meta is not supported"),
        (
            lambda x: x.round(decimals=1),
            r'"aten.round.decimals" is not compiled: this operator is not supported',
        ),
        (lambda x: x.double() // 0.1, "f64 has no exact remainder"),
        (lambda x: x.int() ** x.int(), "a power of integers needs a constant exponent"),
        (lambda x: x.byte().clamp(0, 300), "300 does not fit u8"),
        (lambda x: x[x > 0] + 1, rf"\A{LISTED}.*aten.index.* a mask picks[^\n]*\nwithout strict"),
        (_assign_rows, "through one bool mask"),
        (lambda x: x + x[:, :2], "torch.export cannot trace the model: .*broadcast"),
        (lambda x: None, "returns nothing"),
    ],
)
def test_a_model_that_cannot_be_imported(model, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(rir.from_torch(model, noise(2, 3)), strict=True)


def test_a_model_that_updates_its_buffers():
    assert 'buffer "running_mean": the model updates it' in refusal(torch.nn.BatchNorm1d(3), noise(2, 3))


def test_wrong_arguments():
    program = torch.export.export(torch.nn.ReLU(), (noise(3),))
    assert "give example inputs" in refusal(torch.nn.ReLU())
    assert "not str" in refusal("model.pt", noise(3))
    assert "give dynamic_shapes to torch.export" in refusal(program, None, ({0: torch.export.Dim.AUTO},))
    assert 'input "input": torch.complex64' in refusal(torch.nn.Identity(), noise(3).to(torch.complex64))
