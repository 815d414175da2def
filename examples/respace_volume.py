"""Resample a volume and its label map to a new voxel spacing, from Zarr to Zarr. Neither need fit in memory.

python examples/respace_volume.py ct.zarr organs.zarr isotropic.zarr --spacing 2.5 0.7 0.7 --to 1 1 1

The result is a new group with the arrays `volume` and `labels`. A run that fails leaves only RESULT.partial.
With --scheduler, each worker needs resample-ir and zarr installed, and must see the files at the same paths.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from distributed import Client, progress

import resample_ir as rir

# A task decodes each of the file's chunks that its window touches, so it should cover several.
TASK_SIZE = "32MiB"


@contextmanager
def failing_as(failure: str) -> Iterator[None]:
    """Bad input ends the program with one line. A damaged chunk and an array of text are runtime errors."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, rir.ResampleError) as error:
        raise SystemExit(f"error: {failure}: {error}") from None


def opened(path: Path) -> da.Array:
    with failing_as(f"cannot read {path} as a Zarr array"):
        return da.from_zarr(zarr.open_array(path.absolute(), mode="r"), chunks=TASK_SIZE)


def respaced(x: da.Array, scale: tuple[float, ...], mode: str) -> da.Array:
    """Voxels are cells, so the extent stays. With scipy's default, the last slice could come out as zeros."""
    return rir.resize(x, scale=scale, axes=(0, 1, 2), like="scipy", mode=mode, align_corners=False)


def write(client: Client, arrays: dict[str, da.Array], spacing: list[float], path: Path) -> None:
    group = zarr.create_group(path, attributes={"spacing": spacing})
    targets = [
        group.create_array(name, shape=x.shape, dtype=x.dtype, chunks=x.chunksize)
        for name, x in arrays.items()
    ]
    # Each task has a chunk of the file to itself, so it needs no lock.
    writes = client.compute(list(da.store(list(arrays.values()), targets, lock=False, compute=False)))
    progress(writes)
    client.gather(writes)  # which raises any task's error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("volume", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("result", type=Path, help="must not exist")
    per_axis = {"type": float, "nargs": 3, "metavar": ("Z", "Y", "X"), "required": True}
    parser.add_argument("--spacing", help="of the voxels as they are", **per_axis)
    parser.add_argument("--to", help="the new spacing", **per_axis)
    parser.add_argument("--scheduler", help="the address of a cluster; without it, a local one starts")
    arguments = parser.parse_args()
    # Chunks that were never written read as zeros, so the result gets its name only when it is complete.
    result = arguments.result.absolute()
    partial = Path(f"{result}.partial")
    for path in (result, partial):
        if path.exists():
            parser.error(f"{path} exists already")
    if not all(0 < step < np.inf for step in (*arguments.spacing, *arguments.to)):
        parser.error("a spacing must be positive and finite")
    volume, labels = opened(arguments.volume), opened(arguments.labels)
    if volume.ndim != 3 or volume.shape != labels.shape:
        parser.error(f"expected two volumes of one shape, not {volume.shape} and {labels.shape}")

    scale = tuple(old / new for old, new in zip(arguments.spacing, arguments.to, strict=True))
    with failing_as(f"cannot respace {arguments.volume}"):
        arrays = {"volume": respaced(volume, scale, "spline")}
    with failing_as(f"cannot respace {arguments.labels}"):
        arrays["labels"] = respaced(labels, scale, "nearest")
    shape = arrays["volume"].shape
    # Lengths are whole numbers, so this may differ a little from what was asked for.
    spacing = (np.multiply(arguments.spacing, volume.shape) / shape).tolist()

    local = {} if arguments.scheduler else {"host": "127.0.0.1", "dashboard_address": None}
    with failing_as(f"cannot make {arguments.result}"), Client(arguments.scheduler, **local) as client:
        write(client, arrays, spacing, partial)
    partial.rename(result)
    print(f"\nwrote {shape} voxels at a spacing of {np.round(spacing, 4).tolist()} to {arguments.result}")


if __name__ == "__main__":
    main()
