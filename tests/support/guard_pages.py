"""Arrays that end where the process's memory does, so that a stray access is a crash."""

import ctypes
import mmap

import numpy as np

from resample_ir.runtime import memory
from resample_ir.runtime.planning import planner
from resample_ir.runtime.planning.frames import FrameOptions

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


_blocks = {}  # by address


def _obtain(at_end):
    def obtain(size):
        block = guarded(np.full(size, 0xFF, np.uint8), at_end)
        _blocks[block.ctypes.data] = block
        return block.ctypes.data

    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(obtain)


def _release(address):
    del _blocks[address]  # which unmaps it, so that a later access is a crash too


_OBTAIN, _RELEASE = (_obtain(False), _obtain(True)), ctypes.CFUNCTYPE(None, ctypes.c_int64)(_release)
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_RELEASE, _blocks)))  # a frame may outlive this module


def guard_buffers(patch, at_end):
    """Put results, workspaces and each of the planner's tables against guard pages too, full of rubbish."""

    def take_block(size):
        return guarded(np.full(size, 0xFF, np.uint8), at_end)

    obtain, release = (ctypes.cast(x, ctypes.c_void_p).value for x in (_OBTAIN[at_end], _RELEASE))
    patch.setattr(memory, "take_block", take_block)
    patch.setattr(memory, "SMALLEST_BLOCK", 1)
    patch.setattr(planner, "TO_RUN", FrameOptions(separate_blocks=True, obtain=obtain, release=release))
