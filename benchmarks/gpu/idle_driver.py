"""The host's time for a GPU call, into a driver that does nothing. It needs no card, and times no kernel."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from cuda.bindings import driver
from torch import Tensor

import resample_ir as rir
from benchmarks import report
from benchmarks.gpu.calls import PHOTOS, doubled, photo_module, photo_sizes
from benchmarks.models import Preprocess
from benchmarks.runners import Way
from benchmarks.timing import CAREFUL, time_ways

_BATCHES = 10  # the first half compile what the others need


class _OnACard(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    is_cuda, is_cpu = True, False

    def get_device(self) -> int:
        return 0


def _on_a_card(tensor: Tensor) -> Tensor:
    return tensor.as_subclass(_OnACard)


@contextmanager
def _idle_driver() -> Iterator[None]:
    """Results come from the CPU's allocator, and every handle and address is the same number."""
    functions: dict[str, Any] = {
        name: lambda *_: (0, 1 << 30) for name in dir(driver) if name.startswith("cu")
    }
    functions["cuInit"] = lambda flags: (0,)
    functions["cuDeviceGetAttribute"] = lambda attribute, _: (0, 9 * attribute.name.endswith("MAJOR"))
    host = torch.device("cpu")
    with (
        mock.patch.multiple(driver, **functions),
        mock.patch("resample_ir.runtime.cuda.libraries._torch_device", lambda ordinal: host),
        mock.patch("torch._C._cuda_getCurrentRawStream", lambda ordinal: 0, create=True),
    ):
        yield


def _stored(graph: rir.Graph) -> rir.Module:
    return rir.compile(rir.parse(str(graph)), "cuda")


def _repeated_calls() -> dict[str, Callable[[], Any]]:
    x, photo = torch.rand(1, 3, 8, 8), torch.zeros(1, 20, 30, 3, dtype=torch.uint8)
    shift, image = np.array([[1, 0, 0.5], [0, 1, 0]], np.float32), _on_a_card(x)
    preprocess = rir.from_torch(Preprocess((8, 8), slice(1, 7), slice(1, 7)), [photo])
    return {
        "A module": partial(_stored(rir.from_torch(doubled, [x])), image),
        "A module with stored buffers": partial(_stored(preprocess), _on_a_card(photo)),
        "resize": partial(rir.resize, image, scale=2.0),
        "warp, by a matrix on the card": partial(rir.warp, image, _on_a_card(torch.from_numpy(shift))),
        "warp, by a matrix on the host": partial(rir.warp, image, shift),
        "For scale: eager PyTorch, resizing on the CPU": partial(doubled, x),
    }


def _new_sizes() -> dict[str, float]:
    memory, seeds = torch.zeros(3 * 1500**2, dtype=torch.uint8), iter(range(2 * _BATCHES))
    module = _stored(photo_module(torch.zeros(400, 500, 3, dtype=torch.uint8)).graph)

    def seconds(run: Callable[[list[Tensor]], Any]) -> float:
        photos = [_on_a_card(memory[: 3 * h * w].view(h, w, 3)) for h, w in photo_sizes(next(seeds))]
        start = time.perf_counter()
        run(photos)
        return (time.perf_counter() - start) / PHOTOS

    ways: dict[str, Any] = {
        "A photo of a new size": lambda x: list(map(module, x)),
        "The same in a map": module.map,
    }
    return {
        name: statistics.median([seconds(x) for _ in range(_BATCHES)][_BATCHES // 2 :])
        for name, x in ways.items()
    }


@torch.no_grad()
def main() -> None:
    with _idle_driver():
        calls = _repeated_calls()
        times = (
            dict(zip(calls, time_ways(list(map(Way, calls.values())), CAREFUL), strict=True)) | _new_sizes()
        )
    print(f"{report.processor()}.\n\n{report.table_heading('Call', 'Microseconds')}")
    for name, seconds in times.items():
        print(report.cells(name, f"{1e6 * seconds:.0f}"))


if __name__ == "__main__":
    main()
