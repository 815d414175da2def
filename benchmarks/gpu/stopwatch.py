"""Timing calls on a GPU: on the device alone, back to back, and on the host alone."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch

from benchmarks.runners import Call

_WARM_UP_CALLS, _ROUNDS, _CALLS_IN_A_TURN = 3, 5, 20
_LARGE_BYTES = 1 << 30  # many times any L2 cache


class Seconds(NamedTuple):
    device: float  # between two events, from a cold L2 cache. The host is ahead, so its time is hidden
    wall: float  # for each of many calls in a row, until the last has finished
    host: float  # the same, until the last has been queued


def copying(total_bytes: int) -> Call:
    """Reads half of `total_bytes`, and writes the other half."""
    source, target = (torch.ones(total_bytes // 2, dtype=torch.uint8, device="cuda") for _ in range(2))
    return partial(target.copy_, source)


class Stopwatch:
    def __init__(self) -> None:
        self._large = torch.ones(_LARGE_BYTES // 4, device="cuda")
        self.bandwidth = 2 * _LARGE_BYTES / self.time_in_turns([copying(2 * _LARGE_BYTES)])[0].device

    def time_in_turns(self, calls: Sequence[Call]) -> list[Seconds]:
        """Medians. The calls take turns, so that a drift in the clocks falls on all."""
        for call in calls:
            for _ in range(_WARM_UP_CALLS):
                call()
        rounds = [
            [Seconds(self._on_device(call), *_back_to_back(call)) for call in calls] for _ in range(_ROUNDS)
        ]
        return [
            Seconds(*map(statistics.median, zip(*turns, strict=True))) for turns in zip(*rounds, strict=True)
        ]

    def _on_device(self, call: Call) -> float:
        new_event: Callable[..., torch.Event] = torch.cuda.Event
        laps = [[new_event(enable_timing=True) for _ in range(2)] for _ in range(_CALLS_IN_A_TURN)]
        for start, end in laps:
            self._large.sum()  # by reading, since writing would leave lines for the call to write back
            start.record()
            call()
            end.record()
        torch.cuda.synchronize()
        return statistics.median(start.elapsed_time(end) for start, end in laps) / 1000


def _back_to_back(call: Call) -> tuple[float, float]:
    start = time.perf_counter()
    for _ in range(_CALLS_IN_A_TURN):
        call()
    queued = time.perf_counter()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / _CALLS_IN_A_TURN, (queued - start) / _CALLS_IN_A_TURN
