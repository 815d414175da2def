"""The operators that a file may name, and finding one in PyTorch.

A file runs no code of its own and touches no other file, so it may name only what is known to be pure.
"""

import importlib
from typing import Any

from resample_ir.frontend.torch.aten.sizes import SIZE_FUNCTIONS
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

_ATEN_BEYOND_TENSORS = {"from_file", "save", "_print"}
# Outside aten: by namespace, the module that defines them and their names.
_PURE = {
    "torchvision": (
        "torchvision",
        {"deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool"},
    ),
    "quantized_decomposed": (
        "torch.ao.quantization.fx._decomposed",
        {f"{way}quantize_per_{unit}" for way in ("", "de") for unit in ("tensor", "channel")},
    ),
}
NOT_KNOWN_TO_BE_PURE = "it has side effects, or is not known to have none, so only a live model may use it"


def is_on_numbers(target: str) -> bool:
    """Whether it is one of Python's functions, which export uses for sizes."""
    return "." in target and target in SIZE_FUNCTIONS


def is_pure(target: str) -> bool:
    """Writing to an operand does not count, since that reaches no further than the graph."""
    match target.split("."):
        case ["aten", name, _]:
            return name not in _ATEN_BEYOND_TENSORS
        case [namespace, name, _]:
            return namespace in _PURE and name in _PURE[namespace][1]
    return is_on_numbers(target)


def pure_operator(target: str) -> Any:
    """What `target` names: an overload such as "aten.add.Tensor", or a function such as "math.floor"."""
    if not is_pure(target):
        raise ResampleError(f"{quote(target)}: {NOT_KNOWN_TO_BE_PURE}")
    if is_on_numbers(target):
        module, name = target.split(".")
        return getattr(importlib.import_module(module), name)
    import torch

    namespace, name, overload = target.split(".")
    try:
        importlib.import_module(_PURE[namespace][0] if namespace in _PURE else "torch")
    except ImportError as error:
        raise ResampleError(f"{quote(target)} needs {error.name}; install it") from None
    found = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    if not isinstance(found, torch._ops.OpOverload):
        raise ResampleError(f"PyTorch {torch.__version__} has no operator {quote(target)}")
    return found
