"""The conditions of a model's guard that are about PyTorch: its modes, its hooks and its tensors."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from resample_ir.frontend.torch.capture.example import plain, subclass_of
from resample_ir.frontend.torch.capture.modes import Modes, autocast_types
from resample_ir.frontend.torch.capture.reach import HOOK_TABLES, ModelReach
from resample_ir.frontend.tracing.guard import Condition, on_array, on_state
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.support.hosts import host_view

# Up to here, comparing a tensor's values costs about what reading its version does.
MOST_COMPARED_BYTES = 4096
_MOST_FILTER_TAPS = 4096


def on_modes(modes: Modes, with_grad: bool) -> Iterator[Condition]:
    if modes.autocast:
        yield Condition("autocast", "{0}() == {1}", (autocast_types, modes.autocast))
    else:
        yield Condition("autocast", "not {0}()", (torch._C._is_any_autocast_enabled,))
    yield Condition("the default dtype", "{0}() is {1}", (torch.get_default_dtype, modes.default_dtype))
    if with_grad:
        yield Condition("grad mode", "{0}() is {1}", (torch.is_grad_enabled, modes.grad))
        yield Condition("inference mode", "{0}() is {1}", (torch.is_inference_mode_enabled, modes.inference))


def on_model(
    reach: ModelReach, written: Collection[Slot], rebindable: Collection[Slot]
) -> Iterator[Condition]:
    """Its state is the same, but that a `rebindable` tensor may have given way to one like it."""
    hookless = [x for x in reach.slots() if x.key in HOOK_TABLES and not x.before and x not in written]
    yield from on_state(reach, written, dict.fromkeys(rebindable, _has_the_type_of) | dict.fromkeys(hookless))
    if hookless:
        objects = RemovableHandle, _Hookless([slot.before for slot in hookless])
        yield Condition("a hook", "{0}.next_id == {1}.hooks_made or {1}()", objects)


class _Hookless:
    """Whether tables of hooks are still empty. They need a look only once PyTorch has made another hook."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables, self.hooks_made = tables, RemovableHandle.next_id

    def __call__(self) -> bool:
        hooks_made = RemovableHandle.next_id
        if any(self._tables):
            return False
        self.hooks_made = hooks_made
        return True


def _has_the_type_of(a: Any, b: torch.Tensor) -> bool:
    return subclass_of(a) is subclass_of(b) and a.dtype is b.dtype and a.shape == b.shape


def is_filter(tensor: torch.Tensor) -> bool:
    """Whether it is shaped like the filter of a blur, which is compiled only as a constant."""
    return tensor.ndim > 2 and tensor.shape[1] == 1 and tensor.shape[1:].numel() <= _MOST_FILTER_TAPS


def on_values(path: str, array: Any) -> Condition:
    """A tensor or a NumPy array that is folded into the graph has not changed.

    A write through `.data`, through NumPy or in inference mode leaves a tensor's version as it was.
    """
    if isinstance(array, np.ndarray):
        return on_array(path, array)
    same_memory = "{0}.data_ptr() == {1} and not {0}.requires_grad"
    is_cheap = array.nbytes <= MOST_COMPARED_BYTES or is_filter(array)
    if array.is_cpu and (is_cheap or array.is_inference()):
        view = (
            host_view(plain(array).detach().reshape(-1).view(torch.uint8)) if array.is_contiguous() else None
        )
        if view is not None:
            objects = array, array.data_ptr(), view, view.tobytes()
            return Condition(path, same_memory + " and {2}.tobytes() == {3}", objects)
    if array.is_inference():
        return Condition(path, same_memory + " and {0}.equal({2})", (array, array.data_ptr(), array.clone()))
    return Condition(
        path, same_memory + " and {0}._version == {2}", (array, array.data_ptr(), array._version)
    )
