"""Timing one call, or ways side by side as `resample-ir bench` does."""

import time
from collections.abc import Sequence
from typing import Any

from benchmarks.runners import Call, Way
from resample_ir.tools.bench.timing import Entrant, Pace, time_in_turns

# Many short turns, because a shared machine's caches come and go within a second.
CAREFUL = Pace(rounds=21, turn_seconds=0.025, least_calls_in_a_turn=2, pause_seconds=0.08)


def time_once(call: Call) -> tuple[float, Any]:
    """The seconds and the result of a call that would not cost the same again."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def time_ways(ways: Sequence[Way], pace: Pace) -> list[float]:
    """The seconds for a call of each."""
    return [seconds for [seconds] in time_in_turns([Entrant([x.call], x.configure) for x in ways], pace)]
