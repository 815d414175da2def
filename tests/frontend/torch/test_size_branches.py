"""Models that branch on their sizes, or that ask about constants, and what is said when that cannot be."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import resample_ir as rir
from resample_ir.frontend.torch.capture import ways
from resample_ir.ir.cases import each_case
from tests.frontend.torch.eager import (
    ANY_SIZE,
    assert_matches_eager,
    assert_refuses_call,
    assert_runs_give,
    noise,
)
from tests.support.checks import runners

X = noise(1, 2, 6, 9)
HERE = r"test_size_branches\.py:\d+"


def assert_serves(graph, model, *sizes):
    runs = runners(graph)
    for size in sizes:
        assert_runs_give(runs, [x := noise(1, 2, *size)], model(x))


def test_sides_that_differ_in_size_arithmetic_are_merged():
    def model(x):
        h, w = x.shape[2:]
        size = (8, int(8 * w / h)) if h < w else (math.ceil(math.sqrt(float(h * w))), 5)
        return F.interpolate(x, size=size, mode="bilinear")

    graph = rir.from_torch(model, X, ANY_SIZE)
    assert len(each_case(graph)) == 1
    assert_serves(graph, model, (6, 9), (9, 6), (7, 7), (1, 5), (30, 1))


def test_no_side_asks_again_for_what_the_ranges_imply():
    def model(x):
        return F.interpolate(x, size=(4, 6) if x.shape[2] < x.shape[3] else (6, 4), mode="bilinear")

    graph = rir.from_torch(model, X, ({2: Dim("h", min=4), 3: Dim("w", min=4)},))
    assert [str(x.op.that) for x in graph.nodes if not x.results] == ["4 <= h", "4 <= w"]


def test_other_sides_become_cases_within_the_users_ranges():
    def model(x):
        return -x[..., :5] if x.shape[3] == 12 else x.mT if x.shape[2] % 2 else x

    graph = rir.from_torch(model, X, ({2: Dim("h", max=20), 3: Dim("w", min=4)},))
    assert (str(graph.inputs[0].type), len(each_case(graph))) == ("f32[1, 2, h, w]", 3)
    assert_serves(graph, model, (6, 9), (7, 9), (7, 12), (20, 13))
    assert_refuses_call(
        runners(graph), [noise(1, 2, 21, 12)], r"h must be at most 20 \(this call has h = 21\)"
    )


def test_what_only_another_side_reads_is_followed():
    gain = torch.tensor(2.0)

    def model(x):
        return x * gain if x.shape[2] > 7 else x + 1

    module = rir.compile(rir.from_torch(model, X, ANY_SIZE))
    gain.fill_(3)
    assert module(X.mT).equal(model(X.mT))


def _fails(x):
    raise ValueError("too tall")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (_fails, "the model fails at .* ValueError: too tall"),
        (lambda x: x[0], "rank"),
        (lambda x: x.cumsum(2), "it needs operators that run in PyTorch"),
    ],
)
def test_a_side_that_cannot_be_traced_is_refused_with_its_cause(other, cause):
    graph = rir.from_torch(lambda x: other(x) if x.shape[2] > x.shape[3] else x + 1, X, ANY_SIZE)
    assert_runs_give(runs := runners(graph), [X], X + 1)
    assert_refuses_call(runs, [X.mT], f"branch at .*{HERE}.*{cause}.*this call has x_2 = 9, x_3 = 6")


def test_the_number_of_ways_is_bounded(monkeypatch):
    def model(x):
        while x.shape[3] > 10:
            x = x[..., ::2] + 1
        return x

    monkeypatch.setattr(ways, "MOST_WAYS", 2)
    graph = rir.from_torch(model, X, ({3: Dim.DYNAMIC},))
    assert_serves(graph, model, (6, 10), (6, 20))
    assert_refuses_call(runners(graph), [noise(1, 2, 6, 21)], "over 2 ways through its branches")


def test_a_model_that_needs_real_numbers_gets_them():
    def model(x):
        return x * {4: 2.0}.get(int(x.shape[3] / 2), 3.0)

    runs = runners(rir.from_torch(model, X, ANY_SIZE))
    assert_runs_give(runs, [X], model(X))
    assert_refuses_call(runs, [X.mT], "traced for sizes with")


def test_constants_are_read_as_they_are_at_that_point():
    def model(x):
        table = torch.zeros(3)
        table[1:] += 2
        return x * table.tolist()[2] if table.sum() > 3 else x

    assert_matches_eager(model, X)


def _overwritten_constant(x):
    table = torch.zeros(9)
    table[:4].copy_(x[0, 0, 0, :4])
    return x if table.sum() > 0 else -x


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "it branches on the values in a tensor; use torch.where"),
        (_overwritten_constant, "it branches on the values in a tensor"),
        (lambda x: x * len(range(x.argmax())), "it makes a Python number of a tensor's value"),
        (lambda x: x * len(x.nonzero()), "a shape depends on the values in a tensor"),
    ],
)
def test_a_refusal_has_the_cause_the_line_and_the_sizes(model, cause):
    with pytest.raises(rir.ResampleError, match=rf"{HERE}: {cause}.*traced at \[1, 2, 6, 9\]"):
        rir.from_torch(model, X)


def test_assigning_through_the_mask_that_picked():
    def model(x):
        y, source, mask = x + 1, x * 2, x[..., 0] > 0
        picked = source[mask]
        source += 1
        y[mask] = picked
        return y

    assert_matches_eager(model, X)
