"""Tracing a model on subclasses of `Tensor`, such as torchvision's `Mask`, which it may tell apart.

A traced tensor cannot change its class. So the model gets a shell: an empty tensor of the right class, which
gives way to the traced one in each call into PyTorch.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from resample_ir.frontend.torch.capture.constants import untraced
from resample_ir.frontend.torch.capture.example import subclass_of
from resample_ir.frontend.torch.capture.patches import attribute_replaced

_AS_SUBCLASS = torch.Tensor.as_subclass


class Shells(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._shells: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # by id, each with what it holds

    def dressed_as(self, traced: Any, example: Any) -> Any:
        if (kind := subclass_of(example)) is None:
            return traced
        vars(shell := self._as_subclass(traced, kind)).update(vars(example))
        return shell

    def opened(self, tree: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda x: self._shells.get(id(x), (x, x))[1], tree)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """PyTorch tells no mode of `as_subclass`."""
        with attribute_replaced(torch.Tensor, "as_subclass", lambda x, cls: self._as_subclass(x, cls)), self:
            yield

    def _as_subclass(self, x: torch.Tensor, kind: type[torch.Tensor]) -> torch.Tensor:
        if not isinstance(traced := self.opened(x), FakeTensor):
            return _AS_SUBCLASS(x, kind)
        if kind is torch.Tensor:
            return traced
        with untraced():
            shell = _AS_SUBCLASS(torch.empty(0, device="meta"), kind)
        self._shells[id(shell)] = shell, traced
        return shell

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        leaves = tree_leaves((args, kwargs)) if self._shells else ()
        shell = next((x for x in leaves if id(x) in self._shells), None)
        if shell is None:
            return func(*args, **kwargs or {})
        if torch._C._is_torch_function_enabled():
            with self:  # the class has its say, and then makes the call again with subclasses turned off
                return type(shell).__torch_function__(func, types, args, kwargs or {})
        return func(*self.opened(args), **self.opened(kwargs or {}))
