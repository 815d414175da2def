"""The jobs as PyTorch modules. Their fields tell a library that reads no graph what there is to do."""

from dataclasses import dataclass
from typing import TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

Size: TypeAlias = tuple[int, ...]  # height before width


class Model(torch.nn.Module):
    """The base of modules that are dataclasses."""

    def __post_init__(self) -> None:
        super().__init__()


@dataclass(eq=False)
class Resize(Model):
    mode: str
    size: Size | None = None
    scale: float | list[float] | None = None
    align_corners: bool | None = None
    antialias: bool = False

    def forward(self, x: Tensor) -> Tensor:
        resized: Tensor = F.interpolate(
            x, self.size, self.scale, self.mode, self.align_corners, antialias=self.antialias
        )
        return resized


@dataclass(eq=False)
class MaxPool(Model):
    window: int
    stride: int
    padding: int
    dilation: int = 1
    ceil_mode: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, self.window, self.stride, self.padding, self.dilation, self.ceil_mode)


@dataclass(eq=False)
class AveragePool(Model):
    window: int
    stride: int
    padding: int

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, self.window, self.stride, self.padding)


@dataclass(eq=False)
class AffineWarp(Model):
    size: Size | None = None  # the input's by default

    def forward(self, x: Tensor, theta: Tensor) -> Tensor:
        shape = [*x.shape[:2], *(self.size or x.shape[2:])]
        return F.grid_sample(x, F.affine_grid(theta, shape, align_corners=False), align_corners=False)


class FlowWarp(torch.nn.Module):
    """Each pixel is read from as many pixels away as the flow says."""

    def __init__(self, height: int, width: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        identity = torch.eye(2, 3, dtype=dtype)[None]
        self.base = F.affine_grid(identity, [1, 1, height, width], align_corners=True)
        self.to_unit = torch.tensor([2 / (width - 1), 2 / (height - 1)], dtype=dtype)

    def forward(self, x: Tensor, flow: Tensor) -> Tensor:
        grid = self.base + flow.permute(0, 2, 3, 1) * self.to_unit
        return F.grid_sample(x, grid, padding_mode="border", align_corners=True)


class InFloat32(torch.nn.Module):
    """An op between two casts, for a type that eager PyTorch lacks or cannot hold coordinates in."""

    def __init__(self, op: torch.nn.Module) -> None:
        super().__init__()
        self.op = op

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        y: Tensor = self.op(x.float(), *others)
        return (y if x.is_floating_point() else y.round()).to(x.dtype)


class Preprocess(torch.nn.Module):
    """Decoded HWC bytes to a normalized network input: a resize to `size`, then a crop."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: Size, rows: slice, columns: slice) -> None:
        super().__init__()
        self.resize = Resize("bilinear", size, antialias=True)
        self.size, self.rows, self.columns = size, rows, columns
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        x = self.resize(image.permute(0, 3, 1, 2).float())
        normalized: Tensor = (x[:, :, self.rows, self.columns] / 255 - self.mean) / self.std
        return normalized


@dataclass(eq=False)
class Letterbox(Model):
    """Decoded HWC bytes resized to `size`, between two grey bars, and scaled to [0, 1]."""

    size: Size
    bar: int
    grey: float = 114.0

    def forward(self, image: Tensor) -> Tensor:
        x = F.interpolate(image.permute(0, 3, 1, 2).float(), size=self.size, mode="bilinear")
        return F.pad(x, (0, 0, self.bar, self.bar), value=self.grey) / 255


class Segment(torch.nn.Module):
    """The best class at each pixel of enlarged logits."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.resize = Resize("bilinear", size, align_corners=True)

    def forward(self, logits: Tensor) -> Tensor:
        scores: Tensor = self.resize(logits)
        return scores.argmax(1)


class Merge(torch.nn.Module):
    """One step down a feature pyramid."""

    def __init__(self) -> None:
        super().__init__()
        self.resize = Resize("nearest", scale=2.0)

    def forward(self, top: Tensor, lateral: Tensor) -> Tensor:
        merged: Tensor = self.resize(top) + lateral
        return merged
