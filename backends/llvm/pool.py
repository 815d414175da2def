"""The native side of the thread pool: a worker's loop, and the call that shares out a kernel's tasks.

The caller posts a ticket for each helper and starts on the tasks itself. When they run out it takes
back the tickets that nobody has claimed, so it never waits for a thread that is still waking up.
"""

from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.builder import POINTER, Builder, Pointer, Val, Variable, llvm_type
from resample_ir.backends.llvm.cpu_kernel import KERNEL_PARAMETERS
from resample_ir.ir.target import Target
from resample_ir.ir.types import DType

# The shared state, a cache line apart: two POSIX semaphores, two counters and the job.
TICKETS, FINISHED, _NEXT_TASK, _NEXT_THREAD, _JOB = range(0, 320, 64)
STATE_BYTES = 512
JOB_FIELDS = {
    "kernel": DType.I64,
    "arguments": None,
    "buffers": None,
    "scratch": None,
    "scratch_bytes": DType.I64,
    "tasks": DType.I64,
    "grain": DType.I64,
}
_SPINS = 50_000  # some tens of microseconds, which bridges the gap between two kernels


def emit_pool(target: Target) -> Any:
    """A module with `worker(state)` and `run(state, helpers, *job)`."""
    module = ir.Module("pool")

    b = Builder(module, "worker", {"state": None}, target)
    (state,) = b.parameters
    with b.loop_while(lambda: b.constant(DType.BOOL, True), "job"):
        _wait(b, state + TICKETS)
        _work(b, state)
        _semaphore("post", state + FINISHED)
    b.finish()

    b = Builder(module, "run", {"state": None, "helpers": DType.I64, **JOB_FIELDS}, target)
    state, helpers, *job = b.parameters
    for number, field in enumerate(job):
        b.ir.store(field.raw, (state + _JOB + 8 * number).raw)
    for counter in (_NEXT_TASK, _NEXT_THREAD):
        (state + counter).store(b.constant(DType.I64, 0))
    with b.loop(0, helpers):
        _semaphore("post", state + TICKETS)
    _work(b, state)
    with b.loop(0, helpers), b.when(~_semaphore("trywait", state + TICKETS)):
        _wait(b, state + FINISHED)
    b.finish()
    return module


def _semaphore(action: str, semaphore: Pointer) -> Val:
    """Whether the action succeeded."""
    b = semaphore.builder
    return Val(b, b.call(f"sem_{action}", llvm_type(DType.I32), semaphore.raw), DType.I32).eq(0)


def _wait(b: Builder, semaphore: Pointer) -> None:
    spins, taken = Variable(b.constant(DType.I64, 0)), Variable(b.constant(DType.BOOL, False))
    with b.loop_while(lambda: ~taken.value & (spins.value < _SPINS), "spin"):
        taken.value = _semaphore("trywait", semaphore)
        spins.value += 1
    with b.loop_while(lambda: ~taken.value, "sleep"):  # a signal interrupts the wait
        taken.value = _semaphore("wait", semaphore)


def _work(b: Builder, state: Pointer) -> None:
    def claim(counter: int, amount: Val) -> Val:
        return amount.with_raw(b.ir.atomic_rmw("add", (state + counter).raw, amount.raw, "monotonic"))

    places = (state + _JOB + 8 * number for number in range(len(JOB_FIELDS)))
    job: list[Any] = [
        x.load(t) if t else x.load_pointer() for x, t in zip(places, JOB_FIELDS.values(), strict=True)
    ]
    kernel, arguments, buffers, scratch, scratch_bytes, tasks, grain = job
    types = [POINTER if dtype is None else llvm_type(dtype) for dtype in KERNEL_PARAMETERS.values()]
    # llvmlite calls only through a typed pointer, and makes one only from an integer.
    function = b.ir.inttoptr(kernel.raw, ir.FunctionType(ir.VoidType(), types).as_pointer())
    scratch += claim(_NEXT_THREAD, b.constant(DType.I64, 1)) * scratch_bytes
    first = Variable(claim(_NEXT_TASK, grain))
    with b.loop_while(lambda: first.value < tasks, "task"):
        last = (first.value + grain).at_most(tasks)
        b.ir.call(function, [x.raw for x in (arguments, buffers, scratch, first.value, last)])
        first.value = claim(_NEXT_TASK, grain)
