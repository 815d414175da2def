"""Real models, end to end, against their framework alone. The networks among them are split."""

import argparse
import logging
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import onnx
import torch
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from benchmarks import report
from benchmarks.library_models import library_calls
from benchmarks.network_models import Segmenter, networks
from benchmarks.options import chosen, positive
from benchmarks.peers import onnxruntime
from benchmarks.runners import Job, Way, start_job
from benchmarks.timing import CAREFUL, time_ways
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.bench.timing import Pace
from resample_ir.tools.compare import Report, compare, compare_argmax, whole_model_tolerance


@torch.no_grad()
def disagreements(job: Job, answer: Any) -> list[Report]:
    """How the outputs differ from eager PyTorch's, if they do."""
    results = list(map(to_numpy, tree_leaves(answer)))
    if isinstance(job.model, Segmenter):
        scores = to_numpy(job.model.scores(*job.inputs))
        reports = [compare_argmax(results[0], scores, 1, whole_model_tolerance(scores))]
    else:
        pairs = zip(results, map(to_numpy, tree_leaves(job.model(*job.inputs))), strict=True)
        reports = [compare(x, wanted, whole_model_tolerance(wanted)) for x, wanted in pairs]
    return [x for x in reports if not x]


def _in_pytorch(job: Job) -> tuple[Way, Way]:
    module = rir.compile(job.graph, threads=job.threads)
    return Way(partial(module, *job.inputs)), Way(partial(job.model, *job.inputs))


def _in_onnxruntime(job: Job) -> tuple[Way, Way]:
    (whole,) = onnxruntime.ways(job)
    module = rir.compile(rir.from_onnx(onnx.load_from_string(job.onnx_model)), threads=job.threads)
    return Way(partial(module, *map(to_numpy, job.contiguous_inputs))), whole


# Each gives the split model, and the framework running all of it.
_FRAMEWORKS = {"PyTorch": _in_pytorch, "onnxruntime": _in_onnxruntime}


@torch.no_grad()
def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    models = library_calls() | networks()
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(models)}")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--framework", choices=_FRAMEWORKS, help="default: both")
    options = parser.parse_args(arguments)
    names = chosen(parser, "model", options.names, models)

    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(report.table_heading("Model", "Framework", "resample_ir", "Framework alone", "Speed-up"))
    for name in names:
        job = start_job(models[name], options.threads)
        for framework in [options.framework] if options.framework else _FRAMEWORKS:
            ours, theirs = _FRAMEWORKS[framework](job)
            if problems := disagreements(job, ours.call()):
                print(f"{name} differs with {framework}: {problems[0]}")
                return 1
            times = time_ways([ours, theirs], pace.on(job.threads))
            ratio = f"{times[1] / times[0]:.2f}x"
            print(report.cells(name, framework, *map(report.milliseconds, times), ratio), flush=True)
    return 0


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # each model would announce that it is split
    sys.exit(main(sys.argv[1:]))
