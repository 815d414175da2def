"""What a race found, and its JSON form."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.runners import OURS


class Excuse(NamedTuple):
    """Why a runner, or its fastest way, is not counted."""

    verdict: str  # "differs" or "fails"
    detail: str


@dataclass(frozen=True)
class Outcome:
    """Times are for one call, by runner. A runner that has no such op appears nowhere."""

    workload: str
    seconds: Mapping[str, float]  # of those whose answer agrees
    excuses: Mapping[str, Excuse]
    compile_seconds: float  # or in a stream, the slowest call
    copy_seconds: float
    uncounted_seconds: Mapping[str, float] = field(default_factory=dict)  # of those whose answer differs
    again_seconds: float | None = None  # in a stream, of our call when it is repeated at once

    @property
    def fastest_peer(self) -> str | None:
        peers = (runner for runner in self.seconds if runner != OURS.name)
        return min(peers, key=self.seconds.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        """The time of the fastest peer over ours, if both gave the right answer."""
        peer = self.fastest_peer
        return self.seconds[peer] / self.seconds[OURS.name] if peer and OURS.name in self.seconds else None


def mean_speedup(outcomes: Sequence[Outcome]) -> float | None:
    """The geometric mean, only if every outcome has a speed-up, so that a failure cannot raise it."""
    speedups = [outcome.speedup for outcome in outcomes if outcome.speedup]
    return statistics.geometric_mean(speedups) if speedups and len(speedups) == len(outcomes) else None


@dataclass(frozen=True)
class Results:
    processor: str
    releases: str
    grow: int
    missing_peers: list[str]
    outcomes: dict[int, list[Outcome]]  # by thread count

    def save(self, path: Path) -> None:
        outcomes = {threads: list(map(_record, group)) for threads, group in self.outcomes.items()}
        path.write_text(json.dumps(asdict(self) | {"outcomes": outcomes}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        outcomes = {int(threads): list(map(_outcome, group)) for threads, group in fields["outcomes"].items()}
        return Results(**fields | {"outcomes": outcomes})


_DERIVED = ("fastest_peer", "speedup")  # saved for other readers


def _record(outcome: Outcome) -> dict[str, Any]:
    return asdict(outcome) | {name: getattr(outcome, name) for name in _DERIVED}


def _outcome(record: dict[str, Any]) -> Outcome:
    fields = {name: value for name, value in record.items() if name not in _DERIVED}
    fields["excuses"] = {runner: Excuse(*excuse) for runner, excuse in record["excuses"].items()}
    return Outcome(**fields)
