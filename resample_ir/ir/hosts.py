"""Sharing memory between NumPy and the arrays of a host framework, which is never imported from here."""

import sys
from typing import Any

import numpy as np

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.types import Array, DType

_NUMPY_TYPES = np.ndarray | np.generic
_BF16 = DType.BF16.numpy


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> Array:
    """An array over the memory of `value`, with its strides."""
    if not is_torch(value):
        if isinstance(value, _NUMPY_TYPES):
            return np.asarray(value)
        raise ResampleError(f"expected a NumPy array or a torch tensor, not {type(value).__name__}")
    torch = sys.modules["torch"]
    if not value.is_cpu:
        raise ResampleError(f"the tensor is on {value.device}; move it with .cpu()")
    tensor = value.detach() if value.requires_grad else value
    try:
        if tensor.dtype is torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy()).view(_BF16)
        array: Array = tensor.numpy()
        return array
    except (TypeError, RuntimeError) as error:
        raise ResampleError(f"the tensor cannot be read in place: {error}") from None


def to_torch(array: Array) -> Any:
    """A tensor over the memory of `array`."""
    torch = sys.modules["torch"]
    if array.dtype.type is _BF16.type:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
