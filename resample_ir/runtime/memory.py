"""Allocating results, tables and workspace on cache-line boundaries."""

import numpy as np

from resample_ir.backends.llvm.launch import ALIGNMENT
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.types import Array


def address(array: Array) -> int:
    return array.ctypes.data


def allocate(size: int) -> tuple[Array, int, int]:
    """A block of bytes, and the offset and address of `size` aligned ones in it."""
    try:
        block = np.empty(size + ALIGNMENT, np.uint8)
    except MemoryError:
        raise ResampleError(f"there is not enough memory for a buffer of {size:,} bytes") from None
    start = address(block)
    offset = -start % ALIGNMENT
    return block, offset, start + offset


def aligned_copy(array: Array) -> Array:
    block, offset, _ = allocate(array.nbytes)
    copy: Array = np.ndarray(array.shape, array.dtype, block, offset)
    copy[...] = array
    return copy
