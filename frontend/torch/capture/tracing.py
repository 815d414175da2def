"""Running `torch.export` without losing what it would drop in silence."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from resample_ir.frontend.torch.description import DROPOUTS
from resample_ir.support.errors import ResampleError

_HOOKING = (torch.Tensor.register_hook, torch.Tensor.retain_grad, torch.Tensor.grad_fn.__get__)  # type: ignore[union-attr]
_ASKING_ABOUT_LAYOUT = (torch.Tensor.is_contiguous, torch.Tensor.stride)


class Watcher(TorchFunctionMode):
    """It sees each call that a model makes into torch, and gives those the `stand_ins` for real tensors."""

    def __init__(self, records_contiguous: bool = False) -> None:
        super().__init__()
        self.records_contiguous, self.recorded = records_contiguous, False
        self.stand_ins: dict[int, torch.Tensor] = {}  # by the id of the real one
        self.saw_custom_function = self.saw_hook = self.saw_layout = False

    def replaced(self, tree: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda x: self.stand_ins.get(id(x), x), tree)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = self.replaced((args, kwargs or {})) if self.stand_ins else (args, kwargs or {})
        # Only inference mode and the forward of a `torch.autograd.Function` turn this off.
        self.saw_custom_function |= not torch._C._is_fwd_grad_enabled()
        self.saw_hook |= func in _HOOKING
        self.saw_layout |= func in _ASKING_ABOUT_LAYOUT
        if func == torch._C.TensorBase.__dict__["data"].__set__:
            if torch.nn.parameter.is_lazy(args[0]):
                raise ResampleError("the model has lazy parameters; call it once, so that it makes them")
            raise ResampleError(
                "the model assigns to a tensor's .data, which tracing cannot see; assign the tensor"
            )
        if func is torch._C.TensorBase.tolist:  # a stand-in has a method of its own
            return args[0].tolist()
        if func is torch.Tensor.contiguous and self.records_contiguous:
            # On an example that has the format already, the call would leave no node.
            self.recorded = True
            return args[0].clone(memory_format=kwargs.get("memory_format", torch.contiguous_format))
        return func(*args, **kwargs)


def with_plain_mappings(results: Any) -> Any:
    """PyTorch takes a mapping of a class that it does not know, such as a `UserDict`, for one value."""
    return tree_map_only(lambda x: isinstance(x, Mapping), lambda x: with_plain_mappings(dict(x)), results)


def writes(node: torch.fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


@contextlib.contextmanager
def idle_dropouts_as_aliases(program: ExportedProgram) -> Iterator[None]:
    """Eager returns the very same tensor from them, where decomposing would make a copy."""
    saved = {
        node: (node.target, node.args)
        for node in program.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload) and node.target._opname in DROPOUTS
        if not all(node.args[1:3])  # the probability, and whether it is training
    }
    for node in saved:
        node.target, node.args = torch.ops.aten.alias.default, node.args[:1]
    try:
        yield
    finally:
        for node, (target, args) in saved.items():
            node.target, node.args = target, args
