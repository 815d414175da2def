"""Freed results are used again, and live ones never are."""

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.ir.ops.pointwise import Neg
from resample_ir.runtime import memory
from resample_ir.runtime.memory import MOST_SPARE_BYTES
from tests.support.checks import traced_memory
from tests.support.graphs import build, noise

X = noise(700, 700)
NEGATE = rir.compile(build(lambda e, x: e.add(Neg(), x), X))


def test_a_freed_result_is_used_again():
    NEGATE(X)
    with traced_memory() as traced:
        result = NEGATE(X)
        _, peak = traced()
    assert peak < result.nbytes / 10
    assert result.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    "view",
    [lambda y: y[5], lambda y: y.T[::2][1:], memoryview, torch.from_numpy, torch.from_dlpack, np.ma.asarray],
)
def test_any_view_keeps_a_result_from_being_overwritten(view):
    kept = view(NEGATE(X))
    for _ in range(3):
        NEGATE(X + 1)
    np.testing.assert_array_equal(np.asarray(kept), np.asarray(view(-X)))


def test_little_is_kept(monkeypatch):
    monkeypatch.setattr(memory, "_blocks", ())  # older blocks would not be traced
    x = np.broadcast_to(np.float32(1), (MOST_SPARE_BYTES // 4 // 3,))
    module = rir.compile(build(lambda e, x: e.add(Neg(), x), x))
    with traced_memory() as traced:
        assert len([module(x) for _ in range(6)]) == 6
        kept, peak = traced()
    assert kept < 1.1 * MOST_SPARE_BYTES < peak
