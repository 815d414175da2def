"""A CT volume at a new spacing, against scipy and SimpleITK. The exit status is 1 if an answer differs."""

import argparse
import statistics
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

import resample_ir as rir
from benchmarks import report
from benchmarks.options import positive
from benchmarks.runners import Way
from benchmarks.settings import keep_freed_memory
from benchmarks.timing import time_once
from resample_ir.ir.types import Array

CT_SHAPE = (200, 512, 512)
CT_SPACING = (1.5, 0.7, 0.7)  # in millimetres, and the new one is 1
MODES = {1: "linear", 3: "spline"}
_HOUNSFIELD = (-1024, 3071)
_F32_ERROR = 4e-6 * _HOUNSFIELD[1]


def ct_volume(shape: Sequence[int], dtype: str) -> Array:
    return np.random.default_rng(0).integers(*_HOUNSFIELD, shape, np.int16).astype(dtype, copy=False)


def _scipy(volume: Array, size: Sequence[int], order: int, threads: int) -> Way:
    from scipy import ndimage

    return Way(partial(ndimage.zoom, volume, CT_SPACING, order=order))


def _simpleitk(volume: Array, size: Sequence[int], order: int, threads: int) -> Way:
    """It gets an image of its own kind, and returns one, so no copy is timed."""
    import SimpleITK

    resample = SimpleITK.ResampleImageFilter()
    resample.SetSize(size[::-1])
    resample.SetOutputSpacing([(n - 1) / (m - 1) for n, m in zip(volume.shape, size, strict=True)][::-1])
    resample.SetInterpolator(SimpleITK.sitkLinear if order == 1 else SimpleITK.sitkBSpline)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)  # the spline's prefilter heeds no other
    resample.SetNumberOfThreads(threads)
    return Way(partial(resample.Execute, SimpleITK.GetImageFromArray(volume)), SimpleITK.GetArrayFromImage)


_PEERS = {"scipy": _scipy, "SimpleITK": _simpleitk}  # by the module that each imports


def _race(
    volume: Array, order: int, peers: Sequence[str], threads: int, rounds: int
) -> dict[str, tuple[float, Array]]:
    """Each library's median seconds and its answer. They take turns."""
    ours = partial(rir.resize, volume, scale=CT_SPACING, mode=MODES[order], like="scipy", threads=threads)
    size = ours().shape
    ways = {"ours": Way(ours)} | {peer: _PEERS[peer](volume, size, order, threads) for peer in peers}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    answers: dict[str, Any] = {}
    for _, (name, way) in product(range(rounds), ways.items()):
        answers.pop(name, None)
        took, answers[name] = time_once(way.call)
        seconds[name].append(took)
    return {name: (statistics.median(seconds[name]), way.read(answers[name])) for name, way in ways.items()}


def _problems(results: dict[str, tuple[float, Array]]) -> Iterator[str]:
    """SimpleITK truncates integers, and scipy may take a half that is not exact the other way."""
    _, ours = results["ours"]
    for name, (_, theirs) in results.items():
        error = float(np.abs(ours - theirs).max())
        if not error <= (_F32_ERROR if ours.dtype.kind == "f" else 1):
            yield f"{name} differs by {error:.3g}"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.volumes", description=__doc__)
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="scipy has one; default: 1")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    parser.add_argument("--shape", type=positive, nargs=3, default=CT_SHAPE, metavar=("D", "H", "W"))
    options = parser.parse_args(arguments)

    wanted = list(_PEERS) if options.threads == 1 else ["SimpleITK"]
    peers = [peer for peer in wanted if find_spec(peer)]
    if missing := [peer for peer in wanted if peer not in peers]:
        print(report.not_raced(missing))
    if not peers:
        parser.error("no peer is left to check our answers against")
    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(report.table_heading("Volume", "Ours", *peers, *(f"Over {peer}" for peer in peers)))
    problems = []
    for order, dtype in product(MODES, ("float32", "int16")):
        name = f"{dtype}, order {order}"
        results = _race(ct_volume(options.shape, dtype), order, peers, options.threads, options.rounds)
        ours, *theirs = (results[runner][0] for runner in ("ours", *peers))
        times = (f"{1000 * seconds:.0f}" for seconds in (ours, *theirs))
        print(report.cells(name, *times, *(f"{seconds / ours:.1f}x" for seconds in theirs)), flush=True)
        problems += [f"- On {name}, {problem}" for problem in _problems(results)]
    print(*problems, sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
