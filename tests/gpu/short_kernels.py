"""Running a few lines of PTX in the interpreter."""

import math
import struct

import numpy as np

from tests.gpu.ptx import Kernel, Memory

# %r0 is the thread's number in its block, %r1 its number in the grid, and %rd0 to %rd3 point at buffers.
TEMPLATE = """.version 8.8
.target sm_100
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.const .align 4 .b32 primes[4] = {2, 3, 5, 7};
.visible .entry kernel(.param .u64 p0, .param .u64 p1, .param .u64 .ptr .align 1 p2, .param .u64 p3)
{
.reg .pred %p<8>; .reg .b16 %rs<12>; .reg .b32 %r<12>; .reg .b64 %rd<12>;
.shared .align 16 .b8 tile[256];
.local .align 4 .b8 depot[16];
ld.param.b64 %rd0, [p0]; ld.param.b64 %rd1, [p1]; ld.param.b64 %rd2, [p2]; ld.param.b64 %rd3, [p3];
mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mad.lo.s32 %r1, %r1, %r2, %r0;
BODY
ret;
}
"""
FIRST_LINE = TEMPLATE.splitlines().index("BODY") + 1


def build(body):
    return Kernel(TEMPLATE.replace("BODY", body), "kernel")


def pointers(*addresses):
    return [struct.pack("<Q", x) for x in (*addresses, 0, 0, 0, 0)[:4]]


def run(body, *arrays, grid=(1, 1, 1), block=(4, 1, 1), shared=0):
    """The first array afterwards. By default it is a word for each thread."""
    arrays = arrays or [np.zeros(math.prod(grid) * math.prod(block), np.uint32)]
    memory = Memory()
    addresses = [memory.allocate(x.nbytes) for x in arrays]
    for address, array in zip(addresses, arrays, strict=True):
        memory.write(address, array)
    build(body).launch(memory, grid, block, shared, pointers(*addresses))
    return memory.view(addresses[0], arrays[0].nbytes).view(arrays[0].dtype).tolist()
