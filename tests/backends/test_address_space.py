"""Code must load in a process whose free pages lie far apart."""

import subprocess
import sys

from tests.support.checks import ROOT

SCRIPT = """
import ctypes, mmap
import llvmlite.binding as llvm
import numpy as np
import resample_ir as rir

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
NO_RESERVE, finalize = 0x4000, llvm.ExecutionEngine.finalize_object

def reserve(size):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE
    return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))

def finalize_among_distant_holes(engine):
    base = reserve(24 << 30)
    while reserve(mmap.PAGESIZE) > base:
        pass
    for hole in range(1, 8):
        libc.munmap(ctypes.c_void_p(base + (3 * hole << 30)), ctypes.c_size_t(mmap.PAGESIZE))
    finalize(engine)

llvm.ExecutionEngine.finalize_object = finalize_among_distant_holes
graph = rir.parse("rir 1 import graph g(%x: f32[40]) { %0 = exp %x : f32[40] return %0 }")
print(f"{rir.compile(graph)(np.ones(40, np.float32))[0]:.4f}")
"""


def test_constants_may_be_mapped_gigabytes_from_their_code():
    result = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "2.7183\n"), result.stderr
