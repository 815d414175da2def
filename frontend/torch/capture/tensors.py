"""Which of the tensors that a model reads are params of its graph, and which are folded into it."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from resample_ir.frontend.torch.capture import guard
from resample_ir.frontend.torch.capture.export import LiveTensor
from resample_ir.frontend.torch.capture.rehearsal import Rehearsal
from resample_ir.frontend.tracing.guard import Condition
from resample_ir.frontend.tracing.holders import Slot
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError


class Tensors:
    """Params are the model's own parameters and buffers, what requires grad, and what has been `changing`."""

    def __init__(self, function: Callable[..., Any], rehearsal: Rehearsal, changing: Container[str]) -> None:
        self._rehearsal = rehearsal
        self._slots: dict[int, list[Slot]] = defaultdict(list)
        for slot in rehearsal.reach.slots():
            self._slots[id(slot.before)].append(slot)
        self._live = {id(x.tensor): x for x in _own(function)}
        self._folded: list[tuple[str, Any]] = []
        weights = {id(x) for layer in rehearsal.reach.layers_run for x in _large_weights(layer)}
        unnamed = {key: ("tensor", x) for key, x in rehearsal.accesses.read.items()}
        for key, (path, array) in (unnamed | rehearsal.reach.arrays).items():
            if key in self._live:
                continue
            if isinstance(array, torch.Tensor) and (
                array.requires_grad or path in changing or key in weights
            ):
                self._live[key] = LiveTensor(self._unused(path), array, self._reader(array), is_own=False)
            else:
                self._folded.append((path, array))
        self.live = list(self._live.values())
        self.folded = frozenset(path for path, array in self._folded if isinstance(array, torch.Tensor))

    def conditions(self) -> Iterator[Condition]:
        """A param may be rebound, unless it is in two places, which the graph cannot tell apart."""
        rebindable = [slots[0] for key in self._live if len(slots := self._slots[key]) == 1]
        yield from guard.on_model(self._rehearsal.reach, self._rehearsal.written, set(rebindable))
        yield from (guard.on_values(path, array) for path, array in self._folded if not _is_read_only(array))
        for x in self.live if self._rehearsal.asks_about_grad else ():
            yield Condition(x.key, "{0}().requires_grad is {1}", (x.read, x.tensor.requires_grad))

    def _unused(self, path: str) -> str:
        key = path.removeprefix("self.").lstrip(".") or "tensor"
        while any(key == x.key for x in self._live.values()):
            key += "_"
        return key

    def _reader(self, tensor: torch.Tensor) -> Callable[[], Any]:
        slots = [slot for slot in self._slots[id(tensor)] if slot not in self._rehearsal.written]
        return _refusing(slots[0].path, slots[0].get) if slots else lambda: tensor


def _own(function: Callable[..., Any]) -> Iterator[LiveTensor]:
    """Those of a module, or of the module that a method belongs to. Of two names, export takes the last."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, torch.nn.Module):
        for key, tensor in (
            *owner.named_parameters(remove_duplicate=False),
            *owner.named_buffers(remove_duplicate=False),
        ):
            if not torch.nn.parameter.is_lazy(tensor):  # the rehearsal refuses one that is used
                *layers, name = key.split(".")
                yield LiveTensor(key, tensor, _refusing(key, _registered, owner, layers, name))


def _registered(owner: Any, layers: Sequence[str], name: str) -> Any:
    """`Module.__getattr__` would take a tenth of a small network's time: each call reads every weight."""
    try:
        module = owner
        for layer in layers:
            module = module._modules[layer]
        return module._parameters[name] if name in module._parameters else module._buffers[name]
    except (AttributeError, KeyError):
        return reduce(getattr, (*layers, name), owner)


def _large_weights(layer: torch.nn.Module) -> Iterator[torch.Tensor]:
    """A moving average or a batch norm updates these with no sign in their version."""
    for x in (*layer.parameters(recurse=False), *layer.buffers(recurse=False)):
        if x.is_floating_point() and x.nbytes > guard.MOST_COMPARED_BYTES and not guard.is_filter(x):
            yield x


def _is_read_only(array: Any) -> bool:
    return (
        isinstance(array, np.ndarray) and not array.flags.writeable and not isinstance(array.base, np.ndarray)
    )


def _refusing(key: str, fetch: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    def read() -> Any:
        try:
            return fetch(*arguments)
        except (AttributeError, LookupError):
            raise ResampleError(f"the model no longer has {quote(key)}; import it again") from None

    return read
