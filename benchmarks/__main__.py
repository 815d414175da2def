"""Race compiled modules against their peers. The exit status is 1 if one of ours gives a wrong answer."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.checks import rule_of
from benchmarks.options import chosen
from benchmarks.outcomes import Results
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.runners import OURS, start_job
from benchmarks.settings import disk_cache_in
from benchmarks.timing import CAREFUL
from benchmarks.workloads import all_workloads
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.tools.bench.timing import Pace


def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    options = _parse(arguments)
    peers = [PEERS[name] for name in options.peers if PEERS[name].installed]
    missing = [name for name in options.peers if not PEERS[name].installed]
    runners = [runner.name for runner in (OURS, *peers)]
    workloads = all_workloads(options.grow)
    results = Results(report.processor(), report.releases(), options.grow, missing, {})

    print(f"{results.processor}, grow {results.grow}.", f"{results.releases}.", report.LEGEND, sep="\n")
    if missing:
        print(f"Missing, and so not raced: {', '.join(missing)}. The `peers` extra installs them.")
    for threads in options.threads:
        print(f"\n## {report.thread_count(threads)}\n", report.heading(runners), sep="\n", flush=True)
        outcomes = results.outcomes[threads] = []
        for name in options.names:
            # With either cache, an earlier race would have paid for this compile.
            loaded.cache_clear()
            with disk_cache_in(""):
                outcomes.append(race(name, start_job(workloads[name], threads), rule_of(name), peers, pace))
            print(report.row(outcomes[-1], runners), flush=True)
            if options.json:
                results.save(options.json)  # as it goes, so that a peer's crash loses nothing
        print("", *report.summary(outcomes), sep="\n")
    return int(any(OURS.name in x.excuses for outcomes in results.outcomes.values() for x in outcomes))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    known = all_workloads()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(known)}")
    add("--threads", nargs="+", action="extend", metavar="N", help="one race for each count; default: 1")
    add("--peers", default=",".join(PEERS), metavar="A,B", help="default: %(default)s")
    add("--grow", type=int, default=0, metavar="N", help="add N to the spatial extents")
    add("--json", type=Path, metavar="FILE", help="save the outcomes, for benchmarks.chart")
    options = parser.parse_args(arguments)

    # In `--threads 1 2 area_down`, argparse gives the name to --threads.
    words = options.threads or ["1"]
    names = [*options.names, *(word for word in words if word[:1].isalpha())]
    counts = [word for word in words if not word[:1].isalpha()]
    if not counts or not all(count.isdecimal() and int(count) >= 1 for count in counts):
        parser.error("--threads must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    options.threads = list(dict.fromkeys(map(int, counts)))
    options.names = chosen(parser, "workload", names, known)
    options.peers = chosen(parser, "peer", options.peers.split(","), PEERS)
    return options


if __name__ == "__main__":
    os.environ["RESAMPLE_IR_CACHE_DIR"] = "off"  # or an earlier run would have paid for the compiles
    logging.disable(logging.WARNING)  # each ONNX export lists the ops that torchvision would add
    sys.exit(main(sys.argv[1:]))
