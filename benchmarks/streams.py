"""Racing on a stream of images, no two of which have one size."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.everyday import contests
from benchmarks.everyday.jobs import Job
from benchmarks.outcomes import Excuse, Outcome
from benchmarks.runners import OURS, Way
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


def _resizers(job: Job, image: Array, threads: int, peer_names: Sequence[str]) -> Iterator[tuple[str, Way]]:
    """Putting the image into a library's container is not timed, but planning is, which IPP does apart."""
    for name in (name for name in _RESIZERS if name in peer_names):
        ways = partial(contests.PEERS[name][0], job, [image], threads)
        for way in ways():
            yield name, replace(way, call=partial(_planned_and_run, ways)) if name == "ipp" else way


def _planned_and_run(ways: Callable[[], Iterable[Way]]) -> Any:
    (way,) = ways()
    return way.call()


def race(name: str, threads: int, peer_names: Sequence[str], seed: int) -> Outcome:
    """Each time is a mean over all calls after the warm-up, so planning and any late compilation count."""
    cv2.setNumThreads(threads)
    torch.set_num_threads(threads)
    job, generator, rows, excuses = STREAMS[name](threads), np.random.default_rng(seed), [], {}
    for photo in photos(generator, _WARM_UP_IMAGES + _TIMED_IMAGES):
        place = "at {} x {}".format(*photo.shape)
        ours, calls, byte_error, resize = job(photo, generator)
        peers = {peer: Way(call, np.asarray) for peer, call in calls.items()}
        peers.update(_resizers(*resize, threads, peer_names) if resize else ())
        (new, result), (again, _) = time_once(ours), time_once(ours)
        theirs = {peer: time_once(way.call) for peer, way in peers.items()}
        (_, expected), *others = ((peer, peers[peer].read(y)) for peer, (_, y) in theirs.items())
        allowed = byte_error if expected.dtype == np.uint8 else _FLOAT_ERROR
        if not (verdict := compare(np.asarray(result), expected, allowed)):
            return Outcome(name, {}, {OURS.name: Excuse("differs", f"{place}, {verdict}")}, new, 0)
        for peer, answer in others:
            if peer not in excuses and not (
                verdict := contests.has_same_filter(answer.ravel(), [expected.ravel()], 1)
            ):
                excuses[peer] = Excuse("differs", f"{place}, {verdict}")
        rows.append({OURS.name: new, "again": again} | {x: theirs[x][0] for x in peer_names if x in theirs})
    timed = rows[_WARM_UP_IMAGES:]
    means = {key: statistics.mean(row[key] for row in timed) for key in timed[0]}
    again, slowest = means.pop("again"), max(row[OURS.name] for row in timed)
    uncounted = {peer: means.pop(peer) for peer in excuses if peer in means}
    return Outcome(name, means, excuses, slowest, 0, uncounted, again)
