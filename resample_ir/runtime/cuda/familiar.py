"""The short way for a call on CUDA tensors like those of an earlier one, which had the full checks."""

import sys
from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from resample_ir.runtime.cuda.arrays import ALIGNMENT
from resample_ir.runtime.cuda.driver import refuse_after_fork
from resample_ir.runtime.cuda.executable import CudaExecutable
from resample_ir.runtime.cuda.libraries import TORCH, tensor_maker
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.memory import address


class Likeness(NamedTuple):
    key: Hashable  # all that a plan depends on
    buffers: list[int]  # the aligned address of each tensor


def likeness(values: Sequence[Any], shape_inputs: Container[int]) -> Likeness | None:
    """None unless all are CUDA tensors or NumPy arrays."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    key: list[Any] = []
    buffers = []
    for number, x in enumerate(values):
        if x is None:  # a param that every plan holds
            buffers.append(0)
            continue
        if type(x) is np.ndarray:
            content = x.tobytes() if number in shape_inputs else None
            key += x.dtype, x.shape, x.strides, content, address(x) % ALIGNMENT
            buffers.append(0)
            continue
        if not (isinstance(x, torch.Tensor) and x.is_cuda) or x.is_neg() or number in shape_inputs:
            return None
        try:
            start = x.data_ptr()
            key += x.dtype, x.shape, x.stride(), x.get_device(), start % ALIGNMENT
        except RuntimeError:  # the full checks say why it has no memory or no strides
            return None
        if not start:
            return None
        buffers.append(start - start % ALIGNMENT)
    return Likeness(tuple(key), buffers)


class FamiliarCall:
    """`uploads` are the numbers of the arguments that kernels read, and that are on the host."""

    def __init__(self, executable: CudaExecutable, uploads: Sequence[int]) -> None:
        self._executable, self._device, self._uploads = executable, executable.device, uploads
        ordinal = executable.device.ordinal
        self._makers = [tensor_maker(ordinal, x.dtype, x.sizes, strides) for x, strides in executable.results]

    def run(self, values: Sequence[Any], buffers: list[int]) -> list[Any] | None:
        """None during a capture, which has more to check."""
        refuse_after_fork()
        with self._device:
            queue = Queue(self._device, TORCH)
            if queue.capturing:
                return None
            for number in self._uploads:
                buffers[number] = queue.upload(values[number]) & -ALIGNMENT
            results = []
            for make in self._makers:
                results.append(result := make())
                buffers.append(result.data_ptr())
            self._executable.run(buffers, queue)
        return results
