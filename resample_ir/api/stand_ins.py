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


class StandIn(Protocol):
    array: Array

    def restored(self, result: Array) -> Any:
        """What the caller gets for the `result` of `array`."""


def is_pil_image(x: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(x, module.Image)


def has_foreign_type(x: Any) -> bool:
    """Whether it is an array on the host, of uint32 or in the other byte order."""
    if is_torch(x):
        return x.dtype is sys.modules["torch"].uint32 and x.is_cpu and not is_being_traced()
    if is_on_device(x):
        return False
    dtype = host_view(x).dtype
    return not dtype.isnative or dtype == np.uint32


class Retyped:
    """An array of a foreign type. uint32 is blended as int64, and its bits are copied as those of int32."""

    def __init__(self, x: Any, blends: bool, out: Any) -> None:
        original = host_view(x)
        self._dtype, self._is_tensor, self._out = original.dtype, is_torch(x), out
        self._destination = None if out is None else given_results([out], 1, [original])[0]
        self.array = in_native_order(original)
        self._is_u32 = self.array.dtype == np.uint32
        if self._is_u32:
            self.array = self.array.astype(np.int64) if blends else self.array.view(np.int32)

    def fill(self, fill: Fill) -> Fill:
        """In the type of `array`."""
        if not self._is_u32:
            return fill
        for number in numbers_in(fill):
            if not 0 <= number <= _LARGEST_U32 or number != int(number):
                raise ResampleError(f"{number} is not a value of type uint32")
        return tuple(np.array(numbers_in(fill), np.uint32).astype(self.array.dtype).tolist())

    def restored(self, result: Array) -> Any:
        dtype = self._dtype if result.dtype == self.array.dtype else result.dtype  # some presets give floats
        if self._is_u32 and dtype == self._dtype:
            is_wide = result.dtype == np.int64
            result = result.clip(0, _LARGEST_U32, out=result) if is_wide else result.view(np.uint32)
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
