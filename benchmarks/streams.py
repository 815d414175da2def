"""Race on streams in which no two images have one size, and on the fixed costs, on one thread.

The exit status is 1 if an answer is wrong or a figure misses its goal.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import torch

from benchmarks import report
from benchmarks.fixed_costs import ROW_BYTES, fixed_costs, peak_of_halving
from benchmarks.settings import disk_cache_in, on_one_core
from benchmarks.stream_jobs import StreamJob, stream_jobs
from benchmarks.timing import time_once
from resample_ir.tools.compare import compare

_WARM_UP_IMAGES, _TIMED_IMAGES = 100, 400
_SHORTEST_SIDE, _SIDES = 280, 420  # each side has one of that many lengths
_BYTE_ERROR, _FLOAT_ERROR = 1, 1e-4
_LEGEND = """\
Mean microseconds over all calls after a warm-up on other sizes, so planning and any late compilation count.
Again is the same call repeated at once, and Extra the difference. Worst is the slowest call at a new size."""


class WrongAnswerError(Exception):
    pass


class Stream(NamedTuple):
    """In seconds."""

    new: float
    again: float
    worst: float
    peers: dict[str, float]

    @property
    def extra(self) -> float:
        return self.new - self.again

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def speedup(self) -> float:
        return self.peers[self.fastest_peer] / self.new


def measure(job: StreamJob, seed: int) -> Stream:
    generator = np.random.default_rng(seed)
    canvas = generator.integers(0, 256, (_SHORTEST_SIDE + _SIDES,) * 2 + (3,), np.uint8)
    rows = []
    for cell in generator.choice(_SIDES**2, _WARM_UP_IMAGES + _TIMED_IMAGES, replace=False):
        height, width = (_SHORTEST_SIDE + length for length in divmod(cell, _SIDES))
        ours, peers = job(canvas[:height, :width].copy(), generator)
        (new, result), (again, _) = time_once(ours), time_once(ours)
        theirs = {name: time_once(call) for name, call in peers.items()}
        expected = np.asarray(next(iter(theirs.values()))[1])
        allowed = _BYTE_ERROR if expected.dtype == np.uint8 else _FLOAT_ERROR
        if not (verdict := compare(np.asarray(result), expected, allowed)):
            raise WrongAnswerError(f"on an image of {height} x {width}: {verdict}")
        rows.append({"new": new, "again": again} | {name: seconds for name, (seconds, _) in theirs.items()})
    timed = rows[_WARM_UP_IMAGES:]
    means = {key: statistics.mean(row[key] for row in timed) for key in timed[0]}
    return Stream(means.pop("new"), means.pop("again"), max(row["new"] for row in timed), means)


def _race_streams(seed: int, least_speedup: float, most_extra_microseconds: float) -> bool:
    print(f"{_LEGEND}\n")
    print(report.table_heading("Stream", "New", "Again", "Extra", "Worst", "Peer", "Speed-up", "Over"))
    streams = []
    for name, job in stream_jobs().items():
        try:
            streams.append(stream := measure(job, seed))
        except WrongAnswerError as error:
            print(f"{name} differs {error}")
            return False
        times = (stream.new, stream.again, stream.extra, stream.worst, stream.peers[stream.fastest_peer])
        figures = (f"{1e6 * seconds:.0f}" for seconds in times)
        print(report.cells(name, *figures, f"{stream.speedup:.2f}x", stream.fastest_peer), flush=True)
    speedups = [stream.speedup for stream in streams]
    mean, extra = statistics.geometric_mean(speedups), 1e6 * statistics.mean(x.extra for x in streams)
    print(f"\n- Geometric mean of the speed-up: **{mean:.2f}x**")
    print(f"- Worst speed-up: **{min(speedups):.2f}x**")
    print(f"- A new size adds: **{extra:.0f} µs**")
    return mean >= least_speedup and extra <= most_extra_microseconds


def _race_fixed_costs() -> bool:
    print(report.table_heading("Cost", "Time over OpenCV's", "Goal"))
    met = True
    for name, cost in fixed_costs().items():
        ratio = cost.ratio()
        print(report.cells(name, f"{ratio:.1f}x", f"{cost.goal:g}x"), flush=True)
        met &= ratio <= cost.goal
    return met


def _show_memory() -> None:
    before, after = peak_of_halving(ROW_BYTES)
    print(report.table_heading("Peak resident MiB", "Before", "After", "Added"))
    figures = (f"{size / 2**20:.0f}" for size in (before, after, after - before))
    print(report.cells(f"Halving a row of {ROW_BYTES:,} bytes with Lanczos", *figures))


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    with ExitStack() as settings:
        settings.enter_context(on_one_core())
        if options.empty_cache:
            settings.enter_context(disk_cache_in(settings.enter_context(TemporaryDirectory())))
        print(f"{report.processor()}, {report.thread_count(1)}.", f"{report.releases()}.\n", sep="\n")
        if options.memory:
            _show_memory()
            return 0
        met = (
            _race_fixed_costs() if options.fixed else _race_streams(options.seed, options.need, options.extra)
        )
    return int(not met)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.streams", description=__doc__)
    add, add_instead = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--need", type=float, default=0, metavar="RATIO", help="the least geometric mean of the speed-up")
    add(
        "--extra",
        type=float,
        default=math.inf,
        metavar="MICROSECONDS",
        help="the most that a new size may add",
    )
    add("--empty-cache", action="store_true", help="start from an empty disk cache, in a temporary folder")
    add_instead("--fixed", action="store_true", help="time tiny calls and a whole process instead")
    add_instead("--memory", action="store_true", help="measure the peak memory of halving a long row instead")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
