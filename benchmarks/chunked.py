"""Volumes on Dask: what chunks cost where the whole would fit, and the memory where it would not.

The exit status is 1 if a result is wrong or a goal is missed.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster

import resample_ir as rir
from benchmarks.options import chosen, positive
from benchmarks.settings import keep_freed_memory
from resample_ir.ir.types import Array
from resample_ir.tools.bench.timing import Entrant, Pace, Steps, time_in_turns
from resample_ir.tools.compare import compare

CT_SHAPE, CT_SCALE = (300, 512, 512), (1.25, 0.78, 0.78)  # from a spacing of 1.25 x 0.78 x 0.78 to 1
CHUNKINGS = {"slabs": (64, -1, -1), "cubes": (128, 128, 128)}
WORKERS, WORKER_BYTES = 2, 512 << 20
LARGE_SIDES = (816, 1296)  # of cubes of int16: just over the workers' memory, and just over four times that
MOST_SLOWDOWN, MOST_GROWTH = 1.5, 1.15

_MODES = {1: "linear", 3: "spline"}
_FILE_CHUNK, _TASK_CHUNK = 64, 192
_CHECKED_SIDE, _SPLINE_REACH = 96, 16
_PACE = Pace(rounds=7, turn_seconds=0, least_calls_in_a_turn=1, pause_seconds=0.08)


class Seconds(NamedTuple):
    whole: float
    chunks: float  # until all are in memory, as after `persist`
    joined: float  # until Dask has also copied them into one array, as after `compute`


def noise(shape: Sequence[int], dtype: str) -> Array:
    return np.random.default_rng(0).integers(-1000, 1000, shape, np.int16).astype(dtype)


def zoomed(x: Any, scale: Any, order: int, threads: int | None = None) -> Any:
    return rir.resize(x, scale=scale, like="scipy", mode=_MODES[order], align_corners=False, threads=threads)


def _check(result: Array, expected: Array) -> None:
    if not (verdict := compare(result, expected, 1 if expected.dtype == np.int16 else 1e-2)):
        raise SystemExit(f"the chunks differ from the whole: {verdict}")


def race(volume: Array, order: int, chunks: Sequence[int], threads: int, pace: Pace) -> Seconds:
    """Building the tasks counts. Each has one thread, and Dask runs `threads` of them at once."""
    lazy = partial(zoomed, da.from_array(volume, chunks), CT_SCALE, order)
    whole, pool = (
        partial(zoomed, volume, CT_SCALE, order, threads),
        {"scheduler": "threads", "num_workers": threads},
    )
    _check(lazy().compute(**pool), whole())
    calls: Steps = [whole, lambda: lazy().persist(**pool), lambda: lazy().compute(**pool)]
    return Seconds(*(seconds for [seconds] in time_in_turns([Entrant([call]) for call in calls], pace)))


def peak_bytes(side: int, folder: Path) -> int:
    """The most that a worker of a fresh cluster holds, halving a cube at order 3 from Zarr to Zarr."""
    source = zarr.create_array(folder / "source", shape=(side,) * 3, dtype="int16", chunks=(_FILE_CHUNK,) * 3)
    tile = noise(source.chunks, "int16")
    for number, block in enumerate(np.ndindex(source.cdata_shape)):
        lengths = (min(_FILE_CHUNK, side - at * _FILE_CHUNK) for at in block)
        source.blocks[block] = tile[tuple(map(slice, lengths))] + number % 1000
    lazy = zoomed(da.from_zarr(source, chunks=_TASK_CHUNK), 0.5, 3)
    result = zarr.create_array(folder / "result", shape=lazy.shape, dtype=lazy.dtype, chunks=lazy.chunksize)
    local: Any = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=WORKER_BYTES, **local) as cluster,
        Client(cluster) as client,
    ):
        processes = client.run(os.getpid)
        lazy.store(result, lock=False)
        if client.run(os.getpid) != processes:
            raise SystemExit("a worker ran out of memory, and was started again")
        peak: int = max(client.run(_own_peak).values())
    _check_across_seams(source, result)
    return peak


def _own_peak() -> int:
    """It is read from /proc, since the one that getrusage gives starts at that of the parent process."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _check_across_seams(source: Any, result: Any) -> None:
    """Around the corner where the last chunks meet. Halving a crop keeps the coordinates of the whole."""
    last_seams = np.subtract(result.cdata_shape, 1) * result.chunks
    starts = np.maximum(last_seams - _CHECKED_SIDE // 2, 0).tolist()
    expected = zoomed(source[tuple(slice(2 * start, None) for start in starts)], 0.5, 3)
    inner = (slice(_SPLINE_REACH, None),) * 3
    _check(result[tuple(slice(start, None) for start in starts)][inner], expected[inner])


def _speed_rows(threads: int, pace: Pace) -> Iterator[tuple[list[str], bool]]:
    for dtype, order, (name, chunks) in product(("int16", "float32"), _MODES, CHUNKINGS.items()):
        whole, *others = seconds = race(noise(CT_SHAPE, dtype), order, chunks, threads, pace.on(threads))
        ratios = [f"{other / whole:.2f}x" for other in others]
        row = [f"{dtype}, order {order}, {name}", f"{1000 * whole:.0f}", *ratios]
        yield row, seconds.chunks <= MOST_SLOWDOWN * whole


def _memory_rows() -> Iterator[tuple[list[str], bool]]:
    peaks = []
    for side in LARGE_SIDES:
        with tempfile.TemporaryDirectory() as folder:
            peaks.append(peak := peak_bytes(side, Path(folder)))
        size = 2 * side**3
        row = [f"{size / 2**30:.1f} GiB", f"{size / (WORKERS * WORKER_BYTES):.1f}x", f"{peak / 2**20:.0f}"]
        yield row, peak <= MOST_GROWTH * peaks[0]


def main(arguments: Sequence[str], pace: Pace = _PACE) -> int:
    from benchmarks import report  # not at the top, where each worker would import torch with it

    parser = argparse.ArgumentParser("python -m benchmarks.chunked", description=__doc__)
    parser.add_argument("tables", nargs="*", help="speed or memory; default: both")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="for speed; default: 1")
    options = parser.parse_args(arguments)
    tables = {
        "speed": (
            f"Time over the whole's, of which Chunks may take {MOST_SLOWDOWN:g}x. Joined adds Dask's copy.",
            ["Volume", "Whole, ms", "Chunks", "Joined"],
            _speed_rows(options.threads, pace),
        ),
        "memory": (
            f"{WORKERS} workers of {WORKER_BYTES >> 20} MiB. The peak may grow by {MOST_GROWTH:g}x.",
            ["Volume", "Over the workers' memory", "A worker's peak, MiB"],
            _memory_rows(),
        ),
    }
    names, met = chosen(parser, "table", options.tables, tables), True
    print(f"{report.processor()}, {report.thread_count(options.threads)}.", f"{report.releases()}.", sep="\n")
    for legend, titles, rows in (tables[name] for name in names):
        print(f"\n{legend}\n\n{report.table_heading(*titles, 'Goal')}")
        for row, is_met in rows:
            print(report.cells(*row, "met" if is_met else "missed"), flush=True)
            met &= is_met
    return int(not met)


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))
