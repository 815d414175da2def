"""What the tests of the benchmarks share. None of them looks at a measured time."""

import torch

from benchmarks.outcomes import Outcome
from resample_ir.tools.bench.timing import Pace

SMALL = ["nearest_1p7", "--grow=-100"]
ONCE = Pace(rounds=1, turn_seconds=0, least_calls_in_a_turn=1, pause_seconds=0)


def outcome(name, peer_seconds, compile_seconds=0, excuses=None):
    seconds = {"resample_ir": 1, "slow": 1000, "fast": peer_seconds}
    return Outcome(name, seconds, excuses or {}, compile_seconds, copy_seconds=0.001)


def planes(*shape):
    return torch.randn(shape or (1, 3, 20, 31))


def first_cells(output):
    return [line.split("|")[1].strip() for line in output.splitlines() if line.startswith("| ")]
