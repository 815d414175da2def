"""Images that no kernel takes as they are. An array stands in for each, and the result is converted back."""

import sys
from typing import Any, Protocol

import numpy as np

from resample_ir.api.fills import Fill, numbers_in
from resample_ir.ir.types import Array, format_shape
from resample_ir.runtime.arguments import note_written
from resample_ir.runtime.results import given_results
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import (
    host_view,
    in_native_order,
    is_being_traced,
    is_on_device,
    is_torch,
    to_torch,
)

_LARGEST_U32 = 2**32 - 1
_SIGNED_TWINS: dict[Any, Any] = {np.dtype(np.uint32): np.int32, np.dtype(np.uint64): np.int64}


class StandIn(Protocol):
    array: Array

    def restored(self, result: Array) -> Any:
        """What the caller gets for the `result` of `array`."""


def is_pil_image(x: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(x, module.Image)


def has_foreign_type(x: Any) -> bool:
    """Whether it is an array on the host, of uint32 or uint64 or in the other byte order."""
    if is_torch(x):
        torch = sys.modules["torch"]
        return x.dtype in (torch.uint32, torch.uint64) and x.is_cpu and not is_being_traced()
    if is_on_device(x):
        return False
    dtype = host_view(x).dtype
    return not dtype.isnative or dtype in _SIGNED_TWINS


class Retyped:
    """An array of a foreign type. Unsigned bits are copied as signed ones, and uint32 is blended as int64."""

    def __init__(self, x: Any, blends: bool, out: Any) -> None:
        original = host_view(x)
        self._dtype, self._is_tensor, self._out = original.dtype, is_torch(x), out
        self._destination = None if out is None else given_results([out], 1, [original])[0]
        self.array = in_native_order(original)
        self._native, self._blends = self.array.dtype, blends
        self._is_unsigned = self._native in _SIGNED_TWINS
        if blends and self._native == np.uint64:
            raise ResampleError('uint64 cannot be blended; use mode="nearest", or cast first')
        if self._is_unsigned:
            self.array = (
                self.array.astype(np.int64) if blends else self.array.view(_SIGNED_TWINS[self._native])
            )

    def fill(self, fill: Fill) -> Fill:
        """In the type of `array`."""
        if not self._is_unsigned:
            return fill
        for number in numbers_in(fill):
            if not 0 <= number <= np.iinfo(self._native).max or number != int(number):
                raise ResampleError(f"{number} is not a value of type {self._native}")
        return tuple(np.array(numbers_in(fill), self._native).astype(self.array.dtype).tolist())

    def restored(self, result: Array) -> Any:
        dtype = self._dtype if result.dtype == self.array.dtype else result.dtype  # some presets give floats
        if self._is_unsigned and dtype == self._dtype:
            result = result.clip(0, _LARGEST_U32, out=result) if self._blends else result.view(self._native)
        if (destination := self._destination) is None:
            result = result.astype(dtype, copy=False)
            return to_torch(result) if self._is_tensor else result
        if (destination.dtype, destination.shape) != (dtype, result.shape):
            expected = f"{dtype}{format_shape(result.shape)}"
            raise ResampleError(
                f"out: expected {expected}, got {destination.dtype}{format_shape(destination.shape)}"
            )
        destination[...] = result
        note_written([self._out])
        return self._out
