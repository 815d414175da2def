"""Timing calls side by side."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.runners import Way


class Pace(NamedTuple):
    rounds: int
    turn_seconds: float
    least_calls_in_a_turn: int
    pause_seconds: float  # lets the spinning threads of the last runner park


CAREFUL = Pace(rounds=5, turn_seconds=0.1, least_calls_in_a_turn=3, pause_seconds=0.1)


def time_in_turns(ways: Sequence[Way], pace: Pace) -> list[float]:
    """The seconds for a call of each. They take turns, so that a drift in the machine falls on all."""
    rounds = [[_turn(way, pace) for way in ways] for _ in range(pace.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _turn(way: Way, pace: Pace) -> float:
    way.configure()
    time.sleep(pace.pause_seconds)
    call = way.call
    call()  # wakes the runner's threads, and gives it the caches
    times: list[float] = []
    end = time.perf_counter() + pace.turn_seconds
    while (start := time.perf_counter()) < end or len(times) < pace.least_calls_in_a_turn:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
