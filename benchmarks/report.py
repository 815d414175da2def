"""The results as Markdown."""

import platform
import re
import statistics
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.race import Outcome

# The workloads of the headline figure: five kinds of resize and two pipelines.
CORE = (
    "bilinear_up2",
    "bicubic_2x3",
    "nearest_1p7",
    "antialias_down",
    "trilinear_up2",
    "preprocess",
    "segment_argmax",
)
_PACKAGES = ("torch", "onnxruntime", "llvmlite", "numpy")


def heading(runners: Sequence[str], threads: int, grow: int) -> Iterator[str]:
    yield f"{_processor()}, {threads} thread{'s' * (threads != 1)}, grow {grow}."
    yield f"Python {platform.python_version()}, {', '.join(map(_release, _PACKAGES))}."
    yield "Milliseconds. Speed-up is over the fastest peer. Compile includes the first call."
    yield ""
    yield _cells("Workload", *runners, "Speed-up", "Compile")
    yield "|---" + "|--:" * (len(runners) + 2) + "|"


def row(outcome: Outcome, runners: Sequence[str]) -> str:
    times = (
        outcome.excuses[name].verdict if name in outcome.excuses else f"{1000 * outcome.seconds[name]:.3f}"
        for name in runners
    )
    speedup = f"{outcome.speedup:.2f}x" if outcome.speedup else "-"
    return _cells(outcome.workload, *times, speedup, f"{1000 * outcome.compile_seconds:.0f}")


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A mean is given only if every workload in it has a speed-up, so that a failure cannot raise it."""
    speedups = {outcome.workload: outcome.speedup for outcome in outcomes if outcome.speedup}
    groups = {", ".join(CORE): CORE, f"all {len(outcomes)} above": tuple(x.workload for x in outcomes)}
    yield ""
    for label, names in groups.items():
        if all(name in speedups for name in names):
            mean = statistics.geometric_mean(speedups[name] for name in names)
            short = sum(bool(outcome.excuses) for outcome in outcomes if outcome.workload in names)
            caveat = f" (with a peer missing on {short} of them)" if short else ""
            yield f"- Geometric mean of the speed-up on {label}: **{mean:.2f}x**{caveat}"
    for outcome in outcomes:
        for runner, excuse in outcome.excuses.items():
            yield f"- {runner} {excuse.verdict} on {outcome.workload}: {excuse.detail}"


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def _release(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"no {package}"
