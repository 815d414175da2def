"""`torch.compile` with our back end."""

import tomllib
from importlib.metadata import EntryPoint

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir import api
from resample_ir.torch_backend import backend
from tests.support import ROOT
from tests.torch_frontend.eager import noise
from tests.torch_frontend.models import Decoder


@pytest.fixture
def modules(monkeypatch):
    """Every module that the back end compiles."""
    made, compile = [], api.compile
    monkeypatch.setattr(
        api, "compile", lambda *args, **named: made.append(compile(*args, **named)) or made[-1]
    )
    torch.compiler.reset()
    with torch.no_grad():
        yield made


def test_the_entry_point_names_the_back_end():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ((name, value),) = project["entry-points"]["torch_dynamo_backends"].items()
    assert name == "resample_ir"
    assert EntryPoint(name, value, "torch_dynamo_backends").load() is backend


@pytest.mark.parametrize(("dynamic", "imports"), [(False, 3), (None, 2), (True, 1)])
def test_a_network_at_several_sizes(modules, dynamic, imports):
    model = Decoder()
    compiled = torch.compile(model, backend=backend, dynamic=dynamic)
    for size in [(10, 12), (14, 18), (21, 9), (10, 12)]:
        x = noise(2, 3, *size)
        torch.testing.assert_close(compiled(x), model(x))
    assert len(modules) == imports


def test_numbers_among_the_arguments_and_results(modules):
    def function(x, scale, side):
        y = F.interpolate(x, scale_factor=scale, mode="bilinear")
        return y, F.adaptive_avg_pool2d(x, side) * scale, x.shape[2] + 1

    compiled = torch.compile(function, backend=backend, dynamic=True)
    for size, scale, side in [((8, 9), 1.5, 3), ((11, 7), 1.5, 3), ((11, 7), 2.25, 4)]:
        x = noise(2, 3, *size)
        torch.testing.assert_close(compiled(x, scale, side), function(x, scale, side))
    assert modules


def test_a_graph_break_and_a_part_without_resampling(modules):
    def function(x):
        gain = x.cumsum(3).amax().item()
        return F.interpolate(x, scale_factor=2.0) * gain

    x = noise(1, 2, 5, 6)
    torch.testing.assert_close(torch.compile(function, backend=backend)(x), function(x))
    assert len(modules) == 1


def test_options(modules):
    with pytest.raises(rir.ResampleError, match=r"conv2d.* is not compiled"):
        torch.compile(Decoder(), backend=backend, options={"strict": True})(noise(2, 3, 8, 8))
    with pytest.raises(Exception, match="there is no option fast"):
        torch.compile(Decoder(), backend=backend, options={"fast": True})(noise(2, 3, 8, 8))
