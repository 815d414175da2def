"""The kinds of model, their arguments, results and parameters."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.frontend.torch.capture.example import copied
from tests.frontend.torch.eager import assert_matches_eager, assert_runs_give, noise
from tests.support.checks import runners


class Normalize(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(noise(3, 1, 1, seed=1))
        self.register_buffer("mean", noise(3, 1, 1, seed=2))
        self.register_buffer("floor", torch.tensor(-0.5), persistent=False)
        self.offset = torch.tensor(0.25)

    @torch.no_grad()
    def forward(self, x):
        y = F.interpolate(x, scale_factor=1.5, mode="bilinear")
        return ((y - self.mean) * self.gain + self.offset).clamp(min=self.floor)


def param_keys(graph):
    return {node.op.key for node in graph.nodes if node.op.name == "param"}


@pytest.mark.parametrize("route", ["module", "method", "symbolic_trace", "export"])
def test_parameters_and_buffers_become_params(route):
    model, x = Normalize(), noise(1, 3, 4, 6)
    source = {
        "module": lambda: model,
        "method": lambda: model.forward,
        "symbolic_trace": lambda: torch.fx.symbolic_trace(model),
        "export": lambda: torch.export.export(model, (x,)),
    }[route]()
    graph = rir.from_torch(source, None if route == "export" else x)
    assert param_keys(graph) >= {"gain", "mean", "floor"}
    assert_runs_give(runners(graph), [x], model(x))


def test_params_follow_the_live_model():
    model, x = torch.nn.Sequential(Normalize()), noise(1, 3, 4, 6)
    graph, before = rir.from_torch(model, x), model(x)
    live = runners(graph)
    snapshot = {name: live.pop(name) for name in list(live) if "parsing" in name}
    changes = [
        lambda: model.load_state_dict({"0.gain": noise(3, 1, 1, seed=3), "0.mean": torch.zeros(3, 1, 1)}),
        lambda: model[0].mean.add_(0.5),
        lambda: setattr(model[0], "gain", torch.nn.Parameter(torch.ones(3, 1, 1))),
        lambda: model.add_module("0", Normalize()),
    ]
    for change in changes:
        change()
        assert_runs_give(live, [x], model(x))
        assert_runs_give(snapshot, [x], before)


def test_inputs_take_the_arguments_names():
    def blend(Image, masks, weight):  # noqa: N803
        return Image * masks["soft"] * weight + masks["hard"]

    x, masks = noise(2, 3), {"soft": noise(2, 3, seed=1), "hard": noise(3, seed=2)}
    graph = rir.from_torch(blend, (x, masks, 0.5))
    assert (graph.name, [x.name for x in graph.inputs]) == ("blend", ["Image", "masks_soft", "masks_hard"])
    assert_runs_give(runners(graph), [x, *masks.values()], blend(x, masks, 0.5))


def test_examples_by_name_and_as_arrays():
    x = noise(2, 3)
    graph = rir.from_torch(lambda a, *, b: a - b, {"a": x.numpy(), "b": x})
    for run in runners(graph).values():
        assert torch.equal(run(b=x, a=3 * x), 3 * x - x)


def test_an_example_with_gaps_is_copied_with_its_strides():
    crop = noise(1, 9, 50)[:, 1::2, 3:9]
    for x in (crop, crop.expand(2, -1, -1), crop.unfold(2, 3, 1)):
        copy = copied(x)
        assert torch.equal(copy, x) and copy.stride() == x.stride() and copy.data_ptr() != x.data_ptr()


def test_one_tensor_as_the_example_of_two_inputs():
    x, y = noise(4), noise(4, seed=1)
    assert_runs_give(runners(rir.from_torch(torch.sub, (x, x))), [x, y], x - y)


def test_an_argument_named_like_a_parameter():
    class Scale(Normalize):
        def forward(self, gain):
            return gain * self.gain

    graph = assert_matches_eager(Scale(), noise(3, 2, 2))
    assert graph.inputs[0].name == "gain_"


def test_nested_results_are_flattened_and_named():
    graph = assert_matches_eager(lambda x: {"same": x, "levels": [x + 1, x * 2], "extra": None}, noise(3))
    assert graph.output_names == ("same", "levels.0", "levels.1")


def test_only_an_unusual_memory_order_is_recorded():
    planar, packed = noise(1, 3, 4, 5), noise(1, 4, 5, 3).permute(0, 3, 1, 2)
    graph = rir.from_torch(lambda a, b, c: a + b + c, (planar, packed, planar[:, :1].expand(1, 3, 4, 5)))
    assert [(x.order, x.example) for x in graph.inputs] == [(None, None), ((0, 2, 3, 1), None), (None, None)]
    assert [node.origin.name for node in graph.nodes] == ["add", "add_1"]


def test_importing_leaves_the_model_alone_and_prints_nothing(capfd, recwarn):
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = torch.zeros(())

        def forward(self, x):
            self.was_called = True
            self.calls += 1
            return x + self.calls

    model = Counting()
    with pytest.raises(rir.ResampleError, match="calls"):
        rir.from_torch(model, noise(3))
    with pytest.raises(rir.ResampleError, match="it branches on the values in a tensor"):
        rir.from_torch(lambda x: x if x.sum() > 0 else -x, noise(3))
    rir.from_torch(Normalize(), noise(1, 3, 4, 4))
    assert model.calls == 0
    assert not hasattr(model, "was_called")
    assert capfd.readouterr() == ("", "")
    assert not recwarn


def test_importing_leaves_pytorchs_shape_inference_alone():
    def rules():
        return (
            dict(torch._decomp.decomposition_table),
            dict(torch.ops.aten.max_pool1d.default.py_kernels),
            torch._meta_registrations.pooling_output_shape_pad_lr,
        )

    torch.export.export(torch.nn.ReLU(), (noise(3),)).run_decompositions({})  # torch fills its tables lazily
    before = rules()
    rir.from_torch(torch.nn.MaxPool1d(2), noise(1, 4))
    with pytest.raises(rir.ResampleError, match="cannot trace"):
        rir.from_torch(torch.nn.MaxPool1d(9), noise(1, 4))
    assert rules() == before


def test_the_converters_need_no_torch():
    code = "import sys, resample_ir.frontend.torch.aten.converters; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_threads_may_import_at_once():
    x = torch.rand(1, 2, 6, 6)
    models = [torch.nn.Upsample(scale_factor=float(n), mode="bilinear") for n in range(2, 6)]
    with ThreadPoolExecutor(len(models)) as pool:
        graphs = list(pool.map(lambda model: rir.from_torch(model, x), models))
    for model, graph in zip(models, graphs, strict=True):
        assert graph == rir.from_torch(model, x)
        torch.testing.assert_close(rir.evaluate(graph, x), model(x))
