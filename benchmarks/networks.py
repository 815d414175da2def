"""Real models, end to end, against their framework alone. The networks among them are split."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from benchmarks import network_routes as routes
from benchmarks import report
from benchmarks.library_models import library_calls
from benchmarks.network_models import Segmenter, networks
from benchmarks.network_zoo import roi_align, scores_of_pixels, zoo
from benchmarks.options import chosen, positive
from benchmarks.runners import Job, Way, start_job
from benchmarks.settings import keep_freed_memory
from benchmarks.timing import CAREFUL, time_ways
from benchmarks.workloads import Builder
from resample_ir.ir.types import Array
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.bench.timing import Pace
from resample_ir.tools.compare import (
    Report,
    compare,
    compare_argmax,
    whole_model_tolerance,
)

_PACE = CAREFUL._replace(least_calls_in_a_turn=1, most_seconds=3)
_FRAMEWORKS = ("PyTorch", "torch.compile", "onnxruntime")
# Dynamo takes long over a network, and export cannot take a detector or quantized tensors.
_THROUGH_DYNAMO = {"lraspp", "lraspp_int8", "resnet_fpn", "mask_rcnn", "photo_lraspp_int8", "photo_mask_rcnn"}
_QUANTIZED_RESIZES = {"quantized_linear": "linear", "quantized_nearest": "nearest"}


@torch.no_grad()
def disagreements(job: Job, answer: Any) -> list[Report]:
    """How the outputs differ from eager PyTorch's, if they do."""
    results = _arrays(answer)
    if isinstance(job.model, Segmenter):
        scores = to_numpy(job.model.scores(*job.inputs))
        reports = [compare_argmax(results[0], scores, 1, whole_model_tolerance(scores))]
    else:
        pairs = zip(results, _arrays(job.model(*job.inputs)), strict=True)
        reports = [compare(x, wanted, whole_model_tolerance(wanted)) for x, wanted in pairs]
    return [x for x in reports if not x]


def departures(name: str, rivals: routes.Rivals) -> list[Report]:
    """How our outputs differ from the framework's own, if they do."""
    reports = []
    for x, wanted in zip(_arrays(rivals.ours()), _arrays(rivals.theirs()), strict=True):
        if name in _QUANTIZED_RESIZES:  # a tie between two levels may round either way
            reports.append(compare(x, wanted, 1))
        elif wanted.dtype.kind == "f":
            level = np.diff(np.unique(wanted)).min() if name.endswith("_int8") else 0
            reports.append(compare(x, wanted, whole_model_tolerance(wanted) + level))
        elif name.startswith("photo_lraspp"):
            reports += _departures_of_labels(name, x, wanted)
        else:
            reports.append(compare(x, wanted))
    return [x for x in reports if not x]


def _departures_of_labels(name: str, labels: Array, wanted: Array) -> list[Report]:
    """A near tie may go either way, which only the float network's scores can show."""
    job = start_job(zoo()[name], torch.get_num_threads())
    vars(job.model)["finish"] = scores_of_pixels
    (scores,) = _arrays(job.model(*job.inputs))
    if not name.endswith("_int8"):
        return [compare_argmax(labels, scores, 1, whole_model_tolerance(scores))]
    # Quantized scores tie often, and one rounding of the input changes many. So the labels need only be
    # twice as close to the framework's as those of the float network are.
    is_close = 2 * np.count_nonzero(labels != wanted) <= np.count_nonzero(scores.argmax(1) != wanted)
    return [] if is_close else [compare(labels, wanted)]


def _arrays(results: Any) -> list[Array]:
    return list(map(to_numpy, tree_leaves(results)))


def frameworks_of(name: str) -> Iterator[str]:
    if name not in _QUANTIZED_RESIZES and not name.endswith(("_int8", "mask_rcnn")):
        yield "PyTorch"
    if name in _THROUGH_DYNAMO:
        yield "torch.compile"
    yield "onnxruntime"


def rivals_in(framework: str, name: str, build: Builder, threads: int) -> routes.Rivals:
    job, is_int8 = start_job(build, threads), name.endswith("_int8")
    if framework != "onnxruntime":
        route = routes.imported if framework == "PyTorch" else routes.through_dynamo
        return route(routes.quantized_in_pytorch(job) if is_int8 else job)
    arrays = list(map(to_numpy, job.contiguous_inputs))
    model = routes.traced_to_onnx(job) if name in zoo() or name == "roi_align_300" else job.onnx_model
    return routes.through_onnx(
        routes.quantized_in_onnxruntime(model, arrays) if is_int8 else model, arrays, threads
    )


def _contest(
    name: str, framework: str, models: dict[str, Builder], threads: int
) -> tuple[routes.Rivals, list[Report]]:
    if name in _QUANTIZED_RESIZES:
        rivals = routes.quantized_resize(_QUANTIZED_RESIZES[name])(threads)
    else:
        rivals = rivals_in(framework, name, models[name], threads)
    if name in library_calls() | networks():  # eager is the judge of these, whichever way they came
        return rivals, disagreements(start_job(models[name], threads), rivals.ours())
    return rivals, departures(name, rivals)


@torch.no_grad()
def main(arguments: Sequence[str], pace: Pace = _PACE) -> int:
    models = library_calls() | networks() | zoo() | {"roi_align_300": roi_align}
    known = [*models, *_QUANTIZED_RESIZES]
    groups = {
        "libraries": [*library_calls(), *networks()],
        "zoo": [name for name in zoo() if not name.startswith("photo_")],
        "photos": [name for name in zoo() if name.startswith("photo_")],
        "operators": ["roi_align_300", *_QUANTIZED_RESIZES],
    }
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    choices = f"a group ({', '.join(groups)}) or a model; default: all of {', '.join(known)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--framework", choices=_FRAMEWORKS, help="default: all")
    options = parser.parse_args(arguments)
    names = chosen(parser, "model", [x for name in options.names for x in groups.get(name, [name])], known)

    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(report.table_heading("Model", "Framework", "resample_ir", "Framework alone", "Speed-up"))
    status = 0
    for name in names:
        for framework in (x for x in frameworks_of(name) if options.framework in (None, x)):
            rivals, problems = _contest(name, framework, models, options.threads)
            if problems:
                print(f"{name} differs with {framework}: {problems[0]}")
                status = 1
                continue
            times = time_ways([Way(rivals.ours), Way(rivals.theirs)], pace.on(options.threads))
            ratio = f"{times[1] / times[0]:.2f}x"
            print(report.cells(name, framework, *map(report.milliseconds, times), ratio), flush=True)
    return status


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # each model would announce that it is split
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
