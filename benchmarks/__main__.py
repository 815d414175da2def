"""Race resample_ir against its peers. The exit status is 1 if one of our answers is wrong."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report
from benchmarks.options import chosen, positive
from benchmarks.outcomes import Results
from benchmarks.runners import OURS
from benchmarks.settings import disk_cache_in, keep_freed_memory, on_cores
from benchmarks.suites import SUITES, Setting, Suite
from benchmarks.timing import CAREFUL
from resample_ir.tools.bench.timing import Pace


def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    options = _parse(arguments)
    suites = {title: suite for title, suite in SUITES.items() if set(suite.names) & set(options.names)}
    installed = {name: found for suite in suites.values() for name, found in suite.peers().items()}
    missing = [name for name in options.peers if installed.get(name) is False]
    results = Results(report.processor(), report.releases(), options.grow, missing, {})

    print(f"{results.processor}, grow {results.grow}.", f"{results.releases}.", sep="\n")
    if missing:
        print(report.not_raced(missing))
    with on_cores(options.threads), ExitStack() as settings:
        if options.empty_cache:
            settings.enter_context(disk_cache_in(settings.enter_context(TemporaryDirectory())))
        for title, suite in suites.items():
            print(f"\n## {title.capitalize()}, {report.thread_count(options.threads)}\n")
            peers = [name for name, found in suite.peers().items() if found and name in options.peers]
            _race(suite, Setting(options.threads, peers, options.grow, options.seed, pace), options, results)
    return int(any(OURS.name in x.excuses for outcomes in results.outcomes.values() for x in outcomes))


def _race(suite: Suite, setting: Setting, options: argparse.Namespace, results: Results) -> None:
    runners, table, outcomes = [OURS.name, *setting.peers], suite.table, []
    print(table.legend, "", table.heading(runners), sep="\n", flush=True)
    for name in (name for name in options.names if name in suite.names):
        outcomes.append(suite.race(name, setting))
        results.outcomes.setdefault(setting.threads, []).append(outcomes[-1])
        print(table.row(outcomes[-1], runners), flush=True)
        if options.json:
            results.save(options.json)  # as it goes, so that a peer's crash loses nothing
    print("", *report.summary(outcomes), sep="\n")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    peers = list(dict.fromkeys(name for suite in SUITES.values() for name in suite.peers()))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(SUITES)}, or of their entries; default: workloads",
    )
    # A peer's pool keeps the size and the cores that it started with, so each count needs its own process.
    add("--threads", type=positive, default=1, metavar="N", help="default: 1")
    add("--peers", default=",".join(peers), metavar="A,B", help="default: %(default)s")
    add("--grow", type=int, default=0, metavar="N", help="add N to the spatial extents")
    add("--seed", type=int, default=0, metavar="N", help="of the streams' sizes; default: 0")
    add("--empty-cache", action="store_true", help="start the streams from an empty disk cache")
    add("--json", type=Path, metavar="FILE", help="save the outcomes, for benchmarks.chart")
    options = parser.parse_args(arguments)

    names = options.names or ["workloads"]
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    entries = [entry for name in names for entry in (SUITES[name].names if name in SUITES else [name])]
    options.names = chosen(
        parser, "entry", entries, [name for suite in SUITES.values() for name in suite.names]
    )
    options.peers = chosen(parser, "peer", options.peers.split(","), peers)
    return options


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    logging.disable(logging.WARNING)  # each ONNX export lists the ops that torchvision would add
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
