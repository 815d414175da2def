"""The three functions that a header declares, in LLVM. Outside a context they keep one word of state."""

from typing import Any, NamedTuple

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable, llvm_type
from resample_ir.backends.llvm.cpu import pool
from resample_ir.backends.llvm.cpu.driver import run_launches
from resample_ir.backends.llvm.export.interface import Status
from resample_ir.backends.llvm.export.processor import processor_suits
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import DType
from resample_ir.runtime.c_export.pinning import Pinned

# A context is one block: the pool's state, these fields, the workspace, and then each helper's pthread_t.
_HELPERS, _PROCESS, _IN_USE = range(pool.STATE_BYTES, pool.STATE_BYTES + 24, 8)
_WORKSPACE = pool.STATE_BYTES + CACHE_LINE
_CPU_SET_WORDS = 128


class Tables(NamedTuple):
    """Constant records of 8-byte fields."""

    first_step: Any  # the address of the first launch, or zero
    buffers: Any  # for each buffer: its address if it is built in
    parameters: Any  # for each output, and then each input: its buffer's number and its bytes


def emit_entry_points(module: Any, pinned: Pinned, prefix: str, tables: Tables) -> list[str]:
    """Gives their names."""
    emitter = _Emitter(module, pinned, prefix, tables)
    return [b.function.name for b in (emitter.create(), emitter.run(), emitter.destroy())]


class _Emitter:
    def __init__(self, module: Any, pinned: Pinned, prefix: str, tables: Tables) -> None:
        self._module, self._pinned, self._prefix, self._tables = module, pinned, prefix, tables
        plan = pinned.plan
        self._plan = plan
        self._scratch_bytes: int = max((piece.launch.scratch_bytes for piece in plan.pieces), default=0)
        self._most_threads = max(
            [1, *(piece.launch.tasks for piece in plan.pieces if piece.schedule.parallel)]
        )

    def create(self) -> Builder:
        b = self._function("create", {"result": None, "threads": DType.I32}, DType.I32)
        result, asked = b.parameters
        _fail_if(_is_null(result), Status.BAD_ARGUMENT)
        result.store(b.integer(0))
        _fail_if(asked < 0, Status.BAD_ARGUMENT)
        _fail_if(~processor_suits(b, self._prefix), Status.BAD_PROCESSOR)
        default = self._pinned.threads
        usual = b.integer(min(default, self._most_threads)) if default else _usable_cores(b)
        threads = asked.eq(0).select(usual, asked.to(DType.I64)).at_most(self._most_threads)
        context = _allocate(self._workspace_bytes(threads) + _WORKSPACE + threads * 8)
        with b.loop(0, _WORKSPACE, 8) as offset:
            (context + offset).store(b.integer(0))
        (context + _PROCESS).store(_libc(b, "getpid"))
        for semaphore in (pool.TICKETS, pool.FINISHED):
            _libc(b, "sem_init", context + semaphore, *[b.constant(DType.I32, 0)] * 2)
        worker = _address(b, pool.emit_worker(self._module, self._plan.target))
        handles, no_attributes = (
            context + _WORKSPACE + self._workspace_bytes(threads),
            Pointer(b, POINTER(None)),
        )
        with b.loop(0, threads - 1, name="helper") as number:
            error = _libc(b, "pthread_create", handles + number * 8, no_attributes, worker, context)
            with b.when(error.ne(0)):
                _join(context, handles, number)
                _release(context)
                b.finish(b.constant(DType.I32, Status.NO_THREADS))
        (context + _HELPERS).store(threads - 1)
        result.store_pointer(context)
        b.finish(b.constant(DType.I32, Status.OK))
        return b

    def destroy(self) -> Builder:
        b = self._function("destroy", {"context": None}, None)
        (context,) = b.parameters
        with b.when(~_is_null(context)):
            helpers = (context + _HELPERS).load(DType.I64)
            # A forked child has none of the threads. Its calls take their tickets back and work alone.
            with b.when((context + _PROCESS).load(DType.I32).eq(_libc(b, "getpid"))):
                _join(context, context + _WORKSPACE + self._workspace_bytes(helpers + 1), helpers)
            _release(context)
        b.finish()
        return b

    def run(self) -> Builder:
        plan, parameters = self._plan, [*self._pinned.inputs, *self._pinned.outputs]
        b = self._function(
            "run", dict.fromkeys(["context", *(f"b{x.buffer}" for x in parameters)]), DType.I32
        )
        context, *arrays = b.parameters
        count = plan.workspace + 1 + len(plan.constants)
        buffers = _words(b, count)
        buffers.copy_from(_address(b, self._tables.buffers), b.integer(8 * count))
        for parameter, array in zip(parameters, arrays, strict=True):
            (buffers + 8 * parameter.buffer).store_pointer(array)
        self._check_arrays(buffers)
        _fail_if(~processor_suits(b, self._prefix), Status.BAD_PROCESSOR)
        entry = buffers + 8 * plan.workspace
        holds_context, threads = Variable(b.constant(DType.BOOL, False)), Variable(b.integer(1))
        with b.when(~_is_null(context)):
            holds_context.value = pool.try_lock(context + _IN_USE)
        with b.branch(holds_context.value) as (with_context, alone):
            with with_context:
                threads.value = (context + _HELPERS).load(DType.I64) + 1
                entry.store_pointer(context + _WORKSPACE)
            with alone:
                entry.store_pointer(_allocate(self._workspace_bytes(threads.value)))
        workspace = entry.load_pointer()
        first, scratch = _address(b, self._tables.first_step).word(0), workspace + plan.workspace_bytes
        refused = run_launches(context, first, buffers, workspace, scratch, threads.value).ne(0)
        with b.branch(holds_context.value) as (with_context, alone):
            with with_context:
                pool.unlock(context + _IN_USE)
            with alone:
                _free(workspace)
        _fail_if(refused, Status.REFUSED)
        b.finish(b.constant(DType.I32, Status.OK))
        return b

    def _function(self, name: str, parameters: dict[str, DType | None], returns: DType | None) -> Builder:
        return Builder(self._module, f"{self._prefix}_{name}", parameters, self._plan.target, returns)

    def _workspace_bytes(self, threads: Val) -> Val:
        return threads * self._scratch_bytes + self._plan.workspace_bytes

    def _check_arrays(self, buffers: Pointer) -> None:
        """An array with elements is not null, and no output overlaps another array."""
        b, outputs = buffers.builder, len(self._pinned.outputs)

        def bounds(number: Val) -> tuple[Val, Val]:
            row = _address(b, self._tables.parameters) + number * 16
            start = (buffers + row.load(DType.I64) * 8).load(DType.I64)
            return start, start + (row + 8).load(DType.I64)

        with b.loop(0, outputs + len(self._pinned.inputs), name="array") as number:
            start, stop = bounds(number)
            _fail_if(start.eq(0) & stop.ne(0), Status.BAD_ARGUMENT)
            with b.loop(0, number.at_most(outputs), name="output") as output:
                other_start, other_stop = bounds(output)
                _fail_if(start.at_least(other_start) < stop.at_most(other_stop), Status.BAD_ARGUMENT)


def _libc(b: Builder, name: str, *arguments: Val | Pointer) -> Val:
    """Call a function that returns an int."""
    return Val(b, b.call(name, llvm_type(DType.I32), *(x.raw for x in arguments)), DType.I32)


def _address(b: Builder, value: Any) -> Pointer:
    return Pointer(b, b.ir.bitcast(value, POINTER))


def _words(b: Builder, count: int) -> Pointer:
    """On the stack."""
    with b.at_entry():
        return _address(b, b.ir.alloca(POINTER, count))


def _is_null(pointer: Pointer) -> Val:
    b = pointer.builder
    return Val(b, b.ir.ptrtoint(pointer.raw, llvm_type(DType.I64)), DType.I64).eq(0)


def _fail_if(condition: Val, status: Status) -> None:
    b = condition.builder
    with b.when(condition):
        b.finish(b.constant(DType.I32, status))


def _allocate(size: Val) -> Pointer:
    b, whole_lines = size.builder, size + (CACHE_LINE - 1) & -CACHE_LINE
    block = Pointer(b, b.call("aligned_alloc", POINTER, b.integer(CACHE_LINE).raw, whole_lines.raw))
    _fail_if(_is_null(block), Status.NO_MEMORY)
    return block


def _free(block: Pointer) -> None:
    block.builder.call("free", ir.VoidType(), block.raw)


def _join(context: Pointer, handles: Pointer, count: Val) -> None:
    b = context.builder
    pool.dismiss_workers(context, count)
    with b.loop(0, count, name="helper") as number:
        _libc(b, "pthread_join", (handles + number * 8).load(DType.I64), Pointer(b, POINTER(None)))


def _release(context: Pointer) -> None:
    for semaphore in (pool.TICKETS, pool.FINISHED):
        _libc(context.builder, "sem_destroy", context + semaphore)
    _free(context)


def _usable_cores(b: Builder) -> Val:
    """Those that this thread may run on, or 1 if the system does not say."""
    cores, mask = Variable(b.integer(0)), _words(b, _CPU_SET_WORDS)
    error = _libc(b, "sched_getaffinity", b.constant(DType.I32, 0), b.integer(8 * _CPU_SET_WORDS), mask)
    with b.when(error.eq(0)), b.loop(0, _CPU_SET_WORDS, name="word") as word:
        cores.value += b.math("ctpop", (mask + word * 8).load(DType.I64))
    return cores.value.at_least(1)
