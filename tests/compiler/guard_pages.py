"""Arrays that end where the process's memory does, so that a stray access is a crash."""

import ctypes
import mmap

import numpy as np

from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.runtime.cpu import executable

_PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(array, at_end, strides=None, writeable=True):
    """A copy of `array`, with its strides or others, whose first or last byte is next to a forbidden page.

    Pages take memory only once they are touched, so the strides may span gigabytes.
    """
    strides = array.strides if strides is None else strides
    reaches = [max(length - 1, 0) * stride for length, stride in zip(array.shape, strides, strict=True)]
    span = sum(map(abs, reaches)) + array.itemsize
    size = -(-span // _PAGE) * _PAGE
    block = np.frombuffer(mmap.mmap(-1, size + 2 * _PAGE, mmap.MAP_PRIVATE), np.uint8)
    start = _PAGE + at_end * (size - span) - sum(min(reach, 0) for reach in reaches)
    copy = np.ndarray(array.shape, array.dtype, block, start, strides)
    copy[...] = array
    copy.flags.writeable = writeable
    for offset, length, access in [
        (0, _PAGE, 0),
        (_PAGE, size, mmap.PROT_READ | writeable * mmap.PROT_WRITE),
        (_PAGE + size, _PAGE, 0),
    ]:
        assert _mprotect(block.ctypes.data + offset, length, access) == 0
    return copy


def guard_buffers(patch, at_end):
    """Put results, workspaces and tables against guard pages too. The first two start out as rubbish."""

    def allocator(type, strides):
        rubbish = np.full(type.nbytes, 0xFF, np.uint8).view(type.dtype.numpy).reshape(type.sizes)
        return lambda: guarded(rubbish, at_end, strides)

    def aligned_copy(table):
        lines = np.frombuffer(table.tobytes() + bytes(-table.nbytes % CACHE_LINE), np.uint8)
        return guarded(lines, at_end, writeable=False)

    patch.setattr(executable, "allocator", allocator)
    patch.setattr(executable, "aligned_copy", aligned_copy)
