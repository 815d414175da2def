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

    def on(self, threads: int) -> "Pace":
        """On one thread there are none to wait for."""
        return self if threads > 1 else self._replace(pause_seconds=0)


# Many short turns, because a shared machine's caches come and go within a second.
CAREFUL = Pace(rounds=21, turn_seconds=0.025, least_calls_in_a_turn=2, pause_seconds=0.08)
_ROUNDS_FOR_ALL = 5
_FAR_BEHIND = 4  # times the third fastest, since the copy floor and ours are usually the first two


def time_in_turns(ways: Sequence[Way], pace: Pace) -> list[float]:
    """The seconds for a call of each. They take turns, so that a drift in the machine falls on all."""
    times: list[list[float]] = [[] for _ in ways]
    for number in range(pace.rounds):
        bests = sorted(min(own, default=0) for own in times)
        for way, own in zip(ways, times, strict=True):
            if number < _ROUNDS_FOR_ALL or min(own) <= _FAR_BEHIND * bests[:3][-1]:
                own.append(_turn(way, pace))
    return list(map(statistics.median, times))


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
