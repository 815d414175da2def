"""Timing calls in turns, so that a drift in the machine's speed falls on all of them."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

Steps: TypeAlias = Sequence[Callable[[], object]]  # they run in order, and each is timed

_ROUNDS_FOR_ALL = 5
_FAR_BEHIND = 4  # times the third fastest, since the copy floor and ours are usually the first two
_LONGEST_PAUSE_SECONDS = 0.05


class Entrant(NamedTuple):
    steps: Steps
    configure: Callable[[], object] = lambda: None  # makes the process-wide settings that the steps need


class Pace(NamedTuple):
    rounds: int
    turn_seconds: float
    least_calls_in_a_turn: int
    pause_seconds: float  # lets the spinning threads of the last entrant park
    most_seconds: float = math.inf  # after which no further round starts

    @staticmethod
    def within(seconds: float, entrants: int, threads: int) -> "Pace":
        """One that takes about `seconds` altogether."""
        share = seconds / (_ROUNDS_FOR_ALL * entrants)
        pause = min(_LONGEST_PAUSE_SECONDS, share / 2) if threads > 1 else 0
        return Pace(_ROUNDS_FOR_ALL, share - pause, 1, pause, seconds)

    def on(self, threads: int) -> "Pace":
        """On one thread there are none to wait for."""
        return self if threads > 1 else self._replace(pause_seconds=0)


def time_in_turns(entrants: Sequence[Entrant], pace: Pace) -> list[list[float]]:
    """The median seconds of each step of each entrant. One that is far behind sits out the later rounds."""
    turns: list[list[list[float]]] = [[] for _ in entrants]
    deadline = time.perf_counter() + pace.most_seconds
    for number in range(pace.rounds):
        bests = [min(map(sum, own), default=0) for own in turns]
        third = sorted(bests)[:3][-1]
        for entrant, own, best in zip(entrants, turns, bests, strict=True):
            if number < _ROUNDS_FOR_ALL or best <= _FAR_BEHIND * third:
                own.append(_turn(entrant, pace))
        if time.perf_counter() > deadline:
            break
    return list(map(_medians, turns))


def _turn(entrant: Entrant, pace: Pace) -> list[float]:
    entrant.configure()
    time.sleep(pace.pause_seconds)
    _lap(entrant.steps)  # wakes the entrant's threads, and gives it the caches
    laps: list[list[float]] = []
    end = time.perf_counter() + pace.turn_seconds
    while time.perf_counter() < end or len(laps) < pace.least_calls_in_a_turn:
        laps.append(_lap(entrant.steps))
    return _medians(laps)


def _lap(steps: Steps) -> list[float]:
    seconds = []
    for step in steps:
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return seconds


def _medians(rows: Iterable[Sequence[float]]) -> list[float]:
    return list(map(statistics.median, zip(*rows, strict=True)))
