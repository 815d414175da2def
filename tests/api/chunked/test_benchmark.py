"""The benchmark checks its results, and holds its figures to their goals."""

import numpy as np
import pytest

from benchmarks import chunked
from resample_ir.api.chunked import tasks
from resample_ir.tools.bench.timing import Pace

ONCE = Pace(rounds=1, turn_seconds=0, least_calls_in_a_turn=1, pause_seconds=0)


@pytest.mark.parametrize(("seconds", "peak", "status"), [(1.5, 110, 0), (1.6, 110, 1), (1.5, 120, 1)])
def test_the_goals(monkeypatch, capsys, seconds, peak, status):
    peaks = iter([100 << 20, peak << 20])
    monkeypatch.setattr(chunked, "CT_SHAPE", (1, 1, 1))
    monkeypatch.setattr(chunked, "race", lambda *_: chunked.Seconds(1, seconds, 2))
    monkeypatch.setattr(chunked, "peak_bytes", lambda *_: next(peaks))
    assert chunked.main([]) == status
    assert f"| 4.1 GiB | 4.1x | {peak} |" in capsys.readouterr().out


@pytest.mark.usefixtures("interpreted")
def test_only_a_right_answer_is_timed(monkeypatch):
    arguments = chunked.noise((8, 20, 20), "float32"), 1, (4, -1, -1), 1, ONCE
    assert min(chunked.race(*arguments)) > 0
    right = tasks._Kernel.__call__
    monkeypatch.setattr(tasks._Kernel, "__call__", lambda *given: right(*given) + 1)
    with pytest.raises(SystemExit, match="the chunks differ from the whole"):
        chunked.race(*arguments)


def test_the_peak_is_that_of_a_fresh_worker(monkeypatch, tmp_path):
    held_here = np.ones(chunked.WORKER_BYTES, np.uint8)
    monkeypatch.setattr(chunked, "WORKERS", 1)
    assert 0 < chunked.peak_bytes(200, tmp_path) < held_here.nbytes
