"""The libraries whose device arrays we can make. Each is in use already, so none is imported here.

Their allocators reuse memory in the order of their current stream. So what they allocate for a call may be
dropped as soon as its kernels are queued on that stream.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol

from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.types import DType
from resample_ir.runtime.cuda.driver import LEGACY_STREAM
from resample_ir.runtime.torch_types import to_torch_dtype


class Library(Protocol):
    reserves_for_graphs: (
        bool  # whether what is allocated during a capture stays that graph's once it is dropped
    )

    def stream(self, ordinal: int) -> int:
        """This thread's current stream on that device."""

    def empty(
        self, ordinal: int, dtype: DType, shape: Sequence[int], strides: Strides, size: int
    ) -> tuple[Any, int]:
        """A new, dense array of `size` bytes, and its address."""


class _Torch:
    reserves_for_graphs = True

    def stream(self, ordinal: int) -> int:
        torch = sys.modules["torch"]
        # The public way builds a Stream object, which takes about as long as a launch.
        if raw_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return raw_stream(ordinal) or LEGACY_STREAM
        return torch.cuda.current_stream(ordinal).cuda_stream or LEGACY_STREAM

    def empty(
        self, ordinal: int, dtype: DType, shape: Sequence[int], strides: Strides, size: int
    ) -> tuple[Any, int]:
        tensor = tensor_maker(ordinal, dtype, shape, strides)()
        return tensor, tensor.data_ptr()


class _CuPy:
    reserves_for_graphs = False

    def stream(self, ordinal: int) -> int:
        cuda = sys.modules["cupy"].cuda
        with cuda.Device(ordinal):
            return cuda.get_current_stream().ptr or LEGACY_STREAM

    def empty(
        self, ordinal: int, dtype: DType, shape: Sequence[int], strides: Strides, size: int
    ) -> tuple[Any, int]:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(ordinal):
            memory = cupy.cuda.alloc(size)
            return cupy.ndarray(shape, dtype.numpy, memory, strides), memory.ptr


TORCH: Library = _Torch()
CUPY: Library = _CuPy()


def tensor_maker(ordinal: int, dtype: DType, shape: Sequence[int], strides: Strides) -> Callable[[], Any]:
    steps, empty = [stride // dtype.itemsize for stride in strides], sys.modules["torch"].empty_strided
    return partial(empty, shape, steps, dtype=to_torch_dtype(dtype), device=_torch_device(ordinal))


@cache
def _torch_device(ordinal: int) -> Any:
    return sys.modules["torch"].device("cuda", ordinal)
