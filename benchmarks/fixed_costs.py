"""The costs that do not come from pixels: a tiny call, a whole process, and the memory for a long row.

The exit status is 1 if a cost misses its goal.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

import resample_ir as rir
from benchmarks import report
from benchmarks.runners import Call
from benchmarks.settings import on_cores
from benchmarks.timing import time_once

ROW_BYTES = 4_000_000
_CALL_PAIRS, _PROCESS_PAIRS = 2001, 7
_WITH_AN_IMAGE = "import numpy as np; x = np.zeros((375, 500, 3), np.uint8); "

# The peak is read from /proc, since the one that getrusage gives starts at that of the parent process.
_HALVE_A_ROW = """
import pathlib, re, sys
import numpy as np
import resample_ir as rir

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

row = np.random.default_rng(0).integers(0, 256, (1, int(sys.argv[1])), np.uint8)
resize, before = rir.resize, peak()
resize(row, (1, row.size // 2), mode="lanczos", like="pillow")
print(before, peak())
"""


class FixedCost(NamedTuple):
    ours: Call
    opencv: Call
    pairs: int  # how many times the two are timed
    goal: float  # the most that the ratio should be

    def ratio(self) -> float:
        """The median of our time over OpenCV's."""
        return statistics.median(
            time_once(self.ours)[0] / time_once(self.opencv)[0] for _ in range(self.pairs)
        )


class PeakBytes(NamedTuple):
    """The most resident memory that a process has held."""

    before: int
    after: int


def fixed_costs() -> dict[str, FixedCost]:
    image, matrix = np.zeros((8, 8, 3), np.uint8), np.array([[1, 0.1, 0], [0, 1, 0.5]])
    return {
        "tiny resize": FixedCost(
            lambda: rir.resize(image, (4, 4), axes=(0, 1)),
            lambda: cv2.resize(image, (4, 4)),
            _CALL_PAIRS,
            goal=3,
        ),
        "tiny warp": FixedCost(
            lambda: rir.warp(image, matrix, axes=(0, 1)),
            lambda: cv2.warpAffine(image, matrix, (8, 8)),
            _CALL_PAIRS,
            goal=2.5,
        ),
        "process": FixedCost(
            _process("import resample_ir as r; r.resize(x, (224, 224), axes=(0, 1), like='opencv')"),
            _process("import cv2; cv2.resize(x, (224, 224))"),
            _PROCESS_PAIRS,
            goal=2.5,
        ),
    }


def _process(code: str) -> Call:
    return lambda: subprocess.run([sys.executable, "-c", _WITH_AN_IMAGE + code], check=True)


def peak_of_halving(row_bytes: int) -> PeakBytes:
    """Around halving one row with Lanczos, in a fresh process."""
    printed = subprocess.check_output([sys.executable, "-c", _HALVE_A_ROW, str(row_bytes)], text=True)
    return PeakBytes(*map(int, printed.split()))


def main(arguments: Sequence[str]) -> int:
    argparse.ArgumentParser("python -m benchmarks.fixed_costs", description=__doc__).parse_args(arguments)
    print(f"{report.processor()}, {report.thread_count(1)}.", f"{report.releases()}.\n", sep="\n")
    print(report.table_heading("Cost", "Time over OpenCV's", "Goal"))
    cv2.setNumThreads(1)
    met = True
    with on_cores(1):
        for name, cost in fixed_costs().items():
            ratio = cost.ratio()
            print(report.cells(name, f"{ratio:.1f}x", f"{cost.goal:g}x"), flush=True)
            met &= ratio <= cost.goal
        before, after = (size / 2**20 for size in peak_of_halving(ROW_BYTES))
    print(f"\n- Halving a row of {ROW_BYTES:,} bytes with Lanczos: {before:.0f} to {after:.0f} MiB at most")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
