"""The one native call that runs a whole plan, so that a small job pays for ctypes once."""

from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer
from resample_ir.backends.llvm.cpu.pool import Step, emit_worker, run_step
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

# Reading these fields here is ten times as fast as asking Python for them. C extensions compile the
# same offsets in, through `PyTuple_GET_ITEM` and `PyArray_DATA`.
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__


def script(steps: list[Step], buffers: int, workspace: int, scratch_offset: int) -> list[int]:
    """What `run` reads: buffer number `workspace` has the threads' scratch memory at `scratch_offset`."""
    return [len(steps), buffers, workspace, scratch_offset, *(field for step in steps for field in step)]


def emit_driver(target: Target) -> Any:
    """A module with the pool's `worker`, and `run(pool, script, arrays)`.

    `arrays` is a Python tuple with a NumPy array for each buffer. The workspace is aligned here, so it needs
    that much room to spare. The result is the number of the step that refused the call, or -1.
    """
    module = ir.Module("driver")
    emit_worker(module, target)
    b = Builder(module, "run", {"pool": None, "script": None, "arrays": None}, target, DType.I64)
    pool, header, arrays = b.parameters
    steps, count, workspace_number, scratch_offset = ((header + 8 * n).load(DType.I64) for n in range(4))
    buffers = Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, count.raw), POINTER))
    with b.loop(0, count, name="buffer") as number:
        array = (arrays + _TUPLE_ITEMS + number * 8).load_pointer()
        (buffers + number * 8).store_pointer((array + _ARRAY_DATA).load_pointer())
    entry = buffers + workspace_number * 8
    workspace = entry.load_pointer() + (-entry.load(DType.I64) & CACHE_LINE - 1)
    entry.store_pointer(workspace)
    workspace.store(b.constant(DType.U8, 0))
    with b.loop(0, steps, name="step") as step:
        run_step(pool, header + 32 + step * (8 * len(Step._fields)), buffers, workspace + scratch_offset)
        with b.when(workspace.load(DType.BOOL)):
            b.finish(step)
    b.finish(b.constant(DType.I64, -1))
    return module
