"""Whole networks, end to end, split between our kernels and PyTorch, against eager PyTorch."""

import argparse
import logging
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from benchmarks import report
from benchmarks.network_models import Segmenter, networks
from benchmarks.options import positive
from benchmarks.runners import Job, Way, start_job
from benchmarks.timing import CAREFUL, Pace, time_in_turns
from resample_ir.compare import Report, compare, compare_argmax
from resample_ir.ir.hosts import to_numpy

# Of the largest result. It covers a rounding of a computed coordinate, and sums that run in another order.
_RELATIVE_ERROR = 2e-4


@torch.no_grad()
def disagreements(job: Job, answer: Any) -> list[Report]:
    """How the outputs differ from eager PyTorch's, if they do."""
    results = list(map(to_numpy, tree_leaves(answer)))
    if isinstance(job.model, Segmenter):
        scores = to_numpy(job.model.scores(*job.inputs))
        reports = [compare_argmax(results[0], scores, 1, _RELATIVE_ERROR * float(np.abs(scores).max()))]
    else:
        pairs = zip(results, map(to_numpy, tree_leaves(job.model(*job.inputs))), strict=True)
        reports = [compare(x, wanted, _RELATIVE_ERROR * float(np.abs(wanted).max())) for x, wanted in pairs]
    return [x for x in reports if not x]


@torch.no_grad()
def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    models = networks()
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(models)}")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in models]:
        parser.error(f"there is no model {', '.join(unknown)}; use {', '.join(models)}")
    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(report.table_heading("Model", "resample_ir", "eager", "Speed-up"))
    for name in options.names or models:
        job = start_job(models[name], options.threads)
        ours = Way(partial(rir.compile(job.graph, threads=job.threads), *job.inputs))
        if problems := disagreements(job, ours.call()):
            print(f"{name} differs: {problems[0]}")
            return 1
        times = time_in_turns([ours, Way(partial(job.model, *job.inputs))], pace.on(job.threads))
        print(report.cells(name, *map(report.milliseconds, times), f"{times[1] / times[0]:.2f}x"), flush=True)
    return 0


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # each model would announce that it is split
    sys.exit(main(sys.argv[1:]))
