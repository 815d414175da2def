"""Memory for results and workspaces.

Fresh pages fault on first touch, which can cost more than the kernel that fills them. So a large block
is kept for the next call once no array refers to it any more.
"""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np

from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

_SMALLEST_ALIGNED = 16 << 10  # aligning a smaller array costs more than it saves
SMALLEST_REUSED = 128 << 10  # malloc keeps the pages of smaller ones
MOST_SPARE_BYTES = 256 << 20
_MOST_SPARE_BLOCKS = 8
_size_of = attrgetter("size")


_ARRAY_DATA = object.__basicsize__  # where a NumPy array keeps its address, as in `PyArray_DATA`


def address(array: Array) -> int:
    """`array.ctypes.data`, in a fifth of the time."""
    return ctypes.c_int64.from_address(id(array) + _ARRAY_DATA).value


def no_memory(size: int) -> ResampleError:
    return ResampleError(f"there is not enough memory for a buffer of {size:,} bytes")


class _Block:
    """`size` bytes that start on a cache line."""

    def __init__(self, size: int) -> None:
        try:
            self._memory = np.empty(size + CACHE_LINE, np.uint8)
        except MemoryError:
            raise no_memory(size) from None
        start = -(-address(self._memory) // CACHE_LINE) * CACHE_LINE
        self.size = size
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (start, False)}


class _Spares:
    """Unused blocks, oldest first. There is no lock, since a block may come back anywhere, in any thread."""

    def __init__(self) -> None:
        self._blocks: deque[_Block] = deque(maxlen=_MOST_SPARE_BLOCKS)

    def take(self, size: int) -> _Block:
        for block in reversed(self._blocks.copy()):
            if size <= block.size <= size + size // 2:
                try:
                    self._blocks.remove(block)
                except ValueError:  # another thread was quicker
                    continue
                return block
        return _Block(size + size // 8)  # so that it also serves results that are a little larger

    def keep(self, block: _Block) -> None:
        self._blocks.append(block)
        while sum(map(_size_of, self._blocks.copy())) > MOST_SPARE_BYTES:
            with suppress(IndexError):
                self._blocks.popleft()


_spares = _Spares()


class _Loan:
    """The `base` of every array over a block, so it dies with the last of them."""

    def __init__(self, block: _Block) -> None:
        self._block, self._spares = block, _spares
        self.__array_interface__ = block.__array_interface__

    def __del__(self) -> None:
        self._spares.keep(self._block)


def _aligned(shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int], size: int) -> Array:
    if size < SMALLEST_REUSED:
        memory = np.empty(size + CACHE_LINE, np.uint8)
        return np.ndarray(shape, dtype, memory, -address(memory) % CACHE_LINE, strides)
    block = _Loan(_spares.take(size)) if size <= MOST_SPARE_BYTES else _Block(size)
    return np.ndarray(shape, dtype, np.asarray(block), 0, strides)


def allocator(shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int]) -> Callable[[], Array]:
    """Each call of the result gives a new, dense array."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_ALIGNED:
        return partial(cast(Any, np.ndarray), shape, dtype, None, 0, strides)
    return partial(_aligned, shape, dtype, strides, size)
