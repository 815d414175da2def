"""The workloads, and some reductions, beside eager PyTorch and torch.compile."""

import copy
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, randn

import resample_ir as rir
from benchmarks import report
from benchmarks.checks import check
from benchmarks.gpu.stopwatch import Seconds, Stopwatch, copying
from benchmarks.models import Resize
from benchmarks.runners import OURS, Call, Job, start_job
from benchmarks.workloads import Builder, Function, all_workloads, pipelines, single_ops
from resample_ir.support.cores import default_threads

_LARGE_CASE_BYTES = 100e6  # twice an H100's L2 cache
_LEGEND = """\
Median microseconds. Device time lies between CUDA events, from a cold L2 cache, with the host's time hidden.
Wall time is that of calls made back to back. Speed-up is over the faster peer, whether or not its answer
agrees with eager PyTorch's on the CPU. MB is what the inputs and the result hold, and Copy moves as much.
Bandwidth is our bytes per second, as a share of a large copy's. The means are geometric."""


def _pooled_to(size: int, *shape: int) -> Builder:
    return lambda: (Function(partial(F.adaptive_avg_pool2d, output_size=size)), (randn(shape),))


_REDUCTIONS: dict[str, Builder] = {
    "global_pool": _pooled_to(1, 1, 3, 1080, 1920),
    "squeeze_pool": _pooled_to(1, 8, 96, 112, 112),
    "pool_to_4x4": _pooled_to(4, 1, 3, 1080, 1920),
    "over_its_maximum": lambda: (Function(lambda x: x / x.amax()), (randn(1, 3, 1080, 1920),)),
}
WORKLOADS = all_workloads() | _REDUCTIONS


def _model_on_gpu(job: Job) -> torch.nn.Module:
    model = copy.deepcopy(job.model).cuda()
    for name, value in vars(model).items():
        if isinstance(value, Tensor):  # not a buffer, so it stayed behind
            setattr(model, name, value.cuda())
    return model


def _needs_floats(job: Job) -> bool:
    """PyTorch blends bytes only on the CPU."""
    return isinstance(job.model, Resize) and job.inputs[0].dtype is torch.uint8


def _eager(job: Job) -> Callable[..., Tensor]:
    model = _model_on_gpu(job)
    if _needs_floats(job):
        return lambda x: model(x.float()).round().clamp(0, 255).byte()
    return model.forward


def _inductor(job: Job) -> Callable[..., Tensor]:
    torch.compiler.reset()  # after a few shapes of one `forward`, dynamo would fall back to eager
    return torch.compile(_eager(job), fullgraph=True, dynamic=False)


def _ours(job: Job, inputs: Sequence[Tensor]) -> rir.Module:
    """A live model on the card, as a user has it. Bytes can be traced only where PyTorch blends them."""
    return rir.compile(
        job.graph if _needs_floats(job) else rir.from_torch(_model_on_gpu(job), inputs), "cuda"
    )


_PEERS: dict[str, Callable[[Job], Callable[..., Tensor]]] = {"eager": _eager, "torch.compile": _inductor}


@dataclass(frozen=True)
class Outcome:
    workload: str
    seconds: dict[str, Seconds]  # by runner; ours only if its answer is right
    copy_seconds: float
    bytes: int
    notes: list[str]

    def speedup(self, clock: str) -> float | None:
        times: dict[str, float] = {name: getattr(x, clock) for name, x in self.seconds.items()}
        peers = [times[name] for name in _PEERS if name in times]
        return min(peers) / times[OURS.name] if peers and OURS.name in times else None


def _batched(job: Job, batch: int) -> Job:
    return replace(job, inputs=tuple(torch.cat([x] * batch) for x in job.inputs)) if batch > 1 else job


def entries(name: str, job: Job) -> tuple[dict[str, Call], list[str]]:
    """Each runner's call, once its answer has been checked, and what there is to say about those."""
    inputs = [x.cuda() for x in job.inputs]
    notes = [f"The peers do {name} in float32, between two casts"] if _needs_floats(job) else []
    calls: dict[str, Call] = {}
    runners: dict[str, Callable[[Job], Any]] = {OURS.name: partial(_ours, inputs=inputs), **_PEERS}
    for runner, prepare in runners.items():
        try:
            call = partial(prepare(job), *inputs)
            answer = call().cpu()
        except Exception as error:  # each runner fails in its own way, and the race goes on
            notes.append(f"{runner} fails on {name}: {' '.join(str(error).split())[:300]}")
            continue
        if not (verdict := check(name, job, answer, torch_arithmetic=runner == OURS.name)):
            notes.append(f"{runner} {'differs' if runner in _PEERS else 'is WRONG'} on {name}: {verdict}")
        if verdict or runner in _PEERS:
            calls[runner] = call
    return calls, notes


def _race(name: str, job: Job, stopwatch: Stopwatch) -> Outcome:
    (calls, notes), moved = entries(name, job), sum(x.nbytes for x in (*job.arrays, job.reference))
    copied, *times = stopwatch.time_in_turns([copying(moved), *calls.values()])
    return Outcome(name, dict(zip(calls, times, strict=True)), copied.device, moved, notes)


def _share(outcome: Outcome, bandwidth: float) -> float | None:
    ours = outcome.seconds.get(OURS.name)
    return outcome.bytes / ours.device / bandwidth if ours else None


def row(outcome: Outcome, bandwidth: float) -> str:
    def columns(clock: str) -> Iterator[str]:
        for name in OURS.name, *_PEERS:
            yield f"{1e6 * getattr(outcome.seconds[name], clock):.1f}" if name in outcome.seconds else "fails"
        yield f"{speedup:.2f}x" if (speedup := outcome.speedup(clock)) else "-"

    share = _share(outcome, bandwidth)
    totals = (
        f"{1e6 * outcome.copy_seconds:.1f}",
        f"{outcome.bytes / 1e6:.1f}",
        f"{share:.0%}" if share else "-",
    )
    return report.cells(outcome.workload, *columns("device"), *columns("wall"), *totals)


def _mean(values: Sequence[Any], spelling: str) -> str:
    """Leaving a workload out could raise it."""
    return spelling.format(statistics.geometric_mean(values)) if all(values) else "none, as one fails"


def summary(outcomes: Sequence[Outcome], bandwidth: float) -> Iterator[str]:
    for label, names, target in ("single ops", single_ops(), 1.5), ("pipelines", pipelines(), 3):
        if own := [outcome for outcome in outcomes if outcome.workload in names]:
            device, wall = (
                _mean([x.speedup(clock) for x in own], "**{:.2f}x**") for clock in ("device", "wall")
            )
            yield f"- {len(own)} {label}: {device} on the device, {wall} in wall time (target: {target}x)"
    if shares := [_share(x, bandwidth) for x in outcomes if x.bytes >= _LARGE_CASE_BYTES]:
        yield f"- {len(shares)} large cases: {_mean(shares, '**{:.0%}**')} of the bandwidth (target: 70%)"
    yield from (f"- {note}" for outcome in outcomes for note in outcome.notes)


def job_of(name: str, batch: int) -> Job:
    return _batched(start_job(WORKLOADS[name], default_threads()), batch)


@torch.no_grad()
def run(names: Sequence[str], batch: int, say: Callable[[str], None]) -> bool:
    """Whether all our answers are right."""
    stopwatch, outcomes = Stopwatch(), []
    say(f"Batches of {batch}. A large copy moves {stopwatch.bandwidth / 1e9:.0f} GB/s.\n{_LEGEND}\n")
    runners = [OURS.name, *_PEERS, "Speed-up"]
    say(
        report.table_heading(
            "Workload", *runners, *(f"{x}, wall" for x in runners), "Copy", "MB", "Bandwidth"
        )
    )
    for name in names:
        outcomes.append(_race(name, job_of(name, batch), stopwatch))
        say(row(outcomes[-1], stopwatch.bandwidth))
    say("\n".join(["", *summary(outcomes, stopwatch.bandwidth)]))
    return all(OURS.name in outcome.seconds for outcome in outcomes)
