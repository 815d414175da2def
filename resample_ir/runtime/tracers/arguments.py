"""The arguments of a traced call, whose tensors may have no values and whose lengths may be symbols."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from resample_ir.runtime.torch_types import from_torch_dtype
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch


class Lengths(NamedTuple):
    """For an input whose values set shapes: whole numbers, or the tracer's own stand-ins for them."""

    values: Sequence[Any]


class Outline(NamedTuple):
    """It describes a traced tensor in NumPy's terms."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: Any) -> "Outline":
        return Outline(from_torch_dtype(tensor.dtype), tuple(map(for_checking, tensor.shape)))

    @property
    def ndim(self) -> int:
        return len(self.shape)


def is_symbolic(length: Any) -> bool:
    """`jit.trace` gives lengths as tensors."""
    if type(length) is int or (torch := sys.modules.get("torch")) is None:
        return False
    if is_torch(length):
        return bool(length.ndim == 0 and length.dtype is torch.int64 and torch._C._is_tracing())
    return isinstance(length, torch.SymInt)


def for_checking(length: Any) -> Any:
    """Something that compares like the length. The operator checks again what its graph needs."""
    if not (is_torch(length) and is_symbolic(length)):
        return length
    with warnings.catch_warnings(action="ignore"):
        return int(length)


def constant(value: Any) -> Any:
    """An argument that is compiled in, with the tracer's numbers fixed. PyTorch then guards them."""
    if isinstance(value, list | tuple):
        return [constant(item) for item in value]
    if is_torch(value):
        raise ResampleError("a tracer cannot follow the values of this tensor; give Python numbers")
    return fixed_number(value)


def fixed_number(number: Any) -> Any:
    torch = sys.modules["torch"]
    kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(number))
    return kind(number) if kind else number
