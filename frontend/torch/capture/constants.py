"""Evaluating, while a model is traced, what it asks about tensors that follow from constants alone."""

import contextlib
import functools
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from resample_ir.frontend.torch.capture.accesses import written_by

_READING = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist"}
_NEEDING_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@functools.cache
def needs_values(name: str) -> bool:
    """Whether the function of this name gives a Python value, or a shape, that depends on a tensor's."""
    operator = None if name.startswith("__") else getattr(torch.ops.aten, name, None)
    return name in _READING or not _NEEDING_VALUES.isdisjoint(
        getattr(getattr(operator, "default", None), "tags", ())
    )


def evaluated(function: Any, arguments: Any, named: Any) -> Any:
    """The real result of the call, or `NotImplemented` if an argument is not constant."""
    leaves, mode = tree_leaves((arguments, named)), get_proxy_mode()
    if mode is None or any(isinstance(x, SYMBOLIC) for x in leaves):
        return NotImplemented
    slots = {id(x): get_proxy_slot(x, mode.tracer, None) for x in leaves if isinstance(x, FakeTensor)}
    if None in slots.values():
        return NotImplemented
    with untraced():
        values = _constant_values(mode.tracer) if slots else {}
        known = {key: values[x.proxy.node] for key, x in slots.items() if x and x.proxy.node in values}
        if len(known) < len(slots):
            return NotImplemented
        arguments, named = tree_map_only(FakeTensor, lambda x: known[id(x)], (arguments, named))
        return function(*arguments, **named)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield


def _constant_values(tracer: Any) -> dict[Node, Any]:
    """Those of the nodes so far. They run in order, since one may write to what another has made."""
    values: dict[Node, Any] = {}
    for node in tracer.graph.nodes:
        if node.op == "get_attr":
            if type(tensor := attrgetter(node.target)(tracer.root)) is torch.Tensor:
                values[node] = tensor.clone()
        elif node.op == "call_function" and _is_repeatable(node, values):
            arguments, named = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*arguments, **named)
        elif isinstance(node.target, torch._ops.OpOverload):
            examples = torch.fx.map_arg((node.args, node.kwargs), lambda x: x.meta.get("val"))
            if spoiled := [x.untyped_storage() for x in written_by(node.target, *examples)]:
                values = {x: value for x, value in values.items() if not _lies_in(x, spoiled)}
    return values


def _is_repeatable(node: Node, values: dict[Node, Any]) -> bool:
    """A node without a result, such as a change of grad mode, is there for its effect."""
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    has_tensors = any(isinstance(x, torch.Tensor) for x in tree_leaves(node.meta.get("val")))
    return has_tensors and not is_random and all(x in values for x in node.all_input_nodes)


def _lies_in(node: Node, storages: list[torch.UntypedStorage]) -> bool:
    tensors = (x for x in tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor))
    return any(x.untyped_storage() in storages for x in tensors)
