"""The results as Markdown."""

import platform
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from benchmarks.outcomes import Outcome, mean_speedup
from benchmarks.runners import OURS
from benchmarks.workloads import pipelines, single_ops

_PACKAGES = (
    "torch",
    "onnxruntime",
    "openvino",
    "opencv-python-headless",
    "pillow",
    "cykooz.resizer",
    "kornia-rs",
    "ipp",
    "llvmlite",
    "numpy",
)
LEGEND = """\
Milliseconds. Speed-up is over the fastest peer whose answer agrees. Compile includes the first call.
A time in parentheses is not counted, because that answer differs. "-": the library has no such op.
Copy moves as many bytes as the inputs and output hold, on one thread; it is a floor and not a peer."""


def heading(runners: Sequence[str]) -> str:
    return table_heading("Workload", *runners, "Copy", "Speed-up", "Over", "Compile")


def row(outcome: Outcome, runners: Sequence[str]) -> str:
    return cells(
        outcome.workload,
        *(_times(outcome, runner) for runner in runners),
        milliseconds(outcome.copy_seconds),
        *_speedup(outcome),
        f"{1000 * outcome.compile_seconds:.0f}",
    )


def _stream_heading(runners: Sequence[str]) -> str:
    return table_heading("Stream", *runners, "Again", "Slowest", "Speed-up", "Over")


def _stream_row(outcome: Outcome, runners: Sequence[str]) -> str:
    return cells(
        outcome.workload,
        *(_times(outcome, runner) for runner in runners),
        *(milliseconds(seconds) for seconds in (outcome.again_seconds or 0, outcome.compile_seconds)),
        *_speedup(outcome),
    )


class Table(NamedTuple):
    legend: str
    heading: Callable[[Sequence[str]], str]
    row: Callable[[Outcome, Sequence[str]], str]


REPEATED = Table(LEGEND, heading, row)
STREAMED = Table(
    "Mean milliseconds for a call at a new size. Again is ours repeated at once, and Slowest our slowest.",
    _stream_heading,
    _stream_row,
)


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    groups = {
        "the {} single ops": [outcome for outcome in outcomes if outcome.workload in single_ops()],
        "the {} pipelines": [outcome for outcome in outcomes if outcome.workload in pipelines()],
        "all {} above": outcomes,
    }
    for label, group in groups.items():
        if mean := mean_speedup(group):
            short = sum(any(x.verdict == "fails" for x in outcome.excuses.values()) for outcome in group)
            caveat = f" (a peer fails on {short} of them)" if short else ""
            yield f"- Geometric mean of the speed-up on {label.format(len(group))}: **{mean:.2f}x**{caveat}"
    if mean_speedup(outcomes):
        worst = min(outcomes, key=lambda outcome: outcome.speedup or 0)
        yield f"- Worst speed-up: **{worst.speedup:.2f}x** on {worst.workload}, over {worst.fastest_peer}"
    if added := [x.seconds[OURS.name] - x.again_seconds for x in outcomes if x.again_seconds]:
        yield f"- A new size adds: **{1e6 * statistics.mean(added):.0f} µs**"
    else:
        slowest = max(outcomes, key=lambda outcome: outcome.compile_seconds)
        yield f"- Slowest compile: **{1000 * slowest.compile_seconds:.0f} ms** on {slowest.workload}"
    for outcome in outcomes:
        for runner, excuse in sorted(outcome.excuses.items(), key=lambda item: item[0] != OURS.name):
            faster_way = excuse.verdict == "differs" and runner in outcome.seconds
            who = f"A faster way with {runner}" if faster_way else runner
            yield f"- {who} {excuse.verdict} on {outcome.workload}: {excuse.detail}"


def _times(outcome: Outcome, runner: str) -> str:
    times = [milliseconds(outcome.seconds[runner])] if runner in outcome.seconds else []
    if runner in outcome.uncounted_seconds:
        times.append(f"({milliseconds(outcome.uncounted_seconds[runner])})")
    return " ".join(times) or ("fails" if runner in outcome.excuses else "-")


def _speedup(outcome: Outcome) -> tuple[str, str]:
    return f"{outcome.speedup:.2f}x" if outcome.speedup else "-", outcome.fastest_peer or "-"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.3f}"


def thread_count(threads: int) -> str:
    return f"{threads} thread{'s' * (threads != 1)}"


def not_raced(missing: Sequence[str]) -> str:
    return f"Missing, and so not raced: {', '.join(missing)}. The `peers` extra installs them."


def table_heading(*titles: str) -> str:
    return f"{cells(*titles)}\n|---{'|--:' * (len(titles) - 1)}|"


def cells(*texts: str) -> str:
    return f"| {' | '.join(texts)} |"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def releases() -> str:
    return ", ".join([f"Python {platform.python_version()}", *filter(None, map(_release, _PACKAGES))])


def _release(package: str) -> str | None:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return None
