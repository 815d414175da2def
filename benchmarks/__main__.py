"""Race compiled modules against their peers. The exit status is 1 if one of ours gives a wrong answer."""

import argparse
import logging
import sys
from collections.abc import Sequence

from benchmarks import report
from benchmarks.race import race
from benchmarks.runners import OURS, PEERS
from benchmarks.workloads import pipelines, single_ops


def main(arguments: Sequence[str]) -> int:
    known = [*single_ops(), *pipelines()]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="for every runner; default: 1")
    parser.add_argument("--grow", type=int, default=0, metavar="N", help="add N to the spatial extents")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no workload {', '.join(unknown)}; use {', '.join(known)}")
    if options.threads < 1:
        parser.error("--threads must be at least 1")

    workloads = single_ops(options.grow) | pipelines(options.grow)
    runners = [runner.name for runner in (OURS, *PEERS)]
    print(*report.heading(runners, options.threads, options.grow), sep="\n", flush=True)
    outcomes = []
    for name in dict.fromkeys(options.names or known):
        outcomes.append(race(name, workloads[name], PEERS, options.threads))
        print(report.row(outcomes[-1], runners), flush=True)
    print(*report.summary(outcomes), sep="\n")
    return int(any(OURS.name in outcome.excuses for outcome in outcomes))


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # each ONNX export lists the ops that torchvision would add
    sys.exit(main(sys.argv[1:]))
