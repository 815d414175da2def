"""Check and time the workloads on an NVIDIA GPU, beside eager PyTorch and torch.compile.

The exit status is 1 if one of our answers is wrong, and 2 if there is no GPU to time.
"""

import argparse
import copy
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import resample_ir as rir
from benchmarks import report
from benchmarks.checks import check
from benchmarks.models import Resize
from benchmarks.options import chosen
from benchmarks.runners import OURS, Call, Job, start_job
from benchmarks.workloads import all_workloads, pipelines, single_ops
from resample_ir.runtime.cpu.profile import kernel_runs
from resample_ir.runtime.cuda.device import find_device
from resample_ir.support.cores import default_threads

_WARM_UP_CALLS, _ROUNDS, _CALLS_IN_A_TURN = 3, 5, 20
_LARGE_BYTES = 1 << 30  # many times any L2 cache
_LEGEND = """\
Median microseconds on the device, between CUDA events, from a cold L2 cache. Calls are queued while the cache
is being flushed, which hides the time that Python takes. Speed-up is over the faster peer, whether or not its
answer agrees with eager PyTorch's on the CPU. Copy moves as many bytes as our kernels read and write.
Bandwidth is our bytes per second, as a share of a large copy's."""


class Stopwatch:
    def __init__(self) -> None:
        self._large = torch.ones(_LARGE_BYTES // 4, device="cuda")

    def time_in_turns(self, calls: Sequence[Call]) -> list[float]:
        """The seconds for each. They take turns, so that a drift in the clocks falls on all."""
        for call in calls:
            for _ in range(_WARM_UP_CALLS):
                call()
        rounds = [[self._turn(call) for call in calls] for _ in range(_ROUNDS)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def _turn(self, call: Call) -> float:
        new_event: Callable[..., torch.Event] = torch.cuda.Event
        laps = [[new_event(enable_timing=True) for _ in range(2)] for _ in range(_CALLS_IN_A_TURN)]
        for start, end in laps:
            self._large.sum()  # by reading, since writing would leave lines for the call to write back
            start.record()
            call()
            end.record()
        torch.cuda.synchronize()
        return statistics.median(start.elapsed_time(end) for start, end in laps) / 1000


def _copy(total_bytes: int) -> Call:
    """Reads half of `total_bytes`, and writes the other half."""
    source, target = (torch.ones(total_bytes // 2, dtype=torch.uint8, device="cuda") for _ in range(2))
    return partial(target.copy_, source)


def _eager(job: Job) -> Callable[..., Tensor]:
    model = copy.deepcopy(job.model).cuda()
    for name, value in vars(model).items():
        if isinstance(value, Tensor):  # not a buffer, so it stayed behind
            setattr(model, name, value.cuda())
    if _needs_floats(job):
        return lambda x: model(x.float()).round().clamp(0, 255).byte()
    return model.forward


def _needs_floats(job: Job) -> bool:
    """PyTorch blends bytes only on the CPU."""
    return isinstance(job.model, Resize) and job.inputs[0].dtype is torch.uint8


def _inductor(job: Job) -> Callable[..., Tensor]:
    torch.compiler.reset()  # after a few shapes of one `forward`, dynamo would fall back to eager
    return torch.compile(_eager(job), fullgraph=True, dynamic=False)


_PEERS = {"eager": _eager, "torch.compile": _inductor}


@dataclass(frozen=True)
class Outcome:
    workload: str
    seconds: dict[str, float]  # by runner; ours only if its answer is right
    copy_seconds: float
    bytes: int
    notes: list[str]

    @property
    def speedup(self) -> float | None:
        peers = [self.seconds[name] for name in _PEERS if name in self.seconds]
        return min(peers) / self.seconds[OURS.name] if peers and OURS.name in self.seconds else None


@torch.no_grad()
def race(name: str, job: Job, graph: rir.Graph, stopwatch: Stopwatch) -> Outcome:
    inputs = [x.cuda() for x in job.inputs]
    notes = [f"The peers do {name} in float32, between two casts"] if _needs_floats(job) else []
    calls: dict[str, Call] = {}
    ours = partial(rir.compile(graph, target="cuda"), *inputs)
    if verdict := check(name, job, ours().cpu(), torch_arithmetic=True):
        calls[OURS.name] = ours
    else:
        notes.append(f"{OURS.name} is WRONG on {name}: {verdict}")
    for peer, prepare in _PEERS.items():
        try:
            call = partial(prepare(job), *inputs)
            answer = call().cpu()
        except Exception as error:  # each peer fails in its own way, and the race goes on
            notes.append(f"{peer} fails on {name}: {' '.join(str(error).split())[:300]}")
            continue
        calls[peer] = call
        if not (verdict := check(name, job, answer, torch_arithmetic=False)):
            notes.append(f"{peer} differs on {name}: {verdict}")
    # Both targets run the same fused graph, so their kernels move the same bytes.
    moved = sum(kernel.bytes for kernel in kernel_runs(rir.compile(graph), job.arrays))
    copy_seconds, *times = stopwatch.time_in_turns([_copy(moved), *calls.values()])
    return Outcome(name, dict(zip(calls, times, strict=True)), copy_seconds, moved, notes)


def row(outcome: Outcome, bandwidth: float) -> str:
    times = [*map(outcome.seconds.get, (OURS.name, *_PEERS)), outcome.copy_seconds]
    return report.cells(
        outcome.workload,
        *(f"{1e6 * seconds:.1f}" if seconds else "fails" for seconds in times),
        f"{outcome.speedup:.2f}x" if outcome.speedup else "-",
        f"{outcome.bytes / 1e6:.1f}",
        f"{outcome.bytes / times[0] / bandwidth:.0%}" if times[0] else "-",
    )


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for label, names, target in ("single ops", single_ops(), 1.5), ("pipelines", pipelines(), 3):
        speedups = [outcome.speedup or 0 for outcome in outcomes if outcome.workload in names]
        if speedups:
            # Leaving a workload out could raise the mean.
            mean = (
                f"**{statistics.geometric_mean(speedups):.2f}x**" if all(speedups) else "none, as one fails"
            )
            yield f"- Geometric mean of the speed-up on {len(speedups)} {label}: {mean} (target: {target}x)"
    yield from (f"- {note}" for outcome in outcomes for note in outcome.notes)


def _missing() -> str | None:
    try:
        find_device(None)
    except rir.ResampleError as error:
        return str(error)
    return (
        None
        if torch.cuda.is_available()
        else f"torch {torch.__version__} cannot use it; install a CUDA build"
    )


def _graph_file(folder: Path, name: str, grow: int) -> Path:
    return folder / (f"{name}.grow{grow}.rir" if grow else f"{name}.rir")


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    workloads = all_workloads(options.grow)
    jobs = ((name, start_job(workloads[name], default_threads())) for name in options.names)
    if options.write_graphs:
        options.write_graphs.mkdir(parents=True, exist_ok=True)
        for name, job in jobs:
            _graph_file(options.write_graphs, name, options.grow).write_text(str(job.graph), encoding="utf-8")
        return 0
    if cause := _missing():
        print(f"Nothing was timed, since this needs an NVIDIA GPU: {cause}", file=sys.stderr)
        return 2

    stopwatch, outcomes = Stopwatch(), []
    bandwidth = 2 * _LARGE_BYTES / stopwatch.time_in_turns([_copy(2 * _LARGE_BYTES)])[0]
    print(
        f"{torch.cuda.get_device_name()}, grow {options.grow}. A large copy moves {bandwidth / 1e9:.0f} GB/s."
    )
    print(f"{report.releases()}.", _LEGEND, "", sep="\n")
    print(report.table_heading("Workload", OURS.name, *_PEERS, "Copy", "Speed-up", "MB", "Bandwidth"))
    for name, job in jobs:
        saved = options.read_graphs and _graph_file(options.read_graphs, name, options.grow)
        outcomes.append(race(name, job, rir.load(saved) if saved else job.graph, stopwatch))
        print(row(outcomes[-1], bandwidth), flush=True)
    print("", *summary(outcomes), sep="\n")
    return int(any(OURS.name not in outcome.seconds for outcome in outcomes))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    known = all_workloads()
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--grow", type=int, default=0, metavar="N", help="add N to the spatial extents")
    add = partial(parser.add_mutually_exclusive_group().add_argument, type=Path, metavar="DIR")
    add("--write-graphs", help="only import the workloads, into .rir files; needs no GPU")
    add("--read-graphs", help="use those files, on a machine whose torch is too old to import from")
    options = parser.parse_args(arguments)
    options.names = chosen(parser, "workload", options.names, known)
    for name in options.names if options.read_graphs else ():
        if not (path := _graph_file(options.read_graphs, name, options.grow)).is_file():
            parser.error(f"there is no file {path}; make it with --write-graphs, and the same --grow")
    return options


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
