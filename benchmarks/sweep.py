"""Look for where we are slow: seeded random cases, against eager PyTorch and OpenCV.

The exit status is 1 if one of ours gives a wrong answer or refuses a case.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence

from benchmarks import report
from benchmarks.cases import OPS, case
from benchmarks.options import positive
from benchmarks.outcomes import Outcome, mean_speedup
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.runners import OURS, start_job
from benchmarks.settings import keep_freed_memory
from resample_ir import ResampleError
from resample_ir.tools.bench.timing import Pace

_BRISK = Pace(rounds=3, turn_seconds=0.005, least_calls_in_a_turn=1, pause_seconds=0.02)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("which", nargs="*", metavar="CASE", help="numbers or quoted descriptions, in place of --cases")
    add("--cases", type=positive, default=300, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="S", help="default: %(default)s")
    add("--threads", type=positive, default=1, metavar="T", help="default: %(default)s")
    add("--only", default="", metavar="SUBSTRING", help="of those, the cases whose description has it")
    add("--worst", type=positive, default=25, metavar="N", help="how many to list; default: %(default)s")
    options = parser.parse_args(arguments)
    try:
        keys = [int(text) if text.isdecimal() else text for text in options.which] or range(options.cases)
        cases = {key: case(key, options.seed) for key in keys}
    except ValueError as error:
        parser.error(str(error))
    if not (cases := {key: x for key, x in cases.items() if options.only in str(x)}):
        parser.error(f'no case has "{options.only}" in its description')

    peers = [peer for peer in (PEERS["eager"], PEERS["opencv"]) if peer.installed]
    print(f"{report.processor()}, {report.thread_count(options.threads)}, seed {options.seed}.")
    print(f"Milliseconds. Speed-up is over the fastest that agrees of: {', '.join(x.name for x in peers)}.\n")
    by_op: dict[str, list[Outcome]] = {op: [] for op in OPS}
    problems = []
    for done, (key, x) in enumerate(cases.items()):
        if sys.stderr.isatty():
            print(f"{done} of {len(cases)}", end="\r", file=sys.stderr)
        name = f"#{key} {x}" if isinstance(key, int) else str(x)
        try:
            outcome = race(
                name, start_job(x.build, options.threads), x.rule, peers, _BRISK, time_differing=False
            )
        except ResampleError as error:
            problems.append(f"- {OURS.name} refuses {name}: {error}")
            continue
        by_op[x.op].append(outcome)
        if excuse := outcome.excuses.get(OURS.name):
            problems.append(f"- {OURS.name} differs on {name}: {excuse.detail}")
    print(*_summary(by_op, options.worst), *problems, sep="\n")
    return int(bool(problems))


def _summary(by_op: dict[str, list[Outcome]], worst: int) -> Iterator[str]:
    everything = [outcome for outcomes in by_op.values() for outcome in outcomes]
    yield report.table_heading("Worst cases", "Speed-up", "Ours", "Peer", "Over", "Ours / copy")
    for outcome in sorted(_compared(everything), key=lambda outcome: outcome.speedup or 0)[:worst]:
        ours, peer = outcome.seconds[OURS.name], str(outcome.fastest_peer)
        times = map(report.milliseconds, (ours, outcome.seconds[peer]))
        yield report.cells(
            outcome.workload, f"{outcome.speedup:.2f}x", *times, peer, f"{ours / outcome.copy_seconds:.1f}"
        )
    yield ""
    yield report.table_heading("Op", "Cases", "Geometric mean", "Worst", "Below 1x", "OpenCV agrees")
    for op, outcomes in (by_op | {"all": everything}).items():
        if compared := _compared(outcomes):
            speedups = [outcome.speedup or 0 for outcome in compared]
            losses, with_opencv = sum(x < 1 for x in speedups), sum("opencv" in x.seconds for x in compared)
            mean, least = f"{mean_speedup(compared):.2f}x", f"{min(speedups):.2f}x"
            yield report.cells(op, str(len(compared)), mean, least, str(losses), str(with_opencv))
    yield ""
    if everything:
        slowest = max(everything, key=lambda outcome: outcome.compile_seconds)
        yield f"- Slowest first call: {1000 * slowest.compile_seconds:.0f} ms on {slowest.workload}"
    for outcome in everything:
        if "eager" not in outcome.seconds:
            excuse = outcome.excuses.get("eager")
            yield f"- eager {f'fails ({excuse.detail})' if excuse else 'differs'} on {outcome.workload}"


def _compared(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.speedup]


if __name__ == "__main__":
    os.environ["RESAMPLE_IR_CACHE_DIR"] = "off"  # or an earlier run would have paid for the compiles
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
