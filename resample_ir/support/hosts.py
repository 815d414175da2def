"""Sharing memory between NumPy and the arrays of a host framework, which is never imported from here."""

import sys
from typing import Any, TypeAlias

import numpy as np

from resample_ir.support.bfloat16 import bfloat16, is_bfloat16
from resample_ir.support.errors import ResampleError

_Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_NUMPY_TYPES = np.ndarray | np.generic
_LAZY_ARRAYS = {
    ("dask", "Array"): "a Dask array, which only resize and warp take, as x; use compute() or map_blocks",
    ("zarr", "Array"): "a Zarr array; read it with x[...], or wrap it with dask.array.from_zarr",
    ("h5py", "Dataset"): "an HDF5 dataset; read it with x[...], or wrap it with dask.array.from_array",
    ("xarray", "DataArray"): "a DataArray, whose coordinates would no longer hold; pass its .data",
}


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_dask_array(value: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


def requires_grad(value: Any) -> bool:
    return getattr(value, "requires_grad", False) is True


def is_being_traced() -> bool:
    """Whether something records PyTorch's operators now, and so would miss the work of a kernel."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    if torch.compiler.is_dynamo_compiling():
        return True
    native = torch._C
    if native._len_torch_dispatch_stack() or native._is_tracing():
        return True
    return native._len_torch_function_stack() > 0 and bool(
        torch._ops._len_torch_dispatch_stack_pre_dispatch()
    )


def in_forward_mode() -> bool:
    """Whether tensors may carry tangents now."""
    forward_ad = sys.modules.get("torch.autograd.forward_ad")
    return forward_ad is not None and forward_ad._current_level >= 0


def has_tangent(value: Any) -> bool:
    if not (in_forward_mode() and is_torch(value)):
        return False
    return sys.modules["torch.autograd.forward_ad"].unpack_dual(value).tangent is not None


def is_differentiated(value: Any) -> bool:
    """Whether autograd follows it now, in either direction."""
    return has_tangent(value) or (requires_grad(value) and sys.modules["torch"].is_grad_enabled())


def is_on_device(value: Any) -> bool:
    """Whether it is an array in the memory of an NVIDIA GPU."""
    return bool(value.is_cuda) if is_torch(value) else hasattr(value, "__cuda_array_interface__")


def to_numpy(value: Any) -> _Array:
    """The values of an array, to read. Those of a CUDA tensor, such as a model's weight, are copied."""
    return host_view(value.detach().cpu() if is_torch(value) and value.is_cuda else value)


def is_plain_tensor(value: Any) -> bool:
    """Whether it is a dense tensor or a parameter on the CPU, of no subclass."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return bool(value.is_cpu and value.layout is torch.strided)


def untracked_view(value: Any) -> _Array | None:
    """A short cut to `host_view`, for a plain CPU tensor that autograd does not follow. Otherwise None."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) is not torch.Tensor or value.requires_grad or in_forward_mode():
        return None
    try:
        return None if value.dtype is torch.bfloat16 else value.numpy()
    except (TypeError, RuntimeError):  # `host_view` says why
        return None


def host_view(value: Any) -> _Array:
    """An array over the memory of `value`, with its strides."""
    if not is_torch(value):
        if isinstance(value, _NUMPY_TYPES):
            if type(value) is not np.ndarray and np.ma.is_masked(value):
                raise ResampleError(
                    "the array has masked elements, and a kernel would use the values under the mask; "
                    "choose them with .filled(value), or pass .data"
                )
            return np.asarray(value)
        if is_on_device(value):
            raise ResampleError('the array is on a GPU; compile with target="cuda", or copy it to the host')
        if hasattr(value, "__dlpack__"):
            return _dlpack_view(value)
        given = lazy_kind(value) or type(value).__name__
        raise ResampleError(f"expected a NumPy array or a torch tensor, not {given}")
    torch = sys.modules["torch"]
    if not value.is_cpu:
        advice = 'compile with target="cuda", or ' if value.is_cuda else ""
        raise ResampleError(f"the tensor is on {value.device}; {advice}move it with .cpu()")
    tensor = value.detach() if value.requires_grad else value
    try:
        if tensor.dtype is torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy()).view(bfloat16())
        array: _Array = tensor.numpy()
        return array
    except (TypeError, RuntimeError) as error:
        raise ResampleError(f"the tensor cannot be read in place: {error}") from None


def lazy_kind(value: Any) -> str | None:
    """What it is and what to do, if it is an array that may be too large to be read unasked."""
    return _LAZY_ARRAYS.get((type(value).__module__.partition(".")[0], type(value).__name__))


def _dlpack_view(value: Any) -> _Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ResampleError(f"the {type(value).__name__} cannot be read through DLPack: {error}") from None


def in_native_order(array: _Array) -> _Array:
    """`array`, or a copy if its bytes are the other way round."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def to_torch(array: _Array) -> Any:
    """A tensor over the memory of `array`."""
    torch = sys.modules["torch"]
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_tensor(array: _Array) -> Any:
    """The same, or a copy where torch has no such view."""
    viewable = array.flags.writeable and all(x >= 0 and x % array.itemsize == 0 for x in array.strides)
    return to_torch(array if viewable else array.copy(order="K"))
