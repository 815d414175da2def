"""What a model may be able to tell about its inputs, beyond their types and shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from resample_ir.frontend.torch.capture.example import Example, dressed_as, plain, subclass_of
from resample_ir.support.hosts import requires_grad


class Traits(NamedTuple):
    subclass: type | None
    attributes: str  # those of a subclass, which a trace holds as constants
    requires_grad: bool
    order: tuple[int, ...] | None  # the axes in memory, outermost first, unless it is contiguous


class Senses(NamedTuple):
    """Whether the model asks about these. It can always see a subclass, through `isinstance`."""

    grad: bool
    layout: bool

    def traits(self, inputs: Sequence[Any], count: int) -> list[Traits]:
        return [
            Traits(
                subclass_of(x),
                _attributes(x),
                self.grad and requires_grad(x),
                _order(x) if self.layout else None,
            )
            for x in inputs[:count]
        ]

    def example_like(self, example: Example, inputs: Sequence[Any]) -> Example:
        """`example` with the traits of `inputs`."""
        tensors = []
        for tensor, given in zip(example.tensors, inputs, strict=False):
            values = plain(tensor).detach()
            tensors.append(dressed_as(_laid_out(values, _order(given)) if self.layout else values, given))
        return example.holding(tensors)


def _attributes(x: Any) -> str:
    """As text that tells any two apart, which that of a long tensor would not."""
    if not (subclass_of(x) and vars(x)):
        return ""
    arrays = torch.Tensor, np.ndarray
    return repr(tree_map_only(arrays, lambda array: array.tolist(), vars(x)))


def _order(x: Any) -> tuple[int, ...] | None:
    if isinstance(x, torch.Tensor):
        strides = () if x.layout is not torch.strided or x.is_contiguous() else x.stride()
    else:
        strides = x.strides if hasattr(x, "flags") and not x.flags.c_contiguous else ()
    # An axis of length 1 may have any stride, so it goes first.
    return tuple(sorted(range(len(strides)), key=lambda k: (x.shape[k] != 1, -abs(strides[k])))) or None


def _laid_out(values: torch.Tensor, order: tuple[int, ...] | None) -> torch.Tensor:
    if order is None or len(order) != values.ndim:
        return values.contiguous()
    dense = values.permute(order).contiguous().permute(np.argsort(order).tolist())
    # What is in order and still not contiguous has gaps.
    return torch.stack([dense, dense], -1)[..., 0] if dense.is_contiguous() else dense
