"""Racing on a stream of images, no two of which have one size."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.everyday import contests
from benchmarks.everyday.jobs import Job
from benchmarks.outcomes import Excuse, Outcome
from benchmarks.runners import OURS, Call, Way
from benchmarks.stream_jobs import STREAMS
from benchmarks.timing import time_once
from resample_ir.ir.types import Array
from resample_ir.tools.compare import compare

_RESIZERS = ("ipp", "cykooz", "kornia-rs")
PEERS = ("opencv", "pillow", "eager", *_RESIZERS)
_WARM_UP_IMAGES, _TIMED_IMAGES = 100, 400
_SHORTEST_SIDE, _SIDES = 280, 420  # each side has one of that many lengths
_FLOAT_ERROR = 1e-4


def photos(generator: np.random.Generator, count: int) -> Iterator[Array]:
    """RGB noise, each of another size."""
    canvas = generator.integers(0, 256, (_SHORTEST_SIDE + _SIDES,) * 2 + (3,), np.uint8)
    for cell in generator.choice(_SIDES**2, count, replace=False):
        height, width = (_SHORTEST_SIDE + length for length in divmod(cell, _SIDES))
        yield canvas[:height, :width].copy()


def _resizers(job: Job, image: Array, threads: int, peer_names: Sequence[str]) -> Iterator[tuple[str, Call]]:
    """Putting the image into a library's container is not timed, but planning is, which IPP does apart."""
    for name in (name for name in _RESIZERS if name in peer_names):
        ways = partial(contests.PEERS[name][0], job, [image], threads)
        for way in ways():
            yield name, partial(_planned_and_run, ways) if name == "ipp" else way.call


def _planned_and_run(ways: Callable[[], Iterable[Way]]) -> Any:
    (way,) = ways()
    return way.call()


def race(name: str, threads: int, peer_names: Sequence[str], seed: int) -> Outcome:
    """Each time is a mean over all calls after the warm-up, so planning and any late compilation count."""
    cv2.setNumThreads(threads)
    torch.set_num_threads(threads)
    job, generator, rows = STREAMS[name](threads), np.random.default_rng(seed), []
    for photo in photos(generator, _WARM_UP_IMAGES + _TIMED_IMAGES):
        (height, width, _), (ours, peers, byte_error, resize) = photo.shape, job(photo, generator)
        if resize:
            peers.update(_resizers(*resize, threads, peer_names))
        (new, result), (again, _) = time_once(ours), time_once(ours)
        theirs = {peer: time_once(call) for peer, call in peers.items()}
        expected = np.asarray(next(iter(theirs.values()))[1])
        allowed = byte_error if expected.dtype == np.uint8 else _FLOAT_ERROR
        if not (verdict := compare(np.asarray(result), expected, allowed)):
            return Outcome(
                name, {}, {OURS.name: Excuse("differs", f"at {height} x {width}, {verdict}")}, new, 0
            )
        rows.append({OURS.name: new, "again": again} | {x: theirs[x][0] for x in peer_names if x in theirs})
    timed = rows[_WARM_UP_IMAGES:]
    means = {key: statistics.mean(row[key] for row in timed) for key in timed[0]}
    again, slowest = means.pop("again"), max(row[OURS.name] for row in timed)
    return Outcome(name, means, {}, compile_seconds=slowest, copy_seconds=0, again_seconds=again)
