"""The workloads: what people really resample, at the sizes they use.

Each entry builds `(module, inputs)`. The module, run eagerly, gives the right answer.
`grow` adds to the spatial extents, so that a kernel can be tried off its usual shape.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, randn

Workload: TypeAlias = tuple[torch.nn.Module, tuple[Tensor, ...]]
Builder: TypeAlias = Callable[[], Workload]


class Function(torch.nn.Module):
    """A plain function as a module, so that it can be exported."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Preprocess(torch.nn.Module):
    """Decoded HWC bytes to a normalized 224x224 network input."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        x = image.permute(0, 3, 1, 2).float()
        x = F.interpolate(x, size=(256, 455), mode="bilinear", antialias=True)
        normalized: Tensor = (x[:, :, 16:240, 115:339] / 255 - self.mean) / self.std
        return normalized


def _resize(**options: Any) -> Function:
    return Function(lambda x: F.interpolate(x, **options))


def _bytes(*shape: int) -> Tensor:
    return torch.randint(0, 256, shape, dtype=torch.uint8)


def _matrices(batch: int, rank: int) -> Tensor:
    return torch.eye(rank, rank + 1).repeat(batch, 1, 1) + 0.15 * randn(batch, rank, rank + 1)


def _affine_warp(x: Tensor, theta: Tensor) -> Tensor:
    return F.grid_sample(x, F.affine_grid(theta, list(x.shape), align_corners=False), align_corners=False)


def _flow_warp(channels: int, height: int, width: int) -> Workload:
    base = F.affine_grid(torch.eye(2, 3)[None], [1, channels, height, width], align_corners=True)
    to_unit = torch.tensor([2 / (width - 1), 2 / (height - 1)])

    def warp(x: Tensor, flow: Tensor) -> Tensor:
        grid = base + flow.permute(0, 2, 3, 1) * to_unit
        return F.grid_sample(x, grid, padding_mode="border", align_corners=True)

    flow = F.interpolate(4 * randn(1, 2, 8, 8), size=(height, width), mode="bicubic")
    return Function(warp), (randn(1, channels, height, width), flow)


def _letterbox(image: Tensor) -> Tensor:
    x = F.interpolate(image.permute(0, 3, 1, 2).float(), size=(360, 640), mode="bilinear")
    return F.pad(x, (0, 0, 140, 140), value=114.0) / 255


def segment_scores(logits: Tensor) -> Tensor:
    """What `segment_argmax` takes the argmax of."""
    scores: Tensor = F.interpolate(logits, size=(513, 513), mode="bilinear", align_corners=True)
    return scores


def _segment(logits: Tensor) -> Tensor:
    return segment_scores(logits).argmax(1)


def _merge(top: Tensor, lateral: Tensor) -> Tensor:
    merged: Tensor = F.interpolate(top, scale_factor=2.0, mode="nearest") + lateral
    return merged


def single_ops(grow: int = 0) -> dict[str, Builder]:
    g = grow
    return {
        "bilinear_up2": lambda: (
            _resize(scale_factor=2.0, mode="bilinear"),
            (randn(1, 64, 128 + g, 128 + g),),
        ),
        "bilinear_up2_nhwc": lambda: (
            _resize(scale_factor=2.0, mode="bilinear"),
            (randn(1, 64, 64 + g, 64 + g).contiguous(memory_format=torch.channels_last),),
        ),
        "bilinear_corners_f16": lambda: (
            _resize(size=(241 + g, 241 + g), mode="bilinear", align_corners=True),
            (randn(1, 32, 60 + g, 60 + g).half(),),
        ),
        "bicubic_2x3": lambda: (
            _resize(scale_factor=[2.0, 3.0], mode="bicubic"),
            (randn(1, 3, 256 + g, 256 + g),),
        ),
        "nearest_1p7": lambda: (
            _resize(scale_factor=1.7, mode="nearest"),
            (randn(1, 32, 120 + g, 160 + g),),
        ),
        "antialias_down": lambda: (
            _resize(size=(224, 224), mode="bilinear", antialias=True),
            (randn(1, 3, 1080 + g, 1920 + g),),
        ),
        "antialias_cubic_u8": lambda: (
            _resize(size=(480, 854), mode="bicubic", antialias=True),
            (_bytes(1, 1080 + g, 1920 + g, 3).permute(0, 3, 1, 2),),
        ),
        "area_down": lambda: (
            _resize(size=(300, 500), mode="area"),
            (randn(1, 3, 720 + g, 1280 + g),),
        ),
        "trilinear_up2": lambda: (
            _resize(scale_factor=2.0, mode="trilinear"),
            (randn(1, 8, 32 + g, 48 + g, 48 + g),),
        ),
        "max_pool_3x3": lambda: (
            Function(lambda x: F.max_pool2d(x, 3, stride=2, padding=1)),
            (randn(4, 64, 112 + g, 112 + g),),
        ),
        "max_pool_dilated": lambda: (
            Function(lambda x: F.max_pool2d(x, 3, stride=1, padding=1, dilation=2, ceil_mode=True)),
            (randn(1, 64, 96 + g, 96 + g),),
        ),
    }


def pipelines(grow: int = 0) -> dict[str, Builder]:
    g = grow
    return {
        "preprocess": lambda: (Preprocess(), (_bytes(1, 1080 + g, 1920 + g, 3),)),
        "letterbox": lambda: (Function(_letterbox), (_bytes(1, 720 + g, 1280 + g, 3),)),
        "segment_argmax": lambda: (Function(_segment), (randn(1, 21, 65 + g, 65 + g),)),
        "fpn_merge": lambda: (
            Function(_merge),
            (randn(1, 256, 50 + g, 68 + g), randn(1, 256, 100 + 2 * g, 136 + 2 * g)),
        ),
        "affine_warp_2d": lambda: (Function(_affine_warp), (randn(8, 3, 256 + g, 256 + g), _matrices(8, 2))),
        "affine_warp_3d": lambda: (
            Function(_affine_warp),
            (randn(1, 1, 96 + g, 96 + g, 96 + g), _matrices(1, 3)),
        ),
        "flow_warp": lambda: _flow_warp(16, 192 + g, 320 + g),
    }
