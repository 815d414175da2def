"""The workloads: what people really resample, at the sizes they use.

Each entry builds `(module, inputs)`. The module, run eagerly, gives the right answer.
`grow` adds to the spatial extents, so that a kernel can be tried off its usual shape.
`pixels` multiplies the elements of the inputs and of the output, by stretching all spatial extents alike.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, randn

from benchmarks.models import (
    AffineWarp,
    FlowWarp,
    Letterbox,
    MaxPool,
    Merge,
    Preprocess,
    Resize,
    Segment,
    Size,
)

Workload: TypeAlias = tuple[torch.nn.Module, tuple[Tensor, ...]]
Builder: TypeAlias = Callable[[], Workload]


class Function(torch.nn.Module):
    """A plain function as a module, so that it can be exported. Only the peers that read a graph run it."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


@dataclass(frozen=True)
class _Extents:
    grow: int
    pixels: float

    def stretched(self, *lengths: int) -> Size:
        return tuple(round(length * self.pixels ** (1 / len(lengths))) for length in lengths)

    def grown(self, *lengths: int) -> Size:
        return self.stretched(*(length + self.grow for length in lengths))


def random_bytes(*shape: int) -> Tensor:
    return torch.randint(0, 256, shape, dtype=torch.uint8)


def random_matrices(batch: int, rank: int) -> Tensor:
    return torch.eye(rank, rank + 1).repeat(batch, 1, 1) + 0.15 * randn(batch, rank, rank + 1)


def smooth_flow(batch: int, size: Size) -> Tensor:
    flow: Tensor = F.interpolate(4 * randn(batch, 2, 8, 8), size=size, mode="bicubic")
    return flow


def _flow_warp(channels: int, height: int, width: int) -> Workload:
    flow = smooth_flow(1, (height, width))
    return FlowWarp(height, width), (randn(1, channels, height, width), flow)


def _preprocess(extents: _Extents) -> Workload:
    (top, left), (height, width) = extents.stretched(16, 115), extents.stretched(224, 224)
    model = Preprocess(extents.stretched(256, 455), slice(top, top + height), slice(left, left + width))
    return model, (random_bytes(1, *extents.grown(1080, 1920), 3),)


def _letterbox(extents: _Extents) -> Workload:
    height, width = extents.stretched(360, 640)
    return Letterbox((height, width), (width - height) // 2), (random_bytes(1, *extents.grown(720, 1280), 3),)


def _merge(height: int, width: int) -> Workload:
    return Merge(), (randn(1, 256, height, width), randn(1, 256, 2 * height, 2 * width))


def single_ops(grow: int = 0, pixels: float = 1) -> dict[str, Builder]:
    extents = _Extents(grow, pixels)
    grown, stretched = extents.grown, extents.stretched
    return {
        "bilinear_up2": lambda: (Resize("bilinear", scale=2.0), (randn(1, 64, *grown(128, 128)),)),
        "bilinear_up2_nhwc": lambda: (
            Resize("bilinear", scale=2.0),
            (randn(1, 64, *grown(64, 64)).contiguous(memory_format=torch.channels_last),),
        ),
        "bilinear_corners_f16": lambda: (
            Resize("bilinear", grown(241, 241), align_corners=True),
            (randn(1, 32, *grown(60, 60)).half(),),
        ),
        "bicubic_2x3": lambda: (Resize("bicubic", scale=[2.0, 3.0]), (randn(1, 3, *grown(256, 256)),)),
        "nearest_1p7": lambda: (Resize("nearest", scale=1.7), (randn(1, 32, *grown(120, 160)),)),
        "antialias_down": lambda: (
            Resize("bilinear", stretched(224, 224), antialias=True),
            (randn(1, 3, *grown(1080, 1920)),),
        ),
        "antialias_cubic_u8": lambda: (
            Resize("bicubic", stretched(480, 854), antialias=True),
            (random_bytes(1, *grown(1080, 1920), 3).permute(0, 3, 1, 2),),
        ),
        "area_down": lambda: (Resize("area", stretched(300, 500)), (randn(1, 3, *grown(720, 1280)),)),
        "trilinear_up2": lambda: (Resize("trilinear", scale=2.0), (randn(1, 8, *grown(32, 48, 48)),)),
        "max_pool_3x3": lambda: (MaxPool(3, stride=2, padding=1), (randn(4, 64, *grown(112, 112)),)),
        "max_pool_dilated": lambda: (
            MaxPool(3, stride=1, padding=1, dilation=2, ceil_mode=True),
            (randn(1, 64, *grown(96, 96)),),
        ),
    }


def pipelines(grow: int = 0, pixels: float = 1) -> dict[str, Builder]:
    extents = _Extents(grow, pixels)
    grown, stretched = extents.grown, extents.stretched
    return {
        "preprocess": lambda: _preprocess(extents),
        "letterbox": lambda: _letterbox(extents),
        "segment_argmax": lambda: (Segment(stretched(513, 513)), (randn(1, 21, *grown(65, 65)),)),
        "fpn_merge": lambda: _merge(*grown(50, 68)),
        "affine_warp_2d": lambda: (AffineWarp(), (randn(8, 3, *grown(256, 256)), random_matrices(8, 2))),
        "affine_warp_3d": lambda: (AffineWarp(), (randn(1, 1, *grown(96, 96, 96)), random_matrices(1, 3))),
        "flow_warp": lambda: _flow_warp(16, *grown(192, 320)),
    }


def all_workloads(grow: int = 0, pixels: float = 1) -> dict[str, Builder]:
    return single_ops(grow, pixels) | pipelines(grow, pixels)
