"""The arguments that a model is traced on."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from resample_ir.frontend.torch.capture.export import signature_of
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import as_tensor, host_view, is_on_device

PLAIN_TYPES = frozenset({torch.Tensor, torch.nn.Parameter, np.ndarray})


@dataclass(frozen=True)
class Example:
    """Its tensors are its own, and are the graph's inputs in their order."""

    leaves: tuple[Any, ...]
    structure: pytree.TreeSpec  # of the positional and the named arguments

    @staticmethod
    def of(given: Any, model: Callable[..., Any]) -> "Example":
        if given is None:
            raise ResampleError("give example inputs; only an ExportedProgram needs none")
        if isinstance(given, Mapping):
            arguments: Any = (), _in_signature_order(given, model)
        else:
            arguments = tuple(given) if isinstance(given, tuple | list) else (given,), {}
        leaves, structure = pytree.tree_flatten(arguments)
        own = (copied(x) if isinstance(x, torch.Tensor | np.ndarray) else x for x in leaves)
        return Example(tuple(own), structure)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    @property
    def shapes(self) -> str:
        return ", ".join(str(list(x.shape)) for x in self.tensors)

    @property
    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        positional, named = pytree.tree_unflatten(self.leaves, self.structure)
        return positional, named

    def holding(self, tensors: Sequence[Any]) -> "Example":
        remaining = iter(tensors)
        return replace(
            self, leaves=tuple(next(remaining) if isinstance(x, torch.Tensor) else x for x in self.leaves)
        )

    def mapped(self, change: Callable[[torch.Tensor], Any]) -> "Example":
        return self.holding(list(map(change, self.tensors)))

    def resized(self, shapes: Sequence[Sequence[int]]) -> "Example":
        return self.holding(list(map(_resized, self.tensors, shapes)))

    def telling(self) -> "Example":
        """With noise in place of any tensor that is the same throughout, on which most faults would hide."""
        return self.mapped(varied)


def _resized(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Cropped or repeated, with its axes in the same order in memory."""
    values = plain(x).detach()
    if values.shape == tuple(shape):
        return x
    order = sorted(range(x.ndim), key=lambda axis: -values.stride()[axis])
    for axis, length in enumerate(shape):
        values = values.index_select(axis, torch.arange(length, device=x.device) % max(x.shape[axis], 1))
    return dressed_as(torch.empty_permuted(shape, order, dtype=x.dtype, device=x.device).copy_(values), x)


def varied(x: torch.Tensor) -> torch.Tensor:
    """Noise, if `x` is the same throughout. Plain integers stay as they are, since they may be indices."""
    values = plain(x).detach()
    is_image = values.is_floating_point() or values.dtype is torch.uint8 or subclass_of(x)
    if not (is_image and values.layout is torch.strided and values.numel()) or values.is_meta:
        return x
    if not (values == values[(0,) * values.ndim]).all() or (values.numel() == 1 and values.item()):
        return x
    unit = torch.rand(values.shape, generator=torch.Generator().manual_seed(values.numel()))
    return dressed_as(
        torch.empty_like(values).copy_(unit if x.is_floating_point() else (100 * unit).long()), x
    )


def _in_signature_order(named: Mapping[str, Any], model: Callable[..., Any]) -> dict[str, Any]:
    order: list[str] = []
    with contextlib.suppress(ValueError):  # a builtin has no signature
        order += signature_of(model).parameters
    return {name: named[name] for name in (*order, *named) if name in named}


def subclass_of(value: Any) -> type | None:
    """The class of a tensor that may be more than its values."""
    return type(value) if isinstance(value, torch.Tensor) and type(value) not in PLAIN_TYPES else None


def plain(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_subclass(torch.Tensor) if subclass_of(tensor) else tensor


def copied(value: Any, device: torch.device | None = None) -> torch.Tensor:
    """A tensor of the same class and strides, with no history."""
    with torch.inference_mode(False):
        if isinstance(value, torch.Tensor):
            values = plain(value).detach()
        else:
            values = torch.as_tensor(value) if is_on_device(value) else as_tensor(host_view(value))
        if values.layout is not torch.strided or values.is_nested or not values.numel():
            return dressed_as(values.to(device, copy=True), value)
        shape, strides = values.shape, values.stride()
        span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if span <= values.numel():
            memory = values.as_strided((span,), (1,)).to(device, copy=True)
        else:  # the gaps of a crop may be most of a huge array, and pages that are left alone cost nothing
            memory = values.new_empty(span, device=device)
            distinct = [length if stride else 1 for length, stride in zip(shape, strides, strict=True)]
            memory.as_strided(distinct, strides).copy_(values.as_strided(distinct, strides))
        return dressed_as(memory.as_strided(shape, strides).detach(), value)


def dressed_as(values: torch.Tensor, other: Any) -> torch.Tensor:
    """`values`, with the class and attributes of `other`, and requiring grad if that does."""
    if kind := subclass_of(other):
        values = values.as_subclass(kind)
        values.__dict__.update(vars(other))
    if getattr(other, "requires_grad", False):
        values.requires_grad = True
    return values
