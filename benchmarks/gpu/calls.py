"""What a call costs beside its kernels: tiny ones, photos of new sizes, and a backward pass."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import resample_ir as rir
from benchmarks import report
from benchmarks.gpu.stopwatch import Stopwatch
from benchmarks.runners import OURS, Call

PHOTOS, _ROUNDS = 64, 5


def doubled(x: Tensor) -> Any:
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def _prepared(photo: Tensor) -> Any:
    x = F.interpolate(photo.permute(2, 0, 1)[None].float(), (224, 224), mode="bilinear", antialias=True)
    return (x[0] / 255 - 0.45) / 0.22


def _repeated_calls() -> dict[str, tuple[Call, Call]]:
    """Ours, and eager's for the same result."""
    x, large = torch.rand(1, 3, 8, 8, device="cuda"), torch.rand(4, 64, 112, 112, device="cuda")
    graph, shift = rir.from_torch(doubled, [x]), np.array([[1, 0, 0.5], [0, 1, 0]], np.float32)
    theta = torch.tensor([[[1, 0, 1 / 8], [0, 1, 0]]], device="cuda")

    def warped() -> Tensor:
        return F.grid_sample(x, F.affine_grid(theta, list(x.shape), align_corners=False), align_corners=False)

    def pool(x: Tensor) -> Tensor:
        return F.max_pool2d(x, 3, 2, 1)

    def gradient(forward: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.enable_grad():
            return torch.autograd.grad(forward(leaf := large.detach().requires_grad_()), leaf, cotangent)[0]

    cotangent, eager = torch.rand_like(pool(large)), partial(doubled, x)
    pooling = rir.compile(rir.from_torch(pool, [large]), "cuda")
    return {
        "A module": (partial(rir.compile(rir.parse(str(graph)), "cuda"), x), eager),
        "The same, following a live model": (partial(rir.compile(graph, "cuda"), x), eager),
        "resize": (partial(rir.resize, x, scale=2.0), eager),
        "warp, by a matrix on the card": (partial(rir.warp, x, torch.from_numpy(shift).cuda()), warped),
        "warp, by a matrix on the host": (partial(rir.warp, x, shift), warped),
        "A max pool of 4x64x112x112 and its gradient": (partial(gradient, pooling), partial(gradient, pool)),
    }


def photo_sizes(seed: int) -> Any:
    return np.random.default_rng(seed).integers(300, 1500, (PHOTOS, 2)).tolist()


def photo_module(example: Tensor) -> rir.Module:
    free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    return rir.compile(rir.from_torch(_prepared, [example], dynamic_shapes=[free]), "cuda")


def _photos(seed: int) -> list[Tensor]:
    return [torch.randint(0, 256, (*size, 3), dtype=torch.uint8, device="cuda") for size in photo_sizes(seed)]


def _seconds_for_each(run: Callable[[Sequence[Tensor]], Any], first_seed: int) -> float:
    """No size comes twice. The first rounds compile what the others need."""
    times = []
    for seed in range(first_seed, first_seed + 2 * _ROUNDS):
        photos = _photos(seed)
        torch.cuda.synchronize()
        start = time.perf_counter()
        run(photos)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / PHOTOS)
    return statistics.median(times[_ROUNDS:])


@torch.no_grad()
def run(say: Callable[[str], None]) -> bool:
    """Whether all our answers are eager's."""
    stopwatch, agreements = Stopwatch(), []
    say("Median microseconds. The input is 1x3x8x8 unless it is given.\n")
    say(
        report.table_heading(
            "Call", *(f"{x}, {clock}" for x in (OURS.name, "eager") for clock in ("host", "device"))
        )
    )
    for name, calls in _repeated_calls().items():
        agreements.append(torch.allclose(calls[0](), calls[1](), atol=1e-5))
        times = stopwatch.time_in_turns(calls)
        say(report.cells(name, *(f"{1e6 * t:.1f}" for x in times for t in (x.host, x.device))))

    photos = _photos(0)
    module = photo_module(photos[0])
    ways: dict[str, Callable[[Sequence[Tensor]], Any]] = {
        "A call for each": lambda photos: list(map(module, photos)),
        "map": module.map,
        "eager": lambda photos: list(map(_prepared, photos)),
    }
    *ours, expected = (torch.stack(way(photos)) for way in ways.values())
    agreements += [torch.allclose(x, expected, atol=1e-3) for x in ours]
    say(f"\nBatches of {PHOTOS} photos of new sizes, 300 to 1500 a side, to normalized 224x224 floats.\n")
    say(report.table_heading("Way", "Wall microseconds for a photo"))
    for number, (name, way) in enumerate(ways.items(), 1):
        say(report.cells(name, f"{1e6 * _seconds_for_each(way, 100 * number):.1f}"))
    if not all(agreements):
        say(f"\n{OURS.name} is WRONG in {agreements.count(False)} of these.")
    return all(agreements)
