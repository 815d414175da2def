"""Measuring a model: its kernels, the whole call, a copy of as many bytes, and its peer."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.cpu.profile import kernel_runs
from resample_ir.support.cores import default_threads
from resample_ir.tools.bench.agreement import check_agreement
from resample_ir.tools.bench.split import frameworks_of, split_kernel_runs
from resample_ir.tools.bench.timing import Entrant, Pace, Steps, time_in_turns
from resample_ir.tools.models import Model, checked_tensors
from resample_ir.tools.verify.peers import NO_PEER, PeerCall, Verdict, failure, find_peer, torch_threads


@dataclass(frozen=True)
class PeerOutcome:
    name: str | None
    verdict: Verdict
    detail: str
    seconds: float | None = None


@dataclass(frozen=True)
class KernelTime:
    node: Node
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Measurement:
    threads: int
    frameworks: Sequence[str]  # that run a part of a split model
    kernels: Sequence[KernelTime]
    call_seconds: float
    first_call_seconds: float  # with all the compiling
    copy_seconds: float
    peer: PeerOutcome


def measure(model: Model, inputs: Mapping[str, Array], peer_model: Path, seconds: float) -> Measurement:
    """`inputs` are in the graph's order."""
    arrays, start = list(inputs.values()), time.perf_counter()
    module = model.compile()
    results = checked_tensors(model.graph, as_tuple(module(*arrays)))
    first_call_seconds = time.perf_counter() - start

    threads, frameworks = model.threads or default_threads(), frameworks_of(model.graph)
    peer, peer_call = _enter_peer(model.graph, peer_model, inputs, results, threads)
    runs = split_kernel_runs(model, arrays) if frameworks else kernel_runs(module, arrays)
    entrants: dict[str, Steps] = {"call": [lambda: module(*arrays)]}
    if peer_call:
        entrants["peer"] = [peer_call]
    entrants["kernels"] = [kernel.run for kernel in runs]
    with ThreadPoolExecutor(threads) as pool, torch_threads(threads):
        entrants["copy"] = _copies(sum(kernel.bytes for kernel in runs), pool, threads)
        pace = Pace.within(seconds, len(entrants), threads)
        medians = time_in_turns([Entrant(steps) for steps in entrants.values()], pace)
    times = dict(zip(entrants, medians, strict=True))
    return Measurement(
        threads=threads,
        frameworks=frameworks,
        kernels=[KernelTime(run.node, run.bytes, t) for run, t in zip(runs, times["kernels"], strict=True)],
        call_seconds=times["call"][0],
        first_call_seconds=first_call_seconds,
        copy_seconds=min(times["copy"]),
        peer=replace(peer, seconds=times["peer"][0]) if peer_call else peer,
    )


def _enter_peer(
    graph: Graph, model: Path, inputs: Mapping[str, Array], results: Sequence[Array], threads: int
) -> tuple[PeerOutcome, PeerCall | None]:
    """How the peer's answer compares with `results`, and its call if it gave one."""
    peer = find_peer(model)
    if peer is None:
        return PeerOutcome(None, Verdict.NONE, NO_PEER), None
    try:
        call = peer.prepare(model, inputs, threads)
        answers = list(map(np.asarray, call()))
    except Exception as error:  # each framework fails in its own way, and our times still stand
        return PeerOutcome(peer.name, *failure(peer, error)), None
    return PeerOutcome(
        peer.name, *check_agreement(graph, list(inputs.values()), results, peer, answers)
    ), call


def _copies(total_bytes: int, pool: ThreadPoolExecutor, threads: int) -> Steps:
    """Ways to read half of `total_bytes` and write the other half. Threads only help a large copy."""
    source, copy = np.ones((2, total_bytes // 2), np.uint8)  # untouched pages would all be one page
    parts = np.array_split(copy, threads), np.array_split(source, threads)
    ways: Steps = [lambda: np.copyto(copy, source), lambda: list(pool.map(np.copyto, *parts))]
    return ways if threads > 1 else ways[:1]
