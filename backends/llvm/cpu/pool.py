"""The native side of the thread pool: a worker's loop, and the sharing out of a kernel's tasks.

The caller posts a ticket for each helper and starts on the tasks itself. When they run out it takes
back the tickets that nobody has claimed, so it never waits for a thread that is still waking up.

    caller                                              worker
    post a ticket for each helper                       forever:
    work                                                    wait for a ticket
    for each helper:                                        work
        take a ticket back, or wait for a `FINISHED`        post `FINISHED`

    work:   while (first = atomic_add(next task, grain)) < tasks:  kernel(first, min(first + grain, tasks))
"""

from typing import Any

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable, llvm_type
from resample_ir.backends.llvm.plan.frame import LAUNCH
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType

# The shared state, a cache line apart: two POSIX semaphores, two counters, the job and a lock.
TICKETS, FINISHED, _NEXT_TASK, _NEXT_THREAD, _JOB, _BUSY = range(0, 384, 64)
STATE_BYTES = 512
_GRAINS_PER_THREAD = 16
_SPINS = 50_000  # some tens of microseconds, which bridges the gap between two kernels


def _run_tasks(launch: Pointer, buffers: Pointer, scratch: Pointer, first: Val, last: Val) -> None:
    arguments = launch + 8 * len(LAUNCH)
    launch.builder.call_address(launch.word(LAUNCH.kernel), None, arguments, buffers, scratch, first, last)


def emit_worker(module: Any, target: Target) -> Any:
    """`worker(state)`, which returns only after `dismiss_workers`."""
    b = Builder(module, "worker", {"state": None}, target, DType.I64)
    (state,) = b.parameters
    with b.loop_while(lambda: b.constant(DType.BOOL, True), "job"):
        _wait(b, state + TICKETS)
        with b.when((state + _JOB).load(DType.I64).eq(0)):
            b.finish(b.integer(0))
        _work(b, state)
        _semaphore("post", state + FINISHED)
    b.ir.unreachable()
    return b.function


def dismiss_workers(state: Pointer, count: Val) -> None:
    """Give each a ticket for no job. No call may be using the pool."""
    b = state.builder
    (state + _JOB).store(b.integer(0))
    with b.loop(0, count):
        _semaphore("post", state + TICKETS)


def try_lock(lock: Pointer) -> Val:
    """Whether this thread now holds `lock`, which is 8 bytes that start as zero."""
    return _atomic("xchg", lock, lock.builder.integer(1), "acquire").eq(0)


def unlock(lock: Pointer) -> None:
    _atomic("xchg", lock, lock.builder.integer(0), "release")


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


def run_launch(state: Pointer, launch: Pointer, buffers: Pointer, scratch: Pointer, threads: Val) -> None:
    """On at most `threads`. While another call has the pool, the cores are taken and this one works alone."""
    b, tasks = state.builder, launch.word(LAUNCH.tasks)
    helpers, shared = (
        threads.at_most(launch.word(LAUNCH.threads)) - 1,
        Variable(b.constant(DType.BOOL, False)),
    )
    with b.when(helpers > 0):
        shared.value = try_lock(state + _BUSY)
    with b.branch(shared.value) as (together, alone):
        with together:
            grain = (tasks / ((helpers + 1) * _GRAINS_PER_THREAD)).at_least(1)  # what a thread claims at once
            for number, field in enumerate((launch, buffers, scratch, grain)):
                (state + _JOB).set_word(number, field)  # type: ignore[arg-type]
            for counter in (_NEXT_TASK, _NEXT_THREAD):
                (state + counter).set_word(0, 0)
            with b.loop(0, helpers):
                _semaphore("post", state + TICKETS)
            _work(b, state)
            with b.loop(0, helpers), b.when(~_semaphore("trywait", state + TICKETS)):
                _wait(b, state + FINISHED)
            unlock(state + _BUSY)
        with alone:
            _run_tasks(launch, buffers, scratch, b.integer(0), tasks)


def _atomic(operation: str, place: Pointer, operand: Val, ordering: str = "monotonic") -> Val:
    return operand.with_raw(place.builder.ir.atomic_rmw(operation, place.raw, operand.raw, ordering))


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
    launch, buffers, scratch = ((state + _JOB).word(number).as_pointer() for number in range(3))
    tasks, grain = launch.word(LAUNCH.tasks), (state + _JOB).word(3)
    scratch += _atomic("add", state + _NEXT_THREAD, b.integer(1)) * launch.word(LAUNCH.scratch_bytes)
    first = Variable(_atomic("add", state + _NEXT_TASK, grain))
    with b.loop_while(lambda: first.value < tasks, "task"):
        _run_tasks(launch, buffers, scratch, first.value, (first.value + grain).at_most(tasks))
        first.value = _atomic("add", state + _NEXT_TASK, grain)
