"""Running `torch.export` without losing what it would drop in silence."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

from resample_ir.frontend.torch.description import DROPOUTS
from resample_ir.ir.errors import ResampleError


class _Watcher(TorchFunctionMode):
    def __init__(self, records_contiguous: bool) -> None:
        super().__init__()
        self.records_contiguous, self.recorded = records_contiguous, False
        self.saw_custom_function = False
        self.trained: dict[int, torch.Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Only inference mode and the forward of a `torch.autograd.Function` turn this off.
        self.saw_custom_function |= not torch._C._is_fwd_grad_enabled()
        for x in (*args, *kwargs.values()):
            if type(x) in (torch.Tensor, torch.nn.Parameter) and x.requires_grad:
                self.trained[id(x)] = x
        if func == torch._C.TensorBase.__dict__["data"].__set__:
            raise ResampleError("it assigns to a tensor's .data, which tracing cannot see; assign the tensor")
        if func is torch.Tensor.contiguous and self.records_contiguous:
            # On an example that has the format already, the call would leave no node.
            self.recorded = True
            return args[0].clone(memory_format=kwargs.get("memory_format", torch.contiguous_format))
        return func(*args, **kwargs)


class Trace(NamedTuple):
    program: ExportedProgram
    assigned: list[str]  # the attributes that the model assigned tensors to but did not read
    has_custom_function: bool
    trained: dict[int, torch.Tensor]  # by id, the real tensors that were used and require grad


def traced(export: Callable[[], ExportedProgram]) -> Trace:
    with warnings.catch_warnings(record=True) as caught, _Watcher(records_contiguous=True) as watcher:
        warnings.simplefilter("always")
        program = export()
    if watcher.recorded and any(map(writes, program.graph.nodes)):
        # A write can tell the clone from the alias that it stands for.
        with _Watcher(records_contiguous=False):
            program = export()
    messages = (
        str(warning.message) for warning in caught if "assigned during export" in str(warning.message)
    )
    assigned = [name for message in messages for name in re.findall(r"self\.(\w+(?:\.\w+)*)", message)]
    for name in assigned:
        if name in program.constants:
            raise ResampleError(f"it keeps state in self.{name}; pass that in and return the new value")
    return Trace(program, assigned, watcher.saw_custom_function, watcher.trained)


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
