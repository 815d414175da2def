import pytest
import torch

import resample_ir as rir


@pytest.fixture(autouse=True)
def _threads_restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def _wrong_answers(monkeypatch):
    monkeypatch.setattr(rir, "compile", lambda graph, threads: lambda x: rir.evaluate(graph, x) + 1e-3)
