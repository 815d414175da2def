"""Memory for results and workspaces.

Fresh pages fault on first touch, which can cost more than the kernel that fills them. So large blocks are
remembered, and one is used again once no array refers to it any more.
"""

import ctypes
import sys
from typing import Any

import numpy as np

from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.errors import ResampleError

SMALLEST_BLOCK = 16 << 10  # aligning a smaller array costs more than it saves
MOST_SPARE_BYTES = 256 << 20
_SMALLEST_REUSED = 128 << 10  # malloc keeps the pages of smaller ones
_MOST_SPARE_BLOCKS = 8
_ARRAY_DATA = object.__basicsize__  # where a NumPy array keeps its address, as in `PyArray_DATA`

# The newest first. There is no lock: a thread that looks at a block holds a reference, so others pass it by.
_blocks: tuple[Array, ...] = ()
_UNUSED = max(sys.getrefcount(block) for block in (object(),))  # the references that a loop itself holds


def address(array: Array) -> int:
    """`array.ctypes.data`, in a fifth of the time."""
    return ctypes.c_int64.from_address(id(array) + _ARRAY_DATA).value


def take_block(size: int) -> Array:
    """Bytes that nothing refers to: `size` of them, and a cache line to spare."""
    global _blocks
    size += CACHE_LINE
    if not _SMALLEST_REUSED <= size <= MOST_SPARE_BYTES:
        return _new_block(size)
    for block in _blocks:
        if size <= len(block) <= size + size // 2 and sys.getrefcount(block) == _UNUSED:
            return block
    block = _new_block(min(size + size // 8, MOST_SPARE_BYTES))  # so it serves slightly larger results too
    kept = [block, *_blocks[: _MOST_SPARE_BLOCKS - 1]]
    while sum(map(len, kept)) > MOST_SPARE_BYTES:
        kept.pop()
    _blocks = tuple(kept)
    return block


def _new_block(size: int) -> Array:
    try:
        return np.empty(size, np.uint8)
    except MemoryError:
        raise ResampleError(f"there is not enough memory for a buffer of {size:,} bytes") from None


def new_array(type: TensorType, strides: Strides) -> Array:
    """A dense one."""
    block: Any = take_block(type.nbytes) if type.nbytes >= SMALLEST_BLOCK else None
    return np.ndarray(
        type.sizes, type.dtype.numpy, block, 0 if block is None else -address(block) % CACHE_LINE, strides
    )
