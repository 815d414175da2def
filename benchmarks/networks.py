"""Whole models, end to end: each through `from_torch` against eager, and through ONNX against onnxruntime."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from benchmarks import report
from benchmarks.network_models import Segmenter, native_models, split_models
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


def _ways(job: Job) -> list[Way]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = ort.InferenceSession(job.onnx_model, options, providers=["CPUExecutionProvider"])
    feed = {value.name: array for value, array in zip(session.get_inputs(), job.arrays, strict=True)}
    from_torch = rir.compile(job.graph, threads=job.threads)
    from_onnx = rir.compile(rir.from_onnx(onnx.load_from_string(job.onnx_model)), threads=job.threads)
    return [
        Way(lambda: from_torch(*job.inputs)),
        Way(lambda: job.model(*job.inputs)),
        Way(lambda: from_onnx(*job.arrays)),
        Way(lambda: session.run(None, feed)),
    ]


@torch.no_grad()
def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    models = native_models() | split_models()
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(models)}")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in models]:
        parser.error(f"there is no model {', '.join(unknown)}; use {', '.join(models)}")
    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(
        report.table_heading(
            "Model", "From torch", "Eager", "Speed-up", "From ONNX", "onnxruntime", "Speed-up"
        )
    )
    for name in options.names or models:
        job = start_job(models[name], options.threads)
        ways = _ways(job)
        for way in ways[::2]:
            if problems := disagreements(job, way.call()):
                print(f"{name} differs: {problems[0]}")
                return 1
        times, cells = time_in_turns(ways, pace), []
        for ours, theirs in (times[:2], times[2:]):
            cells += [report.milliseconds(ours), report.milliseconds(theirs), f"{theirs / ours:.2f}x"]
        print(report.cells(name, *cells), flush=True)
    return 0


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the ONNX export lists the ops that torchvision would add
    sys.exit(main(sys.argv[1:]))
