"""Measuring a model: its kernels, the whole call, a copy of as many bytes, and its peer."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from resample_ir import api
from resample_ir.cli.agreement import check_agreement
from resample_ir.cli.peers import PeerCall, find_peer
from resample_ir.cli.timing import Steps, time_in_turns
from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.types import Array
from resample_ir.runtime.profile import kernel_runs
from resample_ir.runtime.threads import default_threads


class Verdict(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    FAILS = "fails"
    MISSING = "missing"
    NONE = "none"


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
    kernels: Sequence[KernelTime]
    call_seconds: float
    first_call_seconds: float  # with all the compiling
    copy_seconds: float
    peer: PeerOutcome


def measure(
    graph: Graph,
    inputs: Mapping[str, Array],
    peer_model: Path,
    *,
    target: str,
    arch: str | None,
    threads: int | None,
    seconds: float,
) -> Measurement:
    """`inputs` are in the graph's order."""
    arrays, start = list(inputs.values()), time.perf_counter()
    module = api.compile(graph, target, arch, threads)
    results = module(*arrays)
    first_call_seconds = time.perf_counter() - start

    threads = threads or default_threads()
    peer, peer_call = _enter_peer(
        peer_model, inputs, results if isinstance(results, tuple) else (results,), threads
    )
    runs = kernel_runs(module, arrays)
    entrants: dict[str, Steps] = {"call": [lambda: module(*arrays)]}
    if peer_call:
        entrants["peer"] = [peer_call]
    entrants["kernels"] = [kernel.run for kernel in runs]
    with ThreadPoolExecutor(threads) as pool:
        entrants["copy"] = _copies(sum(kernel.bytes for kernel in runs), pool, threads)
        times = time_in_turns(entrants, seconds, threads)
    return Measurement(
        threads=threads,
        kernels=[KernelTime(run.node, run.bytes, t) for run, t in zip(runs, times["kernels"], strict=True)],
        call_seconds=times["call"][0],
        first_call_seconds=first_call_seconds,
        copy_seconds=min(times["copy"]),
        peer=replace(peer, seconds=times["peer"][0]) if peer_call else peer,
    )


def _enter_peer(
    model: Path, inputs: Mapping[str, Array], results: Sequence[Array], threads: int
) -> tuple[PeerOutcome, PeerCall | None]:
    """How the peer's answer compares with `results`, and its call if it gave one."""
    peer = find_peer(model)
    if peer is None:
        advice = "this file has no source framework; to compare, give --against model.onnx"
        return PeerOutcome(None, Verdict.NONE, advice), None
    try:
        call = peer.prepare(model, inputs, threads)
        answers = list(map(np.asarray, call()))
    except Exception as error:  # each framework fails in its own way, and our times still stand
        if isinstance(error, ModuleNotFoundError) and error.name == peer.name:
            advice = f"to compare, run: pip install {peer.name}"
            return PeerOutcome(peer.name, Verdict.MISSING, advice), None
        cause = " ".join(str(error).split()) or type(error).__name__
        return PeerOutcome(peer.name, Verdict.FAILS, cause), None
    agrees, grounds = check_agreement(results, answers, list(inputs.values()))
    return PeerOutcome(peer.name, Verdict.AGREES if agrees else Verdict.DIFFERS, grounds), call


def _copies(total_bytes: int, pool: ThreadPoolExecutor, threads: int) -> Steps:
    """Ways to read half of `total_bytes` and write the other half. Threads only help a large copy."""
    source, copy = np.ones((2, total_bytes // 2), np.uint8)  # untouched pages would all be one page
    parts = np.array_split(copy, threads), np.array_split(source, threads)
    ways: Steps = [lambda: np.copyto(copy, source), lambda: list(pool.map(np.copyto, *parts))]
    return ways if threads > 1 else ways[:1]
