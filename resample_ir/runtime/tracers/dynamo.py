"""Calls under `torch.compile`, which reads Python's bytecode, and must be kept out of ours."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch._dynamo.symbolic_convert import InstructionTranslator

from resample_ir.runtime.module import module_numbered
from resample_ir.runtime.tracers import operator  # noqa: F401  # it cannot be registered in mid-trace

# Dynamo cannot evaluate a union of classes.
_ARRAYS, _SEQUENCES = (np.ndarray, np.generic, torch.Tensor), (list, tuple)


def are_operands(name: str, values: Sequence[Any], is_nested: bool = False) -> bool:
    """Dynamo makes tensors of NumPy's numbers, and a size or a scale has to be known while it traces."""
    for value in values:
        if isinstance(value, _SEQUENCES):
            if not are_operands(name, value, is_nested=True):
                return False
        elif isinstance(value, _ARRAYS):
            is_data = value.ndim > 1 or (value.ndim == 0 and isinstance(value, torch.Tensor))
            if is_nested or name != "warp" or not is_data:
                return False
    return True


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def public_function(name: str, /, *arguments: Any, **named: Any) -> Any:
    """One node of Dynamo's graph. The tracers that come after Dynamo find the operator inside it."""
    return getattr(import_module("resample_ir"), name)(*arguments, **named)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def numbered_module(number: int, /, *inputs: Any, **named: Any) -> Any:
    """The same. A graph can hold a number, but not a module."""
    return module_numbered(number)(*inputs, **named)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def between_graphs(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    return function(*arguments, **named)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def may_break_graph() -> bool:
    translator = InstructionTranslator.current_tx()
    return not (
        translator.one_graph or translator.export or getattr(translator, "error_on_graph_break", False)
    )
