"""Shape inference that keeps sizes symbolic, to stand in for PyTorch's own while a model is traced.

PyTorch infers these shapes with code that branches on the lengths or fixes them, which would rule out
sizes that the operators take. The rules here check nothing, since the converters do.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    return theta.new_empty((size[0], *size[2:], len(size) - 2))


def _grid_sample(x: Tensor, grid: Tensor, *options: Any) -> Tensor:
    return x.new_empty((*x.shape[:2], *grid.shape[1:-1]))


def _max_unpool(x: Tensor, indices: Tensor, sizes: Sequence[int], *options: Any) -> Tensor:
    return x.new_empty((*x.shape[: -len(sizes)], *sizes))


def _pixel_unshuffle(x: Tensor, r: int) -> Tensor:
    *batch, channels, height, width = x.shape
    return x.new_empty((*batch, channels * r * r, height // r, width // r))


def max_pool1d(*arguments: Any, **named: Any) -> Any:
    return aten.max_pool1d_with_indices(*arguments, **named)[0]


def pooled_length(
    length: int, taps: int, before: int, after: int, stride: int, dilation: int, ceil_mode: bool
) -> int:
    """`ceil_mode` pads the end further, but never by so much that a window could start there."""
    reach = dilation * (taps - 1)
    after = min(after + stride - 1, reach) if ceil_mode else after
    return (length + before + after - reach - 1) // stride + 1


RULES = {
    aten.affine_grid_generator.default: _affine_grid,
    aten.grid_sampler_2d.default: _grid_sample,
    aten.max_unpool2d.default: _max_unpool,
    aten.max_unpool3d.default: _max_unpool,
    aten.pixel_unshuffle.default: _pixel_unshuffle,
}
