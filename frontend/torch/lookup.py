"""Finding in PyTorch an operator that a file names."""

import importlib
from typing import Any

import torch

from resample_ir.frontend.torch.operators import (
    NOT_KNOWN_TO_BE_PURE,
    PURE_BEYOND_ATEN,
    is_on_numbers,
    is_pure,
)
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError


def pure_operator(target: str) -> Any:
    """What `target` names: an overload such as "aten.add.Tensor", or a function such as "math.floor"."""
    if not is_pure(target):
        raise ResampleError(f"{quote(target)}: {NOT_KNOWN_TO_BE_PURE}")
    if is_on_numbers(target):
        module, name = target.split(".")
        return getattr(importlib.import_module(module), name)
    namespace, name, overload = target.split(".")
    try:
        importlib.import_module(PURE_BEYOND_ATEN[namespace][0] if namespace in PURE_BEYOND_ATEN else "torch")
    except ImportError as error:
        raise ResampleError(f"{quote(target)} needs {error.name}; install it") from None
    found = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    if not isinstance(found, torch._ops.OpOverload):
        raise ResampleError(f"PyTorch {torch.__version__} has no operator {quote(target)}")
    return found
