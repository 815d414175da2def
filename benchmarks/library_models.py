"""Resampling as kornia and MONAI spell it, which compiles whole. A library is imported only when needed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn, rand, randn

from benchmarks.workloads import Builder, Workload


class Kornia(nn.Module):
    """One of kornia's transforms, with its tensors as inputs and its other arguments fixed."""

    def __init__(self, name: str, *settings: Any, **options: Any) -> None:
        import kornia

        super().__init__()
        self.function: Callable[..., Any] = getattr(kornia.geometry.transform, name)
        self.settings, self.options = settings, options

    def forward(self, image: Tensor, transform: Tensor | None = None) -> Any:
        tensors = (image,) if transform is None else (image, transform)
        return self.function(*tensors, *self.settings, **self.options)


def _monai_warp(side: int) -> Workload:
    from monai.networks.blocks.warp import Warp

    model: nn.Module = Warp()  # type: ignore[no-untyped-call]
    return model, (rand(1, 1, side, side, side), 2 * randn(1, 3, side, side, side))


def library_calls(side: int = 512) -> dict[str, Builder]:
    def images() -> Tensor:
        return rand(2, 3, side, side)

    def matrices() -> Tensor:
        return torch.eye(2, 3) + 0.1 * randn(2, 2, 3)

    small = side * 7 // 16
    return {
        "kornia_warp_affine": lambda: (Kornia("warp_affine", (side, side)), (images(), matrices())),
        "kornia_rotate": lambda: (Kornia("rotate"), (images(), torch.tensor([20.0, -70.0]))),
        "kornia_resize": lambda: (Kornia("resize", (small, small), antialias=True), (images(),)),
        "kornia_pyramid": lambda: (Kornia("build_pyramid", 4), (images(),)),
        "monai_warp": lambda: _monai_warp(side // 4),
    }
