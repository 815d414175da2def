"""PyTorch's ambient settings, which change what a model computes."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

_DEVICES = ("cpu", "cuda")


class Modes(NamedTuple):
    autocast: tuple[tuple[str, torch.dtype], ...]  # for each kind of device on which it is enabled
    default_dtype: torch.dtype
    grad: bool
    inference: bool

    @staticmethod
    def current() -> "Modes":
        grad, inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        return Modes(autocast_types(), torch.get_default_dtype(), grad, inference)

    @contextlib.contextmanager
    def autograd(self) -> Iterator[None]:
        with torch.inference_mode(self.inference), torch.set_grad_enabled(self.grad):
            yield

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """So that only the model runs in these modes, and not the work around it."""
        with contextlib.ExitStack() as blocks, torch.inference_mode(False):
            autograd: Any = torch._C._autograd
            # The hooks of a checkpoint count tensors.
            while hooks := autograd._top_saved_tensors_default_hooks(True):
                autograd._pop_saved_tensors_default_hooks()
                blocks.callback(autograd._push_saved_tensors_default_hooks, *hooks)
            for device, _ in self.autocast:
                blocks.enter_context(torch.autocast(device, enabled=False))
            yield

    @contextlib.contextmanager
    def autocasting(self) -> Iterator[None]:
        """Export keeps the casts of a block that the model enters, but not those of one around it."""
        with contextlib.ExitStack() as blocks:
            for device, dtype in self.autocast:
                blocks.enter_context(torch.autocast(device, dtype, cache_enabled=False))
            yield


def autocast_types() -> tuple[tuple[str, torch.dtype], ...]:
    return tuple((x, torch.get_autocast_dtype(x)) for x in _DEVICES if torch.is_autocast_enabled(x))
