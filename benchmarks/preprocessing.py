"""Preprocessing pipelines on batches of photos, no two of which have one size. Planning is included.

The exit status is 1 if one of our answers is wrong.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch

from benchmarks import report
from benchmarks.options import chosen
from benchmarks.preprocessing_jobs import JOBS, Job
from benchmarks.runners import OURS
from benchmarks.settings import keep_freed_memory
from benchmarks.streams import photos
from benchmarks.timing import time_once
from resample_ir.tools.compare import compare

BATCH, WARM_UP_BATCHES, TIMED_BATCHES = 32, 4, 12


class WrongAnswerError(Exception):
    pass


def race(job: Job, seed: int) -> dict[str, float]:
    """Each runner's mean seconds for an image, after the warm-up."""
    generator, rows = np.random.default_rng(seed), []
    stream = photos(generator, BATCH * (WARM_UP_BATCHES + TIMED_BATCHES))
    for _ in range(WARM_UP_BATCHES + TIMED_BATCHES):
        ours, peers, error = job([next(stream) for _ in range(BATCH)], generator)
        timed = {name: time_once(call) for name, call in {OURS.name: ours, **peers}.items()}
        (_, results), (_, expected), *_ = timed.values()
        for result, reference in zip(results, expected, strict=True):
            if not (verdict := compare(np.asarray(result), np.asarray(reference), error)):
                raise WrongAnswerError(verdict)
        rows.append({name: seconds / BATCH for name, (seconds, _) in timed.items()})
    return {name: statistics.mean(row[name] for row in rows[WARM_UP_BATCHES:]) for name in rows[0]}


def _cells(seconds: dict[str, float]) -> Iterator[str]:
    ours = seconds.pop(OURS.name)
    yield report.milliseconds(ours)
    for peers in ([x for x in seconds if not x.endswith("tuned")], list(seconds)):
        best = min(peers, key=seconds.__getitem__)
        yield f"{seconds[best] / ours:.2f}x {best}"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.preprocessing", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(JOBS)}; default: all")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sizes; default: 0")
    options, status = parser.parse_args(arguments), 0
    names = chosen(parser, "job", options.names, JOBS)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    print(f"{report.processor()}.", f"{report.releases()}.\n", sep="\n")
    print(report.table_heading("Job", "Milliseconds", "Over the best peer", "With NumPy tuned too", "Goal"))
    for name in names:
        start, goal = JOBS[name]
        try:
            print(report.cells(name, *_cells(race(start(), options.seed)), f"{goal:g}x"), flush=True)
        except WrongAnswerError as error:
            print(f"{OURS.name} differs on {name}: {error}")
            status = 1
    return status


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
