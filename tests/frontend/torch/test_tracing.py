"""What `torch.export` would drop without a word."""

import pytest
import torch
from torch import nn

import resample_ir as rir
from tests.frontend.torch.eager import assert_matches_eager, assert_runs_give, noise, up
from tests.support.checks import runners

X = noise(2, 3, 5, 6)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.Dropout(0.1), nn.ReLU(inplace=True))

    def forward(self, x):
        y = up(x)
        return self.head(y) + y


def test_a_write_through_an_idle_dropout_reaches_its_operand():
    model = Residual().eval()
    assert_matches_eager(model, X)
    program = torch.export.export(model, (X,))
    before = str(program.graph)
    assert_runs_give(runners(rir.from_torch(program)), [X], model(X))
    assert str(program.graph) == before


def test_contiguous_holds_for_another_format_than_the_example():
    module = rir.compile(rir.from_torch(lambda x: up(x).contiguous(), X))
    assert module(X.contiguous(memory_format=torch.channels_last)).is_contiguous()


def test_a_write_through_an_idle_contiguous_reaches_its_operand():
    def model(x):
        y = up(x)
        y.contiguous().add_(1)
        return y

    assert_matches_eager(model, X)


class Averaging(nn.Module):
    def __init__(self, past):
        super().__init__()
        self.past = past

    def forward(self, x):
        self.past = up(x) if self.past is None else (self.past + up(x)) / 2
        return self.past


def test_state_in_an_attribute_is_not_frozen_silently():
    for past in (torch.zeros(2, 3, 10, 12), None):
        with pytest.raises(rir.ResampleError, match=r"keeps state in self\.past"):
            rir.from_torch(Averaging(past), X)


def test_assigning_data_is_refused():
    def model(x):
        y = up(x)
        y.data = y * 2
        return y

    with pytest.raises(rir.ResampleError, match=r"assigns to a tensor's \.data"):
        rir.from_torch(model, X)
