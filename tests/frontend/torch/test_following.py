"""A module that was made from a live model gives what that model would give now."""

import copy
import dataclasses
import logging
import pickle
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torchvision import tv_tensors
from torchvision.transforms import v2

import resample_ir as rir
from tests.frontend.torch.eager import channels_last, compiled, gradient, noise, up

X = noise(2, 3, 8, 10)
GAIN = torch.tensor(2.0)
KEYS = ("size", "antialias")


@pytest.fixture
def retraces(caplog):
    """The log's line for each."""
    caplog.set_level(logging.INFO, "resample_ir")
    return lambda: [record.getMessage() for record in caplog.records if " again " in record.getMessage()]


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.Upsample(scale_factor=2.0, mode="bilinear"))


def test_train_and_eval_are_each_traced_once(retraces):
    model = nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Dropout(0.5))
    graph = rir.from_torch(model, X)
    module = rir.compile(graph)
    for _ in range(2):
        for run in (module, lambda x: rir.evaluate(graph, x)):
            model.eval()
            assert_close(run(X), model(X))
            model.train()
            assert 0.4 < (run(X) == 0).float().mean() < 0.6
    (line,) = retraces()
    assert "self.1.training changed" in line


def test_a_mode_that_cannot_be_traced_is_refused_until_it_ends():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Upsample(scale_factor=2.0)).eval()
    module = compiled(model, X)
    model.train()
    with pytest.raises(
        rir.ResampleError, match=r'training changed: buffer "0.running_mean": the model updates'
    ):
        module(X)
    assert model[0].num_batches_tracked == 0
    model.eval()
    assert_close(module(X), model(X))


def test_saving_and_pickling_take_the_model_as_it_stands(tmp_path):
    model = nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Dropout(0.5))
    module = compiled(model, X)
    model.eval()
    module.save(tmp_path / "m.rirm")
    for snapshot in (rir.load_module(tmp_path / "m.rirm"), pickle.loads(pickle.dumps(module))):
        assert_close(snapshot(X), model(X))


class Tunable(nn.Module):
    bias = 0.0

    def __init__(self):
        super().__init__()
        self.resize, self.gain = nn.Upsample(scale_factor=2.0), torch.ones(3, 1, 1)
        self.options, self.steps = types.SimpleNamespace(flip=False), [torch.relu]
        self.table, self.mean = {"power": 1}, np.zeros((3, 1, 1), np.float32)

    def forward(self, x):
        y = (self.resize(x) - torch.from_numpy(self.mean)) * self.gain * GAIN + self.bias
        for step in self.steps:
            y = step(y)
        return (y.flip(3) if self.options.flip else y) ** self.table["power"]


CHANGES = {
    "a number in a layer": lambda model, patch: setattr(model.resize, "scale_factor", 3.0),
    "a layer": lambda model, patch: setattr(model, "resize", nn.MaxPool2d(2)),
    "a hook": lambda model, patch: model.resize.register_forward_hook(lambda layer, x, y: y + 1),
    "a plain object": lambda model, patch: setattr(model.options, "flip", True),
    "a list": lambda model, patch: model.steps.append(torch.sin),
    "a dict": lambda model, patch: model.table.update(power=2),
    "a class attribute": lambda model, patch: patch.setattr(Tunable, "bias", 0.5),
    "what hides a class attribute": lambda model, patch: setattr(model, "bias", 0.5),
    "a global": lambda model, patch: patch.setitem(globals(), "GAIN", torch.tensor(3.0)),
    "a tensor, in place": lambda model, patch: model.gain.mul_(2),
    "a tensor, through .data": lambda model, patch: model.gain.data.mul_(2),
    "a tensor's .data": lambda model, patch: setattr(model.gain, "data", noise(3, 1, 1)),
    "a tensor, to another shape": lambda model, patch: setattr(model, "gain", noise(20)),
    "a NumPy array": lambda model, patch: model.mean.fill(0.25),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_follows_a_change_of(change, monkeypatch):
    module, before = compiled(model := Tunable(), X), model(X)
    assert_close(module(X), before)
    CHANGES[change](model, monkeypatch)
    assert not model(X).equal(before)
    assert_close(module(X), model(X))


def test_a_setting_that_the_model_also_writes(retraces):
    class Square(nn.Module):
        size = 16

        def forward(self, x):
            self.size = (self.size, self.size) if isinstance(self.size, int) else self.size
            return F.interpolate(x, self.size)

    module = compiled(model := Square(), X)
    assert_close(model(X), module(X))
    assert not retraces()
    model.size = 32
    assert_close(module(X), model(X))


@pytest.mark.parametrize(
    "read", [lambda x: vars(x), dataclasses.asdict, lambda x: {k: getattr(x, k) for k in KEYS}]
)
def test_settings_that_are_read_without_their_names(read):
    options = dataclasses.make_dataclass("Options", ["size", "antialias"])((4, 4), False)

    def model(x):
        return v2.functional.resize(x, **read(options))

    module = compiled(model, X)
    options.antialias = True
    assert_close(module(X), model(X))


def test_a_loop_may_keep_its_own_notes_beside_the_settings(retraces):
    settings = {"size": [4, 4], "iteration": 0, "losses": []}
    module = compiled(lambda x: F.interpolate(x, settings["size"]), X)
    for iteration in range(1, 10):
        settings.update(size=[4, 4], iteration=iteration)
        settings["losses"].append(1 / iteration)
        assert module(X).shape == (2, 3, 4, 4)
    assert len(retraces()) == 3
    settings["size"][0] = 5
    assert module(X).shape == (2, 3, 5, 4)


def test_an_edited_fx_graph():
    module = compiled(model := torch.fx.symbolic_trace(nn.Sequential(nn.Upsample(scale_factor=2.0))), X)
    with model.graph.inserting_before(end := model.graph.output_node()):
        end.args = (model.graph.call_function(torch.neg, end.args),)
    model.recompile()
    assert_close(module(X), model(X))


def test_a_module_may_take_the_place_of_its_models_forward():
    model = nn.Sequential(nn.Upsample(scale_factor=2.0, mode="bilinear"), nn.Dropout(1.0))
    model.forward = compiled(model, X)
    assert not model(X).any()
    model.eval()
    assert_close(model(X), up(X))


def test_tracing_again_inside_a_checkpoint():
    module, x = compiled(model := network(), X), X.clone().requires_grad_()
    model[1].scale_factor = 3.0
    results = checkpoint(module, x, use_reentrant=False), model(x)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_what_the_model_does_not_read_costs_no_trace(retraces):
    module = compiled(model := Tunable(), X)
    model.eval()
    model.epoch, model.options.note, model.resize.scale_factor = 3, "", float("2")
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            assert_close(module(X), model(X))
    assert not retraces()


@pytest.mark.parametrize("length", [1, 2000], ids=["small", "large"])
def test_a_tensor_that_keeps_changing_becomes_a_param(length, retraces):
    offset = torch.zeros(length)
    module = compiled(lambda x: up(x) + offset[0], X)
    for step in range(1, 3):
        offset.add_(step)
        assert_close(module(X), up(X) + offset[0])
        offset = offset * 2
        assert_close(module(X), up(X) + offset[0])
    assert len(retraces()) == 1


def test_a_blurs_filter_stays_folded_and_follows_its_changes():
    kernel = torch.ones(3, 1, 3, 3) / 9

    def blur(x):
        return F.conv2d(x, kernel, groups=3)

    module = compiled(blur, X, strict=True)
    kernel[:, :, 1] *= 2
    assert_close(module(X), blur(X))


def test_weights_behind_a_function_train_and_load():
    layer, twin = network(), network()
    twin.load_state_dict(layer.state_dict())
    for run, owner in ((compiled(lambda x: layer(x), X), layer), (twin, twin)):
        optimizer = torch.optim.SGD(owner.parameters(), lr=0.3)
        for _ in range(2):
            optimizer.zero_grad()
            run(X).square().mean().backward()
            optimizer.step()
    assert_close(layer.state_dict(), twin.state_dict())


def test_a_frozen_teacher_behind_a_function_follows_its_moving_average():
    teacher = nn.Conv2d(3, 64, 3, bias=False).requires_grad_(False)
    module = compiled(lambda x: up(teacher(x)), X)
    teacher.weight.data.mul_(0.5)
    assert_close(module(X), up(teacher(X)))


def test_a_tensor_that_comes_to_require_grad_gets_one():
    module = compiled(model := Tunable(), X)
    model.gain.requires_grad_()
    assert_close(*(torch.autograd.grad(run(X).sum(), model.gain) for run in (module, model)))


def test_a_computed_tensor_passes_its_gradient_on():
    source = torch.ones(3, 1, 1, requires_grad=True)
    gain = source * 2
    module = compiled(lambda x: up(x) * gain, X)
    gain = source * 3
    module(X).sum().backward()
    assert_close(source.grad, 3 * up(X).sum((0, 2, 3)).view(3, 1, 1))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_parameter_that_torchscript_reads_is_live():
    scale = torch.jit.trace(lambda x, gain: x * gain, (X, GAIN))
    gain = nn.Parameter(torch.tensor(2.0))
    module = compiled(lambda x: up(scale(x, gain)) + gain, X)
    gain.data.fill_(3)
    assert_close(*(torch.autograd.grad(y.square().sum(), gain) for y in (module(X), up(X * gain) + gain)))


@pytest.mark.parametrize("imported_under", [False, True])
def test_autocast(imported_under):
    model = network()
    with torch.autocast("cpu", enabled=imported_under):
        module = compiled(model, X)
    for enabled in (False, True):
        with torch.autocast("cpu", enabled=enabled):
            result, expected = module(X), model(X)
        assert_close(result, expected, atol=2e-2 if enabled else 1e-5, rtol=0)
        slopes = (torch.autograd.grad(y.float().mean(), model[0].weight) for y in (result, expected))
        assert_close(*slopes, atol=2e-3, rtol=0)


def test_a_saved_module_keeps_its_types_under_autocast():
    module = pickle.loads(pickle.dumps(compiled(model := network(), X)))
    with torch.autocast("cpu"):
        result = module(X)
    assert_close(result, model(X))


@pytest.mark.parametrize(
    "asks",
    [torch.is_grad_enabled, torch.is_inference_mode_enabled, lambda x: (x * 2).requires_grad],
    ids=["grad mode", "inference mode", "requires_grad"],
)
def test_a_branch_on_autograd(asks):
    def model(x):
        return up(x) if (asks(x) if asks.__name__ == "<lambda>" else asks()) else -up(x)

    module = compiled(model, X)
    for mode in (torch.no_grad, torch.enable_grad, torch.inference_mode):
        for x in (X, X.clone().requires_grad_()):
            with mode():
                assert_close(module(x), model(x))


def write_through_a_reshape(x):
    y = x * 2
    y.reshape(-1).add_(1)
    return up(y)


@pytest.mark.parametrize("model", [lambda x: up(x if x.is_contiguous() else -x), write_through_a_reshape])
def test_a_model_that_can_tell_the_layout(model):
    module = compiled(model, X)
    for x in (channels_last(X), X, noise(2, 3, 8, 11)[..., :10]):
        assert_close(module(x), model(x))


LABELS = tv_tensors.Mask(noise(1, 48, 64, dtype=torch.uint8) % 3 * 10)
BOXES = tv_tensors.BoundingBoxes(torch.tensor([[4.0, 6, 20, 30]]), format="XYXY", canvas_size=(48, 64))


def test_a_mask_is_resized_as_a_mask():
    resize, values = v2.Resize((24, 24)), LABELS.as_subclass(torch.Tensor)
    for example in (LABELS, values):
        module = compiled(resize, example)
        for x in (LABELS, values):
            assert type(module(x)) is type(resize(x))
            assert module(x).equal(resize(x))


def test_boxes_are_scaled_by_their_own_canvas():
    module = compiled(resize := v2.Resize((24, 24)), BOXES)
    for boxes in (BOXES, tv_tensors.wrap(BOXES + 1, like=BOXES, canvas_size=(96, 70))):
        assert_close(module(boxes), resize(boxes).as_subclass(torch.Tensor))


def test_an_example_of_zeros_does_not_hide_the_class():
    module = compiled(resize := v2.Resize((24, 24)), torch.zeros(1, 48, 64, dtype=torch.int64))
    assert module(labels := tv_tensors.Mask(LABELS.long())).equal(resize(labels))


@pytest.mark.parametrize("kind", [tv_tensors.Image, tv_tensors.Mask])
def test_a_subclass_is_kept(kind):
    crop, x = v2.CenterCrop(20), kind(LABELS)
    for example in (x, x.as_subclass(torch.Tensor)):
        module = compiled(crop, example)
        assert type(module(x)) is kind
        assert type(module(x.as_subclass(torch.Tensor))) is torch.Tensor
        assert module(x).equal(crop(x))


BRANCHES = {
    "n > 1": (lambda x: up(x) - up(x).mean(0) if x.shape[0] > 1 else up(x), (1, 3, 8, 10)),
    "n == 0": (lambda x: up(x).sum(0) if x.shape[0] != 0 else up(x).sum(0) - 1, (0, 3, 8, 10)),
    "h == w == 1": (lambda x: -up(x) if x.shape[2] == 1 and x.shape[3] == 1 else up(x), (4, 3, 1, 1)),
    "n == 1 and w > 50": (lambda x: -up(x) if x.shape[0] == 1 and x.shape[3] > 50 else up(x), (1, 3, 8, 60)),
    "squeeze": (lambda x: up(x).squeeze(), (1, 3, 8, 10)),
}
EVERY_LENGTH = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]


@pytest.mark.parametrize("branch", BRANCHES)
def test_a_branch_on_a_length_of_0_or_1(branch, retraces):
    model, shape = BRANCHES[branch]
    graph = rir.from_torch(model, X, EVERY_LENGTH)
    module, stored = rir.compile(graph), rir.compile(rir.parse(str(graph)))
    for x in (noise(*shape), noise(3, 3, 5, 4), noise(*(n if n < 4 else n + 1 for n in shape)), X):
        assert_close(module(x), model(x))
    assert len(retraces()) == 1
    with pytest.raises(rir.ResampleError, match=r"another branch where|squeeze would drop"):
        stored(noise(*shape))


def test_a_batch_of_one_that_takes_the_same_branch_needs_no_model(retraces, tmp_path):
    def model(x):
        return up(x[:1] if x.shape[0] == 1 else x)

    module = compiled(model, X, dynamic=EVERY_LENGTH)
    module.save(tmp_path / "m.rirm")
    for run in (module, rir.load_module(tmp_path / "m.rirm")):
        assert_close(run(X[:1]), model(X[:1]))
    assert not retraces()


@pytest.mark.parametrize("hidden_by", ["dropout", "a weight of zero"])
def test_a_lost_branch_is_found_even_behind(hidden_by):
    weight = nn.Parameter(torch.zeros(3, 1, 1) + (hidden_by == "dropout"))

    def model(x):
        y = up(x) - weight * up(x).mean(0) if x.shape[0] > 1 else up(x)
        return F.dropout(y, 1e-9, training=hidden_by == "dropout")

    module = compiled(model, X, dynamic=EVERY_LENGTH)
    weight.data.fill_(1)
    assert_close(module(X[:1]), up(X[:1]))


def test_a_batch_of_one_is_refused_only_on_the_branch_that_was_lost():
    model, _ = BRANCHES["n == 1 and w > 50"]
    stored = rir.compile(rir.parse(str(rir.from_torch(model, X, EVERY_LENGTH))))
    for x in (noise(1, 3, 5, 50), noise(2, 3, 5, 51)):
        assert_close(stored(x), model(x))


class Wrapper(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = network()
        self.fast = compiled(self.model, X)

    def forward(self, x):
        return self.fast(x)


def test_a_deep_copy_follows_the_copied_model():
    original = Wrapper()
    twin, alone = copy.deepcopy(original), copy.deepcopy(original.fast)
    before = original.model(X)
    for owner in (original, twin):
        owner.model.load_state_dict(network().state_dict())
    assert_close([original(X), twin(X), alone(X)], [original.model(X), twin.model(X), before])
    twin(X).sum().backward()
    assert twin.model[0].weight.grad is not None
    assert original.model[0].weight.grad is None


def test_a_model_that_cannot_be_copied_gives_a_snapshot():
    model = network()
    model.lock, before = threading.Lock(), model(X)
    snapshot = copy.deepcopy(compiled(model, X))
    model.load_state_dict(network().state_dict())
    assert_close(snapshot(X), before)


def test_a_model_that_holds_a_module_follows_the_model_behind_that():
    module = compiled(wrapper := Wrapper(), X)
    wrapper.model[1].scale_factor = 3.0
    assert_close(module(X), wrapper.model(X))


def test_the_backward_graph_follows_too():
    backward = rir.compile(rir.vjp(rir.from_torch(model := Tunable(), X)))
    model.gain.mul_(3)
    assert_close(backward(X, 2 * model(X)), gradient(model, X))


def test_threads_go_on_calling_while_one_traces_again():
    module = compiled(model := network(), X)

    def call(number):
        with torch.no_grad(), torch.autocast("cpu", enabled=number == 3):
            return module(X).float()

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(call, range(400)):
            assert_close(result, model(X), atol=2e-2, rtol=0)
