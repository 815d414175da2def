"""The cost of a call itself: bilinear x2 of a 1x3x8x8 input, which is almost no work."""

import argparse
import logging
import sys
from collections.abc import Sequence
from dataclasses import replace

import torch

import resample_ir as rir
from benchmarks import report
from benchmarks.checks import Rule, check_by_rule
from benchmarks.models import Resize
from benchmarks.options import positive
from benchmarks.peers import PEERS
from benchmarks.runners import Way, start_job
from benchmarks.timing import CAREFUL, time_ways
from resample_ir.tools.bench.timing import Pace

_CALLS_PER_READING = 100  # so that reading the clock is no part of a figure


@torch.no_grad()
def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    threads = parser.parse_args(arguments).threads

    job = start_job(lambda: (Resize("bilinear", scale=2.0), (torch.randn(1, 3, 8, 8),)), threads)
    module, [tensor], [array] = rir.compile(job.graph, threads=threads), job.inputs, job.arrays
    stored = rir.compile(rir.parse(str(job.graph)), threads=threads)  # which has no live model to check
    ways = {
        "resample_ir, torch input, stored graph": Way(lambda: stored(tensor)),
        "resample_ir, NumPy input": Way(lambda: module(array)),
        "resample_ir, torch input": Way(lambda: module(tensor)),
    }
    for peer in (PEERS["onnxruntime"], PEERS["eager"]):
        if peer.installed:
            [ways[peer.name]] = peer.prepare(job)
        else:
            print(f"Missing, and so not timed: {peer.name}.")
    for name, way in ways.items():
        if not (verdict := check_by_rule(Rule(), job, way.answer(), torch_arithmetic=name != "onnxruntime")):
            print(f"{name} differs: {verdict}")
            return 1

    print(f"{report.processor()}, {report.thread_count(threads)}.", f"{report.releases()}.\n", sep="\n")
    print(report.table_heading("Runner", "Microseconds"))
    for name, seconds in zip(ways, time_ways(list(map(_repeated, ways.values())), pace), strict=True):
        print(report.cells(name, f"{1e6 * seconds / _CALLS_PER_READING:.2f}"))
    return 0


def _repeated(way: Way) -> Way:
    def calls() -> None:
        call = way.call
        for _ in range(_CALLS_PER_READING):
            call()

    return replace(way, call=calls)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the ONNX export lists the ops that torchvision would add
    sys.exit(main(sys.argv[1:]))
