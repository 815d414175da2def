"""Real models, with random weights. A library is imported only when its model is built."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, rand, randn

from benchmarks.workloads import Builder, Workload


class FeaturePyramid(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (64, 128, 256), width: int = 64) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(n, width, 1) for n in widths)
        self.smoothers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in widths)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        levels = [lateral(x) for lateral, x in zip(self.laterals, (fine, middle, coarse), strict=True)]
        for level in (1, 0):
            levels[level] = levels[level] + F.interpolate(levels[level + 1], size=levels[level].shape[2:])
        outputs = [smooth(x) for smooth, x in zip(self.smoothers, levels, strict=True)]
        return [*outputs, F.max_pool2d(outputs[-1], 1, stride=2)]


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.locate = nn.Sequential(
            *(nn.Conv2d(3, 8, 7, stride=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(8, 10, 5), nn.ReLU(), nn.AdaptiveAvgPool2d(3), nn.Flatten()),
            *(nn.Linear(90, 32), nn.ReLU(), nn.Linear(32, 6)),
        )

    def forward(self, image: Tensor) -> Tensor:
        theta = self.locate(image).view(-1, 2, 3) + torch.eye(2, 3)
        return F.grid_sample(image, F.affine_grid(theta, list(image.shape), False), align_corners=False)


class PyramidPooling(nn.Module):
    """YOLO's SPPF block."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Conv2d(width, width // 2, 1), nn.BatchNorm2d(width // 2), nn.SiLU())
        self.widen = nn.Sequential(nn.Conv2d(2 * width, width, 1), nn.BatchNorm2d(width), nn.SiLU())

    def forward(self, x: Tensor) -> Any:
        levels = [self.narrow(x)]
        for _ in range(3):
            levels.append(F.max_pool2d(levels[-1], 5, stride=1, padding=2))
        return self.widen(torch.cat(levels, 1))


class Segmenter(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        library: Any = transformers
        config = library.SegformerConfig(
            num_labels=21, depths=[1] * 4, hidden_sizes=[16, 32, 40, 64], decoder_hidden_size=64
        )
        self.network = library.SegformerForSemanticSegmentation(config)

    def scores(self, image: Tensor) -> Any:
        return F.interpolate(self.network(image).logits, size=image.shape[2:], mode="bilinear")

    def forward(self, image: Tensor) -> Any:
        return self.scores(image).argmax(1)


def _unet(side: int) -> Workload:
    from monai.networks.nets.basic_unet import BasicUNet

    network = BasicUNet(spatial_dims=2, features=(8, 8, 16, 32, 64, 8), upsample="nontrainable")
    return network, (randn(1, 1, side, side),)


def networks(side: int = 256) -> dict[str, Builder]:
    levels = [(1, 64, side // 4, side // 4), (1, 128, side // 8, side // 8), (1, 256, side // 16, side // 16)]
    return {
        "monai_unet": lambda: _unet(side),
        "segformer": lambda: (Segmenter(), (randn(1, 3, side, side),)),
        "fpn": lambda: (FeaturePyramid(), tuple(map(randn, levels))),
        "spatial_transformer": lambda: (SpatialTransformer(), (rand(4, 3, side, side),)),
        "sppf": lambda: (PyramidPooling(), (randn(1, 256, side // 8, side // 8),)),
    }
