"""A job as a contest: our entry, and how each answer is judged."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch

import resample_ir as rir
from benchmarks.everyday import peers
from benchmarks.everyday.ipp import ipp
from benchmarks.everyday.jobs import WARPS, Job, inputs_of
from benchmarks.everyday.models import DEVIATION, onnx_model, torch_model
from benchmarks.race import Contest
from benchmarks.runners import OURS, Way, copying
from resample_ir.ir.types import Array
from resample_ir.tools.compare import Report, compare

# By name, each with the distribution that it needs.
PEERS: dict[str, tuple[Callable[[Job, Sequence[Array], int], Iterable[Way]], str]] = {
    "opencv": (peers.opencv, "opencv-python-headless"),
    "ipp": (ipp, "ipp"),
    "pillow": (peers.pillow, "pillow"),
    "cykooz": (peers.cykooz, "cykooz.resizer"),
    "kornia-rs": (peers.kornia_rs, "kornia-rs"),
    "eager": (peers.eager, "torch"),
    "onnxruntime": (peers.onnxruntime, "onnxruntime"),
}
_MOST_STRAYS = 0.03  # the share of a peer's values that may be more than two levels off


def contest(job: Job, threads: int, peer_names: Sequence[str]) -> Contest:
    inputs = inputs_of(job)
    reference, *alternatives = (answer.ravel() for answer in _references(job, inputs))
    level = 1 / 255 / min(DEVIATION) if job.op == "nv12_net" else 1 / 255 if job.dtype == "float32" else 1

    def check(runner: str, answer: Array) -> Report:
        if runner == OURS.name:
            return compare(answer.ravel(), reference, _our_tolerance(job))
        return has_same_filter(answer.ravel(), [reference, *alternatives], level)

    taps = (
        {"nearest": 1, "linear": 2, "cubic": 4}.get(job.filter) if job.op in ("resize", "nv12_net") else None
    )
    read = min(taps * job.size[0] / job.source[0], 1) if taps else 1  # a narrow filter skips rows
    moved = int(inputs[0].nbytes * read) + sum(x.nbytes for x in (*inputs[1:], reference))
    ways = {name: partial(PEERS[name][0], job, inputs, threads) for name in peer_names}
    return Contest(threads, _ours(job, inputs, threads), ways, check, copying(moved))


def _ours(job: Job, inputs: Sequence[Array], threads: int) -> Callable[[], Way]:
    x = inputs[0]
    if job.op == "resize":
        like = "pillow" if job.antialias else "opencv"
        return lambda: Way(
            lambda: rir.resize(
                x, job.size, axes=(0, 1), mode=job.mode, like=like, alpha=False, threads=threads
            )
        )
    if job.op in WARPS:
        matrix, grid = (None, inputs[1]) if job.op == "remap" else (inputs[1], None)
        return lambda: Way(
            lambda: rir.warp(x, matrix, grid=grid, axes=(0, 1), mode=job.mode, threads=threads)
        )
    if job.op == "roi_align":
        graph = rir.from_onnx(onnx_model(job, inputs))
    else:
        graph = rir.from_torch(torch_model(job), tuple(map(torch.from_numpy, inputs)))
    return lambda: Way(partial(rir.compile(graph, threads=threads, strict=True), *inputs))


def _references(job: Job, inputs: Sequence[Array]) -> list[Array]:
    """The answer of the library that defines the job, and then those of its other spellings."""
    if job.op == "roi_align":
        ways = [*peers.onnxruntime(job, inputs, 1)]
    elif job.op in ("resize", *WARPS):
        owner = peers.pillow if job.antialias else peers.opencv
        ways = [*owner(job, inputs, 1), *peers.eager(job, inputs, 1)]
    else:
        ways = [Way(partial(torch_model(job), *map(torch.from_numpy, inputs)))]
    return [way.answer() for way in ways]


def _our_tolerance(job: Job) -> float:
    """OpenCV's warps, its floats and its other integer filters vary with the processor that runs them."""
    if job.dtype == "float32" or job.op == "nv12_net":
        return 2**-22 * sum(job.source) + 4e-6
    halves = job.size == tuple(length // 2 for length in job.source)
    is_exact = job.antialias or halves or (job.mode, job.dtype) == ("linear", "uint8")
    return 0 if job.mode == "nearest" or (is_exact and job.op not in WARPS) else 1


def has_same_filter(answer: Array, references: Sequence[Array], level: float) -> Report:
    """A peer may round in its own way, and treat borders in its own way."""
    if answer.size != references[0].size:
        return Report(np.inf, 2, f"it gives {answer.size} values, not {references[0].size}")
    errors = min((np.abs(answer.astype(np.float32) - x) / level for x in references), key=np.mean)
    strays = float(np.mean(errors > 2))
    problem = (
        f"{strays:.0%} of its values are off by more than two levels" if strays >= _MOST_STRAYS else None
    )
    return Report(float(errors.max()), 2, problem)
