"""Map a compiled module over a set of images with Dask, on this machine or on a cluster.

python examples/dask_map.py examples/preprocess.json arrays examples/test_card.png
python examples/dask_map.py m.rirm /shared/arrays /shared/photos/*.jpg --scheduler tcp://head:8786

The model takes one image as uint8[1, height, width, 3]. Each worker needs resample-ir installed, and must see
the images and the output folder at the same paths. Only the module and the paths cross the network.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from distributed import Client, WorkerPlugin, as_completed, get_worker
from PIL import Image

import resample_ir as rir


class Resident(WorkerPlugin):
    """Each worker unpickles this once, even if it joins late, so its tasks share plans and machine code."""

    name = "resample-ir-module"

    def __init__(self, module: rir.Module) -> None:
        self.module = module


def convert(source: Path, folder: Path) -> None:
    module = get_worker().plugins[Resident.name].module
    with Image.open(source) as image:
        pixels = np.asarray(image.convert("RGB"))
    np.save(folder / f"{source.name}.npy", module(pixels[None]))


def map_module(client: Client, module: rir.Module, sources: Sequence[Path], folder: Path) -> list[str]:
    """Write an array for each image, and give a line for each that failed."""
    client.register_plugin(Resident(module))
    tasks = dict(zip(client.map(convert, sources, folder=folder, pure=False), sources, strict=True))
    return [f"{tasks[task]}: {task.exception()}" for task in as_completed(tasks) if task.status != "finished"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="gets NAME.npy for each image NAME")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--scheduler", help="the address of a cluster; without it, a local one starts")
    arguments = parser.parse_args()
    sources = [path.absolute() for path in arguments.images]
    if len({path.name for path in sources}) < len(sources):
        parser.error("two images have the same name, so their arrays would too")

    try:
        module = rir.compile(rir.load(arguments.model), threads=1)  # Dask already runs a task on every core
        arguments.folder.mkdir(parents=True, exist_ok=True)
    except (OSError, rir.ResampleError) as error:
        raise SystemExit(f"error: {error}") from None
    local = {} if arguments.scheduler else {"host": "127.0.0.1", "dashboard_address": None}
    with Client(arguments.scheduler, **local) as client:
        failures = map_module(client, module, sources, arguments.folder.absolute())
    print(f"wrote {len(sources) - len(failures)} of {len(sources)} arrays to {arguments.folder}")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
