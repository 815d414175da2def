"""Differential fuzzing of whole graphs, for as long as you like.

    python -m tests.fuzz.graphs --graphs 20000 --seed 0

Graph number S comes from seed S and `--sizes` alone. So a run resumes at the seed that it last printed, and
`--graphs 1 --seed S` repeats a finding. The exit status is 1 if there was one.
"""

import argparse
import faulthandler
import gc
import sys
import time
import traceback
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import lru_cache
from multiprocessing import get_context
from random import Random

import pytest

from resample_ir.runtime.cuda import kernels
from resample_ir.runtime.planning import backends
from tests.fuzz.graphs_properties import PROPERTIES, Case
from tests.gpu import stand_in

_EVERY = {"unfused": 10, "gradient": 5}  # these compile many kernels, so only some seeds get them
_MOST_VARIANTS = 2048  # of about a megabyte each
_MOST_SECONDS = 300  # for one property of one graph. Any longer is a hang
_REPORT_EVERY = 100


def _prepare_worker():
    faulthandler.enable()
    patch = pytest.MonkeyPatch()
    stand_in.StandIn().install(patch)
    patch.setattr(stand_in, "_check_types", lambda *call: None)  # it looks for a real driver on each call
    for module, name in ((backends, "loaded"), (kernels, "loaded_kernel")):
        patch.setattr(module, name, lru_cache(_MOST_VARIANTS)(getattr(module, name).__wrapped__))
    gc.freeze()
    gc.set_threshold(20_000)


@lru_cache(maxsize=1)
def _case(seed, sizes):
    return Case.drawn(Random(seed), sizes)


def _check(check, seed, sizes):
    """What went wrong, if anything, and the CPU time."""
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    start, problem = time.process_time(), None
    try:
        check(_case(seed, sizes))
    except Exception:
        problem = traceback.format_exc()
    faulthandler.cancel_dump_traceback_later()
    return problem, time.process_time() - start


class Worker:
    """A process that checks graphs, so that a crash in machine code is a finding like any other."""

    def __init__(self):
        self.pool = None

    def check(self, check, seed, sizes=None):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("spawn"), _prepare_worker)
        try:
            return self.pool.submit(_check, check, seed, sizes).result()
        except BrokenProcessPool:
            self.close()
            return "The process crashed or hung. Its stack is on standard error.", 0

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def fuzz(seeds, properties, sizes=None):
    """The number of findings."""
    worker, counts, seconds, findings = Worker(), Counter(), Counter(), 0
    for done, seed in enumerate(seeds, 1):
        for name, check in properties.items():
            if seed % _EVERY.get(name, 1):
                continue
            problem, spent = worker.check(check, seed, sizes)
            counts[name] += 1
            seconds[name] += spent
            if problem:
                findings += 1
                print(f"FINDING: seed {seed}, property {name}\n{problem}", flush=True)
                print(_case(seed, sizes), flush=True)
        if done % _REPORT_EVERY == 0 or done == len(seeds):
            each = ", ".join(f"{name} {n} ({1000 * seconds[name] / n:.0f} ms)" for name, n in counts.items())
            print(f"{done} graphs, {findings} findings, next seed {seed + 1}: {each}", flush=True)
    worker.close()
    return findings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--graphs", type=int, default=1000, help="how many to check")
    parser.add_argument("--seed", type=int, default=0, help="that of the first")
    parser.add_argument("--sizes", type=int, help="make every graph dynamic, and call it at this many")
    parser.add_argument("--properties", nargs="+", choices=PROPERTIES, default=list(PROPERTIES))
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.graphs)
    sys.exit(bool(fuzz(seeds, {name: PROPERTIES[name] for name in options.properties}, options.sizes)))


if __name__ == "__main__":
    main()
