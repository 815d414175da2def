"""What a module spends on an image size that it has not seen, in a stream of random sizes."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import resample_ir as rir
from benchmarks import report
from benchmarks.options import positive

_SEEN_BEFORE = 48
_SIDES = (300, 1500)


def _classify(image: Tensor) -> Tensor:
    small: Tensor = F.interpolate(image.permute(0, 3, 1, 2), (224, 224), mode="bicubic", antialias=True)
    return (small / 255 - 0.45) / 0.225


def _letterbox(image: Tensor) -> Tensor:
    longest = cast(int, torch.sym_max(image.shape[1], image.shape[2]))
    height, width = (length * 640 // longest for length in image.shape[1:3])
    small = F.interpolate(image.permute(0, 3, 1, 2).float(), (height, width), mode="bilinear")
    top, left = (640 - height) // 2, (640 - width) // 2
    return F.pad(small, (left, 640 - width - left, top, 640 - height - top), value=114) / 255


def _pool(image: Tensor) -> Tensor:
    pooled: Tensor = F.max_pool2d(image.permute(0, 3, 1, 2), 3, 2, 1)
    return pooled


def _extra_seconds(model: Callable[[Tensor], Tensor], count: int) -> list[float]:
    """For each new size, its first call less its second."""
    example, dynamic = (
        torch.zeros(1, 480, 700, 3, dtype=torch.uint8),
        dict.fromkeys((1, 2), torch.export.Dim.AUTO),
    )
    module = rir.compile(rir.from_torch(model, [example], [dynamic]), threads=1)
    generator, pixels, extra = np.random.default_rng(0), np.ones(3 * _SIDES[1] ** 2, np.uint8), []
    for height, width in generator.integers(*_SIDES, (_SEEN_BEFORE + count, 2)):
        image, readings = pixels[: height * width * 3].reshape(1, height, width, 3), [time.perf_counter()]
        for _ in range(2):
            module(image)
            readings.append(time.perf_counter())
        extra.append(2 * readings[1] - readings[0] - readings[2])
    return extra[_SEEN_BEFORE:]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.new_sizes", description=__doc__)
    parser.add_argument("--sizes", type=positive, default=1000, metavar="N", help="default: 1000")
    count = parser.parse_args(arguments).sizes
    print(f"{report.processor()}. Milliseconds more than a repeated size, after {_SEEN_BEFORE} sizes.\n")
    print(report.table_heading("Model", "Mean", "Median", "Worst"))
    for model in (_classify, _letterbox, _pool):
        extra = _extra_seconds(model, count)
        figures = (summary(extra) for summary in (statistics.mean, statistics.median, max))
        print(report.cells(model.__name__.strip("_"), *map(report.milliseconds, figures)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
