"""`torch.compile` with our back end."""

import tomllib
from importlib.metadata import EntryPoint

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.api import graphs as api
from resample_ir.torch_backend import backend
from tests.frontend.torch.eager import channels_last, noise, up
from tests.frontend.torch.models import Decoder
from tests.support.checks import ROOT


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


def test_whole_numbers_that_keep_changing_share_an_import(modules):
    def function(x, height, width):
        return F.interpolate(x, (height, width), mode="bilinear")

    compiled, x = torch.compile(function, backend=backend, dynamic=True), noise(2, 3, 8, 9)
    for size in [(5, 12), (7, 4), (30, 11), (4, 4)]:
        torch.testing.assert_close(compiled(x, *size), function(x, *size))
    assert len(modules) == 1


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


def view_of_a_result(x):
    y = up(x).relu_()
    alpha, (red, green, _) = y[:, 2:], y.unbind(1)
    torch._dynamo.graph_break()
    alpha.clamp_(0.4, 0.6)
    red.zero_()
    return y, green


def two_views_without_their_base(x):
    y = up(x)
    flat, top = y.reshape(-1), y[:, :, : x.shape[2]]
    torch._dynamo.graph_break()
    top.add_(1)
    return flat


def view_of_an_input(x):
    y, row = up(x), x[:, :, 0]
    torch._dynamo.graph_break()
    row.zero_()
    return x, y


def view_of_an_input_that_is_written(x):
    y, row = up(x), x.mul_(2)[:, :, 0]
    torch._dynamo.graph_break()
    row.add_(1)
    return x, y


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [view_of_a_result, two_views_without_their_base, view_of_an_input, view_of_an_input_that_is_written],
)
@pytest.mark.filterwarnings("error:PyTorch runs")
def test_outputs_share_memory_as_in_eager(modules, function, dynamic):
    compiled = torch.compile(function, backend=backend, dynamic=dynamic)
    for x in (noise(2, 3, 4, 5), channels_last(noise(2, 3, 6, 7))):
        torch.testing.assert_close(compiled(x.clone()), function(x.clone()))
    assert modules


@pytest.mark.filterwarnings("ignore:PyTorch runs")
def test_inputs_may_share_memory_in_any_call(modules):
    def function(a, b):
        a.add_(1)
        return up(b)

    compiled = torch.compile(function, backend=backend)
    for start in (4, 2):
        x, twin = noise(1, 1, 8, 5), noise(1, 1, 8, 5)
        ours, theirs = (
            run(y[:, :, :4].clone() if start == 4 else y[:, :, :4], y[:, :, start : start + 4])
            for run, y in ((compiled, x), (function, twin))
        )
        torch.testing.assert_close((ours, x), (theirs, twin))
    assert modules


def reshapes_its_input(x):
    y = up(x)
    x.unsqueeze_(0)
    return x, y


def turns_autograd_on(x):
    torch.set_grad_enabled(True)
    return up(x)


BEYOND_US = {
    "an assertion on values": lambda x: (torch._assert_async(x.sum() < 1e3), up(x))[1],
    "another type": lambda x: up(x).to(torch.float8_e4m3fn).float(),
    "vmap": lambda x: torch.vmap(torch.sin)(up(x)),
    "grad mode": turns_autograd_on,
}


@pytest.mark.parametrize("kind", BEYOND_US)
def test_what_cannot_be_taken_stays_with_pytorch_unless_strict(modules, kind):
    function, x = BEYOND_US[kind], noise(2, 3, 4, 6)
    with torch.no_grad():
        expected = function(x), torch.is_grad_enabled()
    with torch.no_grad(), pytest.warns(UserWarning, match="PyTorch runs this graph"):
        torch.testing.assert_close(
            (torch.compile(function, backend=backend)(x), torch.is_grad_enabled()), expected
        )
    torch.compiler.reset()
    with pytest.raises(rir.ResampleError):
        torch.compile(function, backend=backend, options={"strict": True})(x)


@pytest.mark.filterwarnings("ignore:PyTorch runs")
def test_an_input_that_is_reshaped_in_place(modules):
    compiled = torch.compile(reshapes_its_input, backend=backend)
    torch.testing.assert_close(compiled(noise(2, 3, 4, 6)), reshapes_its_input(noise(2, 3, 4, 6)))


@pytest.mark.filterwarnings("ignore:PyTorch runs")
def test_bad_values_raise_pytorchs_own_error(modules):
    compiled = torch.compile(lambda x, index: up(x)[index], backend=backend)
    x = noise(2, 3, 4, 6)
    with pytest.raises(IndexError):
        compiled(x, torch.tensor([5]))
    torch.testing.assert_close(compiled(x, torch.tensor([1])), up(x)[1:])


def test_autocast(modules):
    model, x = Decoder(), noise(2, 3, 8, 8)
    with torch.autocast("cpu"):
        torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x), atol=3e-2, rtol=0)
    assert modules
