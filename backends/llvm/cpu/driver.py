"""The one native call that runs a whole plan, so that a small job pays for ctypes once."""

from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.cpu.pool import emit_worker, run_launch
from resample_ir.backends.llvm.plan.frame import LAUNCH, Word
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

NO_MEMORY = -1
# Reading these fields here is ten times as fast as asking Python for them. C extensions compile the
# same offsets in, through `PyTuple_GET_SIZE`, `PyTuple_GET_ITEM` and `PyArray_DATA`.
_TUPLE_SIZE = _ARRAY_DATA = object.__basicsize__
_TUPLE_ITEMS = tuple.__basicsize__


def run_launches(
    pool: Pointer, first: Val, buffers: Pointer, workspace: Pointer, scratch: Pointer, threads: Val
) -> Val:
    """Run the steps from `first` on. Gives the `origin` of the one that refused the call, or zero."""
    b = pool.builder
    step, refused = Variable(first), Variable(b.integer(0))
    workspace.store(b.constant(DType.U8, 0))
    with b.loop_while(lambda: step.value.ne(0) & refused.value.eq(0), "step"):
        launch = step.value.as_pointer()
        run_launch(pool, launch, buffers, scratch, threads)
        refused.value = workspace.load(DType.BOOL).select(launch.word(LAUNCH.origin), 0)
        step.value = launch.word(LAUNCH.next)
    return refused.value


def emit_driver(_: None, target: Target) -> tuple[Any, None]:
    """A module with the pool's `worker`, and `run(pool, frame, arrays)`, which ends as `run_launches`.

    `arrays` is a Python tuple of NumPy arrays: the arguments, the results and, if the caller has one, the
    workspace with the threads' scratch memory. That is aligned here, so it needs a cache line to spare.
    """
    module = ir.Module("driver")
    emit_worker(module, target)
    b = Builder(module, "run", {"pool": None, "frame": None, "arrays": None}, target, DType.I64)
    pool, frame, arrays = b.parameters
    given, place = (arrays + _TUPLE_SIZE).word(0), frame.word(Word.WORKSPACE)
    constants, threads = frame.word(Word.CONSTANT_COUNT), frame.word(Word.THREADS)
    buffers = Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, (place + 1 + constants).raw), POINTER))
    with b.loop(0, given, name="buffer") as number:
        buffers.set_word(number, ((arrays + _TUPLE_ITEMS).word(number).as_pointer() + _ARRAY_DATA).word(0))
    with b.loop(0, constants, name="constant") as number:
        buffers.set_word(place + 1 + number, frame.word(Word.CONSTANTS).as_pointer().word(number))
    allocated, workspace_bytes = Variable(b.integer(0)), frame.word(Word.WORKSPACE_BYTES)
    with b.when(given.eq(place)):
        size = workspace_bytes + threads * frame.word(Word.SCRATCH_BYTES) + CACHE_LINE
        allocated.value = b.call_function("malloc", DType.I64, size)
        with b.when(allocated.value.eq(0)):
            b.finish(b.integer(NO_MEMORY))
        buffers.set_word(place, allocated.value)
    workspace = (buffers.word(place) + (CACHE_LINE - 1) & -CACHE_LINE).as_pointer()
    buffers.set_word(place, workspace)
    refused = run_launches(
        pool, frame.word(Word.FIRST_STEP), buffers, workspace, workspace + workspace_bytes, threads
    )
    b.call_function("free", None, allocated.value.as_pointer())
    b.finish(refused)
    return module, None
