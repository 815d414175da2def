"""Timing calls in turns, so that a drift in the machine's speed falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

Steps: TypeAlias = Sequence[Callable[[], object]]  # they run in order, and each is timed

_ROUNDS = 5
_PAUSE_SECONDS = 0.05  # lets the spinning threads of the last entrant park


def time_in_turns(entrants: Mapping[str, Steps], seconds: float, threads: int) -> dict[str, list[float]]:
    """The median time of each step of each entrant, in about `seconds` altogether."""
    laps: dict[str, list[list[float]]] = {name: [] for name in entrants}
    turn, deadline = seconds / (_ROUNDS * len(entrants)), time.perf_counter() + seconds
    for _ in range(_ROUNDS):
        for name, steps in entrants.items():
            end = time.perf_counter() + turn
            if threads > 1:
                time.sleep(min(_PAUSE_SECONDS, turn / 2))
            _lap(steps)  # wakes the entrant's threads, and gives it the caches
            laps[name].append(_lap(steps))
            while time.perf_counter() < end:
                laps[name].append(_lap(steps))
        if time.perf_counter() > deadline:
            break
    return {name: list(map(statistics.median, zip(*times, strict=True))) for name, times in laps.items()}


def _lap(steps: Steps) -> list[float]:
    marks = [time.perf_counter()]
    for step in steps:
        step()
        marks.append(time.perf_counter())
    return [end - start for start, end in pairwise(marks)]
