"""Shape inference that keeps sizes symbolic, to stand in for PyTorch's own while a model is traced.

PyTorch infers these shapes with code that branches on the lengths or fixes them, which would rule out
sizes that the operators take. The rules here check nothing, since the converters do.
"""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from operator import setitem
from typing import Any

import torch
from torch import Tensor, _meta_registrations
from torch._C import DispatchKey
from torch._decomp import decomposition_table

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


def _max_pool1d(*arguments: Any, **named: Any) -> Any:
    return aten.max_pool1d_with_indices(*arguments, **named)[0]


def _pooled_length(
    length: int, taps: int, before: int, after: int, stride: int, dilation: int, ceil_mode: bool
) -> int:
    """`ceil_mode` pads the end further, but never by so much that a window could start there."""
    reach = dilation * (taps - 1)
    after = min(after + stride - 1, reach) if ceil_mode else after
    return (length + before + after - reach - 1) // stride + 1


_RULES = {
    aten.affine_grid_generator.default: _affine_grid,
    aten.grid_sampler_2d.default: _grid_sample,
    aten.max_unpool2d.default: _max_unpool,
    aten.max_unpool3d.default: _max_unpool,
    aten.pixel_unshuffle.default: _pixel_unshuffle,
}


@contextlib.contextmanager
def symbolic_shape_rules() -> Iterator[None]:
    with contextlib.ExitStack() as restore:

        def override(table: dict[Any, Any], key: Any, rule: Any) -> None:
            restore.callback(
                partial(setitem, table, key, table[key]) if key in table else partial(table.pop, key)
            )
            table[key] = rule

        def override_kernel(op: Any, key: DispatchKey, rule: Any) -> None:
            op._dispatch_cache.clear()
            restore.callback(op._dispatch_cache.clear)
            override(op.py_kernels, key, rule)

        for op, rule in _RULES.items():
            override(decomposition_table, op, rule)  # for symbolic sizes
            override_kernel(op, DispatchKey.Meta, rule)  # for fixed ones
        override_kernel(aten.max_pool1d.default, DispatchKey.CompositeImplicitAutograd, _max_pool1d)
        override(vars(_meta_registrations), "pooling_output_shape_pad_lr", _pooled_length)
        yield
