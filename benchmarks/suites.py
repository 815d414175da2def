"""The three suites. Each entry of one is raced alike, and gives an `Outcome`."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from importlib.metadata import distributions
from typing import NamedTuple

from benchmarks import report, streams
from benchmarks.checks import rule_of
from benchmarks.everyday import contests
from benchmarks.everyday.jobs import JOBS
from benchmarks.outcomes import Outcome
from benchmarks.peers import PEERS
from benchmarks.race import race, run
from benchmarks.runners import start_job
from benchmarks.settings import disk_cache_in
from benchmarks.stream_jobs import STREAMS
from benchmarks.workloads import all_workloads
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.tools.bench.timing import Pace


class Setting(NamedTuple):
    threads: int
    peers: Sequence[str]  # of the suite's own
    grow: int
    seed: int
    pace: Pace


class Suite(NamedTuple):
    names: Collection[str]
    peers: Callable[[], dict[str, bool]]  # and whether each is installed
    race: Callable[[str, Setting], Outcome]
    table: report.Table


def _compiling_afresh(race: Callable[[str, Setting], Outcome], name: str, setting: Setting) -> Outcome:
    """With either cache, an earlier race would have paid for this compile."""
    loaded.cache_clear()
    with disk_cache_in(""):
        return race(name, setting)


def _workload(name: str, setting: Setting) -> Outcome:
    job = start_job(all_workloads(setting.grow)[name], setting.threads)
    return race(name, job, rule_of(name), [PEERS[peer] for peer in setting.peers], setting.pace)


_JOBS = {job.name: job for job in JOBS}


def _everyday(name: str, setting: Setting) -> Outcome:
    return run(
        name, contests.contest(_JOBS[name].grown(setting.grow), setting.threads, setting.peers), setting.pace
    )


def _everyday_peers() -> dict[str, bool]:
    installed = {x.name.lower().replace("_", "-").replace(".", "-") for x in distributions()}
    return {name: needed.replace(".", "-") in installed for name, (_, needed) in contests.PEERS.items()}


def _stream_peers() -> dict[str, bool]:
    return {name: found for name, found in _everyday_peers().items() if name in streams.PEERS}


def _stream(name: str, setting: Setting) -> Outcome:
    return streams.race(name, setting.threads, setting.peers, setting.seed)


SUITES = {
    "workloads": Suite(
        all_workloads(),
        lambda: {name: peer.installed for name, peer in PEERS.items()},
        partial(_compiling_afresh, _workload),
        report.REPEATED,
    ),
    "everyday": Suite(_JOBS, _everyday_peers, partial(_compiling_afresh, _everyday), report.REPEATED),
    "streams": Suite(STREAMS, _stream_peers, _stream, report.STREAMED),
}
