"""Where a caller's array lies, on the host or on a device."""

import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.types import Array
from resample_ir.runtime.cuda.device import ordinal_holding
from resample_ir.runtime.cuda.libraries import CUPY, TORCH, Library
from resample_ir.runtime.memory import address
from resample_ir.runtime.torch_types import from_torch_dtype
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import host_view, is_on_device, is_torch

ALIGNMENT = 16  # of every buffer that a kernel is given


class DeviceArray(NamedTuple):
    """It describes device memory in NumPy's terms."""

    owner: Any
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: Strides
    ordinal: int | None  # None if it is empty and does not say
    library: Library | None  # None if it has only `__cuda_array_interface__`
    stream: int | None = None  # that this interface says to wait for
    writeable: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)


AnyArray: TypeAlias = Array | DeviceArray


def described(value: Any) -> AnyArray:
    """Nothing is copied."""
    if type(value) is np.ndarray or type(value) is DeviceArray:
        return value
    if not is_on_device(value):
        return host_view(value)
    if is_torch(value):
        return _of_tensor(value)
    cupy = sys.modules.get("cupy")
    array = _of_cupy(value) if cupy and isinstance(value, cupy.ndarray) else _of_interface(value)
    if not is_aligned(array):
        raise _misaligned(array)
    return array


def _of_tensor(tensor: Any) -> DeviceArray:
    dtype = from_torch_dtype(tensor.dtype)
    try:
        start, shape, steps = tensor.data_ptr(), tuple(tensor.shape), tensor.stride()
    except RuntimeError as error:
        raise ResampleError(f"the tensor cannot be read in place: {error}") from None
    if tensor.is_neg() or not (start or 0 in shape):
        raise ResampleError("the tensor cannot be read in place: its memory does not hold its values")
    itemsize = dtype.itemsize
    strides = tuple([step * itemsize for step in steps])
    array = DeviceArray(tensor, start, dtype, shape, strides, tensor.get_device(), TORCH)
    if start % itemsize:
        raise _misaligned(array)
    return array


def _of_cupy(array: Any) -> DeviceArray:
    return DeviceArray(array, array.data.ptr, array.dtype, array.shape, array.strides, array.device.id, CUPY)


def _of_interface(owner: Any) -> DeviceArray:
    interface = owner.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ResampleError("the array has a mask; fill it in first")
    if interface.get("stream") == 0:
        raise ResampleError("its __cuda_array_interface__ names stream 0, which that interface forbids")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    strides = tuple(interface.get("strides") or dense_strides(shape, None, dtype.itemsize))
    start, read_only = interface["data"]
    ordinal = None if 0 in shape else ordinal_holding(start)
    stream = interface.get("stream")
    return DeviceArray(owner, start or 0, dtype, shape, strides, ordinal, None, stream, not read_only)


def _misaligned(array: DeviceArray) -> ResampleError:
    return ResampleError(
        f"its address, {array.address:#x}, and strides, {array.strides}, must be multiples of its item "
        f"size, {array.dtype.itemsize}, for a GPU to read it; pass a copy"
    )


def start_of(array: AnyArray) -> int:
    return array.address if isinstance(array, DeviceArray) else address(array)


def is_aligned(array: AnyArray) -> bool:
    steps = (stride for length, stride in zip(array.shape, array.strides, strict=True) if length > 1)
    return 0 in array.shape or not any(n % max(array.dtype.itemsize, 1) for n in (start_of(array), *steps))


def span(array: AnyArray) -> range:
    """The addresses from its lowest byte to its highest."""
    low = high = start_of(array)
    if 0 in array.shape:
        return range(low, low)
    for length, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return range(low, high + array.dtype.itemsize)
