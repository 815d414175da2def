"""Timing in turns, on a clock that only the steps move."""

from types import SimpleNamespace

import pytest

from resample_ir.tools.bench import timing
from resample_ir.tools.bench.timing import Entrant, Pace, time_in_turns


@pytest.fixture
def spent(monkeypatch):
    """The seconds of each step and pause so far."""
    seconds = []
    monkeypatch.setattr(
        timing, "time", SimpleNamespace(perf_counter=lambda: sum(seconds), sleep=seconds.append)
    )
    return seconds


def taking(spent, *seconds):
    return Entrant([lambda each=each: spent.append(each) for each in seconds])


def test_each_step_gets_its_own_time(spent):
    entrants = [taking(spent, 1, 2), taking(spent, 4)]
    assert time_in_turns(entrants, Pace(3, 10, 1, pause_seconds=100)) == [[1, 2], [4]]


def test_an_entrant_that_is_far_behind_takes_only_five_turns(spent):
    time_in_turns([taking(spent, seconds) for seconds in (1, 2, 3, 12, 13)], Pace(8, 0, 1, 0))
    assert (spent.count(12), spent.count(13)) == (2 * 8, 2 * 5)  # a turn has a call to warm up


def test_no_round_starts_once_the_time_is_up(spent):
    assert time_in_turns([taking(spent, 3), taking(spent, 5)], Pace.within(1, 2, threads=1)) == [[3], [5]]
    assert spent == [0, 3, 3, 0, 5, 5]
