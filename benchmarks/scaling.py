"""How time and memory grow with ten times the pixels. The exit status is 1 if an answer is wrong."""

import argparse
import sys
import tracemalloc
from collections.abc import Sequence
from typing import NamedTuple
from unittest import mock

import torch

from benchmarks import report
from benchmarks.checks import check
from benchmarks.options import chosen, positive
from benchmarks.runners import OURS, Call, copy_floor, start_job
from benchmarks.timing import CAREFUL, time_ways
from benchmarks.workloads import all_workloads
from resample_ir.runtime import memory
from resample_ir.tools.bench.timing import Pace

PIXELS = 10
ALLOWED_GROWTH = 12  # or the copy's, which is more where the larger job no longer fits a cache


class Growth(NamedTuple):
    small: float
    large: float

    @property
    def factor(self) -> float:
        return self.large / self.small


class Scaling(NamedTuple):
    seconds: Growth
    copy_seconds: Growth
    extra_bytes: Growth
    problems: list[str]

    @property
    def within_limit(self) -> bool:
        return self.seconds.factor <= max(ALLOWED_GROWTH, self.copy_seconds.factor)


def extra_bytes(call: Call) -> int:
    """The most that one planned call holds beyond its result, of what Python and NumPy allocate."""
    call()
    # A workspace that an earlier call left behind would be used without showing in the peak.
    with mock.patch.object(memory, "MOST_SPARE_BYTES", 0):
        tracemalloc.start()
        try:
            result = call()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    return int(peak - result.nbytes)


@torch.no_grad()
def measure(name: str, threads: int, grow: int, pace: Pace) -> Scaling:
    jobs = [start_job(all_workloads(grow, pixels)[name], threads) for pixels in (1, PIXELS)]
    ours = [OURS.prepare(job)[0] for job in jobs]
    extra = [extra_bytes(way.call) for way in ours]
    reports = [
        check(name, job, way.answer(), torch_arithmetic=True) for job, way in zip(jobs, ours, strict=True)
    ]
    times = time_ways([*ours, *map(copy_floor, jobs)], pace)
    return Scaling(Growth(*times[:2]), Growth(*times[2:]), Growth(*extra), [str(x) for x in reports if not x])


def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads; default: all")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--grow", type=int, default=0, metavar="N", help="first add N to the spatial extents")
    options = parser.parse_args(arguments)
    names = chosen(parser, "workload", options.names, all_workloads())

    print(f"{report.processor()}, {report.thread_count(options.threads)}, grow {options.grow}.")
    print(f"Milliseconds. Within: our growth is at most {ALLOWED_GROWTH} or the copy's, whichever is more.")
    print("Extra is the memory that a call takes beyond its inputs and output, once it is planned.\n")
    large = f"at {PIXELS}x"
    titles = ("Ours", large, "Growth", "Copy", large, "Growth", "Within", "Extra KiB", large)
    print(report.table_heading("Workload", *titles), flush=True)
    scalings = {}
    for name in names:
        scalings[name] = measure(name, options.threads, options.grow, pace)
        print(_row(name, scalings[name]), flush=True)

    within = sum(scaling.within_limit for scaling in scalings.values())
    most, where = max((max(scaling.extra_bytes), name) for name, scaling in scalings.items())
    print(f"\n- Within the limit: **{within} of {len(names)}**")
    print(f"- Most extra memory: **{most / 1024:.0f} KiB** on {where}")
    for name, scaling in scalings.items():
        for problem in scaling.problems:
            print(f"- {OURS.name} differs on {name}: {problem}")
    return int(any(scaling.problems for scaling in scalings.values()))


def _row(name: str, scaling: Scaling) -> str:
    times = (
        text
        for growth in (scaling.seconds, scaling.copy_seconds)
        for text in (*map(report.milliseconds, growth), f"{growth.factor:.1f}x")
    )
    extra = (f"{size / 1024:.0f}" for size in scaling.extra_bytes)
    return report.cells(name, *times, "yes" if scaling.within_limit else "**no**", *extra)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
