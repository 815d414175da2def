"""Importing does not harm a model, and refuses one whose calls a single trace could not stand for."""

import functools
import itertools
import random
import threading
import types

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import resample_ir as rir
from tests.frontend.torch.eager import compiled, noise, up

X = noise(2, 3, 8, 10)
GRIDS = {}


def ramp(width):
    return torch.arange(width) / 10


def cached_in_a_global(x):
    if "ramp" not in GRIDS:
        GRIDS["ramp"] = ramp(10)
    return up(x * GRIDS["ramp"])


def cached_in_a_closure():
    ramps = {}
    return lambda x: up(x * ramps.setdefault(x.shape, ramp(x.shape[3])))


def memoized(size):
    cached = functools.lru_cache(size)(ramp)
    return lambda x: up(x * cached(10)) * cached(20)


class CachedInTheClass:
    ramps = {}  # noqa: RUF012

    def __call__(self, x):
        return up(x * self.ramps.setdefault("ramp", ramp(10)))


class CachedByWidth(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ramp", None, persistent=False)

    def forward(self, x):
        if self.ramp is None or self.ramp.shape[0] != x.shape[3]:
            self.ramp = ramp(x.shape[3])
        return up(x * self.ramp)


@pytest.mark.parametrize(
    "make",
    [
        lambda: cached_in_a_global,
        cached_in_a_closure,
        lambda: memoized(None),
        lambda: memoized(1),
        CachedInTheClass,
        CachedByWidth,
    ],
)
def test_a_cache_holds_no_fake_tensor_afterwards(make):
    module = compiled(model := make(), X)
    for x in (X, 1 - X):
        expected = model(x)
        assert type(expected) is torch.Tensor
        assert_close(module(x), expected)


def test_a_cache_does_not_fix_a_dynamic_length():
    module = compiled(model := CachedByWidth(), X, dynamic=[{3: Dim.DYNAMIC}])
    for width in (7, 12):
        assert_close(module(x := noise(2, 3, 8, width)), model(x))


def test_a_hugging_face_processor_still_gives_its_own_pixels():
    from transformers import ViTImageProcessor

    def pixels(processor, image):
        return processor(images=image, return_tensors="pt")["pixel_values"]

    processor, image = ViTImageProcessor(), noise(3, 40, 50, dtype=torch.uint8)
    module = compiled(lambda image: pixels(processor, image), image)
    expected = pixels(ViTImageProcessor(), image)
    again = pixels(processor, image)
    assert type(again) is torch.Tensor
    assert again.equal(expected)
    assert_close(module(image), expected)
    processor.do_normalize = False
    assert_close(module(image), pixels(processor, image))


class Stateful(nn.Module):
    step = 0

    def __init__(self, update):
        super().__init__()
        self.update, self.past, self.history, self.notes = update, None, [], types.SimpleNamespace(count=0)

    def forward(self, x):
        return self.update(self, up(x))


def counts(self, y):
    self.step += 1
    return y * self.step


def warms_up(self, y):
    self.notes.count += 1
    return y if self.notes.count < 1000 else -y


def toggles(self, y):
    self.past = not self.past
    return y.flip(3) if self.past else y


def subtracts_the_first_frame(self, y):
    self.past = y if self.past is None else self.past
    return y - self.past


def averages_recent_frames(self, y):
    self.history[:] = [*self.history[-1:], y]
    return sum(self.history) / len(self.history)


@pytest.mark.parametrize("example", [X, X * 0], ids=["noise", "zeros"])
@pytest.mark.parametrize(
    ("update", "place"),
    [
        (counts, "self.step"),
        (warms_up, "self.notes.count"),
        (toggles, "self.past"),
        (subtracts_the_first_frame, "self.past"),
        (averages_recent_frames, "self.history"),
    ],
)
def test_state_is_refused_by_name_and_left_as_it_was(update, place, example):
    model = Stateful(update)
    with pytest.raises(rir.ResampleError, match=f"keeps state in {place}"):
        rir.from_torch(model, example)
    assert (model.step, model.past, model.history, model.notes.count) == (0, None, [], 0)


def test_state_that_has_no_name_is_refused_too():
    steps = itertools.count(1)
    with pytest.raises(rir.ResampleError, match="one call of the model differs from the next"):
        rir.from_torch(lambda x: up(x) * next(steps), X)


def test_what_is_only_written_is_no_state():
    def keeps_notes(self, y):
        self.step += 1
        self.past = y
        self.history.append("called")
        return self.past * 2

    model = Stateful(keeps_notes)
    assert_close(compiled(model, X)(1 - X), up(1 - X) * 2)
    assert (model.step, model.past, model.history) == (0, None, [])


@pytest.mark.parametrize("kind", [list, dict])
def test_a_hook_that_only_collects_features_is_refused(kind):
    model, features = nn.Sequential(nn.Upsample(scale_factor=2.0), nn.ReLU()), kind()
    keep = features.append if kind is list else functools.partial(features.__setitem__, "up")
    model[0].register_forward_hook(lambda layer, inputs, output: keep(output))
    with pytest.raises(rir.ResampleError, match="which a compiled call would not do"):
        rir.from_torch(model, X)
    assert not features


def test_a_loss_that_is_kept_for_the_caller_is_refused():
    def keeps_a_penalty(self, y):
        self.penalty = y.abs().mean()
        return y

    with pytest.raises(rir.ResampleError, match=r"collects tensors in self\.penalty"):
        rir.from_torch(Stateful(keeps_a_penalty), X)


def test_state_in_a_numpy_array_is_refused_and_left_as_it_was():
    gain = np.ones(1)
    with pytest.raises(rir.ResampleError, match="keeps state"):
        rir.from_torch(lambda x: up(x) * np.multiply(gain, 0.5, out=gain).item(), X)
    assert gain == 1


def test_another_threads_work_is_neither_undone_nor_blamed():
    shared, done, draws = {"size": (4, 4), "frames": []}, threading.Event(), []

    def record():
        while not done.wait(0.001):
            draws.append(random.random())
            shared["frames"].append(draws[-1])

    (thread := threading.Thread(target=record)).start()
    try:
        rir.from_torch(lambda x: F.interpolate(x, shared["size"]), X)
    finally:
        done.set()
        thread.join()
    assert shared["frames"] == draws
    assert len(set(draws)) == len(draws) > 0


def test_a_lazy_layer_must_be_called_first():
    with pytest.raises(rir.ResampleError, match="lazy parameters; call it once"):
        rir.from_torch(model := nn.LazyConv2d(4, 1), X)
    assert_close(model(X), compiled(model, X)(X))


def test_a_hook_may_hand_features_to_a_later_layer():
    backbone, features = nn.Sequential(nn.Upsample(scale_factor=2.0), nn.ReLU()), {}
    backbone[0].register_forward_hook(lambda layer, inputs, output: features.update(up=output))

    def model(x):
        return backbone(x) + features["up"]

    assert_close(compiled(model, X)(1 - X), model(1 - X))


def test_a_write_to_a_closed_over_tensor_is_refused_and_does_not_happen():
    total, mean, variance = torch.zeros(()), torch.zeros(3), torch.ones(3)
    with pytest.raises(rir.ResampleError, match='tensor "total": the model updates it'):
        rir.from_torch(lambda x: up(x) * total.add_(1), X)
    with pytest.raises(rir.ResampleError, match='tensor "mean": the model updates it'):
        rir.from_torch(lambda x: F.batch_norm(x, mean, variance, training=True), X)
    assert (total.item(), mean.tolist(), variance.tolist()) == (0, [0] * 3, [1] * 3)


OWN_RANDOM, OWN_GENERATOR = random.Random(0), np.random.default_rng(0)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: random.random() < 1e-9, "draws from Python's random"),
        (lambda: np.random.rand() < 1e-9, "draws from numpy.random"),
        (lambda: OWN_RANDOM.random() < 1e-9, "draws from OWN_RANDOM"),
        (lambda: OWN_GENERATOR.random() < 1e-9, "draws from OWN_GENERATOR"),
        (lambda: np.random.default_rng().random() < 0.5, "draws random numbers"),
    ],
)
def test_python_and_numpy_randomness_is_refused_and_uses_up_no_draw(draw, cause):
    def states():
        shared = random.getstate(), np.random.get_state()[1:3]
        return *shared, OWN_RANDOM.getstate(), OWN_GENERATOR.bit_generator.state

    before = states()
    with pytest.raises(rir.ResampleError, match=cause):
        rir.from_torch(lambda x: up(x.flip(3) if draw() else x), X)
    np.testing.assert_equal(states(), before)


def test_a_generator_with_a_fixed_seed_is_a_constant():
    def model(x):
        return up(x) * np.random.default_rng(7).random()

    assert_close(compiled(model, X)(X), model(X))


def test_pytorchs_randomness_stays_in_the_graph():
    before = torch.get_rng_state()
    module = compiled(lambda x: up(x) + torch.rand(1), X)
    assert torch.get_rng_state().equal(before)
    assert not module(X).equal(module(X))


@pytest.mark.parametrize("example", [X, X * 0], ids=["noise", "zeros"])
def test_a_model_that_tells_tracing_from_eager_is_refused(example):
    with pytest.raises(rir.ResampleError, match="the trace differs from the model on the example"):
        rir.from_torch(lambda x: up(x) if torch.compiler.is_exporting() else up(x) * 2, example)


def test_an_example_on_which_the_model_fails_is_refused():
    with pytest.raises(rir.ResampleError, match=r"fails on the example .*out of bounds"):
        rir.from_torch(lambda x, index: x[index], (X, torch.tensor([0, 5])))


def test_named_examples_keep_the_order_of_the_signature():
    def model(a, b, *, c):
        return up(a) - 2 * up(b) + c

    inputs = X, X + 1, torch.tensor(3.0)
    shapes = {"a": None, "b": None, "c": None}
    graph = rir.from_torch(model, {"c": inputs[2], "b": inputs[1], "a": X}, shapes)
    assert_close(rir.compile(graph)(*inputs), model(X, X + 1, c=3))
